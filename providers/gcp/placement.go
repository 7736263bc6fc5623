package gcp

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// placementField holds the GPU topology of a machine that is in its own NVLink
// domain's policy, and otherwise the name of the policy that it is in.
const placementField = "placement"

// The words of a placement policy's description: the numbers of its first and
// last machine, and the RDMA network that stays until it has gone.
const (
	firstWord   = "first"
	lastWord    = "last"
	networkWord = "network"
)

func gpuTopology(t schema.MachineType) string { return fmt.Sprintf("1x%d", t.DomainSize*t.GPUs) }

// hasDomains reports whether a pool's machines come in NVLink domains.
func (s site) hasDomains() bool {
	return s.hasPool(func(_ schema.Pool, t schema.MachineType) bool { return t.DomainSize > 0 })
}

// placement names the policy of one of a pool's domains, which count from one. A
// policy is tied to the sub-block of its machines, so each reservation needs its own.
func (r machineRecipe) placement(domain int) plan.Ref {
	sum := sha256.Sum256([]byte(r.shape.Capacity.Project + "/" + r.shape.Capacity.Reservation))
	return r.regional(plan.Placement, fmt.Sprintf("%s-%x-d%d", r.stem(r.pool), sum[:3], domain))
}

// machineNumber returns the number that ends a worker's name, or zero.
func machineNumber(name string) int {
	n, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return n
}

// readPlacements lists the policies if the project may have any of the fleet's.
// One whose pool has left the config is still found, since it keeps its network.
func (s *survey) readPlacements(ctx context.Context) {
	matters := func(c site) bool {
		return c.hasDomains() ||
			slices.ContainsFunc(s.owned[c.Name], func(r plan.Resource) bool { return r.Kind == plan.Network && r.Ancillary })
	}
	if !slices.ContainsFunc(s.sites, matters) {
		return
	}
	s.placements = map[plan.Ref]*computepb.ResourcePolicy{}
	it := s.policies.AggregatedList(maskedAggregate(ctx, "resourcePolicies", "name,region,description,status,groupPlacementPolicy"),
		&computepb.AggregatedListResourcePoliciesRequest{Project: s.project})
	err := pages(s, it.InternalFetch, &it.Response, func(scope compute.ResourcePoliciesScopedListPair) {
		for _, policy := range scope.Value.GetResourcePolicies() {
			ref, marks := s.ref(plan.Placement, policy.GetRegion(), policy.GetName()), described(policy.GetDescription())
			if s.placements[ref] = policy; s.owns(marks) {
				s.lodge(s.networkURL(marks[networkWord]), marks, ref, "")
			}
			s.add(marks, plan.Resource{Ref: ref, Pool: marks[labelPool], Ancillary: true, Native: observed{collection: "resourcePolicies"}})
		}
	})
	if err != nil {
		s.fail(fmt.Errorf("list the placement policies of project %s: %w", s.project, explain(err)), matters)
	}
}

// placementOf returns the value of a machine's placementField. A policy that is
// not a domain's, such as a reservation's or a schedule, is none of muster's business.
func (s *survey) placementOf(instance *computepb.Instance) string {
	region := schema.GCP{Zone: last(instance.GetZone())}.Region()
	for _, url := range instance.GetResourcePolicies() {
		policy := s.placements[s.ref(plan.Placement, region, last(url))]
		topology := policy.GetGroupPlacementPolicy().GetGpuTopology()
		if topology == "" {
			continue
		}
		marks, labels, n := described(policy.GetDescription()), instance.GetLabels(), machineNumber(instance.GetName())
		from, _ := strconv.Atoi(marks[firstWord])
		to, _ := strconv.Atoi(marks[lastWord])
		if s.owns(marks) && marks[labelCluster] == labels[labelCluster] && marks[labelPool] == labels[labelPool] && from <= n && n <= to {
			return topology
		}
		return policy.GetName()
	}
	return ""
}

// domain returns the policy of a machine's NVLink domain, and the domain's
// number, which is zero for a type that has none.
func (r machineRecipe) domain(name string) (plan.Ref, int) {
	size := r.MachineTypes[r.shape.MachineType].DomainSize
	if size == 0 || r.pool == "" {
		return plan.Ref{}, 0
	}
	index := (machineNumber(name)-1)/size + 1
	return r.placement(index), index
}

// place starts to make the policy of a machine's domain, and reports whether
// that is ready already, or not needed.
func (r machineRecipe) place(ctx context.Context, p *Provider, name string) (ready bool, operation string, err error) {
	ref, index := r.domain(name)
	if index == 0 {
		return true, "", nil
	}
	if policy := r.survey.placements[ref]; policy != nil {
		if marks := described(policy.GetDescription()); !r.survey.owns(marks) || marks[labelCluster] != r.Name {
			return false, "", fmt.Errorf("%w: placement policy %s is not this cluster's; remove or rename it", providers.ErrRefused, ref.Name)
		}
		if status := policy.GetStatus(); status == "INVALID" || status == "EXPIRED" {
			return false, "", fmt.Errorf("%w: placement policy %s is %s; delete it, and muster makes another", providers.ErrRefused, ref.Name, status)
		}
		return policy.GetStatus() == "READY" && r.survey.running[link(ref, "resourcePolicies")] == "", "", nil
	}
	t := r.MachineTypes[r.shape.MachineType]
	words := []string{labelPool + "=" + r.pool, fmt.Sprint(firstWord, "=", (index-1)*t.DomainSize+1), fmt.Sprint(lastWord, "=", index*t.DomainSize)}
	if rails := r.rails(r.shape.MachineType); len(rails) > 0 {
		words = append(words, networkWord+"="+rails[len(rails)-1].network.Name)
	}
	operation, err = started(p.policies.Insert(ctx, &computepb.InsertResourcePolicyRequest{
		Project: r.GCP.Project, Region: r.GCP.Region(), RequestId: r.bulkID(r.pool),
		ResourcePolicyResource: &computepb.ResourcePolicy{
			Name: &ref.Name, Description: new(r.description(words...)),
			GroupPlacementPolicy: &computepb.ResourcePolicyGroupPlacementPolicy{Collocation: new("COLLOCATED"), GpuTopology: new(gpuTopology(t))},
		},
	}))
	return false, operation, err
}

// resourcePolicies returns the bare names of a new machine's policies. An
// ordinary reservation that has one takes no machine without it.
func (r machineRecipe) resourcePolicies(name string) (names []string) {
	if ref, index := r.domain(name); index > 0 {
		return []string{ref.Name}
	}
	if !dense(r.reservation) {
		for _, url := range r.reservation.GetResourcePolicies() {
			names = append(names, last(url))
		}
	}
	return distinct(names)
}
