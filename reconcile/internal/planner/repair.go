package planner

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// replaceAgainAfter keeps a fault that follows a name from costing machine after machine.
const replaceAgainAfter = 24 * time.Hour

// A Mending is the latest repair of a machine, under way or over.
type Mending struct {
	Instance string `json:"instance"`
	// Ailment identifies what is being mended, and Reason says it in words.
	Ailment string `json:"ailment"`
	Reason  string `json:"reason"`
	// Found is when a fault arose, by the head's clock, and is zero for
	// maintenance. Noticed is when the planner first saw it.
	Found   time.Time `json:"found,omitzero"`
	Noticed time.Time `json:"noticed"`
	// Remedy is empty once the repair is over, and Outcome then says how it ended.
	Remedy  plan.Remedy `json:"remedy,omitempty"`
	Outcome string      `json:"outcome,omitempty"`
	// Begun is zero until the remedy is applied, to the machine's boot Boot. It is
	// sent once more, and Repeated set, in case its sender was killed.
	Begun    time.Time `json:"begun,omitzero"`
	Boot     string    `json:"boot,omitempty"`
	Repeated bool      `json:"repeated,omitempty"`
	// Away is set while the cloud works on the host.
	Away bool `json:"away,omitempty"`
	// Tried is the last rung of the ladder that this machine was given, at TriedAt.
	Tried   plan.Remedy `json:"tried,omitempty"`
	TriedAt time.Time   `json:"triedAt,omitzero"`
	// Replaced is when a fault last cost the name a machine.
	Replaced time.Time `json:"replaced,omitzero"`
}

// mending reports whether a repair has this very machine in hand.
func (p *planner) mending(m *machine) bool {
	record := p.ledger.Repairs[m.name]
	return record.Remedy != "" && m.actual != nil && m.actual.ID == record.Instance
}

// repair takes each of a pool's ailing machines one step further. It goes before
// the rollout, so that they get the budget first.
func (r *rollout) repair() {
	if r.unknown == "" && r.mode < serving {
		for _, m := range r.wanted {
			r.diagnose(m)
		}
		r.checkBreaker()
	}
	for _, m := range r.wanted {
		if r.mending(m) && !m.doomed() {
			r.treat(m)
		} else if fault := m.node.Condition.Fault; fault != nil && !m.doomed() {
			r.find(plan.Warn, "node-fault", "pools."+r.name, "%s has a fault that muster is not mending: %s", m.name, fault.Reason)
		}
	}
	if breaker := r.breaker(); breaker.code != "" {
		r.find(plan.Warn, "repair-breaker", "pools."+r.name, "%s", breaker.text)
	}
}

// diagnose opens, revises or ends a machine's record.
func (r *rollout) diagnose(m *machine) {
	record, known := r.ledger.Repairs[m.name]
	window := duration(r.Cluster.Repair.RepeatWindow, 0)
	switch {
	case m.doomed() || !m.rostered():
		return
	case known && record.Instance != m.actual.ID:
		if !m.ready() && m.node.Condition.Fault == nil {
			return
		}
		record = Mending{Instance: m.actual.ID, Found: record.Found, Noticed: record.Noticed, Replaced: record.Replaced, Outcome: record.Outcome}
		if r.ledger.Repairs[m.name].Remedy != "" && m.ready() {
			record.Outcome = "has a new machine, which has passed its checks"
		}
	case known && record.Remedy == "" && r.Now.Sub(record.Noticed) > max(window, replaceAgainAfter) && r.Now.Sub(record.TriedAt) > window:
		delete(r.ledger.Repairs, m.name)
		record, known = Mending{}, false
	}
	found := r.ailment(m)
	switch {
	case !record.Begun.IsZero():
		record = r.review(m, record)
	case m.actual.Repairing && record.Remedy != "":
		record.Begun, record.Boot, record.Repeated, record.Away = r.Now, m.node.Boot, true, true
	case !r.takesOn(m, record, found):
		if record.Remedy != "" {
			record = r.discharge(m, record, "needs no repair by muster any more")
		}
	default:
		if record.Remedy == "" || record.Ailment != found.id {
			record.Instance, record.Ailment, record.Remedy, record.Outcome = m.actual.ID, found.id, "", ""
			record.Found, record.Noticed = found.since, r.Now
		}
		if r.Now.Sub(record.TriedAt) > window {
			record.Tried = ""
		}
		if known, record.Reason, record.Remedy = true, found.reason, found.remedy; found.remedy != plan.Maintain {
			record.Remedy = r.rung(m, found.remedy, record.Tried)
		}
	}
	if known {
		r.ledger.Repairs[m.name] = record
	}
}

// takesOn reports whether an ailment is muster's to mend now.
func (r *rollout) takesOn(m *machine, record Mending, found ailment) bool {
	_, everWorked := r.ledger.Proven[r.name]
	switch {
	case found.id == "" || r.Cluster.Repair.Mode != schema.RepairAuto:
		return false
	case m.node.Cordoned || r.asked(m):
		// A person has it in hand.
		return false
	case !everWorked || !r.proven && len(m.stale) == 0:
		// The shape is likelier to be at fault than the machine.
		return false
	case r.proven && r.isOld(m) && cmp.Or(r.barred, r.stall).code == "":
		return false
	case found.due:
		return true
	}
	// Maintenance that is far off takes only a machine, and a share of the budget, that nobody else wants.
	refused := record.Remedy == "" && record.Ailment == found.id
	if refused || !m.actual.Maintenance.Early || len(m.jobs) > 0 || r.used+r.early >= r.limit || !r.Cluster.InMaintenance(r.Now) {
		return false
	}
	r.early++
	return true
}

// review judges a remedy that has been applied.
func (r *rollout) review(m *machine, record Mending) Mending {
	if m.actual.Repairing || record.Away {
		// Days may pass, so the machine gives up its share of the budget, and its time
		// runs from its return.
		delete(r.ledger.Outages, m.name)
		if record.Away, record.Repeated = m.actual.Repairing, true; !record.Away {
			record.Begun = r.Now
		}
		return record
	}
	fault, rebooted, failure := m.node.Condition.Fault, m.node.Boot != "" && m.node.Boot != record.Boot, ""
	applied := rebooted || record.Remedy == plan.ResetGPU
	if record.Remedy == plan.Maintain {
		applied = m.actual.Maintenance == nil
	}
	switch attempt := r.Attempts[Key(r.remedy(m, record))]; {
	case applied && fault == nil && m.settled() && m.ready():
		return r.discharge(m, record, "has passed its checks, and takes jobs again")
	case fault != nil && (rebooted || record.Remedy == plan.ResetGPU && (fault.ResetFailed != "" || fault.ID != record.Ailment)):
		failure, record.Ailment = cmp.Or(fault.ResetFailed, fault.Reason), fault.ID
	case attempt.Refused && !attempt.Failed.Before(record.Begun):
		failure = attempt.Error
	case r.Now.Sub(record.Begun) >= restartPatience:
		failure = fmt.Sprintf("it is not ready after %s", brief(restartPatience))
	default:
		return record
	}
	if record.Remedy == plan.Maintain {
		return r.discharge(m, record, "was not maintained early: "+failure)
	}
	m.close.Reset = ""
	record.Reason = fmt.Sprintf("%s did not mend it: %s", remedyWords[record.Remedy], failure)
	record.Remedy, record.Begun, record.Repeated = r.rung(m, "", record.Remedy), time.Time{}, false
	return record
}

// discharge ends a repair. Whether the machine then opens is the rollout's to say.
func (r *rollout) discharge(m *machine, record Mending, outcome string) Mending {
	m.close.Reset, m.close.Evict = "", m.close.Evict && r.asked(m)
	record.Remedy, record.Outcome, record.Begun, record.Boot, record.Repeated = "", outcome, time.Time{}, "", false
	return record
}

// treat closes a machine, and applies its remedy once it is empty and the budget allows.
func (r *rollout) treat(m *machine) {
	record := r.ledger.Repairs[m.name]
	c := r.remedy(m, record)
	var hindrance obstacle
	switch {
	case r.mode == serving:
		return
	case r.unknown != "":
		hindrance = because(plan.WaitHead, "%s", r.unknown)
	case record.Away:
		hindrance = because(plan.WaitHost, "the cloud is working on its host")
	case !record.Begun.IsZero():
		if record.Repeated || record.Remedy == plan.ResetGPU || m.node.Boot != record.Boot || r.Now.Sub(record.Begun) < restartEcho || !r.retired(m) {
			hindrance = because(plan.WaitNode, "%s", cmp.Or(m.actual.Busy, m.node.Problem, "it has yet to come back"))
		} else {
			record.Repeated = true
		}
	case record.Remedy == plan.ReplaceMachine:
		r.replaceFaulty(m, record)
		return
	default:
		if hindrance = r.prepare(m, record); hindrance.code == "" {
			record.Begun, record.Boot = r.Now, m.node.Boot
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
	retired := r.retired(m)
	switch {
	case !retired && (m.close.Evict || !r.overstayed(m, r.Cluster.Pools[r.name].Rollout.DrainDeadline)):
		return r.draining(m)
	case record.Remedy == plan.Maintain && !m.actual.Maintenance.Early:
		return because(plan.WaitHost, "the cloud does not start this maintenance early")
	case !out && !m.close.Evict:
		if hindrance := r.take(r.ledger.Drains[m.name].Job); hindrance.code != "" {
			return hindrance
		}
	}
	if !retired {
		m.close.Evict = true
		return r.draining(m)
	}
	return obstacle{}
}

// replaceFaulty is the top of the ladder. The rollout writes the change.
func (r *rollout) replaceFaulty(m *machine, record Mending) {
	successor := cmp.Or(r.earlier, r.template)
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
