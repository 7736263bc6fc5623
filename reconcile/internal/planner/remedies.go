package planner

import (
	"cmp"
	"fmt"

	"github.com/muster-hpc/muster/schema/plan"
)

// treat closes a machine, and applies its remedy once it is empty and the budget allows.
func (r *rollout) treat(m *machine) {
	record := r.ledger.Repairs[m.name]
	c := r.remedy(m, record)
	if r.mode == serving {
		return
	}
	if !record.Begun.IsZero() && !m.closed() {
		// A request or a scale-in that was given up may have opened it.
		r.shut(m, closedRepair)
	}
	var hindrance obstacle
	switch {
	case record.Remedy == plan.Quarantine:
		r.quarantine(m, record)
		return
	case r.unknown != "":
		record.Unseen = !record.Begun.IsZero()
		hindrance = because(plan.WaitHead, "%s", r.unknown)
	case record.Away:
		hindrance = because(plan.WaitHost, "the cloud is working on its host")
	case !record.Begun.IsZero():
		if record.Repeated || record.Remedy == plan.ResetGPU || m.node.Boot != "" && m.node.Boot != record.Boot || m.actual.Stopped || r.Now.Sub(record.Begun) < restartEcho || !r.retired(m) {
			hindrance = because(plan.WaitNode, "%s", cmp.Or(m.actual.Busy, m.node.Problem, "it has yet to come back"))
		} else {
			record.Repeated, record.Renewed = true, r.Now
		}
	case record.Remedy == plan.ReplaceMachine:
		r.replaceFaulty(m, record)
		return
	default:
		if hindrance = r.prepare(m, record); hindrance.code == "" {
			// Its outage now holds its share, and a replacement must still ask for its own risk.
			record.Begun, record.Boot, m.close.Evict, m.close.Vacate = r.Now, m.node.Boot, false, false
			if record.Remedy != plan.Maintain {
				record.Tried, record.TriedAt = record.Remedy, r.Now
			}
			if record.Remedy == plan.ResetGPU {
				m.close.Reset = record.Ailment
			}
			r.ledger.Outages[m.name] = Outage{Since: r.Now, Shape: r.shape, Job: r.ledger.Drains[m.name].Job}
			c = r.remedy(m, record)
		}
	}
	r.ledger.Repairs[m.name] = record
	hindrance.delay(&c)
	r.add(c)
}

// prepare says what a remedy that keeps the machine still waits for.
func (r *rollout) prepare(m *machine, record Mending) obstacle {
	if record.Remedy == plan.Maintain {
		r.shut(m, closedMaintenance)
	} else if r.shut(m, closedRepair); r.breaker().code != "" {
		return r.breaker()
	}
	_, out := r.ledger.Outages[m.name]
	retired, overstayed := r.retired(m), r.overstayed(m, r.Cluster.Pools[r.name].Rollout.DrainDeadline)
	switch {
	case !retired && (m.close.Evict || !overstayed && (m.close.Vacate || !r.vacatable(m))):
		return r.draining(m)
	case record.Remedy == plan.Maintain && (m.actual.Maintenance == nil || !m.actual.Maintenance.Early):
		return because(plan.WaitHost, "the cloud does not start this maintenance early")
	case record.Declined != "":
		return because(plan.WaitHost, "the cloud did not start this maintenance early: %s", record.Declined)
	case !out && !m.ousting():
		if hindrance := r.take(r.ledger.Drains[m.name].Job); hindrance.code != "" {
			return hindrance
		}
	}
	if !retired {
		m.close.Evict, m.close.Vacate = overstayed, !overstayed
		return r.draining(m)
	}
	return obstacle{}
}

// replaceFaulty is the top of the ladder. The rollout writes the change.
func (r *rollout) replaceFaulty(m *machine, record Mending) {
	successor := cmp.Or(r.earlier, r.template)
	if successor.Absent && r.barred.code == "" && r.needsCanary() {
		successor = r.template // Its place is the canary's, and may be the only one.
	}
	r.shut(m, closedRepair)
	switch {
	case r.breaker().code != "":
		r.waits[m] = r.breaker()
	case r.Now.Sub(record.Replaced) < replaceAgainAfter:
		r.waits[m] = because(plan.WaitDisruptive, "a fault cost it a machine less than a day ago; look into that, then run muster node replace %s %s", r.Cluster.Name, m.name)
	case successor.Absent:
		r.waits[m] = because(plan.WaitStalled, "it is not given up, since %s", successor.Aliases["absent"])
	case r.lacking(successor).code != "":
		r.waits[m] = r.lacking(successor)
	default:
		if r.replace(m, closedRepair); m.doomed() {
			record.Begun, record.Replaced = r.Now, r.Now
			r.ledger.Repairs[m.name] = record
		}
	}
}

// remedy returns the change that applies a remedy that keeps the machine.
func (r *rollout) remedy(m *machine, record Mending) plan.Change {
	c := plan.Change{
		Action: plan.Update, Kind: plan.Machine, Name: m.name, Pool: m.pool, Location: m.actual.Scope, Path: m.desired.Path,
		Cause: plan.Faulted, Disruption: plan.Restart, Remedy: record.Remedy, Fault: record.Reason,
		Fields: []plan.Field{{Name: "remedy", To: string(record.Remedy)}, {Name: "reason", To: record.Reason}},
	}
	if record.Remedy == plan.Maintain {
		c.Cause = plan.Announced
	}
	if record.Remedy != plan.ResetGPU {
		c.Desired, c.Actual, c.Token = m.desired, m.actual, fmt.Sprint(record.Remedy, "/", record.Begun.UnixNano())
	}
	return c
}
