package head

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// A Guard is a Scheduler whose passes are too slow for a fault to wait for one.
type Guard interface {
	// CloseFaulty is given every node that a fault closes, with the reason,
	// whenever those change. It closes the ones that are open, and a pass that began
	// earlier does not open them. It is called while Converge or Observe runs.
	// It is not called again after an error, since the next pass does the same.
	CloseFaulty(ctx context.Context, reasons map[string]string) error
}

// guardPause is the least time between two looks at the statuses.
const guardPause = 20 * time.Millisecond

// ClosingFault returns why the member must take no new job, if a fault says so.
func ClosingFault(orders *wire.Orders, member wire.Member, status Status) string {
	fault := status.Condition.Fault
	if fault == nil || orders.Health.ReportOnly || !member.Works() || status.InstanceID != member.InstanceID {
		return ""
	}
	return cmp.Or(fault.Reason, "it has a fault")
}

// guard closes faulty nodes, apart from the passes and the mailbox.
func (l *loop) guard(ctx context.Context, scheduler Guard, agents Agents) {
	var (
		given  map[string]string
		failed routine.Complaint
	)
	for ctx.Err() == nil {
		l.mu.Lock()
		orders := l.orders
		l.mu.Unlock()
		reasons, pause := map[string]string{}, guardPause
		if orders != nil {
			pause = max(pause, l.rest(0, orders))
			statuses := agents.Statuses()
			for _, member := range orders.Roster {
				if reason := ClosingFault(orders, member, statuses[member.Name]); reason != "" {
					reasons[member.Name] = reason
				}
			}
		}
		if !maps.Equal(reasons, given) {
			failed.Note(ctx, l.Log, "close faulty nodes", scheduler.CloseFaulty(ctx, reasons))
			given = reasons
			l.act.Raise()
		}
		routine.Sleep(ctx, pause)
		l.alert.Wait(ctx, refresh)
	}
}
