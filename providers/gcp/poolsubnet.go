package gcp

import (
	"cmp"
	"maps"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// subnetField names a machine's subnet, if its pool does. It is a word of the description too.
const subnetField = "subnet"

func (s site) poolSubnet(pool schema.Pool) plan.Ref {
	ref := s.subnet()
	ref.Name = cmp.Or(pool.Subnet, ref.Name)
	return ref
}

// subnetsInUse returns the cluster's own subnet, and those of its pools.
func (s site) subnetsInUse() []plan.Ref {
	refs := []plan.Ref{s.subnet()}
	for _, name := range slices.Sorted(maps.Keys(s.Pools)) {
		if ref := s.poolSubnet(s.Pools[name]); !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}

func (e expansion) findSubnet(ref plan.Ref) *computepb.Subnetwork {
	return cmp.Or(e.survey.subnetworks[ref], e.survey.hostSubnets[ref])
}

// borrowPoolSubnets returns the subnets that pools name.
func (e expansion) borrowPoolSubnets() (resources []plan.Resource) {
	seen := map[plan.Ref]bool{e.subnet(): true}
	for _, name := range slices.Sorted(maps.Keys(e.Pools)) {
		r := plan.Resource{Ref: e.poolSubnet(e.Pools[name]), Path: "pools." + name + ".subnet", Borrowed: true, Native: subnetRecipe{site: e.site}}
		if seen[r.Ref] {
			continue
		}
		if found := e.findSubnet(r.Ref); found == nil {
			e.absent(&r, "project %s has no subnet %s in %s", e.networkProject(), r.Name, e.GCP.Region())
		} else if last(found.GetNetwork()) != e.network().Name {
			refuse(&r, "subnet %s is in network %s, and the cluster in %s; name a subnet of that", r.Name, last(found.GetNetwork()), e.network().Name)
		}
		seen[r.Ref], resources = true, append(resources, r)
	}
	return resources
}

// poolRanges returns the ranges of the subnets that pools name, and of those in
// which machines remain from an earlier description.
func (e expansion) poolRanges() (ranges []string) {
	refs := e.subnetsInUse()
	for _, r := range e.actual {
		if r.Kind == plan.Machine && r.Fields[subnetField] != "" {
			refs = append(refs, e.poolSubnet(schema.Pool{Subnet: r.Fields[subnetField]}))
		}
	}
	for _, ref := range refs {
		if found := e.findSubnet(ref); ref != e.subnet() && last(found.GetNetwork()) == e.network().Name {
			ranges = append(ranges, found.GetIpCidrRange())
		}
	}
	return ranges
}
