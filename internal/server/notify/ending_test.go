package notify

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

func TestEachStepTowardAReservationsEndIsToldOnce(t *testing.T) {
	n := newRoom(t).notifier()
	for _, step := range []string{"", "30 days", "30 days", "unread", "30 days", "7 days", "7 days", "1 day", "1 day", ""} {
		pass := round("converged")
		if step == "unread" {
			pass.Plan.Reservations = []plan.Reservation{{Error: "no answer"}}
		} else if step != "" {
			pass.Plan.Clusters[0].Findings = []plan.Finding{{Rule: "reservation-end", Severity: plan.Warn, Message: "ends within " + step}}
		}
		n.Round(time.Now(), "research", pass, false)
	}
	if told := n.state.Outbox; len(told) != 3 || !strings.Contains(told[1], "*ending*") || !strings.Contains(told[1], "7 days") {
		t.Errorf("told %q", told)
	}
}
