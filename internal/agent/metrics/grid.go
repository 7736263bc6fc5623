//go:build linux

package metrics

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// What one chart may cost the head, in samples that Prometheus looks up and that
// it hands to the agent.
const (
	mostRead  = 2_000_000
	mostGiven = 500_000
)

// A grid is the times at which a chart's series are sampled. Sampling bounds the
// cost of a week to that of an hour.
type grid struct {
	first time.Time
	gap   time.Duration
	// Each of the points is the mean of per samples.
	points, per int
}

// newGrid covers the span before end, for a chart that reads and gives so many series.
func newGrid(end time.Time, span, interval time.Duration, points, read, given int) grid {
	up := func(a, b time.Duration) time.Duration { return (a + b - 1) / b }
	samples := max(1, min(wire.MaxPoints, int(up(span, interval)), mostRead/max(read, 1), mostGiven/max(given, 1)))
	g := grid{points: max(1, min(cmp.Or(points, wire.MaxPoints), samples, wire.MaxValues/max(given, 1)))}
	g.per = samples / g.points
	g.gap = up(span, time.Duration(g.points*g.per)*time.Second) * time.Second
	g.points = min(g.points, int(up(span, g.step())))
	g.first = end.Add(g.gap - time.Duration(g.points)*g.step())
	return g
}

func (g grid) step() time.Duration { return g.gap * time.Duration(g.per) }

// series puts samples on the grid.
func (g grid) series(measure wire.Measure, streams []stream) (all []wire.Series) {
	first := float64(g.first.UnixMilli()) / 1000
	for _, s := range streams {
		sums, counts := make([]float64, g.points), make([]float64, g.points)
		for _, p := range s.Values {
			i := int(math.Round((p.at-first)/g.gap.Seconds())) / g.per
			// JSON has no words for the numbers that are not finite.
			if i >= 0 && i < g.points && math.Abs(p.value) < 1e300 {
				sums[i], counts[i] = sums[i]+p.value, counts[i]+1
			}
		}
		series := wire.Series{Measure: measure, Node: s.Metric["node"], Values: make([]*float64, g.points)}
		if index, err := strconv.Atoi(s.Metric["gpu"]); err == nil {
			series.GPU = &index
		}
		for i, count := range counts {
			if count > 0 {
				series.Values[i] = new(math.Round(sums[i]/count*100) / 100)
			}
		}
		all = append(all, series)
	}
	slices.SortFunc(all, func(a, b wire.Series) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(*cmp.Or(a.GPU, new(0)), *cmp.Or(b.GPU, new(0))))
	})
	return all
}
