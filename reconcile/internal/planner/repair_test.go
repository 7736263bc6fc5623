package planner

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func repairModel(size int) *model {
	m := unbuiltModel(size)
	m.Cluster.Repair = schema.Repair{Mode: schema.RepairAuto, RepeatWindow: "168h", BreakerLimit: "50%", BreakerWindow: "30m", MaintenanceLead: "72h"}
	m.converge()
	return m
}

// fail gives a machine a fault that calls for an action, and that only cure mends.
func (m *model) fail(n int, action wire.Action, cure plan.Remedy) {
	id := m.find(gpu(n)).ID
	m.faults[id] = &wire.Fault{ID: fmt.Sprint("fault", len(m.remedies), n, m.Now), Since: m.Now, Action: action, Reason: "Xid"}
	m.cures[id] = cure
	m.report()
}

func (m *model) apply(c plan.Change) {
	r := m.find(c.Name)
	if r.Pool != "" && (m.busy(c.Name) || m.member(c.Name).Close.Order == 0) {
		panic(c.Name + " would be restarted while it may have a job")
	}
	m.remedies = append(m.remedies, fmt.Sprint(c.Remedy, " ", strings.TrimPrefix(c.Name, "lab-")))
	switch fault := m.faults[r.ID]; {
	case c.Remedy == plan.Maintain:
		r.Maintenance = nil
	case slices.Index(ladder, c.Remedy) >= slices.Index(ladder, m.cures[r.ID]):
		delete(m.faults, r.ID)
		delete(m.silent, r.ID)
	case fault == nil:
		return // It is dead, and stays so.
	case c.Remedy == plan.ResetGPU:
		fault.ResetFailed = "it is still there"
	default:
		fault.ID += " again"
	}
	if c.Remedy == plan.ReportHost {
		r.Repairing, r.Busy = true, "the machine is REPAIRING"
	}
	if c.Remedy != plan.ResetGPU {
		m.boots[c.Name]++
	}
}

func (m *model) gave(t *testing.T, remedies string, deleted ...string) {
	t.Helper()
	if got := strings.Join(m.remedies, ", "); got != remedies || !slices.Equal(m.deleted, deleted) || len(m.killed) > 0 {
		t.Fatalf("remedies %q, want %q; deleted %v, want %v; killed %v; the plan is %q", got, remedies, m.deleted, deleted, m.killed, lines(m.plan()))
	}
}

func TestAFaultyNodeDrainsRebootsAndReturnsAndARepeatReplacesIt(t *testing.T) {
	m := repairModel(4)
	m.run("7", time.Hour, 2)
	m.fail(2, wire.ActionReboot, plan.Reboot)
	m.converge()
	m.shows(t, "1 [2] 3 4")
	says(t, m.plan(), plan.WaitJobs, "job 7")
	m.gave(t, "")
	m.complete("7")
	m.gave(t, "reboot gpu-002")
	m.shows(t, "1 2 3 4")
	expect(t, m.plan())

	m.pass(48 * time.Hour)
	m.fail(2, wire.ActionReboot, plan.Reboot)
	m.converge()
	m.gave(t, "reboot gpu-002", gpu(2))
	m.shows(t, "1 2 3 4")
	expect(t, m.plan())
}

func TestAnOldRepairDoesNotCountAgainstAMachine(t *testing.T) {
	m := repairModel(4)
	for range 2 {
		m.fail(2, wire.ActionReboot, plan.Reboot)
		m.converge()
		m.pass(8 * 24 * time.Hour)
	}
	m.gave(t, "reboot gpu-002, reboot gpu-002")
	if left := m.ledger().Repairs; len(left) > 0 {
		t.Errorf("the ledger still has %v", left)
	}
}

func TestTheLadderIsClimbedOnlyAsFarAsNeeded(t *testing.T) {
	for cure, want := range map[plan.Remedy]string{plan.ResetGPU: "reset gpu-001", plan.Reboot: "reset gpu-001, reboot gpu-001"} {
		m := repairModel(4)
		m.fail(1, wire.ActionReset, cure)
		m.converge()
		m.gave(t, want)
		expect(t, m.plan())
	}
	m := repairModel(4)
	m.fail(1, wire.ActionReset, plan.ReplaceMachine)
	m.converge()
	m.gave(t, "reset gpu-001, reboot gpu-001", gpu(1))

	// The successor is as bad, and is not replaced in turn.
	m.pass(time.Hour)
	m.fail(1, wire.ActionReplace, plan.ReplaceMachine)
	m.converge()
	m.gave(t, "reset gpu-001, reboot gpu-001", gpu(1))
	says(t, m.plan(), plan.WaitDisruptive, "less than a day ago")
}

func TestAReportedHostIsLeftAloneAndFreesTheBudget(t *testing.T) {
	m := repairModel(8)
	m.shape = func(r *plan.Resource) { r.Reportable = true }
	m.fail(1, wire.ActionReplace, plan.ReportHost)
	m.converge()
	m.pass(5 * 24 * time.Hour)
	says(t, m.plan(), plan.WaitHost, "working on its host")
	m.fail(2, wire.ActionReboot, plan.Reboot)
	m.converge()
	m.gave(t, "report gpu-001, reboot gpu-002")
	m.find(gpu(1)).Repairing, m.find(gpu(1)).Busy = false, ""
	m.pass(time.Minute)
	m.shows(t, "1 2 3 4 5 6 7 8")
	expect(t, m.plan())
}

func TestRepairsShareTheBudget(t *testing.T) {
	m := repairModel(10)
	m.sick[gpu(1)] = true
	m.fail(1, wire.ActionReboot, plan.Reboot)
	m.fail(2, wire.ActionReboot, plan.Reboot)
	m.converge()
	m.gave(t, "reboot gpu-001")
	says(t, m.plan(), plan.WaitBudget, "budget of 1")
	m.sick[gpu(1)] = false
	m.pass(time.Minute)
	m.gave(t, "reboot gpu-001, reboot gpu-002")
}

func TestTheBreakerStopsRepairsUntilAPersonResumesThem(t *testing.T) {
	m := repairModel(4)
	m.fail(1, wire.ActionReboot, plan.Reboot)
	m.fail(3, wire.ActionReplace, plan.ReplaceMachine)
	m.converge()
	m.pass(48 * time.Hour)
	m.gave(t, "")
	expect(t, m.plan(), "update machine lab-gpu-001 fault breaker", "replace machine lab-gpu-003 fault breaker", "warn repair-breaker")
	says(t, m.plan(), plan.WaitBreaker, "lab-gpu-001, lab-gpu-003 failed within 30m")
	m.request(plan.Request{Verb: plan.VerbResume})
	m.pass(time.Minute)
	m.gave(t, "reboot gpu-001", gpu(3))
	expect(t, m.plan())
}

func TestFaultsThatAreFarApartTripNoBreaker(t *testing.T) {
	m := repairModel(4)
	m.fail(1, wire.ActionReboot, plan.Reboot)
	// Nobody plans in between.
	m.Now = m.Now.Add(time.Hour)
	m.fail(2, wire.ActionReboot, plan.Reboot)
	m.converge()
	m.gave(t, "reboot gpu-001, reboot gpu-002")
}

func TestSomeFaultsAreLeftToPeople(t *testing.T) {
	for name, arrange := range map[string]func(*model){
		"close":    func(m *model) { m.Cluster.Repair.Mode = schema.RepairClose },
		"report":   func(m *model) { m.Cluster.Repair.Mode = schema.RepairReport },
		"cordoned": func(m *model) { m.cordoned[gpu(1)] = true },
	} {
		t.Run(name, func(t *testing.T) {
			m := repairModel(4)
			arrange(m)
			m.fail(1, wire.ActionReplace, plan.ReplaceMachine)
			before := m.ledger()
			m.pass(time.Hour)
			m.gave(t, "")
			expect(t, m.plan(), "warn node-fault")
			if news := RepairNews(before, m.ledger()); len(news) != 1 || !strings.Contains(news[0], "lab-gpu-001 has a fault") {
				t.Errorf("the journal gets %q", news)
			}
		})
	}
}

func TestRepairsGoOnUnderARefusedCommitButNotForARequest(t *testing.T) {
	m := repairModel(4)
	m.fail(1, wire.ActionReboot, plan.Reboot)
	m.Desired = m.expand(m.Cluster)
	expect(t, Serve(m.Input), "warn node-fault")
	for m.step(Repair(m.Input)) {
	}
	m.gave(t, "reboot gpu-001")
	m.shows(t, "1 2 3 4")
}

func TestAFaultyCanaryStopsItsRolloutAndIsNotMended(t *testing.T) {
	m := repairModel(3)
	m.sick[gpu(1)] = true
	m.image("b")
	m.converge()
	m.fail(1, wire.ActionReplace, plan.ReplaceMachine)
	m.converge()
	m.gave(t, "", gpu(1))
	says(t, m.plan(), plan.WaitStalled, "stopped at its canary")
}

func TestADeadMachineIsRebootedAndThenReplaced(t *testing.T) {
	m := repairModel(4)
	id := m.find(gpu(1)).ID
	m.silent[id], m.cures[id] = m.Now, plan.ReplaceMachine
	m.pass(9 * time.Minute)
	m.gave(t, "")
	m.pass(time.Minute)
	m.gave(t, "reboot gpu-001")
	// The cloud ignores the echo, if the first arrived.
	m.pass(5 * time.Minute)
	m.pass(30 * time.Minute)
	m.gave(t, "reboot gpu-001, reboot gpu-001", gpu(1))
	expect(t, m.plan())
}

func TestNothingIsMendedWhileTheSchedulerIsUnknown(t *testing.T) {
	m := repairModel(4)
	m.fail(1, wire.ActionReplace, plan.ReplaceMachine)
	m.step(m.plan())
	m.Report.Unknown = "squeue timed out"
	for _, c := range m.plan().Changes {
		if c.Kind == plan.Machine && c.Waiting == "" {
			t.Errorf("%s %s would start", c.Action, c.Name)
		}
	}
}

func TestASilentHeadIsResetAndASlowClockIsNot(t *testing.T) {
	m := repairModel(2)
	for range 30 {
		m.Now = m.Now.Add(time.Minute)
		m.report()
		m.Report.Time = m.Now.Add(-time.Hour)
		m.step(m.plan())
	}
	m.gave(t, "")
	m.pass(0)
	m.mute = true
	for range 9 {
		m.pass(time.Minute)
	}
	m.gave(t, "")
	for range 20 {
		m.pass(time.Minute)
	}
	m.gave(t, "reboot head")
	m.mute = false
	m.pass(0)
	expect(t, m.plan())
}

func TestMaintenanceTakesIdleNodesEarlyAndDrainsBusyOnesAhead(t *testing.T) {
	m := repairModel(3)
	m.run("7", 0, 2)
	for n := range 3 {
		m.find(gpu(n + 1)).Maintenance = &plan.Maintenance{Start: m.Now.Add(10 * 24 * time.Hour), Early: n < 2}
	}
	m.converge()
	m.gave(t, "maintain gpu-001")
	m.shows(t, "1 2 3")
	expect(t, m.plan())
	m.pass(7 * 24 * time.Hour)
	m.shows(t, "1 [2] [3]")
	m.complete("7")
	m.gave(t, "maintain gpu-001, maintain gpu-002")
	m.find(gpu(3)).Maintenance = nil
	m.pass(3 * 24 * time.Hour)
	m.shows(t, "1 2 3")
	expect(t, m.plan())
}

func TestEachStepOfARepairIsNews(t *testing.T) {
	m := repairModel(4)
	var news []string
	for range 2 {
		m.Now = m.Now.Add(time.Hour)
		m.fail(1, wire.ActionReboot, plan.Reboot)
		for moved := true; moved; {
			before := m.ledger()
			moved = m.step(m.plan())
			news = append(news, RepairNews(before, m.ledger())...)
		}
	}
	want := []string{
		"lab-gpu-001 drains for a reboot: Xid", "lab-gpu-001 is empty, and gets a reboot", "lab-gpu-001 has passed its checks, and takes jobs again",
		"lab-gpu-001 drains for a new machine: Xid, after a reboot at 2001-09-09T02:46:40Z", "lab-gpu-001 is empty, and gets a new machine", "lab-gpu-001 has a new machine, which has passed its checks",
	}
	if !slices.Equal(news, want) {
		t.Errorf("got %q", news)
	}
}

func TestAMachineDoesNotInheritTheFaultOfTheOneItReplaces(t *testing.T) {
	m := repairModel(4)
	old := m.find(gpu(1)).ID
	m.fail(1, wire.ActionReplace, plan.ReplaceMachine)
	for m.find(gpu(1)) != nil && m.find(gpu(1)).ID == old && m.member(gpu(1)).Close.Order == 0 {
		m.step(m.plan())
	}
	// The head is slow, and its last report is of the old machine.
	m.mute = true
	m.converge()
	if record := m.ledger().Repairs[gpu(1)]; m.member(gpu(1)).InstanceID == old || record.Instance != old {
		t.Errorf("the roster has %+v, and the ledger %+v", m.member(gpu(1)), record)
	}
	m.mute = false
	m.pass(time.Second)
	m.gave(t, "", gpu(1))
	m.shows(t, "1 2 3 4")
}

func TestARequestTakesNoStepOfARepair(t *testing.T) {
	m := repairModel(4)
	m.run("7", time.Hour, 1)
	m.fail(1, wire.ActionReset, plan.ResetGPU)
	m.converge()
	expect(t, Serve(m.Input))
}
