package hosts

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// The fields of a host.
const (
	addressField = "address"
	setupField   = "setup"
)

func mailboxOf(cluster, head, network string) plan.Resource {
	return plan.Resource{Ref: plan.Ref{Kind: plan.Mailbox, Scope: head, Name: cluster + "-mailbox"}, Fields: map[string]string{"network": network}}
}

// Expand implements providers.Provider.
func (*Provider) Expand(c schema.Cluster, _ providers.Inventory) []plan.Resource {
	mailbox := mailboxOf(c.Name, c.HeadName(), c.Hosts.Network)
	mailbox.Path = "hosts"
	machine := func(host schema.Host, pool, path string) plan.Resource {
		return plan.Resource{
			Ref: plan.Ref{Kind: plan.Machine, Scope: c.HeadName(), Name: host.Name}, Pool: pool, Path: path, Adopted: true,
			Fields:  map[string]string{addressField: host.Address, setupField: digest(c.Pools[pool].Setup)},
			InPlace: map[string]plan.Disruption{addressField: plan.None}, Needs: []plan.Ref{mailbox.Ref},
		}
	}
	var pooled []plan.Resource
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		// The first, which has no name, is the template.
		for _, host := range append([]schema.Host{{}}, c.Pools[name].Hosts...) {
			pooled = append(pooled, machine(host, name, "pools."+name))
		}
	}
	resources := []plan.Resource{mailbox}
	for _, r := range []plan.Resource{machine(c.Hosts.Head, "", "hosts.head"), machine(c.Hosts.Login, "", "hosts.login")} {
		same := func(other plan.Resource) bool { return other.Ref == r.Ref }
		if r.Name != "" && !slices.ContainsFunc(pooled, same) && !slices.ContainsFunc(resources, same) {
			resources = append(resources, r)
		}
	}
	return append(resources, pooled...)
}

func digest(script string) string {
	if script == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(script))
	return fmt.Sprintf("sha256:%x", sum[:6])
}

// identity says where a host belongs, given the address of its head.
func identity(c schema.Cluster, name, pool, head string) wire.Identity {
	id := wire.Identity{
		Version: wire.Version, Fleet: c.Fleet, Cluster: c.Name, Name: name, Role: wire.RoleWorker, Pool: pool, Head: head, Setup: c.Pools[pool].Setup,
	}
	if name == c.HeadName() {
		id.Role = wire.RoleHead
	} else if pool == "" {
		id.Role = wire.RoleLogin
	}
	if c.Kubernetes != nil {
		id.Scheduler = schema.SchedulerKubernetes
	}
	return id
}
