package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// Usage returns who held the GPUs during a period.
func (c Client) Usage(ctx context.Context, q wire.UsageQuery) (wire.Usage, error) {
	if err := q.Check(); err != nil {
		return wire.Usage{}, err
	}
	return once[wire.Usage](ctx, c, wire.QueryUsage, q)
}

// Table returns a chart, sorted by what was measured.
func (c Client) Table(ctx context.Context, q wire.SeriesQuery) (Table, error) {
	if err := q.Check(); err != nil {
		return Table{}, err
	}
	chart, err := once[wire.Chart](ctx, c, wire.QuerySeries, q)
	return Tabulate(chart), err
}

// A Table is a chart with a row for each thing that was measured.
type Table struct {
	// Start is the time of each gauge's first value, which is the mean over the
	// step that ends then.
	Start       time.Time `json:"start,omitzero"`
	StepSeconds int       `json:"stepSeconds,omitempty"`
	// Rows is sorted by node, and a node's own row comes before those of its GPUs.
	Rows []Row `json:"rows"`
	// Cut and Warnings are as in wire.Chart.
	Cut      bool     `json:"cut,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// A Row is a GPU, a node or, with neither, all that was asked about.
type Row struct {
	Node string `json:"node,omitempty"`
	GPU  *int   `json:"gpu,omitempty"`
	// UUID and Model are a GPU's, if they are known.
	UUID   string                 `json:"uuid,omitempty"`
	Model  string                 `json:"model,omitempty"`
	Gauges map[wire.Measure]Gauge `json:"gauges"`
}

// A Gauge is one measure over time. Nil stands for no reading, so the zero Gauge
// is one that was never read.
type Gauge struct {
	// Latest is the last step's value, and never an older one.
	Latest *float64 `json:"latest"`
	// Mean and Peak are those of the steps that have a reading.
	Mean   *float64   `json:"mean"`
	Peak   *float64   `json:"peak"`
	Values []*float64 `json:"values"`
}

// Tabulate sums a chart up.
func Tabulate(chart wire.Chart) Table {
	t := Table{Start: chart.Start, StepSeconds: chart.StepSeconds, Rows: []Row{}, Cut: chart.Cut, Warnings: chart.Warnings}
	for _, series := range chart.Series {
		t.Row(series.Node, series.GPU).Gauges[series.Measure] = gauge(series.Values)
	}
	for _, d := range chart.Devices {
		if i, found := t.find(d.Node, &d.GPU); found {
			t.Rows[i].UUID, t.Rows[i].Model = d.UUID, d.Model
		}
	}
	return t
}

func gauge(values []*float64) Gauge {
	g := Gauge{Values: append([]*float64{}, values...)}
	sum, read := 0.0, 0.0
	for _, value := range values {
		if g.Latest = value; value == nil {
			continue
		}
		if sum, read = sum+*value, read+1; g.Peak == nil || *value > *g.Peak {
			g.Peak = value
		}
	}
	if read > 0 {
		g.Mean = new(sum / read)
	}
	return g
}

// Row returns a row, which it adds, with no readings, if the table lacks it.
func (t *Table) Row(node string, gpu *int) Row {
	i, found := t.find(node, gpu)
	if !found {
		t.Rows = slices.Insert(t.Rows, i, Row{Node: node, GPU: gpu, Gauges: map[wire.Measure]Gauge{}})
	}
	return t.Rows[i]
}

func (t *Table) find(node string, gpu *int) (int, bool) {
	return slices.BinarySearchFunc(t.Rows, Row{Node: node, GPU: gpu}, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.index(), b.index()))
	})
}

func (r Row) index() int {
	if r.GPU == nil {
		return -1
	}
	return *r.GPU
}

// Span returns the time that the table covers. Both ends are zero if nothing was read.
func (t Table) Span() (from, to time.Time) {
	steps, read := 0, false
	for _, row := range t.Rows {
		for _, g := range row.Gauges {
			steps, read = max(steps, len(g.Values)), read || g.Mean != nil
		}
	}
	if !read {
		return from, to
	}
	step := time.Duration(t.StepSeconds) * time.Second
	return t.Start.Add(-step), t.Start.Add(time.Duration(steps-1) * step)
}
