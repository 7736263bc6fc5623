package metal

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// mountFailure is the status of mount and mount.nfs when a mount is refused.
const mountFailure = 32

// mountCommand handles an attached disk, an NFS export, Lustre or a bucket, given
// with its mount point.
// Everything else is the real mount's.
func mountCommand(args []string) error {
	flags, operands, err := getopt(args, "nrvw", "to")
	if err != nil || len(operands) != 2 {
		return runReal("mount", args)
	}
	source, target, kind, words := operands[0], operands[1], flags.last("t"), mountOptions(flags)
	if slices.ContainsFunc(words, func(w string) bool { return w == "remount" || w == "bind" || w == "rbind" }) {
		return runReal("mount", args)
	}
	if kind == "nfs" || kind == "nfs4" || (kind == "" && strings.Contains(source, ":/")) {
		return mountNFS(source, target, words)
	}
	if kind == "lustre" || kind == "gcsfuse" {
		return mountFromCloud(cloudMount{kind, source}, target, words)
	}
	device, p, err := probeDevice(source)
	if name, ok := strings.CutPrefix(source, diskLinks); ok && errors.Is(err, os.ErrNotExist) {
		// A disk that was attached after the boot has no file, and the cloud knows it.
		device = name
		if _, err = askRunner("probe", device, &p); err != nil {
			return exit(mountFailure, "mount: %s: special device %s does not exist.", target, source)
		}
	}
	switch {
	case errors.Is(err, errNoDisk), errors.Is(err, os.ErrNotExist), errors.Is(err, os.ErrPermission):
		return runReal("mount", args)
	case err != nil:
		return exit(mountFailure, "mount: %s: %v", target, err)
	case p.UUID == "" || !slices.Contains([]string{"", "auto", "ext4"}, kind):
		return exit(mountFailure, "mount: %s: wrong fs type, bad option, bad superblock on %s.", target, source)
	case p.isAt(target):
		return exit(mountFailure, "mount: %s: %s already mounted on %[1]s.", target, source)
	}
	if _, err := os.Stat(target); err != nil {
		return exit(mountFailure, "mount: %s: mount point does not exist.", target)
	}
	var grant mountGrant
	tree, err := askRunner("mount-disk", device, &grant)
	if err == nil {
		err = attach(tree[0], target, grant.limit(words))
	}
	if err != nil {
		return exit(mountFailure, "mount: %s: %v", target, err)
	}
	return nil
}

func mountNFSCommand(args []string) error {
	flags, operands, err := getopt(args, "nrsvw", "o")
	if err != nil || len(operands) != 2 {
		return exit(1, "usage: mount.nfs remotetarget dir [-rvwns] [-o nfsoptions]")
	}
	return mountNFS(operands[0], operands[1], mountOptions(flags))
}

func mountOptions(flags options) []string {
	words := strings.Split(strings.Join(flags["o"], ","), ",")
	if flags.has("r") {
		words = append(words, "ro")
	}
	return words
}

func mountNFS(source, target string, words []string) error {
	if os.Geteuid() != 0 {
		return exit(1, "mount.nfs: permission denied: no match for %s found in /etc/fstab", target)
	}
	server, export, ok := strings.Cut(source, ":")
	if !ok {
		return exit(mountFailure, "mount.nfs: remote share not in 'host:dir' format")
	}
	if _, err := os.Stat(target); err != nil {
		return exit(mountFailure, "mount.nfs: mount point %s does not exist", target)
	}
	addresses, _ := net.LookupHost(server)
	if len(addresses) == 0 {
		return exit(mountFailure, "mount.nfs: Failed to resolve server %s: Name or service not known", server)
	}
	address, err := netip.ParseAddr(addresses[0])
	var grant mountGrant
	var tree []*os.File
	if err == nil {
		tree, err = askRunner("mount-nfs", nfsMount{address, path.Clean("/" + export)}, &grant)
	}
	if err == nil {
		err = attach(tree[0], target, grant.limit(words))
	}
	if err != nil {
		return exit(mountFailure, "mount.nfs: %v", err)
	}
	return nil
}

// attach mounts a cloned tree, with those options that a bind mount has.
func attach(tree *os.File, target string, words []string) error {
	defer tree.Close()
	bits := map[string]uint64{
		"ro": unix.MOUNT_ATTR_RDONLY, "nosuid": unix.MOUNT_ATTR_NOSUID,
		"nodev": unix.MOUNT_ATTR_NODEV, "noexec": unix.MOUNT_ATTR_NOEXEC,
	}
	opposites := map[string]string{"rw": "ro", "suid": "nosuid", "dev": "nodev", "exec": "noexec"}
	attr := unix.MountAttr{Propagation: unix.MS_PRIVATE}
	for _, word := range words {
		attr.Attr_set = attr.Attr_set&^bits[opposites[word]] | bits[word]
	}
	if err := unix.MountSetattr(int(tree.Fd()), "", unix.AT_EMPTY_PATH, &attr); err != nil {
		return err
	}
	return unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
}
