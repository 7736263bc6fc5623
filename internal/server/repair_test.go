package server

import (
	"testing"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/schema/plan"
)

func passOver(state plan.State, c plan.Cluster) plan.Round {
	return plan.Round{Plan: plan.Plan{Clusters: []plan.Cluster{c}}, Outcomes: []plan.Outcome{{Cluster: "lab", State: state}}}
}

func TestRepairsAndLongWaitsDoNotFailACommit(t *testing.T) {
	for _, test := range []struct {
		state plan.State
		cause plan.Cause
		wait  plan.Wait
		want  forge.State
	}{
		{plan.Held, plan.Faulted, plan.WaitHost, forge.Success},
		{plan.Progressing, plan.Announced, plan.WaitJobs, forge.Success},
		{plan.Progressing, plan.Changed, plan.WaitJobs, forge.Pending},
		{plan.Progressing, plan.Changed, plan.WaitNode, forge.Errored},
	} {
		round := passOver(test.state, plan.Cluster{Changes: []plan.Change{{Cause: test.cause, WaitingFor: test.wait}}})
		if got := judge(round, true); got.State != test.want || resting(round) != (test.want != forge.Errored) {
			t.Errorf("%+v gives %+v, and rests: %v", test, got, resting(round))
		}
	}
}

func TestTheBreakersMetricOutlastsAPassThatCannotRead(t *testing.T) {
	m := newMetrics()
	for i, step := range []struct {
		cluster plan.Cluster
		want    float64
	}{{plan.Cluster{Findings: []plan.Finding{{Rule: "repair-breaker"}}}, 1}, {plan.Cluster{Error: "no answer"}, 1}, {plan.Cluster{}, 0}} {
		m.clusters.record(passOver(plan.Held, step.cluster), 0)
		families, err := m.registry.Gather()
		got := -1.0
		for _, family := range families {
			if family.GetName() == "muster_cluster_breakers_tripped" {
				got = family.GetMetric()[0].GetGauge().GetValue()
			}
		}
		if err != nil || got != step.want {
			t.Errorf("after pass %d it is %v, want %v: %v", i, got, step.want, err)
		}
	}
}
