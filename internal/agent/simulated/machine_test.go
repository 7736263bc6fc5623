package simulated

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// boot gives worker a a new boot, and returns that.
func (l *lab) boot(gpus int) *Machine {
	m := NewMachine(gpus, func() time.Time { return l.time })
	l.tend(m)
	return m
}

// tend makes passes until the scheduler has settled, and returns a's condition.
func (l *lab) tend(m *Machine) wire.Condition {
	for settling := true; settling; settling = l.pass().Settling {
		l.agents["a"] = l.Status(m, &l.orders, l.orders.Roster[0])
	}
	return l.agents["a"].Condition
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// closedFor compares the start of the reason of a's drain.
func (l *lab) closedFor(m *Machine, reason string) wire.Condition {
	l.t.Helper()
	condition := l.tend(m)
	if w := l.pass().Workers["a"]; w.Drain != (reason != "") || !strings.HasPrefix(w.Reason, reason) {
		l.t.Fatalf("a is %+v with %+v, want %q", w, condition, reason)
	}
	return condition
}

func TestAnXidClosesItsNodeUntilAResetOrABoot(t *testing.T) {
	l := newLab(t)
	m := l.boot(8)
	l.submit(Submission{On: []string{"a"}, GPUsPerNode: 2})
	l.must(m.Xid(13, 0))
	if c := l.closedFor(m, ""); len(c.Events) != 1 || c.Checked.IsZero() {
		t.Errorf("got %+v", c)
	}
	l.must(m.Xid(48, 3))
	l.orders.Roster[0].Close = wire.Closure{Order: 1, Reset: l.closedFor(m, "muster: closed (Xid 48 on GPU 3").Fault.ID}
	l.closedFor(m, "muster: closed (Xid 48")
	l.must(l.Finish("1"))
	l.tend(m)
	l.orders.Roster[0].Close = wire.Closure{}
	l.closedFor(m, "")

	l.must(m.Xid(79, 3))
	l.orders.Roster[0].Close = wire.Closure{Order: 2, Reset: l.tend(m).Fault.ID}
	if fault := l.tend(m).Fault; fault == nil || fault.ResetFailed == "" {
		t.Errorf("a reset left %+v", fault)
	}
	l.orders.Roster[0].Close = wire.Closure{}
	l.submit(Submission{On: []string{"a"}})
	l.expect("completed[[a]]", "pending[]")
	l.closedFor(l.boot(8), "")
	l.expect("completed[[a]]", "running[[a]]")
}

func TestOnlyTheHealthDrainClears(t *testing.T) {
	l := newLab(t)
	m := l.boot(8)
	l.must(l.Drain("a", "fan"))
	l.must(m.Xid(79, 0))
	l.closedFor(m, "fan")
	m = l.boot(8)
	l.closedFor(m, "fan")

	l.orders.Health.Xids = map[string]wire.Action{"13": wire.ActionReset}
	l.must(m.Xid(13, 0))
	if l.tend(m).Fault == nil {
		t.Error("the team's table was ignored")
	}
	l.orders.Tasks = []wire.Task{{ID: "0", Verb: wire.TaskUncordon, Nodes: []string{"a"}}}
	l.closedFor(m, "muster: closed (Xid 13")
	l.orders.Tasks = []wire.Task{{ID: "1", Verb: wire.TaskDismiss, Nodes: []string{"a"}}}
	l.closedFor(m, "")

	l.must(m.LoseGPU(7))
	first := l.closedFor(m, "muster: closed (it has 7 of its 8 GPUs").Fault.ID
	l.orders.Tasks = []wire.Task{{ID: "2", Verb: wire.TaskDismiss, Nodes: []string{"a"}}}
	if l.closedFor(m, "muster: closed (it has 7 of its 8 GPUs").Fault.ID == first {
		t.Error("a dismissal did not have it checked again")
	}
	if l.orders.Health.ReportOnly = true; l.closedFor(m, "").Fault == nil {
		t.Error("the fault is no longer shown")
	}
}

func TestAShortOrHungMachineIsDown(t *testing.T) {
	l := newLab(t)
	if c := l.tend(l.boot(7)); c.Fault == nil || c.Fault.Action != wire.ActionReboot || !c.Checked.IsZero() || l.pass().Workers["a"].State != "down" {
		t.Errorf("got %+v", c)
	}
	m := l.boot(8)
	l.submit(Submission{On: []string{"a"}})
	m.Hang(l.time)
	l.orders.Roster[0].Close = wire.Closure{Order: 1}
	l.tend(m)
	if view := l.pass(); l.agents["a"].Silent.IsZero() || view.Workers["a"].State != "down" || !view.Acks["a"].Empty {
		t.Errorf("got %+v", view)
	}
}

func TestJobsHoldTheLowestFreeGPUs(t *testing.T) {
	l := newLab(t)
	on := []string{"a"}
	l.submit(Submission{On: on, GPUsPerNode: 2}, Submission{On: on, GPUsPerNode: 2})
	l.must(l.Finish("1"))
	l.submit(Submission{On: on, GPUsPerNode: 3})
	jobs := l.Jobs()
	if got, want := fmt.Sprint(jobs[0].Devices, jobs[1].Devices, jobs[2].Devices), "map[] map[a:[2 3]] map[a:[0 1 4]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
