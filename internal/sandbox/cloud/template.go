package cloud

import (
	"cmp"
	"fmt"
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
	holds   map[string]int64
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
		refuseFields(inst, "resourcePolicies", "sourceMachineImage"), checkDescription(inst.GetDescription()),
		checkLabels(inst.Labels), checkTags("resource.tags", inst.Tags.Items), completeAccounts(zone, inst),
		completeScheduling(inst, t), completePlatform(inst, t), completeAccelerators(zone, inst, t),
		c.completeInterfaces(tpl), c.completeDisks(tpl, t))
	if err != nil {
		return nil, err
	}
	reservation, err := c.targetReservation(zone, inst, t)
	if err != nil {
		return nil, err
	}
	tpl.holds = runningHolds(zone, t, inst.Scheduling.GetProvisioningModel(), reservation)
	inst.ResourceStatus = nil
	if reservation != (ref{}) {
		inst.ResourceStatus = &computepb.ResourceStatus{
			ReservationConsumptionInfo: &computepb.ResourceStatusReservationConsumptionInfo{ConsumedReservation: new(reservation.key())},
		}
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

func (c *Cloud) completeInterfaces(tpl *template) error {
	if len(tpl.instance.NetworkInterfaces) == 0 {
		return invalidField("resource.networkInterfaces", "", "At least one network interface is required.")
	}
	for i, nic := range tpl.instance.NetworkInterfaces {
		field := fmt.Sprintf("resource.networkInterfaces[%d]", i)
		subnet, err := c.subnetOf(tpl.zone, field, nic)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(tpl.subnets, func(other *computepb.Subnetwork) bool { return other.GetNetwork() == subnet.GetNetwork() }) {
			return invalidField(field+".network", subnet.GetNetwork(), "Each interface must be in a different network.")
		}
		if err := cmp.Or(c.completeFixedAddress(tpl.zone, field+".networkIP", nic, subnet), refuseFields(nic, "aliasIpRanges", "networkAttachment")); err != nil {
			return err
		}
		orDefaultText(&nic.StackType, "IPV4_ONLY")
		if nic.GetStackType() != "IPV4_ONLY" || strings.HasSuffix(nic.GetNicType(), "RDMA") {
			return notModelled("IPv6 and RDMA interfaces")
		}
		if len(nic.AccessConfigs) > 1 {
			return invalidField(field+".accessConfigs", len(nic.AccessConfigs), "At most one access config is supported.")
		}
		for _, access := range nic.AccessConfigs {
			if err := c.completeAccess(tpl.zone, field+".accessConfigs[0]", access); err != nil {
				return err
			}
		}
		nic.Kind, nic.Name, nic.Fingerprint = new("compute#networkInterface"), new(fmt.Sprintf("nic%d", i)), freshFingerprint()
		nic.Network, nic.Subnetwork = subnet.Network, subnet.SelfLink
		tpl.subnets = append(tpl.subnets, subnet)
	}
	return nil
}

func (c *Cloud) subnetOf(zone ref, field string, nic *computepb.NetworkInterface) (*computepb.Subnetwork, error) {
	if nic.GetSubnetwork() == "" {
		if _, _, err := follow[*computepb.Network](c, zone, field+".network", cmp.Or(nic.GetNetwork(), "global/networks/default"), networks); err != nil {
			return nil, err
		}
		return nil, invalidField(field+".subnetwork", "", "Subnetwork should be specified for custom subnetmode network.")
	}
	r, subnet, err := follow[*computepb.Subnetwork](c, zone, field+".subnetwork", nic.GetSubnetwork(), subnetworks)
	if err != nil {
		return nil, err
	}
	if r.region() != zone.region() {
		return nil, invalidField(field+".subnetwork", nic.GetSubnetwork(), "The subnetwork must be in the instance's region, %s.", zone.region())
	}
	if nic.GetNetwork() != "" {
		network, err := zone.resolve(field+".network", nic.GetNetwork(), networks)
		if err != nil {
			return nil, err
		}
		if network.link() != subnet.GetNetwork() {
			return nil, invalidField(field+".subnetwork", nic.GetSubnetwork(), "The subnetwork does not belong to network '%s'.", network.name)
		}
	}
	return subnet, nil
}

// completeFixedAddress checks a networkIP, which may be an Address's URL.
func (c *Cloud) completeFixedAddress(zone ref, field string, nic *computepb.NetworkInterface, subnet *computepb.Subnetwork) error {
	if strings.Contains(nic.GetNetworkIP(), "/") {
		_, a, err := follow[*computepb.Address](c, zone, field, nic.GetNetworkIP(), addresses)
		if err != nil {
			return err
		}
		nic.NetworkIP = a.Address
	}
	if nic.GetNetworkIP() == "" {
		return nil
	}
	for _, key := range c.ledger.usersOf(reservedKey(subnet, nic.GetNetworkIP())) {
		if c.busy[key] != "" {
			return notReady(key)
		}
	}
	return checkAddress(field, nic.GetNetworkIP(), subnet)
}
