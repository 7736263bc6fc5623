package planner

import (
	"cmp"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// unwanted is the group of the machines that are in no pool, and are neither the
// head nor the login node. No pool can have this name.
const unwanted = "(none)"

// settle finds the machine behind a description that has a name. It reports false
// for an adopted one that is elsewhere in the cluster, and must first leave there.
func (p *planner) settle(desired *plan.Resource) bool {
	m := p.machine(desired.Name, desired.Pool)
	switch {
	case !desired.Adopted:
	case m.actual == nil:
		m.pool = desired.Pool
	case m.pool != desired.Pool:
		m.moving = desired
		return false
	}
	return true
}

// adopt wants the machines that a pool names.
func (p *planner) adopt(g *group) {
	for _, m := range g.machines {
		if desired := g.adopted[m.name]; desired != nil {
			m.want(desired)
		}
	}
}

// adopted reports whether muster did not make the machine.
func (m *machine) adopted() bool {
	return m.actual != nil && m.actual.Adopted || m.actual == nil && m.member.Adopted
}

// aloof reports whether a machine is one that its pool has adopted beside its own.
// The pool's shape says nothing of it, nor it of the shape.
func (g *group) aloof(m *machine) bool { return g.adopted[m.name] != nil && !g.template.Adopted }

// returning reports whether a machine has been released, and is to be taken in
// again under the same ID. Its doom must leave the roster in between.
func (m *machine) returning() bool {
	return m.actual == nil && m.member.Close.Final && m.desired != nil && m.desired.ID == m.member.InstanceID
}

// move turns the deletion of a machine into its passing to another part of the cluster.
func (m *machine) move(c *plan.Change) {
	c.Action, c.Desired, c.Path = plan.Replace, m.moving, m.moving.Path
	c.Fields = []plan.Field{{Name: "pool", From: m.pool, To: m.moving.Pool, ForcesReplacement: true}}
}

// memberOf returns a machine's entry in the roster.
func (p *planner) memberOf(m *machine) wire.Member {
	member := wire.Member{
		Name: m.name, InstanceID: m.actual.ID, Address: m.actual.Address, Role: p.role(m.name), Pool: m.pool,
		Adopted: m.actual.Adopted, MachineType: m.actual.MachineType(), Topology: m.topology(), Close: m.close,
	}
	switch {
	case member.Role == wire.RoleHead:
		member.Login = m.name == p.Cluster.LoginName()
	case m.pool != "":
		member.Role = wire.RoleWorker
	case member.Adopted:
		member.Role = wire.RoleLogin
	}
	return member
}

// guardAdoptions refuses to take in a machine that does not fit its pool.
func (p *planner) guardAdoptions() {
	for _, desired := range p.Desired {
		if m := p.machines[desired.Name]; desired.Adopted && desired.Absent && m != nil && m.actual == nil && !p.ending {
			// One that was deleted by hand must not hold up the cluster's other changes.
			severity := plan.Deny
			if m.member.Name != "" {
				severity = plan.Warn
			}
			p.find(severity, "cannot-adopt", desired.Path, "%s", desired.Aliases["absent"])
		}
	}
	if p.Orders != nil && len(p.orders.Roster) > 0 && (p.orders.Kubernetes == nil) != (p.Cluster.Kubernetes == nil) {
		p.find(plan.Deny, "scheduler-changed", "scheduler", "cluster %s has machines that run the other scheduler; restore the value, or describe a new cluster beside this one", p.Cluster.Name)
	}
}

// quarantine is the top of the ladder for a machine that muster cannot replace.
// It gives up its share of the budget, since people may take days.
func (r *rollout) quarantine(m *machine, record Mending) {
	r.shut(m, closedQuarantine)
	delete(r.ledger.Outages, m.name)
	r.find(plan.Warn, "node-quarantined", "nodes."+m.name, "%s is quarantined, and takes no jobs: %s; mend it, and then reboot it or run muster repair dismiss %s %[1]s",
		m.name, record.Reason, r.Cluster.Name)
}

// unenrolled says why nothing has been heard of a machine.
func (m *machine) unenrolled() string {
	return cmp.Or(m.actual.Aliases["enrolment"], "its agent has not enrolled yet")
}
