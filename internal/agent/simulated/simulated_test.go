package simulated

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// A lab has the workers a, b and c, with 8 GPUs each, and then a login node and
// a head. A machine's instance ID is its name.
type lab struct {
	*Scheduler
	t      *testing.T
	time   time.Time
	orders wire.Orders
	agents map[string]head.Status
}

func newLab(t *testing.T) *lab {
	l := &lab{t: t, time: time.Unix(1e9, 0), agents: map[string]head.Status{}, orders: wire.Orders{
		Pools:      map[string]wire.Pool{"gpu": {MachineType: "big", MaxSize: 8, Elastic: true}},
		Hardware:   map[string]wire.Hardware{"big": {GPUs: 8}},
		Partitions: map[string]wire.Partition{"main": {Pools: []string{"gpu"}, Default: true}},
	}}
	for _, name := range []string{"a", "b", "c", "login", "head"} {
		member := wire.Member{Name: name, InstanceID: name, Role: wire.Role(name)}
		if len(name) == 1 {
			member.Role, member.Pool, member.MachineType = wire.RoleWorker, "gpu", "big"
		}
		l.orders.Roster = append(l.orders.Roster, member)
		l.agents[name] = head.Status{InstanceID: name, Ready: true, Boot: "first"}
	}
	l.Scheduler = New(func() time.Time { return l.time })
	l.Start("head")
	l.pass()
	return l
}

func (l *lab) pass() head.View {
	orders := l.orders
	_ = l.Converge(l.t.Context(), &orders, l.agents)
	view, _ := l.Observe(l.t.Context())
	return view
}

func (l *lab) submit(jobs ...Submission) {
	l.t.Helper()
	for _, job := range jobs {
		if _, err := l.Submit(job); err != nil {
			l.t.Fatal(err)
		}
	}
}

// expect compares each job's state and the machines of each of its runs.
func (l *lab) expect(want ...string) {
	l.t.Helper()
	var got []string
	for _, job := range l.Jobs() {
		got = append(got, fmt.Sprint(job.State, job.Runs))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		l.t.Errorf("jobs (-want +got):\n%s", diff)
	}
}

func TestOnlyAJobThatDelaysNobodyIsBackfilled(t *testing.T) {
	l := newLab(t)
	l.submit(Submission{Nodes: 2, Length: time.Hour, Limit: 2 * time.Hour}, Submission{Nodes: 3, Length: time.Hour},
		Submission{Limit: 3 * time.Hour}, Submission{Limit: time.Minute})
	l.expect("running[[a b]]", "pending[]", "pending[]", "running[[c]]")
	l.time = l.time.Add(2 * time.Hour)
	l.expect("completed[[a b]]", "completed[[a b c]]", "running[[a]]", "timeout[[c]]")
}

func TestAClosedNodeFinishesItsJobAndTakesNoOther(t *testing.T) {
	l := newLab(t)
	l.submit(Submission{GPUsPerNode: 1, Length: time.Hour})
	l.orders.Roster[0].Close = wire.Closure{Order: 2, Reason: "rollout"}
	if view := l.pass(); view.Acks["a"] != (wire.Ack{Order: 2, InstanceID: "a"}) || view.Workers["a"].State != "mixed" || view.Workers["a"].Problem != "" {
		t.Errorf("got %+v", view)
	}
	l.submit(Submission{On: []string{"a"}, GPUsPerNode: 1})
	l.time = l.time.Add(time.Hour)
	if view := l.pass(); !view.Acks["a"].Empty || !view.Workers["a"].IdleSince.Equal(l.time) {
		t.Errorf("got %+v", view)
	}
	l.orders.Roster[0].InstanceID, l.agents["a"] = "new", head.Status{InstanceID: "new", Ready: true, Boot: "first"}
	l.pass()
	l.expect("completed[[a]]", "pending[]")
	l.orders.Roster[0].Close = wire.Closure{}
	l.pass()
	l.expect("completed[[a]]", "running[[new]]")
}

func TestJobsLeaveAMachineThatIsLostOrEvictedButNotOneOffTheRoster(t *testing.T) {
	l := newLab(t)
	l.submit(Submission{}, Submission{NoRequeue: true}, Submission{})
	l.Lose("a")
	l.orders.Roster[1].Close = wire.Closure{Order: 2, Evict: true}
	l.orders.Roster[2] = l.orders.Roster[3]
	l.pass()
	l.expect("pending[[a]]", "cancelled[[b]]", "running[[c]]")
	l.agents["a"] = head.Status{InstanceID: "a", Ready: true, Boot: "second"}
	l.pass()
	l.expect("running[[a] [a]]", "cancelled[[b]]", "running[[c]]")
}

func TestTheHeadStopsOnlyWhenEmptyAndOnlyForAWhile(t *testing.T) {
	l := newLab(t)
	l.submit(Submission{From: "head", Length: time.Minute}, Submission{From: "login"})
	l.orders.Roster[3].Close, l.orders.Roster[4].Close = wire.Closure{Order: 2}, wire.Closure{Order: 2, Final: true}
	for _, want := range []struct {
		after time.Duration
		ack   wire.Ack
	}{{0, wire.Ack{}}, {time.Minute, wire.Ack{Empty: true, Stopped: true}}, {wire.HeadPause, wire.Ack{Empty: true, Lapsed: true}}} {
		l.time, want.ack.Order, want.ack.InstanceID = l.time.Add(want.after), 2, "head"
		if acks := l.pass().Acks; acks["head"] != want.ack || acks["login"].Empty {
			t.Errorf("after %s the acks are %+v", want.after, acks)
		}
	}
	l.Lose("login")
	l.expect("completed[[a]]", "cancelled[[b]]")
}

func TestATaskIsDoneOnceAndKeepsAPersonsReason(t *testing.T) {
	l := newLab(t)
	l.submit(Submission{}, Submission{})
	l.SetFaults(Faults{Reject: "no"})
	if err := errors.Join(l.Drain("a", "fan"), l.Converge(t.Context(), &l.orders, l.agents)); !errors.Is(err, head.ErrRejected) {
		t.Errorf("got %v", err)
	}
	l.orders.Tasks = []wire.Task{
		{ID: "x", Verb: wire.TaskEvict, Nodes: []string{"a", "c"}, Reason: "ada"}, {ID: "y", Verb: wire.TaskCancel, Jobs: []string{"2", "9"}},
	}
	view := l.pass()
	if view.Workers["a"].Reason != "fan" || !view.Workers["c"].Cordoned || view.Tasks[0].Error != "" || !strings.Contains(view.Tasks[1].Error, `"9"`) {
		t.Errorf("got %+v", view)
	}
	l.expect("running[[a] [b]]", "cancelled[[b]]")
	if err := l.Drain("c", ""); err != nil || l.pass().Workers["c"].Cordoned {
		t.Errorf("the task was done again, or %v", err)
	}
}

func TestAFaultySchedulerAcknowledgesNothing(t *testing.T) {
	l := newLab(t)
	l.orders.Roster[0].Close = wire.Closure{Order: 2}
	l.pass()
	for _, faults := range []Faults{{Unreadable: "timed out"}, {Omit: []string{"a"}}} {
		l.SetFaults(faults)
		if view := l.pass(); len(view.Acks) > 0 || view.Workers["a"].State != "" {
			t.Errorf("with %+v, got %+v", faults, view)
		}
	}
}

func TestDemandPacksSmallJobsAndSkipsImpossibleOnes(t *testing.T) {
	l := newLab(t)
	l.submit(Submission{Nodes: 3}, Submission{Nodes: 2}, Submission{GPUsPerNode: 4}, Submission{GPUsPerNode: 4},
		Submission{Nodes: 9}, Submission{Feature: "fast"})
	if got := l.pass().Demand["gpu"]; got != 3 {
		t.Errorf("the demand is %d", got)
	}
}

func TestARemovedPartitionClosesUntilItIsEmpty(t *testing.T) {
	l := newLab(t)
	l.submit(Submission{Length: time.Hour})
	l.orders.Partitions = nil
	if got := l.pass().Partitions; len(got) != 1 || !got[0].Closing {
		t.Errorf("got %+v", got)
	}
	if _, err := l.Submit(Submission{Partition: "main"}); err == nil {
		t.Error("it took a job")
	}
	if l.time = l.time.Add(time.Hour); len(l.pass().Partitions) > 0 {
		t.Error("it stayed")
	}
}
