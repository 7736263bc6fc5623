package planner

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/calendar"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A new head or login node has servicePatience to come up, and the cloud has
// serviceTries to grant it, before its last proven shape is brought back. One
// failure says little about a shape: it may be only a reply that was lost.
const (
	servicePatience = 15 * time.Minute
	serviceTries    = 3
)

// planService plans the head or the login node. There is one of each and it has
// a fixed address, so a replacement cannot be tried beside it. One that fails is
// undone instead.
func (p *planner) planService(g *group) {
	m := p.machines[g.template.Name]
	proven := p.prove(g)
	p.watchSuccessor(g, m, proven)
	shape := p.ledger.Proven[g.name]
	if proven && shape.Failed != "" && p.mode == full {
		shape.Failed, shape.Failure = "", ""
		p.ledger.Proven[g.name] = shape
	}
	undone := !proven && shape.Failed == g.shape
	described, differs := m.desired, m.stale
	unprepared := p.unprepared(g)
	if undone || !proven && (p.mode != full || g.template.Absent || unprepared.code != "") {
		if earlier := p.fallback(g); earlier != nil {
			m.want(earlier)
		}
	}
	if m.actual == nil {
		p.bring(m, obstacle{})
		return
	}
	asked := p.asked(m) && (m.doomed() || !p.irreplaceable(m, m.desired))
	cause := p.replacementCause(g, m)
	hindrance := p.retireService(g, m, asked, cause)
	if !m.doomed() {
		p.amend(m.desired, m.actual)
	}
	if g.name == string(wire.RoleHead) {
		if !m.rostered() && !m.actual.Adopted {
			p.ledger.Place = cmp.Or(p.ledger.Place, m.actual.Scope)
		}
		p.reviveHead(m)
	}
	switch {
	case m.doomed() || asked || len(m.stale) > 0 && p.mode < repairing:
		p.disturb(m, cause, hindrance)
		p.warnOfOutage(g)
	case len(differs) > 0 && p.mode < repairing:
		m.desired, m.stale = described, differs
		if hindrance = because(plan.WaitStalled, "it is not given up, since %s", g.template.Aliases["absent"]); undone {
			hindrance = because(plan.WaitStalled, "the earlier machine was brought back, since %s; change the description or, to try it again, revert it and apply first",
				shape.Failure)
		} else if !g.template.Absent {
			hindrance = cmp.Or(unprepared, p.outsideWindow())
		}
		p.disturb(m, plan.Changed, hindrance)
	}
}

// watchSuccessor ends an outage, or gives up on the shape that prolongs it.
func (p *planner) watchSuccessor(g *group, m *machine, proven bool) {
	outage, out := p.ledger.Outages[m.name]
	if !out {
		return
	}
	if m.ready() && !m.doomed() && p.unknown == "" {
		delete(p.ledger.Outages, m.name)
		return
	}
	outage = p.follow(g, m, outage, m.desired)
	shape, recorded := p.ledger.Proven[g.name]
	if proven || !recorded || shape.Failed == g.shape || p.mode >= repairing {
		return
	}
	switch attempt := p.attemptToMake(m.desired); {
	case m.actual == nil && outage.Error != "" && (attempt.Refused || attempt.Failures >= serviceTries || p.Now.Sub(outage.Since) >= servicePatience):
		shape.Failure = "the cloud did not grant the new one: " + outage.Error
	case m.fresh() && m.node.Broken:
		shape.Failure = "the new one failed: " + m.node.Problem
	case m.fresh() && p.overdue(m) && (g.name == string(wire.RoleHead) || p.unknown == ""):
		shape.Failure = fmt.Sprintf("the new one was not ready after %s: %s", brief(servicePatience), cmp.Or(p.unknown, m.node.Problem))
	default:
		return
	}
	shape.Failed = g.shape
	p.ledger.Proven[g.name] = shape
	p.abandon(m, shape.Failure)
}

func (p *planner) overdue(m *machine) bool {
	return p.Now.Sub(p.ledger.Outages[m.name].Since) >= servicePatience && p.Now.Sub(m.actual.Created) >= servicePatience
}

// retireService takes the head or the login node toward its deletion, if it is
// to be replaced, and says what that waits for.
func (p *planner) retireService(g *group, m *machine, asked bool, cause plan.Cause) obstacle {
	head := g.name == string(wire.RoleHead)
	if head && m.doomed() && !m.close.Evict && m.acknowledged() && m.node.Ack.Lapsed {
		// The head waited in vain and runs the scheduler again, so it is asked afresh.
		m.open()
		delete(p.ledger.Outages, m.name)
	}
	_, out := p.ledger.Outages[m.name]
	// A head that has never reported has never run the scheduler.
	unproven := (out || !p.worked) && (p.Report == nil || p.Report.InstanceID != m.actual.ID) || out && p.unknown != "" && p.overdue(m)
	switch {
	case m.doomed():
	case !asked && p.mode >= repairing && m.close.Reason != closedRequest:
		return obstacle{}
	case !asked && (len(m.stale) == 0 || p.mode >= repairing):
		m.open()
		return obstacle{}
	case m.desired.Absent:
		m.open()
		return because(plan.WaitStalled, "it is not given up, since %s", m.desired.Aliases["absent"])
	case p.lacking(m.desired).code != "":
		m.open()
		return p.lacking(m.desired)
	case !asked && cause == plan.Drift && p.LeaveDrift:
		m.open()
		return reportedOnly
	case !asked && !out && (p.mode == frozen || !calendar.InMaintenance(p.Cluster, p.Now)):
		m.open()
		return p.outsideWindow()
	case !m.settled():
		return because(plan.WaitOperation, "%s", m.actual.Busy)
	case m.actual.Stopped || head && unproven || asked && m.request.Force && (p.unknown != "" || len(m.jobs) > 0):
		p.condemn(g, m, closedRequest)
		m.close.Evict = true
	case p.unknown != "" && !m.closed():
		return because(plan.WaitHead, "%s", p.beyondMending(m))
	case !head && p.machines[p.Cluster.HeadName()].close.Final:
		return because(plan.WaitDependency, "needs the head, which is being replaced")
	default:
		reason := closedRollout
		if asked {
			reason = closedRequest
		}
		if p.shut(m, reason); p.retired(m) {
			p.condemn(g, m, reason)
		}
	}
	if asked && m.request.Force && m.doomed() && (p.silence != "" || !head || len(m.jobs) > 0) {
		m.close.Evict = true
	}
	// The acknowledgement lapses, so an old one will not do.
	stopped := m.acknowledged() && m.node.Ack.Stopped && p.Now.Sub(p.Report.Time) < wire.HeadPause/2
	switch {
	case !head || !m.doomed() || m.close.Evict || stopped || m.actual.Stopped:
		return obstacle{}
	case p.silence != "":
		return because(plan.WaitClosing, "%s", p.beyondMending(m))
	}
	return because(plan.WaitClosing, "the head is saving the scheduler's state")
}

func (p *planner) beyondMending(m *machine) string {
	return fmt.Sprintf("%s; if the machine is beyond mending, run muster node replace %s %s --force", p.unknown, p.Cluster.Name, m.name)
}

// reviveHead resets a head that has stopped reporting, and again every so often
// while that lasts. Its disks are kept, and jobs run on without it.
func (p *planner) reviveHead(m *machine) {
	if m.actual.Adopted {
		return // A host may have other work, so only a person reboots one that is the head.
	}
	if p.silence == "" || p.Report == nil || p.Report.InstanceID != m.actual.ID || p.Cluster.Repair.Mode != schema.RepairAuto {
		p.ledger.Silence = HeadSilence{}
		return
	}
	// One that is doomed must still stop its scheduler, and say so, before it can go.
	if !m.settled() || m.actual.Stopped || m.doomed() && m.close.Evict || p.mode == serving || p.waking(m, deadAfter) {
		return
	}
	// A head whose clock is slow looks silent, but its reports still change.
	quiet := &p.ledger.Silence
	if !quiet.Report.Equal(p.Report.Time) && (quiet.Noticed.IsZero() || p.Now.Sub(quiet.Noticed) >= staleAfter) {
		*quiet = HeadSilence{Report: p.Report.Time, Noticed: p.Now}
	}
	if !quiet.Report.Equal(p.Report.Time) || p.Now.Sub(quiet.Noticed) < staleAfter || p.Now.Sub(p.Report.Time) < deadAfter || p.Now.Sub(quiet.Reset) < restartPatience {
		return
	}
	quiet.Reset = p.Now
	p.add(plan.Change{
		Action: plan.Update, Kind: plan.Machine, Name: m.name, Location: m.actual.Scope, Path: "head", Cause: plan.Faulted, Disruption: plan.Restart,
		Remedy: plan.Reboot, Fault: p.silence, Fields: []plan.Field{{Name: "remedy", To: string(plan.Reboot)}, {Name: "reason", To: p.silence}},
		Desired: m.desired, Actual: m.actual, Token: fmt.Sprint("silence/", p.Now.UnixNano()),
	})
}

func (p *planner) warnOfOutage(g *group) {
	if !p.worked {
		return
	}
	if g.name == string(wire.RoleLogin) {
		p.find(plan.Warn, "login-outage", "login",
			"replacing the login node ends its SSH sessions and loses its boot disk; it waits for the interactive jobs that were started from it, and keeps its addresses and host key")
		return
	}
	home := ""
	if p.orders.Mounts["/home"].FromHead {
		home = ", and /home, which the head serves, hangs until it is back"
	}
	p.find(plan.Warn, "head-outage", "head",
		"the controller is away while the head is replaced: running jobs and the queue are kept, but job steps that start in those minutes may fail%s", home)
}
