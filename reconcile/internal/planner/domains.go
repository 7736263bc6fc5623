package planner

import (
	"cmp"
	"fmt"
	"slices"
)

// domainOf returns which NVLink domain a machine is in, from one, or zero if
// its pool has none.
func domainOf(name string, size int) int {
	if size == 0 {
		return 0
	}
	return (number(name)-1)/size + 1
}

func (g *group) domain(m *machine) int { return domainOf(m.name, g.template.Domain) }

// byDomain orders a pool's machines, already in the order in which they are to
// be kept, so that whole domains go. A domain is as dear as its dearest machine.
func (g *group) byDomain(machines []*machine) {
	first := map[int]int{}
	for i, m := range slices.Backward(machines) {
		first[g.domain(m)] = i
	}
	slices.SortStableFunc(machines, func(a, b *machine) int { return cmp.Compare(first[g.domain(a)], first[g.domain(b)]) })
}

// wholeDomains keeps those idle machines whose domain has no other.
func (g *group) wholeDomains(idle, all []*machine) []*machine {
	inUse := map[int]bool{}
	for _, m := range all {
		if g.template.Domain > 0 && m.actual != nil && !slices.Contains(idle, m) {
			inUse[g.domain(m)] = true
		}
	}
	return slices.DeleteFunc(idle, func(m *machine) bool { return inUse[g.domain(m)] })
}

// holdouts returns, for each domain, an old machine that still has or may get a
// job. A domain's machines must agree on their driver, so they go together.
func (r *rollout) holdouts() map[int]*machine {
	found := map[int]*machine{}
	for _, m := range r.old {
		if r.template.Domain > 0 && (len(m.jobs) > 0 || m.mayTakeJobs()) {
			found[r.domain(m)] = m
		}
	}
	return found
}

// cohort names the machines that share a place in the budget with this one: its
// domain in a rollout, and otherwise the nodes of the job that it waited for.
func (p *planner) cohort(g *group, m *machine) string {
	if g.template.Domain > 0 && m.close.Reason == closedRollout {
		return fmt.Sprint("domain ", g.domain(m))
	}
	return p.ledger.Drains[m.name].Job
}
