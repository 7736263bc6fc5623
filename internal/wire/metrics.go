package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The kinds of query that Prometheus answers. Neither carries PromQL.
const (
	// QuerySeries takes a SeriesQuery and gives a Chart.
	QuerySeries QueryKind = "series"
	// QueryUsage takes a UsageQuery and gives Usage.
	QueryUsage QueryKind = "usage"
)

// A Measure is one thing that can be charted. Its name ends in its unit.
type Measure string

// The measures of a GPU. Of several GPUs, a temperature is the highest, power
// and traffic are the sum, and the rest are the mean.
const (
	GPUUtilization       Measure = "gpuUtilizationPercent"
	GPUMemory            Measure = "gpuMemoryPercent"
	GPUTemperature       Measure = "gpuTemperatureC"
	GPUMemoryTemperature Measure = "gpuMemoryTemperatureC"
	GPUPower             Measure = "gpuPowerW"
	GPUClock             Measure = "gpuClockMHz"
	GPUMemoryClock       Measure = "gpuMemoryClockMHz"
	PCIeTransmit         Measure = "pcieTransmitBytesPerSecond"
	PCIeReceive          Measure = "pcieReceiveBytesPerSecond"
	NVLinkTransmit       Measure = "nvlinkTransmitBytesPerSecond"
	NVLinkReceive        Measure = "nvlinkReceiveBytesPerSecond"
)

// The measures of a machine. NodeDisk is its fullest local file system. Of several
// machines, that is the highest, traffic is the sum, and the rest are the mean.
const (
	NodeCPU         Measure = "cpuPercent"
	NodeMemory      Measure = "memoryPercent"
	NodeDisk        Measure = "diskPercent"
	NetworkTransmit Measure = "networkTransmitBytesPerSecond"
	NetworkReceive  Measure = "networkReceiveBytesPerSecond"
)

// Measures returns them all, those of a GPU first.
func Measures() []Measure {
	return []Measure{
		GPUUtilization, GPUMemory, GPUTemperature, GPUMemoryTemperature, GPUPower, GPUClock, GPUMemoryClock,
		PCIeTransmit, PCIeReceive, NVLinkTransmit, NVLinkReceive,
		NodeCPU, NodeMemory, NodeDisk, NetworkTransmit, NetworkReceive,
	}
}

// OfGPU reports whether each GPU has a value of its own.
func (m Measure) OfGPU() bool {
	all := Measures()
	return slices.Contains(all[:slices.Index(all, NodeCPU)], m)
}

// A Window is how far back a chart goes.
type Window string

// Windows returns them all, shortest first.
func Windows() []Window { return []Window{"5m", "15m", "1h", "6h", "1d", "7d"} }

// Duration is zero for what is not one of Windows.
func (w Window) Duration() time.Duration {
	return map[Window]time.Duration{
		"5m": 5 * time.Minute, "15m": 15 * time.Minute, "1h": time.Hour, "6h": 6 * time.Hour, "1d": 24 * time.Hour, "7d": 7 * 24 * time.Hour,
	}[w]
}

// A Split says what each series of a chart stands for.
type Split string

// The splits.
const (
	// ByWhole gives one series of each measure. That of a cluster is of its workers.
	ByWhole Split = "whole"
	ByNode  Split = "node"
	// ByGPU needs a node or a job. It gives a machine's measures by node.
	ByGPU Split = "gpu"
)

// The bounds of a chart.
const (
	MaxPoints = 240
	// MaxSubjects is the most nodes or GPUs.
	MaxSubjects = 1024
	// MaxValues is the most points in all series together.
	MaxValues = 100_000
)

// A SeriesQuery asks for a chart of a node, of a job, of a job's part of a node
// or, with neither, of the cluster.
type SeriesQuery struct {
	Node string `json:"node,omitempty"`
	// Nodes, if set, keeps a cluster's chart to those machines.
	Nodes []string `json:"nodes,omitempty"`
	// Job is an ID. A job's chart holds only its own GPUs and nodes, while it had
	// them: it ends when the job did, and starts no earlier than the job.
	Job string `json:"job,omitempty"`
	// Window may be empty for a job, to chart all that is kept of it.
	Window Window `json:"window,omitempty"`
	By     Split  `json:"by"`
	// Measures is empty for all of them.
	Measures []Measure `json:"measures,omitempty"`
	// Points is the most that a series should have, and zero for MaxPoints.
	Points int `json:"points,omitempty"`
}

// Check returns an error unless the query can be answered.
func (q SeriesQuery) Check() error {
	switch {
	case q.Window.Duration() == 0 && (q.Window != "" || q.Job == ""):
		return fmt.Errorf("%q is not a window; choose one of %s", q.Window, oneOf(Windows()))
	case q.By != ByWhole && q.By != ByNode && q.By != ByGPU:
		return fmt.Errorf("a chart cannot be split by %q; choose one of %s", q.By, oneOf([]Split{ByWhole, ByNode, ByGPU}))
	case q.By == ByGPU && q.Node == "" && q.Job == "":
		return errors.New("a whole cluster is not charted GPU by GPU; name a node or a job")
	case q.Points < 0:
		return fmt.Errorf("a chart cannot have %d points; ask for up to %d", q.Points, MaxPoints)
	}
	for _, measure := range q.Measures {
		if !slices.Contains(Measures(), measure) {
			return fmt.Errorf("%q is not a measure; choose from %s", measure, oneOf(Measures()))
		}
	}
	return nil
}

// Wanted returns the measures to chart, once each, in the order of Measures.
func (q SeriesQuery) Wanted() []Measure {
	return slices.DeleteFunc(Measures(), func(m Measure) bool { return len(q.Measures) > 0 && !slices.Contains(q.Measures, m) })
}

func oneOf[T ~string](choices []T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return strings.Join(words, ", ")
}

// A Chart holds series over the same times. It has none when nothing was read.
type Chart struct {
	// Start is the time of each series' first value, which is the mean over the
	// step that ends then.
	Start       time.Time `json:"start,omitzero"`
	StepSeconds int       `json:"stepSeconds,omitempty"`
	// Series is sorted by measure as Measures is, then by node and GPU.
	Series []Series `json:"series"`
	// Devices identifies the GPUs of a chart that is split by them.
	Devices []Device `json:"devices,omitempty"`
	// Cut is set when MaxSubjects left out the last nodes.
	Cut bool `json:"cut,omitempty"`
	// Warnings says what is wrong with the collecting of metrics, and which alerts
	// fire now for the cluster, or the node if one was named.
	Warnings []string `json:"warnings,omitempty"`
}

// A Device is the GPU that last had an index of a node.
type Device struct {
	Node  string `json:"node"`
	GPU   int    `json:"gpu"`
	UUID  string `json:"uuid"`
	Model string `json:"model"`
}

// A Series is one measure of one subject.
type Series struct {
	Measure Measure `json:"measure"`
	// Node is empty for ByWhole.
	Node string `json:"node,omitempty"`
	// GPU is its index, for ByGPU.
	GPU *int `json:"gpu,omitempty"`
	// Values has nil where there is no reading.
	Values []*float64 `json:"values"`
}

// IdlePercent is the utilisation below which a GPU counts as idle.
const IdlePercent = 5

// MaxUsageRows bounds a Usage.
const MaxUsageRows = 5000

// A UsageQuery asks who held the GPUs during a period.
type UsageQuery struct {
	// Seconds is the period's length.
	Seconds int64 `json:"seconds"`
	// End is zero for now, by the head's clock.
	End time.Time `json:"end,omitzero"`
}

// Check returns an error unless the query can be answered.
func (q UsageQuery) Check() error {
	if q.Seconds < 1 || q.Seconds > 3650*24*3600 {
		return fmt.Errorf("a period of %d seconds cannot be summed; choose from a second to ten years", q.Seconds)
	}
	return nil
}

// Usage is who held the GPUs from Start to End.
type Usage struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// CoveredSeconds is how much of the period there are records of. Nothing is
	// counted before the retention, or while Prometheus or the scheduler was down.
	CoveredSeconds int64 `json:"coveredSeconds"`
	// Rows has the most GPUHours first.
	Rows []UsageRow `json:"rows"`
	// Cut is set when MaxUsageRows left out the smallest.
	Cut bool `json:"cut,omitempty"`
}

// A UsageRow is what one user's jobs in one partition held of one pool.
type UsageRow struct {
	User      string  `json:"user"`
	Partition string  `json:"partition"`
	Pool      string  `json:"pool"`
	GPUHours  float64 `json:"gpuHours"`
	// IdleGPUHours is the part of GPUHours below IdlePercent.
	IdleGPUHours float64 `json:"idleGpuHours"`
	// UnreadGPUHours is the part with no reading, which is not counted as idle.
	UnreadGPUHours float64 `json:"unreadGpuHours"`
}
