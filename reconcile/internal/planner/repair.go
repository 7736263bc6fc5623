package planner

import (
	"cmp"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/calendar"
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
	// Renewed is when the machine's time to come back began again: at the repeat, or
	// at the first report after a spell, marked by Unseen, in which there was none.
	Renewed time.Time `json:"renewed,omitzero"`
	Unseen  bool      `json:"unseen,omitempty"`
	// Declined is why the cloud did not start early a maintenance that is now near.
	Declined string `json:"declined,omitempty"`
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
			if record := r.ledger.Repairs[m.name]; r.mending(m) && record.Away && record.Remedy == plan.Maintain {
				r.early++
			}
		}
		for _, m := range r.wanted {
			r.diagnose(m)
		}
		r.checkBreaker()
	}
	for _, m := range r.wanted {
		if r.mending(m) && !m.doomed() {
			r.treat(m)
		} else if fault := m.node.Condition.Fault; fault != nil && !m.doomed() {
			r.find(plan.Warn, "node-fault", "pools."+r.name, "%s has a fault that muster is not mending, since %s: %s", m.name, r.whyLeft(m), fault.Reason)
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
		if !m.ready() && m.node.Condition.Fault == nil && !r.dead(m) {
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
		record = r.review(m, record, found)
	case m.actual.Repairing && record.Remedy != "":
		record.Begun, record.Boot, record.Repeated, record.Away = r.Now, m.node.Boot, true, true
	case !r.takesOn(m, record, found):
		if record.Remedy != "" {
			record = r.discharge(m, record, "needs no repair by muster any more")
		}
	default:
		if record.Remedy == "" || record.Ailment != found.id {
			record.Instance, record.Ailment, record.Remedy, record.Outcome = m.actual.ID, found.id, "", ""
			record.Found, record.Noticed, record.Declined = found.since, r.Now, ""
		}
		if r.Now.Sub(record.TriedAt) > window && record.Remedy != plan.Quarantine {
			record.Tried = ""
		}
		if known, record.Reason, record.Remedy = true, found.reason, found.remedy; found.remedy != plan.Maintain {
			if record.Remedy = r.rung(m, found.remedy, record.Tried); record.Remedy != r.rung(m, found.remedy, "") {
				record.Reason += ", after " + remedyWords[record.Tried] + " at " + stamp(record.TriedAt)
			}
		}
		if record.Remedy == plan.ReplaceMachine && r.ledger.Repairs[m.name].Remedy != plan.ReplaceMachine {
			// An eviction for a milder remedy gave no leave to risk its GPUs.
			m.close.Evict, m.close.Vacate = false, false
		}
	}
	if known {
		r.ledger.Repairs[m.name] = record
	}
}

// leftToPeople reports whether a person has the machine in hand, or has asked to.
func (r *rollout) leftToPeople(m *machine) bool {
	return r.Cluster.Repair.Mode != schema.RepairAuto || m.node.Cordoned || r.asked(m)
}

// whyLeft says why a faulty machine is not being mended.
func (r *rollout) whyLeft(m *machine) string {
	switch {
	case r.Cluster.Repair.Mode != schema.RepairAuto:
		return fmt.Sprintf("repair.mode is %q", r.Cluster.Repair.Mode)
	case m.node.Cordoned:
		return "it is cordoned"
	case r.asked(m) || r.isOld(m):
		return "it is to be replaced"
	}
	return "its shape is unproven, or no pass has got to it"
}

// takesOn reports whether an ailment is muster's to mend now.
func (r *rollout) takesOn(m *machine, record Mending, found ailment) bool {
	_, everWorked := r.ledger.Proven[r.name]
	switch {
	case found.id == "" || r.leftToPeople(m):
		return false
	case !r.aloof(m) && (!everWorked || !r.proven && len(m.stale) == 0):
		// The shape is likelier to be at fault than the machine.
		return false
	case r.proven && r.isOld(m) && cmp.Or(r.barred, r.stall).code == "":
		return false
	case found.due:
		return true
	}
	// Maintenance that is far off takes only a machine, and a share of the budget, that nobody else wants.
	refused := record.Remedy == "" && record.Ailment == found.id
	if refused || !m.actual.Maintenance.Early || len(m.jobs) > 0 || r.used+r.early >= r.limit || !calendar.InMaintenance(r.Cluster, r.Now) {
		return false
	}
	r.early++
	return true
}

// review judges a remedy that has been applied.
func (r *rollout) review(m *machine, record Mending, found ailment) Mending {
	if record.Unseen {
		record.Unseen, record.Renewed = false, r.Now
	}
	away := m.actual.Repairing || record.Remedy == plan.Maintain && m.actual.Maintenance != nil && m.actual.Maintenance.Ongoing
	if away || record.Away {
		// Days may pass, so the machine gives up its share of the budget, and its time
		// runs from its return.
		delete(r.ledger.Outages, m.name)
		if record.Away, record.Repeated = away, true; !record.Away {
			record.Begun = r.Now
		}
		return record
	}
	var failure string
	fault, rebooted := m.node.Condition.Fault, m.node.Boot != "" && m.node.Boot != record.Boot
	applied := rebooted || record.Remedy == plan.ResetGPU
	if record.Remedy == plan.Maintain {
		applied = m.actual.Maintenance == nil
	}
	// A remedy that may never have been sent has not failed.
	sent, patience := applied || record.Repeated || m.actual.Stopped, r.bootPatience(m.pool)
	well := fault == nil && m.settled() && m.ready()
	switch attempt := r.Attempts[Key(r.remedy(m, record))]; {
	case applied && well:
		return r.discharge(m, record, "has passed its checks, and takes jobs again")
	case fault != nil && (rebooted || record.Remedy == plan.ResetGPU && (fault.ResetFailed != "" || fault.ID != record.Ailment)):
		failure, record.Ailment = cmp.Or(fault.ResetFailed, fault.Reason), fault.ID
	case attempt.Refused && !attempt.Failed.Before(record.Begun):
		failure = attempt.Error
	case sent && min(r.Now.Sub(record.Begun), r.Now.Sub(record.Renewed)) >= patience:
		failure = fmt.Sprintf("it is not ready after %s", brief(patience))
	default:
		return record
	}
	switch {
	case record.Remedy == plan.Maintain && found.remedy == plan.Maintain && found.due:
		// A job that started now would be stopped by the maintenance.
		delete(r.ledger.Outages, m.name)
		record.Ailment, record.Declined, record.Begun, record.Repeated = found.id, failure, time.Time{}, false
		return record
	case record.Remedy == plan.Maintain:
		return r.discharge(m, record, "was not maintained early: "+failure)
	case well || m.actual.Stopped || r.leftToPeople(m):
		return r.discharge(m, record, "needs no repair by muster any more")
	}
	m.close.Reset = ""
	record.Reason = fmt.Sprintf("%s did not mend it: %s", remedyWords[record.Remedy], failure)
	record.Remedy, record.Begun, record.Repeated = r.rung(m, "", record.Remedy), time.Time{}, false
	return record
}

// discharge ends a repair. Whether the machine then opens is the rollout's to say.
func (r *rollout) discharge(m *machine, record Mending, outcome string) Mending {
	m.close.Reset, m.close.Evict, m.close.Vacate = "", m.close.Evict && r.asked(m), false
	record.Remedy, record.Outcome, record.Begun, record.Boot, record.Repeated = "", outcome, time.Time{}, "", false
	return record
}
