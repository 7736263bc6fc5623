//go:build linux

package node

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// seenVolumes lists the sources that the head has looked at. It is on the state
// disk, so that a new head does not undo an administrator's chmod.
const seenVolumes = host.PrivateDir + "/volumes.json"

// openVolumes lets every user write to each volume that is new, as they can to
// /tmp. It looks at a volume once, when that is first mounted.
func openVolumes(mounts, all map[string]wire.Mount, mounted map[string]string) error {
	seen, err := host.Load[[]string](seenVolumes)
	if err != nil {
		return err
	}
	for _, dir := range slices.Sorted(maps.Keys(mounts)) {
		source := sourceOf(mounts[dir])
		if mounted[dir] != source || mounts[dir].ReadOnly || slices.Contains(seen, source) {
			continue
		}
		if mayOpen(dir, all) {
			if openErr := openIfNew(dir); openErr != nil {
				err = errors.Join(err, fmt.Errorf("let users write to %s: %w", dir, openErr))
				continue
			}
		}
		seen = append(seen, source)
		err = errors.Join(err, host.Save(seenVolumes, seen))
	}
	return err
}

// mayOpen takes the mounts of the whole cluster, since no machine mounts anything
// below a directory that users can change.
func mayOpen(dir string, all map[string]wire.Mount) bool {
	return dir != homeRoot && !slices.ContainsFunc(slices.Collect(maps.Keys(all)), func(other string) bool { return strings.HasPrefix(other, dir+"/") })
}

// openScratch is openVolumes for a worker's own Local SSD.
func openScratch(mounts, all map[string]wire.Mount, mounted map[string]string) error {
	for dir, mount := range mounts {
		if mount.Type == wire.MountScratch && mounted[dir] == sourceOf(mount) && mayOpen(dir, all) {
			if err := openIfNew(dir); err != nil {
				return fmt.Errorf("let users write to %s: %w", dir, err)
			}
		}
	}
	return nil
}

// openIfNew leaves alone a volume that anyone has written to, or given another
// owner or mode.
func openIfNew(dir string) error {
	const open = fs.ModeDir | fs.ModeSticky | 0o777
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 0 || owner.Gid != 0 || info.Mode() != fs.ModeDir|0o755 {
		return nil
	}
	names, err := firstNames(dir)
	if slices.Equal(names, []string{"lost+found"}) {
		names, err = firstNames(filepath.Join(dir, names[0]))
	}
	if err != nil || len(names) > 0 {
		return err
	}
	if err := os.Chmod(dir, open); err != nil {
		return err
	}
	if info, err = os.Stat(dir); err == nil && info.Mode() != open {
		err = fmt.Errorf("its mode is %v after chmod", info.Mode())
	}
	return err
}

// firstNames returns up to two entries of a directory, which may have millions.
func firstNames(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(2)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return names, err
}
