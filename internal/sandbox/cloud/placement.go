package cloud

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const (
	// domainTopology is the one GPU topology: a rack of 72 GPUs.
	domainTopology = "1x72"
	// mostCompact is how many machines a compact placement policy holds.
	mostCompact = 1500
)

func (c *Cloud) policyCollection() collection {
	return collection{
		name: resourcePolicies, kind: "resourcePolicy", levels: []string{regional},
		list: &computepb.ResourcePolicyList{}, aggregated: &computepb.ResourcePolicyAggregatedList{},
		insert: c.insertResourcePolicy, remove: c.deleteUnused,
	}
}

// https://docs.cloud.google.com/compute/docs/instances/placement-policies-overview
func (c *Cloud) insertResourcePolicy(q *call, scope ref) (*change, error) {
	p := &computepb.ResourcePolicy{}
	r, err := c.decodeNew(q, scope, "resourcePolicy", p)
	if err := cmp.Or(err, refuseFields(p, "snapshotSchedulePolicy", "instanceSchedulePolicy", "diskConsistencyGroupPolicy")); err != nil {
		return nil, err
	}
	group, workload := p.GroupPlacementPolicy, p.WorkloadPolicy
	switch {
	case (group == nil) == (workload == nil):
		return nil, invalid("Exactly one kind of policy must be specified.")
	case group.GetAvailabilityDomainCount() > 0, workload.GetType() == "HIGH_AVAILABILITY":
		return nil, notModelled("policies that spread machines")
	case group != nil && group.GetCollocation() != "COLLOCATED":
		return nil, invalidField("resource.groupPlacementPolicy.collocation", group.GetCollocation(), "Must be COLLOCATED.")
	case workload != nil && workload.GetType() == "":
		return nil, required("resource.workloadPolicy.type")
	case cmp.Or(gpuTopology(p), domainTopology) != domainTopology:
		return nil, invalid("The GPU topology '%s' is not supported. Use %s.", gpuTopology(p), domainTopology)
	case group.GetVmCount() < 0 || group.GetVmCount() > 0 && gpuTopology(p) != "":
		return nil, invalidField("resource.groupPlacementPolicy.vmCount", group.GetVmCount(), "Must be positive, and cannot go with gpuTopology.")
	}
	p.Status = new("READY")
	return c.insertion(r, p, claims{}), nil
}

func gpuTopology(p *computepb.ResourcePolicy) string {
	return cmp.Or(p.GetGroupPlacementPolicy().GetGpuTopology(), p.GetWorkloadPolicy().GetAcceleratorTopology())
}

// completePolicies checks a machine's placement policy, or the lack of one.
func (c *Cloud) completePolicies(zone ref, inst *computepb.Instance, t machineType) error {
	const field = "resource.resourcePolicies"
	if len(inst.ResourcePolicies) > 1 {
		return invalidField(field, len(inst.ResourcePolicies), "An instance has at most one placement policy.")
	}
	var topology string
	for i, url := range inst.ResourcePolicies {
		at, p, err := follow[*computepb.ResourcePolicy](c, zone, field, url, resourcePolicies)
		_, managed := metadataOf(inst)[createdBy]
		switch {
		case err != nil:
			return err
		case at.project != zone.project || at.region() != zone.region():
			return invalidField(field, url, "The policy must be in the instance's project and region.")
		case p.WorkloadPolicy != nil && !managed:
			return invalidField(field, url, "A workload policy applies only to a managed instance group.")
		case t.prefix == "e2-" || t.prefix == "n1-" || t.prefix == "t2a-" || t.prefix == "t2d-":
			return invalidField(field, url, "Machine type %s does not support compact placement.", t.Name)
		}
		inst.ResourcePolicies[i], topology = at.link(), gpuTopology(p)
	}
	switch needed := familyOf(t.Name).domain > 0; {
	case needed && topology == "":
		return invalidField(field, inst.ResourcePolicies, "Machine type %s needs a placement policy with gpuTopology %s.", t.Name, domainTopology)
	case !needed && topology != "":
		return invalidField(field, inst.ResourcePolicies, "Machine type %s does not support a GPU topology.", t.Name)
	}
	return nil
}

func (c *Cloud) typeOf(inst *computepb.Instance) machineType {
	t, _ := c.machineType(refOf(inst.GetMachineType()).name)
	return t
}

// place finds where a machine would run now, and returns what it would hold there.
func (c *Cloud) place(r ref, inst *computepb.Instance) (map[string]int64, *computepb.ResourceStatus, *apiError) {
	t := c.typeOf(inst)
	to, err := c.targetReservation(r, inst, t)
	if err != nil {
		return nil, nil, fail(http.StatusBadRequest, "INVALID_USAGE", "%v", err)
	}
	reservation := cmp.Or(to.reservation, c.automaticReservation(r, inst, t))
	holds := runningHolds(r, t, inst.GetScheduling().GetProvisioningModel(), reservation)
	status := &computepb.ResourceStatus{}
	if reservation != (ref{}) {
		status.ReservationConsumptionInfo = &computepb.ResourceStatusReservationConsumptionInfo{ConsumedReservation: new(reservation.key())}
	}
	f, policy := familyOf(t.Name), ""
	for _, link := range inst.ResourcePolicies {
		policy = keyOf(link)
		most := cmp.Or(f.domain, int64(peek[*computepb.ResourcePolicy](c, refOf(link)).GetGroupPlacementPolicy().GetVmCount()), mostCompact)
		if c.ledger.held[rackCounter(policy)] >= most {
			return nil, nil, fail(http.StatusBadRequest, "INVALID_USAGE", "The placement policy '%s' holds at most %d instances.", policy, most)
		}
		holds[rackCounter(policy)] = 1
	}
	var block, subBlock string
	switch {
	case reservation != (ref{}) && isDense(peek[*computepb.Reservation](c, reservation)):
		at, ok := c.freeRack(to.part, policy, f.domain)
		if !ok {
			return nil, nil, reservationFull(to.part)
		}
		block, subBlock = at.parent().key(), at.key()
		holds[rackCounter(subBlock)], holds[rackCounter(subBlock+" "+policy)] = 1, 1
		status.ReservationConsumptionInfo.ConsumedReservationBlock, status.ReservationConsumptionInfo.ConsumedReservationSubBlock = &block, &subBlock
	case policy != "":
		block, subBlock = policy, fmt.Sprint(policy, c.ledger.held[rackCounter(policy)]/rackSize)
	case f.hasFabric():
		// Machines that nothing keeps together are scattered over a few blocks.
		n := stableID(r.key()) >> 8 % 64
		block, subBlock = fmt.Sprint(r.scope, t.Name, n/16), fmt.Sprint(r.scope, t.Name, "/", n)
	default:
		return holds, status, nil
	}
	setHost(status, &computepb.ResourceStatusPhysicalHostTopology{Cluster: clusterOf(r), Block: hashOf(block), Subblock: hashOf(subBlock)})
	return holds, status, nil
}

// freeRack returns the first sub-block with room. An NVLink domain's policy has
// one sub-block to itself, even if it does not fill it.
func (c *Cloud) freeRack(part ref, policy string, domain int64) (found ref, ok bool) {
	for _, rack := range c.racksIn(part) {
		switch held := c.ledger.held[rackCounter(rack.at.key())]; {
		case domain == 0 && held < rack.count, domain > 0 && c.ledger.held[rackCounter(rack.at.key()+" "+policy)] > 0:
			return rack.at, true
		case domain > 0 && held == 0 && !ok:
			found, ok = rack.at, c.ledger.held[rackCounter(policy)] == 0
		}
	}
	return found, ok
}

// setHost puts a machine on a new host of a sub-block.
func setHost(status *computepb.ResourceStatus, in *computepb.ResourceStatusPhysicalHostTopology) {
	at := shallowCopy(in)
	at.Host = hashOf(fmt.Sprint(newID()))
	status.PhysicalHostTopology, status.PhysicalHost = at, new("/"+at.GetBlock()+"/"+at.GetSubblock()+"/"+at.GetHost())
}

func clusterOf(r ref) *string { return new(r.region() + "-cluster-" + (*hashOf(r.location()))[:4]) }

// hashOf returns the opaque name under which Google shows a place.
func hashOf(key string) *string { return new(fmt.Sprintf("%.16x", sha256.Sum256([]byte(key)))) }
