package planner

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/calendar"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// The reasons for closing a machine, which the scheduler shows.
const (
	closedCandidate   = "next canary"
	closedRollout     = "rollout"
	closedNew         = "on trial"
	closedRequest     = "replacement"
	closedSurplus     = "scale-in"
	closedExtra       = "not in config"
	closedEnd         = "shutting down"
	closedRepair      = "repair"
	closedMaintenance = "maintenance"
	closedQuarantine  = "quarantine"
)

// shut closes a machine to new jobs. One that is closed already keeps its
// order, so that the head's acknowledgement still holds.
func (p *planner) shut(m *machine, reason string) {
	m.close.Order, m.close.Reason = cmp.Or(m.close.Order, p.generation), reason
}

func (m *machine) open() { m.close = wire.Closure{} }

// seize dooms a machine without waiting for the head.
func (p *planner) seize(m *machine, reason string) {
	p.shut(m, reason)
	m.close.Evict, m.close.Final = true, true
}

// overstayed reports whether a closed machine's jobs have outlasted a drain
// deadline, and may be ended now.
func (p *planner) overstayed(m *machine, deadline string) bool {
	drain, draining := p.ledger.Drains[m.name]
	limit := duration(deadline, 0)
	return limit > 0 && draining && m.acknowledged() && len(m.jobs) > 0 && p.Now.Sub(drain.Since) >= limit && calendar.InMaintenance(p.Cluster, p.Now)
}

// noteDrains brings the ledger up to date with the closures.
func (p *planner) noteDrains() {
	maps.DeleteFunc(p.ledger.Drains, func(name string, _ Drain) bool { return p.machines[name] == nil })
	for _, m := range p.machines {
		if !m.closed() || m.close.Final || m.close.Reason == closedNew {
			delete(p.ledger.Drains, m.name)
			continue
		}
		drain, draining := p.ledger.Drains[m.name]
		if !draining {
			drain.Since = p.Now
		}
		if len(m.jobs) > 0 && !slices.ContainsFunc(m.jobs, func(job *wire.Job) bool { return job.ID == drain.Job }) {
			drain.Job = m.lastJob().ID
		}
		p.ledger.Drains[m.name] = drain
	}
}

// disturb adds the change that deletes a machine, with what it waits for. If the
// machine is neither doomed nor draining, that is the obstacle.
func (p *planner) disturb(m *machine, cause plan.Cause, otherwise obstacle) {
	c := plan.Change{
		Action: plan.Delete, Kind: plan.Machine, Name: m.name, Pool: m.pool, Location: m.actual.Scope,
		Cause: cause, Disruption: plan.Release, Actual: m.actual,
	}
	switch {
	case m.desired != nil:
		c.Action, c.Desired, c.Path, c.Fields = plan.Replace, m.desired, m.desired.Path, m.stale
		c.Uses = growth(m.actual.Uses, m.desired.Uses)
		if record := p.ledger.Repairs[m.name]; p.mending(m) {
			c.Remedy, c.Fault = record.Remedy, record.Reason
			c.Fields = append(slices.Clone(m.stale), plan.Field{Name: "reason", To: record.Reason})
		}
	case m.moving != nil && !p.ending:
		m.move(&c)
	case m.pool != "":
		c.Path = "pools." + m.pool
	}
	if m.actual.Adopted && c.Action == plan.Delete {
		c.Fields = []plan.Field{{Name: "afterwards", To: m.actual.Aliases["afterwards"]}}
		if p.ledger.Phase == plan.PhaseFailed && c.DeletesAdopted() {
			// Nobody has asked for it to leave.
			c.Fields[0].To = "left running"
		}
	}
	if m.rostered() && m.member.Close.Final && cause != plan.Requested {
		c.Cause = plan.Pending
	}
	// The delete can come long after the doom, and a closed login node goes on working.
	exposed := !m.close.Evict && !m.actual.Stopped && (len(m.jobs) > 0 || p.unknown != "" && m.name == p.Cluster.LoginName())
	switch {
	case m.doomed() && m.actual.Busy != "":
		wait(&c, plan.WaitOperation, "%s", m.actual.Busy)
	case m.doomed() && otherwise.code == plan.WaitClosing:
		otherwise.delay(&c)
	case m.doomed() && !exposed:
		p.pace(&c)
	case !m.closed() || p.retired(m) || otherwise.code == plan.WaitBudget && p.vacatable(m):
		otherwise.delay(&c)
	default:
		p.draining(m).delay(&c)
	}
	if c.Waiting == "" && !m.doomed() {
		wait(&c, plan.WaitHead, "%s", cmp.Or(p.unknown, "the machine is not retired"))
	}
	p.add(c)
}

// draining says why a closed machine is not yet retired.
func (p *planner) draining(m *machine) obstacle {
	switch {
	case p.unknown != "":
		return because(plan.WaitHead, "its jobs are unknown: %s", p.unknown)
	case len(m.jobs) > 0 && m.close.Evict:
		return because(plan.WaitClosing, "the head is ending %s", jobList(m.jobs))
	case len(m.jobs) > 0:
		return because(plan.WaitJobs, "it waits for %s", jobList(m.jobs))
	case m.actual.Busy != "":
		return because(plan.WaitOperation, "%s", m.actual.Busy)
	case m.name == p.Cluster.HeadName():
		return because(plan.WaitClosing, "it has yet to confirm that no job would die with it")
	}
	return because(plan.WaitClosing, "the head has yet to confirm that it is closed and empty")
}

// warnOfDeadline names the jobs that a pool's drain deadline will end, if they
// run to their time limits.
func (p *planner) warnOfDeadline(g *group, changes []plan.Change) {
	limit := duration(p.Cluster.Pools[g.name].Rollout.DrainDeadline, 0)
	if limit == 0 || p.ending {
		return
	}
	var jobs []*wire.Job
	for _, c := range changes {
		if c.Action != plan.Delete && c.Action != plan.Replace && c.Remedy == "" {
			continue
		}
		deadline := cmp.Or(p.ledger.Drains[c.Name].Since, p.Now).Add(limit)
		for _, job := range p.machines[c.Name].jobs {
			if latestEnd(job).After(deadline) && !slices.Contains(jobs, job) {
				jobs = append(jobs, job)
			}
		}
	}
	if len(jobs) > 0 {
		p.find(plan.Warn, "drain-deadline", "pools."+g.name+".rollout.drainDeadline",
			"%s after a node of pool %s is closed, its jobs are requeued, or ended if they cannot be; that may hit %s", brief(limit), g.name, jobList(jobs))
	}
}
