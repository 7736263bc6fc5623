package cloud

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// The stack types.
const (
	ipv4Only  = "IPV4_ONLY"
	dualStack = "IPV4_IPV6"
	ipv6Only  = "IPV6_ONLY"
)

// completeULA gives a network that asks for internal IPv6 a /48 of fd20::/20.
// https://docs.cloud.google.com/vpc/docs/subnets#ipv6-ranges
func completeULA(n *computepb.Network) error {
	const field = "resource.internalIpv6Range"
	switch text := n.GetInternalIpv6Range(); {
	case !n.GetEnableUlaInternalIpv6() && text != "":
		return invalidField(field, text, "It needs enableUlaInternalIpv6.")
	case !n.GetEnableUlaInternalIpv6():
	case text == "":
		addr := [16]byte{0xfd, 0x20}
		binary.BigEndian.PutUint32(addr[2:], uint32(n.GetId()%(1<<28)))
		n.InternalIpv6Range = new(netip.PrefixFrom(netip.AddrFrom16(addr), 48).String())
	default:
		if prefix, err := netip.ParsePrefix(text); err != nil || prefix.Bits() != 48 || !netip.MustParsePrefix("fd20::/20").Contains(prefix.Addr()) {
			return invalidField(field, text, "Must be a /48 in fd20::/20.")
		}
	}
	return nil
}

// completeStack checks a new subnetwork's stack type, and gives it its IPv6 range.
func (c *Cloud) completeStack(s *computepb.Subnetwork, n *computepb.Network) error {
	orDefaultText(&s.StackType, ipv4Only)
	switch access := s.GetIpv6AccessType(); {
	case s.GetStackType() == ipv4Only && access != "":
		return invalidField("resource.ipv6AccessType", access, "An IPV4_ONLY subnetwork has none.")
	case s.GetStackType() == ipv4Only:
		return nil
	case access == "":
		return required("resource.ipv6AccessType")
	case access != "INTERNAL":
		return notModelled("external IPv6")
	case !n.GetEnableUlaInternalIpv6():
		return invalidField("resource.ipv6AccessType", access, "The network needs enableUlaInternalIpv6.")
	case s.GetStackType() == ipv6Only:
		return notModelled("IPV6_ONLY subnetworks other than that of a roce-metal network")
	}
	s.InternalIpv6Prefix = new(c.freeIPv6Range(n))
	return nil
}

// freeIPv6Range returns a /64 of a network that none of its subnetworks has.
func (c *Cloud) freeIPv6Range(n *computepb.Network) string {
	taken := usersIn[*computepb.Subnetwork](c, refOf(n.GetSelfLink()), subnetworks)
	addr := netip.MustParsePrefix(n.GetInternalIpv6Range()).Masked().Addr().As16()
	for i := uint16(0); ; i++ {
		binary.BigEndian.PutUint16(addr[6:], i)
		text := netip.PrefixFrom(netip.AddrFrom16(addr), 64).String()
		if !slices.ContainsFunc(taken, func(s *computepb.Subnetwork) bool { return s.GetInternalIpv6Prefix() == text }) {
			return text
		}
	}
}

// attachIPv6 gives an interface of res a free /96 of its subnetwork.
func (c *Cloud) attachIPv6(res *resource, nic *computepb.NetworkInterface, s *computepb.Subnetwork) {
	addr := netip.MustParsePrefix(s.GetInternalIpv6Prefix()).Addr().As16()
	for {
		binary.BigEndian.PutUint32(addr[8:], uint32(1+newID()%(1<<31)))
		text := netip.AddrFrom16(addr).String()
		if key := attachedKey(s, text); !c.ledger.inUse(key) && !slices.Contains(res.Claims.Uses, key) {
			nic.Ipv6Address, nic.InternalIpv6PrefixLength, nic.Ipv6AccessType = &text, new(int32(96)), s.Ipv6AccessType
			res.Claims.Uses = append(res.Claims.Uses, key)
			return
		}
	}
}
