package gcp

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

// mtu is the largest that Google allows.
const mtu = 8896

// expandNetwork returns a private subnet whose machines reach Google's APIs and
// the internet, and are reached only as the firewall allows.
func (e expansion) expandNetwork() []plan.Resource {
	network := plan.Resource{Ref: e.network(), Native: networkRecipe{e.site}, Needs: []plan.Ref{e.mailbox()}}
	if e.GCP.Network != "" && e.find(network.Ref).Name == "" {
		network = e.borrowNetwork()
	}
	resources := []plan.Resource{network, {
		Ref: e.subnet(), Native: subnetRecipe{e.site, e.overlap()}, Needs: []plan.Ref{e.mailbox(), e.network()},
		Fields:  map[string]string{"network": network.Name, "cidr": e.GCP.CIDR, "privateGoogleAccess": "true"},
		InPlace: map[string]plan.Disruption{"privateGoogleAccess": plan.None},
	}}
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
// since Google then allows no other.
func (e expansion) needsNAT() bool {
	return !e.survey.served[e.network().Name+"/"+e.GCP.Region()]
}

type networkRecipe struct{ site }

func (networkRecipe) target(ref plan.Ref) string { return link(ref, "networks") }

func (r networkRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	return started(p.networks.Insert(ctx, &computepb.InsertNetworkRequest{
		Project: r.GCP.Project, RequestId: changeID(c),
		NetworkResource: &computepb.Network{
			Name: &c.Name, Description: new(r.description()), AutoCreateSubnetworks: new(false), Mtu: new(int32(mtu)),
		},
	}))
}

func (s *survey) listNetworks(ctx context.Context) error {
	it := s.networks.List(masked(ctx, "items(name,description)"), &computepb.ListNetworksRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(n *computepb.Network) {
		s.add(described(n.GetDescription()), plan.Resource{Ref: s.ref(plan.Network, "", n.GetName()), Native: observed{collection: "networks"}})
	})
}

type subnetRecipe struct {
	site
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
	return started(p.subnets.Insert(ctx, &computepb.InsertSubnetworkRequest{
		Project: r.GCP.Project, Region: r.GCP.Region(), RequestId: changeID(c),
		SubnetworkResource: &computepb.Subnetwork{
			Name: &c.Name, Description: new(r.description()), Network: new(link(r.network(), "networks")),
			IpCidrRange: &r.GCP.CIDR, PrivateIpGoogleAccess: new(true),
		},
	}))
}

func (s *survey) listSubnets(ctx context.Context) error {
	it := s.subnets.AggregatedList(maskedAggregate(ctx, "subnetworks", "name,region,description,network,ipCidrRange,secondaryIpRanges,privateIpGoogleAccess"),
		&computepb.AggregatedListSubnetworksRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.SubnetworksScopedListPair) {
		for _, n := range scope.Value.GetSubnetworks() {
			ref, marks := s.ref(plan.Subnet, n.GetRegion(), n.GetName()), described(n.GetDescription())
			s.lodge(n.GetNetwork(), marks, ref, n.GetIpCidrRange())
			for _, secondary := range n.GetSecondaryIpRanges() {
				s.lodge(n.GetNetwork(), marks, ref, secondary.GetIpCidrRange())
			}
			s.add(marks, plan.Resource{
				Ref: ref, Native: observed{collection: "subnetworks"},
				Fields: map[string]string{
					"network": last(n.GetNetwork()), "cidr": n.GetIpCidrRange(), "privateGoogleAccess": strconv.FormatBool(n.GetPrivateIpGoogleAccess()),
				},
			})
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
