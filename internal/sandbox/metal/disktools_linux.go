package metal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// diskLinks, followed by a disk's name, links to the file that stands for it.
const diskLinks = "/dev/disk/by-id/google-"

var errNoDisk = errors.New("no attached disk")

// probeDevice returns the name and the state of the disk at path.
func probeDevice(path string) (device string, p probe, err error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", p, err
	}
	links, _ := filepath.Glob(diskLinks + "*")
	for _, link := range links {
		if target, _ := filepath.EvalSymlinks(link); target == resolved {
			device = strings.TrimPrefix(link, diskLinks)
			_, err = askRunner("probe", device, &p)
			return device, p, err
		}
	}
	return "", p, errNoDisk
}

// isAt reports whether path is the top of the disk's file system.
func (p probe) isAt(path string) bool {
	var st unix.Stat_t
	return p.UUID != "" && unix.Stat(path, &st) == nil && st.Dev == p.Dev && st.Ino == p.Ino
}

func (p probe) mounted() bool {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for entry := range strings.Lines(string(table)) {
		if fields := strings.Fields(entry); len(fields) > 4 && p.isAt(unescape(fields[4])) {
			return true
		}
	}
	return false
}

func blkid(args []string) error {
	flags, paths, err := getopt(args, "p", "osc")
	if err != nil || len(paths) != 1 {
		return exit(4, "blkid: the sandbox's stand-in takes one device, and only -c, -o, -p and -s")
	}
	_, p, err := probeDevice(paths[0])
	switch {
	case errors.Is(err, errNoDisk):
		return runReal("blkid", args)
	case errors.Is(err, os.ErrNotExist), errors.Is(err, os.ErrPermission), err == nil && p.UUID == "" && !p.Member:
		return exit(2, "")
	case err != nil:
		// Not 2, which a caller would take for leave to format.
		return exit(4, "blkid: %s: %v", paths[0], err)
	}
	tags := [][2]string{{"LABEL", p.Label}, {"UUID", p.UUID}, {"BLOCK_SIZE", "4096"}, {"TYPE", "ext4"}}
	if p.Member {
		tags = [][2]string{{"TYPE", "linux_raid_member"}}
	}
	var full, values, exports string
	for _, tag := range tags {
		if tag[1] != "" && (!flags.has("s") || slices.Contains(flags["s"], tag[0])) {
			full += fmt.Sprintf(" %s=%q", tag[0], tag[1])
			values += tag[1] + "\n"
			exports += tag[0] + "=" + tag[1] + "\n"
		}
	}
	switch flags.last("o") {
	case "", "full":
		fmt.Printf("%s:%s\n", paths[0], full)
	case "value":
		fmt.Print(values)
	case "export":
		fmt.Printf("DEVNAME=%s\n%s", paths[0], exports)
	default:
		return exit(4, "blkid: unsupported output format %s", flags.last("o"))
	}
	return nil
}

func mkfs(args []string) error {
	flags, operands, err := getopt(args, "cDFjnqSv", "bCdeEgGiIJlLmMNoOrtTUz")
	if err != nil || len(operands) == 0 {
		return exit(1, "Usage: mkfs.ext4 [options] device [blocks-count]")
	}
	path := operands[0]
	device, p, err := probeDevice(path)
	switch {
	case errors.Is(err, errNoDisk), errors.Is(err, os.ErrNotExist) && len(operands) > 1:
		return runReal("mkfs.ext4", args)
	case errors.Is(err, os.ErrNotExist):
		return exit(1, "The file %s does not exist and no size was specified.", path)
	case err != nil:
		return exit(1, "mkfs.ext4: %s: %v", path, err)
	case p.mounted():
		return exit(1, "%s is mounted; will not make a filesystem here!", path)
	case flags.has("n"):
		return nil
	}
	if _, err := askRunner("format", formatting{device, flags.last("L")}, nil); err != nil {
		return exit(1, "mkfs.ext4: %s: %v", path, err)
	}
	return nil
}

func resize2fs(args []string) error {
	_, operands, err := getopt(args, "fFp", "d")
	if err != nil || len(operands) == 0 {
		return exit(1, "Usage: resize2fs [-f] [-F] [-p] device [new_size]")
	}
	path := operands[0]
	_, p, err := probeDevice(path)
	switch {
	case errors.Is(err, errNoDisk):
		return runReal("resize2fs", args)
	case err != nil:
		return exit(1, "resize2fs: %v", err)
	case p.UUID == "":
		return exit(1, "resize2fs: Bad magic number in super-block while trying to open %s", path)
	}
	fmt.Println("The filesystem already fills the device.  Nothing to do!")
	return nil
}
