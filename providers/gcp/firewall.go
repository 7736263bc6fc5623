package gcp

import (
	"context"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema/plan"
)

// iapRange is where Identity-Aware Proxy's tunnels come from.
// https://docs.cloud.google.com/iap/docs/using-tcp-forwarding
const iapRange = "35.235.240.0/20"

func (e expansion) expandFirewalls() []plan.Resource {
	// NFS locking needs Filestore to reach its clients, from a range that is
	// known once the instance exists. A volume that has left the description may
	// still be mounted, so it keeps its place, but does not get one.
	inside, admitted := []string{e.GCP.CIDR}, strings.Split(e.find(e.internal()).Fields["from"], ", ")
	for _, r := range e.actual {
		_, described := e.Volumes[strings.TrimPrefix(r.Name, e.Name+"-")]
		if volume, ok := r.Native.(observedFilestore); ok && volume.ipRange != "" && (described || slices.Contains(admitted, volume.ipRange)) {
			inside = append(inside, volume.ipRange)
		}
	}
	outside := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq([]string{iapRange}, maps.Values(e.SSH.From)))))
	return []plan.Resource{
		e.firewall(e.internal(), inside, &computepb.Allowed{IPProtocol: new("all")}),
		e.firewall(e.global(plan.Firewall, e.Name+"-ssh"), outside, &computepb.Allowed{IPProtocol: new("tcp"), Ports: []string{"22"}}),
	}
}

func (e expansion) firewall(ref plan.Ref, sources []string, allowed *computepb.Allowed) plan.Resource {
	rule := &computepb.Firewall{
		Name: &ref.Name, Description: new(e.description()), Network: new(link(e.network(), "networks")),
		Direction: new("INGRESS"), SourceRanges: sources, Allowed: []*computepb.Allowed{allowed}, Disabled: new(false),
	}
	return plan.Resource{
		Ref: ref, Native: firewallRecipe{e.site, rule}, Needs: []plan.Ref{e.network()}, Fields: firewallFields(rule),
		InPlace: map[string]plan.Disruption{"from": plan.None, "to": plan.None, "allow": plan.None, "disabled": plan.None},
	}
}

func firewallFields(rule *computepb.Firewall) map[string]string {
	list := func(items ...[]string) string {
		return strings.Join(slices.Sorted(slices.Values(slices.Concat(items...))), ", ")
	}
	var allowed []string
	for _, a := range rule.GetAllowed() {
		allowed = append(allowed, strings.TrimSuffix(a.GetIPProtocol()+":"+strings.Join(a.GetPorts(), ","), ":"))
	}
	return map[string]string{
		"from":     list(rule.GetSourceRanges(), rule.GetSourceTags()),
		"to":       list(rule.GetTargetTags()),
		"allow":    list(allowed),
		"disabled": flag(rule.GetDisabled()),
	}
}

// flag shows a setting that is nearly always off only when it is on.
func flag(on bool) string {
	if on {
		return "true"
	}
	return ""
}

type firewallRecipe struct {
	site
	rule *computepb.Firewall
}

func (firewallRecipe) target(ref plan.Ref) string { return link(ref, "firewalls") }

func (r firewallRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Action == plan.Update {
		return started(p.firewalls.Update(ctx, &computepb.UpdateFirewallRequest{
			Project: r.GCP.Project, Firewall: c.Name, RequestId: changeID(c), FirewallResource: r.rule,
		}))
	}
	return started(p.firewalls.Insert(ctx, &computepb.InsertFirewallRequest{
		Project: r.GCP.Project, RequestId: changeID(c), FirewallResource: r.rule,
	}))
}

func (s *survey) listFirewalls(ctx context.Context) error {
	it := s.firewalls.List(masked(ctx, "items(name,description,network,sourceRanges,sourceTags,targetTags,allowed,disabled)"),
		&computepb.ListFirewallsRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, func(rule *computepb.Firewall) {
		s.lodge(rule.GetNetwork(), described(rule.GetDescription()), s.ref(plan.Firewall, "", rule.GetName()), "")
		s.add(described(rule.GetDescription()), plan.Resource{
			Ref: s.ref(plan.Firewall, "", rule.GetName()), Fields: firewallFields(rule), Native: observed{collection: "firewalls"},
		})
	})
}
