package planner

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// cutOff makes passes that write their orders and start nothing, until a machine's remedy has begun.
func (m *model) cutOff(n int) {
	for m.ledger().Repairs[gpu(n)].Begun.IsZero() {
		m.step(Output{Orders: m.plan().Orders})
	}
}

// rebooting returns a model whose first machine has had its reboot, and is not yet back.
func rebooting(size int) *model {
	m := repairModel(size)
	m.sick[gpu(1)] = true
	m.fail(1, wire.ActionReboot, plan.Reboot)
	m.converge()
	return m
}

func TestARebootThatWasNeverSentIsSentBeforeTheMachineIsGivenUp(t *testing.T) {
	m := repairModel(4)
	m.sick[gpu(1)] = true
	m.fail(1, wire.ActionReboot, plan.Reboot)
	m.cutOff(1)
	m.pass(3 * time.Hour)
	m.pass(20 * time.Minute)
	m.sick[gpu(1)] = false
	m.pass(0)
	m.gave(t, "reboot gpu-001")
	m.shows(t, "1 2 3 4")
}

func TestAMachineThatRecoversIsNotReplacedForARefusedReboot(t *testing.T) {
	m := repairModel(4)
	id := m.find(gpu(1)).ID
	m.silent[id] = m.Now
	m.Now = m.Now.Add(deadAfter)
	m.report()
	m.cutOff(1)
	m.Attempts["machine/"+gpu(1)] = store.Attempt{Error: "denied", Refused: true, Failed: m.Now}
	delete(m.silent, id)
	m.pass(time.Minute)
	m.gave(t, "")
	m.shows(t, "1 2 3 4")
}

func TestAPersonCanStopARepairFromClimbing(t *testing.T) {
	for name, arrange := range map[string]func(*model){
		"mode":   func(m *model) { m.Cluster.Repair.Mode = schema.RepairClose },
		"cordon": func(m *model) { m.cordoned[gpu(1)] = true },
	} {
		t.Run(name, func(t *testing.T) {
			m := rebooting(4)
			arrange(m)
			m.pass(time.Hour)
			m.gave(t, "reboot gpu-001")
		})
	}
}

func TestARebootedMachineHasThePoolsTimeToComeUp(t *testing.T) {
	m := rebooting(4)
	m.edit(func(p *schema.Pool) { p.Rollout.ReadyTimeout = "1h" })
	m.pass(45 * time.Minute)
	m.gave(t, "reboot gpu-001")
	m.pass(15 * time.Minute)
	m.gave(t, "reboot gpu-001", gpu(1))
}

func TestTheHeadsAbsenceIsNotHeldAgainstARebootedMachine(t *testing.T) {
	m := rebooting(4)
	m.mute = true
	m.pass(time.Hour)
	// The head's first report comes before the machine has found it again.
	m.mute = false
	m.pass(0)
	m.sick[gpu(1)] = false
	m.pass(time.Minute)
	m.gave(t, "reboot gpu-001")
	m.shows(t, "1 2 3 4")
}

func TestAnEvictionForARebootDoesNotLiftMaxAtRisk(t *testing.T) {
	m := repairModel(8)
	m.scarce = true
	m.edit(func(p *schema.Pool) {
		p.Rollout = schema.Rollout{MaxUnavailable: "3", MaxAtRisk: 1, DrainDeadline: "1h"}
	})
	m.run("7", 9*time.Hour, 1, 2, 3)
	for n := range 3 {
		m.fail(n+1, wire.ActionReboot, plan.ReplaceMachine)
	}
	m.converge()
	m.soldOut = true
	m.Now = m.Now.Add(time.Hour)
	m.report()
	for range 20 {
		m.step(m.plan())
	}
	if len(m.deleted) != 1 {
		t.Errorf("%v were handed back to a cloud that is sold out", m.deleted)
	}
}

func TestASuccessorThatDiesUnseenIsMended(t *testing.T) {
	m := repairModel(4)
	m.sick[gpu(1)] = true
	m.fail(1, wire.ActionReplace, plan.ReplaceMachine)
	m.converge()
	m.sick[gpu(1)], m.silent[m.find(gpu(1)).ID] = false, m.Now
	m.pass(time.Hour)
	m.gave(t, "reboot gpu-001", gpu(1))
	expect(t, m.plan())
}

func TestANodeStaysClosedForMaintenanceThatTheCloudWillNotStart(t *testing.T) {
	m := repairModel(4)
	m.find(gpu(1)).Maintenance = &plan.Maintenance{Start: m.Now.Add(time.Hour), Early: true}
	m.cutOff(1)
	m.Attempts["machine/"+gpu(1)] = store.Attempt{Error: "denied", Refused: true, Failed: m.Now}
	for range 4 {
		m.step(m.plan())
		m.shows(t, "[1] 2 3 4")
	}
	says(t, m.plan(), plan.WaitHost, "denied")
	m.fail(2, wire.ActionReboot, plan.Reboot)
	m.find(gpu(1)).Maintenance.Start = m.Now.Add(time.Hour)
	m.converge()
	m.gave(t, "reboot gpu-002")
	m.find(gpu(1)).Maintenance = nil
	m.pass(2 * time.Hour)
	m.shows(t, "1 2 3 4")
}

func TestEarlyMaintenanceKeepsToTheBudgetAndItsNodeClosed(t *testing.T) {
	for name, begin := range map[string]func(*plan.Resource){
		"repairing": func(r *plan.Resource) { r.Repairing, r.Busy = true, "the machine is REPAIRING" },
		"running":   func(r *plan.Resource) { r.Maintenance.Ongoing, r.Maintenance.Early = true, false },
	} {
		t.Run(name, func(t *testing.T) {
			m := repairModel(4)
			for n := range 4 {
				m.find(gpu(n + 1)).Maintenance = &plan.Maintenance{Start: m.Now.Add(10 * 24 * time.Hour), Early: true}
			}
			m.cutOff(1)
			begin(m.find(gpu(1)))
			m.pass(time.Minute)
			m.pass(3 * time.Hour)
			m.gave(t, "")
			m.shows(t, "[1] 2 3 4")
		})
	}
}

func TestAMendedOldNodeDoesNotOpenBesideNewOnes(t *testing.T) {
	m := repairModel(3)
	m.run("7", time.Hour, 2, 3)
	m.image("b")
	m.converge()
	m.shows(t, "1b [2] [3]")
	m.fail(2, wire.ActionReboot, plan.Reboot)
	m.end("7")
	m.report()
	for m.step(Repair(m.Input)) {
	}
	m.gave(t, "reboot gpu-002", gpu(1))
	m.shows(t, "1b [2] [3]")
}

func TestAHeadThatHasJustBeenStartedIsNotReset(t *testing.T) {
	m := repairModel(2)
	m.find("lab-head").Stopped, m.mute = true, true
	m.pass(time.Hour)
	for range 9 {
		m.pass(time.Minute)
	}
	m.gave(t, "")
	m.pass(5 * time.Minute)
	m.pass(5 * time.Minute)
	if !slices.Equal(m.remedies, []string{"reboot head"}) {
		t.Errorf("a head that stays silent got %q", m.remedies)
	}
}

func TestMachinesThatWereOffHaveTimeToBoot(t *testing.T) {
	m := repairModel(4)
	for n := range 3 {
		r := m.find(gpu(n + 1))
		m.silent[r.ID], r.Stopped, r.Repairing = m.Now, n > 0, n == 0
	}
	m.pass(time.Hour)
	m.find(gpu(1)).Repairing = false
	m.pass(time.Minute)
	m.pass(5 * time.Minute)
	m.gave(t, "")
	expect(t, Output{Findings: m.plan().Findings})
	delete(m.silent, m.find(gpu(1)).ID)
	delete(m.silent, m.find(gpu(2)).ID)
	m.pass(30 * time.Minute)
	m.gave(t, "reboot gpu-003")
	expect(t, m.plan())
}

func TestANewMachineHasThePoolsTimeToEnrol(t *testing.T) {
	m := repairModel(4)
	m.silent[m.find(gpu(1)).ID] = m.Now
	m.Now = m.Now.Add(20 * time.Minute)
	m.report()
	for i := range m.Report.Nodes {
		m.Report.Nodes[i].Boot = ""
	}
	m.step(m.plan())
	m.shows(t, "1 2 3 4")
}
