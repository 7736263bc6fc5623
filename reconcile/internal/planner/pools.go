package planner

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/calendar"
	"github.com/muster-hpc/muster/schema/plan"
)

// choose decides which machines a pool should have. It keeps the ones that are
// most missed, brings back those that vanished, and then takes the lowest free
// numbers. Whatever else exists in the pool is surplus.
func (p *planner) choose(g *group) {
	candidates := slices.DeleteFunc(slices.Clone(g.machines), func(m *machine) bool {
		return m.adopted() || !p.named(m) || p.Cluster.Nodes[m.name].Removed
	})
	size, least := p.size(g, candidates)
	if len(candidates) > size {
		slices.SortFunc(candidates, func(a, b *machine) int {
			return cmp.Or(cmp.Compare(p.spareness(a), p.spareness(b)), latestEnd(b.lastJob()).Compare(latestEnd(a.lastJob())), byNumber(a, b))
		})
		g.byDomain(candidates)
		candidates = candidates[:size]
	}
	for n := 1; len(candidates) < size; n++ {
		if name := p.Cluster.MachineName(g.name, n); p.machines[name] == nil && !p.Cluster.Nodes[name].Removed {
			m := p.machine(name, g.name)
			candidates, g.machines = append(candidates, m), append(g.machines, m)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *machine) int { return compareBools(a.actual == nil, b.actual == nil) })
	for i, m := range candidates {
		m.elastic = m.actual == nil && i >= least
		m.want(g.template)
	}
	slices.SortFunc(g.machines, byNumber)
}

// named reports whether a pool's machine was adopted, or has a name that muster
// gives. The scheduler knows no others.
func (p *planner) named(m *machine) bool {
	return m.adopted() || m.name == p.Cluster.MachineName(m.pool, max(number(m.name), 1))
}

// spareness ranks a pool's machines for removal, the first to go highest.
func (p *planner) spareness(m *machine) int {
	// A node that is between two jobs does not take a draining one's turn, or on
	// a busy cluster the two could swap for ever.
	const settledIdle = time.Minute
	leaving := m.leaving()
	empty := p.unknown == "" && len(m.jobs) == 0
	ranks := []bool{
		m.close.Final && leaving,
		m.actual == nil,
		m.elastic,
		!m.rostered() || m.close.Reason == closedExtra,
		leaving && empty,
		m.actual != nil && m.actual.Stopped || empty && !m.ready(),
		empty && m.node.Cordoned,
		empty && (m.closed() || !m.node.IdleSince.IsZero() && p.Now.Sub(m.node.IdleSince) > settledIdle),
		leaving,
		empty,
		p.unknown == "" && (!m.ready() || m.node.Cordoned),
		true,
	}
	return -slices.Index(ranks, true)
}

// size returns how many machines a pool should have now, and how many of those
// the config asks for rather than the queue. It marks as elastic the machines
// that have been idle too long.
func (p *planner) size(g *group, candidates []*machine) (size, least int) {
	pool := p.Cluster.Pools[g.name]
	if pool.MaxSize <= pool.Size {
		return pool.Size, pool.Size
	}
	shape, recorded := p.ledger.Proven[g.name]
	unproven := recorded && !maps.Equal(shape.Fields, g.fields)
	spare := 0
	var idle []*machine
	for _, m := range candidates {
		outage, out := p.ledger.Outages[m.name]
		if !out && (m.close.Final || m.actual == nil && !m.node.Ready) {
			continue
		}
		size++
		switch empty := len(m.jobs) == 0; {
		case m.node.Cordoned || p.ledger.Repairs[m.name].Away || unproven && outage.Canary:
		case out || m.closed() && m.close.Reason != closedSurplus && !empty:
			// What a rollout keeps from the queue is coming back.
			spare++
		case empty:
			spare++
			if !m.node.IdleSince.IsZero() && p.Now.Sub(m.node.IdleSince) >= duration(pool.IdleTimeout, 10*time.Minute) {
				idle = append(idle, m)
			}
		}
	}
	least = pool.Size
	if size == 0 && least == 0 && unproven && p.mode == full && calendar.InMaintenance(p.Cluster, p.Now) {
		// Nothing else would ever try the new shape.
		size, least = 1, 1
	}
	if p.unknown == "" && p.mode < repairing {
		lacking := p.Report.Demand[g.name] - spare
		slices.SortStableFunc(idle, func(a, b *machine) int { return cmp.Or(compareBools(b.closed(), a.closed()), byNumber(b, a)) })
		idle = g.wholeDomains(idle, candidates)
		step := max(g.template.Domain, 1)
		idle = idle[:max(min(len(idle), -lacking, size-least), 0)/step*step]
		for _, m := range idle {
			m.elastic = true
		}
		size = (size + max(lacking, 0) - len(idle) + step - 1) / step * step
	}
	return min(max(size, least), pool.MaxSize), least
}

// planSurplus drains and deletes the machines that a pool should not have.
func (p *planner) planSurplus(g *group) {
	for _, m := range g.machines {
		if m.desired != nil || m.actual == nil {
			continue
		}
		cause, reason := plan.Removed, closedSurplus
		switch {
		case m.elastic:
			cause = plan.Demand
		case m.moving != nil:
			cause = plan.Changed
		case m.close.Reason == closedExtra || p.Orders != nil && !m.rostered() && !m.adopted():
			cause, reason = plan.Drift, closedExtra
		}
		var hindrance obstacle
		switch {
		case m.doomed():
		case !p.named(m):
			hindrance = stranger
		case cause == plan.Drift && p.LeaveDrift:
			m.open()
			hindrance = reportedOnly
		case p.mode >= repairing:
			continue
		case p.mode == frozen && cause.Edit():
			m.open()
			continue
		case m.actual.Address == "":
			hindrance = because(plan.WaitOperation, "%s", m.actual.Busy)
		case p.unknown != "" && !m.closed() && !m.actual.Stopped:
			hindrance = because(plan.WaitHead, "which nodes are idle is unknown: %s", p.unknown)
		default:
			p.shut(m, reason)
			m.close.Evict = m.close.Evict || p.overstayed(m, p.Cluster.Pools[g.name].Rollout.DrainDeadline)
			m.close.Vacate, m.close.Final = m.close.Vacate || p.vacatable(m), p.retired(m)
		}
		p.disturb(m, cause, hindrance)
	}
}

var (
	stranger = because(plan.WaitDisruptive,
		"it carries the cluster's mark, but muster did not make it and cannot tell what runs on it; delete it yourself, or remove its muster- labels")
	reportedOnly = because(plan.WaitReported, OnlyReported)
)

// OnlyReported is the reason for leaving drift as it is.
const OnlyReported = `loop.drift is "report", so the loop leaves it`

// number returns the number that ends a machine's name, or zero.
func number(name string) int {
	n, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return n
}
