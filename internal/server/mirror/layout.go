package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

const (
	// MarkerFile tells a mirror from any other directory. It holds the layout's
	// version, and is what processes lock.
	MarkerFile = "muster-mirror"
	version    = 1
	// keptFile lists every commit that a branch was fetched at.
	keptFile     = "muster-kept"
	refsFile     = "packed-refs"
	branchPrefix = "refs/heads/"
)

func (m *Mirror) path(names ...string) string {
	return filepath.Join(m.dir, filepath.Join(names...))
}

// claim marks the directory as a mirror. Pruning and healing delete files, so
// they must never be let loose on someone's own repository.
func (m *Mirror) claim() error {
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(m.dir)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(m.path(MarkerFile))
	if errors.Is(err, fs.ErrNotExist) && slices.ContainsFunc(entries, foreign) && !slices.ContainsFunc(entries, ours) {
		return fmt.Errorf("%s holds files and is not a mirror that muster made; give an empty directory", m.dir)
	}
	switch found, _ := strconv.Atoi(strings.TrimSpace(string(text))); {
	case found > version:
		return fmt.Errorf("%s was written by a newer muster (layout %d); upgrade, or give an empty directory", m.dir, found)
	case found == version:
		return nil
	}
	// Replacing the file would leave its lock behind.
	return os.WriteFile(m.path(MarkerFile), fmt.Appendln(nil, version), 0o600)
}

func ours(e fs.DirEntry) bool { return e.Name() == keptFile || e.Name() == MarkerFile }

// foreign passes over what a new file system comes with.
func foreign(e fs.DirEntry) bool { return e.Name() != "lost+found" }

// layOut restores whatever is missing or wrong in the files that never change.
func (m *Mirror) layOut() error {
	for _, dir := range []string{"objects/pack", "refs"} {
		if err := os.MkdirAll(m.path(dir), 0o700); err != nil {
			return err
		}
	}
	for name, want := range map[string]string{
		"HEAD":   "ref: refs/heads/main\n",
		"config": "[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n",
	} {
		if got, _ := os.ReadFile(m.path(name)); string(got) != want {
			if err := m.replace(name, want); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Mirror) replace(name, text string) error {
	return renameio.WriteFile(m.path(name), []byte(text), 0o600, renameio.WithTempDir(m.dir))
}

// lock waits for other fetches, in this process and in others.
func (m *Mirror) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case m.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	file := flock.New(m.path(MarkerFile))
	// The directory may have been removed since it was opened.
	if err = m.claim(); err == nil {
		_, err = file.TryLockContext(ctx, 20*time.Millisecond)
	}
	if err != nil {
		<-m.turn
		return nil, err
	}
	return func() {
		_ = file.Close()
		<-m.turn
	}, nil
}

func (m *Mirror) readRefs() (map[string]plumbing.Hash, error) {
	text, err := os.ReadFile(m.path(refsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	refs := map[string]plumbing.Hash{}
	for line := range strings.Lines(string(text)) {
		id, name, _ := strings.Cut(line, " ")
		name, whole := strings.CutSuffix(name, "\n")
		if !whole || !plumbing.IsHash(id) {
			return nil, fmt.Errorf("%w: %s cannot be read", errDamaged, refsFile)
		}
		refs[name] = plumbing.NewHash(id)
	}
	return refs, nil
}

func (m *Mirror) writeRefs(refs map[string]plumbing.Hash) error {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		fmt.Fprintln(&text, refs[name], name)
	}
	return m.replace(refsFile, text.String())
}

// keep protects a commit from pruning for good.
func (m *Mirror) keep(commit plumbing.Hash) error {
	f, err := os.OpenFile(m.path(keptFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// The newline comes first so that a write cut short spoils no later one.
	_, err = f.WriteString("\n" + commit.String())
	return errors.Join(err, f.Close())
}

func (m *Mirror) kept() ([]plumbing.Hash, error) {
	text, err := os.ReadFile(m.path(keptFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var commits []plumbing.Hash
	for id := range strings.FieldsSeq(string(text)) {
		if plumbing.IsHash(id) {
			commits = append(commits, plumbing.NewHash(id))
		}
	}
	return commits, nil
}
