//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/agent/slurm"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	homeRoot = "/home"
	// mountLedger maps each directory that muster mounted on to the source. It
	// is written before the mount, and like the mounts it ends with the boot.
	mountLedger = host.RunDir + "/mounts.json"
)

// convergeStorage takes no mount off while held says why not.
func (m *machine) convergeStorage(ctx context.Context, a *link.Assignment, accounts *accounts, held error) error {
	var headErr error
	if m.Disk != nil {
		headErr = m.export(ctx, a)
		if err := m.Disk.Grow(ctx); err != nil {
			headErr = errors.Join(headErr, harmless{err})
		}
	}
	mounts, sources := m.mounts(a), m.sources(a)
	mounted, err := m.convergeMounts(ctx, sources, held, func(dir string) error { return m.attach(ctx, dir, mounts[dir]) })
	err = errors.Join(headErr, err, openScratch(mounts, a.Mounts, mounted))
	if m.Role == wire.RoleHead {
		if openErr := openVolumes(mounts, a.Mounts, mounted); openErr != nil {
			err = errors.Join(err, harmless{openErr})
		}
	}

	// One machine makes the homes on a shared file system, and only once it is
	// there: otherwise they would be hidden under it, and block it.
	_, shared := sources[homeRoot]
	if accounts != nil && (!shared || m.Role == wire.RoleHead && mounted[homeRoot] == sources[homeRoot]) {
		for _, name := range slices.Sorted(maps.Keys(accounts.active)) {
			if homeErr := makeHome(homeOf(name), accounts.active[name]); homeErr != nil {
				err = errors.Join(err, harmless{fmt.Errorf("user %s: %w", name, homeErr)})
			}
		}
	}
	return err
}

// convergeMounts returns what is mounted where, as read back.
func (m *machine) convergeMounts(ctx context.Context, want map[string]string, held error, attach func(dir string) error) (map[string]string, error) {
	have, err := host.Load[map[string]string](mountLedger)
	if err != nil {
		return nil, err
	}
	if have == nil {
		have = map[string]string{}
	}
	for dir := range have {
		if mounted, readErr := host.Mounted(dir); readErr != nil {
			return nil, readErr
		} else if !mounted {
			delete(have, dir)
		}
	}
	for _, dir := range stale(have, want) {
		busy := held
		if busy == nil {
			busy = unmount(ctx, dir)
		}
		if busy != nil {
			err = errors.Join(err, harmless{fmt.Errorf("%s stays mounted from %s: %w", dir, have[dir], busy)})
			continue
		}
		delete(have, dir)
	}
	// In sorted order a directory comes before those below it.
	var missing []string
	for _, dir := range slices.Sorted(maps.Keys(want)) {
		below := func(parent string) bool { return strings.HasPrefix(dir, parent+"/") }
		above := func(child string) bool { return strings.HasPrefix(child, dir+"/") }
		if have[dir] == "" && !slices.ContainsFunc(missing, below) && !slices.ContainsFunc(slices.Collect(maps.Keys(have)), above) {
			if mountErr := m.mount(dir, want[dir], have, attach); mountErr != nil {
				delete(have, dir)
				err = errors.Join(err, fmt.Errorf("mount %s on %s: %w", want[dir], dir, mountErr))
			}
		}
		if have[dir] != want[dir] {
			missing = append(missing, dir)
		}
	}
	if ctx.Err() != nil {
		// A mount that was cut off may have happened, so it stays in the ledger.
		return have, ctx.Err()
	}
	return have, errors.Join(err, host.Save(mountLedger, have))
}

// unmount is neither lazy nor forced, so the kernel refuses it while a file is
// open. A job may open one later, so it waits for those too.
func unmount(ctx context.Context, dir string) error {
	if slurm.StepRuns() {
		return errors.New("a job is running")
	}
	_, err := host.Run(ctx, time.Minute, "umount", dir)
	return err
}

func (m *machine) mount(dir, source string, ledger map[string]string, attach func(dir string) error) error {
	if mounted, err := host.Mounted(dir); mounted || err != nil {
		return errors.Join(errors.New("something that muster did not mount is already there"), err)
	}
	if err := makeMountPoint(dir); err != nil {
		return err
	}
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return errors.Join(errors.New("it is a link, not a directory"), err)
	}
	if file, err := firstData(os.DirFS(dir), dir == homeRoot, m.OverSSH); file != "" || err != nil {
		return errors.Join(fmt.Errorf("that would hide %s; move it, or mount elsewhere", filepath.Join(dir, file)), err)
	}
	ledger[dir] = source
	if err := host.Save(mountLedger, ledger); err != nil {
		return err
	}
	err := attach(dir)
	if mounted, _ := host.Mounted(dir); mounted {
		return nil
	}
	if err == nil {
		err = errors.New("mount succeeded, and nothing is there")
	}
	return err
}

// attach makes the call that mounts.
func (m *machine) attach(ctx context.Context, dir string, mount wire.Mount) error {
	if mount.FromHead && m.Role == wire.RoleHead {
		return syscall.Mount(mount.Source, dir, "", syscall.MS_BIND, "")
	}
	// The storage task reports that it is still mounting.
	args, err := prepare(ctx, mount, func(what string) { m.Log.Info(what) })
	if err == nil {
		_, err = host.Run(ctx, 2*time.Minute, slices.Concat([]string{"mount"}, args, []string{dir})...)
	}
	return err
}

// makeMountPoint makes a directory whose place only root can change. Otherwise
// a user could swap part of the path for a link, and have a volume that they can
// write to mounted among the system's files.
func makeMountPoint(dir string) error {
	path := "/"
	for name := range strings.SplitSeq(dir[1:], "/") {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0 {
			return fmt.Errorf("users other than root can change %s; mount elsewhere", path)
		}
		path = filepath.Join(path, name)
		if err := os.Mkdir(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// firstData returns a file that a mount would hide, if there is one. Images
// come with homes, such as Ubuntu's own, whose dot files do not count. On a host
// that only SSH reaches the dot directories do, since .ssh is the one way in.
func firstData(dir fs.FS, homes, overSSH bool) (found string, err error) {
	err = fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case homes && strings.Count(path, "/") == 1 && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() && !overSSH {
				return fs.SkipDir
			}
		case !entry.IsDir():
			found = path
			return fs.SkipAll
		}
		return nil
	})
	return found, err
}

func homeOf(user string) string { return filepath.Join(homeRoot, user) }

// makeHome prepares a missing home under another name, so that it appears
// whole. An existing one is never changed.
func makeHome(home string, id int) error {
	info, err := os.Stat(home)
	if err == nil {
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != id {
			return fmt.Errorf("%s belongs to UID %d, not %d; chown it, or change the user's uid", home, owner, id)
		}
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Only root can enter the draft's parent, so no user can plant a link in it.
	if err := os.MkdirAll(filepath.Dir(home), 0o755); err != nil {
		return err
	}
	private, err := os.MkdirTemp(filepath.Dir(home), ".muster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(private)
	draft := filepath.Join(private, "home")
	if err := os.Mkdir(draft, 0o750); err != nil {
		return err
	}
	if err := os.CopyFS(draft, os.DirFS("/etc/skel")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = filepath.WalkDir(draft, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, id, id))
	})
	if err != nil {
		return err
	}
	return os.Rename(draft, home)
}
