package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

var unreadableFormat = regexp.MustCompile(`(?im)^\s*(?:objectformat|refstorage)\s*=\s*(sha256|reftable)`)

// A local is a repository on this computer. go-git would run git-upload-pack
// to read it.
type local struct {
	storage *filesystem.Storage
	offered offer
}

func openLocal(dir string) (*local, error) {
	gitDir := filepath.Join(dir, ".git")
	if _, err := os.Stat(gitDir); err != nil {
		gitDir = dir
	}
	gitDir = pointedTo(gitDir, dir, "gitdir:", gitDir)
	common := pointedTo(filepath.Join(gitDir, "commondir"), gitDir, "", gitDir)
	config, _ := os.ReadFile(filepath.Join(common, "config"))
	if m := unreadableFormat.FindSubmatch(config); m != nil {
		return nil, fmt.Errorf("the repository uses %s, which muster cannot mirror from a directory", m[1])
	}
	l := &local{storage: filesystem.NewStorageWithOptions(
		dotgit.NewRepositoryFilesystem(osfs.New(gitDir), osfs.New(common)),
		cache.NewObjectLRU(16*cache.MiByte),
		filesystem.Options{KeepDescriptors: true, AlternatesFS: osfs.New(string(filepath.Separator))},
	)}
	head, err := l.storage.Reference(plumbing.HEAD)
	if err != nil {
		return nil, errors.New("there is no Git repository in this directory")
	}
	refs, err := localRefs(os.DirFS(common))
	l.offered = offer{refs, head.Target().String()}
	return l, err
}

// localRefs reads refs while git may be changing them, which go-git cannot: it
// stops at a lock file. Loose refs are read first, as git packs a ref before
// it removes the loose one.
func localRefs(gitDir fs.FS) (map[string]plumbing.Hash, error) {
	refs := map[string]plumbing.Hash{}
	add := func(name, id string) {
		if _, known := refs[name]; !known && plumbing.IsHash(id) {
			refs[name] = plumbing.NewHash(id)
		}
	}
	err := fs.WalkDir(gitDir, "refs", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && !strings.HasSuffix(name, ".lock") {
			var text []byte
			text, err = fs.ReadFile(gitDir, name)
			add(name, strings.TrimSpace(string(text)))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	packed, err := fs.ReadFile(gitDir, refsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(string(packed)) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		add(name, id)
	}
	return refs, nil
}

// pointedTo returns the path, from dir, that Git wrote in a file after a
// prefix, or otherwise if there is no such file.
func pointedTo(file, dir, prefix, otherwise string) string {
	text, err := os.ReadFile(file)
	if err != nil {
		return otherwise
	}
	target := strings.TrimSpace(strings.TrimPrefix(string(text), prefix))
	if filepath.IsAbs(target) {
		return target
	}
	return filepath.Join(dir, target)
}

func (l *local) offer() offer { return l.offered }
func (l *local) close()       { _ = l.storage.Close() }

func (l *local) pack(ctx context.Context, wants, haves []plumbing.Hash) (io.ReadCloser, error) {
	if shallow, _ := l.storage.Shallow(); len(shallow) > 0 {
		return nil, errShallow
	}
	seen := map[plumbing.Hash]bool{}
	err := walk(ctx, seen, haves, func(id plumbing.Hash) ([]plumbing.Hash, error) {
		// What this repository cannot read merely saves nothing.
		next, _ := l.links(id, false)
		return next, nil
	})
	if err != nil {
		return nil, err
	}
	var ids []plumbing.Hash
	err = walk(ctx, seen, wants, func(id plumbing.Hash) ([]plumbing.Hash, error) {
		ids = append(ids, id)
		return l.links(id, true)
	})
	if err != nil {
		return nil, err
	}
	r, w := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err := packfile.NewEncoder(w, l.storage, false).Encode(ids, 0)
		w.CloseWithError(err)
	}()
	context.AfterFunc(ctx, func() { _ = r.Close() })
	return &encoding{r, done}, nil
}

func (l *local) links(id plumbing.Hash, history bool) ([]plumbing.Hash, error) {
	o, err := l.storage.EncodedObject(plumbing.AnyObject, id)
	if err != nil {
		return nil, fmt.Errorf("read object %s: %w", id, err)
	}
	return links(o, history)
}

// An encoding is a pack that is still being written.
type encoding struct {
	*io.PipeReader
	done <-chan struct{}
}

// Close waits until the writer has let go of the storage.
func (e *encoding) Close() error {
	err := e.PipeReader.Close()
	<-e.done
	return err
}
