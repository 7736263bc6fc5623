package gcp

import (
	"cmp"
	"context"
	_ "embed"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

//go:embed startup.sh
var startupScript string

// bulkLimit is Google's, on one bulk insert.
const bulkLimit = 5000

// A machineRecipe makes the head, the login node, or the machines of one pool.
type machineRecipe struct {
	site
	role  wire.Role
	pool  string
	shape schema.Pool
	// survey tells which of the steps towards new machines have been taken.
	survey *survey
	// reservation is the shape's, unless it has none or unusable says what is wrong with it.
	reservation *computepb.Reservation
	unusable    error
	// dualStack is set when the cluster's subnet has IPv6.
	dualStack bool
	// address is reserved for the head and the login node, and empty for others.
	address, headAddress string
	// access gives the login node its external address, once that is ready.
	access *computepb.AccessConfig
	// disks are attached beside the boot disk.
	disks []*computepb.AttachedDisk
}

func (machineRecipe) target(ref plan.Ref) string { return link(ref, "instances") }

func (s site) bulkID(pool string) *string {
	return requestID(s.GCP.Project, s.Fleet, s.Name, "pool", pool)
}

// insertMany takes as many of the machines as the cloud can give. With a higher
// minimum, a shortfall would hand back the scarce ones already granted. It
// may only get as far as making something that they need.
func (r machineRecipe) insertMany(ctx context.Context, p *Provider, desired *plan.Resource, names []string) (string, error) {
	if r.unusable != nil {
		// Google's own answer would be about the provisioning model, which follows from it.
		return "", r.unusable
	}
	if ready, operation, err := r.place(ctx, p, names[0]); !ready {
		return operation, err
	}
	properties := r.properties(desired)
	if properties.ResourcePolicies = r.resourcePolicies(names[0]); r.shape.Capacity.Model == schema.ModelFlexStart {
		return r.enqueue(ctx, p, properties, names)
	}
	request := &computepb.BulkInsertInstanceResource{
		Count: new(int64(len(names))), MinCount: new(int64(1)), InstanceProperties: properties,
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
		MinCpuPlatform: from.MinCpuPlatform, ConfidentialInstanceConfig: from.ConfidentialInstanceConfig, ServiceAccounts: from.ServiceAccounts,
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
	return started(p.instances.Insert(ctx, &computepb.InsertInstanceRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, RequestId: changeID(c), InstanceResource: instance,
	}))
}

// update starts a stopped machine or, if it runs, sets one thing about it. A
// machine takes one operation at a time, so the rest follows in later passes.
func (r machineRecipe) update(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Actual.Stopped || sets(c, tagsField) || sets(c, externalField) || attaches(c) {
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
	case attaches(c):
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

// properties describes a machine with no external address, and without what only the head has.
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
	words := []string{imageWord + "=" + named}
	if r.GCP.OSLogin {
		words = append(words, osLoginField+"=true")
	}
	if r.shape.Subnet != "" {
		words = append(words, subnetField+"="+r.shape.Subnet)
	}
	properties := &computepb.InstanceProperties{
		MachineType: &r.shape.MachineType, Description: new(r.description(words...)),
		Labels: relabel(marks, r.shape.Labels), Metadata: r.metadata(desired.Agent), Tags: &computepb.Tags{Items: networkTags(r.Name, r.role)},
		Disks:             append([]*computepb.AttachedDisk{{Boot: new(true), AutoDelete: new(true), InitializeParams: boot}}, r.disks...),
		NetworkInterfaces: r.interfaces(),
	}
	if account := r.nodeAccount(r.role); account != "" {
		properties.ServiceAccounts = []*computepb.ServiceAccount{{Email: &account, Scopes: []string{cloudPlatformScope}}}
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
	values := r.agentMetadata(agent)
	// The project's keys let nobody in. gcloud compute ssh sees that, and puts
	// its key on the one machine instead.
	values["enable-oslogin"], values["block-project-ssh-keys"] = strings.ToUpper(strconv.FormatBool(r.GCP.OSLogin)), "TRUE"
	return metadataFrom(values)
}

// agentMetadata starts the agent, and tells it where it belongs.
func (r machineRecipe) agentMetadata(agent string) map[string]string {
	values := map[string]string{
		startupKey: startupScript, wire.MetaCluster: r.Name, wire.MetaRole: string(r.role), wire.MetaHead: r.headAddress, wire.MetaAgent: agent,
	}
	if r.role == wire.RoleHead {
		values[wire.MetaMailbox] = r.bucket()
	}
	if r.Kubernetes != nil {
		values[wire.MetaScheduler] = schema.SchedulerKubernetes
	}
	return values
}

func metadataFrom(values map[string]string) *computepb.Metadata {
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
	affinity := &computepb.ReservationAffinity{ConsumeReservationType: new("NO_RESERVATION")}
	bind := func(model, whenEnded string, restart bool) {
		scheduling.ProvisioningModel, scheduling.InstanceTerminationAction = &model, &whenEnded
		scheduling.AutomaticRestart, scheduling.OnHostMaintenance = &restart, new("TERMINATE")
	}
	switch r.shape.Capacity.Model {
	case schema.ModelOnDemand:
		// A commitment's reservation is taken up only by such machines, and a
		// running one cannot be changed into one.
		if r.role == wire.RoleWorker && !r.shape.SoleTenant {
			affinity.ConsumeReservationType = new("ANY_RESERVATION")
		}
	case schema.ModelSpot:
		bind("SPOT", "DELETE", false)
	case schema.ModelFlexStart:
		bind("FLEX_START", "DELETE", false)
		scheduling.MaxRunDuration = r.runTime()
	case schema.ModelReservation:
		affinity = &computepb.ReservationAffinity{
			ConsumeReservationType: new("SPECIFIC_RESERVATION"),
			Key:                    new("compute.googleapis.com/reservation-name"), Values: []string{reservationPath(r.shape.Capacity)},
		}
		if dense(r.reservation) {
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

// nodeAccount returns the account that the config gives a machine, if any.
func (s site) nodeAccount(role wire.Role) string {
	if role == wire.RoleHead {
		return ""
	}
	return s.GCP.NodeServiceAccount
}
