package gcp

import (
	"cmp"

	"github.com/muster-hpc/muster/schema/plan"
)

// A tenant is something that lives in a network, a subnet or a placement policy,
// which cannot be deleted before it.
type tenant struct {
	plan.Ref
	// cluster is empty when the tenant is not the fleet's.
	cluster string
	// cidr is the range that a subnet or a Filestore instance takes.
	cidr string
}

func (t tenant) String() string { return string(t.Kind) + " " + t.Name }

// lodge records that a resource lives in the network or subnet at a URL.
func (s *survey) lodge(url string, marks map[string]string, ref plan.Ref, cidr string) {
	t := tenant{Ref: ref, cidr: cidr}
	if s.owns(marks) {
		t.cluster = marks[labelCluster]
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tenants[partial(url)] = append(s.tenants[partial(url)], t)
}

// networkURL completes a network's bare name, which Filestore may give.
func (s *survey) networkURL(network string) string {
	return link(s.ref(plan.Network, "", last(network)), "networks")
}

// markUsed names what keeps a resource from being deleted: on the cluster's own
// network and subnet a tenant of another owner, and on an ancillary one any.
func (s *survey) markUsed() {
	for cluster, resources := range s.owned {
		for i, r := range resources {
			found, ok := r.Native.(observed)
			if !ok || !r.Ancillary && r.Kind != plan.Network && r.Kind != plan.Subnet {
				continue
			}
			// A rule stays for the machines of its network.
			for _, t := range s.tenants[cmp.Or(found.network, link(r.Ref, found.collection))] {
				keeps := r.Kind != plan.Firewall || t.Kind == plan.Machine
				// Of several, the same one is named each time: a volume, or else a subnet.
				if keeps && (r.Ancillary || t.cluster != cluster) && t.String() > resources[i].UsedBy {
					resources[i].UsedBy = t.String()
				}
			}
		}
	}
}
