package gcp

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

// largestMTU is Google's limit.
const largestMTU = 8896

const dualStackType = "IPV4_IPV6"

// expandNetwork returns a private subnet whose machines reach Google's APIs and
// the internet, and are reached only as the firewall allows.
//
// The MTU and IPv6 are not among the fields. They are chosen once, for the first
// pools, since changing an MTU means stopping every machine.
func (e expansion) expandNetwork() []plan.Resource {
	if e.GCP.Subnet != "" && e.hosted() {
		return append([]plan.Resource{e.borrowSubnet()}, e.expandAddresses()...)
	} else if e.GCP.Subnet != "" {
		return slices.Concat([]plan.Resource{e.borrowSubnet()}, e.expandFirewalls(), e.expandAddresses())
	}
	mtu, dualStack := e.primaryFabric()
	vpc := &computepb.Network{Description: new(e.description()), Mtu: new(int32(mtu))}
	if dualStack {
		vpc.EnableUlaInternalIpv6 = new(true)
	}
	network := plan.Resource{Ref: e.network(), Native: networkRecipe{site: e.site, network: vpc}, Needs: []plan.Ref{e.mailbox()}}
	if e.GCP.Network != "" && e.find(network.Ref).Name == "" {
		network = e.borrowNetwork()
	}
	own := newSubnet(e.description(), e.network(), e.GCP.CIDR, dualStack && e.survey.vpcs[e.network()].GetEnableUlaInternalIpv6())
	own.PrivateIpGoogleAccess = new(true)
	subnet := plan.Resource{
		Ref: e.subnet(), Native: subnetRecipe{e.site, own, e.overlap()}, Needs: []plan.Ref{e.mailbox(), e.network()},
		Fields:  map[string]string{"network": network.Name, "cidr": e.GCP.CIDR, "privateGoogleAccess": "true"},
		InPlace: map[string]plan.Disruption{"privateGoogleAccess": plan.None},
	}
	if e.leftSubnet() != "" {
		subnet = e.borrowSubnet()
	}
	resources := []plan.Resource{network, subnet}
	if e.needsNAT() {
		resources = append(resources, plan.Resource{
			Ref: e.nat(), Native: natRecipe{e.site}, Needs: []plan.Ref{e.subnet()},
			Fields:  map[string]string{"subnets": e.subnet().Name},
			InPlace: map[string]plan.Disruption{"subnets": plan.None},
		})
	}
	return slices.Concat(resources, e.expandFirewalls(), e.expandAddresses())
}

// needsNAT is false where someone else's NAT serves every subnet of the region,
// since Google then allows no other. A borrowed subnet's way out is its owner's affair.
func (e expansion) needsNAT() bool {
	return e.GCP.Subnet == "" && !e.survey.served[e.network().Name+"/"+e.GCP.Region()]
}

type networkRecipe struct {
	site
	network *computepb.Network
}

func (networkRecipe) target(ref plan.Ref) string { return link(ref, "networks") }

func (r networkRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	network := proto.CloneOf(r.network)
	network.Name, network.AutoCreateSubnetworks = &c.Name, new(false)
	return started(p.networks.Insert(ctx, &computepb.InsertNetworkRequest{Project: r.GCP.Project, RequestId: changeID(c), NetworkResource: network}))
}

func (s *survey) listNetworks(ctx context.Context) error {
	s.vpcs = map[plan.Ref]*computepb.Network{}
	it := s.networks.List(masked(ctx, "items(name,description,enableUlaInternalIpv6)"), &computepb.ListNetworksRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(n *computepb.Network) {
		ref, marks := s.ref(plan.Network, "", n.GetName()), described(n.GetDescription())
		s.vpcs[ref] = n
		s.add(marks, plan.Resource{Ref: ref, Ancillary: marks[fabricWord] != "", Native: observed{collection: "networks"}})
	})
}

func newSubnet(description string, network plan.Ref, cidr string, dualStack bool) *computepb.Subnetwork {
	subnet := &computepb.Subnetwork{Description: &description, Network: new(link(network, "networks")), IpCidrRange: &cidr}
	if dualStack {
		subnet.StackType, subnet.Ipv6AccessType = new(dualStackType), new("INTERNAL")
	}
	return subnet
}

type subnetRecipe struct {
	site
	subnet *computepb.Subnetwork
	// overlap says why the range cannot be had, more clearly than Google would.
	overlap string
}

func (subnetRecipe) target(ref plan.Ref) string { return link(ref, "subnetworks") }

func (r subnetRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Action == plan.Update {
		return started(p.subnets.SetPrivateIpGoogleAccess(ctx, &computepb.SetPrivateIpGoogleAccessSubnetworkRequest{
			Project: r.GCP.Project, Region: r.GCP.Region(), Subnetwork: c.Name, RequestId: changeID(c),
			SubnetworksSetPrivateIpGoogleAccessRequestResource: &computepb.SubnetworksSetPrivateIpGoogleAccessRequest{PrivateIpGoogleAccess: new(true)},
		}))
	}
	if r.overlap != "" {
		return "", fmt.Errorf("%w: %s", providers.ErrRefused, r.overlap)
	}
	subnet := proto.CloneOf(r.subnet)
	subnet.Name = &c.Name
	return started(p.subnets.Insert(ctx, &computepb.InsertSubnetworkRequest{
		Project: r.GCP.Project, Region: r.GCP.Region(), RequestId: changeID(c), SubnetworkResource: subnet,
	}))
}

func (s *survey) listSubnets(ctx context.Context) error {
	s.subnetworks = map[plan.Ref]*computepb.Subnetwork{}
	it := s.subnets.AggregatedList(maskedAggregate(ctx, "subnetworks", "name,region,description,network,ipCidrRange,secondaryIpRanges,privateIpGoogleAccess,stackType"),
		&computepb.AggregatedListSubnetworksRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.SubnetworksScopedListPair) {
		for _, n := range scope.Value.GetSubnetworks() {
			ref, marks := s.ref(plan.Subnet, n.GetRegion(), n.GetName()), described(n.GetDescription())
			// The subnet that Google made for a network goes with it.
			if s.subnetworks[ref] = n; ref.Name != metalSubnet(last(n.GetNetwork())) {
				s.lodge(n.GetNetwork(), marks, ref, n.GetIpCidrRange())
			}
			for _, secondary := range n.GetSecondaryIpRanges() {
				s.lodge(n.GetNetwork(), marks, ref, secondary.GetIpCidrRange())
			}
			r := plan.Resource{Ref: ref, Ancillary: marks[fabricWord] != "", Native: observed{collection: "subnetworks"}}
			if r.Fields = map[string]string{fabricCIDRField: n.GetIpCidrRange()}; !r.Ancillary {
				r.Fields = map[string]string{
					"network": last(n.GetNetwork()), "cidr": n.GetIpCidrRange(), "privateGoogleAccess": strconv.FormatBool(n.GetPrivateIpGoogleAccess()),
				}
			}
			s.add(marks, r)
		}
	})
}

// natRecipe makes a Cloud Router that holds one NAT, for the cluster's subnet alone.
type natRecipe struct{ site }

func (natRecipe) target(ref plan.Ref) string { return link(ref, "routers") }

func (r natRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	router := &computepb.Router{Nats: []*computepb.RouterNat{{
		Name: &c.Name, NatIpAllocateOption: new("AUTO_ONLY"), SourceSubnetworkIpRangesToNat: new("LIST_OF_SUBNETWORKS"),
		Subnetworks: []*computepb.RouterNatSubnetworkToNat{{Name: new(link(r.subnet(), "subnetworks")), SourceIpRangesToNat: []string{"ALL_IP_RANGES"}}},
	}}}
	if c.Action == plan.Update {
		return started(p.routers.Patch(ctx, &computepb.PatchRouterRequest{
			Project: r.GCP.Project, Region: r.GCP.Region(), Router: c.Name, RequestId: changeID(c), RouterResource: router,
		}))
	}
	router.Name, router.Description, router.Network = &c.Name, new(r.description()), new(link(r.network(), "networks"))
	return started(p.routers.Insert(ctx, &computepb.InsertRouterRequest{
		Project: r.GCP.Project, Region: r.GCP.Region(), RequestId: changeID(c), RouterResource: router,
	}))
}

func (s *survey) listRouters(ctx context.Context) error {
	s.served = map[string]bool{}
	it := s.routers.AggregatedList(maskedAggregate(ctx, "routers", "name,region,description,network,nats"),
		&computepb.AggregatedListRoutersRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.RoutersScopedListPair) {
		for _, router := range scope.Value.GetRouters() {
			ref, marks := s.ref(plan.NAT, router.GetRegion(), router.GetName()), described(router.GetDescription())
			var subnets []string
			for _, nat := range router.GetNats() {
				if strings.HasPrefix(nat.GetSourceSubnetworkIpRangesToNat(), "ALL_SUBNETWORKS") {
					subnets = append(subnets, "all")
					if !s.owns(marks) && nat.GetType() != "PRIVATE" {
						s.served[last(router.GetNetwork())+"/"+last(router.GetRegion())] = true
					}
				}
				for _, subnet := range nat.GetSubnetworks() {
					subnets = append(subnets, last(subnet.GetName()))
					s.lodge(subnet.GetName(), marks, ref, "")
				}
			}
			s.lodge(router.GetNetwork(), marks, ref, "")
			s.add(marks, plan.Resource{Ref: ref, Native: observed{collection: "routers"}, Fields: map[string]string{"subnets": sortedList(subnets)}})
		}
	})
}
