package head_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// An obedient scheduler acknowledges at once whatever it is given.
type obedient struct {
	*world
	given *wire.Orders
	// early is set if it was offered a worker before there was a report.
	early bool
}

func (o *obedient) Converge(_ context.Context, orders *wire.Orders, agents map[string]head.Status) error {
	early := agents["lab-gpu-001"].Ready && o.Report().Version == 0
	o.set(func() { o.given, o.early = orders, o.early || early })
	return nil
}

func (o *obedient) Observe(ctx context.Context) (head.View, error) {
	view, err := o.world.Observe(ctx)
	view.Acks = map[string]wire.Ack{}
	for _, m := range o.given.Roster {
		view.Acks[m.Name] = wire.Ack{Order: m.Close.Order, InstanceID: m.InstanceID, Stopped: m.Close.Final}
	}
	for _, task := range o.given.Tasks {
		view.Tasks = append(view.Tasks, wire.TaskResult{ID: task.ID})
	}
	return view, err
}

func obey(ctx context.Context, w *world, instanceID string) *obedient {
	o := &obedient{world: w}
	go head.Run(ctx, head.Config{
		Cluster: "lab", Name: "lab-head", InstanceID: instanceID, Mailbox: headSide{&w.Mailbox, w}, Keep: w,
		Open:     func(context.Context) (head.Scheduler, head.Agents, error) { return o, w, nil },
		Interval: time.Second, Resync: time.Second, Log: slog.New(slog.DiscardHandler),
	})
	return o
}

func TestClosuresAndTasksHoldWhileOrdersAreInvalid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.Send(&w.orders)
		first, stop := context.WithCancel(t.Context())
		obey(first, w, "1")
		w.wantConverged(t)
		w.orders.Roster[0].Close = wire.Closure{Order: 2, Reason: "rollout"}
		w.orders.Tasks = []wire.Task{{ID: "a", Verb: wire.TaskCancel, Jobs: []string{"9_[1-5%2]"}}, {ID: "b", Verb: wire.TaskCancel, Jobs: []string{"--user=ada"}}}
		w.orders.Tasks = append(w.orders.Tasks, w.orders.Tasks[0], wire.Task{ID: "c", Nodes: []string{"ALL"}}, wire.Task{ID: "d", Reason: "x\nNodeName=b"})
		w.orders.Groups["no name"] = 3000
		w.Send(&w.orders)
		results := []wire.TaskResult{
			{ID: "a"}, {ID: "b", Error: `"--user=ada" is no job ID`}, {ID: "c", Error: `"ALL" is no machine name`}, {ID: "d", Error: "the reason is not one short line"},
		}
		check := func(report wire.Report) {
			t.Helper()
			if agenttest.Node(report, "lab-gpu-001").Ack.Order != 2 || !slices.Equal(report.Tasks, results) || report.Generation != 1 {
				t.Fatalf("got %+v", report)
			}
		}
		check(w.settle())
		wantProblem(t, w.Report(), 1, 2, `"no name"`, true)

		stop()
		w.Write(wire.OrdersKey, []byte("unreadable"))
		w.Write(wire.ReportKey, nil)
		obey(t.Context(), w, "1")
		check(w.settle())
	})
}

func TestOnlyAStoppedHeadAcknowledgesWithoutAReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.observeErr = errors.New("timed out")
		w.orders.Roster[0].Close, w.orders.Roster[1].Close = wire.Closure{Order: 1, Final: true}, wire.Closure{Order: 1}
		w.Send(&w.orders)
		obey(t.Context(), w, "1")
		if r := w.settle(); !agenttest.Node(r, "lab-head").Ack.Stopped || agenttest.Node(r, "lab-gpu-001").Ack != (wire.Ack{}) {
			t.Errorf("got %+v", r)
		}
	})
}

func TestANewHeadNeitherObeysNorAnswersTheOldOnesClosure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.orders.Roster[0].Close = wire.Closure{Order: 1, Final: true, Evict: true}
		w.Send(&w.orders)
		o := obey(t.Context(), w, "3")
		ack := agenttest.Node(w.settle(), "lab-head").Ack
		w.set(func() {
			if closure := o.given.Roster[1].Close; closure != (wire.Closure{Order: 1}) || ack != (wire.Ack{}) || o.early {
				t.Errorf("it obeys %+v, answers %+v, and opened a worker before its first report: %v", closure, ack, o.early)
			}
		})
	})
}

func TestTextOfLiveChangesIsChecked(t *testing.T) {
	account := func(a wire.Account) *wire.Accounting {
		return &wire.Accounting{Accounts: map[string]wire.Account{"ml": a}}
	}
	for words, edit := range map[string]func(*wire.Orders){
		"is no feature":    func(o *wire.Orders) { o.Features = map[string][]string{"lab-gpu-001": {"a State=DOWN"}} },
		"zero byte":        func(o *wire.Orders) { o.Scripts.Epilog = "\x7fELF\x00" },
		"is no user name":  func(o *wire.Orders) { o.Accounting = account(wire.Account{Users: []string{"ada,root"}}) },
		"is no QoS name":   func(o *wire.Orders) { o.Accounting = account(wire.Account{QOS: []string{"-i"}}) },
		"its own ancestor": func(o *wire.Orders) { o.Accounting = account(wire.Account{Parent: "ml"}) },
		"has no order":     func(o *wire.Orders) { o.Roster[1].Close.Evict = true },
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld()
			edit(&w.orders)
			w.Send(&w.orders)
			w.run(t)
			wantProblem(t, w.settle(), 0, 1, words, true)
		})
	}
}
