package notify

import (
	"slices"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// Ending is the Kind for a reservation that is near its end.
const Ending Kind = "ending"

// trackEndings tells of a cluster's reservations each time that the warning
// about them changes, which it does 30 days, 7 days and 1 day ahead.
func (n *Notifier) trackEndings(now time.Time, fleet string, round plan.Round, i int) {
	c := round.Plan.Clusters[i]
	near := slices.DeleteFunc(slices.Clone(c.Findings), func(f plan.Finding) bool { return f.Rule != "reservation-end" })
	// A pass that could not judge the reservations ends no episode.
	unread := slices.ContainsFunc(round.Plan.Reservations, func(r plan.Reservation) bool { return r.Error != "" })
	if len(near) == 0 && (unread || c.Error != "" || round.Outcomes[i].State == plan.Refused) {
		return
	}
	var cause string
	for _, f := range near {
		cause += f.Message
	}
	n.track(now, "cluster/"+c.Name+"/"+string(Ending), len(near) > 0, cause, func() string {
		return n.message(Ending, fleet, c.Name, round.Plan.Commit, describe(near))
	})
}
