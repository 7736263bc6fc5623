package main

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

func TestTerminatingSaysWhatBecomesOfTheJobs(t *testing.T) {
	busy := plan.ClusterStatus{Name: "lab", Jobs: &plan.JobCounts{Running: 1, Pending: 1}, Queue: []plan.JobStatus{
		{ID: "7", Name: "train", User: "ada", State: "running", End: time.Date(2027, 3, 1, 18, 0, 0, 0, time.UTC)},
		{ID: "8", Name: "eval", User: "bob", State: "pending"},
	}}
	const jobs = "  7 train of ada (until 2027-03-01 18:00 UTC at the latest)\nThese pending jobs never start:\n  8 eval of bob\n"
	for _, c := range []struct {
		status plan.ClusterStatus
		force  bool
		want   string
	}{
		{busy, false, "These running jobs are waited for (--force ends them):\n" + jobs},
		{busy, true, "These running jobs are ended:\n" + jobs},
		{plan.ClusterStatus{Nodes: []plan.NodeStatus{{Name: "lab-head"}}}, true, "Its jobs are unknown, since the head does not report them.\n"},
	} {
		var out strings.Builder
		if printDoomedJobs(printer(&out), c.status, c.force); out.String() != c.want {
			t.Errorf("got:\n%swant:\n%s", &out, c.want)
		}
	}
}
