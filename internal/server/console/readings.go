package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
)

// sameMoment is how long a chart or a log serves everyone who asks for it.
const sameMoment = time.Second

type chartQuery struct {
	InCluster
	Node     string   `query:"node"`
	Job      string   `query:"job"`
	Nodes    []string `query:"nodes" maxItems:"1000" doc:"Keeps a cluster's chart to these machines."`
	Window   string   `query:"window" enum:"5m,15m,1h,6h,1d,7d" default:"15m" doc:"A job's ends when the job did."`
	By       string   `query:"by" enum:"whole,node,gpu" default:"node"`
	Measures []string `query:"measures" doc:"As in muster top's JSON, such as gpuPowerW. The default is all."`
	Points   int      `query:"points" minimum:"1" maximum:"240" default:"120" doc:"The most that a series should have."`
}

type chartPage struct {
	Freshness Freshness   `json:"freshness"`
	Table     query.Table `json:"table"`
}

type logQuery struct {
	InCluster
	Node  string `query:"node" doc:"The default is the head."`
	Log   string `query:"log" doc:"The default is the first that the machine keeps."`
	Lines int    `query:"lines" minimum:"1" maximum:"10000" default:"200"`
}

type logPage struct {
	Freshness Freshness `json:"freshness"`
	Node      string    `json:"node"`
	Log       string    `json:"log"`
	Logs      []string  `json:"logs" doc:"Those that the machine keeps."`
	Lines     []string  `json:"lines"`
	Cut       bool      `json:"cut" doc:"They were too long for all to be sent."`
}

func (c *Console) routeReadings(api huma.API) {
	read(api, "chart", "/clusters/{cluster}/chart", "Measures over time, from the head's Prometheus", c.chart)
	read(api, "log", "/clusters/{cluster}/log", "The end of a machine's log", c.log)
}

// live is askHead for what is asked anew at each view. With the head silent it
// answers at once, with what it last had.
func live[T any](ctx context.Context, c *Console, s subject, q any, ask func(context.Context, query.Client) (T, error)) (reading[T], error) {
	// A head whose scheduler is down still has its logs and metrics.
	heard := !s.Reported.IsZero()
	r := askHead(ctx, c, s.cluster, fmt.Sprintf("%#v", q), time.Now().Add(-sameMoment), heard, ask)
	if r.err == nil && !heard && time.Since(r.read) > slack {
		r.err = errors.New(s.silence)
	}
	if errors.Is(r.err, errBusy) && r.read.IsZero() {
		return r, huma.Error429TooManyRequests(r.err.Error())
	}
	return r, nil
}

func (c *Console) chart(ctx context.Context, in *chartQuery) (chartPage, error) {
	s, err := c.find(in.Cluster)
	if err != nil {
		return chartPage{}, err
	}
	q := wire.SeriesQuery{Node: in.Node, Job: in.Job, Nodes: in.Nodes, Window: wire.Window(in.Window), By: wire.Split(in.By), Points: in.Points}
	for _, measure := range in.Measures {
		q.Measures = append(q.Measures, wire.Measure(measure))
	}
	if err := q.Check(); err != nil {
		return chartPage{}, huma.Error422UnprocessableEntity(err.Error())
	}
	r, err := live(ctx, c, s, q, func(ctx context.Context, head query.Client) (query.Table, error) {
		if err := inspect.Unmeasured(s.ClusterStatus); err != nil {
			return query.Table{}, err
		}
		return head.Table(ctx, q)
	})
	r.value.Rows = listed(r.value.Rows)
	return chartPage{r.freshness(c), r.value}, err
}

func (c *Console) log(ctx context.Context, in *logQuery) (logPage, error) {
	s, err := c.find(in.Cluster)
	if err != nil {
		return logPage{}, err
	}
	if err := inspect.Headless(s.ClusterStatus); err != nil {
		return logPage{}, huma.Error409Conflict(err.Error())
	}
	n, err := s.machine(cmp.Or(in.Node, s.Spec.HeadName()))
	if err != nil {
		return logPage{}, err
	}
	logs := inspect.Logs(s.ClusterStatus, n)
	q := wire.LogQuery{Node: n.Name, Log: cmp.Or(in.Log, logs[0]), Tail: in.Lines}
	if err := q.Check(logs); err != nil {
		return logPage{}, huma.Error422UnprocessableEntity(err.Error())
	}
	r, err := live(ctx, c, s, q, func(ctx context.Context, head query.Client) (wire.LogLines, error) { return head.Log(ctx, q) })
	return logPage{r.freshness(c), q.Node, q.Log, logs, listed(r.value.Lines), r.value.Cut}, err
}
