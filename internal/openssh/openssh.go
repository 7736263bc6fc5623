// Package openssh runs the user's own ssh program, so that their configuration
// and their agent apply.
package openssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
)

// A Session is one login.
type Session struct {
	Host, User string
	// HostKey is the only key that the host may present. If it is empty, the host
	// is reached and checked as ssh's config says, with no Proxy.
	HostKey string
	// Config and Port are as in Client and Target, and only for such a host.
	Config string
	Port   int
	// Identity is the private key's file. If it is empty, ssh chooses.
	Identity string
	// Proxy is the program, with its arguments, that carries the connection.
	Proxy []string
	// Command is joined with spaces for the remote shell, as ssh always does.
	Command []string
	TTY     bool
}

// Run runs ssh until it ends.
func (s Session) Run(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) error {
	if s.HostKey == "" {
		return run(ctx, s.login(Target{User: s.User, Port: s.Port}.arguments(s.Config)), stdin, stdout, stderr)
	}
	// The key comes from a machine, so it is written out afresh, as one line.
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(s.HostKey))
	if err != nil {
		return fmt.Errorf("read the host key of %s: %w", s.Host, err)
	}
	knownHosts, err := os.CreateTemp("", "muster-known-hosts-")
	if err != nil {
		return err
	}
	defer os.Remove(knownHosts.Name())
	_, err = fmt.Fprintf(knownHosts, "%s %s", s.Host, ssh.MarshalAuthorizedKey(key))
	if err := errors.Join(err, knownHosts.Close()); err != nil {
		return err
	}
	return run(ctx, s.arguments(knownHosts.Name()), stdin, stdout, stderr)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd := exec.CommandContext(ctx, "ssh", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	// Unlike a kill, this lets ssh put the terminal back as it was.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return notInstalled(cmd.Run())
}

func (s Session) arguments(knownHosts string) []string {
	proxy := make([]string, len(s.Proxy))
	for i, word := range s.Proxy {
		proxy[i] = quote(word)
	}
	// ssh expands % in both of these.
	literal := strings.NewReplacer("%", "%%")
	return s.login([]string{
		"-o", "ProxyCommand=" + literal.Replace(strings.Join(proxy, " ")),
		"-o", `UserKnownHostsFile="` + literal.Replace(knownHosts) + `"`,
		"-o", "HostKeyAlias=" + s.Host, "-o", "StrictHostKeyChecking=yes", "-o", "UpdateHostKeys=no",
		"-l", s.User,
	})
}

// login adds the rest of ssh's arguments to those that say how to reach the host.
func (s Session) login(args []string) []string {
	if s.Identity != "" {
		args = append(args, "-i", s.Identity, "-o", "IdentitiesOnly=yes")
	}
	if s.TTY {
		args = append(args, "-t")
	}
	return append(append(args, "--", s.Host), s.Command...)
}
