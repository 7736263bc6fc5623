package head_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// A ward is a world in which the worker can have a fault.
type ward struct {
	*world
	fault  *wire.Fault
	closed map[string]string
	// looks counts the calls of Statuses.
	looks int
}

func (w *ward) CloseFaulty(_ context.Context, reasons map[string]string) error {
	w.set(func() { w.closed = reasons })
	return nil
}

func (w *ward) Statuses() map[string]head.Status {
	statuses := w.world.Statuses()
	status := statuses["lab-gpu-001"]
	w.set(func() { status.Condition.Fault, w.looks = w.fault, w.looks+1 })
	statuses["lab-gpu-001"] = status
	return statuses
}

// run returns the channel that tells the head of a changed status.
func (w *ward) run(t *testing.T) chan<- struct{} {
	changed := make(chan struct{})
	go head.Run(t.Context(), head.Config{
		Cluster: "lab", Name: "lab-head", InstanceID: "1", Mailbox: headSide{&w.Mailbox, w.world},
		Open:    func(context.Context) (head.Scheduler, head.Agents, error) { return w, w, nil },
		Changed: changed, Interval: time.Second, Resync: time.Second, Log: slog.New(slog.DiscardHandler),
	})
	return changed
}

func TestAStreamOfChangesInALargeClusterIsLookedAtAFewTimesASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &ward{world: newWorld()}
		for n := 2; n <= 2500; n++ {
			w.orders.Roster = append(w.orders.Roster, wire.Member{
				Name: fmt.Sprintf("lab-gpu-%03d", n), InstanceID: fmt.Sprint(n + 1), Address: "10.0.0.4", Role: wire.RoleWorker, Pool: "gpu",
			})
		}
		w.Send(&w.orders)
		changed := w.run(t)
		for range 200 {
			changed <- struct{}{}
			time.Sleep(5 * time.Millisecond)
		}
		w.set(func() {
			if w.assigned == nil || w.looks > 15 {
				t.Errorf("the statuses were read %d times in a second; orders taken: %t", w.looks, w.assigned != nil)
			}
		})
	})
}

func TestAFaultWaitsForNeitherAPassNorTheMailbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &ward{world: newWorld()}
		changed := w.run(t)
		expect := func(want map[string]string) {
			t.Helper()
			synctest.Wait()
			if !maps.Equal(w.closed, want) {
				t.Fatalf("closed %v, want %v", w.closed, want)
			}
		}
		w.Send(&w.orders)
		w.wantConverged(t)
		w.set(func() { w.hang, w.mailboxErr = true, errors.New("away") })
		w.settle()
		w.set(func() { w.fault = &wire.Fault{ID: "f", Reason: "bad"} })
		changed <- struct{}{}
		expect(map[string]string{"lab-gpu-001": "bad"})
		if n := agenttest.Node(w.settle(), "lab-gpu-001"); n.Ready || n.Problem != "bad" || n.Condition.Fault == nil {
			t.Errorf("the node is %+v", n)
		}

		w.orders.Health.ReportOnly = true
		w.Send(&w.orders)
		w.set(func() { w.mailboxErr = nil })
		w.settle()
		expect(nil)
	})
}
