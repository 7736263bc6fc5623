package edit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A checkout runs the user's own git, which knows their credentials, identity
// and signing key.
type checkout struct {
	dir string
	env []string
}

var urlCredentials = regexp.MustCompile(`(://)[^/\s]*@`)

func (c checkout) output(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	// A scratch index must be a plain one, whatever the user's is.
	settings := []string{"-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}
	cmd := exec.CommandContext(ctx, "git", append(settings, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = c.dir, append(os.Environ(), c.env...), bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("opening a pull request needs the git program; install it")
	} else if err != nil {
		said := urlCredentials.ReplaceAllString(strings.TrimSpace(stderr.String()), "$1")
		return nil, fmt.Errorf("git %s: %s", args[0], cmp.Or(said, err.Error()))
	}
	return out, nil
}

func (c checkout) git(ctx context.Context, args ...string) (string, error) {
	out, err := c.output(ctx, nil, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// branches returns a remote's branches with their commits, and its default one.
func (c checkout) branches(ctx context.Context, remote string) (tips map[string]string, head string, err error) {
	out, err := c.git(ctx, "ls-remote", "--symref", "--", remote, "HEAD", "refs/heads/*")
	tips = map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		target, ref, _ := strings.Cut(line, "\t")
		if branch, ok := strings.CutPrefix(target, "ref: refs/heads/"); ok && ref == "HEAD" {
			head = branch
		} else if branch, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch && !ok {
			tips[branch] = target
		}
	}
	return tips, head, err
}

const (
	modeFile      = "100644"
	modeLink      = "120000"
	modeTree      = "040000"
	modeSubmodule = "160000"
)

// A commitTree is the config root of a commit.
type commitTree struct {
	checkout
	commit string
	// root is the config root's path from the top, and entries are by such paths.
	root    string
	entries map[string]treeEntry
	links   map[string]string
}

type treeEntry struct{ mode, id string }

// tree lists a commit, and finds the config root in it as gitrepo does.
func (c checkout) tree(ctx context.Context, commit string) (*commitTree, error) {
	prefix, err := c.git(ctx, "rev-parse", "--show-prefix")
	if err != nil {
		return nil, err
	}
	listing, err := c.git(ctx, "ls-tree", "-r", "-t", "-z", "--full-tree", commit)
	if err != nil {
		return nil, err
	}
	t := &commitTree{checkout: c, commit: commit, root: path.Clean(prefix), entries: map[string]treeEntry{}, links: map[string]string{}}
	var links []string
	var ids bytes.Buffer
	for line := range strings.SplitSeq(listing, "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			if t.entries[name] = (treeEntry{fields[0], fields[2]}); fields[0] == modeLink {
				links = append(links, name)
				fmt.Fprintln(&ids, fields[2])
			}
		}
	}
	targets, err := c.output(ctx, ids.Bytes(), "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return nil, err
	}
	for _, name := range links {
		header, rest, _ := bytes.Cut(targets, []byte("\n"))
		size, err := strconv.Atoi(string(header))
		if err != nil || size >= len(rest) {
			return nil, fmt.Errorf("git cat-file: the link %s cannot be read", name)
		}
		t.links[name], targets = string(rest[:size]), rest[size+1:]
	}
	for t.root != "." && t.entries[path.Join(t.root, "clusters")].id == "" {
		t.root = path.Dir(t.root)
	}
	return t, nil
}

func (t *commitTree) resolve(name string) (string, bool) {
	const maxHops = 40
	at, pending := t.root, strings.Split(name, "/")
	for hops := 0; len(pending) > 0; {
		next := path.Join(at, pending[0])
		pending = pending[1:]
		target, isLink := t.links[next]
		switch _, exists := t.entries[next]; {
		case !exists && next != ".", hops > maxHops, path.IsAbs(target):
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

func (t *commitTree) read(ctx context.Context, actual string) ([]byte, error) {
	return t.output(ctx, nil, "cat-file", "blob", t.entries[path.Join(t.root, actual)].id)
}

func (t *commitTree) list(actual string) ([]string, error) {
	var names []string
	top := path.Join(t.root, actual)
	for _, name := range slices.Sorted(maps.Keys(t.entries)) {
		switch mode := t.entries[name].mode; {
		case mode == modeTree, !strings.HasPrefix(name+"/", top+"/"):
		case mode == modeSubmodule:
			return nil, nested(name)
		default:
			names = append(names, actual+strings.TrimPrefix(name, top))
		}
	}
	return names, nil
}

func (*commitTree) unsaved(context.Context, string) ([]string, error) { return nil, nil }

// with stores the tree that files would make of this one, and returns its ID.
func (t *commitTree) with(ctx context.Context, files []File) (string, error) {
	scratch, err := os.MkdirTemp("", "muster-edit-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	c := checkout{t.dir, []string{"GIT_INDEX_FILE=" + filepath.Join(scratch, "index")}}
	if _, err := c.git(ctx, "read-tree", t.commit); err != nil {
		return "", err
	}
	var entries bytes.Buffer
	for _, f := range files {
		name := path.Join(t.root, f.Path)
		if f.Removed {
			fmt.Fprintf(&entries, "0 %s\t%s\x00", t.entries[name].id, name)
			continue
		}
		id, err := c.output(ctx, f.after, "hash-object", "-w", "--no-filters", "--stdin")
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&entries, "%s %s\t%s\x00", cmp.Or(t.entries[name].mode, modeFile), bytes.TrimSpace(id), name)
	}
	if _, err := c.output(ctx, entries.Bytes(), "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return c.git(ctx, "write-tree")
}

// commitOn makes a commit that no branch is on, signed if the user's commits are.
func (c checkout) commitOn(ctx context.Context, parent, tree, message string) (string, error) {
	args := []string{"commit-tree", "-p", parent}
	if sign, _ := c.git(ctx, "config", "--type=bool", "commit.gpgSign"); sign == "true" {
		args = append(args, "-S")
	}
	id, err := c.output(ctx, []byte(message), append(args, tree)...)
	return string(bytes.TrimSpace(id)), err
}
