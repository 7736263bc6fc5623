package gcp

import (
	"context"
	"maps"
	"strconv"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func (e expansion) expandStateDisk() plan.Resource {
	disk := e.Head.StateDisk
	r := plan.Resource{
		Ref: e.stateDisk(), Path: "head.stateDisk", Native: diskRecipe{e.site, disk}, Needs: []plan.Ref{e.mailbox()},
		Fields:  map[string]string{"type": disk.Type, "sizeGiB": itoa(disk.SizeGiB), protection: "true"},
		InPlace: map[string]plan.Disruption{protection: plan.None},
	}
	if disk.SizeGiB >= e.actualSize(r.Ref) {
		r.InPlace["sizeGiB"] = plan.None
	}
	return r
}

func (e expansion) actualSize(volume plan.Ref) int64 {
	size, _ := strconv.ParseInt(e.find(volume).Fields["sizeGiB"], 10, 64)
	return size
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

type diskRecipe struct {
	site
	disk schema.Disk
}

func (diskRecipe) target(ref plan.Ref) string { return link(ref, "disks") }

func (r diskRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Action == plan.Update && sets(c, protection) {
		// A disk takes one operation at a time. Its size follows in the next pass.
		return p.protectDisk(ctx, c, true)
	}
	if c.Action == plan.Update {
		return started(p.disks.Resize(ctx, &computepb.ResizeDiskRequest{
			Project: r.GCP.Project, Zone: r.GCP.Zone, Disk: c.Name, RequestId: changeID(c),
			DisksResizeRequestResource: &computepb.DisksResizeRequest{SizeGb: &r.disk.SizeGiB},
		}))
	}
	return started(p.disks.Insert(ctx, &computepb.InsertDiskRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, RequestId: changeID(c),
		DiskResource: &computepb.Disk{
			Name: &c.Name, Labels: r.marks(), SizeGb: &r.disk.SizeGiB, Type: new(link(r.zonal("", r.disk.Type), "diskTypes")),
		},
	}))
}

// labelProtection is "false" on a state disk or a Lustre that may be deleted.
// Google has no protection for either, so only muster heeds it.
const labelProtection = "muster-deletion-protection"

func diskProtected(d *computepb.Disk) bool { return d.GetLabels()[labelProtection] != "false" }

// sameDisk reads the disk that was observed, as it is now.
func (p *Provider) sameDisk(ctx context.Context, actual *plan.Resource) (*computepb.Disk, error) {
	project, zone := place(actual.Ref)
	disk, err := p.disks.Get(ctx, &computepb.GetDiskRequest{Project: project, Zone: zone, Disk: actual.Name})
	if err == nil && strconv.FormatUint(disk.GetId(), 10) != actual.ID {
		return nil, errSucceeded
	}
	return disk, err
}

func (p *Provider) protectDisk(ctx context.Context, c plan.Change, on bool) (string, error) {
	disk, err := p.sameDisk(ctx, c.Actual)
	if err != nil {
		return "", err
	}
	labels := map[string]string{}
	maps.Copy(labels, disk.GetLabels())
	labels[labelProtection] = strconv.FormatBool(on)
	project, zone := place(c.Actual.Ref)
	return started(p.disks.SetLabels(ctx, &computepb.SetLabelsDiskRequest{
		Project: project, Zone: zone, Resource: c.Actual.Name, RequestId: changeID(c),
		ZoneSetLabelsRequestResource: &computepb.ZoneSetLabelsRequest{Labels: labels, LabelFingerprint: disk.LabelFingerprint},
	}))
}

func (p *Provider) removeDisk(ctx context.Context, actual *plan.Resource, id *string) (string, error) {
	disk, err := p.sameDisk(ctx, actual)
	if err != nil {
		return "", err
	}
	if diskProtected(disk) {
		return "", protected(actual)
	}
	project, zone := place(actual.Ref)
	return started(p.disks.Delete(ctx, &computepb.DeleteDiskRequest{Project: project, Zone: zone, Disk: actual.Name, RequestId: id}))
}

// A bootDisk holds what a machine's own record does not say about its disk.
type bootDisk struct {
	schema.Disk
	image string
}

func (s *survey) listDisks(ctx context.Context) error {
	s.bootDisks, s.datasetDisks = map[string]bootDisk{}, map[plan.Ref]*computepb.Disk{}
	it := s.disks.AggregatedList(maskedAggregate(ctx, "disks", "name,id,zone,region,replicaZones,type,sizeGb,sourceImage,status,labels,creationTimestamp,accessMode"),
		&computepb.AggregatedListDisksRequest{Project: s.project})
	datasets := s.datasetNames()
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.DisksScopedListPair) {
		for _, d := range scope.Value.GetDisks() {
			ref := s.ref(plan.Volume, d.GetZone()+d.GetRegion(), d.GetName())
			disk := schema.Disk{Type: last(d.GetType()), SizeGiB: d.GetSizeGb()}
			for _, zone := range d.GetReplicaZones() {
				disk.ReplicaZones = append(disk.ReplicaZones, last(zone))
			}
			s.bootDisks[link(ref, "disks")] = bootDisk{disk, partial(d.GetSourceImage())}
			if datasets[ref.Name] {
				s.datasetDisks[ref] = d
			}
			// Boot disks carry the marks too, for billing, and come and go with their machines.
			if !strings.HasSuffix(d.GetName(), "-state") {
				continue
			}
			r := plan.Resource{
				Ref: ref, ID: strconv.FormatUint(d.GetId(), 10), Native: observed{collection: "disks"},
				Fields:  map[string]string{"type": disk.Type, "sizeGiB": itoa(disk.SizeGiB), protection: strconv.FormatBool(diskProtected(d))},
				Created: timeOf(d.GetCreationTimestamp()),
			}
			if d.GetStatus() != "READY" {
				r.Busy = "the disk is " + d.GetStatus()
			}
			s.add(d.GetLabels(), r)
		}
	})
}
