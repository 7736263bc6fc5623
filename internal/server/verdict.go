package server

import (
	"fmt"
	"strings"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/notify"
	"github.com/muster-hpc/muster/schema/plan"
)

// applyContext names the status that says what became of a merged commit.
const applyContext = "muster/apply"

func status(state forge.State, description string) forge.Status {
	return forge.Status{Context: applyContext, State: state, Description: description}
}

func refusedOutright(rev *revision) forge.Status {
	return status(forge.Failure, "Refused: "+rev.refusal)
}

// judge sums a pass up as its commit's status. Overdue says that the commit has
// had as long as a cluster may take before it counts as stuck.
func judge(round plan.Round, overdue bool) forge.Status {
	if denial := firstDenial(round.Plan); denial != "" {
		return status(forge.Failure, "Refused: "+denial)
	}
	first := map[plan.State]string{}
	var remarks []string
	biding := false
	for i, o := range round.Outcomes {
		changes := round.Plan.Clusters[i].Changes
		edited, mending := false, len(changes) > 0
		for _, c := range changes {
			repair := c.Cause == plan.Faulted || c.Cause == plan.Announced
			edited, mending = edited || !c.Cause.Outside() && !repair, mending && repair
		}
		switch unfinished := o.State == plan.Progressing || o.State == plan.Held; {
		case o.State == plan.Converged:
		case unfinished && mending:
			// A repair can take weeks, and is no commit's doing.
			remarks = append(remarks, o.Cluster+" has nodes to mend")
		case o.State == plan.Progressing && notify.Biding(changes):
			biding = true
		case o.State == plan.Drifted, o.State == plan.Suspended, !edited && (o.State == plan.Paused || o.State == plan.Frozen):
			remarks = append(remarks, fmt.Sprintf("%s is %s", o.Cluster, o.State))
		case first[o.State] == "":
			first[o.State] = o.Cluster + ": " + o.Reason
		}
	}
	switch {
	case first[plan.Refused] != "":
		return status(forge.Failure, "Refused: "+first[plan.Refused])
	case first[plan.Failed] != "":
		return status(forge.Errored, "Will try again: "+first[plan.Failed])
	case first[plan.Progressing] != "" && overdue:
		return status(forge.Errored, "Stuck, and still trying: "+first[plan.Progressing])
	case first[plan.Progressing] != "" || biding:
		return status(forge.Pending, "Applying")
	case first[plan.Held] != "":
		return status(forge.Failure, "Not applied in full: "+first[plan.Held])
	case first[plan.Frozen] != "":
		return status(forge.Pending, "Frozen: "+first[plan.Frozen])
	case first[plan.Paused] != "":
		return status(forge.Pending, "Paused: "+first[plan.Paused])
	case len(remarks) > 0:
		return status(forge.Success, "Applied, except that "+strings.Join(remarks, ", "))
	}
	return status(forge.Success, "Applied")
}

// resting reports whether a pass leaves nothing in progress but long waits, which
// do not count toward being stuck.
func resting(round plan.Round) bool {
	some := false
	for i, o := range round.Outcomes {
		biding := notify.Biding(round.Plan.Clusters[i].Changes)
		if o.State == plan.Progressing && !biding {
			return false
		}
		some = some || biding
	}
	return some
}
