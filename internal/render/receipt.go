package render

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema/plan"
)

// maxHit bounds the rows of the jobs that a request hits.
const maxHit = 40

// Request prints what a request would do, and to whose jobs.
func (p Printer) Request(r plan.Receipt) {
	p.line(bold, "Cluster %s: %s", r.Cluster, requestWords(r.Request))
	waited, others := splitJobs(r.Jobs)
	fate, color := "is requeued, or ends", red
	switch r.Request.Verb {
	case plan.VerbCordon, plan.VerbUncordon, plan.VerbDismiss:
		fate, color = "runs on", plain
	case plan.VerbCancel:
		fate = "is ended"
	}
	var rows []tableRow
	for _, job := range slices.Concat(others, waited)[:min(len(r.Jobs), maxHit)] {
		row := tableRow{color, []string{job.ID, job.User, clip(job.Name, 40), job.Partition, strconv.Itoa(job.Nodes), endOf(job), fate}}
		if job.Awaited {
			row.color, row.cells[6] = yellow, "is waited for"
		}
		rows = append(rows, row)
	}
	if len(rows) > 0 {
		p.table("  ", []string{"JOB", "USER", "NAME", "PARTITION", "NODES", "ENDS BY", "FATE"}, rows)
	}
	if len(r.Jobs) > maxHit {
		p.line(plain, "  and %s; in all, %s", count(len(r.Jobs)-maxHit, "more job"), owners(r.Jobs))
	}
	if len(waited) > 0 {
		p.line(yellow, "  expected wait: %s", jobWait(waited))
	}
	switch {
	case r.Request.Verb == plan.VerbResume:
		p.line(plain, "  The nodes that are still faulty are mended, each once it is empty, within its pool's budget.")
	case r.Request.Verb == plan.VerbRotate:
		p.line(plain, "  Every machine gets new keys, and running jobs go on.")
	case len(others) > 0 && r.Request.Verb == plan.VerbCancel:
		p.line(red, "  It ends %s.", count(len(others), "job"))
	case len(others) > 0 && color == red:
		p.line(red, "  It interrupts %s. One that the scheduler may run again starts over; any other ends.", count(len(others), "job"))
	case len(r.Jobs) == 0 && r.JobsUnknown == "":
		p.line(plain, "  It hits no running job.")
	}
	if r.JobsUnknown != "" {
		p.line(red, "  The jobs that it would hit are unknown: %s", r.JobsUnknown)
	}
	for _, warning := range r.Warnings {
		p.line(yellow, "  warning: %s", warning)
	}
}

func endOf(job plan.Job) string {
	if job.Nodes == 0 && job.End.IsZero() {
		return "not started"
	} else if job.End.IsZero() {
		return "no limit"
	}
	return minuteOf(job.End)
}

func requestWords(r plan.Request) string {
	verb, what := string(r.Verb), hostlist(r.Nodes)
	switch {
	case r.Verb == plan.VerbResume:
		verb, what = "resume", "repairs"
	case r.Verb == plan.VerbRotate:
		what = "keys"
	case r.Verb == plan.VerbCancel && len(r.Jobs) == 1:
		what = "job " + r.Jobs[0]
	case r.Verb == plan.VerbCancel:
		what = "jobs " + abridge.List(r.Jobs, 12)
	case r.All:
		what = "every machine, the head and the login node included"
	case what == "":
		what = "every worker"
	}
	words := []string{verb, what}
	if r.Force {
		words = append(words, "by force")
	}
	if r.Reason != "" {
		words = append(words, "("+r.Reason+")")
	}
	return strings.Join(words, " ")
}

// Receipt prints how far a request has got.
func (p Printer) Receipt(r plan.Receipt, took time.Duration) {
	switch words := requestWords(r.Request); {
	case r.Error != "":
		p.line(red, "Could not %s: %s", words, r.Error)
	case r.Done:
		p.line(green, "Done in %s: %s.", took.Round(100*time.Millisecond), words)
	default:
		p.line(yellow, "Filed, and still waiting: %s", cmp.Or(r.Waiting, "it has not been started"))
		p.line(plain, "It carries on with the next muster apply %s, or with the loop.", r.Cluster)
	}
}
