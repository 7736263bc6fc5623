//go:build linux

package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// An upgrade is safe because nothing points at the new agent until it has
// worked. The old one stops working and runs it as a child, with TrialFlag. The
// child prints saidReported once it has reported, and saidPassed once it has
// reported a whole pass. Only then does the old one move host.AgentLink and exec
// the new. Every later agent must keep to these words.
const (
	// TrialFlag is the command-line flag of an agent on trial.
	TrialFlag = "trial"

	saidReported = "reported"
	saidPassed   = "passed"
)

// work does the agent's job until the context ends. It offers newer agents to
// upgrade, and calls reported after each report.
type work func(ctx context.Context, upgrade func(path string) error, reported func(passed bool)) error

func workAndUpgrade(ctx context.Context, do work, running string, log *slog.Logger) error {
	type failure struct {
		err   error
		pause time.Duration
		at    time.Time
	}
	var failures sync.Map
	for {
		working, stop := context.WithCancel(ctx)
		offered := make(chan string, 1)
		err := do(working, func(path string) error {
			if f, ok := failures.Load(path); ok && time.Since(f.(failure).at) < f.(failure).pause {
				return f.(failure).err
			}
			select {
			case offered <- path:
			default:
			}
			stop()
			return nil
		}, func(bool) {})
		stop()
		if err != nil || ctx.Err() != nil || len(offered) == 0 {
			return err
		}

		path := <-offered
		log.Info("try a new agent", "path", path)
		if err = try(ctx, path); err == nil {
			err = become(path, running)
		}
		// The head may only have been away, so the trial is repeated, ever later.
		f := failure{at: time.Now(), pause: time.Minute}
		f.err = fmt.Errorf("agent %.12s failed its trial, so %.12s carries on: %w", filepath.Base(path), running, err)
		if earlier, ok := failures.Load(path); ok {
			f.pause = min(2*earlier.(failure).pause, time.Hour)
		}
		failures.Store(path, f)
		log.Warn("upgrade", "error", f.err)
	}
}

func try(ctx context.Context, path string) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	cmd := exec.CommandContext(ctx, path, "-"+TrialFlag)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	said, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { said.Close() })()
	mute := time.AfterFunc(wire.Heartbeat/2, func() { end(errors.New("it did not report")) })
	defer mute.Stop()
	defer time.AfterFunc(15*time.Minute, func() { end(errors.New("it did not finish a pass")) }).Stop()
	passed := false
	for lines := bufio.NewScanner(said); !passed && lines.Scan(); {
		if lines.Text() == saidReported {
			mute.Stop()
		}
		passed = lines.Text() == saidPassed
	}
	switch err = cmd.Wait(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && !passed:
		return errors.New("it ended without reporting")
	}
	return err
}

// become returns only if it fails. The daemons are not touched.
func become(path, previous string) error {
	if err := renameio.Symlink(path, host.AgentLink); err != nil {
		return err
	}
	others, _ := filepath.Glob(filepath.Join(host.AgentDir, "*"))
	for _, other := range others {
		if other != path && filepath.Base(other) != previous {
			_ = os.Remove(other) // It only takes room, and can be fetched again.
		}
	}
	err := syscall.Exec(path, []string{host.AgentLink}, os.Environ())
	return errors.Join(err, renameio.Symlink(filepath.Join(host.AgentDir, previous), host.AgentLink))
}

func standTrial(ctx context.Context, do work) error {
	ctx, done := context.WithCancel(ctx)
	defer done()
	return do(ctx, func(string) error { return errors.New("another agent is on trial") }, func(passed bool) {
		if ctx.Err() == nil {
			fmt.Println(saidReported)
		}
		if passed && ctx.Err() == nil {
			fmt.Println(saidPassed)
			done()
		}
	})
}

func ownChecksum() (string, error) { return wire.AgentChecksum("/proc/self/exe") }
