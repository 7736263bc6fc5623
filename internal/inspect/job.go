package inspect

import (
	"cmp"
	"time"

	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

// WithDevices takes from a job's readings what the scheduler has forgotten of its GPUs.
func WithDevices(job plan.JobStatus, table query.Table) plan.JobStatus {
	if len(job.Devices) > 0 || table.Cut {
		return job
	}
	read := 0
	job.Devices = map[string][]int{}
	for _, row := range table.Rows {
		if row.GPU != nil {
			job.Devices[row.Node], read = append(job.Devices[row.Node], *row.GPU), read+1
		}
	}
	job.GPUs = cmp.Or(job.GPUs, read)
	return job
}

// Time works out how long a job has queued and run.
func Time(job plan.JobStatus, now time.Time) render.JobDetail {
	// The head's clock may be ahead of this one.
	between := func(from, to time.Time) *int64 {
		if from.IsZero() || to.IsZero() {
			return nil
		}
		return new(max(int64(to.Sub(from)/time.Second), 0))
	}
	if job.ExitCode != nil {
		now = job.End
	}
	// A job that was cancelled in the queue has a start, and no nodes.
	if len(job.Nodes) == 0 {
		return render.JobDetail{Job: job, QueueSeconds: between(job.Submitted, now)}
	}
	return render.JobDetail{Job: job, QueueSeconds: between(job.Submitted, job.Started), RunSeconds: between(job.Started, now)}
}

// ExpectDevices gives a row to each GPU of a job or, if one is named, of its part of a node.
func ExpectDevices(table *query.Table, job plan.JobStatus, only string) {
	for node, indexes := range job.Devices {
		for _, index := range indexes {
			if !table.Cut && (only == "" || only == node) {
				table.Row(node, &index)
			}
		}
	}
}
