//go:build linux

package metrics

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/wire"
)

// The files that Prometheus reads. Those written here are JSON, which is YAML
// too, and in which a team's text stays text.
const (
	configFile   = "prometheus.yml"
	recordsFile  = "records.yml"
	alertsFile   = "alerts.yml"
	gpusFile     = "gpus.json"
	machinesFile = "machines.json"
)

type object = map[string]any

func encode(value any) []byte {
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		panic(err) // It holds only text, numbers and lists of them.
	}
	return text
}

func seconds(d time.Duration) string { return fmt.Sprintf("%ds", d/time.Second) }

// machineMetrics returns what is kept of node_exporter's, apart from the idle time
// of each CPU. Its other seven modes would be most of a cluster's series.
func machineMetrics() []string {
	return []string{
		"node_load1", "node_memory_MemTotal_bytes", "node_memory_MemAvailable_bytes",
		"node_filesystem_size_bytes", "node_filesystem_avail_bytes", "node_filesystem_readonly",
		"node_disk_read_bytes_total", "node_disk_written_bytes_total",
		"node_network_receive_bytes_total", "node_network_transmit_bytes_total",
		"node_network_receive_errs_total", "node_network_transmit_errs_total",
		"node_infiniband_port_data_received_bytes_total", "node_infiniband_port_data_transmitted_bytes_total",
	}
}

// ownMetrics returns what Prometheus keeps of its own.
func ownMetrics() []string {
	return []string{
		"prometheus_remote_storage_samples_retried_total", "prometheus_remote_storage_samples_failed_total",
		"prometheus_tsdb_size_retentions_total", "prometheus_tsdb_head_series",
	}
}

func (s site) config(cluster string, remotes map[string]wire.RemoteWrite) string {
	keep := func(pattern string) []object {
		return []object{{"action": "keep", "source_labels": []string{"__name__", "mode"}, "regex": pattern}}
	}
	local := func(port int) []object {
		return []object{{"targets": []string{address(loopback, port)}, "labels": object{"cluster": cluster}}}
	}
	// No machine may swamp the head.
	const mostSamples = 5000
	listed := func(name string) []object {
		return []object{{"files": []string{s.file(name)}, "refresh_interval": "1m"}}
	}
	writes := []object{}
	for _, name := range slices.Sorted(maps.Keys(remotes)) {
		write := object{"name": name, "url": remotes[name].URL, "queue_config": object{"batch_send_deadline": seconds(min(s.interval, 5*time.Second))}}
		if remotes[name].TokenFile != "" {
			write["authorization"] = object{"credentials_file": s.tokenPath(name)}
		}
		writes = append(writes, write)
	}
	return string(encode(object{
		"global":       object{"scrape_interval": seconds(s.interval), "evaluation_interval": seconds(s.interval)},
		"rule_files":   []string{s.file(recordsFile), s.file(alertsFile)},
		"remote_write": writes,
		"scrape_configs": []object{
			{"job_name": "muster-head", "static_configs": local(s.jobsPort)},
			{"job_name": "muster-gpus", "file_sd_configs": listed(gpusFile), "sample_limit": mostSamples, "metric_relabel_configs": keep("muster_(gpu_.+|node_fault|node_gpus_unknown);")},
			{
				"job_name": "node", "file_sd_configs": listed(machinesFile), "sample_limit": mostSamples,
				"metric_relabel_configs": keep("node_cpu_seconds_total;idle|(" + strings.Join(machineMetrics(), "|") + ");"),
			},
			{"job_name": "prometheus", "static_configs": local(s.prometheusPort), "metric_relabel_configs": keep("(" + strings.Join(ownMetrics(), "|") + ");")},
		},
	}))
}

// targets lists the roster. A machine's instance is its name, so that its
// replacement carries its series on.
func targets(orders *wire.Orders, port int, workersOnly bool) []byte {
	groups := []object{}
	for _, member := range orders.Roster {
		if member.Address != "" && (member.Works() || !workersOnly) {
			groups = append(groups, object{
				"targets": []string{address(member.Address, port)},
				"labels":  object{"cluster": orders.Cluster, "instance": member.Name, "node": member.Name, "role": member.Role, "pool": member.Pool},
			})
		}
	}
	return encode(groups)
}

// A formula computes a measure.
type formula struct {
	// record names the series that holds it for each node.
	record string
	// combine is the aggregation that makes one value of several GPUs' or nodes'.
	combine string
	// expr gives it for each GPU or node. Each {} takes label matchers.
	expr string
}

func formulas() map[wire.Measure]formula {
	plain := func(metric gpu.Metric, combine string) formula {
		return formula{"node:" + gpuMetric(metric) + ":" + combine, combine, gpuMetric(metric) + "{}"}
	}
	clock := func(name string, metric gpu.Metric) formula {
		return formula{"node:muster_gpu_" + name + "_clock_megahertz:avg", "avg", gpuMetric(metric) + "{} / 1e6"}
	}
	// RDMA traffic bypasses the kernel's counters of the interface.
	network := func(way, rdma string) formula {
		return formula{"node:muster_network_" + way + "_bytes_per_second:sum", "sum",
			"irate(node_network_" + way + "_bytes_total[1m]) or irate(node_infiniband_port_data_" + rdma + "_bytes_total[1m])"}
	}
	return map[wire.Measure]formula{
		wire.GPUUtilization:       plain(gpu.Utilization, "avg"),
		wire.GPUMemory:            {"node:muster_gpu_memory_percent:avg", "avg", "100 * " + gpuMetric(gpu.MemoryUsed) + "{} / (" + gpuMetric(gpu.MemoryTotal) + "{} > 0) <= 100"},
		wire.GPUTemperature:       plain(gpu.Temperature, "max"),
		wire.GPUMemoryTemperature: plain(gpu.MemoryTemperature, "max"),
		wire.GPUPower:             plain(gpu.Power, "sum"),
		wire.GPUClock:             clock("sm", gpu.SMClock),
		wire.GPUMemoryClock:       clock("memory", gpu.MemoryClock),
		wire.PCIeTransmit:         plain(gpu.PCIeTransmit, "sum"),
		wire.PCIeReceive:          plain(gpu.PCIeReceive, "sum"),
		wire.NVLinkTransmit:       plain(gpu.NVLinkTransmit, "sum"),
		wire.NVLinkReceive:        plain(gpu.NVLinkReceive, "sum"),
		// irate, unlike rate, is right from a series' second sample.
		wire.NodeCPU:         {"node:muster_cpu_percent:avg", "avg", `100 * (1 - clamp_max(irate(node_cpu_seconds_total{mode="idle"}[1m]), 1))`},
		wire.NodeMemory:      {"node:muster_memory_percent:avg", "avg", "100 * (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)"},
		wire.NodeDisk:        {"node:muster_disk_percent:max", "max", "100 * (1 - node_filesystem_avail_bytes / (node_filesystem_size_bytes > 0)) and node_filesystem_readonly == 0"},
		wire.NetworkTransmit: network("transmit", "transmitted"),
		wire.NetworkReceive:  network("receive", "received"),
	}
}

// The series that usage is summed from. Each sample holds the seconds of one interval.
const (
	heldRecord    = "user:muster_gpu_seconds:allocated"
	idleRecord    = "user:muster_gpu_seconds:idle"
	unreadRecord  = "user:muster_gpu_seconds:unread"
	coveredRecord = "cluster:muster_seconds:covered"
)

// recordingRules keep each measure by node, and usage by user, so that a query of
// a large cluster need not read every GPU and CPU.
func (s site) recordingRules() []byte {
	var rules []object
	add := func(record, format string, args ...any) {
		rules = append(rules, object{"record": record, "expr": fmt.Sprintf(format, args...)})
	}
	all := formulas()
	for _, measure := range wire.Measures() {
		f := all[measure]
		add(f.record, "%s by (cluster, role, pool, node) (%s)", f.combine, strings.ReplaceAll(f.expr, "{}", ""))
	}
	const count = "%d * count by (cluster, user, partition, pool) "
	interval, busy := s.interval/time.Second, gpuMetric(gpu.Utilization)
	add(heldRecord, count+"(muster_job_gpu)", interval)
	add(idleRecord, count+"(muster_job_gpu and on (node, gpu) %s < %d)", interval, busy, wire.IdlePercent)
	add(unreadRecord, count+"(muster_job_gpu unless on (node, gpu) %s)", interval, busy)
	add(coveredRecord, "%d * max by (cluster) (muster_scheduler_up == 1)", interval)
	return encode(object{"groups": []object{{"name": "muster-records", "rules": rules}}})
}
