package gcp

import (
	"context"
	"errors"
	"maps"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// volumeSurvey holds everyone's volumes, since a cluster may borrow them.
type volumeSurvey struct {
	lustres []plan.Resource
	// datasetDisks holds the disks that some cluster names.
	datasetDisks map[plan.Ref]*computepb.Disk
	// missingBuckets holds those that some cluster names, and that do not exist.
	missingBuckets map[string]bool
	peeringRanges  []*computepb.Address
	// serviceAccess says, for each network with a range for services, whether it is connected.
	serviceAccess map[string]bool
	// unserved holds the Shared VPCs that are known to have no private service access.
	unserved map[plan.Ref]bool
}

// joinVolumes reads what depends on several lists, once all have ended.
func (s *survey) joinVolumes(ctx context.Context) {
	// Managed Lustre needs a range for services, which only a Shared VPC has elsewhere.
	// A site with no name is where a deleted cluster may have left one.
	if len(s.peeringRanges) > 0 || slices.ContainsFunc(s.sites, func(c site) bool {
		return c.Name == "" || c.GCP.HostProject != "" || c.hasVolume(func(v schema.Volume) bool { return v.Kind == schema.VolumeLustre })
	}) {
		s.readLustres(ctx)
	}
	s.readPeerings(ctx)
	s.readHostAccess(ctx)
}

// hasVolume reports whether one of the cluster's volumes passes a test.
func (s site) hasVolume(test func(schema.Volume) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Volumes)), test)
}

// inCloud is false for a volume that muster neither makes nor looks up.
func inCloud(v schema.Volume) bool { return v.Source == "" && v.Kind != schema.VolumeScratch }

func (e expansion) expandVolumes() []plan.Resource {
	resources := append(e.expandPeering(), e.expandStateDisk())
	for _, key := range slices.Sorted(maps.Keys(e.Volumes)) {
		if inCloud(e.Volumes[key]) {
			resources = append(resources, e.expandVolume(key))
		}
	}
	return resources
}

func (e expansion) expandVolume(key string) (r plan.Resource) {
	switch v := e.Volumes[key]; {
	case v.Kind == schema.VolumeBucket:
		r = e.borrowBucket(v.Existing)
	case v.Kind == schema.VolumeHyperdiskML:
		r = e.borrowDisk(v.Existing)
	case v.Kind == schema.VolumeLustre && v.Existing != "":
		r = e.borrowInstance("Managed Lustre", v.Existing, e.survey.lustres)
	case v.Kind == schema.VolumeLustre:
		r = e.expandLustre(key)
	case v.Existing != "":
		r = e.borrowInstance("Filestore", v.Existing, e.survey.filestores)
	default:
		r = e.expandFilestore(key)
	}
	r.Path = "volumes." + key
	return r
}

// volume returns what a new cluster's machines wait for on an entry's account.
// For one that is not in the cloud, that is no more than they wait for anyway.
func (e expansion) volume(key string) plan.Ref {
	if !inCloud(e.Volumes[key]) {
		return e.stateDisk()
	}
	return e.expandVolume(key).Ref
}

// lent is the Native of a borrowed volume, which nothing is ever done to.
type lent struct{}

func (lent) target(plan.Ref) string { return "" }

func (lent) start(context.Context, *Provider, plan.Change) (string, error) {
	return "", errors.New("a borrowed volume is never changed")
}

// borrowInstance returns the file server of a name. A name is unique only in its
// location, so the cluster's network decides.
func (e expansion) borrowInstance(service, name string, all []plan.Resource) plan.Resource {
	r := plan.Resource{Ref: e.zonal(plan.Volume, name), Borrowed: true, Native: lent{}}
	named := slices.DeleteFunc(slices.Clone(all), func(f plan.Resource) bool { return f.Name != name })
	reachable := slices.DeleteFunc(slices.Clone(named), func(f plan.Resource) bool { return f.Fields["network"] != e.network().Name })
	switch {
	case len(named) == 0:
		e.absent(&r, "project %s has no %s instance %s", e.GCP.Project, service, name)
	case len(reachable) == 0:
		r.Ref = named[0].Ref
		refuse(&r, "%s instance %s is on network %s, and the cluster is on %s; a new cluster can join it with gcp.network: %[3]q",
			service, name, named[0].Fields["network"], e.network().Name)
	case len(reachable) > 1:
		refuse(&r, "network %s has a %s instance %s in both %s and %s, and muster cannot tell which is meant",
			e.network().Name, service, name, last(reachable[0].Scope), last(reachable[1].Scope))
	default:
		r.Ref, r.Address, r.Busy = reachable[0].Ref, reachable[0].Address, reachable[0].Busy
	}
	return r
}
