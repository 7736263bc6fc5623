package hollow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/hardware"
	"github.com/muster-hpc/muster/internal/wire"
)

// idleJob is the name of a job that holds its GPUs and leaves them idle.
const idleJob = "idle"

const simulatedSeries = "these machines are hollow: the GPUs' series are worked out from the jobs, and nothing else is measured"

// A gauge says how a sample gives a measure, and how several GPUs' values become one.
type gauge struct {
	of   func(hardware.Model, hardware.Sample) float64
	join func([]float64) float64
}

func total(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum
}

func mean(values []float64) float64 { return total(values) / float64(len(values)) }

func gauges() map[wire.Measure]gauge {
	type (
		model  = hardware.Model
		sample = hardware.Sample
	)
	highest := slices.Max[[]float64]
	return map[wire.Measure]gauge{
		wire.GPUUtilization:       {func(_ model, s sample) float64 { return s.Percent }, mean},
		wire.GPUMemory:            {func(m model, s sample) float64 { return 100 * s.UsedMiB / m.MemoryMiB }, mean},
		wire.GPUTemperature:       {func(_ model, s sample) float64 { return s.Celsius }, highest},
		wire.GPUMemoryTemperature: {func(_ model, s sample) float64 { return s.MemoryCelsius }, highest},
		wire.GPUPower:             {func(_ model, s sample) float64 { return s.Watts }, total},
		wire.GPUClock:             {func(_ model, s sample) float64 { return s.ClockMHz }, mean},
		wire.GPUMemoryClock:       {func(m model, _ sample) float64 { return m.MemoryMHz }, mean},
		wire.PCIeTransmit:         {func(_ model, s sample) float64 { return s.PCIeOut }, total},
		wire.PCIeReceive:          {func(_ model, s sample) float64 { return s.PCIeIn }, total},
		wire.NVLinkTransmit:       {func(_ model, s sample) float64 { return s.NVLink }, total},
		wire.NVLinkReceive:        {func(_ model, s sample) float64 { return s.NVLink }, total},
	}
}

// A hold is the time for which a job's last run had its GPUs.
type hold struct {
	from, to time.Time
	load     hardware.Load
}

func holdOf(job simulated.Job, now time.Time) hold {
	h := hold{from: job.Started, to: now, load: hardware.Load{Held: true, Percent: hardware.UsualPercent}}
	if job.Ended() {
		h.to = job.End
	}
	if job.Name == idleJob {
		h.load.Percent = 0
	}
	return h
}

// A device is one GPU of a node.
type device struct {
	node  string
	index int
}

// A subject is what one series of each measure stands for.
type subject struct {
	node    string
	gpu     *int
	devices []device
}

// Series implements answer.Metrics.
func (s *source) Series(_ context.Context, q wire.SeriesQuery) (wire.Chart, error) {
	now, workers := time.Now().UTC(), s.agents.workers()
	if _, rostered := s.agents.member(q.Node); q.Node != "" && !rostered {
		return wire.Chart{}, fmt.Errorf("the cluster has no machine %s", q.Node)
	}
	period, holds, held := hold{from: s.state.founded, to: now}, map[device][]hold{}, map[string][]int{}
	for _, job := range s.state.Jobs() {
		if job.Started.IsZero() || q.Job != "" && job.ID != q.Job {
			continue
		}
		for node, indexes := range job.Held {
			for _, index := range indexes {
				holds[device{node, index}] = append(holds[device{node, index}], holdOf(job, now))
			}
		}
		if q.Job != "" {
			period, held = holdOf(job, now), job.Held
		}
	}
	if earliest := period.to.Add(-q.Window.Duration()); q.Window != "" && earliest.After(period.from) {
		period.from = earliest
	}
	chart := wire.Chart{Series: []wire.Series{}, Warnings: []string{simulatedSeries}}
	var subjects []subject
	for _, node := range slices.Sorted(maps.Keys(workers)) {
		for index := range workers[node].gpus {
			if cmp.Or(q.Node, node) != node || len(q.Nodes) > 0 && !slices.Contains(q.Nodes, node) || q.Job != "" && !slices.Contains(held[node], index) {
				continue
			}
			next := map[wire.Split]subject{wire.ByNode: {node: node}, wire.ByGPU: {node: node, gpu: &index}}[q.By]
			if len(subjects) == 0 || next.gpu != nil || subjects[len(subjects)-1].node != next.node {
				subjects = append(subjects, next)
			}
			last := &subjects[len(subjects)-1]
			last.devices = append(last.devices, device{node, index})
		}
	}
	measures := slices.DeleteFunc(q.Wanted(), func(m wire.Measure) bool { return !m.OfGPU() })
	if len(subjects) == 0 || len(measures) == 0 {
		return chart, nil
	}
	chart.Cut, subjects = len(subjects) > wire.MaxSubjects, subjects[:min(len(subjects), wire.MaxSubjects)]
	points := min(cmp.Or(q.Points, wire.MaxPoints), wire.MaxPoints, wire.MaxValues/len(subjects)/len(measures))
	step := (period.to.Sub(period.from) / time.Duration(points)).Truncate(time.Second) + time.Second
	points = int(period.to.Sub(period.from)/step) + 1
	chart.Start, chart.StepSeconds = period.to.Add(-time.Duration(points-1)*step), int(step.Seconds())

	all := gauges()
	chart.Series = make([]wire.Series, len(measures)*len(subjects))
	for i, of := range subjects {
		for point := range points {
			at, values := chart.Start.Add(time.Duration(point)*step), make([][]float64, len(measures))
			for _, d := range of.devices {
				model := workers[d.node].model
				sample := model.Sample(fmt.Sprint(d), loadAt(holds[d], at), at)
				for m, measure := range measures {
					values[m] = append(values[m], all[measure].of(model, sample))
				}
			}
			for m, measure := range measures {
				series := &chart.Series[m*len(subjects)+i]
				*series = wire.Series{Measure: measure, Node: of.node, GPU: of.gpu, Values: append(series.Values, new(all[measure].join(values[m])))}
			}
		}
	}
	return chart, nil
}

func loadAt(holds []hold, at time.Time) hardware.Load {
	for _, h := range holds {
		if !at.Before(h.from) && !at.After(h.to) {
			return h.load
		}
	}
	return hardware.Load{}
}

// Usage implements answer.Metrics.
func (s *source) Usage(_ context.Context, q wire.UsageQuery) (wire.Usage, error) {
	now, workers := time.Now().UTC(), s.agents.workers()
	usage := wire.Usage{End: cmp.Or(q.End, now), Rows: []wire.UsageRow{}}
	usage.Start = usage.End.Add(-time.Duration(q.Seconds) * time.Second)
	within := func(h hold) time.Duration {
		return max(min(h.to.Sub(usage.Start), usage.End.Sub(usage.Start))-max(h.from.Sub(usage.Start), 0), 0)
	}
	usage.CoveredSeconds = int64(within(hold{from: s.state.founded, to: now}).Seconds())
	rows := map[string]wire.UsageRow{}
	for _, job := range s.state.Jobs() {
		h := holdOf(job, now)
		for node, indexes := range job.Held {
			hours := within(h).Hours() * float64(len(indexes))
			if job.Started.IsZero() || hours == 0 {
				continue
			}
			key := strings.Join([]string{job.User, job.Partition, workers[node].pool}, "\n")
			row := cmp.Or(rows[key], wire.UsageRow{User: job.User, Partition: job.Partition, Pool: workers[node].pool})
			if row.GPUHours += hours; h.load.Percent < wire.IdlePercent {
				row.IdleGPUHours += hours
			}
			rows[key] = row
		}
	}
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		usage.Rows = append(usage.Rows, rows[key])
	}
	slices.SortStableFunc(usage.Rows, func(a, b wire.UsageRow) int { return cmp.Compare(b.GPUHours, a.GPUHours) })
	usage.Cut, usage.Rows = len(usage.Rows) > wire.MaxUsageRows, usage.Rows[:min(len(usage.Rows), wire.MaxUsageRows)]
	return usage, nil
}
