//go:build linux

package metrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// Series implements answer.Metrics.
func (h *Head) Series(ctx context.Context, q wire.SeriesQuery) (wire.Chart, error) {
	return answer(h, func(orders *wire.Orders) (wire.Chart, error) { return h.chart(ctx, orders, q) })
}

// answer puts what the head knows in place of a bare failure to connect.
func answer[Result any](h *Head, ask func(*wire.Orders) (Result, error)) (result Result, err error) {
	orders, _, problem := h.latest()
	if orders == nil {
		return result, errors.New("the head has no orders yet, or has not opened its state disk")
	} else if orders.Metrics == nil {
		return result, errors.New("this cluster runs no Prometheus; set metrics.prometheus to true")
	}
	if result, err = ask(orders); errors.Is(err, syscall.ECONNREFUSED) {
		err = fmt.Errorf("the head's Prometheus is not running: %s", cmp.Or(problem, "it starts once the head is ready"))
	}
	return result, err
}

// A scope is what a chart is of.
type scope struct {
	end  time.Time
	span time.Duration
	// nodes is sorted, and perhaps holds some that have no sample in the span.
	nodes []string
}

func (h *Head) chart(ctx context.Context, orders *wire.Orders, q wire.SeriesQuery) (wire.Chart, error) {
	of, err := h.scope(ctx, orders, q)
	if err != nil {
		return wire.Chart{}, err
	}
	if len(q.Nodes) > 0 {
		of.nodes = slices.DeleteFunc(of.nodes, func(node string) bool { return !slices.Contains(q.Nodes, node) })
	}
	gpus := 1
	for _, hardware := range orders.Hardware {
		gpus = max(gpus, hardware.GPUs)
	}
	// For each node and measure, read series are read, and given are in the chart.
	read, given := 1, 1
	if q.Job != "" || q.By == wire.ByGPU {
		read = gpus
	}
	if q.By == wire.ByGPU {
		given = gpus
	}
	chart := wire.Chart{Series: []wire.Series{}}
	if most := max(wire.MaxSubjects/given, 1); q.By != wire.ByWhole && len(of.nodes) > most {
		of.nodes, chart.Cut = of.nodes[:most], true
	}
	read, given = read*len(of.nodes), given*len(of.nodes)
	if q.By == wire.ByWhole {
		given = 1
	}
	matchers := `node!=""`
	if q.Node != "" || q.Job != "" || len(q.Nodes) > 0 || chart.Cut {
		matchers = "node=~" + anyOf(of.nodes)
	} else if q.By == wire.ByWhole {
		matchers = `role="worker"`
	}
	measures := q.Wanted()
	g := newGrid(of.end, of.span, h.interval, q.Points, read*len(measures), given*len(measures))
	chart.Start, chart.StepSeconds = g.first.Add(g.step()-g.gap).UTC(), int(g.step()/time.Second)

	var group sync.WaitGroup
	found, failures := make([][]wire.Series, len(measures)), make([]error, len(measures))
	for i, measure := range measures {
		group.Go(func() {
			var streams []stream
			streams, failures[i] = h.api.over(ctx, g.first, of.end, g.gap, expression(q, measure, matchers))
			found[i] = g.series(measure, streams)
		})
	}
	group.Wait()
	if err := cmp.Or(failures...); err != nil {
		return wire.Chart{}, err
	}
	chart.Series = append(chart.Series, slices.Concat(found...)...)
	if q.By == wire.ByGPU {
		if chart.Devices, err = h.devices(ctx, of, matchers); err != nil {
			return wire.Chart{}, err
		}
	}
	chart.Warnings, err = h.warnings(ctx, q.Node)
	return chart, err
}

func (h *Head) devices(ctx context.Context, of scope, matchers string) (devices []wire.Device, err error) {
	found, err := h.api.instant(ctx, of.end, "muster_gpu_info{"+matchers+"}")
	for _, info := range found {
		if index, err := strconv.Atoi(info.Metric["gpu"]); err == nil {
			devices = append(devices, wire.Device{Node: info.Metric["node"], GPU: index, UUID: info.Metric["uuid"], Model: info.Metric["model"]})
		}
	}
	return devices, err
}

// anyOf returns a PromQL string that matches exactly those names. PromQL's strings
// are Go's, and its patterns are anchored.
func anyOf(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return strconv.Quote(strings.Join(quoted, "|"))
}

func (h *Head) scope(ctx context.Context, orders *wire.Orders, q wire.SeriesQuery) (of scope, err error) {
	now := time.Now().Truncate(time.Millisecond)
	of = scope{end: now, span: q.Window.Duration()}
	selector := "up"
	if q.Job != "" {
		job, kept := "{job_id="+strconv.Quote(q.Job)+"}", time.Duration(orders.Metrics.RetentionMinutes)*time.Minute
		var times [2]time.Time
		for i, expr := range []string{"min(min_over_time(muster_job_start_time_seconds%s[%s]))", "max(max_over_time(muster_job_seen_time_seconds%s[%s]))"} {
			found, err := h.api.instant(ctx, now, fmt.Sprintf(expr, job, seconds(kept)))
			if err != nil {
				return of, err
			} else if len(found) == 0 {
				return of, fmt.Errorf("there are no metrics of job %q: it has not been seen running, which takes up to %v, or it ended longer ago than metrics.retention", q.Job, h.interval)
			}
			times[i] = time.UnixMilli(int64(math.Round(found[0].Value.value * 1000)))
		}
		of.end, of.span = times[1], max(min(times[1].Sub(times[0]), cmp.Or(of.span, kept)), time.Second)
		selector = "muster_job_node" + job
	}
	if of.nodes, err = h.api.values(ctx, "node", selector, of.end.Add(-of.span), of.end); err != nil || q.Node == "" {
		return of, err
	}
	switch {
	case slices.Contains(of.nodes, q.Node):
	case q.Job != "":
		return of, fmt.Errorf("job %q did not run on %q then", q.Job, q.Node)
	case !slices.ContainsFunc(orders.Roster, func(m wire.Member) bool { return m.Name == q.Node }):
		return of, fmt.Errorf("the cluster has had no machine %q in the last %s; muster nodes lists them", q.Node, q.Window)
	}
	of.nodes = []string{q.Node}
	return of, nil
}

// expression returns the PromQL of one measure.
func expression(q wire.SeriesQuery, measure wire.Measure, matchers string) string {
	f := formulas()[measure]
	expr, by := f.record+"{"+matchers+"}", "node"
	perGPU := measure.OfGPU() && (q.Job != "" || q.By == wire.ByGPU)
	if perGPU {
		expr = strings.ReplaceAll(f.expr, "{}", "{"+matchers+"}")
	}
	if job := "{job_id=" + strconv.Quote(q.Job) + "}"; q.Job != "" && perGPU {
		expr = "(" + expr + ") and on (node, gpu) muster_job_gpu" + job
	} else if q.Job != "" {
		expr += " and on (node) muster_job_node" + job
	}
	if q.By == wire.ByWhole {
		by = ""
	} else if q.By == wire.ByGPU && perGPU {
		by = "node, gpu"
	}
	return fmt.Sprintf("%s by (%s) (%s)", f.combine, by, expr)
}

// warnings says what is wrong with the metrics, and which alerts fire.
func (h *Head) warnings(ctx context.Context, node string) (warnings []string, err error) {
	if _, _, problem := h.latest(); problem != "" {
		warnings = append(warnings, problem)
	}
	matchers := `alertstate="firing"`
	if node != "" {
		matchers += ",node=" + strconv.Quote(node)
	}
	firing, err := h.api.instant(ctx, time.Now(), "count by (alertname, node, job_id) (ALERTS{"+matchers+"})")
	subjects := map[string][]string{}
	for _, alert := range firing {
		subject := cmp.Or(alert.Metric["node"], h.Cluster)
		if job := alert.Metric["job_id"]; job != "" {
			subject = "job " + job
		}
		subjects[alert.Metric["alertname"]] = append(subjects[alert.Metric["alertname"]], subject)
	}
	for _, name := range slices.Sorted(maps.Keys(subjects)) {
		warnings = append(warnings, fmt.Sprintf("alert %s fires for %s", name, some(subjects[name])))
	}
	return warnings, err
}
