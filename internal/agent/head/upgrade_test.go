package head_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

var nextAgent = strings.Repeat("b", 64)

// laterOrders are of a format in which the roster has another shape.
func laterOrders(version int, cluster, agent string) []byte {
	return fmt.Appendf(nil, `{"version": %d, "generation": 9, "cluster": %q, "agents": {"amd64": %q}, "roster": {"lab-head": 1}}`, version, cluster, agent)
}

func TestOrdersThatCannotBeUsedStillBringTheirAgent(t *testing.T) {
	own := strings.Repeat("a", 64)
	for name, tc := range map[string]struct {
		orders []byte
		want   string
	}{
		"a newer format":    {laterOrders(2, "lab", nextAgent), nextAgent},
		"an unknown shape":  {laterOrders(1, "lab", nextAgent), nextAgent},
		"an unknown value":  {fmt.Appendf(nil, `{"version": 1, "generation": 9, "cluster": "lab", "agents": {"amd64": %q}, "groups": {"a b": 1}}`, nextAgent), nextAgent},
		"another cluster's": {laterOrders(2, "other", nextAgent), own},
		"no checksum":       {laterOrders(2, "lab", "../../bin/sh"), own},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld()
				w.orders.Agents, w.orders.Roster[1].Close = map[string]string{"amd64": own}, wire.Closure{Order: 1, Reason: "rollout"}
				w.Send(&w.orders)
				w.run(t)
				w.settle()
				w.Write(wire.OrdersKey, tc.orders)
				wantProblem(t, w.settle(), 1, 9, "cannot use these orders", true)
				w.set(func() {
					if got := w.assigned; got.Agents["amd64"] != tc.want || got.Generation != 1 || len(got.Roster) != 2 || got.Roster[0].Close.Order != 1 {
						t.Errorf("the machines were assigned %+v", got)
					}
				})
			})
		})
	}
}

func TestAHeadThatHasOnlyNewerFormatsUpgradesItself(t *testing.T) {
	for name, tc := range map[string]struct {
		open error
		want string
	}{
		"newer orders":       {nil, nextAgent},
		"a newer state disk": {wire.ErrNewer, nextAgent},
		// An upgrade would interrupt the next attempt, which may be formatting the disk.
		"a disk that is not ready": {context.DeadlineExceeded, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, offered := newWorld(), ""
				w.Write(wire.OrdersKey, laterOrders(2, "lab", nextAgent))
				go head.Run(t.Context(), head.Config{
					Cluster: "lab", Mailbox: &w.Mailbox, Interval: time.Second, Resync: time.Second, Log: slog.New(slog.DiscardHandler),
					Open: func(context.Context) (head.Scheduler, head.Agents, error) { return w, w, tc.open },
					Upgrade: func(_ context.Context, agents map[string]string) error {
						w.set(func() { offered = agents["amd64"] })
						return nil
					},
				})
				w.settle()
				w.set(func() {
					if offered != tc.want || w.assigned != nil {
						t.Errorf("it was offered agent %q, and assigned %+v", offered, w.assigned)
					}
				})
			})
		})
	}
}
