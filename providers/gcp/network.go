package gcp

import (
	"context"
	"slices"
	"strconv"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema/plan"
)

// mtu is the largest that Google allows.
const mtu = 8896

// expandNetwork returns a private network whose machines reach Google's APIs
// and the internet, and are reached only through Identity-Aware Proxy.
func (e expansion) expandNetwork() []plan.Resource {
	onNetwork := []plan.Ref{e.network()}
	resources := []plan.Resource{
		{Ref: e.network(), Native: networkRecipe{e.site}, Needs: []plan.Ref{e.mailbox()}},
		{
			Ref: e.subnet(), Native: subnetRecipe{e.site}, Needs: onNetwork,
			Fields:  map[string]string{"cidr": e.GCP.CIDR, "privateGoogleAccess": "true"},
			InPlace: map[string]plan.Disruption{"privateGoogleAccess": plan.None},
		},
		{
			Ref: e.nat(), Native: natRecipe{e.site}, Needs: onNetwork,
			Fields:  map[string]string{"subnets": "all"},
			InPlace: map[string]plan.Disruption{"subnets": plan.None},
		},
	}
	resources = append(resources, e.expandFirewalls()...)
	for _, machine := range []string{e.HeadName(), e.LoginName()} {
		resources = append(resources, plan.Resource{Ref: e.address(machine), Native: addressRecipe{e.site}, Needs: []plan.Ref{e.subnet()}})
	}
	return resources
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

type subnetRecipe struct{ site }

func (subnetRecipe) target(ref plan.Ref) string { return link(ref, "subnetworks") }

func (r subnetRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Action == plan.Update {
		return started(p.subnets.SetPrivateIpGoogleAccess(ctx, &computepb.SetPrivateIpGoogleAccessSubnetworkRequest{
			Project: r.GCP.Project, Region: r.GCP.Region(), Subnetwork: c.Name, RequestId: changeID(c),
			SubnetworksSetPrivateIpGoogleAccessRequestResource: &computepb.SubnetworksSetPrivateIpGoogleAccessRequest{PrivateIpGoogleAccess: new(true)},
		}))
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
	it := s.subnets.AggregatedList(maskedAggregate(ctx, "subnetworks", "name,region,description,network,ipCidrRange,privateIpGoogleAccess"),
		&computepb.AggregatedListSubnetworksRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.SubnetworksScopedListPair) {
		for _, n := range scope.Value.GetSubnetworks() {
			s.lodge(n.GetNetwork(), described(n.GetDescription()), s.ref(plan.Subnet, n.GetRegion(), n.GetName()), n.GetIpCidrRange())
			s.add(described(n.GetDescription()), plan.Resource{
				Ref: s.ref(plan.Subnet, n.GetRegion(), n.GetName()), Native: observed{collection: "subnetworks"},
				Fields: map[string]string{"cidr": n.GetIpCidrRange(), "privateGoogleAccess": strconv.FormatBool(n.GetPrivateIpGoogleAccess())},
			})
		}
	})
}

// natRecipe makes a Cloud Router that holds one NAT.
type natRecipe struct{ site }

const natEverything = "ALL_SUBNETWORKS_ALL_IP_RANGES"

func (natRecipe) target(ref plan.Ref) string { return link(ref, "routers") }

func (r natRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	router := &computepb.Router{Nats: []*computepb.RouterNat{{
		Name: &c.Name, NatIpAllocateOption: new("AUTO_ONLY"), SourceSubnetworkIpRangesToNat: new(natEverything),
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
	it := s.routers.AggregatedList(maskedAggregate(ctx, "routers", "name,region,description,network,nats"),
		&computepb.AggregatedListRoutersRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.RoutersScopedListPair) {
		for _, router := range scope.Value.GetRouters() {
			s.lodge(router.GetNetwork(), described(router.GetDescription()), s.ref(plan.NAT, router.GetRegion(), router.GetName()), "")
			subnets := "not all"
			if slices.ContainsFunc(router.GetNats(), func(n *computepb.RouterNat) bool { return n.GetSourceSubnetworkIpRangesToNat() == natEverything }) {
				subnets = "all"
			}
			s.add(described(router.GetDescription()), plan.Resource{
				Ref: s.ref(plan.NAT, router.GetRegion(), router.GetName()), Native: observed{collection: "routers"},
				Fields: map[string]string{"subnets": subnets},
			})
		}
	})
}

// addressRecipe reserves an internal address that outlives its machine.
type addressRecipe struct{ site }

func (addressRecipe) target(ref plan.Ref) string { return link(ref, "addresses") }

func (r addressRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	return started(p.addresses.Insert(ctx, &computepb.InsertAddressRequest{
		Project: r.GCP.Project, Region: r.GCP.Region(), RequestId: changeID(c),
		AddressResource: &computepb.Address{
			Name: &c.Name, Description: new(r.description()), AddressType: new("INTERNAL"), Subnetwork: new(link(r.subnet(), "subnetworks")),
		},
	}))
}

func (s *survey) listAddresses(ctx context.Context) error {
	it := s.addresses.AggregatedList(maskedAggregate(ctx, "addresses", "name,region,description,address,status,subnetwork,users"),
		&computepb.AggregatedListAddressesRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.AddressesScopedListPair) {
		for _, a := range scope.Value.GetAddresses() {
			r := plan.Resource{Ref: s.ref(plan.Address, a.GetRegion(), a.GetName()), Address: a.GetAddress(), Native: observed{collection: "addresses"}}
			if a.GetStatus() == "RESERVING" || r.Address == "" {
				r.Busy = "it is being reserved"
			}
			if users := a.GetUsers(); len(users) > 0 {
				r.UsedBy = "machine " + last(users[0])
			}
			s.lodge(a.GetSubnetwork(), described(a.GetDescription()), r.Ref, "")
			s.add(described(a.GetDescription()), r)
		}
	})
}
