package hollow

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/wire"
)

var _ machine.Runner = (*Runner)(nil)

type cluster struct {
	agenttest.Mailbox
	testing.TB
	runner *Runner
	orders wire.Orders
}

// boot starts a head, with ID 0, and workers with IDs from 1.
func (c *cluster) boot(t testing.TB, workers int) {
	c.TB, c.runner, c.orders = t, New(), agenttest.Orders()
	c.runner.Interval = 10 * time.Millisecond
	t.Cleanup(func() { c.runner.Close() })
	for n := range workers + 1 {
		member := wire.Member{
			Name: fmt.Sprintf("lab-gpu-%03d", n), InstanceID: fmt.Sprint(n), Address: fmt.Sprintf("10.0.%d.%d", n/250, n%250+2),
			Role: wire.RoleWorker, Pool: "gpu", MachineType: "big",
		}
		if n == 0 {
			member.Name, member.Role, member.Pool = "lab-head", wire.RoleHead, ""
		}
		c.orders.Roster = append(c.orders.Roster, member)
		c.start(member, "net")
	}
}

func (c *cluster) start(member wire.Member, network string) {
	spec := machine.Spec{ID: member.InstanceID, Name: member.Name, Network: network, GPUs: c.orders.Hardware[member.MachineType].GPUs, Metadata: map[string]string{
		wire.MetaCluster: "lab", wire.MetaRole: string(member.Role), wire.MetaMailbox: agenttest.Bucket,
	}}
	if member.Role == wire.RoleHead {
		spec.API, spec.Disks = c.API(spec), map[string]string{wire.StateDevice: "state"}
	}
	if err := c.runner.Start(spec); err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) apply() wire.Report {
	c.Send(&c.orders)
	return c.Await(c, "convergence", func(r wire.Report) bool { return agenttest.Converged(r, &c.orders) })
}

func TestMembersAreReadyWhileTheirMachinesRun(t *testing.T) {
	var c cluster
	c.boot(t, 2)
	report := c.apply()
	if n := agenttest.Node(report, "lab-gpu-001"); report.Scheduler != "simulated" || n.State != "idle" || n.GPUs != 8 || len(report.Partitions) != 1 {
		t.Errorf("got %+v", report)
	}
	if err := c.runner.Stop("1"); err != nil {
		t.Fatal(err)
	}
	c.Await(t, "the stopped machine to be down", func(r wire.Report) bool {
		n := agenttest.Node(r, "lab-gpu-001")
		return !n.Ready && n.State == "down" && n.InstanceID == "1"
	})

	replacement := &c.orders.Roster[0]
	replacement.InstanceID = "9"
	c.start(*replacement, "another net")
	c.Send(&c.orders)
	report = c.Await(t, "the orders", func(r wire.Report) bool { return r.Generation == c.orders.Generation })
	if n := agenttest.Node(report, "lab-gpu-001"); n.Ready || n.InstanceID != "" {
		t.Errorf("a machine on another network enrolled: %+v", n)
	}
	replacement.InstanceID = "10"
	c.start(*replacement, "net")
	c.apply()
}

func TestHeadNeedsAccessToItsBucket(t *testing.T) {
	var c cluster
	c.Denied.Store(true)
	c.boot(t, 1)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if console, _ := c.runner.Console("0"); strings.Contains(string(console), "403") {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("the console shows no refusal: %s", console)
		}
	}
	if report := c.Report(); report.Version != 0 {
		t.Errorf("the head reported without access: %+v", report)
	}
	c.Denied.Store(false)
	c.apply()
}

func TestNothingRunsOnAHollowMachine(t *testing.T) {
	var c cluster
	c.boot(t, 1)
	if _, err := c.runner.Dial(t.Context(), "1", 22); err == nil || !strings.Contains(err.Error(), "run nothing") {
		t.Errorf("got %v", err)
	}
	c.runner.Close()
	if err := c.runner.Start(machine.Spec{ID: "5"}); err == nil {
		t.Error("a closed runner started a machine")
	}
}

// BenchmarkOrdersToReport measures from new orders until the report shows them
// in effect on every machine.
func BenchmarkOrdersToReport(b *testing.B) {
	for _, workers := range []int{2, 1000, 10000} {
		b.Run(fmt.Sprint(workers), func(b *testing.B) {
			var c cluster
			c.boot(b, workers)
			c.apply()
			for b.Loop() {
				c.apply()
			}
		})
	}
}
