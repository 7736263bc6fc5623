package planner

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// desiredOrders translates the description for the head.
func (p *planner) desiredOrders() wire.Orders {
	next := wire.Orders{
		Cluster:    p.Cluster.Name,
		Founded:    cmp.Or(p.orders.Founded, p.Now),
		Agents:     map[string]string{},
		Roster:     p.desiredRoster(),
		Pools:      map[string]wire.Pool{},
		Partitions: map[string]wire.Partition{},
		Users:      map[string]wire.User{},
		Groups:     map[string]int{},
		Mounts:     p.desiredMounts(),
		ExtraConf:  p.Cluster.Slurm.ExtraConf,
		Scripts:    desiredScripts(p.Cluster),
		Accounting: desiredAccounting(p.Cluster.Slurm.Accounting),
		Features:   p.desiredFeatures(),
		OSLogin:    p.Cluster.GCP != nil && p.Cluster.GCP.OSLogin,
		Health:     desiredHealth(p.Cluster),
		Metrics:    desiredMetrics(p.Cluster.Metrics),
	}
	// A muster that came without an agent leaves the cluster's as it is.
	maps.Copy(next.Agents, p.orders.Agents)
	for _, arch := range Architectures(p.Cluster, p.Actual) {
		next.Agents[arch] = cmp.Or(p.Agents[arch], next.Agents[arch])
	}
	for name, pool := range p.Cluster.Pools {
		t := p.types[pool.MachineType]
		pool.MaxSize, pool.Size = pool.MaxSize-len(pool.Hosts), pool.Size-len(pool.Hosts)
		next.Pools[name] = wire.Pool{
			MachineType: pool.MachineType, MaxSize: pool.MaxSize, Features: features(pool.Labels), Elastic: pool.MaxSize > pool.Size,
			Domain: t.DomainSize, Plugin: t.Plugin,
		}
	}
	p.describeKubernetes(&next)
	p.declare(&next)
	for name, partition := range p.Cluster.Partitions {
		limit, _ := time.ParseDuration(partition.MaxTime) // Empty reads as zero, which is no limit.
		next.Partitions[name] = wire.Partition{
			Pools: slices.Sorted(slices.Values(partition.Pools)), Default: partition.Default,
			MaxMinutes: int(limit / time.Minute), Priority: partition.Priority, Exclusive: partition.Exclusive,
			AllowGroups: slices.Sorted(slices.Values(partition.AllowGroups)),
		}
	}
	for name, user := range p.Cluster.Users {
		next.Users[name] = wire.User{UID: user.UID, Email: user.Email, Groups: members(user.Groups), SSHKeys: user.SSHKeys, Sudo: user.Sudo, Disabled: user.Disabled}
	}
	for name, group := range p.Cluster.Groups {
		next.Groups[name] = group.GID
	}
	return next
}

// Architectures returns those of a cluster's machines, as far as they are known.
func Architectures(c schema.Cluster, actual []plan.Resource) []string {
	all := map[string]bool{}
	for _, t := range c.MachineTypes {
		all[t.Arch] = true
	}
	for _, r := range actual {
		if r.Hardware != nil {
			all[r.Hardware.Arch] = true
		}
	}
	return members(all)
}

// declare makes next describe every node and machine type of its roster.
func (p *planner) declare(next *wire.Orders) {
	next.Pools = maps.Clone(orEmpty(next.Pools))
	for _, member := range next.Roster {
		if member.Pool != "" {
			pool, described := next.Pools[member.Pool]
			if !described {
				was := p.orders.Pools[member.Pool]
				pool = was
				if pool.MaxSize, pool.Elastic = 0, false; !member.Adopted {
					pool.MachineType = member.MachineType
				}
			}
			if !member.Adopted {
				pool.MaxSize = max(pool.MaxSize, number(member.Name))
			}
			next.Pools[member.Pool] = pool
		}
	}
	next.Hardware = p.hardware(*next)
}

// desiredRoster lists the wanted machines, and the surplus ones that are still
// serving or are being retired.
func (p *planner) desiredRoster() []wire.Member {
	var roster, absent []wire.Member
	addresses := map[string]bool{}
	for _, m := range p.machines {
		switch {
		case m.actual != nil && m.actual.Address != "" && (m.desired != nil || m.closed()):
			roster = append(roster, p.memberOf(m))
			addresses[m.actual.Address] = true
		case m.rostered():
			m.member.Close = m.close
			roster, addresses[m.member.Address] = append(roster, m.member), true
		case m.returning():
		case m.member.Name != "" && (m.desired != nil || m.node.Ready && m.actual == nil && !m.member.Close.Final):
			absent = append(absent, m.member)
		}
	}
	// A listing can lag, so a machine that is wanted, or that the head still
	// hears from, keeps its place until another takes its name or its address.
	for _, member := range absent {
		if !addresses[member.Address] {
			roster = append(roster, member)
		}
	}
	slices.SortFunc(roster, func(a, b wire.Member) int { return cmp.Compare(a.Name, b.Name) })
	return roster
}

// topology keeps a worker's last known place while the cloud gives none, as for
// one that is stopped.
func (m *machine) topology() []string {
	switch {
	case m.pool == "":
		return nil
	case len(m.actual.Topology) == 0:
		return m.member.Topology
	}
	return m.actual.Topology
}

func (p *planner) role(machine string) wire.Role {
	switch machine {
	case p.Cluster.HeadName():
		return wire.RoleHead
	case p.Cluster.LoginName():
		return wire.RoleLogin
	}
	return wire.RoleWorker
}

// hardware describes each machine type in next. A type keeps the description
// that it was given for as long as a worker has it, since Slurm ends the jobs
// of a node whose description changes.
func (p *planner) hardware(next wire.Orders) map[string]wire.Hardware {
	all := map[string]wire.Hardware{}
	for _, pool := range next.Pools {
		if pool.MachineType != "" {
			all[pool.MachineType] = p.describedHardware(pool.MachineType)
		}
	}
	for _, member := range next.Roster {
		all[member.MachineType] = p.describedHardware(member.MachineType)
	}
	for _, member := range p.orders.Roster {
		_, used := all[member.MachineType]
		exists := p.actual[identity{plan.Machine, member.Name}] != nil
		if earlier, ok := p.orders.Hardware[member.MachineType]; ok && used && exists && member.Pool != "" {
			all[member.MachineType] = earlier
		}
	}
	return all
}

// describedHardware falls back on the orders for a type that has left the config.
func (p *planner) describedHardware(machineType string) wire.Hardware {
	t, ok := p.types[machineType]
	if !ok {
		return p.orders.Hardware[machineType]
	}
	return wire.Hardware{CPUs: t.CPUs, ThreadsPerCore: t.ThreadsPerCore, MemoryMiB: t.MemoryMiB, GPUs: t.GPUs, GPUType: t.GPUType}
}
