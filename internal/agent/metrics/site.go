//go:build linux

// Package metrics serves what a cluster's machines measure, and keeps it in a
// Prometheus on the head, which answers typed queries.
//
// It works beside the rest of the agent, and starts programs only once the
// machine is fit. Nothing that fails here makes a machine less ready.
package metrics

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// A site says where and how metrics are collected. Tests have their own.
type site struct {
	// root is put before each of the agent's directories.
	root string
	// bind is the address on which a machine serves the head.
	bind string
	// The first two ports are open to the cluster, and the head's to the head alone.
	gpuPort, exporterPort, jobsPort, prometheusPort int
	// interval is the time between scrapes, in whole seconds.
	interval time.Duration
	// user runs the daemons.
	user *syscall.Credential
	// sysfs is where node_exporter finds /sys.
	sysfs string
}

const loopback = "127.0.0.1"

// machineSite avoids the usual ports, 9090 and 9100, which an image's own
// Prometheus and node_exporter may have.
func machineSite() site {
	// It has the same ID on every head that the state disk will meet.
	const nobody = 65534
	s := site{
		root: "/", bind: "0.0.0.0", prometheusPort: 9720, gpuPort: 9721, exporterPort: 9722, jobsPort: 9723,
		interval: 15 * time.Second, user: &syscall.Credential{Uid: nobody, Gid: nobody}, sysfs: "/sys",
	}
	if os.Getenv("MUSTER_SANDBOX") != "" {
		s.interval = 2 * time.Second
	}
	return s
}

func (s site) path(parts ...string) string {
	return filepath.Join(s.root, filepath.Join(parts...))
}

// give hands a file to the daemons' user.
func (s site) give(path string) error {
	if s.user == nil {
		return nil
	}
	return os.Lchown(path, int(s.user.Uid), int(s.user.Gid))
}

func (s site) daemon(name string) host.Daemon {
	return host.Daemon{Name: name, User: s.user, Root: s.root}
}

// humbly has a program yield the processor to jobs and to Slurm, and be the
// first that the kernel ends when memory runs out.
func humbly(argv ...string) []string {
	return append([]string{"/bin/sh", "-c", `echo 1000 >/proc/self/oom_score_adj; exec nice -n 10 "$@"`, "sh"}, argv...)
}

func address(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// A page serves metrics over HTTP while it is open.
type page struct {
	address string
	collect func(sampler)
	server  *http.Server
}

func (p *page) open() error {
	if p.server != nil {
		return nil
	}
	listener, err := net.Listen("tcp4", p.address)
	if err != nil {
		return fmt.Errorf("serve metrics: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(p)
	mux := http.NewServeMux()
	// One bad sample must not cost the rest. A compressor would hold a megabyte.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, DisableCompression: true, MaxRequestsInFlight: 4,
	}))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	p.server = server
	go func() { _ = server.Serve(listener) }() // It ends when the page is closed.
	return nil
}

func (p *page) close() {
	if p.server != nil {
		_ = p.server.Close() // The port is free whatever it says.
		p.server = nil
	}
}

// Describe says nothing, since the metrics vary with what can be read.
func (*page) Describe(chan<- *prometheus.Desc) {}

func (p *page) Collect(samples chan<- prometheus.Metric) { p.collect(samples) }

// A sampler takes the samples of one scrape.
type sampler chan<- prometheus.Metric

// family returns a function that adds a sample of the named metric.
func (s sampler) family(kind prometheus.ValueType, name, help string, labels ...string) func(value float64, labels ...string) {
	desc := prometheus.NewDesc(name, help, labels, nil)
	return func(value float64, labels ...string) {
		if sample, err := prometheus.NewConstMetric(desc, kind, value, labels...); err == nil {
			s <- sample
		}
	}
}

func (s sampler) gauge(name, help string, labels ...string) func(value float64, labels ...string) {
	return s.family(prometheus.GaugeValue, name, help, labels...)
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
