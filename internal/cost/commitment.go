package cost

import (
	"maps"
	"math"
	"slices"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

var termMonths = map[string]float64{"1y": 12, "3y": 36}

// Quotes prices a cluster's commitments, in the order of their pools. facts is
// nil when the cloud was not read.
func Quotes(own schema.Prices, c schema.Cluster, facts *plan.Facts) (quotes []plan.Quote) {
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		pool := c.Pools[name]
		if pool.Commitment == nil || pool.Commitment.Kind == "flexible" {
			continue
		}
		q := plan.Quote{Pool: name, MachineType: pool.MachineType, Machines: pool.Commitment.Machines, Term: pool.Commitment.Term, State: plan.QuoteUnknown}
		overTerm := func(hourly float64) *float64 {
			return new(math.Round(hourly*hoursPerMonth*termMonths[q.Term]*float64(q.Machines)*100) / 100)
		}
		if committed := (Book{own}).machine(q.MachineType, q.Term).hourly; committed > 0 {
			q.Total = overTerm(committed)
			// These families earn no sustained-use discount, so the usual price holds all month.
			if usual := (Book{own}).machine(q.MachineType, pool.Capacity.Model).hourly; usual > 0 {
				q.Saving = overTerm(usual - committed)
			}
		}
		if facts != nil && c.GCP != nil && facts.CommitmentErrors[c.GCP.Project+"/"+c.GCP.Region()] == "" {
			q.State = plan.QuoteUnbought
			for _, p := range facts.Commitments {
				if !p.Ended && p.Project == c.GCP.Project && p.Region == c.GCP.Region() && p.Cluster == c.Name &&
					p.Pool == name && p.MachineType == q.MachineType && p.Machines == q.Machines && p.Term == q.Term {
					q.State, q.Purchase = plan.QuoteBought, &p
				}
			}
		}
		quotes = append(quotes, q)
	}
	return quotes
}
