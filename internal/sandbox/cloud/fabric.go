package cloud

import (
	"fmt"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// The types of interface that the families use.
const (
	gvnic = "GVNIC"
	idpf  = "IDPF"
	mrdma = "MRDMA"
)

const jumboMTU = 8896

// A family is how Google's documents and Cluster Toolkit's blueprints connect
// and place the machine types that have a fabric. Like a series, it is written
// here a second time on purpose.
//
// https://docs.cloud.google.com/compute/docs/gpus/gpu-network-bandwidth
type family struct {
	prefix string
	// The first hostNICs interfaces have nicType and stack, each in its own
	// network. All of those networks but the first have extraMTU.
	hostNICs       int
	nicType, stack string
	extraMTU       int32
	// The other rdmaNICs interfaces share one network of this kind of profile.
	rdmaNICs int
	profile  string
	// domain is how many machines share NVLink, if several do.
	domain int64
}

var families = []family{
	{prefix: "a4x-maxgpu-", hostNICs: 2, nicType: idpf, stack: dualStack, extraMTU: 4096, rdmaNICs: 8, profile: roceMetal, domain: 18},
	{prefix: "a4x-highgpu-", hostNICs: 2, nicType: gvnic, extraMTU: jumboMTU, rdmaNICs: 4, profile: roce, domain: 18},
	{prefix: "a4-highgpu-", hostNICs: 2, nicType: gvnic, extraMTU: jumboMTU, rdmaNICs: 8, profile: roce},
	{prefix: "a3-ultragpu-", hostNICs: 2, nicType: gvnic, extraMTU: jumboMTU, rdmaNICs: 8, profile: roce},
	{prefix: "a3-megagpu-", hostNICs: 9, nicType: gvnic, extraMTU: jumboMTU},
	{prefix: "a3-highgpu-8g", hostNICs: 5, nicType: gvnic, extraMTU: jumboMTU},
	{prefix: "a3-edgegpu-", hostNICs: 5, nicType: gvnic, extraMTU: jumboMTU},
}

// familyOf returns the zero family for a type with no fabric.
func familyOf(machineType string) family {
	for _, f := range families {
		if strings.HasPrefix(machineType, f.prefix) {
			return f
		}
	}
	return family{}
}

func (f family) hasFabric() bool { return f.prefix != "" }

// checkFabric is stricter than Google, which would make a slow machine: one that
// has more than one interface must have all of its blueprint's. The network of
// nic0 is left alone, since other families or another owner may have shaped it.
func (c *Cloud) checkFabric(tpl *template, t machineType) error {
	f, nics := familyOf(t.Name), tpl.instance.NetworkInterfaces
	if !f.hasFabric() || len(nics) == 1 {
		return nil
	}
	if len(nics) != f.hostNICs+f.rdmaNICs {
		return invalidField("resource.networkInterfaces", len(nics), "Machine type %s has one interface, or %d %s and then %d MRDMA.", t.Name, f.hostNICs, f.nicType, f.rdmaNICs)
	}
	for i := 1; i < len(nics); i++ {
		field, nic, n := fmt.Sprintf("resource.networkInterfaces[%d]", i), nics[i], c.networkOf(tpl.subnets[i])
		isRDMA, mtu := i >= f.hostNICs, f.extraMTU
		if isRDMA {
			mtu = jumboMTU
		}
		switch {
		case isRDMA != (nic.GetNicType() == mrdma):
			return invalidField(field+".nicType", nic.GetNicType(), "Machine type %s has %d %s interfaces and then %d MRDMA.", t.Name, f.hostNICs, f.nicType, f.rdmaNICs)
		case isRDMA && nic.GetNetwork() != nics[f.hostNICs].GetNetwork():
			return invalidField(field+".network", n.GetName(), "All MRDMA interfaces must be in one network.")
		case !isRDMA && f.stack != "" && nic.GetStackType() != f.stack:
			return invalidField(field+".stackType", nic.GetStackType(), "Machine type %s needs %s.", t.Name, f.stack)
		case n.GetMtu() != mtu:
			return invalidField(field+".network", n.GetName(), "Its MTU is %d, and machine type %s needs %d.", n.GetMtu(), t.Name, mtu)
		}
	}
	return nil
}

// checkNICType checks an interface's type against its machine and its network's profile.
func checkNICType(field string, nic *computepb.NetworkInterface, zone ref, t machineType, p profile) error {
	f, kind := familyOf(t.Name), nic.GetNicType()
	switch {
	case kind == "IRDMA":
		return notModelled("IRDMA interfaces")
	case kind == mrdma && f.rdmaNICs == 0, kind == idpf && !strings.HasSuffix(t.Name, "-metal"):
		return invalidField(field+".nicType", kind, "Machine type %s does not support it.", t.Name)
	case (kind == mrdma) != p.isRDMA():
		return invalidField(field+".nicType", kind, "MRDMA interfaces, and no others, are in networks with an RDMA network profile.")
	case kind != mrdma && f.hasFabric() && kind != "" && kind != f.nicType:
		return invalidField(field+".nicType", kind, "Machine type %s needs %s.", t.Name, f.nicType)
	case kind != mrdma:
	case nic.GetName() == "nic0":
		return invalidField(field+".nicType", kind, "The first interface cannot be in an RDMA network.")
	case p.zone != zone.location():
		return invalidField(field+".network", nic.GetNetwork(), "Its network profile confines it to zone %s.", p.zone)
	case p.kind != f.profile:
		return invalidField(field+".network", nic.GetNetwork(), "Machine type %s needs the network profile %s-vpc-%s.", t.Name, p.zone, f.profile)
	case len(nic.AccessConfigs) > 0:
		return invalidField(field+".accessConfigs", len(nic.AccessConfigs), "An MRDMA interface cannot have an external address.")
	}
	return nil
}
