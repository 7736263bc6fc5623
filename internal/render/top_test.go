package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// series takes a negative value for no reading.
func series(measure wire.Measure, node string, gpu *int, values ...float64) wire.Series {
	s := wire.Series{Measure: measure, Node: node, GPU: gpu, Values: make([]*float64, len(values))}
	for i := range values {
		if values[i] >= 0 {
			s.Values[i] = &values[i]
		}
	}
	return s
}

func chart(all ...wire.Series) query.Table {
	return query.Tabulate(wire.Chart{Start: noon.Add(-10 * time.Minute), StepSeconds: 300, Series: all})
}

func TestTopOfAThousandNodesFitsAScreen(t *testing.T) {
	whole := chart(series(wire.GPUUtilization, "", nil, 0, 50, 100), series(wire.GPUPower, "", nil, 800, 5.2e6, -1), series(wire.NetworkReceive, "", nil, 0, -1, 3.5e9))
	whole.Warnings = []string{"GPUHot fires on lab-gpu-0007"}
	all := []wire.Series{series(wire.NodeCPU, "lab-cpu-001", nil, 1, 2, 3)}
	for n := 1; n <= 1000; n++ {
		name, used := fmt.Sprintf("lab-gpu-%04d", n), 95.0
		if special, found := map[int]float64{400: 0, 500: 40, 600: -1}[n]; found {
			used = special
		}
		all = append(all, series(wire.GPUUtilization, name, nil, used, used, used), series(wire.GPUTemperature, name, nil, 60, float64(60+n%8*(8/n)), 61))
	}
	parts := chart(all...)
	parts.Warnings = whole.Warnings
	golden(t, "top.txt", func(p Printer) {
		p.Top("Cluster lab", whole, parts, Selection{Limit: 4})
		p.parts(parts, Selection{Order: ByHottest, Limit: 1})
		p.parts(parts, Selection{Order: ByName, Limit: 2})
		p.Top("Node lab-gpu-001", chart(series(wire.GPUUtilization, "", nil, -1, -1, -1)), chart(), Selection{})
	})
}

func TestTopNamesTheWindowThatItsStepsCover(t *testing.T) {
	whole := chart(series(wire.GPUUtilization, "", nil, 0, 50, 100))
	whole.StepSeconds = 304
	for window, want := range map[wire.Window]string{"15m": "15m", "1h": "15m 12s", "": "15m 12s"} {
		var text strings.Builder
		Printer{Out: &text}.Top("Job 7", whole, chart(), Selection{Window: window})
		if !strings.HasPrefix(text.String(), "Job 7: "+want+" ending ") {
			t.Errorf("window %q gives:\n%s", window, &text)
		}
	}
}

func TestAJobIsShownInEachOfItsStates(t *testing.T) {
	pending := plan.JobStatus{ID: "7", Name: "llama\n::error::x", User: "ada", Partition: "main", State: "pending", Reason: "Resources", NodeCount: 3, GPUs: 10, Submitted: noon}
	running := pending
	running.State, running.Reason, running.Started, running.Nodes = "running", "", noon.Add(90*time.Second), []string{"n-001", "n-002", "n-003"}
	running.Devices = map[string][]int{"n-001": {0, 1, 2, 3}, "n-002": {0, 1, 2, 3}, "n-003": {2, 5}}
	finished := running
	finished.State, finished.ExitCode, finished.End, finished.Devices = "failed", new(3), noon.Add(50*time.Hour), nil
	gpus := chart(series(wire.GPUUtilization, "n-001", new(0), 90, 95, 100), series(wire.GPUPower, "n-001", new(0), 600, 650, 700), series(wire.NodeCPU, "n-001", nil, 1, 1, 1))
	gpus.Row("n-001", new(1))
	golden(t, "job.txt", func(p Printer) {
		p.Job("lab", JobDetail{Job: pending, QueueSeconds: new(int64(45))})
		p.Job("lab", JobDetail{Job: running, QueueSeconds: new(int64(90)), RunSeconds: new(int64(7200)), Metrics: &gpus})
		p.Job("lab", JobDetail{Job: finished, RunSeconds: new(int64(179910)), MetricsUnknown: "it runs no Prometheus"})
	})
}

func TestUsageNeverTakesTheUnknownForFreeOrBusy(t *testing.T) {
	c := schema.Cluster{
		Pools:        map[string]schema.Pool{"train": {MachineType: "big"}, "odd": {MachineType: "unlisted"}},
		MachineTypes: map[string]schema.MachineType{"big": {GPUs: 8}, "unlisted": {GPUs: 4}},
	}
	prices := cost.Book{Own: schema.Prices{AsOf: "2026-11-01", Machines: map[string]map[string]float64{"big": {schema.ModelOnDemand: 80}}}}
	week := wire.Usage{Start: noon.AddDate(0, 0, -7), End: noon, CoveredSeconds: 7 * 24 * 3600}
	rows := []wire.UsageRow{
		{User: "ada", Partition: "main", Pool: "train", GPUHours: 1000, IdleGPUHours: 250},
		{User: "bob", Partition: "main", Pool: "train", GPUHours: 800},
		{User: "bob", Partition: "main", Pool: "odd", GPUHours: 400, IdleGPUHours: 12},
		{User: "cy", Partition: "old", Pool: "gone", GPUHours: 2, UnreadGPUHours: 2},
	}
	golden(t, "usage.txt", func(p Printer) {
		p.Usage("lab", week, prices.Attribute(c, rows))
		week.CoveredSeconds = 3600
		p.Usage("lab", week, prices.Attribute(c, rows[:2]))
		p.Usage("lab", week, prices.Attribute(c, nil))
		week.CoveredSeconds = 0
		p.Usage("lab", week, prices.Attribute(c, nil))
	})
}
