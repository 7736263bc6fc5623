package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// A machine joins what the config, the cloud, the orders and the report say of
// one name.
type machine struct {
	name, pool string
	// desired is nil for a machine that is not wanted, and actual for one that
	// does not exist.
	desired, actual *plan.Resource
	// moving is set in place of desired for one that is wanted in another pool.
	moving *plan.Resource
	// member is zero if the roster lacks the name, and node if there is no
	// current report of it.
	member wire.Member
	node   wire.Node
	jobs   []*wire.Job
	// stale lists the differences that only a replacement can mend.
	stale []plan.Field
	// request is the open request to replace it, if there is one.
	request *plan.Request
	// elastic is set when the queue, and not the config, adds or removes it.
	elastic bool
	// close is its closure in the next orders.
	close wire.Closure
}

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

// gather fills p.machines from the cloud, the roster and the report.
func (p *planner) gather() {
	p.machines = map[string]*machine{}
	for _, member := range p.orders.Roster {
		m := p.machine(member.Name, member.Pool)
		m.member, m.close = member, member.Close
	}
	for i := range p.Actual {
		if actual := &p.Actual[i]; actual.Kind == plan.Machine {
			m := p.machine(actual.Name, actual.Pool)
			if actual.ID == p.ledger.Outages[m.name].Old && m.member.Name != "" && m.member.InstanceID != actual.ID {
				// A listing can lag behind an earlier one. The roster has the successor.
				continue
			}
			if m.actual = actual; !m.rostered() {
				m.close = wire.Closure{}
			}
			if actual.Adopted {
				m.pool = actual.Pool
			}
		}
	}
	if p.silence != "" {
		return
	}
	for _, node := range p.Report.Nodes {
		if m := p.machines[node.Name]; m != nil && (m.actual == nil || m.rostered()) {
			if m.node = node; m.actual != nil && node.InstanceID != m.actual.ID {
				// The report can be older than the roster, and speak of the machine's predecessor.
				m.node.Condition, m.node.Silent, m.node.Broken = wire.Condition{}, time.Time{}, false
			}
		}
	}
	for i := range p.Report.Jobs {
		job := &p.Report.Jobs[i]
		var nodes []string
		if job.State != "pending" {
			nodes = job.Nodes
		}
		for _, name := range nodes {
			if m := p.machines[name]; m != nil {
				m.jobs = append(m.jobs, job)
			}
		}
		// An interactive job would die with its machine even while it waits.
		if m := p.machines[job.From]; m != nil && !slices.Contains(nodes, job.From) {
			m.jobs = append(m.jobs, job)
		}
	}
}

func (p *planner) machine(name, pool string) *machine {
	if p.machines[name] == nil {
		p.machines[name] = &machine{name: name, pool: pool}
	}
	return p.machines[name]
}

// rostered reports whether the orders have this very machine.
func (m *machine) rostered() bool { return m.actual != nil && m.member.InstanceID == m.actual.ID }

func (m *machine) closed() bool { return m.close.Order != 0 }

// leaving reports whether the machine was closed as one too many.
func (m *machine) leaving() bool {
	return m.close.Reason == closedSurplus || m.close.Reason == closedExtra
}

// doomed reports whether the machine exists and will be deleted, whatever the
// config says from now on. Otherwise a revert could reopen a node whose delete
// is already on its way.
func (m *machine) doomed() bool { return m.actual != nil && m.close.Final }

// settled reports whether the machine exists and the cloud is not working on it.
func (m *machine) settled() bool { return m.actual != nil && m.actual.Busy == "" }

func (m *machine) ready() bool {
	return m.actual != nil && !m.actual.Stopped && m.node.Ready && m.node.InstanceID == m.actual.ID
}

// acknowledged reports whether the head has put this machine's closure into effect.
func (m *machine) acknowledged() bool {
	return m.closed() && m.rostered() && m.node.Ack.Order == m.close.Order && m.node.Ack.InstanceID == m.actual.ID
}

// mayTakeJobs is true until the head has confirmed the machine's closure.
func (m *machine) mayTakeJobs() bool {
	return m.rostered() && !m.actual.Stopped && !m.member.Close.Final && !m.acknowledged()
}

// retired reports whether the machine can be deleted without harming a job.
func (p *planner) retired(m *machine) bool {
	return m.settled() && (m.actual.Stopped || p.unknown == "" && m.acknowledged() && m.node.Ack.Empty && len(m.jobs) == 0)
}

// ousting reports whether the head is clearing the machine of its jobs.
func (m *machine) ousting() bool { return m.close.Evict || m.close.Vacate }

// vacatable reports whether a closed machine has only jobs that can move elsewhere.
func (p *planner) vacatable(m *machine) bool {
	return p.unknown == "" && m.acknowledged() && len(m.jobs) > 0 && !m.pinned()
}

// pinned reports whether the machine has a job that must end there.
func (m *machine) pinned() bool {
	return slices.ContainsFunc(m.jobs, func(job *wire.Job) bool { return !job.Movable })
}

// lastJob returns the job on the machine that may run longest, or nil.
func (m *machine) lastJob() *wire.Job {
	if len(m.jobs) == 0 {
		return nil
	}
	return slices.MaxFunc(m.jobs, func(a, b *wire.Job) int { return latestEnd(a).Compare(latestEnd(b)) })
}

// latestEnd puts a job with no time limit after all others, and no job before.
func latestEnd(job *wire.Job) time.Time {
	switch {
	case job == nil:
		return time.Time{}
	case job.End.IsZero():
		return time.Unix(1<<40, 0)
	}
	return job.End
}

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
	return limit > 0 && draining && m.acknowledged() && len(m.jobs) > 0 && p.Now.Sub(drain.Since) >= limit && p.Cluster.InMaintenance(p.Now)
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

// An obstacle is a reason for waiting, or zero.
type obstacle struct {
	code plan.Wait
	text string
}

func because(code plan.Wait, format string, args ...any) obstacle {
	return obstacle{code, fmt.Sprintf(format, args...)}
}

func (o obstacle) delay(c *plan.Change) { c.WaitingFor, c.Waiting = o.code, o.text }

// jobList names jobs with their owners and their latest end.
func jobList(jobs []*wire.Job) string {
	const most = 5
	var names []string
	var last time.Time
	var blocker string
	for _, job := range jobs {
		if len(names) < most {
			names = append(names, fmt.Sprintf("%s (%s)", job.ID, job.User))
		}
		if blocker == "" && job.Blocker != "" {
			blocker = "; " + job.ID + " stays, since " + job.Blocker
		}
		if end := latestEnd(job); end.After(last) {
			last = end
		}
	}
	text := "job " + strings.Join(names, ", ")
	if len(jobs) > 1 {
		text = "jobs " + strings.Join(names, ", ")
	}
	if len(jobs) > most {
		text += fmt.Sprintf(" and %d more", len(jobs)-most)
	}
	if last.Equal(latestEnd(&wire.Job{})) {
		return text + ", with no time limit" + blocker
	}
	return text + ", until " + last.UTC().Format(time.RFC3339) + " at the latest" + blocker
}

// duration reads one of the config's, which the loader has checked.
func duration(text string, otherwise time.Duration) time.Duration {
	if d, err := time.ParseDuration(text); err == nil {
		return d
	}
	return otherwise
}
