package cloud

import (
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// The RDMA network profiles, whose names are ZONE-vpc-KIND.
// https://docs.cloud.google.com/vpc/docs/rdma-network-profiles
const (
	roce      = "roce"
	roceMetal = "roce-metal"

	// metalSubnetPrefix and its network's name are the name of the one subnetwork
	// of a roce-metal network.
	metalSubnetPrefix = "default-subnet-1-"
)

// A profile is a network profile. The zero value is that of an ordinary network.
type profile struct{ zone, kind string }

func parseProfile(name string) profile {
	zone, kind, _ := strings.Cut(name, "-vpc-")
	if checkZone(zone) != nil || kind != roce && kind != roceMetal {
		return profile{}
	}
	return profile{zone, kind}
}

func profileOf(n *computepb.Network) profile { return parseProfile(refOf(n.GetNetworkProfile()).name) }

func (p profile) isRDMA() bool { return p.kind != "" }

func profileCollection() collection {
	return collection{
		name: networkProfiles, kind: "networkProfile", levels: []string{global}, list: &computepb.NetworkProfilesListResponse{},
		load: showProfile,
		keys: func(r ref) (keys []string) {
			for _, zone := range zonesOf(knownRegions...) {
				keys = append(keys, r.key()+zone+"-vpc-"+roce, r.key()+zone+"-vpc-"+roceMetal)
			}
			slices.Sort(keys)
			return keys
		},
	}
}

func showProfile(r ref) proto.Message {
	p := parseProfile(r.name)
	if !p.isRDMA() {
		return nil
	}
	m := &computepb.NetworkProfile{
		Location: &computepb.NetworkProfileLocation{Name: &p.zone, Scope: new("ZONE")},
		Features: &computepb.NetworkProfileNetworkFeatures{
			InterfaceTypes: []string{mrdma}, SubnetworkStackTypes: []string{ipv4Only},
			AllowAutoModeSubnet: new("AUTO_MODE_SUBNET_BLOCKED"), AllowCloudNat: new("CLOUD_NAT_BLOCKED"),
			AllowCloudRouter: new("CLOUD_ROUTER_BLOCKED"), AllowDefaultNicAttachment: new("DEFAULT_NIC_ATTACHMENT_BLOCKED"),
			AllowExternalIpAccess: new("EXTERNAL_IP_ACCESS_BLOCKED"), AllowPrivateGoogleAccess: new("PRIVATE_GOOGLE_ACCESS_BLOCKED"),
			AllowVpcFirewallRules: new("VPC_FIREWALL_RULES_BLOCKED"), AllowMultiNicInSameNetwork: new("MULTI_NIC_IN_SAME_NETWORK_ALLOWED"),
		},
	}
	if p.kind == roceMetal {
		m.Features.SubnetworkStackTypes = []string{ipv6Only}
		m.Features.AllowSubnetworkCreation = new("SUBNETWORK_CREATION_BLOCKED")
		m.Features.AllowMultiNicInSameSubnetwork = new("MULTI_NIC_IN_SAME_SUBNETWORK_ALLOWED")
	}
	stamp(m, r, "networkProfile", stableID(r.name), longAgo)
	return m
}

// completeProfile checks a new network's profile, if it has one.
func completeProfile(r ref, n *computepb.Network) error {
	const field = "resource.networkProfile"
	if n.GetNetworkProfile() == "" {
		return nil
	}
	at, err := r.resolve(field, n.GetNetworkProfile(), networkProfiles)
	if err != nil {
		return err
	}
	p := parseProfile(at.name)
	if !p.isRDMA() || at.scope != global {
		return notFound(at.key())
	}
	n.NetworkProfile = new(at.link())
	orDefault(&n.Mtu, jumboMTU)
	if p.kind == roceMetal {
		n.EnableUlaInternalIpv6 = new(true)
		return checkName("the default subnetwork's name", metalSubnetPrefix+r.name)
	}
	if n.GetEnableUlaInternalIpv6() {
		return invalidField("resource.enableUlaInternalIpv6", true, "The network profile %s allows only IPv4.", at.name)
	}
	return nil
}

// metalSubnet returns where a network has the subnetwork that Google makes, or
// the zero ref.
func metalSubnet(n *computepb.Network) ref {
	p := profileOf(n)
	if p.kind != roceMetal {
		return ref{}
	}
	return ref{refOf(n.GetSelfLink()).project, "regions/" + regionOf(p.zone), subnetworks, metalSubnetPrefix + n.GetName()}
}

func (c *Cloud) addMetalSubnet(n *computepb.Network) {
	at := metalSubnet(n)
	if at == (ref{}) {
		return
	}
	s := &computepb.Subnetwork{
		Network: n.SelfLink, StackType: new(ipv6Only), Ipv6AccessType: new("INTERNAL"), InternalIpv6Prefix: new(c.freeIPv6Range(n)),
		Purpose: new("PRIVATE"), PrivateIpGoogleAccess: new(false), Fingerprint: freshFingerprint(),
	}
	stamp(s, at, "subnetwork", newID(), c.opts.Now())
	c.store(at, &resource{msg: s, Claims: claims{Uses: []string{keyOf(n.GetSelfLink())}}})
}

// deleteNetwork takes along the subnetwork that Google made.
func (c *Cloud) deleteNetwork(_ *call, r ref) (*change, error) {
	n, err := ready[*computepb.Network](c, r)
	if err != nil {
		return nil, err
	}
	own := metalSubnet(n).key()
	for _, user := range slices.Concat(c.ledger.usersOf(r.key()), c.ledger.usersOf(own)) {
		if user != own {
			return nil, inUse(r.key(), user)
		}
	}
	return &change{target: r, verb: "delete"}, nil
}

func (c *Cloud) deleteSubnetwork(q *call, r ref) (*change, error) {
	if s := peek[*computepb.Subnetwork](c, r); s != nil && metalSubnet(c.networkOf(s)) == r {
		return nil, invalid("The subnetwork '%s' belongs to its network's profile, and is deleted only with the network.", r.key())
	}
	return c.deleteUnused(q, r)
}

func (c *Cloud) networkOf(s *computepb.Subnetwork) *computepb.Network {
	return peek[*computepb.Network](c, refOf(s.GetNetwork()))
}

// ordinaryNetwork finds the network of a firewall rule or router, which what names.
func (c *Cloud) ordinaryNetwork(r ref, url, what string) (ref, error) {
	at, n, err := c.ownNetwork(r, url)
	if err == nil && profileOf(n).isRDMA() {
		err = invalidField("resource.network", url, "Its network profile does not allow %s.", what)
	}
	return at, err
}

// ownNetwork finds a network that must be in r's project, even if it is shared.
func (c *Cloud) ownNetwork(r ref, url string) (ref, *computepb.Network, error) {
	at, n, err := follow[*computepb.Network](c, r, "resource.network", url, networks)
	if err == nil && at.project != r.project {
		err = invalidField("resource.network", url, "Cross-project references for this resource are not allowed.")
	}
	return at, n, err
}

// checkSubnetProfile checks a new subnetwork against its network's profile.
func checkSubnetProfile(r ref, s *computepb.Subnetwork, p profile) error {
	switch {
	case !p.isRDMA():
	case p.kind == roceMetal:
		return invalidField("resource.network", s.GetNetwork(), "Its network profile does not allow subnetworks to be created.")
	case r.region() != regionOf(p.zone):
		return invalidField("region", r.region(), "The network's profile confines it to zone %s.", p.zone)
	case s.GetPrivateIpGoogleAccess():
		return invalidField("resource.privateIpGoogleAccess", true, "The network's profile does not allow Private Google Access.")
	}
	return nil
}
