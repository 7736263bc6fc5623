package cloud

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

func (c *Cloud) insertFirewall(q *call, scope ref) (*change, error) {
	f := &computepb.Firewall{}
	r, err := c.decodeNew(q, scope, "firewall", f)
	if err != nil {
		return nil, err
	}
	cl, err := c.completeFirewall(r, f)
	if err != nil {
		return nil, err
	}
	return c.insertion(r, f, cl), nil
}

func (c *Cloud) patchFirewall(q *call, r ref) (*change, error) {
	return patch(c, q, r, &computepb.Firewall{}, c.completeFirewall)
}

// updateFirewall replaces a rule whole: what the body leaves out goes back to
// its default.
func (c *Cloud) updateFirewall(q *call, r ref) (*change, error) {
	f := &computepb.Firewall{}
	old, err := ready[*computepb.Firewall](c, r)
	if err := cmp.Or(decodeMessage(q.body, f), err); err != nil {
		return nil, err
	}
	cl, err := c.completeFirewall(r, f)
	if err != nil {
		return nil, err
	}
	if f.GetName() != old.GetName() || f.GetNetwork() != old.GetNetwork() {
		return nil, invalid("The name and network of '%s' cannot be changed.", r.key())
	}
	f.Kind, f.Id, f.SelfLink, f.CreationTimestamp = old.Kind, old.Id, old.SelfLink, old.CreationTimestamp
	return &change{target: r, verb: "update", begin: func(*pending) *apiError {
		c.store(r, &resource{msg: f, Claims: cl})
		return nil
	}}, nil
}

// traffic is an entry of a rule's allowed or denied list.
type traffic interface {
	GetIPProtocol() string
	GetPorts() []string
}

func trafficOf(f *computepb.Firewall) (all []traffic) {
	for _, t := range f.Allowed {
		all = append(all, t)
	}
	for _, t := range f.Denied {
		all = append(all, t)
	}
	return all
}

// completeFirewall checks a rule and fills in its defaults.
func (c *Cloud) completeFirewall(r ref, f *computepb.Firewall) (claims, error) {
	network, err := c.ordinaryNetwork(r, cmp.Or(f.GetNetwork(), "global/networks/default"), "VPC firewall rules")
	if err != nil {
		return claims{}, err
	}
	f.Network, f.Params = new(network.link()), nil
	orDefault(&f.Priority, 1000)
	orDefault(&f.Disabled, false)
	orDefault(&f.Description, "")
	orDefaultText(&f.Direction, "INGRESS")
	f.LogConfig = cmp.Or(f.LogConfig, &computepb.FirewallLogConfig{Enable: new(false)})
	// A rule that names no source applies to the whole internet.
	if f.GetDirection() == "INGRESS" && len(f.SourceRanges)+len(f.SourceTags)+len(f.SourceServiceAccounts) == 0 {
		f.SourceRanges = []string{"0.0.0.0/0"}
	}
	return claims{Holds: holding(r.project, global, "FIREWALLS", 1), Uses: []string{network.key()}}, checkFirewall(f)
}

func checkFirewall(f *computepb.Firewall) error {
	switch {
	case (len(f.Allowed) == 0) == (len(f.Denied) == 0):
		return invalid("Exactly one of 'allowed' and 'denied' must be specified.")
	case f.GetPriority() < 0 || f.GetPriority() > math.MaxUint16:
		return invalidField("resource.priority", f.GetPriority(), "Must be between 0 and 65535.")
	case len(f.SourceTags)+len(f.TargetTags) > 0 && len(f.SourceServiceAccounts)+len(f.TargetServiceAccounts) > 0:
		return invalid("A firewall rule cannot use both tags and service accounts.")
	}
	for _, text := range slices.Concat(f.SourceRanges, f.DestinationRanges) {
		if !parseRange(text).IsValid() {
			return invalidField("resource.sourceRanges", text, "Must be a CIDR address range.")
		}
	}
	for _, t := range trafficOf(f) {
		protocol := t.GetIPProtocol()
		if _, err := strconv.ParseUint(protocol, 10, 8); err != nil && !slices.Contains(protocols, protocol) {
			return invalidField("resource.allowed.IPProtocol", protocol, "Must be one of %s, or a protocol number.", strings.Join(protocols, ", "))
		}
		for _, ports := range t.GetPorts() {
			if _, _, ok := parsePorts(ports); !ok || !slices.Contains([]string{"tcp", "udp", "sctp", "6", "17", "132"}, protocol) {
				return invalidField("resource.allowed.ports", ports, "Must be a port or a range of ports, of TCP, UDP or SCTP.")
			}
		}
	}
	return cmp.Or(checkTags("resource.sourceTags", f.SourceTags), checkTags("resource.targetTags", f.TargetTags))
}

var protocols = []string{"tcp", "udp", "icmp", "esp", "ah", "ipip", "sctp", "all"}

// parseRange reads a range or one address, and returns an invalid prefix for
// anything else.
func parseRange(text string) netip.Prefix {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix
}

func parsePorts(text string) (low, high uint64, ok bool) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(first, 10, 16)
	high, highErr := strconv.ParseUint(last, 10, 16)
	return low, high, lowErr == nil && highErr == nil && low <= high
}

// admits reports whether TCP from every address of source reaches a port of a
// machine. The lowest priority decides, and a denial wins a tie.
func (c *Cloud) admits(inst *computepb.Instance, source netip.Prefix, port uint64) bool {
	best, allowed := int32(math.MaxInt32), false
	for _, f := range usersIn[*computepb.Firewall](c, refOf(inst.NetworkInterfaces[0].GetNetwork()), firewalls) {
		allows := len(f.Allowed) > 0
		fromSource := slices.ContainsFunc(f.SourceRanges, func(text string) bool {
			r := parseRange(text)
			return r.Overlaps(source) && (!allows || r.Bits() <= source.Bits())
		})
		if f.GetDisabled() || f.GetDirection() != "INGRESS" || c.underway(refOf(f.GetSelfLink())) == "insert" ||
			!fromSource || !targets(f, inst) || !coversTCP(f, port) {
			continue
		}
		if f.GetPriority() < best || f.GetPriority() == best && !allows {
			best, allowed = f.GetPriority(), allows
		}
	}
	return allowed
}

func targets(f *computepb.Firewall, inst *computepb.Instance) bool {
	addr := netip.MustParseAddr(inst.NetworkInterfaces[0].GetNetworkIP())
	emptyOr := func(list []string, match func(string) bool) bool {
		return len(list) == 0 || slices.ContainsFunc(list, match)
	}
	return emptyOr(f.TargetTags, func(tag string) bool { return slices.Contains(inst.GetTags().GetItems(), tag) }) &&
		emptyOr(f.DestinationRanges, func(text string) bool { return parseRange(text).Contains(addr) }) &&
		emptyOr(f.TargetServiceAccounts, func(email string) bool {
			return len(inst.ServiceAccounts) > 0 && inst.ServiceAccounts[0].GetEmail() == email
		})
}

func coversTCP(f *computepb.Firewall, port uint64) bool {
	return slices.ContainsFunc(trafficOf(f), func(t traffic) bool {
		return slices.Contains([]string{"tcp", "6", "all"}, t.GetIPProtocol()) &&
			(len(t.GetPorts()) == 0 || slices.ContainsFunc(t.GetPorts(), func(text string) bool {
				low, high, _ := parsePorts(text)
				return low <= port && port <= high
			}))
	})
}
