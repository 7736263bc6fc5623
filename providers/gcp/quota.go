package gcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/cloudquotas/apiv1/cloudquotaspb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const filestoreService = "file.googleapis.com"

// filestoreUses returns the quota that a volume takes. That the zonal and
// regional tiers share the quotas of the tiers they succeeded is unconfirmed.
func filestoreUses(project, region string, volume schema.Volume) []plan.Use {
	id := "EnterpriseStorageGibPerRegion"
	switch {
	case volume.Tier == "BASIC_HDD":
		id = "StandardStorageGbPerRegion"
	case volume.Tier == "BASIC_SSD":
		id = "PremiumStorageGbPerRegion"
	case volume.Tier != "ENTERPRISE" && volume.SizeGiB >= largeBandGiB, volume.Tier == "HIGH_SCALE_SSD":
		id = "HighScaleSSDStorageGibPerRegion"
	}
	return []plan.Use{{QuotaKey: plan.QuotaKey{Project: project, Region: region, Service: filestoreService, ID: id}, Amount: volume.SizeGiB}}
}

// filestoreQuotas lists the Filestore quotas that the project's clusters draw on.
func (s *survey) filestoreQuotas() []plan.QuotaKey {
	var uses []plan.Use
	for _, c := range s.sites {
		for _, volume := range c.Volumes {
			if volume.Kind == schema.VolumeFilestore && volume.Made() {
				uses = append(uses, filestoreUses(s.project, c.GCP.Region(), volume)...)
			}
		}
	}
	return quotaKeys(uses)
}

func quotaKeys(uses []plan.Use) []plan.QuotaKey {
	keys := map[plan.QuotaKey]bool{}
	for _, use := range uses {
		keys[use.QuotaKey] = true
	}
	return slices.SortedFunc(maps.Keys(keys), func(a, b plan.QuotaKey) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Region, b.Region))
	})
}

// readFilestoreQuotas leaves a limit unknown when it cannot be read, for policy to
// report. It never fails a cluster, since Google enforces the limit regardless.
func (s *survey) readFilestoreQuotas(ctx context.Context) {
	s.limits = s.readLimits(ctx, s.filestoreQuotas())
}

// readLimits asks Cloud Quotas, which knows every limit and no usage.
func (p *Provider) readLimits(ctx context.Context, keys []plan.QuotaKey) map[plan.QuotaKey]int64 {
	limits, infos := map[plan.QuotaKey]int64{}, map[string]*cloudquotaspb.QuotaInfo{}
	for _, key := range keys {
		id, family, _ := strings.Cut(key.ID, ":")
		if key.Service == computeService {
			id = strings.ReplaceAll(id, "_", "-") + "-per-project"
			if key.Region != allRegions {
				id += "-region"
			}
		}
		name := fmt.Sprintf("projects/%s/locations/global/services/%s/quotaInfos/%s", key.Project, key.Service, id)
		if _, read := infos[name]; !read {
			infos[name], _ = p.quotas.GetQuotaInfo(ctx, &cloudquotaspb.GetQuotaInfoRequest{Name: name})
		}
		// The most specific entry comes first.
		for _, info := range infos[name].GetDimensionsInfos() {
			if only, split := info.GetDimensions()["gpu_family"]; split && only != family {
				continue
			}
			region, specific := info.GetDimensions()["region"]
			locations := info.GetApplicableLocations()
			if region == key.Region || !specific && (len(locations) == 0 || slices.Contains(locations, key.Region) || slices.Contains(locations, "global")) {
				limits[key] = info.GetDetails().GetValue()
				break
			}
		}
	}
	return limits
}

func (s *survey) quotaList() []plan.Quota {
	var quotas []plan.Quota
	for _, key := range s.filestoreQuotas() {
		limit, known := s.limits[key]
		quotas = append(quotas, plan.Quota{QuotaKey: key, Limit: limit, Known: known, Used: s.used[key]})
	}
	for _, key := range s.computeQuotaKeys() {
		quota := s.computeQuotas[key]
		quota.QuotaKey = key
		quotas = append(quotas, quota)
	}
	return quotas
}
