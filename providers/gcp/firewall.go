package gcp

import (
	"context"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// iapRange is where Identity-Aware Proxy's tunnels come from.
// https://docs.cloud.google.com/iap/docs/using-tcp-forwarding
const iapRange = "35.235.240.0/20"

// lustrePorts are where Managed Lustre's servers call their clients back. The rule
// outlasts a volume's entry, since a job may keep it mounted.
// https://docs.cloud.google.com/managed-lustre/docs/vpc
var lustrePorts = []string{"tcp:988", "tcp:6988"}

func (e expansion) expandFirewalls() []plan.Resource {
	resources := []plan.Resource{
		e.firewall(e.internal(), "", schema.FirewallRule{From: slices.Concat(e.volumeRanges(), e.poolRanges(), []string{e.cidr()}), Allow: []string{"all"}, To: "all"}),
		e.firewall(e.global(plan.Firewall, e.Name+"-ssh"), "", schema.FirewallRule{
			From: slices.AppendSeq([]string{iapRange}, maps.Values(e.SSH.From)), Allow: []string{"tcp:22"}, To: "all",
		}),
	}
	if ref, from := e.global(plan.Firewall, e.Name+"-lustre"), e.serviceRanges(); len(from) > 0 &&
		(e.find(ref).Name != "" || e.hasVolume(func(v schema.Volume) bool { return v.Kind == schema.VolumeLustre })) {
		resources = append(resources, e.firewall(ref, "", schema.FirewallRule{From: from, Allow: lustrePorts, To: "all"}))
	}
	for _, key := range slices.Sorted(maps.Keys(e.Firewall.Rules)) {
		path := "firewall.rules." + key
		if group, _, shared := strings.Cut(key, "."); shared {
			path = "firewall.groups." + group
		}
		// Google would take a rule with no source as one for the whole internet.
		if rule := e.Firewall.Rules[key]; len(rule.From) > 0 && len(rule.Allow) > 0 {
			resources = append(resources, e.firewall(e.rule(key), path, rule))
		}
	}
	return resources
}

// volumeRanges returns where Filestore reaches its clients from, as NFS locking
// needs. A range is known once its instance exists. A volume that has left the
// description may still be mounted, so it keeps its place, but does not get one.
func (e expansion) volumeRanges() (ranges []string) {
	admitted, described := strings.Split(e.find(e.internal()).Fields["from"], ", "), map[plan.Ref]bool{}
	for key, volume := range e.Volumes {
		if ref := e.volume(key); volume.Existing != "" || e.find(ref).Name != "" {
			described[ref] = true
		}
	}
	for _, r := range e.survey.filestores {
		if cidr := r.Native.(observedFilestore).ipRange; cidr != "" && r.Fields["network"] == e.network().Name && (described[r.Ref] || slices.Contains(admitted, cidr)) {
			ranges = append(ranges, cidr)
		}
	}
	return ranges
}

// firewall returns a rule that applies to the cluster's own machines alone,
// since others may share the network.
func (e expansion) firewall(ref plan.Ref, path string, want schema.FirewallRule) plan.Resource {
	rule := &computepb.Firewall{
		Name: &ref.Name, Description: new(e.description()), Network: new(link(e.network(), "networks")), Direction: new("INGRESS"),
		SourceRanges: distinct(want.From), TargetTags: []string{networkTag(e.Name, want.To)}, Disabled: new(false),
	}
	for _, traffic := range distinct(want.Allow) {
		protocol, ports, limited := strings.Cut(traffic, ":")
		allowed := &computepb.Allowed{IPProtocol: &protocol}
		if limited {
			allowed.Ports = []string{ports}
		}
		rule.Allowed = append(rule.Allowed, allowed)
	}
	return plan.Resource{
		Ref: ref, Path: path, Native: firewallRecipe{e.site, rule}, Needs: []plan.Ref{e.subnet()}, Fields: firewallFields(rule),
		InPlace: map[string]plan.Disruption{"from": plan.None, "to": plan.None, "allow": plan.None, "disabled": plan.None},
	}
}

func firewallFields(rule *computepb.Firewall) map[string]string {
	var allowed []string
	for _, a := range rule.GetAllowed() {
		if len(a.GetPorts()) == 0 {
			allowed = append(allowed, a.GetIPProtocol())
		}
		for _, ports := range a.GetPorts() {
			allowed = append(allowed, a.GetIPProtocol()+":"+ports)
		}
	}
	return map[string]string{
		"from":     sortedList(slices.Concat(rule.GetSourceRanges(), rule.GetSourceTags())),
		"to":       sortedList(rule.GetTargetTags()),
		"allow":    sortedList(allowed),
		"disabled": flag(rule.GetDisabled()),
	}
}

func distinct(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// sortedList is a set as the value of a field.
func sortedList(items []string) string { return strings.Join(distinct(items), ", ") }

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
		ref, marks := s.ref(plan.Firewall, "", rule.GetName()), described(rule.GetDescription())
		s.lodge(rule.GetNetwork(), marks, ref, "")
		s.add(marks, plan.Resource{
			Ref: ref, Fields: firewallFields(rule), Ancillary: marks[fabricWord] != "",
			Native: observed{collection: "firewalls", network: partial(rule.GetNetwork())},
		})
	})
}
