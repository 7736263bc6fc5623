package head

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// settlePause is the time between passes while a change is under way.
const settlePause = 100 * time.Millisecond

// An outcome is what one pass did and then saw.
type outcome struct {
	at time.Time
	// tried names the orders that the pass acted on, and done the latest that
	// any pass found wholly in effect.
	tried, done int64
	problem     *wire.Problem
	view        View
	unknown     string
}

func (l *loop) converge(ctx context.Context) {
	scheduler, agents := l.open(ctx)
	if guard, ok := scheduler.(Guard); ok {
		var guarding sync.WaitGroup
		defer guarding.Wait()
		guarding.Go(func() { l.guard(ctx, guard, agents) })
	}
	var failed routine.Complaint
	for ctx.Err() == nil {
		l.mu.Lock()
		orders, next := l.orders, outcome{done: l.last.done}
		worked, reported := l.last.view.Worked, l.reported
		l.mu.Unlock()
		if orders == nil {
			l.act.Wait(ctx, l.Resync)
			continue
		}

		began := time.Now()
		// The statuses are read first: the scheduler must have been converged
		// after the head's own accounts, since it looks groups up in them.
		statuses := agents.Statuses()
		if !worked && !reported {
			// To the reconciler, a cluster with no report has never run a job.
			statuses = withoutWorkers(statuses, orders)
		}
		next.tried = orders.Generation
		err := scheduler.Converge(ctx, orders, statuses)
		failed.Note(ctx, l.Log, "converge the scheduler", err)
		if err != nil {
			next.problem = &wire.Problem{Generation: orders.Generation, Message: err.Error(), Rejected: errors.Is(err, ErrRejected)}
		} else if statuses[l.Name].Generation == orders.Generation {
			next.done = orders.Generation
		}
		if next.view, err = scheduler.Observe(ctx); err != nil {
			next.view, next.unknown = next.view.unread(), err.Error()
		}
		next.view.Worked = next.view.Worked || worked
		if ctx.Err() != nil {
			return
		}
		next.at = time.Now()
		l.update(func() { l.last = next })

		routine.Sleep(ctx, l.rest(time.Since(began), orders))
		if next.view.Settling {
			l.act.Wait(ctx, settlePause)
		} else {
			l.act.Wait(ctx, l.Resync)
		}
	}
}

// rest is the break after work that read every status. When orders reach thousands
// of machines, their statuses change for seconds on end, and copying them all for
// each change would cost more than delivering the orders does.
func (l *loop) rest(took time.Duration, orders *wire.Orders) time.Duration {
	const perHundred = 10 * time.Millisecond
	return min(max(took, time.Duration(len(orders.Roster)/100)*perHundred), l.Interval/4)
}

func withoutWorkers(statuses map[string]Status, orders *wire.Orders) map[string]Status {
	statuses = maps.Clone(statuses)
	for _, member := range orders.Roster {
		if member.Role == wire.RoleWorker {
			delete(statuses, member.Name)
		} else if own, heard := statuses[member.Name]; heard && member.Works() {
			own.Ready = false
			statuses[member.Name] = own
		}
	}
	return statuses
}

// open returns nil only when the context has ended.
func (l *loop) open(ctx context.Context) (Scheduler, Agents) {
	var failed routine.Complaint
	for ctx.Err() == nil {
		scheduler, agents, err := l.Open(ctx)
		if err == nil {
			l.update(func() {
				l.agents, l.closed = agents, ""
				if l.orders != nil {
					agents.Assign(l.orders)
				}
			})
			return scheduler, agents
		}
		failed.Note(ctx, l.Log, "open the head's state", err)
		l.update(func() { l.closed, l.outdated = err.Error(), errors.Is(err, wire.ErrNewer) })
		routine.Sleep(ctx, l.Interval)
	}
	return nil, nil
}
