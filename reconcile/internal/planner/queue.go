package planner

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// withdraw takes back the requests for machines that are no longer wanted as
// they were asked for. No job can be on one, so the head has no say, and for the
// rest of the plan it does not exist.
func (p *planner) withdraw(g *group) {
	for _, m := range g.machines {
		if m.actual == nil || !m.actual.Queued {
			continue
		}
		c := deletion(m.actual, plan.Removed)
		c.Pool, c.Path = m.pool, "pools."+m.pool
		switch {
		case p.ending && p.ledger.Phase != "":
			c.Cause = p.releaseCause()
		case p.ending || p.mode >= repairing:
			continue
		case m.desired == nil && p.Cluster.Pools[g.name].MaxSize > p.Cluster.Pools[g.name].Size:
			c.Cause = plan.Demand
		case p.mode != full || m.desired != nil && (len(m.stale) == 0 || p.standsIn(g, m)):
			continue
		case m.desired != nil:
			c.Action, c.Cause, c.Fields, c.Desired = plan.Replace, plan.Changed, m.stale, m.desired
		}
		p.pace(&c)
		p.add(c)
		m.actual, m.stale = nil, nil
	}
}

// standsIn reports whether a machine was asked for in the last proven shape,
// while the described one is unproven or cannot be made.
func (p *planner) standsIn(g *group, m *machine) bool {
	if maps.Equal(p.ledger.Proven[g.name].Fields, g.fields) {
		return false
	}
	earlier := p.fallback(g)
	if earlier == nil {
		return false
	}
	_, stale := differences(earlier, m.actual)
	return len(stale) == 0
}

// keepTogether holds a pool's new machines back while others are on their way
// out, so that one request has them all.
func (p *planner) keepTogether(g *group, changes []plan.Change) {
	if g.template == nil || !g.template.Together {
		return
	}
	going := slices.ContainsFunc(g.machines, func(m *machine) bool {
		if m.actual == nil {
			return m.desired != nil && p.actual[identity{plan.Machine, m.name}] != nil
		}
		return m.desired != nil && !m.actual.Expires.IsZero() && !p.Now.Before(m.actual.Expires)
	})
	for i := range changes {
		if c := &changes[i]; going && c.Action == plan.Create && c.Waiting == "" {
			wait(c, plan.WaitOperation, "it is asked for together with the pool's machines that are going")
		}
	}
}

// warnOfExpiry names the jobs that may outlast their machines, a day ahead.
func (p *planner) warnOfExpiry(g *group) {
	var jobs []*wire.Job
	var first time.Time
	for _, m := range g.machines {
		if m.actual == nil || m.actual.Expires.IsZero() || m.actual.Expires.Sub(p.Now) > 24*time.Hour {
			continue
		}
		for _, job := range m.jobs {
			if latestEnd(job).After(m.actual.Expires) && !slices.Contains(jobs, job) {
				if jobs = append(jobs, job); first.IsZero() || m.actual.Expires.Before(first) {
					first = m.actual.Expires
				}
			}
		}
	}
	if len(jobs) > 0 {
		p.find(plan.Warn, "machines-expire", "pools."+g.name, "the cloud takes machines of pool %s back at %s, which may end %s",
			g.name, stamp(first), jobList(jobs))
	}
}
