package cloud

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// External addresses come from ranges that are kept for documentation, so they
// lead nowhere.
const (
	staticRange    = "198.51.100."
	ephemeralRange = "203.0.113."
	rangeSize      = 254
)

// The ledger's keys for a static external address: its machine's, and its own.
func externalAttached(addr string) string { return "attached " + addr }
func externalReserved(addr string) string { return "reserved " + addr }

// reserveExternal checks a new external address, and returns what stores it.
func (c *Cloud) reserveExternal(r ref, a *computepb.Address) (func(*pending) *apiError, error) {
	if a.GetSubnetwork() != "" {
		return nil, invalidField("resource.subnetwork", a.GetSubnetwork(), "An external IPv4 address has no subnetwork.")
	}
	if err := cmp.Or(refuseFields(a, "address", "purpose", "ipv6EndpointType"), oneOf("resource.networkTier", a.GetNetworkTier(), "PREMIUM", "STANDARD")); err != nil {
		return nil, err
	}
	return func(p *pending) *apiError {
		// The search starts anywhere, so a released address seldom comes back.
		for i := range uint64(rangeSize) {
			if addr := fmt.Sprint(staticRange, 1+(a.GetId()%rangeSize+i)%rangeSize); !c.ledger.inUse(externalReserved(addr)) {
				a.Address = &addr
				return c.insertion(r, a, claims{
					Holds: holding(r.project, r.region(), "STATIC_ADDRESSES", 1), Uses: []string{externalReserved(addr)},
				}).begin(p)
			}
		}
		return fail(http.StatusBadRequest, "IP_SPACE_EXHAUSTED", "The sandbox has only %d external addresses.", rangeSize)
	}, nil
}

// completeAccess checks an access config for a machine in a zone, and fills in its defaults.
func (c *Cloud) completeAccess(zone ref, field string, access *computepb.AccessConfig) error {
	access.Kind = new("compute#accessConfig")
	orDefaultText(&access.Type, "ONE_TO_ONE_NAT")
	orDefaultText(&access.Name, "external-nat")
	orDefaultText(&access.NetworkTier, "PREMIUM")
	if access.GetNatIP() == "" {
		return nil
	}
	for _, key := range c.ledger.usersOf(externalReserved(access.GetNatIP())) {
		if at := refOf(key); at.project == zone.project && at.region() == zone.region() {
			a, err := ready[*computepb.Address](c, at)
			if err == nil && a.GetNetworkTier() != access.GetNetworkTier() {
				return invalidField(field+".networkTier", access.GetNetworkTier(), "It must match the address's tier, %s.", a.GetNetworkTier())
			}
			return err
		}
	}
	return invalidField(field+".natIP", access.GetNatIP(), "The specified external IP address was not found in region '%s'.", zone.region())
}

// attachAccess gives an interface of res, which must be the caller's own, an external address.
func (c *Cloud) attachAccess(res *resource, nic *computepb.NetworkInterface, access *computepb.AccessConfig) *apiError {
	access = shallowCopy(access)
	switch key := externalAttached(access.GetNatIP()); {
	case access.GetNatIP() == "":
		access.NatIP = new(fmt.Sprint(ephemeralRange, 1+res.msg.(*computepb.Instance).GetId()%rangeSize))
	case c.ledger.inUse(key):
		return fail(http.StatusBadRequest, "IP_IN_USE_BY_ANOTHER_RESOURCE", "IP '%s' is already being used by another resource.", access.GetNatIP())
	default:
		res.Claims.Uses = append(slices.Clone(res.Claims.Uses), key)
	}
	nic.AccessConfigs = []*computepb.AccessConfig{access}
	return nil
}

// findInterface returns the interface that a call names, and its index.
func (c *Cloud) findInterface(q *call, r ref) (*computepb.NetworkInterface, int, error) {
	inst, err := ready[*computepb.Instance](c, r)
	if err != nil {
		return nil, 0, err
	}
	name := q.query.Get("networkInterface")
	i := slices.IndexFunc(inst.NetworkInterfaces, func(nic *computepb.NetworkInterface) bool { return nic.GetName() == name })
	if i < 0 {
		return nil, 0, invalidField("networkInterface", name, "The instance has no such network interface.")
	}
	return inst.NetworkInterfaces[i], i, nil
}

// ownInterface replaces an interface of an instance being edited by a copy, which it returns.
func ownInterface(inst *computepb.Instance, i int) *computepb.NetworkInterface {
	inst.NetworkInterfaces = slices.Clone(inst.NetworkInterfaces)
	inst.NetworkInterfaces[i] = shallowCopy(inst.NetworkInterfaces[i])
	return inst.NetworkInterfaces[i]
}

func (c *Cloud) addAccessConfig(q *call, r ref) (*change, error) {
	access := &computepb.AccessConfig{}
	nic, i, err := c.findInterface(q, r)
	if err := cmp.Or(decodeMessage(q.body, access), err, c.completeAccess(r, "resource", access)); err != nil {
		return nil, err
	}
	if nic.GetNicType() == mrdma {
		return nil, invalidField("networkInterface", nic.GetName(), "An MRDMA interface cannot have an external address.")
	}
	if len(nic.AccessConfigs) > 0 {
		return nil, invalidField("resource", access.GetName(), "At most one access config is supported.")
	}
	return &change{target: r, verb: "addAccessConfig", begin: func(*pending) (e *apiError) {
		edit(c, r, func(inst *computepb.Instance, res *resource) { e = c.attachAccess(res, ownInterface(inst, i), access) })
		return e
	}}, nil
}

func (c *Cloud) deleteAccessConfig(q *call, r ref) (*change, error) {
	nic, i, err := c.findInterface(q, r)
	if err != nil {
		return nil, err
	}
	if name := q.query.Get("accessConfig"); len(nic.AccessConfigs) == 0 || nic.AccessConfigs[0].GetName() != name {
		return nil, invalidField("accessConfig", name, "The network interface has no such access config.")
	}
	return alteration(c, r, "deleteAccessConfig", func(inst *computepb.Instance, res *resource) {
		key := externalAttached(nic.AccessConfigs[0].GetNatIP())
		res.Claims.Uses = slices.DeleteFunc(slices.Clone(res.Claims.Uses), func(use string) bool { return use == key })
		ownInterface(inst, i).AccessConfigs = nil
	}), nil
}
