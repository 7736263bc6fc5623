package planner

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// deadAfter is how long a worker or the head may be out of touch before it is
// taken for dead.
const deadAfter = 10 * time.Minute

// An ailment is a reason to take a machine out of service and mend it.
type ailment struct {
	id, reason string
	since      time.Time
	remedy     plan.Remedy
	// due is false for maintenance that only an idle machine should get ahead of.
	due bool
}

// Dead reports whether the agent and the scheduler have both lost a worker for
// long enough, and no job is on it. Telemetry has no part in that.
func Dead(node wire.Node, reported time.Time) bool {
	return !node.Silent.IsZero() && reported.Sub(node.Silent) >= deadAfter && node.State == "down"
}

// dead is Dead for a machine that has had its time to boot.
func (p *planner) dead(m *machine) bool {
	patience := p.bootPatience(m.pool)
	arriving := m.node.Boot == "" && p.Now.Sub(m.actual.Created) < patience
	return Dead(m.node, p.Report.Time) && len(m.jobs) == 0 && !arriving && !p.waking(m, patience)
}

// bootPatience is how long a pool's machine has from its start to being ready.
func (p *planner) bootPatience(pool string) time.Duration {
	return max(restartPatience, duration(p.Cluster.Pools[pool].Rollout.ReadyTimeout, 0))
}

// noteWaking remembers the machines whose silence began while they were off.
func (p *planner) noteWaking() {
	if p.mode == serving {
		return
	}
	woken := map[string]time.Time{}
	for _, m := range p.machines {
		if !m.rostered() || m.doomed() || p.ending && m.name != p.Cluster.HeadName() {
			continue
		}
		switch since, was := p.ledger.Woken[m.actual.ID]; {
		case p.Cluster.Repair.Mode != schema.RepairAuto:
		case m.actual.Stopped || m.actual.Repairing:
			woken[m.actual.ID] = time.Time{}
		case was && !m.ready():
			woken[m.actual.ID] = cmp.Or(since, p.Now)
		}
	}
	p.ledger.Woken = woken
}

// waking reports whether a machine has been on for less than some time since it was off.
func (p *planner) waking(m *machine, patience time.Duration) bool {
	since, was := p.ledger.Woken[m.actual.ID]
	return was && (since.IsZero() || p.Now.Sub(since) < patience)
}

// ailment returns what is wrong with a worker, or zero. The report must be current.
func (p *planner) ailment(m *machine) ailment {
	fault, announced := m.node.Condition.Fault, m.actual.Maintenance
	switch {
	case m.actual.Stopped || m.actual.Repairing:
	case p.dead(m):
		return ailment{id: "dead " + stamp(m.node.Silent), reason: "it has not answered since " + stamp(m.node.Silent), since: m.node.Silent, remedy: plan.Reboot, due: true}
	case fault != nil:
		remedy := map[wire.Action]plan.Remedy{wire.ActionReset: plan.ResetGPU, wire.ActionReplace: plan.ReportHost}[fault.Action]
		return ailment{id: fault.ID, reason: fault.Reason, since: fault.Since, remedy: cmp.Or(remedy, plan.Reboot), due: true}
	case announced != nil:
		return ailment{
			id: "maintenance " + stamp(announced.Start), reason: "the cloud maintains its host from " + stamp(announced.Start), remedy: plan.Maintain,
			due: announced.Ongoing || announced.Start.Sub(p.Now) <= p.maintenanceLead(m.pool),
		}
	}
	return ailment{}
}

// maintenanceLead is no longer than the longest job that the pool may be given.
func (p *planner) maintenanceLead(pool string) time.Duration {
	lead, longest := duration(p.Cluster.Repair.MaintenanceLead, 0), time.Duration(0)
	for _, partition := range p.Cluster.Partitions {
		if slices.Contains(partition.Pools, pool) {
			longest = max(longest, duration(partition.MaxTime, lead))
		}
	}
	return min(lead, longest)
}

var ladder = []plan.Remedy{plan.ResetGPU, plan.Reboot, plan.ReportHost, plan.ReplaceMachine}

// rung returns the mildest remedy that suits a machine, is no milder than least,
// and is above one that has been tried, if any has.
func (p *planner) rung(m *machine, least, tried plan.Remedy) plan.Remedy {
	remedy := ladder[min(max(slices.Index(ladder, least), slices.Index(ladder, tried)+1), len(ladder)-1)]
	// The cloud takes a report only of a GPU fault on a machine that runs.
	if remedy == plan.ReportHost && (!m.desired.Reportable || m.node.Condition.Fault == nil) {
		remedy = plan.ReplaceMachine
	}
	if remedy == plan.ReplaceMachine && m.desired.Adopted {
		return plan.Quarantine
	}
	return remedy
}

// checkBreaker stops a pool's repairs when too many of its machines have failed
// together. The cause is then likelier to be one that no repair mends.
func (r *rollout) checkBreaker() {
	settings := r.Cluster.Repair
	limit, window := allowance(settings.BreakerLimit, len(r.wanted)), duration(settings.BreakerWindow, 0)
	if strings.HasSuffix(settings.BreakerLimit, "%") {
		limit = max(limit, 2)
	}
	var failed []string
	for _, m := range r.wanted {
		if mending := r.ledger.Repairs[m.name]; !mending.Found.IsZero() && mending.Noticed.After(r.ledger.Resumed) {
			failed = append(failed, m.name)
		}
	}
	found := func(name string) time.Time { return r.ledger.Repairs[name].Found }
	slices.SortStableFunc(failed, func(a, b string) int { return found(a).Compare(found(b)) })
	for n := max(limit, 1); len(failed) >= n && r.ledger.Tripped[r.name] == nil; failed = failed[1:] {
		if found(failed[n-1]).Sub(found(failed[0])) <= window {
			r.ledger.Tripped[r.name] = failed[:n]
		}
	}
}

// breaker says why the pool's repairs have stopped, if they have.
func (r *rollout) breaker() obstacle {
	if r.ledger.Tripped[r.name] == nil {
		return obstacle{}
	}
	return because(plan.WaitBreaker, "repairs of pool %s have stopped, since %s failed within %s; find the cause, then run muster repair resume %s",
		r.name, abridge.Some(r.ledger.Tripped[r.name]), brief(duration(r.Cluster.Repair.BreakerWindow, 0)), r.Cluster.Name)
}

// noteFaults remembers the faults that no repair has in hand, so that the
// journal hears of each once.
func (p *planner) noteFaults() {
	if p.unknown != "" || p.mode == serving {
		return
	}
	p.ledger.Faults = map[string]string{}
	for _, m := range p.machines {
		if fault := m.node.Condition.Fault; fault != nil && m.rostered() && !m.doomed() && !p.mending(m) && !p.ending {
			p.ledger.Faults[m.name] = fault.Reason
		}
	}
}
