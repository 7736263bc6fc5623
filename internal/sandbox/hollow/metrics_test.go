package hollow

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestSeriesAndUsageFollowTheJobs(t *testing.T) {
	var c cluster
	c.boot(t, 2)
	c.apply()
	state := c.runner.clusters["state"]
	s := &source{agents: &agents{runner: c.runner, orders: &c.orders}, state: state}
	for _, job := range []simulated.Submission{{User: "ada", GPUsPerNode: 2}, {User: "grace", Name: idleJob, GPUsPerNode: 3}} {
		job.On = []string{"lab-gpu-001"}
		if _, err := state.Submit(job); err != nil {
			t.Fatal(err)
		}
	}
	busy := func(q wire.SeriesQuery) (found []bool) {
		t.Helper()
		q.Measures = []wire.Measure{wire.GPUUtilization, wire.NodeCPU}
		chart, err := s.Series(t.Context(), q)
		if err != nil {
			t.Fatal(err)
		}
		for _, series := range chart.Series {
			found = append(found, *series.Values[len(series.Values)-1] > 10)
		}
		return found
	}
	check := func(q wire.SeriesQuery, want ...bool) {
		t.Helper()
		if got := busy(q); !cmp.Equal(got, want) {
			t.Errorf("%+v: the busy series are %v, want %v", q, got, want)
		}
	}
	check(wire.SeriesQuery{Window: "5m", By: wire.ByWhole}, true)
	check(wire.SeriesQuery{Window: "5m", By: wire.ByNode}, true, false)
	check(wire.SeriesQuery{Window: "1h", By: wire.ByGPU, Node: "lab-gpu-001"}, true, true, false, false, false, false, false, false)
	check(wire.SeriesQuery{By: wire.ByGPU, Job: "2"}, false, false, false)
	if err := state.Finish("1"); err != nil {
		t.Fatal(err)
	}
	check(wire.SeriesQuery{By: wire.ByGPU, Job: "1"}, true, true)
	check(wire.SeriesQuery{Window: "5m", By: wire.ByNode}, false, false)

	usage, err := s.Usage(t.Context(), wire.UsageQuery{Seconds: 3600})
	ended := state.Jobs()[0]
	if err != nil || len(usage.Rows) != 2 || usage.CoveredSeconds >= 3600 {
		t.Fatalf("got %+v, %v", usage, err)
	}
	for _, row := range usage.Rows {
		if row.User == "ada" && (row.GPUHours != 2*ended.End.Sub(ended.Started).Hours() || row.IdleGPUHours != 0) || row.User == "grace" && row.IdleGPUHours != row.GPUHours {
			t.Errorf("got %+v", row)
		}
	}
	if earlier, _ := s.Usage(t.Context(), wire.UsageQuery{Seconds: 60, End: state.founded.Add(-time.Second)}); len(earlier.Rows) > 0 {
		t.Errorf("before the cluster there was %+v", earlier)
	}
}
