package head_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// A world is a scheduler, agents and a mailbox that a test steers.
type world struct {
	agenttest.Mailbox
	orders wire.Orders

	mu                               sync.Mutex
	openErr, convergeErr, observeErr error
	mailboxErr                       error
	hang                             bool
	selfProblem                      string
	assigned                         *wire.Orders
	kept                             []byte
	writes                           []time.Time
}

func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) Converge(ctx context.Context, _ *wire.Orders, _ map[string]head.Status) error {
	w.mu.Lock()
	hang, err := w.hang, w.convergeErr
	w.mu.Unlock()
	if hang {
		<-ctx.Done()
	}
	return err
}

func (w *world) Observe(context.Context) (head.View, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return head.View{
		Name:    "fake",
		Workers: map[string]head.Worker{"lab-gpu-001": {InstanceID: "2", State: "mixed"}},
		Jobs:    []wire.Job{{ID: "1"}},
	}, w.observeErr
}

func (w *world) Assign(orders *wire.Orders) { w.set(func() { w.assigned = orders }) }

// aside is a problem that leaves the head ready, and up to date.
const aside = "the controller prolog of job 1 failed"

func (w *world) Statuses() map[string]head.Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	statuses := map[string]head.Status{}
	if w.assigned != nil {
		for _, m := range w.assigned.Roster {
			statuses[m.Name] = head.Status{InstanceID: m.InstanceID, Generation: w.assigned.Generation, Ready: true}
		}
	}
	if self := statuses["lab-head"]; w.selfProblem == aside {
		self.Problem = aside
		statuses["lab-head"] = self
	} else if w.selfProblem != "" {
		statuses["lab-head"] = head.Status{InstanceID: "1", Problem: w.selfProblem}
	}
	return statuses
}

func (w *world) Load() (kept []byte, err error) {
	w.set(func() { kept = w.kept })
	return kept, nil
}

func (w *world) Save(orders []byte) error {
	w.set(func() { w.kept = orders })
	return nil
}

// headSide is the mailbox as the head reaches it.
type headSide struct {
	objects.Store
	w *world
}

func (s headSide) Get(ctx context.Context, key string) (object objects.Object, err error) {
	if s.w.set(func() { err = s.w.mailboxErr }); err != nil {
		return object, err
	}
	return s.Store.Get(ctx, key)
}

func (s headSide) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	next, err := s.Store.Put(ctx, key, data, version)
	if err == nil {
		s.w.set(func() { s.w.writes = append(s.w.writes, time.Now()) })
	}
	return next, err
}

func newWorld() *world {
	w := &world{orders: agenttest.Orders()}
	w.orders.Roster = []wire.Member{
		{Name: "lab-head", InstanceID: "1", Address: "10.0.0.2", Role: wire.RoleHead},
		{Name: "lab-gpu-001", InstanceID: "2", Address: "10.0.0.3", Role: wire.RoleWorker, Pool: "gpu"},
	}
	return w
}

func (w *world) run(t *testing.T) {
	go head.Run(t.Context(), head.Config{
		Cluster: "lab", Name: "lab-head", InstanceID: "1", Mailbox: headSide{&w.Mailbox, w}, Keep: w,
		Open: func(context.Context) (_ head.Scheduler, _ head.Agents, err error) {
			w.set(func() { err = w.openErr })
			return w, w, err
		},
		Interval: time.Second, Resync: time.Second, Log: slog.New(slog.DiscardHandler),
	})
}

// settle lets a few seconds of the fake clock pass.
func (w *world) settle() wire.Report {
	time.Sleep(4 * time.Second)
	return w.Report()
}

func wantProblem(t *testing.T, report wire.Report, done, of int64, words string, rejected bool) {
	t.Helper()
	if p := report.Problem; report.Generation != done || p == nil || p.Generation != of || p.Rejected != rejected || !strings.Contains(p.Message, words) {
		t.Fatalf("generation %d with problem %+v; want %d, and %q of generation %d, rejected %v", report.Generation, p, done, words, of, rejected)
	}
}

func (w *world) wantConverged(t *testing.T) {
	t.Helper()
	if report := w.settle(); !agenttest.Converged(report, &w.orders) {
		t.Fatalf("not converged: %+v, problem %+v", report, report.Problem)
	}
}

func TestHeadSaysWhatItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.openErr, w.selfProblem = errors.New("no disk yet"), "installing slurmctld"
		w.Write(wire.ReportKey, []byte("left by an earlier head"))
		w.run(t)
		wantProblem(t, w.settle(), 0, 0, "no disk yet", false)
		w.set(func() { w.openErr = nil })
		wantProblem(t, w.settle(), 0, 0, "first orders", false)
		w.Send(&w.orders)
		wantProblem(t, w.settle(), 0, 1, "installing slurmctld", false)
		w.set(func() { w.selfProblem = "" })
		w.wantConverged(t)
		w.set(func() { w.selfProblem = aside })
		if report := w.settle(); report.Problem != nil || agenttest.Node(report, "lab-head").Problem != aside {
			t.Errorf("want the problem on the head's node alone, got %+v and %+v", report.Problem, report.Nodes)
		}
	})
}

func TestAHeadThatCannotOpenItsStateStillSaysThatItWorked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.openErr = errors.New("no disk")
		w.Write(wire.ReportKey, []byte(`{"version": 1, "worked": true}`))
		w.run(t)
		time.Sleep(time.Minute)
		if report := w.settle(); !report.Worked || report.Starting || report.InstanceID != "1" {
			t.Errorf("got %+v", report)
		}
	})
}

func TestHungSchedulerStopsNeitherOrdersNorHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.Send(&w.orders)
		w.run(t)
		w.wantConverged(t)
		w.set(func() { w.hang = true })
		for range 20 {
			time.Sleep(300 * time.Millisecond)
			w.Send(&w.orders)
		}
		time.Sleep(5 * time.Minute)
		report := w.Report()
		wantProblem(t, report, 1, 21, "configuring", false)
		if n := agenttest.Node(report, "lab-gpu-001"); n.Generation != 21 || n.Ready || report.Unknown == "" || len(report.Jobs) > 0 {
			t.Errorf("want new orders on the node and no stale reading, got %+v", report)
		}
		w.set(func() {
			for i, at := range append(w.writes, time.Now().Add(time.Second))[1:] {
				if gap := at.Sub(w.writes[i]); gap < time.Second || gap > wire.Heartbeat {
					t.Errorf("%v passed between two reports", gap)
				}
			}
		})
	})
}

func TestFailedReadIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.observeErr = errors.New("timed out")
		w.Send(&w.orders)
		w.run(t)
		report := w.settle()
		if n := agenttest.Node(report, "lab-gpu-001"); report.Unknown != "timed out" || n.State != "unknown" || n.Ready || report.Scheduler != "fake" {
			t.Errorf("got %+v", report)
		}
	})
}

func TestReplacementDoesNotInheritItsNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.orders.Roster[1].InstanceID = "3"
		w.Send(&w.orders)
		w.run(t)
		if n := agenttest.Node(w.settle(), "lab-gpu-001"); n.Ready || n.Problem == "" {
			t.Errorf("the scheduler has only the old machine, yet %+v", n)
		}
	})
}

func TestRejectionLastsUntilOtherOrders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		w.Send(&w.orders)
		w.run(t)
		w.wantConverged(t)
		w.Write(wire.OrdersKey, []byte(`{"version": 2, "generation": 9}`))
		wantProblem(t, w.settle(), 1, 9, "newer muster", true)
		w.set(func() { w.convergeErr = fmt.Errorf("%w: bad key", head.ErrRejected) })
		w.Send(&w.orders)
		wantProblem(t, w.settle(), 1, 2, "bad key", true)
		w.set(func() { w.convergeErr = nil })
		w.Send(&w.orders)
		w.wantConverged(t)
	})
}

func TestKeptOrdersServeWhileTheMailboxIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before, w := newWorld(), newWorld()
		before.Send(&before.orders)
		before.run(t)
		before.wantConverged(t)
		w.kept, _ = before.Load()
		w.orders, w.mailboxErr = before.orders, errors.New("outage")
		w.run(t)
		w.wantConverged(t)
	})
}

func TestTextThatCouldEscapeIsRefused(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIM4Iew5AXQK8vrVkD9OiTS2Di31NVkagO+llFvEgIEH1"
	user := func(name string, u wire.User) func(*wire.Orders) { return func(o *wire.Orders) { o.Users[name] = u } }
	mount := func(dir, source string) func(*wire.Orders) {
		return func(o *wire.Orders) { o.Mounts[dir] = wire.Mount{Source: source} }
	}
	partition := func(name string, groups ...string) func(*wire.Orders) {
		return func(o *wire.Orders) { o.Partitions[name] = wire.Partition{AllowGroups: groups} }
	}
	for name, spoil := range map[string]func(*wire.Orders){
		"another cluster":     func(o *wire.Orders) { o.Cluster = "other" },
		"agent path":          func(o *wire.Orders) { o.Agents = map[string]string{"amd64": "../x"} },
		"machine path":        func(o *wire.Orders) { o.Roster[0].Name = "../x" },
		"machine twice":       func(o *wire.Orders) { o.Roster[0].Name = o.Roster[1].Name },
		"address":             func(o *wire.Orders) { o.Roster[0].Address = "* (rw)" },
		"pool":                func(o *wire.Orders) { o.Pools["a b"] = o.Pools["gpu"] },
		"GPU type":            func(o *wire.Orders) { o.Hardware["x"] = wire.Hardware{CPUs: 1, MemoryMiB: 1, GPUType: "a\nb"} },
		"partition line":      partition("a\nProlog=/x"),
		"partition DEFAULT":   partition("Default"),
		"group meaning all":   partition("a", "all"),
		"user as option":      user("-o", wire.User{UID: 2001}),
		"user as pattern":     user("a*", wire.User{UID: 2001}),
		"UID of root":         user("ada", wire.User{}),
		"unknown group":       user("ada", wire.User{UID: 2001, Groups: []string{"sudo"}}),
		"key with options":    user("ada", wire.User{UID: 2001, SSHKeys: map[string]string{"a": `command="x" ` + key}}),
		"two keys in one":     user("ada", wire.User{UID: 2001, SSHKeys: map[string]string{"a": key + "\n" + key}}),
		"mount above":         mount("/data/../etc", "10.9.0.2:/a"),
		"source as an option": mount("/data", "--bind"),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld()
				w.orders.Users["bob"] = wire.User{UID: 2002, SSHKeys: map[string]string{"a": key + " bob's $(key)\r\n"}}
				w.Send(&w.orders)
				w.run(t)
				w.wantConverged(t)
				spoil(&w.orders)
				w.Send(&w.orders)
				report := w.settle()
				wantProblem(t, report, 1, 2, "cannot use", true)
				if got := agenttest.Node(report, "lab-head").Generation; got != 1 {
					t.Errorf("the agents were given generation %d", got)
				}
			})
		})
	}
}
