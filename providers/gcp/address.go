package gcp

import (
	"cmp"
	"context"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema/plan"
)

// externalField holds the name of the address that a machine has on the
// internet, or the address itself if it is not a reserved one.
const externalField = "externalIP"

// expandAddresses returns the addresses that outlive the head and the login node.
func (e expansion) expandAddresses() (resources []plan.Resource) {
	for _, machine := range []string{e.HeadName(), e.LoginName()} {
		if machine != "" {
			resources = append(resources, plan.Resource{Ref: e.address(machine), Native: addressRecipe{site: e.site}, Needs: []plan.Ref{e.subnet()}})
		}
	}
	if e.Login.ExternalIP != nil {
		resources = append(resources, e.expandExternal())
	}
	return resources
}

func (e expansion) expandExternal() plan.Resource {
	r := plan.Resource{
		Ref: e.address(cmp.Or(e.Login.ExternalIP.Name, e.Name+"-external")), Path: "login.externalIP",
		Native: addressRecipe{e.site, true}, Needs: []plan.Ref{e.subnet()}, Fields: map[string]string{"type": "external"},
	}
	if e.Login.ExternalIP.Name != "" {
		return e.borrowAddress(r)
	}
	return r
}

// expose gives the login node its external address. A running one keeps what it
// has until that address is ready.
func (e expansion) expose(login *plan.Resource) {
	address := e.expandExternal()
	found := address
	if !address.Borrowed {
		found = e.find(address.Ref)
	}
	login.Needs, login.Fields[externalField] = append(login.Needs, address.Ref), address.Name
	if running := e.find(login.Ref); found.Address != "" && found.Busy == "" {
		recipe := login.Native.(machineRecipe)
		recipe.access = &computepb.AccessConfig{
			Name: new("external-nat"), Type: new("ONE_TO_ONE_NAT"), NatIP: &found.Address,
			NetworkTier: e.survey.reservedIPs[found.Ref].NetworkTier,
		}
		login.Native = recipe
	} else if running.Name != "" {
		login.Fields[externalField] = running.Fields[externalField]
	}
}

// setExternal takes one step towards the wanted address, since an interface
// has one at a time: off with the old, or else on with the new.
func (r machineRecipe) setExternal(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if old := c.Actual.Native.(observed).accessConfig; old != "" {
		return started(p.instances.DeleteAccessConfig(ctx, &computepb.DeleteAccessConfigInstanceRequest{
			Project: r.GCP.Project, Zone: r.GCP.Zone, Instance: c.Name, RequestId: changeID(c), NetworkInterface: "nic0", AccessConfig: old,
		}))
	}
	if r.access == nil {
		return "", nil
	}
	return started(p.instances.AddAccessConfig(ctx, &computepb.AddAccessConfigInstanceRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, Instance: c.Name, RequestId: changeID(c), NetworkInterface: "nic0", AccessConfigResource: r.access,
	}))
}

type addressRecipe struct {
	site
	external bool
}

func (addressRecipe) target(ref plan.Ref) string { return link(ref, "addresses") }

func (r addressRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	address := &computepb.Address{Name: &c.Name, Description: new(r.description()), AddressType: new("EXTERNAL")}
	if !r.external {
		address.AddressType, address.Subnetwork = new("INTERNAL"), new(link(r.subnet(), "subnetworks"))
	}
	return started(p.addresses.Insert(ctx, &computepb.InsertAddressRequest{
		Project: r.GCP.Project, Region: r.GCP.Region(), RequestId: changeID(c), AddressResource: address,
	}))
}

func external(a *computepb.Address) bool { return a.GetAddressType() != "INTERNAL" }

func reserving(a *computepb.Address) string {
	if a.GetStatus() == "RESERVING" || a.GetAddress() == "" {
		return "it is being reserved"
	}
	return ""
}

func (s *survey) listAddresses(ctx context.Context) error {
	s.reservedIPs, s.externalNames = map[plan.Ref]*computepb.Address{}, map[string]string{}
	it := s.addresses.AggregatedList(maskedAggregate(ctx, "addresses", "name,region,description,address,addressType,networkTier,status,subnetwork,users,purpose,network,prefixLength"),
		&computepb.AggregatedListAddressesRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(scope compute.AddressesScopedListPair) {
		for _, a := range scope.Value.GetAddresses() {
			if s.notePeeringRange(a) {
				continue
			}
			r := plan.Resource{
				Ref: s.ref(plan.Address, a.GetRegion(), a.GetName()), Address: a.GetAddress(), Busy: reserving(a), Native: observed{collection: "addresses"},
			}
			if users := a.GetUsers(); len(users) > 0 {
				r.UsedBy = "machine " + last(users[0])
			}
			if s.reservedIPs[r.Ref] = a; external(a) {
				r.Fields, s.externalNames[r.Address] = map[string]string{"type": "external"}, r.Name
			} else {
				s.lodge(a.GetSubnetwork(), described(a.GetDescription()), r.Ref, "")
			}
			s.add(described(a.GetDescription()), r)
		}
	})
}
