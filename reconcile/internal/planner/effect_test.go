package planner

import (
	"testing"

	"github.com/muster-hpc/muster/schema/plan"
)

func TestTheWaitForAFailedPrologNamesTheWayOut(t *testing.T) {
	m := repairModel(2)
	for i := range m.Report.Nodes {
		if node := &m.Report.Nodes[i]; node.Name == gpu(2) {
			node.Ready, node.Drain, node.Reason, node.Problem = false, true, "Prolog error", "the prolog of job 5 failed"
		}
	}
	says(t, m.plan(), plan.WaitNode, "the prolog of job 5 failed; once that is mended, run muster node uncordon lab "+gpu(2))
}
