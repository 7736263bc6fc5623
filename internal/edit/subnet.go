package edit

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func networkOf(c schema.Cluster) string { return cmp.Or(c.GCP.Network, c.Name+"-net") }

// joinNetwork puts the clone on the source's network, if there is one, in a range
// that no cluster there has or asks for.
func (c *cloning) joinNetwork() error {
	gcp := *c.source.GCP
	c.clone.GCP = &gcp
	network := networkOf(c.source)
	if gcp.Subnet != "" {
		c.note("The clone uses the subnet %s too.", gcp.Subnet)
		return nil
	}
	if gcp.Network == "" && !c.has(plan.Network, network) {
		c.note("The network %s does not exist, so the clone makes its own.", network)
		return nil
	}
	used := []netip.Prefix{netip.MustParsePrefix(gcp.FabricCIDR)} // The loader has checked it.
	use := func(cidr string) {
		if prefix, err := netip.ParsePrefix(cidr); err == nil {
			used = append(used, prefix)
		}
	}
	elsewhere := map[string]bool{}
	for _, other := range c.config.Fleet.Clusters {
		if elsewhere[other.Name] = other.GCP == nil || other.GCP.Project != gcp.Project || networkOf(other) != network; !elsewhere[other.Name] {
			use(other.GCP.CIDR)
		}
	}
	// A subnet outlasts its cluster's directory while a volume needs it.
	for cluster, resources := range c.Owned {
		for _, r := range resources {
			if r.Kind == plan.Subnet && !elsewhere[cluster] {
				use(r.Fields["cidr"])
			}
		}
	}
	own, _ := netip.ParsePrefix(gcp.CIDR) // The loader has checked it.
	free, ok := freeRange(own, used)
	if !ok {
		return refuse(c.locate(c.source.Name, "gcp", "cidr"), "the network %s has no private range left of the size of %s; delete a cluster that is on it", network, own)
	}
	gcp.Network, gcp.CIDR = network, free.String()
	c.note("The clone joins the network %s, with the range %s.", network, free)
	return nil
}

// freeRange returns a private range that overlaps none of used, and is as large
// as like, up to a /16. It looks just after like first.
func freeRange(like netip.Prefix, used []netip.Prefix) (netip.Prefix, bool) {
	bits := max(like.Bits(), 16)
	for _, fromStart := range []bool{false, true} {
		for _, text := range []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"} {
			private := netip.MustParsePrefix(text)
			at := like.Addr()
			if fromStart {
				at = private.Addr()
			}
			for private.Contains(at) {
				next := netip.PrefixFrom(at, bits)
				if !slices.ContainsFunc(used, next.Overlaps) {
					return next, true
				}
				at, _ = netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, binary.BigEndian.Uint32(at.AsSlice())+1<<(32-bits)))
			}
		}
	}
	return netip.Prefix{}, false
}
