package reconcile

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestAReplacementTellsOfItsNewMachinesProblemOnly(t *testing.T) {
	request, spec := plan.Request{ID: "r", Verb: plan.VerbReplace}, &schema.Cluster{Name: "lab"}
	v := view{
		described: spec, actual: []plan.Resource{{Ref: plan.Ref{Kind: plan.Machine, Name: spec.HeadName()}, ID: "head"}},
		requests: []store.Request{{Request: request, Instances: map[string]string{"lab-gpu-001": "old"}}},
	}
	for instance, want := range map[string]string{"old": "", "": "", "new": "the new lab-gpu-001 is not ready: its script failed"} {
		v.report = &wire.Report{InstanceID: "head", Time: time.Now(), Nodes: []wire.Node{
			{Name: "lab-cpu-001", InstanceID: "other", Problem: "not this one"}, {Name: "lab-gpu-001", InstanceID: instance, Problem: "its script failed"},
		}}
		if got := v.successorProblem(request); got != want {
			t.Errorf("instance %q gives %q, want %q", instance, got, want)
		}
	}
}
