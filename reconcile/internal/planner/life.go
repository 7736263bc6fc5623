package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// planLife moves the cluster to its next phase, if it is time.
func (p *planner) planLife() {
	terminate := p.Cluster.State == schema.StateTerminated
	p.worked = p.ledger.Worked || p.Report != nil && p.Report.Worked || p.cameUp()
	if p.ledger.Worked = p.worked; p.worked {
		p.ledger.Began, p.ledger.BeganOn = time.Time{}, ""
	}
	switch phase := p.ledger.Phase; {
	case p.mode != full || len(p.Actual) == 0 && terminate:
	case !terminate && phase != "" && phase != plan.PhaseFailed:
		p.find(plan.Deny, "cluster-terminated", "state",
			"cluster %s is %s, which cannot be undone; restore state: \"terminated\", and make a new cluster from it with muster clone %[1]s",
			p.Cluster.Name, strings.ToLower(string(phase)))
	case terminate && (phase == "" || phase == plan.PhaseFailed):
		p.enter(plan.PhaseTerminating, plan.Changed, plan.Release)
	case phase == "" && !p.worked:
		if cause := p.hopeless(); cause != "" {
			p.ledger.Cause = cause
			p.enter(plan.PhaseFailed, plan.Abandoned, plan.Release)
		}
	}
	if p.ledger.Phase == plan.PhaseFailed {
		p.find(plan.Warn, "cluster-failed", "", "cluster %s has failed, and stays so: %s; mend that and run muster clone %[1]s, then muster delete %[1]s",
			p.Cluster.Name, p.ledger.Cause)
	}
	p.ending = p.ledger.Phase != "" || terminate
}

func (p *planner) enter(phase plan.Phase, cause plan.Cause, disruption plan.Disruption) {
	c := plan.Change{
		Action: plan.Update, Kind: plan.Lifecycle, Name: p.Cluster.Name, Path: "state", Cause: cause, Disruption: disruption,
		Fields: []plan.Field{{Name: "phase", From: string(p.ledger.Phase), To: string(phase)}},
	}
	if unmet := p.mailboxUnmet(); unmet != "" {
		wait(&c, plan.WaitDependency, "needs %s", unmet)
	}
	p.ledger.Phase = phase
	p.add(c)
}

// cameUp reports whether a worker is ready, or the head of a cluster that wants none.
func (p *planner) cameUp() bool {
	if p.unknown != "" {
		return false
	}
	for _, m := range p.machines {
		if m.pool != "" && m.ready() {
			return true
		}
	}
	for _, pool := range p.Cluster.Pools {
		if pool.Least() > 0 {
			return false
		}
	}
	return p.machines[p.Cluster.HeadName()].ready()
}

// hopeless says why a new cluster that is past its deadline cannot come up. Time
// alone is no reason, since nobody may have been working on it, and an edit may
// be the cure, so it starts the clock again.
func (p *planner) hopeless() string {
	if description := digest(p.Cluster); p.ledger.BeganOn != description {
		p.ledger.Began, p.ledger.BeganOn = p.Now, description
	}
	deadline := duration(p.Cluster.CreateDeadline, 3*time.Hour)
	if p.Now.Sub(p.ledger.Began) < deadline {
		return ""
	}
	late := func(m *machine) bool { return p.Now.Sub(m.actual.Created) >= min(deadline, 30*time.Minute) }
	head, cause := p.machines[p.Cluster.HeadName()], ""
	switch {
	case head == nil || head.actual == nil:
		for _, key := range slices.Sorted(maps.Keys(p.Attempts)) {
			if failure := p.Attempts[key].Error; failure != "" && cause == "" {
				cause = fmt.Sprintf("its head could not be made: %s: %s", key, failure)
			}
		}
	case p.Report != nil && p.Report.InstanceID == head.actual.ID && (p.silence != "" || p.Report.Starting):
		// It may have opened nodes since it fell silent, or before it restarted.
	case p.unknown != "" || !head.ready():
		if late(head) {
			cause = "its head did not come up: " + cmp.Or(head.node.Problem, p.unknown, "it is not ready")
		}
	default:
		cause = p.barren(late)
	}
	if cause == "" {
		return ""
	}
	return fmt.Sprintf("after %s, %s", brief(deadline), cause)
}

// barren says why no pool has a machine that works, if each has had its chance.
func (p *planner) barren(late func(*machine) bool) string {
	var causes []string
	for _, g := range p.groups {
		if g.template == nil || !g.isPool() || p.Cluster.Pools[g.name].Least() == 0 {
			continue
		}
		cause := cmp.Or(p.Attempts["pool/"+g.name].Error, p.Attempts["pool/"+g.name+"/domain-1"].Error)
		for _, m := range g.machines {
			switch {
			case m.actual != nil && m.actual.Adopted && m.node.InstanceID != m.actual.ID:
				// When its agent starts is up to its owner.
				return ""
			case m.actual != nil && (m.actual.Queued || !m.node.Broken && !late(m)):
				return ""
			case m.actual != nil:
				cause = m.name + ": " + cmp.Or(m.actual.Busy, m.node.Problem, "it is not ready")
			case g.adopted[m.name] != nil:
				cause = cmp.Or(cause, p.Attempts["machine/"+m.name].Error)
			}
		}
		for _, need := range g.template.Needs {
			cause = cmp.Or(cause, p.Attempts[string(need.Kind)+"/"+need.Name].Error)
		}
		if cause = cmp.Or(cause, p.Attempts["machine/"+p.Cluster.MachineName(g.name, 1)].Error); cause == "" {
			return ""
		}
		causes = append(causes, fmt.Sprintf("pool %s did not come up: %s", g.name, cause))
	}
	return strings.Join(causes, "; ")
}

// releaseCause is the cause of every step of a cluster's end. Once that is in
// the orders, no freeze or refusal holds it back.
func (p *planner) releaseCause() plan.Cause {
	switch {
	case p.ledger.Phase == plan.PhaseFailed:
		return plan.Abandoned
	case p.mode != full:
		return plan.Pending
	}
	return plan.Removed
}

// forced reports whether an ending cluster's workers go without the head's word:
// because a person said so, or because no job can ever have started.
func (p *planner) forced() bool {
	return p.Cluster.ForceTerminate || !p.worked && (p.Report == nil || p.silence == "" && p.unknown != "" && !p.Report.Starting || p.machines[p.Cluster.HeadName()].actual == nil)
}

// attended reports whether an ending cluster still needs its head and all that
// the head needs: to tell when the workers' jobs have ended, or to take their nodes
// out of a scheduler that will outlast it.
func (p *planner) attended() bool {
	tidying := p.unknown == "" && p.Report.Registered > 0 && p.Report.Problem == nil
	return tidying || p.count(isWorker) > 0 && !p.forced()
}

func isWorker(m *machine) bool { return m.pool != "" }

func anyMachine(*machine) bool { return true }

// count counts the machines that exist and match.
func (p *planner) count(matches func(*machine) bool) (n int) {
	for _, m := range p.machines {
		if m.actual != nil && matches(m) {
			n++
		}
	}
	return n
}

// planEnd releases a group's machines: each worker as it empties, and then the
// head and the login node.
func (p *planner) planEnd(g *group) {
	if p.ledger.Phase == "" {
		return
	}
	attended, forced, unmet := p.attended(), p.forced(), p.mailboxUnmet()
	for _, m := range g.machines {
		var hindrance obstacle
		switch {
		case m.actual == nil:
			if attended && g.name == string(wire.RoleHead) && g.template != nil {
				m.want(g.template)
				p.bring(m, obstacle{})
			}
			continue
		case m.doomed() && g.isPool():
		case g.isPool() && !p.named(m):
			hindrance = stranger
		case unmet != "":
			hindrance = because(plan.WaitDependency, "needs %s", unmet)
		case m.actual.Address == "":
			hindrance = because(plan.WaitOperation, "%s", m.actual.Busy)
		case !g.isPool() && attended && !m.doomed():
			if m.open(); m.actual.Stopped && g.template != nil {
				p.amend(g.template, m.actual)
			}
			if g.name == string(wire.RoleHead) {
				// Only it can tell when the workers may go.
				p.reviveHead(m)
			}
			hindrance = because(plan.WaitDependency, "needs the workers to have gone")
			if p.count(isWorker) == 0 {
				hindrance = because(plan.WaitHead, "the head has yet to take its nodes out of Kubernetes")
			}
		case forced || !g.isPool():
			p.seize(m, closedEnd)
		default:
			p.shut(m, closedEnd)
			if m.name == p.Cluster.HeadName() && p.count(isWorker) > 1 {
				hindrance = because(plan.WaitDependency, "needs the other workers to have gone")
			} else {
				m.close.Vacate, m.close.Final = m.close.Vacate || p.vacatable(m), p.retired(m)
			}
		}
		p.disturb(m, p.releaseCause(), hindrance)
	}
}

// planRest writes the last orders, once nothing is left to release. They hold
// only the ledger.
func (p *planner) planRest() {
	if p.ledger.Phase == "" || !p.released() {
		return
	}
	p.ledger.Outages, p.ledger.Drains, p.ledger.Rolling, p.ledger.Repairs, p.ledger.Tripped = nil, nil, nil, nil, nil
	switch {
	case p.ledger.Phase == plan.PhaseTerminating && !slices.ContainsFunc(p.out.Changes, func(c plan.Change) bool { return c.Kind == plan.Lifecycle }):
		p.enter(plan.PhaseTerminated, plan.Pending, plan.None)
	case p.ledger.Phase == plan.PhaseFailed && len(p.orders.Agents) > 0:
		p.add(plan.Change{Action: plan.Delete, Kind: plan.Scheduler, Name: p.Cluster.Name, Cause: plan.Abandoned})
	default:
		return
	}
	p.out.Orders = &wire.Orders{Version: wire.Version, Generation: p.generation, Cluster: p.Cluster.Name, Ledger: encode(p.ledger)}
}
