package planner

import (
	"slices"

	"github.com/muster-hpc/muster/schema/plan"
)

// Forget plans the deletion of a cluster that has ended and whose directory is
// gone. Its volumes stay. So does its network, while a volume is on it or while
// needed says that another cluster's config names it. The mailbox goes last,
// since it holds the proof that the cluster has ended.
func Forget(in Input, needed func(network plan.Ref) bool) Output {
	if in.Orders != nil {
		// A cluster that has only just failed may not have released everything.
		out := Plan(in)
		if out.Findings = nil; len(out.Changes) > 0 {
			return out
		}
	}
	p := newPlanner(in, full)
	kept := slices.ContainsFunc(in.Actual, func(r plan.Resource) bool { return r.Kind == plan.Volume && r.Fields["network"] != "" })
	shared := slices.ContainsFunc(in.Actual, func(r plan.Resource) bool { return r.Kind == plan.Network && (r.UsedBy != "" || needed(r.Ref)) })
	earlier := ""
	for _, kind := range []plan.Kind{plan.Peering, plan.Subnet, plan.Network, plan.Mailbox} {
		for i := range in.Actual {
			actual := &in.Actual[i]
			if actual.Kind != kind || kind != plan.Mailbox && kept || kind == plan.Network && (actual.UsedBy != "" || needed(actual.Ref)) ||
				kind == plan.Peering && (actual.UsedBy != "" || shared) {
				continue
			}
			p.release(actual, plan.Removed, earlier)
			earlier = string(kind) + " " + actual.Name + " to have gone"
		}
	}
	return p.finish()
}
