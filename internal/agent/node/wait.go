//go:build linux

package node

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// patience paces the retries of something that is usually about to work, as
// when machines boot together. The pause is a tenth of the time waited so far.
type patience struct {
	log    *slog.Logger
	action string
	since  time.Time
	logged string
	at     time.Time
}

func (p *patience) failed(ctx context.Context, err error) time.Duration {
	if p.since.IsZero() {
		p.since = time.Now()
	}
	if ctx.Err() == nil && err.Error() != p.logged && time.Since(p.at) > time.Second {
		p.logged, p.at = err.Error(), time.Now()
		p.log.Warn(p.action, "problem", err)
	}
	return min(max(time.Since(p.since)/10, 150*time.Millisecond), 5*time.Second)
}

// reset reports whether there had been a failure.
func (p *patience) reset() bool {
	failing := !p.since.IsZero()
	p.since, p.logged = time.Time{}, ""
	return failing
}

// A task is a step that can hang, as any that touches NFS can. It runs aside,
// so that keys and daemons are still looked after.
type task struct {
	subject string
	done    chan error
}

// run starts the step, unless it is still running, and waits a little for it.
// The result of a run on another subject is dropped.
func (t *task) run(ctx context.Context, subject, doing string, step func() error) error {
	for {
		if t.done == nil {
			done := make(chan error, 1)
			t.subject, t.done = subject, done
			go func() { done <- step() }()
		}
		select {
		case err := <-t.done:
			if t.done = nil; t.subject == subject {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(3 * time.Second):
			return errors.New(doing)
		}
	}
}
