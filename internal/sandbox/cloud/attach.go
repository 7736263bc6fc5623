package cloud

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const (
	scratch      = "SCRATCH"
	readOnlyMode = "READ_ONLY"
	readOnlyMany = "READ_ONLY_MANY"
)

// completeDisks checks a template's disks, and adds the Local SSD that its
// machine type comes with.
func (c *Cloud) completeDisks(tpl *template, t machineType) error {
	inst := tpl.instance
	if len(inst.Disks) == 0 || !inst.Disks[0].GetBoot() {
		return invalidField("resource.disks", len(inst.Disks), "The first disk must be the boot disk.")
	}
	bundled, size := t.localSSDs()
	if bundled > 0 {
		inst.Disks = slices.DeleteFunc(inst.Disks, func(d *computepb.AttachedDisk) bool { return d.GetType() == scratch && !d.GetBoot() })
	}
	seen := map[string]bool{}
	for i, attached := range inst.Disks {
		field := fmt.Sprintf("resource.disks[%d]", i)
		if attached.GetType() == scratch {
			return notModelled("Local SSD that the machine type does not come with")
		}
		if i > 0 && attached.GetBoot() {
			return invalidField(field+".boot", true, "An instance has one boot disk.")
		}
		disk, err := c.diskFor(tpl.zone, field, attached, t)
		if err != nil {
			return err
		}
		orDefaultText(&attached.DeviceName, fmt.Sprintf("persistent-disk-%d", i))
		for _, unique := range []string{"device " + attached.GetDeviceName(), "disk " + cmp.Or(disk.GetName(), field)} {
			if seen[unique] {
				return invalidField(field, unique, "It is attached twice.")
			}
			seen[unique] = true
		}
		if err := cmp.Or(checkName(field+".deviceName", attached.GetDeviceName()), checkDiskFits(disk, attached.GetBoot(), t)); err != nil {
			return err
		}
		orDefault(&attached.Boot, false)
		orDefault(&attached.AutoDelete, false)
		orDefaultText(&attached.Mode, "READ_WRITE")
		orDefaultText(&attached.Type, "PERSISTENT")
		orDefaultText(&attached.Interface, map[bool]string{true: "SCSI", false: "NVME"}[t.boot[0] == pdStandard])
		attached.Kind, attached.Index = new("compute#attachedDisk"), new(int32(i))
		attached.Source, attached.InitializeParams = disk.SelfLink, nil
		attached.DiskSizeGb, attached.Architecture, attached.GuestOsFeatures = disk.SizeGb, disk.Architecture, disk.GuestOsFeatures
		if disk.SelfLink != nil {
			disk = nil
		}
		tpl.newDisks = append(tpl.newDisks, disk)
	}
	for i := range bundled {
		inst.Disks = append(inst.Disks, &computepb.AttachedDisk{
			Kind: new("compute#attachedDisk"), Index: new(int32(len(inst.Disks))), DeviceName: new(fmt.Sprintf("local-ssd-%d", i)),
			Type: new(scratch), Mode: new("READ_WRITE"), Interface: new("NVME"), DiskSizeGb: &size, Boot: new(false), AutoDelete: new(true),
		})
	}
	return nil
}

// diskFor returns the existing disk that is to be attached, or the one to make,
// which has no self-link.
func (c *Cloud) diskFor(zone ref, field string, attached *computepb.AttachedDisk, t machineType) (*computepb.Disk, error) {
	params := attached.InitializeParams
	if (params == nil) == (attached.GetSource() == "") {
		return nil, invalidField(field, attached.GetSource(), "Exactly one of 'source' and 'initializeParams' must be specified.")
	}
	if params == nil {
		r, disk, err := follow[*computepb.Disk](c, zone, field+".source", attached.GetSource(), disks)
		if err != nil {
			return nil, err
		}
		if r.scopeKey() != zone.scopeKey() {
			return nil, invalidField(field+".source", attached.GetSource(), "The disk must be in the instance's project and zone.")
		}
		if disk.GetAccessMode() == readOnlyMany {
			if attached.GetMode() != readOnlyMode || attached.GetAutoDelete() {
				return nil, invalidField(field+".mode", attached.GetMode(), "A disk in %s mode is attached %s, and not deleted with its instance.", readOnlyMany, readOnlyMode)
			}
			return disk, nil
		}
		if attached.GetMode() == readOnlyMode && disk.GetAccessMode() != "" {
			return nil, invalidField(field+".mode", readOnlyMode, "A Hyperdisk is attached read-only only in %s mode.", readOnlyMany)
		}
		if users := c.ledger.usersOf(r.key()); len(users) > 0 {
			return nil, inUse(r.key(), users[0])
		}
		return disk, nil
	}
	field += ".initializeParams"
	if attached.GetBoot() && params.GetSourceImage() == "" {
		return nil, required(field + ".sourceImage")
	}
	disk := &computepb.Disk{
		Name: params.DiskName, Description: params.Description, Labels: params.Labels, SourceImage: params.SourceImage,
		Type: params.DiskType, SizeGb: cmp.Or(params.DiskSizeGb, attached.DiskSizeGb),
		ProvisionedIops: params.ProvisionedIops, ProvisionedThroughput: params.ProvisionedThroughput,
	}
	orDefaultText(&disk.Type, zone.sibling(diskTypes, t.boot[0]).key())
	return disk, cmp.Or(
		refuseFields(params, "sourceSnapshot", "replicaZones", "resourcePolicies", "storagePool"),
		checkName(field+".diskName", cmp.Or(params.GetDiskName(), "default")),
		c.completeDisk(field, zone, disk))
}

func checkDiskFits(disk *computepb.Disk, boot bool, t machineType) error {
	allowed := t.boot
	if !boot {
		allowed = slices.Concat(t.boot, t.data)
	}
	if !slices.Contains(allowed, typeOfDisk(disk)) {
		return invalid("%s disk type cannot be used by %s machine type, which here takes %s.", typeOfDisk(disk), t.Name, strings.Join(allowed, ", "))
	}
	if boot && disk.GetArchitecture() != "" && disk.GetArchitecture() != architecture(t.Arch) {
		return invalid("Requested boot disk architecture (%s) is not compatible with machine type architecture (%s).", disk.GetArchitecture(), architecture(t.Arch))
	}
	return nil
}

func (c *Cloud) attachDiskLater(q *call, r ref) (*change, error) {
	attached := &computepb.AttachedDisk{}
	inst, err := ready[*computepb.Instance](c, r)
	if err := cmp.Or(decodeMessage(q.body, attached), err); err != nil {
		return nil, err
	}
	if attached.InitializeParams != nil || attached.GetBoot() || attached.GetType() == scratch {
		return nil, invalidField("resource.source", attached.GetSource(), "Only an existing disk can be attached, and not for booting.")
	}
	t, _ := c.machineType(refOf(inst.GetMachineType()).name)
	disk, err := c.diskFor(r, "resource", attached, t)
	if err != nil {
		return nil, err
	}
	index := inst.Disks[len(inst.Disks)-1].GetIndex() + 1
	orDefaultText(&attached.DeviceName, fmt.Sprintf("persistent-disk-%d", index))
	if slices.ContainsFunc(inst.Disks, func(d *computepb.AttachedDisk) bool {
		return d.GetDeviceName() == attached.GetDeviceName() || d.GetSource() == disk.GetSelfLink()
	}) {
		return nil, invalidField("resource", attached.GetDeviceName(), "The disk or its device name is attached already.")
	}
	if err := cmp.Or(checkName("resource.deviceName", attached.GetDeviceName()), checkDiskFits(disk, false, t)); err != nil {
		return nil, err
	}
	orDefault(&attached.AutoDelete, false)
	orDefaultText(&attached.Mode, "READ_WRITE")
	attached.Kind, attached.Index, attached.Type, attached.Boot = new("compute#attachedDisk"), &index, new("PERSISTENT"), new(false)
	attached.Source, attached.DiskSizeGb, attached.Interface = disk.SelfLink, disk.SizeGb, inst.Disks[0].Interface
	return alteration(c, r, "attachDisk", func(inst *computepb.Instance, res *resource) {
		inst.Disks = append(slices.Clone(inst.Disks), attached)
		res.Claims.Uses = append(slices.Clone(res.Claims.Uses), keyOf(disk.GetSelfLink()))
	}), nil
}

func (c *Cloud) detachDisk(q *call, r ref) (*change, error) {
	inst, err := ready[*computepb.Instance](c, r)
	if err != nil {
		return nil, err
	}
	device := q.query.Get("deviceName")
	i := slices.IndexFunc(inst.Disks, func(d *computepb.AttachedDisk) bool { return d.GetDeviceName() == device })
	switch {
	case i < 0:
		return nil, invalidField("deviceName", device, "No attached disk found with that device name.")
	case inst.Disks[i].GetBoot() || inst.Disks[i].GetType() == scratch:
		return nil, notModelled("detaching a boot disk or Local SSD")
	}
	key := keyOf(inst.Disks[i].GetSource())
	return alteration(c, r, "detachDisk", func(inst *computepb.Instance, res *resource) {
		inst.Disks = slices.Delete(slices.Clone(inst.Disks), i, i+1)
		res.Claims.Uses = slices.DeleteFunc(slices.Clone(res.Claims.Uses), func(used string) bool { return used == key })
	}), nil
}
