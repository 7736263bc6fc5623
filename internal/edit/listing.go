package edit

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/server/mirror"
)

const (
	modeFile      = "100644"
	modeLink      = "120000"
	modeTree      = "040000"
	modeSubmodule = "160000"
)

// A listing is the config root of a commit.
type listing struct {
	// root is the config root's path from the top, and entries are by such paths.
	root    string
	entries map[string]mirror.Entry
	blob    func(ctx context.Context, id string) ([]byte, error)
	// links holds the targets that have been read, by ID.
	links map[string]string
}

// findRoot looks up from a directory, as gitrepo does.
func (t *listing) findRoot(dir string) {
	t.root, t.links = path.Clean(dir), map[string]string{}
	for t.root != "." && t.entries[path.Join(t.root, "clusters")].ID == "" {
		t.root = path.Dir(t.root)
	}
}

// link returns the target of an entry that is a link, and "" for any other.
func (t *listing) link(e mirror.Entry) (target string, readable bool) {
	if e.Mode != modeLink {
		return "", true
	} else if target, known := t.links[e.ID]; known {
		return target, true
	}
	data, err := t.blob(context.Background(), e.ID)
	if err == nil {
		t.links[e.ID] = string(data)
	}
	return string(data), err == nil
}

func (t *listing) resolve(name string) (string, bool) {
	const maxHops = 40
	at, pending := t.root, strings.Split(name, "/")
	for hops := 0; len(pending) > 0; {
		next := path.Join(at, pending[0])
		pending = pending[1:]
		entry, exists := t.entries[next]
		target, readable := t.link(entry)
		switch isLink := entry.Mode == modeLink; {
		case !exists && next != ".", !readable, hops > maxHops, path.IsAbs(target):
			return "", false
		case isLink:
			hops, pending = hops+1, append(strings.Split(target, "/"), pending...)
		default:
			at = next
		}
	}
	if t.root == "." {
		return at, true
	}
	return strings.CutPrefix(at, t.root+"/")
}

func (t *listing) read(ctx context.Context, actual string) ([]byte, error) {
	return t.blob(ctx, t.entries[path.Join(t.root, actual)].ID)
}

func (t *listing) list(actual string) ([]string, error) {
	var names []string
	top := path.Join(t.root, actual)
	for _, name := range slices.Sorted(maps.Keys(t.entries)) {
		switch mode := t.entries[name].Mode; {
		case mode == modeTree, !strings.HasPrefix(name+"/", top+"/"):
		case mode == modeSubmodule:
			return nil, nested(name)
		default:
			names = append(names, actual+strings.TrimPrefix(name, top))
		}
	}
	return names, nil
}

func (*listing) unsaved(context.Context, string) ([]string, error) { return nil, nil }
