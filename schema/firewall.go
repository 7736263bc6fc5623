package schema

// SSH says who can reach the machines' sshd.
type SSH struct {
	// From maps a label to an IPv4 range that is let in, besides the cluster's
	// own and Identity-Aware Proxy's.
	From map[string]string `json:"from"`
}

// A Firewall holds the rules that let traffic in to a cluster's machines.
type Firewall struct {
	// Groups holds true for each of the fleet's groups that the cluster uses.
	Groups map[string]bool `json:"groups"`
	// Rules holds the cluster's own rules by name and, so that a Cluster stands
	// alone, those of its groups as GROUP.RULE.
	Rules map[string]FirewallRule `json:"rules"`
}

// A FirewallRule lets traffic in.
type FirewallRule struct {
	// From lists IPv4 ranges.
	From []string `json:"from"`
	// Allow lists protocols with optional ports, such as "icmp", "tcp:8888" or
	// "udp:6000-6100".
	Allow []string `json:"allow"`
	// To is "login", "head", "workers" or "all".
	To string `json:"to"`
}
