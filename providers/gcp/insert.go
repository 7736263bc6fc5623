package gcp

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

//go:embed startup.sh
var startupScript string

// Google's limits on one bulk insert, and on a Flex-start machine's wait and life.
const (
	bulkLimit   = 5000
	flexWait    = 2 * time.Hour
	flexRunTime = 7 * 24 * time.Hour
)

// A machineRecipe makes the head, the login node, or the machines of one pool.
type machineRecipe struct {
	site
	role  wire.Role
	pool  string
	shape schema.Pool
	// reservation is the shape's, if it has one and that exists.
	reservation *computepb.Reservation
	// address is reserved for the head and the login node, and empty for others.
	address, headAddress string
	// access gives the login node its external address, once that is ready.
	access *computepb.AccessConfig
	// disks are attached beside the boot disk.
	disks []*computepb.AttachedDisk
}

func (machineRecipe) target(ref plan.Ref) string { return link(ref, "instances") }

// inBulk is false for machines with an address of their own, and for those that
// must queue: a bulk insert can do neither.
func (r machineRecipe) inBulk() bool {
	return r.role == wire.RoleWorker && r.shape.Capacity.Model != schema.ModelFlexStart
}

func (s site) bulkID(pool string) *string {
	return requestID(s.GCP.Project, s.Fleet, s.Name, "pool", pool)
}

// insertMany takes as many of the machines as the cloud can give. With a higher
// minimum, a shortfall would hand back the scarce ones already granted.
func (r machineRecipe) insertMany(ctx context.Context, p *Provider, desired *plan.Resource, names []string) (string, error) {
	if name := r.shape.Capacity.Reservation; name != "" && r.reservation == nil {
		// Google's own answer would be about the provisioning model, which follows from it.
		return "", fmt.Errorf("%w: %s", providers.ErrRefused, r.noReservation(name))
	}
	request := &computepb.BulkInsertInstanceResource{
		Count: new(int64(len(names))), MinCount: new(int64(1)), InstanceProperties: r.properties(desired),
		PerInstanceProperties: map[string]*computepb.BulkInsertInstanceResourcePerInstanceProperties{},
	}
	for _, name := range names {
		request.PerInstanceProperties[name] = &computepb.BulkInsertInstanceResourcePerInstanceProperties{}
	}
	return started(p.instances.BulkInsert(ctx, &computepb.BulkInsertInstanceRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, RequestId: r.bulkID(r.pool), BulkInsertInstanceResourceResource: request,
	}))
}

func (r machineRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Action == plan.Update {
		return r.update(ctx, p, c)
	}
	from := r.properties(c.Desired)
	// A single insert takes URLs where a bulk insert takes bare names.
	from.Disks[0].InitializeParams.DiskType = new(link(r.zonal("", r.shape.BootDisk.Type), "diskTypes"))
	instance := &computepb.Instance{
		Name: &c.Name, MachineType: new(link(r.zonal("", r.shape.MachineType), "machineTypes")),
		Description: from.Description, Labels: from.Labels, Metadata: from.Metadata, Disks: from.Disks, Tags: from.Tags,
		NetworkInterfaces: from.NetworkInterfaces, Scheduling: from.Scheduling, ReservationAffinity: from.ReservationAffinity,
		MinCpuPlatform: from.MinCpuPlatform, ConfidentialInstanceConfig: from.ConfidentialInstanceConfig,
	}
	if r.address != "" {
		instance.NetworkInterfaces[0].NetworkIP = &r.address
	}
	if r.access != nil {
		instance.NetworkInterfaces[0].AccessConfigs = []*computepb.AccessConfig{r.access}
	}
	if r.role == wire.RoleHead {
		instance.ServiceAccounts = []*computepb.ServiceAccount{{Email: new(r.accountEmail()), Scopes: []string{cloudPlatformScope}}}
		instance.Disks = append(instance.Disks, &computepb.AttachedDisk{
			Source: new(link(r.stateDisk(), "disks")), DeviceName: new(wire.StateDevice), AutoDelete: new(false),
		})
	}
	if r.shape.Capacity.Model == schema.ModelFlexStart {
		instance.Params = &computepb.InstanceParams{RequestValidForDuration: duration(flexWait)}
	}
	return started(p.instances.Insert(ctx, &computepb.InsertInstanceRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, RequestId: changeID(c), InstanceResource: instance,
	}))
}

// update starts a stopped machine or, if it runs, sets one thing about it. A
// machine takes one operation at a time, so the rest follows in later passes.
func (r machineRecipe) update(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Actual.Stopped || sets(c, tagsField) || sets(c, externalField) || sets(c, disksField) {
		if err := p.sameMachine(ctx, c.Actual); err != nil {
			return "", err
		}
	}
	switch {
	case c.Actual.Stopped:
		return started(p.instances.Start(ctx, &computepb.StartInstanceRequest{
			Project: r.GCP.Project, Zone: r.GCP.Zone, Instance: c.Name, RequestId: changeID(c),
		}))
	case sets(c, tagsField):
		return r.setTags(ctx, p, c)
	case sets(c, externalField):
		return r.setExternal(ctx, p, c)
	case sets(c, disksField):
		return r.setDisks(ctx, p, c)
	}
	actual := c.Actual.Native.(observed)
	return started(p.instances.SetLabels(ctx, &computepb.SetLabelsInstanceRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, Instance: c.Name, RequestId: changeID(c),
		InstancesSetLabelsRequestResource: &computepb.InstancesSetLabelsRequest{
			Labels: relabel(actual.labels, r.shape.Labels), LabelFingerprint: &actual.labelFingerprint,
		},
	}))
}

// properties describes a machine with no service account and no external address.
func (r machineRecipe) properties(desired *plan.Resource) *computepb.InstanceProperties {
	marks := r.marks()
	if r.pool != "" {
		marks[labelPool] = r.pool
	}
	image := cmp.Or(desired.Pinned["image"], r.shape.Image)
	named := image
	if strings.Contains(r.shape.Image, "/images/family/") {
		named = r.shape.Image
	}
	boot := &computepb.AttachedDiskInitializeParams{
		SourceImage: &image, DiskType: &r.shape.BootDisk.Type, DiskSizeGb: &r.shape.BootDisk.SizeGiB, Labels: marks,
	}
	for _, zone := range r.shape.BootDisk.ReplicaZones {
		boot.ReplicaZones = append(boot.ReplicaZones, container(r.GCP.Project+"/"+zone))
	}
	properties := &computepb.InstanceProperties{
		MachineType: &r.shape.MachineType, Description: new(r.description(imageWord + "=" + named)),
		Labels: relabel(marks, r.shape.Labels), Metadata: r.metadata(desired.Agent), Tags: &computepb.Tags{Items: networkTags(r.Name, r.role)},
		Disks:             append([]*computepb.AttachedDisk{{Boot: new(true), AutoDelete: new(true), InitializeParams: boot}}, r.disks...),
		NetworkInterfaces: []*computepb.NetworkInterface{{Subnetwork: new(link(r.subnet(), "subnetworks"))}},
	}
	properties.Scheduling, properties.ReservationAffinity = r.provisioning()
	if r.shape.MinCPUPlatform != "" {
		properties.MinCpuPlatform = &r.shape.MinCPUPlatform
	}
	if r.shape.Confidential {
		properties.ConfidentialInstanceConfig = &computepb.ConfidentialInstanceConfig{
			ConfidentialInstanceType: new(r.MachineTypes[r.shape.MachineType].ConfidentialType),
		}
	}
	return properties
}

func (r machineRecipe) metadata(agent string) *computepb.Metadata {
	values := map[string]string{
		"startup-script": startupScript,
		// The config alone decides who may log in.
		"enable-oslogin": "FALSE", "block-project-ssh-keys": "TRUE",
		wire.MetaCluster: r.Name, wire.MetaRole: string(r.role), wire.MetaHead: r.headAddress, wire.MetaAgent: agent,
	}
	if r.role == wire.RoleHead {
		values[wire.MetaMailbox] = r.bucket()
	}
	metadata := &computepb.Metadata{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		metadata.Items = append(metadata.Items, &computepb.Items{Key: &key, Value: new(values[key])})
	}
	return metadata
}

// provisioning sets the fields that Google requires of each capacity model.
// https://docs.cloud.google.com/ai-hypercomputer/docs/create/create-vms-in-bulk
func (r machineRecipe) provisioning() (*computepb.Scheduling, *computepb.ReservationAffinity) {
	scheduling := &computepb.Scheduling{}
	// Left alone, a machine would take any matching reservation, someone else's included.
	affinity := &computepb.ReservationAffinity{ConsumeReservationType: new("NO_RESERVATION")}
	bind := func(model, whenEnded string, restart bool) {
		scheduling.ProvisioningModel, scheduling.InstanceTerminationAction = &model, &whenEnded
		scheduling.AutomaticRestart, scheduling.OnHostMaintenance = &restart, new("TERMINATE")
	}
	switch r.shape.Capacity.Model {
	case schema.ModelSpot:
		bind("SPOT", "DELETE", false)
	case schema.ModelFlexStart:
		bind("FLEX_START", "DELETE", false)
		scheduling.MaxRunDuration = duration(flexRunTime)
	case schema.ModelReservation:
		affinity = &computepb.ReservationAffinity{
			ConsumeReservationType: new("SPECIFIC_RESERVATION"),
			Key:                    new("compute.googleapis.com/reservation-name"), Values: []string{r.shape.Capacity.Reservation},
		}
		if r.reservation.GetDeploymentType() == "DENSE" {
			bind("RESERVATION_BOUND", "DELETE", true)
		}
	}
	if r.MachineTypes[r.shape.MachineType].NoLiveMigration || r.MachineTypes[r.shape.MachineType].GPUs > 0 || r.shape.Confidential {
		scheduling.OnHostMaintenance = new("TERMINATE")
	}
	if r.shape.SoleTenant {
		scheduling.NodeAffinities = []*computepb.SchedulingNodeAffinity{{
			Key: new("compute.googleapis.com/project"), Operator: new("IN"), Values: []string{r.GCP.Project},
		}}
	}
	return scheduling, affinity
}

func duration(d time.Duration) *computepb.Duration {
	return &computepb.Duration{Seconds: new(int64(d / time.Second))}
}
