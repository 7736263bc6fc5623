package planner

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/schema/plan"
)

const canaryBatch = "canary"

// tryCanary works toward one machine of a pool's new shape, and leaves the
// others as they are.
func (r *rollout) tryCanary() {
	r.canary = r.findCanary()
	behind := because(plan.WaitCanary, "one canary goes first")
	if r.canary == nil && r.barred.code == "" && r.unknown == "" {
		if r.canary = r.makeCanary(); r.canary == nil {
			for _, m := range r.old {
				r.waits[m] = cmp.Or(r.waits[m], behind)
			}
			return
		}
	}
	if r.canary != nil {
		behind = because(plan.WaitCanary, "the canary, %s, must come up first", r.canary.name)
		if failure := r.planner.failure(r.canary, r.ledger.Outages[r.canary.name], r.patience); failure != "" {
			r.stall = because(plan.WaitStalled, "the rollout stopped at its canary, and the other machines are untouched: %s", failure)
		}
	}
	stopped, alone := cmp.Or(r.barred, r.stall), r.provenAlone()
	for _, m := range r.old {
		if m == r.canary {
			continue
		}
		// Only the last proven shape serves meanwhile, or the shapes of earlier
		// rollouts would mix. One that was never proven does not even after a stop.
		serves := r.asProven(m) && (alone || m.close.Reason == closedCandidate)
		if m.close.Reason == closedNew {
			serves = r.asProven(m) && m.ready() && (alone || stopped.code != "")
		} else if stopped.code != "" {
			serves = true
		}
		if serves && r.unknown == "" {
			m.open()
		}
		if r.waits[m] = stopped; r.canary != nil {
			r.waits[m] = cmp.Or(stopped, behind)
		}
	}
}

// asProven reports whether a machine that exists has the last proven shape.
func (r *rollout) asProven(m *machine) bool {
	if r.earlier == nil || r.aloof(m) {
		return !r.ledger.Outages[m.name].Canary
	}
	_, stale := differences(r.earlier, m.actual)
	return !slices.ContainsFunc(stale, func(f plan.Field) bool { return m.actual.Busy == "" || !halfSet(f) })
}

// provenAlone reports whether no job can start on another shape than the last proven.
func (r *rollout) provenAlone() bool {
	return !slices.ContainsFunc(r.group.machines, func(m *machine) bool { return m.mayTakeJobs() && !r.asProven(m) })
}

// holdNewcomers closes the machines that arrive in a shape that is no longer
// described, unless that is the one that serves.
func (r *rollout) holdNewcomers() {
	alone := r.proven || r.provenAlone()
	for _, m := range r.old {
		if !m.rostered() && r.Orders != nil && (r.proven || !r.asProven(m) || !alone && r.mode < repairing) {
			r.shut(m, closedNew)
		}
	}
}

// needsCanary reports whether no machine has the new shape, and no place is free for one.
func (r *rollout) needsCanary() bool {
	return !slices.ContainsFunc(r.wanted, func(m *machine) bool {
		_, out := r.ledger.Outages[m.name]
		return !r.aloof(m) && (m.fresh() || m.doomed() || m.actual == nil && (!m.elastic || out))
	})
}

// findCanary returns the machine that has, or is about to get, the new shape.
func (r *rollout) findCanary() *machine {
	for _, m := range r.wanted {
		if m.fresh() && !r.aloof(m) || r.ledger.Outages[m.name].Canary && (m.actual == nil || m.doomed()) {
			return r.appoint(m)
		}
	}
	return nil
}

func (r *rollout) appoint(m *machine) *machine {
	outage, out := r.ledger.Outages[m.name]
	if !out {
		outage = Outage{Since: r.Now, Shape: r.shape}
	}
	outage.Canary = true
	r.ledger.Outages[m.name], r.ledger.Rolling[r.name] = outage, true
	return m
}

// makeCanary takes a place that is free anyway, or else the first old node to
// be empty. It returns nil while there is none.
func (r *rollout) makeCanary() *machine {
	for _, m := range r.wanted {
		if _, out := r.ledger.Outages[m.name]; !r.aloof(m) && (m.actual == nil && (!m.elastic || out) && !m.node.Ready && (out || !m.desired.Adopted) || m.doomed()) {
			return r.appoint(m)
		}
	}
	// The best is one that is out of service already, and the worst one that a
	// person has drained, perhaps to look into it, or the head.
	head := r.Cluster.HeadName()
	slices.SortStableFunc(r.old, func(a, b *machine) int {
		return cmp.Or(
			compareBools(a.name == head, b.name == head), compareBools(a.pinned(), b.pinned()),
			latestEnd(a.lastJob()).Compare(latestEnd(b.lastJob())), compareBools(a.node.Cordoned, b.node.Cordoned),
			compareBools(a.ready(), b.ready()), compareBools(b.closed(), a.closed()),
		)
	})
	evicting := slices.ContainsFunc(r.old, func(m *machine) bool { return m.ousting() })
	for _, m := range r.old {
		// One that is out of service may hold the budget that the others wait for.
		if _, out := r.ledger.Outages[m.name]; out || r.retired(m) || m.closed() && !evicting {
			r.begin(m)
			if r.replace(m, cmp.Or(m.close.Reason, closedCandidate)); m.doomed() {
				return r.appoint(m)
			}
			evicting = evicting || m.ousting()
		}
	}
	r.closeCandidates()
	return nil
}

// closeCandidates closes one node that has no job to wait for or, on a full pool, one node
// of each of a few jobs. A full pool refills a node at once unless it is closed,
// and a time limit says little about which job will end first.
func (r *rollout) closeCandidates() {
	closed, jobs := 0, map[string]bool{}
	for _, m := range r.old {
		if m.closed() && !m.pinned() {
			return
		} else if m.closed() {
			closed, jobs[m.lastJob().ID] = closed+1, true
		}
	}
	for _, m := range r.old {
		switch job := m.lastJob(); {
		case m.closed() || !m.settled():
		case !m.pinned() && closed <= r.limit:
			r.begin(m)
			r.shut(m, closedCandidate)
			return
		case m.pinned() && closed < r.limit && !jobs[job.ID]:
			r.begin(m)
			r.shut(m, closedCandidate)
			closed, jobs[job.ID] = closed+1, true
		}
	}
}

// shapeFor settles which shape a missing machine gets, or says why it must wait.
// What the queue asks for, and what is lost while the new shape is in doubt, gets
// the last proven one.
func (r *rollout) shapeFor(m *machine) obstacle {
	if r.aloof(m) {
		return obstacle{}
	} else if r.proven {
		return r.outOfTurn(r.group)
	}
	if m == r.canary && r.barred.code == "" {
		m.desired.Batch = canaryBatch
		return obstacle{}
	}
	_, out := r.ledger.Outages[m.name]
	lost := out || m.member.Name != ""
	if m.elastic || r.barred.code != "" && (lost || r.barred.code != plan.WaitDependency) || lost && (r.canary == nil || r.stall.code != "" || r.refusal != "") {
		if r.earlier != nil && !m.desired.Adopted {
			m.want(r.earlier)
			return obstacle{}
		}
	}
	if r.canary == nil && r.unknown != "" {
		return because(plan.WaitHead, "%s", r.unknown)
	}
	return cmp.Or(r.barred, r.stall, because(plan.WaitCanary, "one canary goes first"))
}
