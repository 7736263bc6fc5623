package cloud

import (
	"net/http"
	"net/netip"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// In the ledger, a machine uses its address's attachedKey, and an Address
// resource its reservedKey.
func attachedKey(s *computepb.Subnetwork, addr string) string {
	return "attached " + addr + " " + s.GetSelfLink()
}

func reservedKey(s *computepb.Subnetwork, addr string) string {
	return "reserved " + addr + " " + s.GetSelfLink()
}

// usable leaves out a range's first two and last two addresses, which Google keeps.
func usable(prefix netip.Prefix, addr netip.Addr) bool {
	return prefix.Contains(addr.Prev().Prev()) && prefix.Contains(addr.Next().Next())
}

func checkAddress(field, text string, s *computepb.Subnetwork) error {
	if addr, err := netip.ParseAddr(text); err != nil || !usable(netip.MustParsePrefix(s.GetIpCidrRange()), addr) {
		return invalidField(field, text, "Requested internal IP is outside the usable range of subnetwork %s (%s).", s.GetName(), s.GetIpCidrRange())
	}
	return nil
}

// freeAddress goes round the subnetwork, so a replacement seldom gets the
// address of the machine that it replaces.
func (c *Cloud) freeAddress(s *computepb.Subnetwork) (string, *apiError) {
	prefix, key := netip.MustParsePrefix(s.GetIpCidrRange()), keyOf(s.GetSelfLink())
	addr := c.lastAddress[key]
	for range 1 << (32 - prefix.Bits()) {
		if addr = addr.Next(); !prefix.Contains(addr) {
			addr = prefix.Addr()
		}
		if text := addr.String(); usable(prefix, addr) && !c.ledger.inUse(attachedKey(s, text)) && !c.ledger.inUse(reservedKey(s, text)) {
			c.lastAddress[key] = addr
			return text, nil
		}
	}
	return "", fail(http.StatusBadRequest, "IP_SPACE_EXHAUSTED", "IP space of '%s' is exhausted.", key)
}

func (c *Cloud) insertAddress(q *call, scope ref) (*change, error) {
	a := &computepb.Address{}
	r, err := c.decodeNew(q, scope, "address", a)
	if err != nil {
		return nil, err
	}
	// An address's labels "can only be added or modified by the setLabels method".
	labelled := len(a.Labels) > 0
	a.Labels, a.LabelFingerprint = nil, fingerprint(map[string]string(nil))
	orDefault(&a.Description, "")
	orDefaultText(&a.NetworkTier, "PREMIUM")
	orDefaultText(&a.AddressType, "EXTERNAL")
	reserve := c.reserveInternal
	if r.level() == global {
		reserve = c.reserveRange
	} else if a.GetAddressType() == "EXTERNAL" {
		reserve = c.reserveExternal
	}
	begin, err := reserve(r, a)
	if err != nil {
		return nil, err
	}
	return &change{target: r, verb: "insert", begin: func(p *pending) *apiError {
		if labelled {
			p.op.Warnings = []*computepb.Warnings{{
				Code:    new("FIELD_VALUE_OVERRIDEN"), //nolint:misspell // Google spells it so.
				Message: new("The labels were ignored: an address gets them from setLabels only."),
			}}
		}
		return begin(p)
	}}, nil
}

// reserveInternal checks a new internal address, and returns what stores it.
func (c *Cloud) reserveInternal(r ref, a *computepb.Address) (func(*pending) *apiError, error) {
	orDefaultText(&a.Purpose, "GCE_ENDPOINT")
	if a.GetAddressType() != "INTERNAL" || a.GetPurpose() != "GCE_ENDPOINT" {
		return nil, notModelled("addresses other than those for machines")
	}
	subnetRef, subnet, err := follow[*computepb.Subnetwork](c, r, "resource.subnetwork", a.GetSubnetwork(), subnetworks)
	if err != nil {
		return nil, err
	}
	if err := c.checkUsable(r, "resource.subnetwork", subnetRef, subnet); err != nil {
		return nil, err
	}
	if subnetRef.scope != r.scope {
		return nil, invalidField("resource.subnetwork", a.GetSubnetwork(), "The subnetwork must be in the address's region.")
	}
	if a.GetAddress() != "" {
		if err := checkAddress("resource.address", a.GetAddress(), subnet); err != nil {
			return nil, err
		}
		if users := c.ledger.usersOf(reservedKey(subnet, a.GetAddress())); len(users) > 0 {
			return nil, invalidField("resource.address", a.GetAddress(), "Specified IP address is already reserved by '%s'.", users[0])
		}
	}
	a.Subnetwork = new(subnetRef.link())
	return func(p *pending) *apiError {
		if a.GetAddress() == "" {
			addr, e := c.freeAddress(subnet)
			if e != nil {
				return e
			}
			a.Address = &addr
		}
		return c.insertion(r, a, claims{
			Holds: holding(r.project, r.region(), "INTERNAL_ADDRESSES", 1),
			Uses:  []string{subnetRef.key(), reservedKey(subnet, a.GetAddress())},
		}).begin(p)
	}, nil
}

func (c *Cloud) addressUsers(a *computepb.Address) []string {
	if a.GetPurpose() == "VPC_PEERING" {
		return nil
	}
	if a.GetAddressType() == "EXTERNAL" {
		return c.ledger.usersOf(externalAttached(a.GetAddress()))
	}
	return c.ledger.usersOf(attachedKey(peek[*computepb.Subnetwork](c, refOf(a.GetSubnetwork())), a.GetAddress()))
}

func (c *Cloud) showAddress(r ref) proto.Message {
	a := peek[*computepb.Address](c, r)
	if a == nil {
		return nil
	}
	a = shallowCopy(a)
	switch a.Users = links(c.addressUsers(a)); {
	case c.underway(r) == "insert":
		a.Status = new("RESERVING")
	case len(a.Users) > 0:
		a.Status = new("IN_USE")
	default:
		a.Status = new("RESERVED")
	}
	return a
}

func links(keys []string) []string {
	for i, key := range keys {
		keys[i] = linkBase + key
	}
	return keys
}

func (c *Cloud) deleteAddress(q *call, r ref) (*change, error) {
	if a := peek[*computepb.Address](c, r); a != nil {
		if users := c.addressUsers(a); len(users) > 0 {
			return nil, inUse(r.key(), users[0])
		}
	}
	return c.deleteUnused(q, r)
}

func (c *Cloud) addressCollection() collection {
	return collection{
		name: addresses, kind: "address", levels: []string{global, regional},
		list: &computepb.AddressList{}, aggregated: &computepb.AddressAggregatedList{},
		load: c.showAddress, insert: c.insertAddress, remove: c.deleteAddress,
		methods: map[string]mutation{"POST /setLabels": c.setLabels},
	}
}
