package load

import (
	"cmp"
	"net/netip"

	"github.com/muster-hpc/muster/schema"
)

// checkSharing refuses a cluster that joins a network with a range that another
// has there, or that takes another's external address. The cluster that made
// the network is not at fault, and a terminated one must be free to go.
func checkSharing(drafts []*draft) {
	for _, d := range drafts {
		if d.GCP == nil || d.GCP.Project == "" || d.State == schema.StateTerminated || d.GCP.Network == "" && d.borrowedAddress() == "" {
			continue
		}
		for _, other := range drafts {
			if other != d && other.GCP != nil && other.GCP.Project == d.GCP.Project {
				d.checkSubnetApart(other)
				d.checkAddressApart(other)
			}
		}
	}
}

func (d *draft) checkSubnetApart(other *draft) {
	if d.GCP.HostProject != other.GCP.HostProject || d.GCP.Network != cmp.Or(other.GCP.Network, other.Name+"-net") || d.unsure("gcp.cidr") || other.unsure("gcp.cidr") {
		return
	}
	// A range that does not parse has been reported, and overlaps nothing.
	mine, _ := netip.ParsePrefix(d.GCP.CIDR)
	theirs, _ := netip.ParsePrefix(other.GCP.CIDR)
	if mine.Overlaps(theirs) {
		d.deny("gcp.cidr", "%s overlaps %s, the subnet of cluster %s in the same network, %s; give the newer cluster another range",
			mine, theirs, other.Name, d.GCP.Network)
	}
}

func (d *draft) checkAddressApart(other *draft) {
	name := d.borrowedAddress()
	if name != "" && name == other.borrowedAddress() && other.State != schema.StateTerminated && d.GCP.Region() == other.GCP.Region() {
		d.deny("login.externalIP.name", "cluster %s uses the address %s too (%s), and it can serve one machine; remove it from one of them",
			other.Name, name, other.at("login.externalIP.name"))
	}
}

func (d *draft) borrowedAddress() string {
	if d.Login.ExternalIP == nil {
		return ""
	}
	return d.Login.ExternalIP.Name
}
