package main

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema/plan"
)

func clusterOf(name, machines string) plan.ClusterStatus {
	status := plan.ClusterStatus{Name: name, Phase: plan.PhaseRunning}
	for machine := range strings.FieldsSeq(machines) {
		status.Nodes = append(status.Nodes, plan.NodeStatus{Name: machine})
	}
	return status
}

func TestNodesAreNamedInFullInShortOrByRange(t *testing.T) {
	lab := clusterOf("lab", "lab-head lab-login-001 lab-gpu-001 lab-gpu-002 lab-gpu-003 lab-gpu-999 lab-gpu-1000 lab-lab-001 lab-lab-gpu-001")
	for args, want := range map[string]string{
		"lab-gpu-002 gpu-001":           "lab-gpu-002 lab-gpu-001",
		"head,login login-001":          "lab-head lab-login-001",
		"gpu-[001-002,999-1000],head":   "lab-gpu-001 lab-gpu-002 lab-gpu-999 lab-gpu-1000 lab-head",
		"lab-gpu-00[2-3] gpu-003":       "lab-gpu-002 lab-gpu-003",
		"lab-001 lab-gpu-001":           "lab-lab-001 lab-gpu-001",
		"lab-lab-gpu-001,gpu-[001-001]": "lab-lab-gpu-001 lab-gpu-001",
	} {
		if got, err := nodeNames(lab, strings.Fields(args)); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s gives %v, %v; want %s", args, got, err, want)
		}
	}
}

func TestOneBadNameRefusesThemAll(t *testing.T) {
	lab := clusterOf("lab", "lab-head lab-login-001 lab-gpu-001 lab-gpu-002 lab-gpu-013")
	for arg, want := range map[string]string{
		"gpu-001,gpu-13":    `cluster lab has no machine "gpu-13"; near it: gpu-013; see muster nodes lab`,
		"gpu-[001-005]":     `no machine "gpu-003", nor 2 more of those named`,
		"haed":              "near it: head;",
		"other-gpu-001":     `no machine "other-gpu-001"; see muster nodes lab`,
		"":                  "a name is empty",
		"gpu-001,,gpu-002":  "a name is empty",
		"gpu-[001-002":      "a bracket is out of place",
		"gpu-[]":            `"" is neither a number nor a range`,
		"gpu-[002-001]":     "runs backwards",
		"gpu-[0-999999999]": "over 65536 names",
	} {
		if got, err := nodeNames(lab, []string{arg}); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, %v; want an error with %s", arg, got, err, want)
		}
	}
}

func TestAnUnreadClusterDoesNotLackItsNodes(t *testing.T) {
	_, err := nodeNames(plan.ClusterStatus{Name: "lab", Phase: plan.PhaseUnknown, Error: "list machines: 503"}, []string{"gpu-001"})
	if want := "the machines of cluster lab are unknown: list machines: 503"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
