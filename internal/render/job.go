package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/schema/plan"
)

// A JobDetail is all that is known of one job.
type JobDetail struct {
	Job plan.JobStatus `json:"job"`
	// QueueSeconds is how long it waited, or has so far, and RunSeconds how long it
	// ran. Each is nil when it is unknown, or the job never started.
	QueueSeconds *int64 `json:"queueSeconds"`
	RunSeconds   *int64 `json:"runSeconds"`
	// Metrics has a row for each of its GPUs. If it ran on some and there is no
	// table, MetricsUnknown says why.
	Metrics        *query.Table `json:"metrics,omitempty"`
	MetricsUnknown string       `json:"metricsUnknown,omitempty"`
}

// maxJobParts bounds the nodes, and the GPUs, that are listed of one job.
const maxJobParts = 16

// Job prints one job.
func (p Printer) Job(cluster string, d JobDetail) {
	job, state := d.Job, d.Job.State
	if job.ExitCode != nil {
		state += fmt.Sprintf(", with exit status %d", *job.ExitCode)
	} else if job.Reason != "" {
		state += " (" + job.Reason + ")"
	}
	p.line(bold, "Job %s of cluster %s: %s", job.ID, cluster, state)
	for _, field := range [][2]string{
		{"name", clip(job.Name, maxName)}, {"user", job.User}, {"account", job.Account}, {"partition", job.Partition}, {"submitted", jobTime(job.Submitted)},
	} {
		if field[1] != "" {
			p.row(plain, field[0], "%s", field[1])
		}
	}
	p.jobTimes(d)
	if len(job.Nodes) == 0 {
		if job.ExitCode == nil {
			p.row(plain, "asks for", "%s, %s", count(job.NodeCount, "node"), count(job.GPUs, "GPU"))
		}
		return
	}
	p.row(plain, "nodes", "%s", hostlist(job.Nodes))
	if job.GPUs == 0 && job.ExitCode != nil {
		p.row(plain, "GPUs", "none on record")
	} else {
		p.row(plain, "GPUs", "%d%s", job.GPUs, devices(job.Devices))
	}
	if d.MetricsUnknown != "" {
		p.row(yellow, "GPU use", "unknown: %s", d.MetricsUnknown)
	} else if d.Metrics != nil {
		if from, _ := d.Metrics.Span(); from.IsZero() {
			p.row(yellow, "GPU use", "unknown: there are no readings from the time that it ran")
		} else {
			p.parts(*d.Metrics, Selection{Limit: maxJobParts})
			p.line(plain, "More: muster top %s --job %s", cluster, job.ID)
		}
		p.warnings(d.Metrics.Warnings)
	}
}

func (p Printer) jobTimes(d JobDetail) {
	job, finished := d.Job, d.Job.ExitCode != nil
	length := func(seconds *int64, going bool) string {
		if seconds == nil {
			return "unknown"
		} else if going {
			return span(time.Duration(*seconds)*time.Second) + " so far"
		}
		return span(time.Duration(*seconds) * time.Second)
	}
	p.row(plain, "queue time", "%s", length(d.QueueSeconds, job.State == "pending"))
	if d.RunSeconds != nil {
		p.row(plain, "started", "%s", minuteOf(job.Started))
	}
	if len(job.Nodes) > 0 {
		p.row(plain, "run time", "%s", length(d.RunSeconds, !finished))
	}
	if finished && !job.End.IsZero() {
		p.row(plain, "ended", "%s", minuteOf(job.End))
	} else if !finished && job.State != "pending" {
		p.row(plain, "ends by", "%s", endOf(plan.Job{Nodes: 1, End: job.End}))
	}
}

// devices names a job's GPUs, with the nodes that have the same indexes together.
func devices(byNode map[string][]int) string {
	nodes := map[string][]string{}
	for node, indexes := range byNode {
		var digits []string
		for _, index := range indexes {
			digits = append(digits, fmt.Sprint(index))
		}
		if len(digits) > 0 {
			key := strings.Trim(ranges(digits), "[]")
			nodes[key] = append(nodes[key], node)
		}
	}
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(nodes)) {
		parts = append(parts, key+" on "+hostlist(nodes[key]))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (index " + abridge.List(parts, maxJobParts) + ")"
}
