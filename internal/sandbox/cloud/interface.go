package cloud

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// completeInterfaces applies Google's rules for a machine's interfaces.
// https://docs.cloud.google.com/vpc/docs/multiple-interfaces-concepts
func (c *Cloud) completeInterfaces(tpl *template, t machineType) error {
	nics := tpl.instance.NetworkInterfaces
	if len(nics) == 0 {
		return invalidField("resource.networkInterfaces", "", "At least one network interface is required.")
	}
	if most := min(max(t.CPUs, 2), 10); len(nics) > most {
		return invalidField("resource.networkInterfaces", len(nics), "Machine type %s has at most %d.", t.Name, most)
	}
	for i, nic := range nics {
		field := fmt.Sprintf("resource.networkInterfaces[%d]", i)
		subnet, err := c.subnetOf(tpl.zone, field, nic)
		if err != nil {
			return err
		}
		if network := refOf(subnet.GetNetwork()); c.comesOrGoes(network) {
			return notReady(network.key())
		}
		nic.Kind, nic.Name, nic.Fingerprint = new("compute#networkInterface"), new(fmt.Sprintf("nic%d", i)), freshFingerprint()
		nic.Network, nic.Subnetwork = subnet.Network, subnet.SelfLink
		p := profileOf(c.networkOf(subnet))
		err = cmp.Or(
			refuseFields(nic, "aliasIpRanges", "networkAttachment", "ipv6AccessConfigs", "ipv6Address", "vlan"),
			c.checkShared(tpl.zone, field+".subnetwork", refOf(subnet.GetSelfLink())),
			checkNICType(field, nic, tpl.zone, t, p), checkApart(field, subnet, tpl.subnets, p), completeNICStack(field, nic, subnet))
		if err != nil {
			return err
		}
		if err := c.completeFixedAddress(tpl.zone, field+".networkIP", nic, subnet); err != nil {
			return err
		}
		if len(nic.AccessConfigs) > 1 {
			return invalidField(field+".accessConfigs", len(nic.AccessConfigs), "At most one access config is supported.")
		}
		for _, access := range nic.AccessConfigs {
			if err := c.completeAccess(tpl.zone, field+".accessConfigs[0]", access); err != nil {
				return err
			}
		}
		tpl.subnets = append(tpl.subnets, subnet)
	}
	return c.checkFabric(tpl, t)
}

// checkApart checks an interface's subnetwork against those of the ones before it.
func checkApart(field string, subnet *computepb.Subnetwork, others []*computepb.Subnetwork, p profile) error {
	if p.kind == roceMetal {
		return nil
	}
	for _, other := range others {
		otherRange, _ := netip.ParsePrefix(other.GetIpCidrRange())
		switch {
		case !p.isRDMA() && other.GetNetwork() == subnet.GetNetwork():
			return invalidField(field+".network", subnet.GetNetwork(), "Each interface must be in a different network.")
		case other.GetSelfLink() == subnet.GetSelfLink():
			return invalidField(field+".subnetwork", subnet.GetName(), "Each interface must be in a different subnetwork.")
		case otherRange.Overlaps(netip.MustParsePrefix(subnet.GetIpCidrRange())):
			return invalidField(field+".subnetwork", subnet.GetName(), "Its range %s overlaps that of subnetwork %s, which another interface is in.", subnet.GetIpCidrRange(), other.GetName())
		}
	}
	return nil
}

func completeNICStack(field string, nic *computepb.NetworkInterface, subnet *computepb.Subnetwork) error {
	orDefaultText(&nic.StackType, ipv4Only)
	switch stack := nic.GetStackType(); {
	case stack != subnet.GetStackType() && subnet.GetStackType() != dualStack:
		return invalidField(field+".stackType", stack, "Subnetwork %s is %s.", subnet.GetName(), subnet.GetStackType())
	case stack == ipv6Only && nic.GetNicType() != mrdma:
		return notModelled("IPV6_ONLY interfaces other than MRDMA")
	case stack == ipv6Only && nic.GetNetworkIP() != "":
		return invalidField(field+".networkIP", nic.GetNetworkIP(), "An IPV6_ONLY interface has no IPv4 address.")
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

func (c *Cloud) attachInterfaces(tpl *template, res *resource) *apiError {
	inst := res.msg.(*computepb.Instance)
	for i, subnet := range tpl.subnets {
		nic := ownInterface(inst, i)
		res.Claims.Uses = append(res.Claims.Uses, keyOf(subnet.GetSelfLink()))
		if nic.GetStackType() != ipv4Only {
			c.attachIPv6(res, nic, subnet)
		}
		if nic.GetStackType() == ipv6Only {
			continue
		}
		if nic.GetNetworkIP() == "" {
			addr, e := c.freeAddress(subnet)
			if e != nil {
				return e
			}
			nic.NetworkIP = &addr
		}
		key := attachedKey(subnet, nic.GetNetworkIP())
		if c.ledger.inUse(key) {
			return fail(http.StatusBadRequest, "IP_IN_USE_BY_ANOTHER_RESOURCE", "IP '%s' is already being used by another resource.", nic.GetNetworkIP())
		}
		if len(nic.AccessConfigs) > 0 {
			if e := c.attachAccess(res, nic, nic.AccessConfigs[0]); e != nil {
				return e
			}
		}
		res.Claims.Uses = append(res.Claims.Uses, key)
	}
	return nil
}
