package policy

import (
	"cmp"

	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/schema"
)

// costs prices each cluster that is to be judged, and the whole fleet. Pools
// count at their maxSize, which they can reach with no further review.
func costs(in Input) (map[string]clusterCost, fleetCost) {
	prices := in.Fleet.Prices
	judged := map[string]clusterCost{}
	for _, name := range in.Clusters {
		judged[name] = clusterCost{}
	}
	// With no plan, a cluster that has no earlier description need not be new.
	compared := in.Before != nil && (in.Observed || in.Offline || len(in.Before) > 0)
	var total fleetCost
	var befores, afters []*schema.Cluster
	described := map[string]bool{}
	for i := range in.Fleet.Clusters {
		after := &in.Fleet.Clusters[i]
		_, isJudged := judged[after.Name]
		before := in.Before[after.Name]
		if !compared || before == nil && !isJudged {
			before = after
		}
		befores, afters, described[after.Name] = append(befores, before), append(afters, after), true
		if !isJudged {
			continue
		}
		from, to := cost.AtMost(prices, before), cost.AtMost(prices, after)
		c := clusterCost{
			Before: from.Cost(), After: to.Cost(), AtSize: cost.Of(prices, after).Cost(),
			Path: cmp.Or(to.Dearest(from), to.Dearest(cost.Bill{})), AddsUnknown: to.UnknownBeyond(from),
		}
		if total.Dearest == "" || c.After.Monthly > judged[total.Dearest].After.Monthly {
			total.Dearest = after.Name
		}
		judged[after.Name] = c
	}
	// Breaking or deleting a cluster's files stops none of its machines, so it
	// must not free any of the budget.
	for _, name := range keysOf(in.Before, nil) {
		if !described[name] {
			befores, afters = append(befores, in.Before[name]), append(afters, in.Before[name])
		}
	}
	total.Before, total.After = cost.AtMost(prices, befores...).Cost(), cost.AtMost(prices, afters...).Cost()
	return judged, total
}
