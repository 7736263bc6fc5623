package planner

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A group is a set of machines that are meant to be alike: a pool, the head or
// the login node.
type group struct {
	name string
	// template is nil for a pool that has left the config.
	template *plan.Resource
	// adopted holds the descriptions of the machines that a pool names.
	adopted map[string]*plan.Resource
	// fields are those of the template that cannot change in place, and shape is
	// their digest.
	fields map[string]string
	shape  string
	// machines is sorted by number, and has the wanted and the surplus.
	machines []*machine
}

func (g *group) isPool() bool {
	return g.name != string(wire.RoleHead) && g.name != string(wire.RoleLogin)
}

// group sorts the machines into groups, the head and the login node first.
func (p *planner) group() {
	byName := map[string]*group{}
	of := func(name, pool string) *group {
		if role := p.role(name); pool != "" || role == wire.RoleWorker {
			name = cmp.Or(pool, unwanted)
		} else {
			name = string(role)
		}
		if byName[name] == nil {
			byName[name] = &group{name: name, adopted: map[string]*plan.Resource{}}
		}
		return byName[name]
	}
	for _, desired := range p.Desired {
		switch {
		case desired.Kind != plan.Machine || desired.Name != "" && !p.settle(&desired):
		case desired.Name != "" && desired.Pool != "":
			of(desired.Name, desired.Pool).adopted[desired.Name] = &desired
		default:
			g := of(desired.Name, desired.Pool)
			g.template, g.fields = &desired, fixedFields(desired)
			g.shape = digest(g.fields)
		}
	}
	for _, m := range p.machines {
		g := of(m.name, m.pool)
		g.machines = append(g.machines, m)
	}
	for _, g := range byName {
		slices.SortFunc(g.machines, byNumber)
		if g.template != nil {
			g.template.Pinned = p.pins(g)
		}
	}
	p.groups = slices.SortedFunc(maps.Values(byName), func(a, b *group) int {
		return cmp.Or(compareBools(a.isPool(), b.isPool()), cmp.Compare(a.name, b.name))
	})
	maps.DeleteFunc(p.ledger.Rolling, func(name string, _ bool) bool { return byName[name] == nil })
	maps.DeleteFunc(p.ledger.Tripped, func(name string, _ []string) bool { return byName[name] == nil })
	if p.mode == full {
		maps.DeleteFunc(p.ledger.Proven, func(name string, _ Shape) bool { return byName[name] == nil })
	}
}

func byNumber(a, b *machine) int {
	return cmp.Or(cmp.Compare(number(a.name), number(b.name)), cmp.Compare(a.name, b.name))
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func fixedFields(desired plan.Resource) map[string]string {
	fields := maps.Clone(desired.Fields)
	maps.DeleteFunc(fields, func(name, value string) bool {
		disruption, inPlace := desired.Effect(name)
		return value == "" || inPlace && disruption == plan.None
	})
	return fields
}

// pins returns what the template's fields stood for when they were first
// resolved. An image family moves on, and a group must not follow it unasked.
func (p *planner) pins(g *group) map[string]string {
	pins := map[string]string{}
	take := func(fields, resolved map[string]string) {
		for name, value := range resolved {
			if pins[name] == "" && value != "" && g.fields[name] != "" && fields[name] == g.fields[name] {
				pins[name] = value
			}
		}
	}
	take(p.ledger.Proven[g.name].Fields, p.ledger.Proven[g.name].Pinned)
	for _, m := range g.machines {
		if m.actual != nil && !m.actual.Adopted {
			take(m.actual.Fields, m.actual.Aliases)
		}
	}
	return pins
}

// want makes a machine one that should exist, as the template describes it.
func (m *machine) want(template *plan.Resource) {
	desired := *template
	desired.Name, m.desired, m.stale = m.name, &desired, nil
	if m.actual == nil {
		return
	}
	_, m.stale = differences(m.desired, m.actual)
	if m.actual.Busy != "" && !m.actual.Queued {
		m.stale = slices.DeleteFunc(m.stale, halfSet)
	}
}

// halfSet reports whether a difference may only be a field that the cloud, which
// is busy with the machine, has yet to set.
func halfSet(f plan.Field) bool { return f.From == "" || f.From == "0" }

// fresh reports whether the machine is wanted, exists, and is as described.
func (m *machine) fresh() bool {
	return m.desired != nil && m.actual != nil && len(m.stale) == 0 && !m.close.Final
}

// prove reports whether a machine has come up as the group's template describes
// it, and records the first that does.
func (p *planner) prove(g *group) bool {
	known, recorded := p.ledger.Proven[g.name]
	if recorded && maps.Equal(known.Fields, g.fields) {
		return true
	}
	if p.mode >= repairing {
		// The description may be out of date, so it proves nothing.
		return !recorded
	}
	if p.unknown == "" && slices.ContainsFunc(g.machines, func(m *machine) bool { return m.fresh() && m.settled() && m.ready() && !g.aloof(m) }) {
		pool := shapeOf(p.Cluster, g.name)
		p.ledger.Proven[g.name] = Shape{Fields: g.fields, Pinned: g.template.Pinned, Pool: pool, Type: p.types[pool.MachineType]}
		return true
	}
	// A group's first machines have nothing to be compared with.
	return !recorded && !slices.ContainsFunc(g.machines, func(m *machine) bool { return len(m.stale) > 0 })
}

// shapeOf returns the part of a description that makes a group's machines.
func shapeOf(c schema.Cluster, group string) schema.Pool {
	switch wire.Role(group) {
	case wire.RoleHead:
		return schema.Pool{MachineType: c.Head.MachineType, Image: c.Head.Image, Software: c.Head.Software, BootDisk: c.Head.BootDisk}
	case wire.RoleLogin:
		return schema.Pool{MachineType: c.Login.MachineType, Image: c.Login.Image, Software: c.Login.Software, BootDisk: c.Login.BootDisk}
	}
	// The ledger need not list a pool's machines again.
	pool := c.Pools[group]
	pool.Hosts, pool.Adopt = nil, nil
	return pool
}

// fallback returns the template of the group's last proven shape, or nil.
func (p *planner) fallback(g *group) *plan.Resource {
	shape, recorded := p.ledger.Proven[g.name]
	if !recorded || p.Expand == nil {
		return nil
	}
	c, pool := p.Cluster, shape.Pool
	c.MachineTypes, c.Pools = p.types, maps.Clone(c.Pools)
	switch wire.Role(g.name) {
	case wire.RoleHead:
		c.Head.MachineType, c.Head.Image, c.Head.BootDisk = pool.MachineType, pool.Image, pool.BootDisk
	case wire.RoleLogin:
		c.Login.MachineType, c.Login.Image, c.Login.BootDisk = pool.MachineType, pool.Image, pool.BootDisk
	default:
		pool.Labels = c.Pools[g.name].Labels
		c.Pools[g.name] = pool
	}
	for _, r := range p.Expand(c) {
		if r.Kind == plan.Machine && r.Name == g.template.Name && r.Pool == g.template.Pool {
			r.Pinned, r.Batch = shape.Pinned, "proven"
			return &r
		}
	}
	return nil
}

// planMachines plans every machine, and settles its closure.
func (p *planner) planMachines() {
	p.noteWaking()
	for _, g := range p.groups {
		switch {
		case p.ending:
			p.planEnd(g)
		case g.template != nil && !g.isPool():
			p.planService(g)
		default:
			first := len(p.out.Changes)
			p.planSurplus(g)
			if g.template != nil {
				p.planRollout(g)
			}
			p.keepTogether(g, p.out.Changes[first:])
			p.warnOfDeadline(g, p.out.Changes[first:])
			p.warnOfExpiry(g)
		}
	}
	maps.DeleteFunc(p.ledger.Outages, func(name string, _ Outage) bool {
		return p.ending || p.mode < repairing && (p.machines[name] == nil || p.machines[name].desired == nil)
	})
	maps.DeleteFunc(p.ledger.Repairs, func(name string, _ Mending) bool {
		return p.ending || p.mode < repairing && (p.machines[name] == nil || p.machines[name].desired == nil)
	})
	p.noteFaults()
	p.noteDrains()
}

// bring plans the creation of a wanted machine that does not exist.
func (p *planner) bring(m *machine, hindrance obstacle) {
	c := p.creation(m.desired)
	outage, out := p.ledger.Outages[m.name]
	switch {
	case m.request != nil:
		c.Cause = plan.Requested
	case out && outage.Old != "":
		c.Cause = plan.Pending
	case m.elastic:
		c.Cause = plan.Demand
	case m.member.Name != "" && !m.member.Close.Final:
		c.Cause = plan.Missing
	}
	if m.desired.Adopted && m.desired.Absent {
		hindrance = because(plan.WaitDisruptive, "%s", m.desired.Aliases["absent"])
	}
	if hindrance.code != "" {
		hindrance.delay(&c)
	}
	p.add(c)
}

// condemn dooms a wanted machine, and begins its outage.
func (p *planner) condemn(g *group, m *machine, reason string) {
	p.shut(m, reason)
	m.close.Final = true
	p.ledger.Outages[m.name] = Outage{Since: p.Now, Old: m.actual.ID, Shape: g.shape, Job: p.cohort(g, m)}
}

// replacementCause tells a machine that was changed by hand from one that an
// edit, or the revert of one, has left behind.
func (p *planner) replacementCause(g *group, m *machine) plan.Cause {
	_, out := p.ledger.Outages[m.name]
	// A revert can come after a rollout's end and before the record says so.
	shape, recorded := p.ledger.Proven[g.name]
	switch {
	case m.request != nil:
		return plan.Requested
	case p.mending(m):
		return plan.Faulted
	case len(m.stale) == 0:
		return plan.Pending
	case out || p.ledger.Rolling[g.name] || recorded && !maps.Equal(shape.Fields, g.fields):
		return plan.Changed
	}
	return p.cause(m.desired, m.stale)
}
