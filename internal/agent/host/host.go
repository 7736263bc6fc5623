//go:build linux

// Package host holds the agent's means of changing a Linux machine: commands,
// files, packages, disks and daemons. Each is safe to repeat, and to cut short.
package host

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
)

// Where the agent keeps its files.
const (
	// LibDir is on the boot disk, and lasts as long as the machine.
	LibDir = "/var/lib/muster"
	// StateDir is where a head mounts its state disk.
	StateDir = LibDir + "/state"
	// PrivateDir is the part of the state disk that only root can enter.
	PrivateDir = StateDir + "/private"
	// RunDir is emptied at each boot.
	RunDir  = "/run/muster"
	LogDir  = "/var/log/muster"
	ConfDir = "/etc/muster"
)

// Run runs a program, with no shell, and returns what it wrote to standard
// output. An error quotes the end of its complaints.
func Run(ctx context.Context, limit time.Duration, argv ...string) (string, error) {
	return RunWith(ctx, limit, nil, argv...)
}

// RunWith is Run with more environment variables.
func RunWith(ctx context.Context, limit time.Duration, env []string, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(append(os.Environ(), "LC_ALL=C"), env...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	err := cmd.Run()
	switch {
	case err == nil:
		return stdout.String(), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s: no answer in %v: %w", argv[0], limit, ctx.Err())
	case stderr.Len() == 0:
		stderr = stdout
	}
	if words := Tail(stderr.String(), 4); words != "" {
		return "", fmt.Errorf("%s: %s (%w)", argv[0], words, err)
	}
	return "", fmt.Errorf("%s: %w", argv[0], err)
}

// Tail returns the last lines of a program's output as one line.
func Tail(output string, lines int) string {
	all := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' })
	text := strings.Join(all[max(len(all)-lines, 0):], "; ")
	return strings.ToValidUTF8(text[max(len(text)-1000, 0):], "")
}

// Has reports whether a program is on the PATH.
func Has(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// Systemd reports whether systemd manages the machine, as sd_booted(3) does.
func Systemd() bool { return exists("/run/systemd/system") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Await polls until check succeeds, and otherwise returns its last error.
func Await(ctx context.Context, limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		err := check()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		routine.Sleep(ctx, pause)
	}
}
