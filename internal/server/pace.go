package server

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/patient"
	"github.com/muster-hpc/muster/schema/plan"
)

// An alarm wakes one goroutine. Rings while it is awake count as one.
type alarm chan struct{}

func newAlarm() alarm { return make(alarm, 1) }

func (a alarm) ring() {
	select {
	case a <- struct{}{}:
	default:
	}
}

// sleep waits for a ring or for d to pass, and reports whether ctx still lives.
// A nil alarm never rings.
func (a alarm) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-a:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// retryAfter returns the wait after some failures in a row: the interval after
// none, and otherwise a second, doubling up to the interval.
func retryAfter(failures int, interval time.Duration) time.Duration {
	if failures == 0 {
		return interval
	}
	return min(time.Second<<min(failures-1, 20), interval)
}

// A pacer spaces the passes over a busy fleet. The longer nothing has happened,
// the less often muster looks.
type pacer struct {
	shape   string
	changed time.Time
}

func (p *pacer) after(now time.Time, round plan.Round) time.Duration {
	// A step that starts again and again is no progress, so only counts matter.
	var shape strings.Builder
	shape.WriteString(round.Plan.Commit)
	for _, c := range round.Plan.Clusters {
		fmt.Fprintf(&shape, " %s=%d", c.Name, len(c.Changes))
	}
	if shape.String() != p.shape || p.changed.IsZero() {
		p.shape, p.changed = shape.String(), now
	}
	return patient.After(now.Sub(p.changed))
}
