package planner

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// guard refuses the plans that would put data at risk or build half a cluster.
// These are not policies, since no team should be able to switch them off.
func (p *planner) guard() {
	for _, c := range p.out.Changes {
		switch {
		case c.Kind == plan.Machine && c.Pool != "":
		case c.WaitingFor == plan.WaitName && c.Path == "hosts":
			p.find(plan.Deny, "name-taken", c.Path,
				"%s is the head of another fleet's cluster %s, so muster leaves it alone; choose another head, or restore fleet.name if that changed", c.Desired.Scope, p.Cluster.Name)
		case c.WaitingFor == plan.WaitName && !c.Desired.Adopted:
			p.find(plan.Deny, "name-taken", c.Path,
				"%s %s exists in %s and does not carry this cluster's mark, so muster leaves it alone; "+
					"give the cluster another name, or restore fleet.name if that changed", c.Kind, c.Name, c.Desired.Scope)
		case c.Kind == plan.Volume && c.Action == plan.Replace:
			f := c.Fields[0]
			otherwise := ", or add a second volume and copy the data across"
			if f.Name == "location" || f.Name == "network" || !strings.HasPrefix(c.Path, "volumes.") {
				otherwise = ", or describe a new cluster beside this one"
			}
			p.find(plan.Deny, "volume-replaced", fieldPath(c, f),
				"changing %s from %s to %s would replace volume %s and lose its data; restore the value%s", f.Name, f.From, f.To, c.Name, otherwise)
		case c.Action == plan.Replace && (c.Kind == plan.Network || c.Kind == plan.Subnet || c.Kind == plan.Mailbox):
			f := c.Fields[0]
			p.find(plan.Deny, "cluster-moved", fieldPath(c, f),
				"changing %s from %s to %s would replace %s %s, and with it the whole cluster; restore the value, or describe a new cluster beside this one",
				f.Name, f.From, f.To, c.Kind, c.Name)
		case c.Action == plan.Update && (c.Kind == plan.User || c.Kind == plan.Group):
			p.guardOwnership(c)
		case c.Action == plan.Create && c.Kind == plan.User && len(p.orders.Roster) > 0:
			for name, user := range p.orders.Users {
				if user.UID == p.Cluster.Users[c.Name].UID {
					p.find(plan.Deny, "id-changed", c.Path+".uid",
						"uid %d is still %s's, with their files and jobs; give %s another, or remove %[2]s, apply, and then add %[3]s", user.UID, name, c.Name)
				}
			}
		}
	}
	p.guardPlace()
	p.guardAdoptions()
	p.guardRenamedVolumes()
	p.guardRenamedPools()
	p.warnOfLogouts()
	p.warnOfTakenNames()
}

// guardPlace refuses a move that the cloud's lists do not show, as when the zone
// that the cluster is in cannot be reached and only the orders say that it matters.
func (p *planner) guardPlace() {
	head := slices.IndexFunc(p.Desired, func(r plan.Resource) bool { return r.Kind == plan.Machine && r.Name == p.Cluster.HeadName() })
	if head < 0 || p.ledger.Place == "" || p.ledger.Place == p.Desired[head].Scope || plan.Denied(p.out.Findings) {
		return
	}
	move := plan.Field{Name: "location", From: p.ledger.Place, To: p.Desired[head].Scope}
	p.find(plan.Deny, "cluster-moved", fieldPath(plan.Change{}, move),
		"cluster %s is in %s, and cannot move to %s; restore the value, or describe a new cluster beside this one", p.Cluster.Name, move.From, move.To)
}

// warnOfTakenNames does not deny, since one stranger must not hold up a pool's
// other machines. It adds nothing to a cluster that is refused for its names.
func (p *planner) warnOfTakenNames() {
	taken := map[string][]string{}
	for _, c := range p.out.Changes {
		if c.WaitingFor == plan.WaitName {
			taken[c.Pool] = append(taken[c.Pool], c.Name)
		}
	}
	if len(taken[""]) > 0 {
		return
	}
	for _, pool := range slices.Sorted(maps.Keys(taken)) {
		p.find(plan.Warn, "name-taken", "pools."+pool,
			"pool %s goes without %d of its machines, since others that are not this cluster's have their names, such as %s; "+
				"remove those, or mark each name as removed under nodes", pool, len(taken[pool]), taken[pool][0])
	}
}

// guardRenamedPools catches a new pool that is just like one that leaves, whose
// GPUs would be handed back only to be asked for again.
func (p *planner) guardRenamedPools() {
	for _, old := range p.groups {
		i := slices.IndexFunc(old.machines, func(m *machine) bool { return m.actual != nil && m.actual.Scarce && m.member.Close.Order == 0 })
		if old.template != nil || i < 0 || p.ending {
			continue
		}
		for name, pool := range p.Cluster.Pools {
			if _, known := p.orders.Pools[name]; !known && pool.MachineType == old.machines[i].actual.Fields["machineType"] {
				p.find(plan.Deny, "pool-renamed", "pools."+name,
					"pool %s would be new machines, and the unreserved GPUs of pool %s, which may not come back, would all be handed back; "+
						"give the pool its old name again, or add %[1]s first and remove %[2]s once that is up", name, old.name)
			}
		}
	}
}

// warnOfLogouts names the interactive jobs that end with their owner's sessions.
func (p *planner) warnOfLogouts() {
	if p.unknown != "" {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(p.orders.Users)) {
		var jobs []*wire.Job
		for i, job := range p.Report.Jobs {
			if job.User == name && job.From != "" && job.State != "pending" {
				jobs = append(jobs, &p.Report.Jobs[i])
			}
		}
		if len(jobs) > 0 && !p.orders.Users[name].Disabled && p.Cluster.Users[name].Disabled {
			p.find(plan.Warn, "interactive-jobs", "users."+name, "%s is logged out, which ends their interactive %s", name, jobList(jobs))
		}
	}
}

// fieldPath points at the config behind a field.
func fieldPath(c plan.Change, f plan.Field) string {
	if c.Path == "hosts" {
		return c.Path
	}
	if f.Name == "location" {
		project, _, _ := strings.Cut(f.To, "/")
		if before, _, _ := strings.Cut(f.From, "/"); before != project {
			return "gcp.project"
		}
		return "gcp.zone"
	}
	if f.Name == "network" {
		return "gcp.network"
	}
	return cmp.Or(c.Path, "gcp") + "." + f.Name
}

func (p *planner) guardOwnership(c plan.Change) {
	if len(p.orders.Roster) == 0 {
		return
	}
	for _, f := range c.Fields {
		if f.Name == "uid" || f.Name == "gid" {
			p.find(plan.Deny, "id-changed", fieldPath(c, f),
				"the files and jobs of %s %s belong to %s %s, not %s; restore it, or remove the %s, apply, and add it again",
				c.Kind, c.Name, f.Name, f.From, f.To, c.Kind)
		}
	}
}

// guardRenamedVolumes catches a new entry that takes the path of a volume that
// exists, which would pay for a second, empty one.
func (p *planner) guardRenamedVolumes() {
	for _, key := range slices.Sorted(maps.Keys(p.Cluster.Volumes)) {
		path := p.Cluster.Volumes[key].MountPath
		source := p.orders.Mounts[path].Source
		if source == "" || p.volume(key) != nil || !p.Cluster.Volumes[key].Made() {
			continue
		}
		for _, actual := range p.Actual {
			if actual.Kind == plan.Volume && actual.Address == source {
				p.find(plan.Deny, "volume-renamed", "volumes."+key,
					"volumes.%s would be a new, empty volume at %s, where %s holds the data; give the entry its old key again, or mount the new volume elsewhere",
					key, path, actual.Name)
			}
		}
	}
}
