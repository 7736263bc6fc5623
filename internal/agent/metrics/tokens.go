//go:build linux

package metrics

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

func (s site) tokenPath(remote string) string { return s.file("tokens/" + host.Digest(remote)) }

// copyToken lets Prometheus, which is not root, read a token. It reads the copy
// for each request, so a new token needs no restart. While the file cannot be read
// the last copy stays, since dropping a remote would drop its unsent samples.
func (s *server) copyToken(remote, path string) error {
	if path == "" {
		return nil
	}
	token, err := s.readToken(path)
	kept := s.tokenPath(remote)
	from, _ := os.ReadFile(kept + ".from")
	if errors.Is(err, os.ErrNotExist) && string(from) == path {
		return nil
	} else if err != nil {
		return err
	}
	if err := errors.Join(host.Write(kept, token, 0o400), s.give(kept)); err != nil {
		return err
	}
	return host.Write(kept+".from", []byte(path), 0o400)
}

// readToken refuses the cluster's own secrets, which would be sent to the remote.
func (s *server) readToken(path string) ([]byte, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, fmt.Errorf("read its tokenFile: %w", err)
	}
	for at := resolved; at != "/" && at != "."; at = filepath.Dir(at) {
		if slices.Contains([]string{s.path(host.LibDir), s.path(host.ConfDir), s.path(host.RunDir), "/etc/munge", "/etc/ssh", "/proc"}, at) {
			return nil, fmt.Errorf("its tokenFile %s is among the cluster's own secrets, in %s; keep the token elsewhere", path, at)
		}
	}
	file, err := os.OpenFile(resolved, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("read its tokenFile: %w", err)
	}
	defer file.Close()
	const longest = 16 << 10
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > longest {
		return nil, fmt.Errorf("its tokenFile %s is not a small, plain file", path)
	}
	content, err := io.ReadAll(io.LimitReader(file, longest))
	token := strings.TrimSpace(string(content))
	if err == nil && (token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })) {
		err = fmt.Errorf("its tokenFile %s does not hold one word of text", path)
	}
	return []byte(token), err
}

// dropTokens removes the copies that no remote needs.
func (s *server) dropTokens(remotes map[string]wire.RemoteWrite) (err error) {
	needed := map[string]bool{}
	for name, remote := range remotes {
		needed[s.tokenPath(name)] = remote.TokenFile != ""
	}
	copies, _ := filepath.Glob(s.file("tokens/*"))
	for _, path := range copies {
		if !needed[strings.TrimSuffix(path, ".from")] {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
