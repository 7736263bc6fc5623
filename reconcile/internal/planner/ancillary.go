package planner

import (
	"slices"

	"github.com/muster-hpc/muster/schema/plan"
)

// Outlasts reports whether a cluster that has ended keeps a resource: the
// volumes and what they are reached through, the images, and the mailbox, which
// holds the lease and says how it ended.
func Outlasts(r plan.Resource) bool {
	return !r.Ancillary && slices.Contains([]plan.Kind{plan.Volume, plan.Peering, plan.Network, plan.Subnet, plan.Image, plan.Mailbox}, r.Kind)
}

// released reports whether only what outlasts the cluster is left.
func (p *planner) released() bool {
	return !slices.ContainsFunc(p.Actual, func(r plan.Resource) bool { return !Outlasts(r) })
}

// tidy deletes what the provider made on the way to something else, once that
// has no more use for it.
func (p *planner) tidy(actual *plan.Resource) {
	switch {
	case p.ending && p.ledger.Phase == "":
	case p.ending && actual.Kind == plan.Builder:
		p.release(actual, p.releaseCause(), "")
	case p.ending && actual.UsedBy != "":
		p.release(actual, p.releaseCause(), actual.UsedBy+" to have gone")
	case p.ending:
		p.release(actual, p.releaseCause(), "")
	case actual.UsedBy == "" && !p.mayNeed(actual):
		p.release(actual, plan.Pending, "")
	}
}

// mayNeed reports whether a machine that is yet to be made may use an ancillary
// resource. The networks of an earlier shape serve until the next is proven.
func (p *planner) mayNeed(actual *plan.Resource) bool {
	if actual.Kind == plan.Network || actual.Kind == plan.Subnet || actual.Kind == plan.Firewall {
		return p.mode != full || len(p.ledger.Rolling) > 0
	}
	for _, m := range p.machines {
		if actual.Pool != "" && m.pool == actual.Pool && m.desired != nil && (m.actual == nil || m.doomed()) {
			return true
		}
	}
	return false
}
