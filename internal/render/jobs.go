package render

import (
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// Jobs prints a line for each job. With more, it says that older ones are left out.
func (p Printer) Jobs(jobs []plan.JobStatus, more bool) {
	if len(jobs) == 0 {
		p.line(plain, "No jobs.")
	}
	var rows []tableRow
	for _, job := range jobs {
		color, exit, limit, ended := plain, "", jobTime(job.End), ""
		if job.ExitCode != nil {
			exit, limit, ended = strconv.Itoa(*job.ExitCode), "", limit
			if job.State != "completed" {
				color = yellow
			}
		}
		nodes, gpus := hostlist(slices.Sorted(slices.Values(job.Nodes))), ""
		if len(job.Nodes) == 0 && job.NodeCount > 0 {
			nodes = count(job.NodeCount, "node")
		}
		if job.GPUs > 0 {
			gpus = strconv.Itoa(job.GPUs)
		}
		rows = append(rows, tableRow{color, []string{
			job.ID, clip(job.Name, 40), job.User, job.Account, job.Partition, job.State, exit, gpus, jobTime(job.Started), limit, ended, nodes, job.Reason,
		}})
	}
	if len(rows) > 0 {
		p.table("", []string{"ID", "NAME", "USER", "ACCOUNT", "PARTITION", "STATE", "EXIT", "GPUS", "STARTED", "ENDS BY", "ENDED", "NODES", "REASON"}, rows)
	}
	if more {
		p.line(plain, "Older jobs are left out; see --limit.")
	}
}

func jobTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return minuteOf(t)
}
