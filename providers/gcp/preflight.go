package gcp

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A preflightSurvey holds what is read for policy. None of it fails a cluster,
// since the cloud refuses what it must regardless.
type preflightSurvey struct {
	// holding counts everyone's machines that hold GPU quota, if they have GPUs.
	holding map[machineShape]int64
	// present holds the types, with no model, of which a zone has a machine.
	present map[machineShape]bool
	// aloof holds a machine of each CLUSTER/POOL that can use no reservation.
	aloof         map[string]string
	computeQuotas map[plan.QuotaKey]plan.Quota
	// counted lists the quotas of which only the limit could be read.
	counted []plan.QuotaKey
	facts   plan.Facts
}

type machineShape struct{ zone, machineType, model string }

// addPreflight works out, from the lists, the disks' ages and the quota that is in use.
func (s *survey) addPreflight() {
	s.addDiskAges()
	s.countGPUs()
	for _, resources := range s.owned {
		for i, r := range resources {
			resources[i].Uses = append(resources[i].Uses, s.computeUses(r, s.typeNamed(r.Fields["machineType"]))...)
		}
	}
}

func (s *survey) countMachine(instance *computepb.Instance) {
	if s.present == nil {
		s.present, s.holding, s.aloof = map[machineShape]bool{}, map[machineShape]int64{}, map[string]string{}
	}
	if marks := instance.GetLabels(); s.owns(marks) && instance.GetReservationAffinity().GetConsumeReservationType() == "NO_RESERVATION" {
		s.aloof[marks[labelCluster]+"/"+marks[labelPool]] = instance.GetName()
	}
	shape := machineShape{zone: last(instance.GetZone()), machineType: last(instance.GetMachineType())}
	s.present[shape] = true
	switch instance.GetScheduling().GetProvisioningModel() {
	case "RESERVATION_BOUND":
		return
	case "SPOT", "FLEX_START":
		shape.model = schema.ModelSpot
	default:
		shape.model = schema.ModelOnDemand
	}
	if !slices.Contains([]string{"TERMINATED", "STOPPED", "SUSPENDED", "PENDING"}, instance.GetStatus()) {
		s.holding[shape]++
	}
}

var builtInTypes = sync.OnceValue(schema.Catalogue)

// typeNamed returns the facts of a type, which need not be one that the fleet uses.
func (s *survey) typeNamed(name string) schema.MachineType {
	for _, c := range s.sites {
		if t, ok := c.MachineTypes[name]; ok {
			return t
		}
	}
	return builtInTypes()[name]
}

func (s *survey) regions() (regions []string) {
	for _, c := range s.sites {
		if c.Name != "" && !slices.Contains(regions, c.GCP.Region()) {
			regions = append(regions, c.GCP.Region())
		}
	}
	return regions
}

// worthChecking is false for a cluster that no plan will add to.
func (s *survey) worthChecking(c site) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.State != schema.StateTerminated && s.unknown[c.Name] == nil
}

// readOfferings follows the list of machines, and asks about the types that it lacks.
func (s *survey) readOfferings(ctx context.Context) {
	var shapes []machineShape
	for _, c := range s.sites {
		for _, name := range slices.Sorted(maps.Keys(c.MachineTypes)) {
			shape := machineShape{zone: c.GCP.Zone, machineType: name}
			if !slices.Contains(shapes, shape) && s.worthChecking(c) {
				shapes = append(shapes, shape)
			}
		}
	}
	answers := make([]error, len(shapes))
	var reads errgroup.Group
	reads.SetLimit(parallelCalls)
	for i, shape := range shapes {
		if !s.present[shape] {
			reads.Go(func() error {
				answers[i] = s.findMachineType(ctx, shape)
				return nil
			})
		}
	}
	_ = reads.Wait()
	for i, shape := range shapes {
		if err := answers[i]; err == nil || hasStatus(err, http.StatusNotFound) {
			s.facts.Offerings = append(s.facts.Offerings, plan.Offering{Project: s.project, Zone: shape.zone, MachineType: shape.machineType, Offered: err == nil})
		}
	}
}

// findMachineType asks only until a zone has been seen to offer the type. A new
// cluster has no machine to show that for many passes.
func (s *survey) findMachineType(ctx context.Context, shape machineShape) error {
	key := s.project + "/" + shape.zone + "/" + shape.machineType
	if _, seen := s.offered.Load(key); seen {
		return nil
	}
	client, err := compute.NewMachineTypesRESTClient(ctx, s.options...)
	if err == nil {
		_, err = client.Get(onlyFields(ctx, "name"), &computepb.GetMachineTypeRequest{Project: s.project, Zone: shape.zone, MachineType: shape.machineType})
	}
	if err == nil {
		s.offered.Store(key, nil)
	}
	return err
}

func (s *survey) addDiskAges() {
	for _, c := range s.sites {
		choosy := slices.ContainsFunc(slices.Collect(maps.Values(c.MachineTypes)), func(t schema.MachineType) bool { return t.HyperdiskMLSince != "" })
		for _, key := range slices.Sorted(maps.Keys(c.Volumes)) {
			volume := c.Volumes[key]
			known := slices.ContainsFunc(s.facts.Disks, func(d plan.DatedDisk) bool { return d.Zone == c.GCP.Zone && d.Name == volume.Existing })
			if !choosy || known || volume.Kind != schema.VolumeHyperdiskML || !s.worthChecking(c) {
				continue
			}
			if disk := s.datasetDisks[c.zonal(plan.Volume, volume.Existing)]; disk != nil {
				s.facts.Disks = append(s.facts.Disks, plan.DatedDisk{Project: s.project, Zone: c.GCP.Zone, Name: volume.Existing, Created: timeOf(disk.GetCreationTimestamp())})
			}
		}
	}
}

func (s *survey) addFacts(all *plan.Facts) {
	all.Offerings, all.Disks = append(all.Offerings, s.facts.Offerings...), append(all.Disks, s.facts.Disks...)
	all.Commitments = append(all.Commitments, s.facts.Commitments...)
	if all.CommitmentErrors == nil {
		all.CommitmentErrors = map[string]string{}
	}
	maps.Copy(all.CommitmentErrors, s.facts.CommitmentErrors)
}
