package hollow

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
)

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) client(name string) *Client {
	server := httptest.NewServer(c.runner)
	c.Cleanup(server.Close)
	return NewClient(server.URL, name)
}

func TestAJobOutlivesTheHeadAndIsRequeuedByAReset(t *testing.T) {
	var c cluster
	c.boot(t, 1)
	before, client := c.apply(), c.client("lab")
	job, err := client.Submit(t.Context(), simulated.Submission{User: "ada"})
	c.must(err)

	worker, self := &c.orders.Roster[0], &c.orders.Roster[1]
	self.Close = wire.Closure{Order: c.orders.Generation + 1, Reason: "rollout", Final: true}
	c.Send(&c.orders)
	c.Await(t, "the scheduler to stop", func(r wire.Report) bool { return agenttest.Node(r, "lab-head").Ack.Stopped })
	c.must(c.runner.Stop("0"))
	self.InstanceID, self.Close = "7", wire.Closure{}
	c.start(*self, "net")
	if report := c.apply(); len(report.Jobs) != 1 || report.Jobs[0].State != "running" || !report.Worked {
		t.Errorf("the new head reports %+v", report)
	}

	c.must(c.runner.Stop("1"))
	c.start(*worker, "net")
	c.Await(t, "the job to run after the reset", func(r wire.Report) bool {
		n := agenttest.Node(r, worker.Name)
		return n.Boot != agenttest.Node(before, worker.Name).Boot && n.State == "allocated"
	})
	c.must(client.Finish(t.Context(), job.ID))
	jobs, err := client.Jobs(t.Context())
	if err != nil || jobs[0].State != "completed" || jobs[0].Requeues != 1 || len(jobs[0].Runs) != 2 || jobs[0].Runs[1][0] != "1" {
		t.Errorf("got %+v, %v", jobs, err)
	}

	asker := query.Client{Mailbox: &c.Mailbox, Interval: 10 * time.Millisecond}
	if finished, err := asker.Finished(t.Context(), wire.JobsQuery{User: "ada", Limit: 5}); err != nil || len(finished.Jobs) != 1 {
		t.Errorf("the finished jobs are %+v, %v", finished, err)
	}
	log, err := asker.Log(t.Context(), wire.LogQuery{Node: "lab-head", Log: wire.LogController, Tail: 10})
	if !slices.ContainsFunc(log.Lines, func(line string) bool { return strings.HasSuffix(line, "job 1 requeued") }) {
		t.Errorf("the log is %q, %v", log.Lines, err)
	}
}

func TestAMachineShortOfGPUsIsNeverReady(t *testing.T) {
	var c cluster
	c.boot(t, 1)
	big := c.orders.Hardware["big"]
	big.GPUs++
	c.orders.Hardware["big"] = big
	c.Send(&c.orders)
	report := c.Await(t, "the orders", func(r wire.Report) bool { return r.Generation == c.orders.Generation })
	if n := agenttest.Node(report, "lab-gpu-001"); n.Ready || !strings.Contains(n.Problem, "8 of its 9 GPUs") {
		t.Errorf("got %+v", n)
	}
}

func TestTheClientsDeedsShowInTheReport(t *testing.T) {
	var c cluster
	c.boot(t, 1)
	c.apply()
	client := c.client("lab")
	c.must(client.Drain(t.Context(), "lab-gpu-001", "fan"))
	c.Await(t, "the drain", func(r wire.Report) bool { return agenttest.Node(r, "lab-gpu-001").Cordoned })
	c.must(client.SetFaults(t.Context(), simulated.Faults{Unreadable: "timed out"}))
	c.Await(t, "the fault", func(r wire.Report) bool { return r.Unknown == "timed out" })
	if err := client.Finish(t.Context(), "4"); err == nil || err.Error() != `finish job 4: there is no job "4"` {
		t.Errorf("got %v", err)
	}
	if _, err := c.client("other").Jobs(t.Context()); err == nil || !strings.Contains(err.Error(), `"other"`) {
		t.Errorf("got %v", err)
	}
}
