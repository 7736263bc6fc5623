package render

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestQueuedMachinesAndTheEndOfGrantedOnesAreShown(t *testing.T) {
	c := plan.ClusterStatus{Pools: []plan.PoolStatus{{Name: "gpu", MachineType: "big", Size: 2, Machines: 1, Ready: 1, Queued: 1}}, Nodes: []plan.NodeStatus{
		{Name: "lab-gpu-001", Pool: "gpu", Ready: true, Expires: noon, Health: &plan.Health{State: plan.Healthy}},
		{Name: "lab-gpu-002", Pool: "gpu", Queued: true, Problem: "no stock", Health: &plan.Health{State: plan.HealthUnknown}},
	}}
	var out strings.Builder
	Printer{Out: &out}.clusterStatus(c)
	Printer{Out: &out}.Nodes(c, nil, "")
	ends := "lab-gpu-001: " + noon.Format("2006-01-02 15:04")
	inOrder(t, out.String(), "1/2 big machines, 1 ready, 1 queued", "1 healthy\n", "queued      lab-gpu-002: no stock", ends, "NAME", "queued", ends)
	if text := out.String(); strings.Contains(text, "not ready") || strings.Contains(text, "unknown") {
		t.Errorf("a queued machine is shown as one that exists:\n%s", text)
	}
}

func TestHistoryTellsOfACreationInStagesOnce(t *testing.T) {
	stage := store.Entry{Time: noon, Event: store.Started, Steps: []store.Step{
		{Action: plan.Create, Kind: plan.Image, Name: "muster-1"},
		{Action: plan.Create, Kind: plan.Machine, Name: "lab-gpu-001", Pool: "gpu", Cause: plan.Missing, FlexStart: true},
	}}
	var out strings.Builder
	Printer{Out: &out}.History([]store.Entry{stage, stage, stage, {Time: noon, Event: store.Failed}, stage, stage}, ".muster")
	if text := out.String(); strings.Count(text, "create image") != 2 || strings.Count(text, "to queue again") != 2 {
		t.Errorf("want each once before the failure and once after:\n%s", text)
	}
}

func TestAReservedMachineGoesBackToItsReservation(t *testing.T) {
	c := plan.Change{Kind: plan.Machine, Disruption: plan.Release, Actual: &plan.Resource{Fields: map[string]string{"capacity.reservation": "b200"}}}
	inOrder(t, effectOf(c), "its reservation")
}
