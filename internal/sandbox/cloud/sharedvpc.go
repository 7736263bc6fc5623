package cloud

import (
	"cmp"
	"net/http"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// checkShared refuses another project's subnetwork, unless that project is the
// Shared VPC host of r's.
func (c *Cloud) checkShared(r ref, field string, subnet ref) error {
	if host := c.hosts.get(r.project); subnet.project != r.project && (host == nil || *host != subnet.project) {
		return refuse(http.StatusForbidden, "forbidden", "Required 'compute.subnetworks.use' permission for '%s' in %s: project %s is not a service project of %s.",
			subnet.key(), field, r.project, subnet.project)
	}
	return nil
}

// checkUsable says why the IPv4 address r cannot be reserved in a subnetwork.
func (c *Cloud) checkUsable(r ref, field string, at ref, subnet *computepb.Subnetwork) error {
	if subnet.GetStackType() == ipv6Only {
		return invalidField(field, at.key(), "The subnetwork has no IPv4 range.")
	}
	return c.checkShared(r, field, at)
}

func (c *Cloud) getXpnHost(q *call) (any, error) {
	r, err := q.scope(global)
	host := c.hosts.get(r.project)
	if host == nil {
		return &computepb.Project{}, err
	}
	return &computepb.Project{
		Kind: new("compute#project"), Id: new(stableID(*host)), Name: host, SelfLink: new(linkBase + "projects/" + *host), XpnProjectStatus: new("HOST"),
	}, err
}

// shareVPC does what a host project's owner would: all of it, or nothing.
func (c *Cloud) shareVPC(v control.SharedVPC) error {
	if err := cmp.Or(checkProject(v.Host), checkProject(v.Service), checkRegion(v.Region)); err != nil {
		return err
	}
	if host := c.hosts.get(v.Service); host != nil && *host != v.Host {
		return invalid("project %s is a service project of %s already", v.Service, *host)
	}
	if v.Host == v.Service || c.hosts.get(v.Host) != nil {
		return invalid("project %s cannot be both a host project and a service project", v.Host)
	}
	network, region := ref{v.Host, global, networks, v.Network}, ref{project: v.Host, scope: "regions/" + v.Region}
	cidr := cmp.Or(v.Range, "10.200.0.0/16")
	n := &computepb.Network{Name: &v.Network, AutoCreateSubnetworks: new(false), Mtu: new(int32(cmp.Or(v.MTU, jumboMTU))), EnableUlaInternalIpv6: &v.DualStack}
	s := &computepb.Subnetwork{Name: &v.Subnetwork, Network: new(network.link()), IpCidrRange: &cidr, PrivateIpGoogleAccess: new(true)}
	if v.DualStack {
		s.StackType, s.Ipv6AccessType = new(dualStack), new("INTERNAL")
	}
	admit := func(suffix, source string, allowed *computepb.Allowed) named {
		return &computepb.Firewall{Name: new(v.Subnetwork + suffix), Network: s.Network, SourceRanges: []string{source}, Allowed: []*computepb.Allowed{allowed}}
	}
	type piece struct {
		scope  ref
		insert mutation
		m      named
	}
	pieces := []piece{
		{network, c.insertNetwork, n},
		{region.sibling(subnetworks, ""), c.insertSubnetwork, s},
		{network.sibling(firewalls, ""), c.insertFirewall, admit("-internal", cidr, &computepb.Allowed{IPProtocol: new("all")})},
		{network.sibling(firewalls, ""), c.insertFirewall, admit("-iap", "35.235.240.0/20", &computepb.Allowed{IPProtocol: new("tcp"), Ports: []string{"22"}})},
	}
	services, connect := v.Network+"-services", v.ServiceAccess && c.connections.get(connectionKey(network)) == nil
	if connect {
		pieces = append(pieces, piece{network.sibling(addresses, ""), c.insertAddress, &computepb.Address{
			Name: &services, Network: s.Network, AddressType: new("INTERNAL"), Purpose: new("VPC_PEERING"), PrefixLength: new(int32(20)),
		}})
	}
	var made []ref
	for _, part := range pieces {
		at := part.scope.sibling(part.scope.collection, part.m.GetName())
		if c.stored(at) != nil {
			continue
		}
		if err := insertNow(part.insert, at, part.m); err != nil {
			for _, at := range made {
				c.remove(at)
			}
			return err
		}
		made = append(made, at)
	}
	if connect {
		c.connections.put(connectionKey(network), &connection{Network: network.key(), Ranges: []string{services}, Ready: true})
	}
	c.hosts.put(v.Service, &v.Host)
	return nil
}

// insertNow stores a resource, with the checks of an insert and no operation.
func insertNow(insert mutation, at ref, m proto.Message) error {
	body, err := protojson.Marshal(m)
	if err != nil {
		return err
	}
	ch, err := insert(&call{body: body}, at)
	if err != nil {
		return err
	}
	if e := ch.begin(&pending{}); e != nil {
		return e
	}
	return nil
}
