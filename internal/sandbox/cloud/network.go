package cloud

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

func (c *Cloud) insertNetwork(q *call, scope ref) (*change, error) {
	n := &computepb.Network{}
	r, err := c.decodeNew(q, scope, "network", n)
	if err != nil {
		return nil, err
	}
	if err := completeProfile(r, n); err != nil {
		return nil, err
	}
	orDefault(&n.Mtu, 1460)
	switch {
	case n.AutoCreateSubnetworks == nil || n.GetIPv4Range() != "":
		return nil, invalid("Creation of legacy mode networks is deprecated. Set autoCreateSubnetworks.")
	case n.GetAutoCreateSubnetworks():
		return nil, notModelled("auto mode networks")
	case n.GetMtu() < 1300 || n.GetMtu() > 8896:
		return nil, invalidField("resource.mtu", n.GetMtu(), "Must be between 1300 and 8896.")
	}
	if err := completeULA(n); err != nil {
		return nil, err
	}
	n.RoutingConfig = cmp.Or(n.RoutingConfig, &computepb.NetworkRoutingConfig{})
	orDefaultText(&n.RoutingConfig.RoutingMode, "REGIONAL")
	orDefaultText(&n.NetworkFirewallPolicyEnforcementOrder, "AFTER_CLASSIC_FIREWALL")
	n.Params, n.Subnetworks = nil, nil
	n.SelfLinkWithId = new(r.sibling(networks, strconv.FormatUint(n.GetId(), 10)).link())
	if at := metalSubnet(n); at != (ref{}) && c.stored(at) != nil {
		return nil, alreadyExists(at.key())
	}
	insert := c.insertion(r, n, claims{Holds: holding(r.project, global, "NETWORKS", 1)})
	return &change{target: r, verb: "insert", begin: func(p *pending) *apiError {
		e := insert.begin(p)
		if e == nil {
			c.addMetalSubnet(n)
		}
		return e
	}}, nil
}

func (c *Cloud) showNetwork(r ref) proto.Message {
	n := peek[*computepb.Network](c, r)
	if n == nil {
		return nil
	}
	n = shallowCopy(n)
	for _, subnet := range usersIn[*computepb.Subnetwork](c, r, subnetworks) {
		n.Subnetworks = append(n.Subnetworks, subnet.GetSelfLink())
	}
	if access := c.connections.get(connectionKey(r)); access != nil && access.Ready {
		n.Peerings = []*computepb.NetworkPeering{{Name: new(peeringName), State: new("ACTIVE")}}
	}
	return n
}

// usersIn returns the resources of a collection that use r.
func usersIn[M proto.Message](c *Cloud, r ref, collection string) (users []M) {
	for _, key := range c.ledger.usersOf(r.key()) {
		if res := c.compute[collection].get(key); res != nil {
			users = append(users, res.msg.(M))
		}
	}
	return users
}

// rangesIn returns the address ranges that a network's subnetworks and Filestore
// instances take.
func (c *Cloud) rangesIn(network ref) (taken []netip.Prefix) {
	for _, subnet := range usersIn[*computepb.Subnetwork](c, network, subnetworks) {
		if subnet.GetStackType() != ipv6Only {
			taken = append(taken, netip.MustParsePrefix(subnet.GetIpCidrRange()))
		}
		for _, secondary := range subnet.SecondaryIpRanges {
			taken = append(taken, netip.MustParsePrefix(secondary.GetIpCidrRange()))
		}
	}
	taken = append(taken, c.peeringRanges(network)...)
	for _, f := range c.filestoresIn(network) {
		taken = append(taken, netip.MustParsePrefix(f.Instance.Networks[0].ReservedIpRange))
	}
	return taken
}

// freeRange parses an IPv4 range, which may overlap none of those taken.
func freeRange(field, text string, taken []netip.Prefix) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked() || prefix.Bits() < 4 || prefix.Bits() > 29 {
		return prefix, invalidField(field, text, "Must be an IPv4 CIDR range from /4 to /29, with no host bits set.")
	}
	for _, other := range taken {
		if other.Overlaps(prefix) {
			return prefix, invalidField(field, text, "It conflicts with the existing range %s in the network.", other)
		}
	}
	return prefix, nil
}

func (c *Cloud) insertSubnetwork(q *call, scope ref) (*change, error) {
	s := &computepb.Subnetwork{}
	r, err := c.decodeNew(q, scope, "subnetwork", s)
	if err != nil {
		return nil, err
	}
	network, n, err := c.ownNetwork(r, s.GetNetwork())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkSubnetProfile(r, s, profileOf(n)), c.completeStack(s, n)); err != nil {
		return nil, err
	}
	taken := c.rangesIn(network)
	primary, err := freeRange("resource.ipCidrRange", s.GetIpCidrRange(), taken)
	if err != nil {
		return nil, err
	}
	taken = append(taken, primary)
	for i, secondary := range s.SecondaryIpRanges {
		prefix, err := freeRange(fmt.Sprintf("resource.secondaryIpRanges[%d]", i), secondary.GetIpCidrRange(), taken)
		if err != nil {
			return nil, err
		}
		taken = append(taken, prefix)
	}
	orDefault(&s.PrivateIpGoogleAccess, false)
	orDefaultText(&s.PrivateIpv6GoogleAccess, "DISABLE_GOOGLE_ACCESS")
	orDefaultText(&s.Purpose, "PRIVATE")
	s.Network, s.GatewayAddress, s.Fingerprint, s.Params = new(network.link()), new(primary.Addr().Next().String()), freshFingerprint(), nil
	return c.insertion(r, s, claims{Holds: holding(r.project, global, "SUBNETWORKS", 1), Uses: []string{network.key()}}), nil
}

func (c *Cloud) insertRouter(q *call, scope ref) (*change, error) {
	router := &computepb.Router{}
	r, err := c.decodeNew(q, scope, "router", router)
	if err != nil {
		return nil, err
	}
	cl, err := c.completeRouter(r, router)
	if err != nil {
		return nil, err
	}
	return c.insertion(r, router, cl), nil
}

func (c *Cloud) patchRouter(q *call, r ref) (*change, error) {
	return patch(c, q, r, &computepb.Router{}, c.completeRouter)
}

const allSubnetworks = "ALL_SUBNETWORKS_ALL_IP_RANGES"

// completeRouter checks a router and fills in its defaults.
func (c *Cloud) completeRouter(r ref, router *computepb.Router) (claims, error) {
	network, err := c.ordinaryNetwork(r, router.GetNetwork(), "Cloud Routers")
	if err != nil {
		return claims{}, err
	}
	router.Network, router.Params = new(network.link()), nil
	orDefault(&router.EncryptedInterconnectRouter, false)
	cl := claims{Holds: holding(r.project, global, "ROUTERS", 1), Uses: []string{network.key()}}
	for i, nat := range router.Nats {
		field := fmt.Sprintf("resource.nats[%d]", i)
		switch {
		case nat.GetNatIpAllocateOption() == "":
			return cl, required(field + ".natIpAllocateOption")
		case nat.GetSourceSubnetworkIpRangesToNat() == "":
			return cl, required(field + ".sourceSubnetworkIpRangesToNat")
		case (nat.GetSourceSubnetworkIpRangesToNat() == "LIST_OF_SUBNETWORKS") != (len(nat.Subnetworks) > 0):
			return cl, invalidField(field+".subnetworks", len(nat.Subnetworks), "Subnetworks are listed exactly when the option is LIST_OF_SUBNETWORKS.")
		}
		if err := cmp.Or(checkName(field+".name", nat.GetName()), refuseFields(nat, "natIps")); err != nil {
			return cl, err
		}
		for _, source := range nat.Subnetworks {
			subnet, found, err := follow[*computepb.Subnetwork](c, r, field+".subnetworks", source.GetName(), subnetworks)
			if err != nil {
				return cl, err
			}
			if subnet.scope != r.scope || found.GetNetwork() != network.link() {
				return cl, invalidField(field+".subnetworks", source.GetName(), "The subnetwork must be in the router's network and region.")
			}
			source.Name, cl.Uses = new(subnet.link()), append(cl.Uses, subnet.key())
		}
		orDefaultText(&nat.Type, "PUBLIC")
		orDefault(&nat.EnableEndpointIndependentMapping, false)
		if len(nat.EndpointTypes) == 0 {
			nat.EndpointTypes = []string{"ENDPOINT_TYPE_VM"}
		}
	}
	nats := append(c.natsIn(network, r.region(), r), router.Nats...)
	served := map[string]bool{}
	for _, nat := range nats {
		for _, source := range nat.Subnetworks {
			if served[source.GetName()] {
				return cl, invalidField("resource.nats", source.GetName(), "The subnetwork is served by another NAT already.")
			}
			served[source.GetName()] = true
		}
		if len(router.Nats) > 0 && len(nats) > 1 && nat.GetSourceSubnetworkIpRangesToNat() == allSubnetworks {
			return cl, invalidField("resource.nats", nat.GetName(), "A NAT with option %s must be the only one of its network and region.", allSubnetworks)
		}
	}
	return cl, nil
}

// natsIn returns the NATs of a network in a region, but for one router's.
func (c *Cloud) natsIn(network ref, region string, except ref) (nats []*computepb.RouterNat) {
	for _, router := range usersIn[*computepb.Router](c, network, routers) {
		if at := refOf(router.GetSelfLink()); at.region() == region && at != except {
			nats = append(nats, router.Nats...)
		}
	}
	return nats
}

// patch merges the call's body into a copy of a resource that belongs to a
// network, and has complete check the result as if it were new.
func patch[M interface {
	named
	GetId() uint64
	GetNetwork() string
}](c *Cloud, q *call, r ref, patched M, complete func(ref, M) (claims, error)) (*change, error) {
	old, err := ready[M](c, r)
	if err != nil {
		return nil, err
	}
	body, err := protojson.Marshal(old)
	if err != nil {
		return nil, err
	}
	if body, err = mergePatch(body, q.body); err != nil {
		return nil, err
	}
	if err := decodeMessage(body, patched); err != nil {
		return nil, err
	}
	cl, err := complete(r, patched)
	if err != nil {
		return nil, err
	}
	if patched.GetName() != old.GetName() || patched.GetId() != old.GetId() || patched.GetNetwork() != old.GetNetwork() {
		return nil, invalid("The name, ID and network of '%s' cannot be changed.", r.key())
	}
	return &change{target: r, verb: "patch", begin: func(*pending) *apiError {
		c.store(r, &resource{msg: patched, Claims: cl})
		return nil
	}}, nil
}
