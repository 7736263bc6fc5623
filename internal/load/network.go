package load

import (
	"cmp"
	"net/netip"
	"slices"
)

var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
}

func (d *draft) defaultRanges() {
	if d.GCP.Subnet == "" {
		d.GCP.CIDR = cmp.Or(d.GCP.CIDR, "10.0.0.0/16")
	}
	subnet, _ := netip.ParsePrefix(d.GCP.CIDR) // One that does not parse overlaps nothing.
	// The last holds Docker's own range, so it is the last resort.
	for _, candidate := range []string{"10.240.0.0/12", "10.112.0.0/12", "172.16.0.0/12"} {
		if !subnet.Overlaps(netip.MustParsePrefix(candidate)) {
			d.GCP.FabricCIDR = cmp.Or(d.GCP.FabricCIDR, candidate)
		}
	}
}

func (d *draft) checkNetwork() {
	d.checkExistingNetwork()
	var subnet netip.Prefix
	if d.GCP.Subnet == "" {
		subnet = d.checkSubnet()
	}
	const at = "gcp.fabricCidr"
	switch fabric := d.privateRange(at, d.GCP.FabricCIDR, "10.240.0.0/12"); {
	case !fabric.IsValid():
	case fabric.Bits() > 12:
		d.deny(at, "%s is too small to hold a subnet for each interface; use a /12 or larger", fabric)
	case fabric.Overlaps(subnet):
		d.deny(at, "%s overlaps the cluster's own subnet, %s; choose another range, or remove the field", fabric, subnet)
	}
}

// privateRange returns the zero range after reporting a mistake.
func (d *draft) privateRange(at, text, example string) netip.Prefix {
	subnet, err := netip.ParsePrefix(text)
	holds := func(p netip.Prefix) bool { return p.Contains(subnet.Addr()) && p.Bits() <= subnet.Bits() }
	switch {
	case err != nil || !subnet.Addr().Is4():
		d.deny(at, "%s is not an IPv4 range; write one like %q", quote(text), example)
	case subnet != subnet.Masked():
		d.deny(at, "%s does not start at the first address of its range; did you mean %q?", subnet, subnet.Masked())
	case !slices.ContainsFunc(privateRanges, holds):
		d.deny(at, "%s is not a private range; choose one inside 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16", subnet)
	default:
		return subnet
	}
	return netip.Prefix{}
}

func (d *draft) checkSubnet() netip.Prefix {
	const at = "gcp.cidr"
	subnet := d.privateRange(at, d.GCP.CIDR, "10.0.0.0/16")
	// Google keeps four addresses of a subnet, and the head and login take two.
	needed := 4 + 2
	for _, p := range d.Pools {
		if p.Subnet == "" {
			needed += max(p.Size, p.MaxSize)
		}
	}
	if bits := subnet.Bits(); subnet.IsValid() && needed > 1<<(32-bits) {
		for bits > 0 && needed > 1<<(32-bits) {
			bits--
		}
		d.deny(at, "%s is too small for %d machines and the 4 addresses that Google keeps; use a /%d or larger", subnet, needed-4, bits)
	}
	return subnet
}

func (d *draft) checkExistingNetwork() {
	g := d.GCP
	if g.HostProject == g.Project {
		g.HostProject = ""
	}
	switch {
	case d.partial || d.unsure("gcp.network") || d.unsure("gcp.subnet"):
	case g.HostProject != "" && (g.Network == "" || g.Subnet == ""):
		d.deny("gcp.hostProject", "a Shared VPC is used through one of its subnets; set network and subnet too")
	case g.Subnet != "" && g.Network == "":
		d.deny("gcp.subnet", "needs the network that holds it; set network too")
	case g.Subnet != "" && d.has("gcp.cidr"):
		d.deny("gcp.cidr", "the existing subnet %s has a range of its own; remove cidr, or remove subnet to have the cluster make one", g.Subnet)
	}
	if g.HostProject == "" {
		return
	}
	for at, used := range map[string]bool{"firewall": len(d.Firewall.Rules) > 0 || len(d.Firewall.Groups) > 0, "ssh.from": len(d.SSH.From) > 0} {
		if used {
			d.deny(at, "the firewall rules of a Shared VPC are made in its host project, %s, where muster makes nothing; remove this, and ask the host's owner", g.HostProject)
		}
	}
}

// checkOSLogin refuses accounts that would never be made.
func (d *draft) checkOSLogin() {
	for at, n := range map[string]int{"users": len(d.Users), "groups": len(d.Groups)} {
		if d.GCP.OSLogin && n > 0 {
			d.deny("gcp.osLogin", "OS Login takes the place of %s (%s); remove those from this cluster, or remove osLogin", at, d.at(at))
		}
	}
}
