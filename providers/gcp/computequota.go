package gcp

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Compute quota's ID is its metric, followed for one that is split by GPU
// family by a colon and the family.
// https://docs.cloud.google.com/compute/resource-usage
const (
	computeService = "compute.googleapis.com"
	allRegions     = "global"
)

var diskMetrics = map[string]string{
	"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB", "hyperdisk-balanced": "HDB_TOTAL_GB",
}

func (s *survey) computeUse(region, metric string, amount int64) plan.Use {
	return plan.Use{QuotaKey: plan.QuotaKey{Project: s.project, Region: region, Service: computeService, ID: metric}, Amount: amount}
}

// gpuUses returns the GPU quota that one machine takes. A reserved one takes
// none: an ordinary reservation holds the quota already, and a dense one needs none.
func (s *survey) gpuUses(region string, t schema.MachineType, model string) []plan.Use {
	if t.GPUs == 0 || model == schema.ModelReservation {
		return nil
	}
	gpus := int64(t.GPUs)
	uses := []plan.Use{s.computeUse(allRegions, "GPUS_ALL_REGIONS", gpus)}
	if t.QuotaName == "" {
		return uses
	}
	own := "NVIDIA_" + t.QuotaName + "_GPUS"
	var standard []plan.Use
	if t.QuotaFamily != "" {
		standard = append(standard, s.computeUse(region, "GPUS_PER_GPU_FAMILY:"+t.QuotaFamily, gpus))
	}
	if hasMetric(own) {
		standard = append(standard, s.computeUse(region, own, gpus))
	}
	if model == schema.ModelSpot || model == schema.ModelFlexStart {
		// A project that has never had preemptible quota draws on the standard one.
		preemptible := s.computeUse(region, "PREEMPTIBLE_"+own, gpus)
		if quota := s.computeQuotas[preemptible.QuotaKey]; !quota.Known || quota.Limit != 0 || standard == nil {
			return append(uses, preemptible)
		}
	}
	return append(uses, standard...)
}

func (s *survey) diskUses(region, diskType, sizeGiB string) []plan.Use {
	size, _ := strconv.ParseInt(sizeGiB, 10, 64)
	if metric := diskMetrics[diskType]; metric != "" && size > 0 {
		return []plan.Use{s.computeUse(region, metric, size)}
	}
	return nil
}

// computeUses returns the Compute quota that a resource takes. It goes by the
// fields, so that a desired and an actual one that are alike take the same.
func (s *survey) computeUses(r plan.Resource, t schema.MachineType) []plan.Use {
	_, location, placed := strings.Cut(r.Scope, "/")
	region := schema.GCP{Zone: location}.Region()
	switch {
	case r.Borrowed || !placed:
	case r.Kind == plan.Machine:
		return append(s.gpuUses(region, t, r.Fields["capacity.model"]), s.diskUses(region, r.Fields["bootDisk.type"], r.Fields["bootDisk.sizeGiB"])...)
	case r.Kind == plan.Volume:
		return s.diskUses(region, r.Fields["type"], r.Fields["sizeGiB"])
	case r.Kind == plan.Address && r.Fields["type"] == "external":
		return []plan.Use{s.computeUse(location, "STATIC_ADDRESSES", 1)}
	case r.Kind == plan.Address:
		return []plan.Use{s.computeUse(location, "INTERNAL_ADDRESSES", 1)}
	}
	return nil
}

// uses returns the Compute quota that a desired resource takes.
func (e expansion) uses(r plan.Resource) []plan.Use {
	if r.Kind == plan.Machine && r.Busy != "" {
		return nil // Google has counted what it is making.
	}
	return e.survey.computeUses(r, e.MachineTypes[r.Fields["machineType"]])
}

// computeQuotaKeys lists the Compute quotas that the project's clusters draw on.
func (s *survey) computeQuotaKeys() []plan.QuotaKey {
	var uses []plan.Use
	for _, c := range s.sites {
		if c.Name == "" || c.State == schema.StateTerminated {
			continue
		}
		region := c.GCP.Region()
		uses = append(uses, s.computeUse(region, "INTERNAL_ADDRESSES", 1))
		if c.Login.ExternalIP != nil {
			uses = append(uses, s.computeUse(region, "STATIC_ADDRESSES", 1))
		}
		disks := []schema.Disk{c.Head.BootDisk, c.Head.StateDisk}
		if c.LoginName() != "" {
			disks = append(disks, c.Login.BootDisk)
		}
		uses = slices.Concat(uses, s.gpuUses(region, c.MachineTypes[c.Head.MachineType], schema.ModelOnDemand),
			s.gpuUses(region, c.MachineTypes[c.Login.MachineType], schema.ModelOnDemand))
		for _, pool := range c.Pools {
			disks, uses = append(disks, pool.BootDisk), append(uses, s.gpuUses(region, c.MachineTypes[pool.MachineType], pool.Capacity.Model)...)
		}
		for _, disk := range disks {
			uses = append(uses, s.diskUses(region, disk.Type, itoa(disk.SizeGiB))...)
		}
	}
	return quotaKeys(uses)
}

// readComputeQuotas takes limit and usage from Compute where it has a metric.
// For the newer GPUs it has none, so their usage is left to countGPUs.
func (s *survey) readComputeQuotas(ctx context.Context) {
	s.computeQuotas = map[plan.QuotaKey]plan.Quota{}
	places := s.regions()
	if slices.ContainsFunc(s.computeQuotaKeys(), func(key plan.QuotaKey) bool { return key.Region == allRegions }) {
		places = append(places, allRegions)
	}
	found := make([][]*computepb.Quota, len(places))
	var reads sync.WaitGroup
	for i, place := range places {
		reads.Go(func() { found[i] = s.quotasIn(ctx, s.project, place) })
	}
	// What Compute has no name for need not wait for its answer.
	unnamed := slices.DeleteFunc(s.unreadGPUQuotas(), func(key plan.QuotaKey) bool { return hasMetric(key.ID) })
	limits := s.readLimits(ctx, unnamed)
	reads.Wait()
	for i, place := range places {
		for _, q := range found[i] {
			s.computeQuotas[s.computeUse(place, q.GetMetric(), 0).QuotaKey] = plan.Quota{Known: true, Limit: int64(q.GetLimit()), Used: int64(q.GetUsage())}
		}
	}
	s.noteLimits(unnamed, limits)
	// A preemptible limit of zero, read in the first round, calls for the standard one.
	for range 2 {
		keys := s.unreadGPUQuotas()
		s.noteLimits(keys, s.readLimits(ctx, keys))
	}
}

func hasMetric(id string) bool {
	_, ok := computepb.Quota_Metric_value[id]
	return ok
}

func (s *survey) unreadGPUQuotas() []plan.QuotaKey {
	return slices.DeleteFunc(s.computeQuotaKeys(), func(key plan.QuotaKey) bool {
		return s.computeQuotas[key].Known || slices.Contains(s.counted, key) || !strings.Contains(key.ID, "GPU")
	})
}

// noteLimits records what Cloud Quotas said of some quotas, where Compute said nothing.
func (s *survey) noteLimits(asked []plan.QuotaKey, limits map[plan.QuotaKey]int64) {
	for _, key := range asked {
		if s.computeQuotas[key].Known {
			continue
		}
		s.counted = append(s.counted, key)
		if limit, read := limits[key]; read {
			s.computeQuotas[key] = plan.Quota{Known: true, Limit: limit}
		}
	}
}

// countGPUs fills in the usage that Compute does not give, once the machines are listed.
func (s *survey) countGPUs() {
	for shape, count := range s.holding {
		for _, use := range s.gpuUses(schema.GCP{Zone: shape.zone}.Region(), s.typeNamed(shape.machineType), shape.model) {
			if quota := s.computeQuotas[use.QuotaKey]; slices.Contains(s.counted, use.QuotaKey) {
				quota.Used += count * use.Amount
				s.computeQuotas[use.QuotaKey] = quota
			}
		}
	}
}

// quotasIn returns nothing when a region's quotas, or the project's own, cannot be read.
func (p *Provider) quotasIn(ctx context.Context, project, region string) []*computepb.Quota {
	if region == allRegions {
		client, err := compute.NewProjectsRESTClient(ctx, p.options...)
		if err != nil {
			return nil
		}
		found, _ := client.Get(onlyFields(ctx, "quotas"), &computepb.GetProjectRequest{Project: project})
		return found.GetQuotas()
	}
	client, err := compute.NewRegionsRESTClient(ctx, p.options...)
	if err != nil {
		return nil
	}
	found, _ := client.Get(onlyFields(ctx, "quotas"), &computepb.GetRegionRequest{Project: project, Region: region})
	return found.GetQuotas()
}
