package server

import (
	"regexp"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/muster-hpc/muster/internal/server/notify"
	"github.com/muster-hpc/muster/schema/plan"
)

// metrics are what /metrics serves. Every label has a fixed set of values, or
// is the name of a cluster in the last pass.
type metrics struct {
	registry *prometheus.Registry
	clusters *clusterMetrics

	leader, refused, lastPass, lastFetch   prometheus.Gauge
	passes, previews, webhooks             *prometheus.CounterVec
	passSeconds, previewSeconds            prometheus.Histogram
	fetchErrors, forgeErrors, notifyErrors prometheus.Counter
	started, notifications                 prometheus.Counter
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Namespace: "muster", Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Namespace: "muster", Name: name, Help: help})
	}
	byResult := func(name, help string, results ...string) *prometheus.CounterVec {
		vector := with.NewCounterVec(prometheus.CounterOpts{Namespace: "muster", Name: name, Help: help}, []string{"result"})
		for _, result := range results {
			vector.WithLabelValues(result)
		}
		return vector
	}
	seconds := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Namespace: "muster", Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.0625, 2, 12)})
	}
	m := &metrics{
		registry: registry, clusters: newClusterMetrics(),
		leader:         gauge("leader", "1 while this process holds the leader's lease."),
		refused:        gauge("commit_refused", "1 while the branch's newest commit is refused, in whole or in part."),
		lastPass:       gauge("last_success_timestamp_seconds", "When a pass last ended with no cluster failed."),
		lastFetch:      gauge("last_fetch_timestamp_seconds", "When the branch was last fetched and read."),
		passes:         byResult("passes_total", "Passes over the fleet.", "ok", "error"),
		previews:       byResult("previews_total", "Previews of pull requests.", "ok", "denied", "error"),
		webhooks:       byResult("webhooks_total", "Webhooks received.", "accepted", "unsigned", "oversized", "malformed", "disabled", "throttled"),
		passSeconds:    seconds("pass_duration_seconds", "How long a pass takes."),
		previewSeconds: seconds("preview_duration_seconds", "How long a preview takes, with its comment."),
		fetchErrors:    counter("fetch_errors_total", "Failures to fetch from the repo."),
		forgeErrors:    counter("forge_errors_total", "Failures to read from or post to the forge."),
		notifyErrors:   counter("notification_errors_total", "Failures to send or save notifications."),
		started:        counter("changes_started_total", "Changes that the loop started."),
		notifications:  counter("notifications_total", "Notifications sent."),
	}
	liveHeap := collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)}
	registry.MustRegister(m.clusters, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(liveHeap)))
	return m
}

// clusterMetrics serves the last pass as a whole, so that a scrape never sees
// half of one, and a cluster that is gone leaves no series behind.
type clusterMetrics struct {
	state, changes, drift, breakers, converged *prometheus.Desc
	last                                       atomic.Pointer[map[string]clusterSample]
}

type clusterSample struct {
	state                    plan.State
	changes, drift, breakers int
	converged                int64
}

func newClusterMetrics() *clusterMetrics {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("muster_cluster_"+name, help, append([]string{"cluster"}, labels...), nil)
	}
	c := &clusterMetrics{
		state:     describe("state", "1 for the state that the last pass left the cluster in, and 0 for the others.", "state"),
		changes:   describe("changes", "Changes between the cluster and the commit."),
		drift:     describe("drift", "Changes that something outside muster made necessary."),
		breakers:  describe("breakers_tripped", "Pools whose repairs have stopped, since too many of their nodes failed together."),
		converged: describe("last_converged_timestamp_seconds", "When this process last found the cluster converged, or 0."),
	}
	c.forget()
	return c
}

func (c *clusterMetrics) forget() { c.last.Store(&map[string]clusterSample{}) }

func (c *clusterMetrics) record(round plan.Round, now int64) {
	before, samples := *c.last.Load(), map[string]clusterSample{}
	for i, o := range round.Outcomes {
		sample := clusterSample{o.State, len(round.Plan.Clusters[i].Changes), len(o.Drift), before[o.Cluster].breakers, before[o.Cluster].converged}
		if tripped, known := notify.Breakers(round.Plan.Clusters[i], o.State); known {
			sample.breakers = len(tripped)
		}
		if o.State == plan.Converged {
			sample.converged = now
		}
		samples[o.Cluster] = sample
	}
	c.last.Store(&samples)
}

// Describe implements prometheus.Collector.
func (c *clusterMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.state, c.changes, c.drift, c.breakers, c.converged} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (c *clusterMetrics) Collect(out chan<- prometheus.Metric) {
	for name, sample := range *c.last.Load() {
		emit := func(desc *prometheus.Desc, value float64, labels ...string) {
			// The name of a refused directory need not be valid UTF-8.
			if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, append([]string{name}, labels...)...); err == nil {
				out <- metric
			}
		}
		for _, state := range []plan.State{
			plan.Converged, plan.Progressing, plan.Held, plan.Drifted, plan.Refused, plan.Failed, plan.Frozen, plan.Suspended, plan.Paused,
		} {
			emit(c.state, oneIf(state == sample.state), string(state))
		}
		emit(c.changes, float64(sample.changes))
		emit(c.drift, float64(sample.drift))
		emit(c.breakers, float64(sample.breakers))
		emit(c.converged, float64(sample.converged))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
