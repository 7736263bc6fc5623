package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/muster-hpc/muster/internal/server/mirror"
)

// A workspace is one process's part of the state directory. Two processes may
// share that directory, and the store in it, but never a mirror.
type workspace struct {
	dir  string
	lock *flock.Flock
}

func claimWorkspace(stateDir string) (*workspace, error) {
	for n := 0; ; n++ {
		dir := filepath.Join(stateDir, "mirrors", strconv.Itoa(n))
		lock, free := flock.New(dir+".lock"), false
		err := os.MkdirAll(dir, 0o700)
		if err == nil {
			free, err = lock.TryLock()
		}
		if err != nil {
			return nil, fmt.Errorf("use the state directory: %w; name one that muster can write with --state-dir", err)
		}
		if free {
			return &workspace{dir, lock}, nil
		}
	}
}

func (w *workspace) release() { _ = w.lock.Close() }

func (w *workspace) file(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) clone(name string, o Options) *clone {
	return &clone{Options: o, dir: w.file(name + ".git"), view: w.file(name)}
}

// A clone is a mirror that follows the token as it is replaced, and that can be
// thrown away. It is not safe for concurrent use.
type clone struct {
	Options
	dir, view string
	mirror    *mirror.Mirror
}

// open makes the clone ready, even if its directories were removed meanwhile.
func (c *clone) open() (err error) {
	// A mirror mends itself, but will not touch a directory without its mark.
	// This one is known to be ours.
	if _, err := os.Stat(filepath.Join(c.dir, mirror.MarkerFile)); errors.Is(err, fs.ErrNotExist) {
		if err := c.discard(); err != nil {
			return err
		}
	}
	if c.mirror == nil {
		token := func() string {
			token, _ := c.Token()
			return token
		}
		c.mirror, err = mirror.Open(c.dir, mirror.Options{URL: c.Repo, Token: token, SSHKeyFile: c.SSHKeyFile, KnownHostsFile: c.KnownHostsFile})
		if err != nil {
			c.mirror = nil
			return err
		}
	}
	// A bare repository has no directories to point at, so Path is laid out in
	// an empty working tree beside it, through which only commits are read.
	if err := os.MkdirAll(filepath.Join(c.config(), "clusters"), 0o700); err != nil {
		return err
	}
	link, text := filepath.Join(c.view, ".git"), "gitdir: "+c.mirror.Dir()+"\n"
	if current, _ := os.ReadFile(link); string(current) != text {
		return os.WriteFile(link, []byte(text), 0o600)
	}
	return nil
}

// config returns the directory from which source.Read finds the config.
func (c *clone) config() string { return filepath.Join(c.view, filepath.FromSlash(c.Path)) }

func (c *clone) ready() error {
	if _, err := c.Token(); err != nil {
		return err
	}
	return c.open()
}

func (c *clone) defaultBranch(ctx context.Context) (string, error) {
	if err := c.ready(); err != nil {
		return "", err
	}
	return c.mirror.DefaultBranch(ctx)
}

func (c *clone) fetch(ctx context.Context, refs ...string) (map[string]string, error) {
	if err := c.ready(); err != nil {
		return nil, err
	}
	return c.mirror.Fetch(ctx, refs...)
}

// doubt makes the next fetch check everything that the mirror holds.
func (c *clone) doubt() { c.mirror = nil }

// discard makes the next fetch start from nothing.
func (c *clone) discard() error {
	c.doubt()
	return os.RemoveAll(c.dir)
}

var errSigners = errors.New("no commit can be trusted")

// history reads the mirror, under the allowed signers as they are now.
func (c *clone) history() (history, error) {
	if err := c.open(); err != nil {
		return history{}, err
	}
	m := c.mirror
	h := history{dir: c.config(), parent: m.Parent, subject: m.Subject, verify: func(string) error { return nil }}
	if c.AllowedSigners == "" {
		return h, nil
	}
	signers, err := mirror.LoadSigners(c.AllowedSigners)
	if err != nil {
		return history{}, fmt.Errorf("%w: %w", errSigners, err)
	}
	h.verify = func(commit string) error {
		_, err := m.Verify(commit, signers)
		return err
	}
	return h, nil
}
