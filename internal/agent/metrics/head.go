//go:build linux

package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// HeadConfig describes a Head.
type HeadConfig struct {
	Cluster, Name string
	Log           *slog.Logger
}

// A Head keeps Prometheus, tells it who holds each GPU, and answers queries from
// it. It is safe for concurrent use.
type Head struct {
	HeadConfig
	site
	api *api

	mu sync.Mutex
	// Nobody changes what orders and report hold.
	orders  *wire.Orders
	report  wire.Report
	problem string
}

// NewHead returns a Head that does nothing before its first Observe.
func NewHead(config HeadConfig) *Head { return newHead(config, machineSite()) }

func newHead(config HeadConfig, s site) *Head {
	return &Head{HeadConfig: config, site: s, api: newAPI(address(loopback, s.prometheusPort))}
}

// Observe takes the latest orders and report, and says what is wrong with the
// metrics. It never blocks. It must not be called before the state disk is mounted.
func (h *Head) Observe(orders *wire.Orders, report wire.Report) (problem string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.orders, h.report = orders, report
	return h.problem
}

func (h *Head) latest() (orders *wire.Orders, report wire.Report, problem string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.orders, h.report, h.problem
}

// Run keeps Prometheus equal to the orders until the context ends. Prometheus runs on.
func (h *Head) Run(ctx context.Context) {
	var (
		jobs     = page{address: address(loopback, h.jobsPort), collect: h.collect}
		server   = newServer(h.site, h.Cluster)
		wasReady bool
		failed   routine.Complaint
	)
	defer jobs.close()
	defer h.api.client.CloseIdleConnections()
	for ctx.Err() == nil {
		orders, report, _ := h.latest()
		_, running := server.daemon.Find()
		wasReady = wasReady || running || slices.ContainsFunc(report.Nodes, func(n wire.Node) bool { return n.Name == h.Name && n.Ready })
		var err error
		pause := min(h.interval, 5*time.Second)
		switch {
		case orders != nil && orders.Metrics == nil:
			jobs.close()
			err = server.stop(ctx)
		case orders != nil && wasReady:
			err = errors.Join(jobs.open(), server.converge(ctx, orders))
			if _, running := server.daemon.Find(); running {
				err = errors.Join(err, h.inspect(ctx))
			}
		default:
			pause = time.Second
		}
		failed.Note(ctx, h.Log, "keep the metrics", err)
		h.mu.Lock()
		h.problem = strings.ReplaceAll(string(failed), "\n", "; ")
		h.mu.Unlock()
		routine.Sleep(ctx, pause)
	}
}

// inspect asks Prometheus what it has long been unable to scrape or to send.
func (h *Head) inspect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	grace := seconds(8 * h.interval)
	found, err := h.api.instant(ctx, time.Now(), fmt.Sprintf(`
		max by (node) (max_over_time(up{node!=""}[%[1]s]) == 0
			and on (node) min_over_time(muster_node_ready[%[1]s]) == 1 and on (node) muster_node_ready offset %[1]s)
		or max by (remote_name) (increase(prometheus_remote_storage_samples_retried_total[%[1]s]) > 0
			or increase(prometheus_remote_storage_samples_failed_total[%[1]s]) > 0)`, grace))
	if errors.Is(err, errStarting) {
		return nil
	}
	var nodes, remotes []string
	for _, series := range found {
		if node := series.Metric["node"]; node != "" {
			nodes = append(nodes, node)
		} else {
			remotes = append(remotes, series.Metric["remote_name"])
		}
	}
	if len(nodes) > 0 {
		err = errors.Join(err, fmt.Errorf("the metrics of %s cannot be scraped; the agent's log there says why", some(nodes)))
	}
	if len(remotes) > 0 {
		err = errors.Join(err, fmt.Errorf("remote write %s is failing; %s/prometheus.log on the head says why", some(remotes), host.LogDir))
	}
	return err
}

// some names the first few.
func some(names []string) string {
	slices.Sort(names)
	return abridge.List(names, 3)
}

// collect serves what only the head knows. Prometheus keeps it after a job has
// ended, so a job's series can be had for as long as the GPUs' own.
func (h *Head) collect(s sampler) {
	orders, report, _ := h.latest()
	pools := map[string]string{}
	for _, member := range orders.Roster {
		pools[member.Name] = member.Pool
	}
	known := report.Unknown == ""
	s.gauge("muster_scheduler_up", "Whether the scheduler can be read.")(flag(known))
	if !known {
		return
	}
	var (
		ready   = s.gauge("muster_node_ready", "Whether the machine is ready.", "node", "pool")
		drained = s.gauge("muster_node_drained", "Whether the worker takes no new jobs.", "node", "pool")
		gpus    = s.gauge("muster_node_gpus", "The GPUs that the scheduler has on the worker.", "node", "pool")
		started = s.gauge("muster_job_start_time_seconds", "When the running job started.", "job_id", "user", "partition")
		seen    = s.gauge("muster_job_seen_time_seconds", "When the job was last seen to run.", "job_id")
		onNode  = s.gauge("muster_job_node", "The running job is on this node.", "job_id", "node")
		onGPU   = s.gauge("muster_job_gpu", "The running job holds this GPU.", "job_id", "user", "partition", "node", "pool", "gpu")
		queued  = s.gauge("muster_jobs", "The entries of the queue.", "state")
	)
	for _, node := range report.Nodes {
		pool := pools[node.Name]
		ready(flag(node.Ready), node.Name, pool)
		if pool != "" {
			drained(flag(node.Drain), node.Name, pool)
			gpus(float64(node.GPUs), node.Name, pool)
		}
	}
	states := map[string]int{"running": 0, "pending": 0}
	now := float64(time.Now().UnixMilli()) / 1000
	for _, job := range report.Jobs {
		if states[job.State]++; job.State != "running" {
			continue
		}
		start := now
		if !job.Started.IsZero() {
			start = float64(job.Started.Unix())
		}
		started(start, job.ID, job.User, job.Partition)
		seen(now, job.ID)
		for _, node := range job.Nodes {
			onNode(1, job.ID, node)
			for _, index := range job.Devices[node] {
				onGPU(1, job.ID, job.User, job.Partition, node, pools[node], strconv.Itoa(index))
			}
		}
	}
	for state, count := range states {
		queued(float64(count), state)
	}
}
