package edit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/muster-hpc/muster/internal/server/mirror"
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

// A commitTree is a commit of a checkout.
type commitTree struct {
	checkout
	listing
	commit string
}

func (c checkout) tree(ctx context.Context, commit string) (*commitTree, error) {
	prefix, err := c.git(ctx, "rev-parse", "--show-prefix")
	if err != nil {
		return nil, err
	}
	lines, err := c.git(ctx, "ls-tree", "-r", "-t", "-z", "--full-tree", commit)
	if err != nil {
		return nil, err
	}
	t := &commitTree{checkout: c, commit: commit, listing: listing{
		entries: map[string]mirror.Entry{},
		blob: func(ctx context.Context, id string) ([]byte, error) {
			return c.output(ctx, nil, "cat-file", "blob", id)
		},
	}}
	for line := range strings.SplitSeq(lines, "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			t.entries[name] = mirror.Entry{Mode: fields[0], ID: fields[2]}
		}
	}
	t.findRoot(prefix)
	return t, nil
}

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
			fmt.Fprintf(&entries, "0 %s\t%s\x00", t.entries[name].ID, name)
			continue
		}
		id, err := c.output(ctx, f.after, "hash-object", "-w", "--no-filters", "--stdin")
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&entries, "%s %s\t%s\x00", cmp.Or(t.entries[name].Mode, modeFile), bytes.TrimSpace(id), name)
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
