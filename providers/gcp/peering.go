package gcp

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/servicenetworking/v1"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Private service access is one resource to the planner and two to Google: a
// range, which carries the marks, and a connection, which has no place for any.
// So it is made in two steps, and deleted in two.
const (
	peeringService = "services/servicenetworking.googleapis.com"
	peeringBits    = 20
	connectedField = "connected"
	// numberWord is where the range's description keeps the project's number,
	// which is how Service Networking names a project.
	numberWord = "project-number"
)

func (s site) peering() plan.Ref { return s.global(plan.Peering, s.Name+"-services") }

// expandPeering returns nothing where another's access serves the network, or
// only the host project could make one. It costs nothing, so once made it stays
// for as long as the network.
func (e expansion) expandPeering() []plan.Resource {
	_, served := e.survey.serviceAccess[link(e.network(), "networks")]
	needed := e.hasVolume(func(v schema.Volume) bool { return v.Kind == schema.VolumeLustre && v.Made() })
	if e.find(e.peering()).Name == "" && (!needed || served || e.GCP.HostProject != "") {
		return nil
	}
	return []plan.Resource{{
		Ref: e.peering(), Native: peeringRecipe{e.site, e.freePeeringRange()}, Needs: []plan.Ref{e.mailbox(), e.subnet()},
		Fields: map[string]string{connectedField: "true"}, InPlace: map[string]plan.Disruption{connectedField: plan.None},
	}}
}

// freePeeringRange also avoids the fabric's range, which Google would not, since
// it is in other networks. It keeps clear of 172.17/16, which Docker takes.
func (e expansion) freePeeringRange() netip.Prefix {
	taken := []string{e.GCP.CIDR, e.GCP.FabricCIDR}
	for _, t := range e.survey.tenants[link(e.network(), "networks")] {
		taken = append(taken, t.cidr)
	}
	for _, block := range []struct{ first, from, to int }{{172, 31, 20}, {10, 255, 0}} {
		for second := block.from; second >= block.to; second-- {
			for third := 240; third >= 0; third -= 16 {
				prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte{byte(block.first), byte(second), byte(third)}), peeringBits)
				if !slices.ContainsFunc(taken, func(text string) bool {
					other, _ := netip.ParsePrefix(text)
					return other.Overlaps(prefix)
				}) {
					return prefix
				}
			}
		}
	}
	return netip.Prefix{}
}

// serviceRanges returns the ranges that the cluster's network has for services.
func (e expansion) serviceRanges() (ranges []string) {
	for _, t := range e.survey.tenants[link(e.network(), "networks")] {
		if _, err := netip.ParsePrefix(t.cidr); t.Kind == plan.Peering && err == nil {
			ranges = append(ranges, t.cidr)
		}
	}
	return ranges
}

type peeringRecipe struct {
	site
	free netip.Prefix
}

func (peeringRecipe) target(ref plan.Ref) string { return link(ref, "addresses") }

func (r peeringRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Action == plan.Update {
		service, err := servicenetworking.NewService(ctx, p.options...)
		if err != nil {
			return "", err
		}
		return startedPeering(service.Services.Connections.Create(peeringService, &servicenetworking.Connection{
			Network: c.Actual.Native.(observedPeering).network, ReservedPeeringRanges: []string{c.Name},
		}).Context(ctx).Do())
	}
	if !r.free.IsValid() {
		return "", fmt.Errorf("%w: network %s has no free private /%d for private service access", providers.ErrRefused, r.network().Name, peeringBits)
	}
	// The mailbox tells the project's number with no further API or permission.
	mailbox, err := p.storage.Buckets.Get(r.bucket()).Fields("projectNumber").Context(ctx).Do()
	if err != nil {
		return "", err
	}
	addresses, err := compute.NewGlobalAddressesRESTClient(ctx, p.options...)
	if err != nil {
		return "", err
	}
	return started(addresses.Insert(ctx, &computepb.InsertGlobalAddressRequest{
		Project: r.GCP.Project, RequestId: changeID(c),
		AddressResource: &computepb.Address{
			Name: &c.Name, Description: new(r.description(numberWord + "=" + strconv.FormatUint(mailbox.ProjectNumber, 10))),
			AddressType: new("INTERNAL"), Purpose: new("VPC_PEERING"), Network: new(link(r.network(), "networks")),
			Address: new(r.free.Addr().String()), PrefixLength: new(int32(peeringBits)),
		},
	}))
}

func startedPeering(op *servicenetworking.Operation, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return peeringOperation + op.Name, nil
}

func (p *Provider) pollPeering(ctx context.Context, name string) (done bool, outcome, err error) {
	service, err := servicenetworking.NewService(ctx, p.options...)
	if err != nil {
		return false, nil, err
	}
	op, err := service.Operations.Get(name).Context(ctx).Do()
	if err != nil || op.Error == nil {
		return err == nil && op.Done, nil, err
	}
	return true, statusFailure(op.Error.Code, op.Error.Message), nil
}

// observedPeering is the Native of actual private service access.
type observedPeering struct {
	// network has the project's number in it.
	network string
}

// connectedRanges returns the names of the ranges in a network's connection.
func (p *Provider) connectedRanges(ctx context.Context, network string) (ranges []string, err error) {
	service, err := servicenetworking.NewService(ctx, p.options...)
	if err != nil {
		return nil, err
	}
	list, err := service.Services.Connections.List(peeringService).Network(network).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	for _, connection := range list.Connections {
		ranges = append(ranges, connection.ReservedPeeringRanges...)
	}
	return ranges, nil
}

// remove takes the connection first, which Google refuses while anything uses
// it. The range follows in a later pass.
func (o observedPeering) remove(ctx context.Context, p *Provider, actual *plan.Resource, requestID *string) (string, error) {
	ranges, err := p.connectedRanges(ctx, o.network)
	switch {
	case err != nil:
		return "", err
	case !slices.Contains(ranges, actual.Name):
		addresses, err := compute.NewGlobalAddressesRESTClient(ctx, p.options...)
		if err != nil {
			return "", err
		}
		return started(addresses.Delete(ctx, &computepb.DeleteGlobalAddressRequest{Project: actual.Scope, Address: actual.Name, RequestId: requestID}))
	case len(ranges) > 1:
		return "", fmt.Errorf("%w: the connection that has range %s has others too", providers.ErrRefused, actual.Name)
	}
	service, err := servicenetworking.NewService(ctx, p.options...)
	if err != nil {
		return "", err
	}
	return startedPeering(service.Services.Connections.DeleteConnection(peeringService+"/connections/servicenetworking-googleapis-com",
		&servicenetworking.DeleteConnectionRequest{ConsumerNetwork: o.network}).Context(ctx).Do())
}

// notePeeringRange reports whether a listed address is a range for services.
func (s *survey) notePeeringRange(a *computepb.Address) bool {
	if a.GetPurpose() != "VPC_PEERING" {
		return false
	}
	s.peeringRanges = append(s.peeringRanges, a)
	s.lodge(a.GetNetwork(), described(a.GetDescription()), s.ref(plan.Peering, "", a.GetName()), fmt.Sprintf("%s/%d", a.GetAddress(), a.GetPrefixLength()))
	return true
}

// readPeerings asks after the fleet's connections only. A stranger's range is
// taken to be connected, and Google says so if it is not.
func (s *survey) readPeerings(ctx context.Context) {
	s.serviceAccess = map[string]bool{}
	for _, a := range s.peeringRanges {
		marks, network := described(a.GetDescription()), partial(a.GetNetwork())
		r := plan.Resource{Ref: s.ref(plan.Peering, "", a.GetName()), Busy: reserving(a)}
		connected := true
		if s.owns(marks) {
			native := observedPeering{"projects/" + marks[numberWord] + "/global/networks/" + last(network)}
			ranges, err := s.connectedRanges(ctx, native.network)
			if err != nil {
				s.fail(fmt.Errorf("read the private service access of network %s: %w", last(network), explain(err)), func(c site) bool {
					return c.Name == marks[labelCluster] || c.network().Name == last(network)
				})
			}
			connected = len(ranges) > 0
			r.Native, r.Fields = native, map[string]string{connectedField: strconv.FormatBool(connected)}
			if len(ranges) > 1 && slices.Contains(ranges, r.Name) {
				r.UsedBy = "another range of its connection"
			}
			r.UsedBy = cmp.Or(s.lustreOn(last(network)), r.UsedBy)
		}
		s.serviceAccess[network] = s.serviceAccess[network] || connected
		s.add(marks, r)
	}
}

// lustreOn names an instance, of any owner, that needs a network's access.
func (s *survey) lustreOn(network string) (user string) {
	for _, r := range s.lustres {
		if r.Fields["network"] == network {
			user = max(user, "volume "+r.Name)
		}
	}
	return user
}
