package metal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

// A boot disk's directory holds these. An init works there by relative paths, so
// the length and spelling of the whole path do not matter.
const (
	// rootDir is the machine's root, apart from /usr. Under Options.Root it is
	// only a mount point.
	rootDir = "root"
	// changesDir has what the machine wrote to /usr, or to Options.Root.
	changesDir = "changes"
	workDir    = "work"
	// versionFile is written once the first boot has furnished the root.
	versionFile = "version"
	bootVersion = "1\n"
)

// enterRoot assembles the machine's file systems, and leaves the computer's.
func (b boot) enterRoot() error {
	if err := os.Chdir(b.BootDir); err != nil {
		return err
	}
	version, err := os.ReadFile(versionFile)
	if err != nil && !os.IsNotExist(err) {
		return err
	}
	if len(version) > 0 && string(version) != bootVersion {
		return fmt.Errorf("the boot disk in %s has version %q, which this muster cannot read; upgrade it", b.BootDir, strings.TrimSpace(string(version)))
	}
	// A volatile overlay refuses the work directory of an earlier mount.
	if err := errors.Join(os.RemoveAll(workDir), makeDirs(rootDir, changesDir, workDir)); err != nil {
		return err
	}
	if b.Root == "" {
		err = b.borrowUsr()
	} else if err = overlay(rootDir, true, b.Root); err != nil {
		err = fmt.Errorf("%w; the sandbox's directory must be on a local file system, and outside %s", err, b.Root)
	}
	if err != nil {
		return err
	}
	if len(version) == 0 {
		if err := b.furnish(); err != nil {
			return fmt.Errorf("furnish the root: %w", err)
		}
		if err := os.WriteFile(versionFile, []byte(bootVersion), 0o644); err != nil {
			return err
		}
	}

	if err := os.Chdir(rootDir); err != nil {
		return err
	}
	if err := mountKernel(); err != nil {
		return err
	}
	if err := b.mountDev(); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the computer's root: %w", err)
	}
	return os.Chdir("/")
}

// borrowUsr lays the programs over the computer's /usr. The computer's
// /usr/local is its owner's business, so the machine has its own.
func (b boot) borrowUsr() error {
	if err := bind(rootDir, rootDir); err != nil {
		return err
	}
	for _, name := range []string{"bin", "sbin", "lib", "lib32", "lib64", "libx32"} {
		target, err := os.Readlink("/" + name)
		if errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("/%s is no link into /usr, and machines need a merged /usr", name)
		}
		if err == nil {
			if err := os.Symlink(target, filepath.Join(rootDir, name)); err != nil && !os.IsExist(err) {
				return err
			}
		}
	}
	const localDir = "local"
	usr := filepath.Join(rootDir, "usr")
	if err := makeDirs(usr, localDir); err != nil {
		return err
	}
	layers := []string{"/usr"}
	for _, dir := range append([]string{b.Programs}, b.Extras...) {
		if _, err := os.Stat(dir); err == nil {
			layers = append([]string{filepath.Join(dir, "usr")}, layers...)
		}
	}
	if overlay(usr, true, layers...) != nil {
		// An overlay cannot keep its changes on NFS or on another overlay, as in
		// a container. Machines can do without writing to /usr.
		if err := overlay(usr, false, append([]string{changesDir}, layers...)...); err != nil {
			return err
		}
		fmt.Println("init: /usr is read-only, since the sandbox's directory cannot hold an overlay's changes")
	}
	return bind(localDir, filepath.Join(usr, "local"))
}

// overlay mounts the layers, of which the first is on top.
func overlay(target string, writable bool, layers ...string) error {
	// The options are one short string with commas and colons for syntax, so the
	// layers are named by descriptor.
	var lower []string
	for _, layer := range layers {
		f, err := os.Open(layer)
		if err != nil {
			return err
		}
		defer f.Close()
		lower = append(lower, fmt.Sprint("/proc/self/fd/", f.Fd()))
	}
	options := "lowerdir=" + strings.Join(lower, ":")
	if writable {
		// Without volatile, each power cut would sync the computer's whole disk.
		options += ",upperdir=" + changesDir + ",workdir=" + workDir + ",volatile"
	}
	err := mount("overlay", target, "overlay", 0, options+",userxattr")
	if err != nil {
		err = mount("overlay", target, "overlay", 0, options)
	}
	return err
}

// mountKernel mounts /proc, /sys and /run below the working directory. Most of
// the kernel's settings are the computer's too, so all are read-only.
func mountKernel() error {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := errors.Join(
		makeDirs("proc", "sys", "run"),
		mount("proc", "proc", "proc", inert, ""),
		mount("sysfs", "sys", "sysfs", inert|unix.MS_RDONLY, ""),
		mount("tmpfs", "run", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"),
	); err != nil {
		return err
	}
	if _, err := os.Stat("proc/sysrq-trigger"); err == nil {
		if err := bindReadOnly("proc/sysrq-trigger", "proc/sysrq-trigger"); err != nil {
			return err
		}
	}
	return errors.Join(
		bindReadOnly("proc/sys", "proc/sys"),
		makeDirs("run/lock"),
		unix.Chmod("run/lock", 0o1777),
	)
}

// mountDev makes dev below the working directory. A user namespace cannot make
// device files, so the harmless ones are borrowed, and a GPU is /dev/null.
func (b boot) mountDev() error {
	const dir = "dev"
	if err := errors.Join(makeDirs(dir), mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID, "mode=755")); err != nil {
		return err
	}
	bootID := "." + sandboxDir + "/boot_id"
	errs := []error{
		makeDirs("dev/pts", "dev/shm", "dev/disk/by-id", "."+privateDir),
		os.Chmod("."+privateDir, 0o700),
		mount("devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,gid=5"),
		mount("tmpfs", "dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"),
		bindReadOnly(stockedBinary, "."+standInBinary),
		os.WriteFile(bootID, []byte(uuid.NewString()+"\n"), 0o444),
		bindReadOnly(bootID, "proc/sys/kernel/random/boot_id"),
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		errs = append(errs, bindReadOnly("/dev/"+name, "dev/"+name))
	}
	for i := range b.GPUs {
		errs = append(errs, bindReadOnly(os.DevNull, fmt.Sprint("dev/nvidia", i)))
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
		"ptmx": "pts/ptmx", "console": "/proc/1/fd/1",
	} {
		errs = append(errs, os.Symlink(target, "dev/"+name))
	}
	for i, device := range b.Devices {
		// The file reads as a blank disk does. A stand-in knows it by its link.
		node := fmt.Sprint("nvme0n", i+2)
		errs = append(errs,
			os.WriteFile("dev/"+node, make([]byte, 4096), 0o600),
			os.Symlink("../../"+node, "."+diskLinks+device))
	}
	return errors.Join(errs...)
}

func makeDirs(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}
