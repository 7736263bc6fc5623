package reconcile

import (
	"errors"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestARemedyNeedsTheAcknowledgementOfTheClosureThatStands(t *testing.T) {
	machine := &plan.Resource{Ref: plan.Ref{Kind: plan.Machine, Name: "lab-gpu-001"}, ID: "1"}
	steps := []plan.Change{{Action: plan.Update, Kind: plan.Machine, Name: machine.Name, Remedy: plan.Reboot, Actual: machine}}
	for name, c := range map[string]struct {
		order   int64
		unknown string
		want    error
	}{
		"acknowledged":      {order: 5},
		"reopened":          {want: providers.ErrRefused},
		"closed again":      {order: 7, want: providers.ErrRefused},
		"scheduler unknown": {order: 5, unknown: "squeue timed out", want: providers.ErrRefused},
	} {
		v := &view{
			orders: &wire.Orders{Roster: []wire.Member{{Name: machine.Name, InstanceID: "1", Close: wire.Closure{Order: c.order}}}},
			report: &wire.Report{Unknown: c.unknown, Nodes: []wire.Node{{Name: machine.Name, Ack: wire.Ack{Order: 5, InstanceID: "1", Empty: true}}}},
		}
		if err := v.checkSteps(steps); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
