package edit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

// networkRequest runs work on a cluster whose network is muster's to change.
func networkRequest(cluster, title string, work func(context.Context, *session, schema.Cluster) error) Request {
	return Request{cluster: cluster, title: title, work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(cluster)
		if err == nil {
			err = s.madeByMuster(c, "their network and firewall are yours to set")
		}
		if err != nil {
			return err
		}
		return work(ctx, s, c)
	}}
}

// SetNetwork returns the request that names a cluster's VPC, subnet and range. An
// empty network or subnet is one that the cluster makes.
func SetNetwork(cluster, network, subnet, cidr string) Request {
	return networkRequest(cluster, "Change the network of "+cluster, func(ctx context.Context, s *session, c schema.Cluster) error {
		follows := [][]string{{"gcp", "cidr"}, {"gcp", "fabricCidr"}}
		settings := []Setting{{Path: []string{"gcp", "network"}, Value: network}, {Path: []string{"gcp", "subnet"}, Value: subnet, Follows: follows}}
		if subnet == "" && cidr != "" {
			settings = append(settings, Setting{Path: follows[0], Value: cidr, Follows: follows})
		}
		return s.set(ctx, c.Name, settings...)
	})
}

// SetAddress returns the request that gives the login node an external address:
// an existing one, or with no name one that muster reserves. Nil takes it away.
func SetAddress(cluster string, ip *schema.ExternalIP) Request {
	title := "Give " + cluster + " an external address"
	if ip == nil {
		title = "Remove the external address of " + cluster
	}
	return networkRequest(cluster, title, func(ctx context.Context, s *session, c schema.Cluster) error {
		path := []string{"login", "externalIP"}
		switch was := c.Login.ExternalIP; {
		case ip == nil && was == nil:
			return nil
		case ip == nil:
			return s.removeEntry(ctx, cluster, path)
		case was == nil:
			return s.addEntry(ctx, cluster, path, written(field{"name", ip.Name}))
		}
		return s.set(ctx, cluster, Setting{Path: append(path, "name"), Value: ip.Name})
	})
}

// SetFirewallRule returns the request that adds or changes a rule. Nil removes it.
func SetFirewallRule(cluster, name string, rule *schema.FirewallRule) Request {
	title := fmt.Sprintf("Set firewall rule %s of %s", name, cluster)
	if rule == nil {
		title = fmt.Sprintf("Remove firewall rule %s from %s", name, cluster)
	}
	req := networkRequest(cluster, title, func(ctx context.Context, s *session, c schema.Cluster) error {
		path := []string{"firewall", "rules", name}
		_, exists := c.Firewall.Rules[name]
		switch group, _, shared := strings.Cut(name, "."); {
		case exists && shared:
			return refuse(s.locate(cluster, path...), "rule %s belongs to the fleet's group %s, which other clusters may use; edit it here", name, group)
		case rule == nil && !exists:
			return Unknown("cluster "+cluster+" has no firewall rule", name, slices.Collect(maps.Keys(c.Firewall.Rules)))
		case rule == nil:
			return s.removeEntry(ctx, cluster, path)
		}
		if err := checkKey("a firewall rule", name); err != nil {
			return err
		}
		fields := []field{{"from", rule.From}, {"allow", rule.Allow}, {"to", cmp.Or(rule.To, "login")}}
		if !exists {
			return s.addEntry(ctx, cluster, path, fields)
		}
		return s.replaceEntry(ctx, cluster, path, fields)
	})
	req.urgent = rule == nil
	return req
}

// SetSSHSource returns the request that lets a range reach sshd. An empty range
// removes the label's.
func SetSSHSource(cluster, label, cidr string) Request {
	title := fmt.Sprintf("Let %s reach %s by SSH", label, cluster)
	if cidr == "" {
		title = fmt.Sprintf("Stop %s reaching %s by SSH", label, cluster)
	}
	req := networkRequest(cluster, title, func(ctx context.Context, s *session, _ schema.Cluster) error {
		setting := Setting{Path: []string{"ssh", "from", label}}
		if address, err := netip.ParseAddr(cidr); err == nil {
			setting.Value = netip.PrefixFrom(address, address.BitLen()).String()
		} else if cidr != "" {
			setting.Value = cidr
		}
		if err := checkKey("a range", label); err != nil {
			return err
		}
		return s.set(ctx, cluster, setting)
	})
	req.urgent = cidr == ""
	return req
}
