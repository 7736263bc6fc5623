package schema

// SSH says who can reach the machines' sshd.
#SSH: {
	// from holds more ranges to let in, each under a label such as office. They
	// reach the machines over peered networks and VPNs, and the login node at its
	// external address, if it has one. Default: none. Changes apply in place.
	from?: {[#Name]: string} @want("an IPv4 range, such as \"10.20.0.0/16\"")
}

// A Firewall holds the rules that let traffic in to a cluster's machines.
#Firewall: {
	// groups holds true for each group in fleet.firewalls that the cluster uses.
	// Default: none. Changes apply in place.
	groups?: [#Name]: bool
	// rules are the cluster's own. Default: none. Changes apply in place.
	rules?: [#Name]: #FirewallRule
}

// A FirewallRule lets traffic in.
#FirewallRule: {
	// from lists the ranges that the traffic may come from.
	from!: [...string] @want("an IPv4 range, such as \"10.20.0.0/16\"")
	// allow lists protocols: tcp, udp, sctp, icmp, esp, ah, ipip or all. The first
	// three take a port or a range of ports, and mean every port without one.
	allow!: [...string] @want("a protocol with optional ports, such as \"icmp\", \"tcp:8888\" or \"udp:6000-6100\"")
	// to names the machines that it may reach. Default: "login".
	to?: "login" | "head" | "workers" | "all"
}
