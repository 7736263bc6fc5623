package load

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

var (
	// protocols are those that Google knows by name, and the first three have ports.
	protocols = []string{"tcp", "udp", "sctp", "icmp", "esp", "ah", "ipip", "all"}
	portRange = regexp.MustCompile(`^(\d{1,5})(?:-(\d{1,5}))?$`)
)

func (r *reading) checkFirewallGroups(f *fleet) {
	for group, rules := range f.Firewalls {
		r.checkRules("firewalls."+group, rules)
	}
}

// checkFirewall also copies in the rules of the cluster's groups, with the
// places where they are written.
func (d *draft) checkFirewall() {
	d.Firewall.Groups, d.Firewall.Rules = members(d.Firewall.Groups), orEmpty(d.Firewall.Rules)
	d.checkRules("firewall.rules", d.Firewall.Rules)
	for group := range d.Firewall.Groups {
		rules, ok := d.fleet.Firewalls[group]
		switch {
		case d.fleet.unsure:
			d.withheld = true
		case !ok:
			d.deny("firewall.groups."+group, "there is no firewall group %s; %s", quote(group),
				suggest(group, sortedKeys(d.fleet.Firewalls), "declare it under fleet.firewalls, in a file directly in clusters/"))
		}
		for name, rule := range rules {
			full := group + "." + name
			d.Firewall.Rules[full] = rule
			for _, field := range []string{"", ".from", ".allow", ".to"} {
				if at, ok := d.fleet.positions["firewalls."+full+field]; ok {
					d.positions["firewall.rules."+full+field] = at
				}
			}
		}
	}
}

func (r *reading) checkRules(path string, rules map[string]schema.FirewallRule) {
	for name, rule := range rules {
		at := path + "." + name
		// To Google, a rule with no source is open to every address.
		for field, items := range map[string][]string{"from": rule.From, "allow": rule.Allow} {
			if len(items) == 0 && r.has(at+"."+field) && !r.unsure(at+"."+field) {
				r.deny(at+"."+field, "is empty; list what to let in, or remove the rule")
			}
		}
		r.checkRangeCount(at+".from", len(rule.From))
		for i, text := range rule.From {
			rule.From[i] = r.checkRange(at+".from", text)
		}
		for i, text := range rule.Allow {
			rule.Allow[i] = r.checkAllowed(at+".allow", text)
		}
		rules[name] = schema.FirewallRule{From: asSet(rule.From), Allow: asSet(rule.Allow), To: cmp.Or(rule.To, "login")}
	}
}

// checkAllowed respells a protocol and its ports.
func (r *reading) checkAllowed(at, text string) string {
	protocol, ports, hasPorts := strings.Cut(strings.ToLower(text), ":")
	var low, high int
	if m := portRange.FindStringSubmatch(ports); m != nil {
		low, _ = strconv.Atoi(m[1])
		high, _ = strconv.Atoi(cmp.Or(m[2], m[1]))
	}
	switch {
	case portRange.MatchString(text):
		r.deny(at, "%s names no protocol; did you mean %q?", quote(text), "tcp:"+text)
	case !slices.Contains(protocols, protocol):
		r.deny(at, `%s does not start with a protocol; write %s, with any ports after a colon, as in "tcp:8888"`, quote(text), list(protocols, "or"))
	case !hasPorts:
		return protocol
	case !slices.Contains(protocols[:3], protocol):
		r.deny(at, "%s has ports, which only tcp, udp and sctp take; write %q", quote(text), protocol)
	case low < 1 || high < low || high > 65535:
		r.deny(at, `%s has no valid ports; give each item one from 1 to 65535, or one rising range, as in "%s:6000-6100"`, quote(text), protocol)
	case low == high:
		return fmt.Sprintf("%s:%d", protocol, low)
	default:
		return fmt.Sprintf("%s:%d-%d", protocol, low, high)
	}
	return text
}
