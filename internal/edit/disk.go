package edit

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/muster-hpc/muster/internal/gitrepo"
)

// errChanged means that the config changed while an edit was being worked out.
var errChanged = errors.New("the config changed meanwhile, so nothing was written; run the command again")

// Write makes an edit in the working tree around dir. It writes nothing if the
// result is refused or has no changes.
func Write(ctx context.Context, dir string, req Request) (Result, error) {
	repo, err := gitrepo.Open(dir)
	if err != nil {
		return Result{}, err
	}
	// Edits take turns, where the file system can lock a directory. Where it
	// cannot, the later one still notices the earlier.
	turn := flock.New(repo.Root(), flock.SetFlag(os.O_RDONLY))
	const retry = 50 * time.Millisecond
	_, _ = turn.TryLockContext(ctx, retry)
	defer turn.Close()

	snapshot, err := repo.Read("")
	if err != nil {
		return Result{}, err
	}
	root, err := os.OpenRoot(repo.Root())
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	result, err := prepare(ctx, repo, snapshot, disk{root}, req)
	if err == nil && req.Confirm != nil && !result.Refused() {
		// A question that nobody answers must not hold up other edits.
		_ = turn.Unlock()
		if err = req.Confirm(result); err == nil {
			_, _ = turn.TryLockContext(ctx, retry)
		}
	}
	if err != nil || len(result.Files) == 0 {
		return result, err
	}
	// The proof rests on every file, not just those that are written.
	now, err := repo.Read("")
	if err == nil && !maps.EqualFunc(snapshot.Files, now.Files, bytes.Equal) {
		err = errChanged
	}
	if err == nil {
		err = disk{root}.write(result.Files)
	}
	return result, err
}

// A disk is the config root of a working tree. No link leads a write out of it.
type disk struct{ root *os.Root }

func (d disk) resolve(name string) (string, bool) {
	top, topErr := filepath.EvalSymlinks(d.root.Name())
	target, err := filepath.EvalSymlinks(filepath.Join(top, filepath.FromSlash(name)))
	if topErr != nil || err != nil {
		return "", false
	}
	actual, err := filepath.Rel(top, target)
	return filepath.ToSlash(actual), err == nil && filepath.IsLocal(actual)
}

func (d disk) read(_ context.Context, actual string) ([]byte, error) {
	if target, err := d.root.Readlink(actual); err == nil {
		return []byte(target), nil
	}
	return d.root.ReadFile(actual)
}

func (d disk) list(actual string) (names []string, err error) {
	if info, err := d.root.Lstat(actual); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil || !info.IsDir() {
		return []string{actual}, err
	}
	err = fs.WalkDir(d.root.FS(), actual, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git":
			return nested(path.Dir(name))
		case entry.Type().IsRegular(), entry.Type() == fs.ModeSymlink:
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

func nested(dir string) error {
	return fmt.Errorf("%s is a Git repository of its own, which muster does not change; do this by hand", dir)
}

func (d disk) unsaved(ctx context.Context, actual string) ([]string, error) {
	names, err := d.list(actual)
	if err != nil {
		return nil, err
	}
	// Whatever Git cannot vouch for counts as unsaved, as it does outside a repository.
	c := checkout{dir: d.root.Name()}
	committed, treeErr := c.git(ctx, "ls-tree", "-r", "-z", "--name-only", "HEAD", "--", actual)
	edited, diffErr := c.git(ctx, "diff", "-z", "--name-only", "--relative", "--no-renames", "--no-ext-diff", "HEAD", "--", actual)
	return slices.DeleteFunc(names, func(name string) bool {
		among := func(list string) bool { return slices.Contains(strings.Split(list, "\x00"), name) }
		return treeErr == nil && diffErr == nil && among(committed) && !among(edited)
	}), nil
}

// write replaces each file whole. All are staged and checked before the first
// is renamed into place, or removed.
func (d disk) write(files []File) error {
	staged := map[string]string{}
	defer func() {
		for _, name := range staged {
			_ = d.root.Remove(name)
		}
		for _, f := range files {
			d.prune(path.Dir(f.Path))
		}
	}()
	for _, f := range files {
		if f.Removed {
			continue
		}
		// The loader passes over a name like this, should a crash leave it.
		staged[f.Path] = path.Join(path.Dir(f.Path), ".#muster-"+rand.Text())
		if err := cmp.Or(d.root.MkdirAll(path.Dir(f.Path), 0o777), d.stage(staged[f.Path], f)); err != nil {
			return fmt.Errorf("write %s: %w", f.Path, err)
		}
	}
	if slices.ContainsFunc(files, d.changed) {
		return errChanged
	}
	for _, f := range files {
		if f.Removed {
			if err := d.root.Remove(f.Path); err != nil {
				return fmt.Errorf("remove %s: %w", f.Path, err)
			}
		} else if err := d.root.Rename(staged[f.Path], f.Path); err != nil {
			return fmt.Errorf("write %s: %w", f.Path, err)
		}
	}
	return nil
}

// prune removes a cluster's directory, and those in it, once they are empty.
func (d disk) prune(dir string) {
	for strings.Contains(dir, "/") {
		if info, err := d.root.Lstat(dir); err != nil || !info.IsDir() || d.root.Remove(dir) != nil {
			return
		}
		dir = path.Dir(dir)
	}
}

func (d disk) changed(f File) bool {
	info, err := d.root.Lstat(f.Path)
	if f.before == nil || err != nil {
		return f.before != nil || !errors.Is(err, fs.ErrNotExist)
	}
	data, err := d.read(context.Background(), f.Path)
	return err != nil || !f.Removed && !info.Mode().IsRegular() || !bytes.Equal(data, f.before)
}

// stage writes a file's new content under another name, with the old one's
// permissions and, where that is allowed, its owner.
func (d disk) stage(name string, f File) error {
	out, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer out.Close()
	if info, err := d.root.Stat(f.Path); err == nil {
		if info.Mode().Perm()&0o222 == 0 {
			return errors.New("the file is read-only; make it writable, or use --pr")
		}
		if owner, ok := info.Sys().(*syscall.Stat_t); ok {
			_ = out.Chown(int(owner.Uid), int(owner.Gid))
		}
		if err := out.Chmod(info.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := out.Write(f.after); err != nil {
		return err
	}
	return out.Sync()
}
