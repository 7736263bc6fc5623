// Package routine holds what the agent's loops share: ways to wait between two
// rounds, and to log a failure that each round meets again.
package routine

import (
	"context"
	"log/slog"
	"time"
)

// A Signal wakes one goroutine, and remembers one wake while that is busy.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait reports whether the signal was raised, or the context ended, before the limit.
func (s Signal) Wait(ctx context.Context, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
		return false
	case <-s:
	}
	return true
}

// Sleep waits for the time to pass or the context to end.
func Sleep(ctx context.Context, pause time.Duration) { Signal(nil).Wait(ctx, pause) }

// A Complaint is the text of the last round's error, or empty.
type Complaint string

// Note logs an error when it differs from the one before.
func (c *Complaint) Note(ctx context.Context, log *slog.Logger, action string, err error) {
	switch {
	case err == nil:
		*c = ""
	case ctx.Err() == nil && err.Error() != string(*c):
		*c = Complaint(err.Error())
		log.Warn(action, "error", err)
	}
}
