//go:build linux

package metrics

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// NodeConfig describes a machine to RunNode. Its functions must not block.
type NodeConfig struct {
	// State says whether the machine has an assignment, whether that asks for
	// metrics, and whether the machine is fit for work.
	State func() (assigned, wanted, fit bool)
	// Readings and Condition are nil on a machine that is not a worker.
	Readings  func() []gpu.Reading
	Condition func() wire.Condition
	Log       *slog.Logger
}

// RunNode serves a worker's GPUs and health, and keeps node_exporter running,
// until the context ends. The exporter runs on. A failure is logged here, and
// reported by the head when it finds that it cannot scrape the machine.
func RunNode(ctx context.Context, config NodeConfig) { runNode(ctx, config, machineSite()) }

func runNode(ctx context.Context, config NodeConfig, s site) {
	var (
		gpus     = page{address: address(s.bind, s.gpuPort), collect: config.collect}
		exporter = s.daemon("node-exporter")
		programs = shelf{site: s}
		wasFit   bool
		failed   routine.Complaint
	)
	defer gpus.close()
	for ctx.Err() == nil {
		assigned, wanted, fit := config.State()
		wasFit = wasFit || fit
		var err error
		pause := time.Second
		if wanted && config.Readings != nil {
			err = gpus.open()
		}
		switch {
		case wanted && wasFit:
			err, pause = errors.Join(err, s.keepExporter(ctx, &exporter, &programs)), s.interval
		case assigned && !wanted:
			gpus.close()
			err, pause = exporter.Stop(ctx), s.interval
		}
		failed.Note(ctx, config.Log, "serve metrics", err)
		routine.Sleep(ctx, pause)
	}
}

func (s site) keepExporter(ctx context.Context, daemon *host.Daemon, programs *shelf) error {
	program, err := programs.get(ctx, exporterProgram, exporterProgram)
	if err != nil {
		return err
	}
	argv := humbly(program,
		"--web.listen-address="+address(s.bind, s.exporterPort), "--web.disable-exporter-metrics", "--web.max-requests=4",
		"--log.level=warn", "--path.sysfs="+s.sysfs,
		// The ethtool collector stays off: its _phy counters stand still on RDMA machines.
		"--collector.disable-defaults", "--collector.cpu", "--collector.loadavg", "--collector.meminfo",
		"--collector.diskstats", "--collector.filesystem", "--collector.netdev", "--collector.infiniband",
		"--collector.netdev.device-exclude=^(lo|veth.+|docker.+|br-.+)$",
		// Asking a file server that is away for its size would hang the scrape.
		`--collector.filesystem.fs-types-exclude=^(nfs.*|lustre|cifs|smb.*|ceph|fuse.*|autofs|(dev)?tmpfs|ramfs|squashfs|iso9660|proc|sysfs|cgroup2?|nsfs|rpc_pipefs)$`,
	)
	listening := func() error { return host.Listening(s.exporterPort) }
	return errors.Join(daemon.Ensure(ctx, host.Digest(argv...), listening, argv...), daemon.TrimLog())
}

func (c NodeConfig) collect(s sampler) {
	info := s.gauge("muster_gpu_info", "Which GPU has this index.", "gpu", "uuid", "model", "bus")
	for place, reading := range c.Readings() {
		index := strconv.Itoa(reading.Index)
		if reading.Index < 0 {
			index = strconv.Itoa(place)
		}
		info(1, index, reading.UUID, reading.Model, reading.Bus)
		for metric, value := range reading.Values {
			kind := prometheus.GaugeValue
			if strings.HasSuffix(string(metric), "_total") {
				kind = prometheus.CounterValue
			}
			s.family(kind, gpuMetric(metric), "A reading of one GPU, absent when there is none.", "gpu")(value, index)
		}
	}
	condition := c.Condition()
	s.gauge("muster_node_gpus_unknown", "Whether the GPUs cannot be judged.")(flag(condition.Unknown != ""))
	fault := cmp.Or(condition.Fault, &wire.Fault{})
	xid := ""
	if fault.Xid != 0 {
		xid = strconv.Itoa(fault.Xid)
	}
	s.gauge("muster_node_fault", "Whether a fault stands.", "action", "xid")(flag(condition.Fault != nil), string(fault.Action), xid)
}

func gpuMetric(metric gpu.Metric) string { return "muster_gpu_" + string(metric) }
