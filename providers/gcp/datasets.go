package gcp

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// disksField covers a field for each disk that a worker has read-only.
//
// An actual machine has these as Aliases and not as Fields, so a disk that the
// config has dropped is no difference. The provider cannot know whether it is
// still mounted, and so leaves it attached until the machine goes.
const (
	disksField   = "disks"
	readOnlyDisk = "read-only"
)

func (s *survey) readBuckets(ctx context.Context) {
	s.missingBuckets = map[string]bool{}
	for _, c := range s.sites {
		for _, v := range c.Volumes {
			if _, read := s.missingBuckets[v.Existing]; read || v.Kind != schema.VolumeBucket {
				continue
			}
			_, err := s.storage.Buckets.Get(v.Existing).Fields("name").Context(ctx).Do()
			s.missingBuckets[v.Existing] = hasStatus(err, http.StatusNotFound)
			// Only the machines need access. A bucket that is closed to muster exists.
			if err != nil && !s.missingBuckets[v.Existing] && !hasStatus(err, http.StatusForbidden) {
				s.fail(fmt.Errorf("read bucket %s: %w", v.Existing, explain(err)), func(c site) bool { return c.names(v.Kind, v.Existing) })
			}
		}
	}
}

// names reports whether the cluster borrows a volume of that kind and name.
func (s site) names(kind, existing string) bool {
	return s.hasVolume(func(v schema.Volume) bool { return v.Kind == kind && v.Existing == existing })
}

// borrowBucket gives a name that no other volume can have.
func (e expansion) borrowBucket(name string) plan.Resource {
	r := plan.Resource{Ref: e.global(plan.Volume, "gs://"+name), Borrowed: true, Native: lent{}, Address: name}
	if e.survey.missingBuckets[name] {
		e.absent(&r, "there is no bucket %s", name)
	}
	return r
}

// datasetNames returns the names of the disks that clusters borrow.
func (s *survey) datasetNames() map[string]bool {
	names := map[string]bool{}
	for _, c := range s.sites {
		for _, v := range c.Volumes {
			if v.Kind == schema.VolumeHyperdiskML {
				names[v.Existing] = true
			}
		}
	}
	return names
}

// borrowDisk gives the disk's own name as its device name.
func (e expansion) borrowDisk(name string) plan.Resource {
	r := plan.Resource{Ref: e.zonal(plan.Volume, name), Borrowed: true, Native: lent{}}
	d := e.survey.datasetDisks[r.Ref]
	r.Created = timeOf(d.GetCreationTimestamp())
	switch {
	case d == nil:
		e.absent(&r, "project %s has no disk %s in %s", e.GCP.Project, name, e.GCP.Zone)
	case last(d.GetType()) != schema.VolumeHyperdiskML:
		refuse(&r, "disk %s has the type %s, and only %s can be shared by many machines", name, last(d.GetType()), schema.VolumeHyperdiskML)
	case d.GetAccessMode() != "READ_ONLY_MANY":
		refuse(&r, "disk %s can be attached to one machine only; once it is filled and detached, run "+
			"gcloud compute disks update %[1]s --project %s --zone %s --access-mode READ_ONLY_MANY", name, e.GCP.Project, e.GCP.Zone)
	case d.GetStatus() != "READY":
		r.Busy = "the disk is " + d.GetStatus()
	default:
		r.Address = name
	}
	return r
}

// attachVolumes returns the disks that a desired worker shares, by their bare
// names, and adds their fields to it.
func (e expansion) attachVolumes(r *plan.Resource) (disks []*computepb.AttachedDisk) {
	r.InPlace[disksField] = plan.None
	for _, key := range slices.Sorted(maps.Keys(e.Volumes)) {
		v := e.Volumes[key]
		if v.Kind != schema.VolumeHyperdiskML || r.Pool == "" || len(v.Pools) > 0 && !slices.Contains(v.Pools, r.Pool) {
			continue
		}
		if field := disksField + "." + v.Existing; r.Fields[field] == "" && e.borrowDisk(v.Existing).Address != "" {
			r.Fields[field], disks = readOnlyDisk, append(disks, sharedDisk(v.Existing, v.Existing))
		}
	}
	return disks
}

func sharedDisk(source, device string) *computepb.AttachedDisk {
	return &computepb.AttachedDisk{Source: &source, DeviceName: &device, Mode: new("READ_ONLY"), AutoDelete: new(false)}
}

func (s *survey) noteVolumes(r *plan.Resource, instance *computepb.Instance) {
	for _, d := range instance.GetDisks() {
		if d.GetMode() == "READ_ONLY" && d.GetDeviceName() == last(d.GetSource()) {
			r.Aliases[disksField+"."+d.GetDeviceName()] = readOnlyDisk
		}
	}
}

// toAttach returns the first disk that a change attaches, or "".
func toAttach(c plan.Change) string {
	for _, field := range c.Fields {
		if name, ok := strings.CutPrefix(field.Name, disksField+"."); ok {
			return name
		}
	}
	return ""
}

func attaches(c plan.Change) bool { return toAttach(c) != "" }

// setDisks attaches one disk. Any others follow in later passes.
func (r machineRecipe) setDisks(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	name := toAttach(c)
	return started(p.instances.AttachDisk(ctx, &computepb.AttachDiskInstanceRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, Instance: c.Name, RequestId: changeID(c),
		AttachedDiskResource: sharedDisk(link(r.zonal(plan.Volume, name), "disks"), name),
	}))
}
