package planner

import (
	"slices"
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
