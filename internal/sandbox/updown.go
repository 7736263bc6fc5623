package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/muster-hpc/muster/internal/sandbox/capture"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/metal"
)

// stopPatience is how long a server may take to stop before it is killed.
const stopPatience = 20 * time.Second

// A Status describes a sandbox that runs in the background.
type Status struct {
	URL string
	control.Info
	// AlreadyUp is set if Up found it running.
	AlreadyUp bool
}

// Up starts a sandbox in the background, as Start would in this process, unless
// it is running already.
func Up(ctx context.Context, options Options) (Status, error) {
	s, err := resume(options)
	if err != nil {
		return Status{}, err
	}
	if err := s.Dir.checkOwn(); err != nil {
		return Status{}, err
	}
	if err := s.Dir.make(); err != nil {
		return Status{}, err
	}
	turn, err := s.Dir.takeTurn(ctx)
	if err != nil {
		return Status{}, err
	}
	defer turn.Close()

	url, err := s.Dir.url()
	if err == nil {
		// Another Up may have had its turn first, and chosen other machines.
		if _, err := resume(options); err != nil {
			return Status{}, err
		}
		ctx, cancel := context.WithTimeout(ctx, stopPatience)
		defer cancel()
		info, silence := control.New(url).Info(ctx)
		if silence == nil {
			return Status{url, info, true}, nil
		}
		// A server that has just been killed takes a moment to lose its lock.
		for err == nil && ctx.Err() == nil {
			time.Sleep(pollInterval)
			_, err = s.Dir.url()
		}
		if err == nil {
			return Status{}, fmt.Errorf("the sandbox in %s is running and does not answer; take it down first: %w", s.Dir, silence)
		}
	}
	if !errors.Is(err, errDown) {
		return Status{}, err
	}
	if s, err = settle(ctx, options); err != nil {
		return Status{}, err
	}
	if name := os.Getenv(capture.RecordVariable); name != "" {
		if s.Record, err = filepath.Abs(name); err != nil {
			return Status{}, err
		}
	}
	if url, err = s.spawn(ctx); err != nil {
		return Status{}, fmt.Errorf("start the sandbox: %w", err)
	}
	return Status{URL: url, Info: control.Info{Machines: s.Machines, Instant: s.Instant}}, nil
}

// URL returns the address of the sandbox that Up started in dir.
func URL(dir string) (string, error) {
	d, err := newDirectory(dir)
	if err != nil {
		return "", err
	}
	return d.url()
}

var errDown = errors.New("no sandbox is running")

func (d directory) url() (string, error) {
	pid, err := d.daemonPID()
	if err != nil {
		return "", err
	}
	if pid == 0 {
		return "", fmt.Errorf("%w in %s; start one with muster sandbox up", errDown, d)
	}
	r, err := d.read()
	return r.url(), err
}

func (d directory) takeTurn(ctx context.Context) (*flock.Flock, error) {
	lock := flock.New(d.path(commandFile))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return nil, fmt.Errorf("lock the sandbox in %s: %w", d, err)
	}
	return lock, nil
}

// Down stops the sandbox in dir, and reports whether it was running. When it
// returns, nothing of the sandbox runs, and its user can remove dir, even after
// a crash.
func Down(ctx context.Context, dir string) (wasUp bool, err error) {
	d, err := newDirectory(dir)
	if err != nil {
		return false, err
	}
	if _, err := os.Stat(d.path(holdFile)); errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	turn, err := d.takeTurn(ctx)
	if err != nil {
		return false, err
	}
	defer turn.Close()

	if wasUp, err = d.stopDaemon(ctx); err != nil {
		return wasUp, fmt.Errorf("stop the sandbox in %s: %w", d, err)
	}
	hold, err := d.hold()
	if err != nil {
		return wasUp, err
	}
	defer hold.Close()
	if r, err := d.read(); err == nil && r.Machines == Real {
		if err := metal.Release(d.path(cloudDir)); err != nil {
			return wasUp, fmt.Errorf("the sandbox is down, but its machines' files are still their users': %w", err)
		}
	}
	return wasUp, nil
}

func (d directory) stopDaemon(ctx context.Context) (wasUp bool, err error) {
	pid, err := d.daemonPID()
	if pid == 0 {
		return false, err
	}
	// On Linux this is a handle on one process. The lock is looked at again
	// before each signal, which shows that the handle is on the right one.
	process, err := os.FindProcess(pid)
	if err != nil {
		return true, err
	}
	defer func() { _ = process.Release() }()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		sent := false
		for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); time.Sleep(pollInterval) {
			if holder, err := d.daemonPID(); holder != pid || ctx.Err() != nil {
				return true, errors.Join(err, ctx.Err())
			}
			if !sent {
				if err := process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
					return true, err
				}
				sent = true
			}
		}
	}
	return true, fmt.Errorf("process %d does not end", pid)
}
