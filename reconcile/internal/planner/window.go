package planner

import (
	"github.com/muster-hpc/muster/internal/calendar"
	"github.com/muster-hpc/muster/schema/plan"
)

// outsideWindow is the wait for a maintenance window.
func (p *planner) outsideWindow() obstacle {
	const none = "no maintenance window is open"
	if calendar.InMaintenance(p.Cluster, p.Now) {
		// It is a freeze that holds the change back.
		return because(plan.WaitWindow, none)
	} else if next := calendar.NextMaintenance(p.Cluster, p.Now); !next.IsZero() {
		return because(plan.WaitWindow, none+"; the next opens at %s", stamp(next))
	}
	return because(plan.WaitWindow, none+", and none is to come")
}
