package gcp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

var _ providers.Committer = (*Provider)(nil)

var commitmentPlans = map[string]string{"1y": "TWELVE_MONTH", "3y": "THIRTY_SIX_MONTH"}

// readCommitments lists the regions in which the config has a commitment, or the
// project may have. One whose entry was removed is billed all the same.
func (s *survey) readCommitments(ctx context.Context) {
	s.facts.CommitmentErrors = map[string]string{}
	regions := s.regions()
	for _, c := range s.sites {
		// A site with no name is where a deleted cluster may have left one.
		if c.Name == "" && c.GCP.Zone != "" && !slices.Contains(regions, c.GCP.Region()) {
			regions = append(regions, c.GCP.Region())
		}
	}
	for _, region := range regions {
		held := s.computeQuotas[s.computeUse(region, "COMMITMENTS", 0).QuotaKey]
		if held.Known && held.Used == 0 && !slices.ContainsFunc(s.sites, site.commits) {
			continue
		}
		if err := s.listCommitments(ctx, region); err != nil {
			s.facts.CommitmentErrors[s.project+"/"+region] = explain(err).Error()
		}
	}
}

func (s site) commits() bool {
	return s.hasPool(func(p schema.Pool, _ schema.MachineType) bool { return p.Commitment != nil })
}

func (s *survey) listCommitments(ctx context.Context, region string) error {
	client, err := compute.NewRegionCommitmentsRESTClient(ctx, s.options...)
	if err != nil {
		return err
	}
	request := &computepb.ListRegionCommitmentsRequest{Project: s.project, Region: region}
	for found, err := range client.List(masked(ctx, "items(name,description,status,endTimestamp)"), request).All() {
		if err != nil {
			return err
		}
		if marks := described(found.GetDescription()); s.owns(marks) {
			machines, _ := strconv.Atoi(marks["machines"])
			s.facts.Commitments = append(s.facts.Commitments, plan.Purchase{
				Name: found.GetName(), Project: s.project, Region: region, Cluster: marks[labelCluster], Pool: marks[labelPool],
				MachineType: marks["type"], Machines: machines, Term: marks["term"], Reservation: marks["reservation"],
				Ends: timeOf(found.GetEndTimestamp()), Ended: found.GetStatus() == "EXPIRED" || found.GetStatus() == "CANCELLED",
			})
		}
	}
	return nil
}

// CommitmentName implements providers.Committer. The pool's capacity is no part
// of the name, so that moving into the commitment's reservation asks for no other.
func (p *Provider) CommitmentName(c schema.Cluster, pool string, inventory providers.Inventory) (string, error) {
	shape := c.Pools[pool]
	t, capacity := c.MachineTypes[shape.MachineType], shape.Capacity
	var aloof string
	if all, _ := inventory.Native.(surveys); all[c.GCP.Project] != nil {
		aloof = all[c.GCP.Project].aloof[c.Name+"/"+pool]
	}
	switch {
	case shape.SoleTenant:
		return "", errors.New("sole-tenant machines use no reservation, so the commitment's would be billed beside them")
	case aloof != "":
		return "", fmt.Errorf("machine %s was made to use no reservation, so the commitment's would be billed beside it; replace such machines first", aloof)
	case shape.Commitment.Kind == "flexible":
		return "", errors.New("a flexible commitment belongs to a billing account, and is bought in Google's console")
	case t.CommitmentType == "":
		return "", fmt.Errorf("muster knows no commitment type for %s; ask your Google account team", shape.MachineType)
	case capacity.Model != schema.ModelReservation && t.NoSelfReservation:
		return "", fmt.Errorf("only Google can reserve %s, so the pool must first be in a reservation", shape.MachineType)
	case capacity.Project != "" && capacity.Project != c.GCP.Project:
		return "", fmt.Errorf("reservation %s belongs to project %s, which alone can attach it to a commitment", capacity.Reservation, capacity.Project)
	}
	sum := sha256.Sum256(fmt.Appendln(nil, c.Fleet, c.Name, pool, shape.MachineType, shape.Commitment.Term, shape.Commitment.Machines))
	prefix := c.Name + "-" + pool
	base := fmt.Sprintf("%s-%s-%x", strings.TrimRight(prefix[:min(len(prefix), 44)], "-"), shape.Commitment.Term, sum[:4])
	// An ended commitment keeps its name, so its renewal takes the next.
	name := base
	for n := 2; slices.ContainsFunc(inventory.Facts.Commitments, func(old plan.Purchase) bool {
		return old.Ended && old.Name == name && old.Project == c.GCP.Project && old.Region == c.GCP.Region()
	}); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name, nil
}

// Commit implements providers.Committer. Google requires that the GPUs and Local
// SSD of a commitment are reserved, so a pool that has no reservation gets one,
// which its machines consume as they run.
// https://docs.cloud.google.com/compute/docs/instances/reservations-with-commitments
func (p *Provider) Commit(ctx context.Context, c schema.Cluster, pool, name string) providers.Result {
	client, err := compute.NewRegionCommitmentsRESTClient(ctx, p.options...)
	if err != nil {
		return providers.Result{Err: err}
	}
	operation, err := started(client.Insert(ctx, &computepb.InsertRegionCommitmentRequest{
		Project: c.GCP.Project, Region: c.GCP.Region(), RequestId: requestID(c.GCP.Project, "commitment", name),
		CommitmentResource: site{c}.commitment(pool, name),
	}))
	if hasStatus(err, http.StatusConflict) {
		return providers.Result{}
	}
	return providers.Result{Operation: operation, Err: explain(err)}
}

func (s site) commitment(pool, name string) *computepb.Commitment {
	shape := s.Pools[pool]
	t, machines := s.MachineTypes[shape.MachineType], int64(shape.Commitment.Machines)
	commitment := &computepb.Commitment{
		Name: &name, Category: new("MACHINE"), Type: &t.CommitmentType, Plan: new(commitmentPlans[shape.Commitment.Term]), AutoRenew: new(false),
		Resources: []*computepb.ResourceCommitment{
			{Type: new("VCPU"), Amount: new(machines * int64(t.CPUs))},
			{Type: new("MEMORY"), Amount: new(machines * t.MemoryMiB)},
		},
	}
	if t.GPUs > 0 {
		commitment.Resources = append(commitment.Resources,
			&computepb.ResourceCommitment{Type: new("ACCELERATOR"), AcceleratorType: &t.Accelerator, Amount: new(machines * int64(t.GPUs))})
	}
	if t.LocalSSDGiB > 0 {
		commitment.Resources = append(commitment.Resources, &computepb.ResourceCommitment{Type: new("LOCAL_SSD"), Amount: new(machines * int64(t.LocalSSDGiB))})
	}
	reservation := shape.Capacity.Reservation
	if reservation != "" {
		commitment.ExistingReservations = []string{link(s.zonal("", reservation), "reservations")}
	} else {
		reservation = name
		commitment.Reservations = []*computepb.Reservation{{
			Name: &name, Zone: &s.GCP.Zone, SpecificReservationRequired: new(false),
			SpecificReservation: &computepb.AllocationSpecificSKUReservation{
				Count: &machines, InstanceProperties: &computepb.AllocationSpecificSKUAllocationReservedInstanceProperties{MachineType: &shape.MachineType},
			},
		}}
		if shape.MinCPUPlatform != "" {
			commitment.Reservations[0].SpecificReservation.InstanceProperties.MinCpuPlatform = &shape.MinCPUPlatform
		}
	}
	commitment.Description = new(s.description(labelPool+"="+pool, "type="+shape.MachineType, "machines="+itoa(machines),
		"term="+shape.Commitment.Term, "reservation="+reservation))
	return commitment
}
