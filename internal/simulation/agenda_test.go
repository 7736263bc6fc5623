package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

// An agenda makes concurrent code repeatable. Whatever a goroutine does to the
// world, it hands to the agenda and waits. Once every goroutine waits, the
// agenda sorts what has arrived, gives each a time, and takes one step.
type agenda struct {
	// steps is sorted by time.
	steps []step
	ring  chan struct{}

	mu      sync.Mutex
	arrived []*errand
}

type step struct {
	at time.Time
	do func()
}

// An errand is one call of a party to the world.
type errand struct {
	from *party
	// key orders the errands that a party sends at the same instant.
	key  string
	do   func()
	done chan struct{}
}

// A party is one process: a muster, or a head's agent.
type party struct {
	name string
	// ctx ends when the process is killed.
	ctx  context.Context
	kill context.CancelFunc
}

func newParty(name string) *party {
	ctx, kill := context.WithCancel(context.Background())
	return &party{name: name, ctx: ctx, kill: kill}
}

func (p *party) dead() bool { return p.ctx.Err() != nil }

var errKilled = errors.New("the process was killed")

// after schedules a step. No two share a millisecond, since the cloud's
// operations are named by that and then by chance.
func (a *agenda) after(d time.Duration, do func()) {
	at := time.Now().Add(max(d, time.Millisecond))
	i, _ := slices.BinarySearchFunc(a.steps, at.UnixMilli(), func(s step, ms int64) int { return cmp.Compare(s.at.UnixMilli(), ms) })
	for ; i < len(a.steps) && a.steps[i].at.UnixMilli() == at.UnixMilli(); i++ {
		at = at.Add(time.Millisecond)
	}
	a.steps = slices.Insert(a.steps, i, step{at, do})
}

// send has do run as a step, and waits for that. As on a network, an errand that
// has been sent arrives even if its sender gives up or dies meanwhile.
func (a *agenda) send(ctx context.Context, from *party, key string, do func()) error {
	if from.dead() {
		return errKilled
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	e := &errand{from: from, key: key, do: do, done: make(chan struct{})}
	a.mu.Lock()
	a.arrived = append(a.arrived, e)
	a.mu.Unlock()
	select {
	case a.ring <- struct{}{}:
	default:
	}
	select {
	case <-e.done:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-from.ctx.Done():
	}
	if from.dead() {
		return errKilled
	}
	return nil
}

// next takes one step, unless none falls due before the deadline.
func (a *agenda) next(deadline time.Time, latency func(*errand) time.Duration) bool {
	for {
		synctest.Wait()
		a.admit(latency)
		until := deadline
		if len(a.steps) > 0 && a.steps[0].at.Before(deadline) {
			until = a.steps[0].at
		}
		if wait := time.Until(until); wait > 0 {
			timer := time.NewTimer(wait)
			select {
			case <-timer.C:
			case <-a.ring:
			}
			timer.Stop()
			continue
		}
		if until.Equal(deadline) {
			return false
		}
		first := a.steps[0]
		a.steps = a.steps[1:]
		first.do()
		return true
	}
}

func (a *agenda) admit(latency func(*errand) time.Duration) {
	select {
	case <-a.ring:
	default:
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	slices.SortFunc(a.arrived, func(x, y *errand) int {
		return cmp.Or(cmp.Compare(x.from.name, y.from.name), cmp.Compare(x.key, y.key))
	})
	for _, e := range a.arrived {
		a.after(latency(e), func() {
			e.do()
			close(e.done)
		})
	}
	a.arrived = nil
}
