package objstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/objects"
)

// Dir is a store that keeps each key as a plain file below a directory. The
// first write makes the directory, and until then the store is empty.
type Dir string

// Get implements objects.Store. It takes no lock and writes nothing.
func (d Dir) Get(_ context.Context, key string) (objects.Object, error) {
	name, err := d.file(key)
	if err != nil {
		return objects.Object{}, err
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return objects.Object{}, fmt.Errorf("read %s: %w", name, objects.ErrNotFound)
	} else if err != nil {
		return objects.Object{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return objects.Object{}, err
	}
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := content.ReadFrom(file); err != nil {
		return objects.Object{}, err
	}
	data := content.Bytes()
	// Content is part of the version because some file systems keep coarse times.
	sum := fnv.New64a()
	_, _ = fmt.Fprintf(sum, "%d ", info.ModTime().UnixNano())
	_, _ = sum.Write(data)
	return objects.Object{Data: data, Version: objects.Version(sum.Sum64()>>1 | 1), Updated: info.ModTime()}, nil
}

// Put implements objects.Store.
func (d Dir) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	var written objects.Object
	err := d.locked(ctx, key, func(name string, current objects.Version) error {
		if current != version {
			return fmt.Errorf("write %s: %w", name, objects.ErrConflict)
		}
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := renameio.WriteFile(name, data, 0o644, renameio.WithTempDir(filepath.Dir(name))); err != nil {
			return err
		}
		// The kernel stamps files from a clock that ticks every few milliseconds.
		err := os.Chtimes(name, time.Time{}, time.Now())
		if err == nil {
			written, err = d.Get(ctx, key)
		}
		return err
	})
	return written.Version, err
}

// List implements objects.Store.
func (d Dir) List(_ context.Context, prefix string) ([]string, error) {
	var keys []string
	err := fs.WalkDir(os.DirFS(string(d)), path.Dir(prefix), func(key string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && !entry.IsDir() && strings.HasPrefix(key, prefix) && !strings.HasPrefix(entry.Name(), ".") {
			keys = append(keys, key)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", d, err)
	}
	slices.Sort(keys)
	return keys, nil
}

// Delete implements objects.Store.
func (d Dir) Delete(ctx context.Context, key string, version objects.Version) error {
	return d.locked(ctx, key, func(name string, current objects.Version) error {
		switch current {
		case objects.Absent:
			return nil
		case version:
			return os.Remove(name)
		}
		return fmt.Errorf("delete %s: %w", name, objects.ErrConflict)
	})
}

// locked calls write while no other process can write to the directory.
func (d Dir) locked(ctx context.Context, key string, write func(name string, current objects.Version) error) error {
	name, err := d.file(key)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(d), 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(string(d), ".lock"))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", d, err)
	}
	defer lock.Close()
	current, err := d.Get(ctx, key)
	if err != nil && !errors.Is(err, objects.ErrNotFound) {
		return err
	}
	return write(name, current.Version)
}

func (d Dir) file(key string) (string, error) {
	if !fs.ValidPath(key) || strings.HasPrefix(path.Base(key), ".") {
		return "", fmt.Errorf("%q is not a valid key", key)
	}
	return filepath.Join(string(d), filepath.FromSlash(key)), nil
}
