package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// An Entry is a file, link, directory or submodule of a commit.
type Entry struct {
	// Mode is as git ls-tree prints it, such as "100644".
	Mode, ID string
}

// Entries lists a commit, by path from the top.
func (m *Mirror) Entries(commit string) (map[string]Entry, error) {
	s := m.objects()
	defer s.Close()
	tree, err := treeOf(s, commit)
	if err != nil {
		return nil, err
	}
	walker, entries := object.NewTreeWalker(tree, true, nil), map[string]Entry{}
	defer walker.Close()
	for {
		name, e, err := walker.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, fmt.Errorf("list commit %s: %w", commit, err)
		}
		entries[name] = Entry{fmt.Sprintf("%06o", uint32(e.Mode)), e.Hash.String()}
	}
}

// Blob returns the content of an entry.
func (m *Mirror) Blob(id string) ([]byte, error) {
	s := m.objects()
	defer s.Close()
	blob, err := object.GetBlob(s, plumbing.NewHash(id))
	if err != nil {
		return nil, fmt.Errorf("read object %s: %w", id, err)
	}
	r, err := blob.Reader()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// Subject returns the first line of a commit's message.
func (m *Mirror) Subject(commit string) (string, error) {
	s := m.objects()
	defer s.Close()
	c, err := decodeCommit(s, commit)
	if err != nil {
		return "", err
	}
	subject, _, _ := strings.Cut(strings.TrimSpace(c.Message), "\n")
	return strings.TrimSpace(subject), nil
}

func decodeCommit(s *filesystem.Storage, commit string) (*object.Commit, error) {
	o, err := readCommit(s, commit)
	if err != nil {
		return nil, err
	}
	c, err := object.DecodeCommit(s, o)
	if err != nil {
		return nil, fmt.Errorf("read commit %s: %w", commit, err)
	}
	return c, nil
}

func treeOf(s *filesystem.Storage, commit string) (*object.Tree, error) {
	c, err := decodeCommit(s, commit)
	if err != nil {
		return nil, err
	}
	return c.Tree()
}

// A Draft is a commit that only the mirror has. No ref leads to it, so it may go
// at the next fetch.
type Draft struct {
	ID           string
	parent, tree plumbing.Hash
	// objects are those that its parent may lack.
	objects []plumbing.Hash
}

// An Author is whom a draft is credited to.
type Author struct{ Name, Email string }

// Commit drafts a commit on top of parent. Files is by path from the top, and a
// nil content removes a file.
func (m *Mirror) Commit(parent string, files map[string][]byte, by Author, message string) (*Draft, error) {
	w := &writer{storage: m.objects()}
	defer w.storage.Close()
	top, err := treeOf(w.storage, parent)
	if err != nil {
		return nil, err
	}
	d := &Draft{parent: plumbing.NewHash(parent)}
	if d.tree, err = w.tree(top.Hash, files); err != nil {
		return nil, fmt.Errorf("draft a commit: %w", err)
	}
	// Git's headers have no way to escape these.
	plain := func(text string) string {
		return strings.TrimSpace(strings.Map(func(r rune) rune {
			if unicode.IsControl(r) || r == '<' || r == '>' {
				return -1
			}
			return r
		}, text))
	}
	signature := object.Signature{Name: cmp.Or(plain(by.Name), "muster"), Email: plain(by.Email), When: time.Now().UTC()}
	id, err := w.encode(&object.Commit{Author: signature, Committer: signature, Message: message, TreeHash: d.tree, ParentHashes: []plumbing.Hash{d.parent}})
	d.ID, d.objects = id.String(), w.written
	return d, err
}

// A writer stores objects, and remembers which.
type writer struct {
	storage *filesystem.Storage
	written []plumbing.Hash
}

func (w *writer) store(o plumbing.EncodedObject) (plumbing.Hash, error) {
	id, err := onlyNew{w.storage}.SetEncodedObject(o)
	if !slices.Contains(w.written, id) {
		w.written = append(w.written, id)
	}
	return id, err
}

func (w *writer) encode(value object.Object) (plumbing.Hash, error) {
	o := w.storage.NewEncodedObject()
	if err := value.Encode(o); err != nil {
		return plumbing.ZeroHash, err
	}
	return w.store(o)
}

// tree stores what files make of a tree. The zero hash stands for an empty one.
func (w *writer) tree(id plumbing.Hash, files map[string][]byte) (plumbing.Hash, error) {
	entries := map[string]object.TreeEntry{}
	if !id.IsZero() {
		was, err := object.GetTree(w.storage, id)
		if err != nil {
			return id, err
		}
		for _, e := range was.Entries {
			entries[e.Name] = e
		}
	}
	below := map[string]map[string][]byte{}
	for name, content := range files {
		first, rest, deeper := strings.Cut(path.Clean(name), "/")
		switch {
		case deeper && below[first] == nil:
			below[first] = map[string][]byte{rest: content}
		case deeper:
			below[first][rest] = content
		case content == nil:
			delete(entries, first)
		default:
			blob := &plumbing.MemoryObject{}
			blob.SetType(plumbing.BlobObject)
			_, _ = blob.Write(content) // It is in memory.
			stored, err := w.store(blob)
			if err != nil {
				return id, err
			}
			entries[first] = object.TreeEntry{Name: first, Mode: cmp.Or(entries[first].Mode, filemode.Regular), Hash: stored}
		}
	}
	for name, files := range below {
		inner, err := w.tree(entries[name].Hash, files)
		if err != nil {
			return id, err
		}
		if entries[name] = (object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: inner}); inner.IsZero() {
			delete(entries, name)
		}
	}
	if len(entries) == 0 {
		return plumbing.ZeroHash, nil
	}
	sorted := slices.Collect(maps.Values(entries))
	// Git sorts a directory as if its name ended in a slash.
	order := func(e object.TreeEntry) string {
		if e.Mode == filemode.Dir {
			return e.Name + "/"
		}
		return e.Name
	}
	slices.SortFunc(sorted, func(a, b object.TreeEntry) int { return strings.Compare(order(a), order(b)) })
	return w.encode(&object.Tree{Entries: sorted})
}
