package planner

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// outsideWindow is the wait for a maintenance window.
func (p *planner) outsideWindow() obstacle {
	const none = "no maintenance window is open"
	if p.Cluster.InMaintenance(p.Now) {
		// It is a freeze that holds the change back.
		return because(plan.WaitWindow, none)
	} else if next := nextWindow(p.Cluster, p.Now); !next.IsZero() {
		return because(plan.WaitWindow, none+"; the next opens at %s", stamp(next))
	}
	return because(plan.WaitWindow, none+", and none is to come")
}

// nextWindow returns when a maintenance window next opens, or zero if none does.
func nextWindow(c schema.Cluster, now time.Time) time.Time {
	var openings []time.Time
	for _, window := range c.Maintenance {
		if from, err := time.Parse(time.RFC3339, window.From); err == nil {
			openings = append(openings, from)
		}
		zone, err := time.LoadLocation(window.TimeZone)
		if err != nil || len(window.Days) == 0 {
			continue
		}
		// One with no start opens at midnight, which is the zero time's clock.
		clock, _ := time.Parse("15:04", window.Start)
		year, month, today := now.In(zone).Date()
		for day := today; day <= today+8; day++ {
			at := time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, zone)
			// The clocks may skip that time, and the window then opens as they jump.
			began, ends := at.ZoneBounds()
			openings = append(openings, at, began, ends)
		}
	}
	slices.SortFunc(openings, time.Time.Compare)
	if i := slices.IndexFunc(openings, func(at time.Time) bool { return at.After(now) && c.InMaintenance(at) }); i >= 0 {
		return openings[i]
	}
	return time.Time{}
}
