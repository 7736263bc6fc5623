package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
)

// An Order is a way to sort nodes or GPUs.
type Order string

// The orders. All but ByName start with what has no reading.
const (
	ByName    Order = "name"
	ByIdlest  Order = "idle"
	ByBusiest Order = "busy"
	ByHottest Order = "hot"
)

// A Selection says which nodes or GPUs are printed.
type Selection struct {
	// Order is empty for ByName when all fit, and otherwise ByIdlest.
	Order Order
	// Limit is zero for all.
	Limit int
	// Window is the one that was asked for, if any.
	Window wire.Window
}

// PartMeasures returns what is shown of each node or GPU.
func PartMeasures() []wire.Measure {
	return []wire.Measure{wire.GPUUtilization, wire.GPUMemory, wire.GPUTemperature, wire.GPUPower, wire.NodeCPU}
}

// Top prints the measures of a subject as a whole, and then of its parts.
func (p Printer) Top(subject string, whole, parts query.Table, chosen Selection) {
	from, to := whole.Span()
	if from.IsZero() {
		p.line(yellow, "%s: there are no readings in that time.", subject)
	} else {
		period, step := to.Sub(from), time.Duration(whole.StepSeconds)*time.Second
		if window := chosen.Window.Duration(); window > 0 && (period-window).Abs() <= step {
			period = window // Whole steps seldom add up to it.
		}
		p.line(bold, "%s: %s ending %s, in steps of %s", subject, span(period), minuteOf(to), span(step))
		p.whole(whole.Row("", nil), slices.ContainsFunc(parts.Rows, hasGPUs))
		p.parts(parts, chosen)
	}
	p.warnings(whole.Warnings, parts.Warnings)
}

func (p Printer) warnings(lists ...[]string) {
	all := slices.Concat(lists...)
	for i, warning := range all {
		if slices.Index(all, warning) == i {
			p.line(yellow, "warning: %s", warning)
		}
	}
}

func (p Printer) whole(row query.Row, gpus bool) {
	var rows []tableRow
	var unread []string
	for _, measure := range wire.Measures() {
		if g, m := row.Gauges[measure], measures[measure]; g.Mean != nil {
			rows = append(rows, tableRow{plain, []string{m.name, m.of(g.Latest), m.of(g.Mean), m.of(g.Peak), m.trend(g, 30)}})
		} else if gpus || !measure.OfGPU() {
			unread = append(unread, m.name)
		}
	}
	p.table("", []string{"MEASURE", "LATEST", "MEAN", "PEAK", "TREND"}, rows)
	if len(unread) > 0 {
		p.line(plain, "No reading of: %s.", strings.Join(unread, ", "))
	}
}

// hasGPUs reports whether a row is of GPUs, read or not.
func hasGPUs(row query.Row) bool {
	_, measured := row.Gauges[wire.GPUUtilization]
	return measured || row.GPU != nil
}

// parts prints a line for each GPU or, if the table has none, for each node.
func (p Printer) parts(t query.Table, chosen Selection) {
	noun, parts := "node", slices.Clone(t.Rows)
	if slices.ContainsFunc(parts, func(row query.Row) bool { return row.GPU != nil }) {
		noun, parts = "GPU", slices.DeleteFunc(parts, func(row query.Row) bool { return row.GPU == nil })
	}
	if len(parts) == 0 {
		return
	}
	shown := min(cmp.Or(chosen.Limit, len(parts)), len(parts))
	if shown < len(parts) {
		chosen.Order = cmp.Or(chosen.Order, ByIdlest)
	}
	slices.SortStableFunc(parts, func(a, b query.Row) int { return cmp.Compare(chosen.Order.rank(a), chosen.Order.rank(b)) })
	var rows []tableRow
	for _, part := range parts[:shown] {
		rows = append(rows, partRow(part))
	}
	p.line(plain, "")
	p.table("", []string{"NODE", "GPU", "UTIL", "MEAN", "PEAK", "TREND", "MEMORY", "PEAK", "TEMP", "PEAK", "POWER", "CPU"}, rows)
	if shown < len(parts) {
		p.line(plain, "These are the first %d of %s, by --sort %s; --limit 0 shows all.", shown, count(len(parts), noun), chosen.Order)
		p.spread(parts)
	}
	if t.Cut {
		p.line(yellow, "The head left the last nodes out, since it charts %d %ss at most; ask for one with --node.", wire.MaxSubjects, noun)
	}
}

func (o Order) rank(row query.Row) float64 {
	value, sign := row.Gauges[wire.GPUUtilization].Mean, -1.0
	switch o {
	case ByHottest:
		value = row.Gauges[wire.GPUTemperature].Peak
	case ByIdlest:
		sign = 1
	}
	switch {
	case o == "" || o == ByName:
		return 0
	case !hasGPUs(row):
		return math.Inf(1)
	case value == nil:
		return math.Inf(-1)
	}
	return sign * *value
}

func partRow(row query.Row) tableRow {
	color, cells := plain, make([]string, 12)
	cells[0] = row.Node
	if row.GPU != nil {
		cells[1] = strconv.Itoa(*row.GPU)
	} else {
		cells[11] = percent.of(row.Gauges[wire.NodeCPU].Latest)
	}
	if hasGPUs(row) {
		used, memory, heat := row.Gauges[wire.GPUUtilization], row.Gauges[wire.GPUMemory], row.Gauges[wire.GPUTemperature]
		copy(cells[2:], []string{
			percent.of(used.Latest), percent.of(used.Mean), percent.of(used.Peak), percent.trend(used, 12),
			percent.of(memory.Latest), percent.of(memory.Peak), celsius.of(heat.Latest), celsius.of(heat.Peak), watts.of(row.Gauges[wire.GPUPower].Latest),
		})
		if used.Latest == nil {
			color = yellow
		}
	}
	return tableRow{color, cells}
}

// spread accounts for every part in one line, however few are listed.
func (p Printer) spread(parts []query.Row) {
	limits := []float64{wire.IdlePercent, 50, 90, math.Inf(1)}
	names := []string{fmt.Sprintf("under %d%%", wire.IdlePercent), fmt.Sprintf("at %d-50%%", wire.IdlePercent), "at 50-90%", "at 90% or more", "unknown"}
	counts := make([]int, len(names))
	for _, part := range parts {
		if mean := part.Gauges[wire.GPUUtilization].Mean; mean != nil {
			counts[slices.IndexFunc(limits, func(limit float64) bool { return *mean < limit })]++
		} else if hasGPUs(part) {
			counts[len(limits)]++
		}
	}
	if text := census(names, counts); text != "" {
		p.line(plain, "Mean GPU utilisation: %s.", text)
	}
}

// census lists the counts that are not zero, each before its name.
func census(names []string, counts []int) string {
	var parts []string
	for i, n := range counts {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, names[i]))
		}
	}
	return strings.Join(parts, ", ")
}
