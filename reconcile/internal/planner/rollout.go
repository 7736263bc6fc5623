package planner

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/internal/calendar"
	"github.com/muster-hpc/muster/schema/plan"
)

// A rollout replaces the machines of one pool that differ from its description.
//
// Until a machine of the new shape has come up, there is only the canary. Then
// every old node is closed, and once the head has confirmed that, new nodes
// open, so that no job starts on both kinds. Each old machine is replaced as it
// empties. Nothing here depends on how the pool got into its present state, so
// a revert is just another rollout.
type rollout struct {
	*planner
	*group
	budget
	wanted []*machine
	// old holds the wanted machines that the rollout is to replace.
	old    []*machine
	proven bool
	canary *machine
	// earlier is the template of the last proven shape, while the described one is not.
	earlier *plan.Resource
	// barred is why the rollout may not be worked on, and stall why it has
	// stopped. Either reopens the old nodes.
	barred, stall obstacle
	// waits holds what keeps each machine from being replaced now.
	waits map[*machine]obstacle
	// early counts the idle machines that are closed for maintenance ahead of time,
	// and those that are away for it.
	early int
}

func (p *planner) planRollout(g *group) {
	r := &rollout{planner: p, group: g, proven: p.prove(g), waits: map[*machine]obstacle{}}
	r.wanted = slices.DeleteFunc(slices.Clone(g.machines), func(m *machine) bool { return m.desired == nil })
	for _, m := range r.wanted {
		if m.leaving() && !m.close.Final {
			// A scale-in evicts outside the budget, so that is no share of it.
			m.close.Evict, m.close.Vacate = false, false
		}
	}
	r.budget = p.reckon(g, r.wanted, r.proven)
	if !r.proven {
		r.earlier = p.fallback(g)
	}
	r.sort()
	r.assess()
	r.holdNewcomers()
	r.repair()
	r.old = slices.DeleteFunc(r.old, r.mending)
	for _, m := range r.wanted {
		if r.asked(m) && !m.doomed() {
			r.serve(m)
		}
	}
	switch {
	case p.mode >= repairing:
	case !r.proven:
		r.tryCanary()
	case p.unknown == "":
		r.roll()
	}
	r.admit()
	r.write()
}

func (r *rollout) isOld(m *machine) bool { return slices.Contains(r.old, m) }

// sort finds the old machines. Those that were changed by hand count as old
// unless replacing them could lose GPUs that nobody asked to risk.
func (r *rollout) sort() {
	for _, m := range r.wanted {
		if len(m.stale) == 0 || m.doomed() || r.asked(m) {
			continue
		}
		switch drifted := r.replacementCause(r.group, m) == plan.Drift; {
		case drifted && r.LeaveDrift:
			r.waits[m] = reportedOnly
		case drifted && (r.template.Scarce || m.actual.Scarce):
			r.waits[m] = because(plan.WaitDisruptive,
				"it was changed outside muster, and its unreserved GPUs may not come back; undo that change, or run muster node replace %s %s", r.Cluster.Name, m.name)
		default:
			r.old = append(r.old, m)
		}
	}
}

func (r *rollout) assess() {
	begun := r.ledger.Rolling[r.name] || slices.ContainsFunc(r.old, (*machine).closed)
	switch {
	case r.mode != full:
		r.barred = because(plan.WaitFreeze, "edits are held back")
	case r.template.Absent && (len(r.old) > 0 || !r.proven):
		r.barred = because(plan.WaitStalled, "no machine is given up, since %s", r.template.Aliases["absent"])
	case (len(r.old) > 0 || !r.proven) && r.unprepared(r.group).code != "":
		r.barred = r.unprepared(r.group)
	case r.limit == 0:
		r.barred = paused
	case !begun && !calendar.InMaintenance(r.Cluster, r.Now):
		r.barred = r.outsideWindow()
	case r.proven && r.stalled():
		r.stall = because(plan.WaitStalled, "the rollout has stalled, and the old nodes are open: %s", r.budget.failure)
	}
}

// serve replaces a machine that a person asked to have replaced.
func (r *rollout) serve(m *machine) {
	if r.aloof(m) {
		r.abandon(m, m.name+" was adopted, so muster never replaces it; restart it, or take it out with muster node remove")
	}
	if m.request == nil || r.irreplaceable(m, cmp.Or(r.earlier, r.template)) {
		if m.close.Reason == closedRequest {
			m.open()
		}
		return
	}
	if m.close.Evict = m.close.Evict || m.request.Force; m.request.Force && m.settled() && (r.unknown != "" || r.retired(m)) {
		r.condemn(r.group, m, closedRequest)
		return
	}
	r.replace(m, closedRequest)
}

// replace closes a machine, and dooms it once it is empty and the budget allows.
func (r *rollout) replace(m *machine, reason string) {
	r.shut(m, reason)
	_, out := r.ledger.Outages[m.name]
	retired, overstayed := r.retired(m), r.overstayed(m, r.Cluster.Pools[r.name].Rollout.DrainDeadline)
	if !retired && (m.close.Evict || !overstayed && (m.close.Vacate || !r.vacatable(m))) {
		return
	}
	if head := r.planner.machines[r.Cluster.HeadName()]; head != nil && head.close.Final {
		r.waits[m] = because(plan.WaitDependency, "needs the head, which is being replaced")
		return
	}
	switch {
	case m.ousting():
		// It had its share when its jobs were ended or moved for it.
		delete(r.waits, m)
	case out:
		r.waits[m] = r.risk()
	default:
		r.waits[m] = r.spend(r.cohort(r.group, m))
	}
	switch {
	case r.waits[m].code != "":
	case retired:
		r.condemn(r.group, m, reason)
	case overstayed:
		m.close.Evict = true
	default:
		m.close.Vacate = true
	}
}

// roll works on the old machines of a pool whose new shape is proven.
func (r *rollout) roll() {
	stopped := cmp.Or(r.barred, r.stall)
	// Broken machines get the budget first.
	slices.SortStableFunc(r.old, func(a, b *machine) int { return compareBools(a.ready(), b.ready()) })
	holdouts := r.holdouts()
	for _, m := range r.old {
		switch holdout := holdouts[r.domain(m)]; {
		case m.close.Reason == closedNew && r.mode == full && !r.template.Absent && r.barred.code != plan.WaitDependency:
			// It has never taken a job, so replacing it only brings capacity back.
			r.replace(m, closedNew)
		case stopped.code != "":
			m.open()
			r.waits[m] = stopped
		case holdout != nil && r.retired(m):
			r.begin(m)
			r.shut(m, closedRollout)
			r.waits[m] = because(plan.WaitJobs, "its NVLink domain goes together, and %s is not yet empty", holdout.name)
		default:
			r.begin(m)
			r.replace(m, closedRollout)
		}
	}
}

// begin notes that an edit is being rolled out. From then on the pool's mixed
// shapes are not drift, and the rollout needs no maintenance window.
func (r *rollout) begin(m *machine) {
	if r.replacementCause(r.group, m) != plan.Drift {
		r.ledger.Rolling[r.name] = true
	}
}

// admit opens the machines that are as described, unless they must wait for the
// old ones to close.
func (r *rollout) admit() {
	apart := !slices.ContainsFunc(r.group.machines, func(m *machine) bool {
		old := m.desired == nil && m.closed() && r.ledger.Rolling[r.name] || m.desired != nil && len(m.stale) > 0 && (m.closed() || r.isOld(m))
		return old && m.mayTakeJobs()
	})
	mayOpen := r.proven && (apart || r.unknown == "" && cmp.Or(r.barred, r.stall).code != "")
	for _, m := range r.wanted {
		switch outage := r.ledger.Outages[m.name]; {
		case m.actual == nil || m.doomed() || r.asked(m) || r.mending(m):
		case r.mode >= repairing:
			if outage.Canary && !m.rostered() {
				r.shut(m, closedNew)
			} else if m.close.Reason == closedRequest || (m.close.Reason == closedRepair || m.close.Reason == closedMaintenance || m.close.Reason == closedQuarantine) && r.fitsIn(m) {
				m.open()
			}
		case len(m.stale) > 0:
			if !r.isOld(m) {
				m.open()
			}
		case mayOpen || r.aloof(m):
			m.open()
		case !m.rostered():
			r.shut(m, closedNew)
		}
		if m.ready() && !m.closed() {
			delete(r.ledger.Outages, m.name)
		}
	}
	if r.mode < repairing && (r.proven || len(r.wanted) == 0) && !slices.ContainsFunc(r.wanted, func(m *machine) bool { return len(m.stale) > 0 }) {
		delete(r.ledger.Rolling, r.name)
	}
}

// fitsIn reports whether opening a machine would mix no shapes that are not mixed already.
func (r *rollout) fitsIn(m *machine) bool {
	alone := true
	for _, other := range r.wanted {
		if other != m && other.actual != nil && !other.doomed() && (!other.closed() || other.mayTakeJobs()) {
			if !other.closed() && slices.Equal(other.stale, m.stale) {
				return true
			}
			alone = alone && slices.Equal(other.stale, m.stale)
		}
	}
	return alone && (len(m.stale) == 0 && r.proven || !r.proven && r.asProven(m) || !r.ledger.Rolling[r.name])
}

// write adds the pool's changes and warnings.
func (r *rollout) write() {
	replacing := false
	for _, m := range r.wanted {
		if m.actual == nil {
			r.bring(m, r.shapeFor(m))
			continue
		}
		replaced := m.doomed() || r.asked(m) || len(m.stale) > 0 && r.mode < repairing
		if r.mending(m) && !m.doomed() {
			replaced = r.ledger.Repairs[m.name].Remedy == plan.ReplaceMachine
		}
		// A machine takes one operation at a time.
		if !m.doomed() && (!r.mending(m) || m.actual.Stopped) {
			r.amend(m.desired, m.actual)
		}
		if cause := r.replacementCause(r.group, m); replaced {
			replacing = true
			r.disturb(m, cause, cmp.Or(r.waits[m], r.barred))
		}
	}
	path := "pools." + r.name
	if replacing && r.scarce {
		r.find(plan.Warn, "unreserved-gpus", path,
			"the machines of pool %s have no reservation, so the GPUs of one that is replaced may not come back; muster hands back %d at a time, and stops if the cloud does not grant one again",
			r.name, r.riskLimit)
	}
	if r.template.Absent && len(r.old) > 0 {
		r.find(plan.Warn, "cannot-replace", path, "the machines of pool %s are left as they are, since %s", r.name, r.template.Aliases["absent"])
	}
	open := slices.DeleteFunc(slices.Clone(r.wanted), func(m *machine) bool { return m.actual == nil || m.closed() })
	unlike := func(m *machine) bool { return !slices.Equal(m.stale, open[0].stale) }
	if len(r.old) > 0 && slices.ContainsFunc(open, unlike) && r.unknown == "" {
		r.find(plan.Warn, "mixed-pool", path, "old and new machines of pool %s are both open while its rollout is stopped, so a job may span both", r.name)
	}
}
