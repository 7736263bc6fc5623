package load

import "net/netip"

// maxRanges keeps a firewall rule, and the work of comparing each range with
// every other, small.
const maxRanges = 256

func (d *draft) checkSSH() {
	d.SSH.From = orEmpty(d.SSH.From)
	d.checkRangeCount("ssh.from", len(d.SSH.From))
	for label, text := range d.SSH.From {
		d.SSH.From[label] = d.checkRange("ssh.from."+label, text)
	}
}

func (r *reading) checkRangeCount(at string, n int) {
	if n > maxRanges {
		r.deny(at, "has %d ranges, and muster allows %d; join neighbours into wider ranges", n, maxRanges)
	}
}

// checkRange respells an IPv4 range or a single address.
func (r *reading) checkRange(at, text string) string {
	prefix, err := netip.ParsePrefix(text)
	if address, notAddress := netip.ParseAddr(text); notAddress == nil {
		prefix, err = address.Prefix(address.BitLen())
	}
	switch {
	case err != nil:
		r.deny(at, `%s is not an IPv4 range; write one like "10.20.0.0/16", or a single address`, quote(text))
	case !prefix.Addr().Is4():
		r.deny(at, `%s is IPv6, and the cluster's network is IPv4; write a range like "10.20.0.0/16"`, prefix)
	case prefix != prefix.Masked():
		r.deny(at, "%s does not start at the first address of its range; did you mean %q, or %q alone?", prefix, prefix.Masked(), prefix.Addr())
	default:
		return prefix.String()
	}
	return text
}
