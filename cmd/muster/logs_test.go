package main

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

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
