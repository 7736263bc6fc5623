package openssh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
)

// A Command is a program for a host's root.
type Command struct {
	// Script is one line for sh. It is the caller's own text: whatever comes from
	// elsewhere goes in Args, where it is $1 and so on, or on standard input.
	Script string
	Args   []string
}

// line returns what the login's shell is given, in which every word is quoted.
func (c Command) line(root bool) string {
	// A command's session gets a short PATH, and so does sudo on some systems.
	const path = `export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"; umask 022; cd /; `
	words := []string{"sh", "-c", quote(path + c.Script), "muster"}
	for _, arg := range c.Args {
		words = append(words, quote(arg))
	}
	if root {
		return strings.Join(words, " ")
	}
	return "sudo -n -- " + strings.Join(words, " ")
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// Run runs a command to its end, and returns what it printed, even if it failed.
// That may start with whatever the login's shell prints.
func (c *Client) Run(ctx context.Context, t Target, command Command, stdin io.Reader) (string, error) {
	conn, release, err := c.acquire(ctx, t)
	if err != nil {
		return "", err
	}
	defer release()
	cmd, complaints := c.command(ctx, t, conn.socket, "no", command.line(conn.root))
	var stdout bytes.Buffer
	cmd.Stdin, cmd.Stdout = stdin, &stdout
	if err = cmd.Run(); err != nil && ctx.Err() != nil {
		return stdout.String(), context.Cause(ctx)
	}
	return stdout.String(), explain(t, err, complaints.String())
}

// Open starts a command, and returns its input and output. The context bounds
// only the start. Once the command has ended, reads and writes say why.
func (c *Client) Open(ctx context.Context, t Target, command Command) (io.ReadWriteCloser, error) {
	conn, release, err := c.acquire(ctx, t)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background())
	cmd, complaints := c.command(life, t, conn.socket, "no", command.line(conn.root))
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stop()
		release()
		return nil, err
	}
	return &stream{stdin: stdin, stdout: stdout, stop: stop, wait: sync.OnceValue(func() error {
		defer release()
		defer stop()
		return cmp.Or(explain(t, cmd.Wait(), complaints.String()), io.EOF)
	})}, nil
}

type stream struct {
	stdin  io.Writer
	stdout io.Reader
	stop   func()
	wait   func() error
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.stdout.Read(p)
	if err != nil {
		err = s.wait()
	}
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	n, err := s.stdin.Write(p)
	if err != nil {
		err = s.wait()
	}
	return n, err
}

func (s *stream) Close() error {
	s.stop()
	_ = s.wait() // It can only say that it was stopped.
	return nil
}

// explain words the end of a command.
func explain(t Target, err error, complaints string) error {
	ended, ok := errors.AsType[*exec.ExitError](err)
	switch {
	case !ok:
		return notInstalled(err)
	case ended.ExitCode() == 255 || ended.ExitCode() < 0:
		return diagnose(t, complaints)
	}
	return &ExitError{Code: ended.ExitCode(), Text: cmp.Or(lastLines(complaints, 3), fmt.Sprint("exit status ", ended.ExitCode()))}
}

// An ExitError is the failure of a command that did run.
type ExitError struct {
	Code int
	// Text is the end of what it wrote to standard error.
	Text string
}

func (e *ExitError) Error() string { return e.Text }
