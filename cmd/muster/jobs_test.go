package main

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestEachJobIsListedOnce(t *testing.T) {
	at := func(minute int64) time.Time { return time.Unix(60*minute, 0) }
	c := plan.ClusterStatus{Name: "lab", Nodes: []plan.NodeStatus{{Name: "lab-head"}}, Queue: []plan.JobStatus{
		{ID: "1", User: "ada", State: "running", Submitted: at(1)},
		{ID: "2", User: "ada", State: "pending", Submitted: at(5)},
		{ID: "3", User: "bob", State: "running"},
	}}
	var list jobListing
	if err := list.addQueue(c, "ada"); err == nil || !strings.Contains(err.Error(), "unknown") {
		t.Errorf("a silent head gave %v", err)
	}
	c.Jobs = &plan.JobCounts{}
	if err := list.addQueue(c, "ada"); err != nil {
		t.Fatal(err)
	}
	list.addFinished(wire.FinishedJobs{Jobs: []wire.Job{
		{ID: "1", State: "completed", Submitted: at(1), End: at(9)}, {ID: "2", State: "node_fail", Submitted: at(2), End: at(5)},
	}})
	if jobs := list.Jobs; len(jobs) != 2 || jobs[0].State != "pending" || jobs[1].State != "completed" {
		t.Errorf("got %+v", jobs)
	}
}

func TestEachMachineHasADefaultLog(t *testing.T) {
	c := plan.ClusterStatus{Name: "lab", Spec: &schema.Cluster{Name: "lab"}}
	for name, role := range map[string]string{c.Spec.HeadName(): "head", c.Spec.LoginName(): "login", "lab-gpu-001": "worker", "lab-gpu-002": "worker"} {
		c.Nodes = append(c.Nodes, plan.NodeStatus{Name: name, Role: role})
	}
	for named, want := range map[string]string{
		"": "lab-head slurmctld", "login": "lab-login-001 agent", "gpu-001": "lab-gpu-001 slurmd", "gpu-[001-002]": "name one", "gpu-9": "no machine",
	} {
		q, err := chooseLog(c, strings.Fields(named), wire.LogQuery{})
		got := q.Node + " " + q.Log
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", named, got, want)
		}
	}
}

func TestLogLinesCannotActOnATerminal(t *testing.T) {
	for json, want := range map[bool]string{
		false: `\x1b[2J## [error]`,
		true:  `{"version":1,"cluster":"","node":"","log":"","line":"\u001b[2J##\u005berror]"}`,
	} {
		var out strings.Builder
		if err := (&repoFlags{json: json}).printLogLine(&out, logLine{logSource{Version: 1}, "\x1b[2J##[error]"}); err != nil || out.String() != want+"\n" {
			t.Errorf("got %q, %v; want %q", &out, err, want)
		}
	}
}
