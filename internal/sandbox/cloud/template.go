package cloud

import (
	"cmp"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// A template is a checked request for machines, complete but for what depends
// on a machine's name. Its machines share its messages.
type template struct {
	zone     ref
	instance *computepb.Instance
	// newDisks has the disk to make for each of instance.Disks, or nil.
	newDisks []*computepb.Disk
	// subnets has the subnetwork of each interface.
	subnets []*computepb.Subnetwork
	// holds is the least that each machine takes while it runs.
	holds map[string]int64
}

// newTemplate takes over inst, checks it and fills in its defaults.
func (c *Cloud) newTemplate(zone ref, inst *computepb.Instance) (*template, error) {
	typeRef, err := zone.resolve("resource.machineType", inst.GetMachineType(), machineTypes)
	if err != nil {
		return nil, err
	}
	t, ok := c.machineType(typeRef.name)
	if !ok || typeRef.scope != zone.scope {
		return nil, invalidField("resource.machineType", inst.GetMachineType(), "Machine type with name '%s' does not exist in zone '%s'.", typeRef.name, zone.location())
	}
	tpl := &template{zone: zone, instance: inst}
	inst.MachineType = new(zone.sibling(machineTypes, t.Name).link())
	if inst.Metadata, err = newMetadata(inst.GetMetadata().GetItems()); err != nil {
		return nil, err
	}
	inst.Tags = newTags(inst.GetTags().GetItems())
	err = cmp.Or(
		refuseFields(inst, "sourceMachineImage"), checkDescription(inst.GetDescription()),
		checkLabels(inst.Labels), checkTags("resource.tags", inst.Tags.Items), completeAccounts(zone, inst),
		completeScheduling(inst, t), completePlatform(inst, t), completeAccelerators(zone, inst, t),
		c.completeInterfaces(tpl, t), c.completePolicies(zone, inst, t), c.completeDisks(tpl, t))
	if err != nil {
		return nil, err
	}
	target, err := c.targetReservation(zone, inst, t)
	if err != nil {
		return nil, err
	}
	tpl.holds, inst.ResourceStatus = runningHolds(zone, t, inst.Scheduling.GetProvisioningModel(), target.reservation), nil
	if c.automaticReservation(zone, inst, t) != (ref{}) {
		tpl.holds = idleHolds(zone)
	}
	inst.LabelFingerprint, inst.Fingerprint, inst.StartRestricted = fingerprint(inst.Labels), freshFingerprint(), new(false)
	orDefault(&inst.CanIpForward, false)
	orDefault(&inst.DeletionProtection, false)
	inst.ShieldedInstanceConfig = cmp.Or(inst.ShieldedInstanceConfig, &computepb.ShieldedInstanceConfig{})
	orDefault(&inst.ShieldedInstanceConfig.EnableSecureBoot, false)
	orDefault(&inst.ShieldedInstanceConfig.EnableVtpm, true)
	orDefault(&inst.ShieldedInstanceConfig.EnableIntegrityMonitoring, true)
	return tpl, nil
}

// holdsOf returns the least that count machines and their new disks take.
func (tpl *template) holdsOf(count int64) map[string]int64 {
	holds := map[string]int64{}
	add := func(each map[string]int64) {
		for counter, n := range each {
			holds[counter] += n * count
		}
	}
	add(tpl.holds)
	for _, disk := range tpl.newDisks {
		if disk != nil {
			add(diskHolds(tpl.zone, disk))
		}
	}
	return holds
}

func newTags(items []string) *computepb.Tags {
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	return &computepb.Tags{Items: items, Fingerprint: fingerprint(items)}
}

func completeAccounts(zone ref, inst *computepb.Instance) error {
	if len(inst.ServiceAccounts) > 1 {
		return invalidField("resource.serviceAccounts", len(inst.ServiceAccounts), "An instance has at most one service account.")
	}
	for _, account := range inst.ServiceAccounts {
		if account.GetEmail() == "default" {
			account.Email = new(defaultAccount(zone.project))
		}
		for _, scope := range account.Scopes {
			if !strings.HasPrefix(scope, scopePrefix) {
				return invalidField("resource.serviceAccounts[0].scopes", scope, "A scope starts with %s.", scopePrefix)
			}
		}
	}
	return nil
}

func completeAccelerators(zone ref, inst *computepb.Instance, t machineType) error {
	for _, a := range inst.GuestAccelerators {
		if t.GPUs == 0 {
			return notModelled("GPUs added to a machine type that has none")
		}
		if !strings.HasSuffix("/"+a.GetAcceleratorType(), "/"+t.Accelerator) || int(a.GetAcceleratorCount()) != t.GPUs {
			return invalidField("resource.guestAccelerators", a.GetAcceleratorType(), "Machine type %s has %d of %s.", t.Name, t.GPUs, t.Accelerator)
		}
	}
	if t.GPUs > 0 {
		inst.GuestAccelerators = []*computepb.AcceleratorConfig{{
			AcceleratorType: new(zone.sibling("acceleratorTypes", t.Accelerator).link()), AcceleratorCount: new(int32(t.GPUs)),
		}}
	}
	return nil
}
