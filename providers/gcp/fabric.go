package gcp

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// fabricWord marks, in its description, what serves only further interfaces.
const fabricWord = "fabric"

// fabricCIDRField is a fabric subnet's range, named for the setting that decides it.
const fabricCIDRField = "fabricCidr"

// gcp.fabricCidr is cut into slots of one size, and each role has a run of them.
// Changing these would move every existing cluster's subnets.
const (
	slotBits       = 18
	extraSlots     = 0
	dualStackSlots = 16
	rdmaSlots      = 32
)

// metalProfile is the RDMA profile whose network comes with its only subnet.
const metalProfile = "roce-metal"

func metalSubnet(network string) string { return "default-subnet-1-" + network }

// A rail is one interface of a machine beyond the first. Its names and range
// follow from its role alone, so pools of different families share it or keep
// clear of it.
type rail struct {
	network, subnet plan.Ref
	// firewall is zero on an RDMA network, where rules do not apply.
	firewall plan.Ref
	// cidr is empty when Google makes the subnet.
	cidr      string
	mtu       int
	nicType   string
	dualStack bool
	// profile is empty on an ordinary network.
	profile string
}

// rails returns a machine type's further interfaces, in order.
func (s site) rails(machineType string) (rails []rail) {
	fabric := s.MachineTypes[machineType].Fabric
	if fabric == nil {
		return nil
	}
	for i := range fabric.ExtraNetworks {
		role, slot := fmt.Sprint(i+1), extraSlots+i
		if fabric.DualStack {
			role, slot = "dual-"+role, dualStackSlots+i
		}
		rails = append(rails, rail{
			network: s.global(plan.Network, s.Name+"-net-"+role), subnet: s.regional(plan.Subnet, s.Name+"-subnet-"+role),
			firewall: s.global(plan.Firewall, s.Name+"-internal-"+role),
			cidr:     s.slot(slot), mtu: fabric.ExtraMTU, nicType: fabric.NICType, dualStack: fabric.DualStack,
		})
	}
	for i := range fabric.RDMAInterfaces {
		r := rail{network: s.global(plan.Network, s.Name+"-net-"+fabric.RDMAProfile), mtu: fabric.RDMAMTU, nicType: "MRDMA", profile: fabric.RDMAProfile}
		if r.profile == metalProfile {
			r.subnet = s.regional(plan.Subnet, metalSubnet(r.network.Name))
		} else {
			r.subnet, r.cidr = s.regional(plan.Subnet, fmt.Sprintf("%s-subnet-%s-%d", s.Name, r.profile, i+1)), s.slot(rdmaSlots+i)
		}
		rails = append(rails, r)
	}
	return rails
}

// allRails returns the rails of every pool, with repeats.
func (s site) allRails() (rails []rail) {
	for _, pool := range slices.Sorted(maps.Keys(s.Pools)) {
		rails = append(rails, s.rails(s.Pools[pool].MachineType)...)
	}
	return rails
}

func (s site) slot(n int) string {
	whole, err := netip.ParsePrefix(s.GCP.FabricCIDR)
	if err != nil || !whole.Addr().Is4() {
		return s.GCP.FabricCIDR
	}
	start := whole.Masked().Addr().As4()
	binary.BigEndian.PutUint32(start[:], binary.BigEndian.Uint32(start[:])+uint32(n)<<(32-slotBits))
	return netip.PrefixFrom(netip.AddrFrom4(start), slotBits).String()
}

// needs lists what must exist before a machine can join the rail.
func (r rail) needs() []plan.Ref {
	switch {
	case r.profile == metalProfile:
		return []plan.Ref{r.network}
	case r.profile != "":
		return []plan.Ref{r.subnet}
	}
	return []plan.Ref{r.subnet, r.firewall}
}

// expandFabric returns the networks of the pools' further interfaces.
func (e expansion) expandFabric() (resources []plan.Resource) {
	if e.State == schema.StateTerminated {
		return nil
	}
	add := func(r plan.Resource) {
		if !slices.ContainsFunc(resources, func(other plan.Resource) bool { return other.Ref == r.Ref }) {
			resources = append(resources, r)
		}
	}
	description := e.description(fabricWord + "=true")
	for _, r := range e.allRails() {
		network := &computepb.Network{Description: &description}
		if r.mtu != 0 {
			network.Mtu = new(int32(r.mtu))
		}
		if r.dualStack {
			network.EnableUlaInternalIpv6 = new(true)
		}
		if r.profile != "" {
			network.NetworkProfile = new(link(e.global("", e.GCP.Zone+"-vpc-"+r.profile), "networkProfiles"))
		}
		add(plan.Resource{Ref: r.network, Needs: []plan.Ref{e.mailbox()}, Native: networkRecipe{e.site, network}})
		if r.profile == metalProfile {
			continue
		}
		add(plan.Resource{
			Ref: r.subnet, Needs: []plan.Ref{r.network}, Fields: map[string]string{fabricCIDRField: r.cidr},
			Native: subnetRecipe{site: e.site, subnet: newSubnet(description, r.network, r.cidr, r.dualStack)},
		})
		if r.profile == "" {
			firewall := e.firewall(r.firewall, "", schema.FirewallRule{From: []string{r.cidr}, Allow: []string{"all"}, To: "all"})
			rule := firewall.Native.(firewallRecipe).rule
			firewall.Needs, rule.Network, rule.Description = []plan.Ref{r.subnet}, new(link(r.network, "networks")), &description
			add(firewall)
		}
	}
	return resources
}

// primaryFabric returns what the pools ask of the cluster's own network: the
// least of their MTUs, and IPv6 if any of them uses it.
func (s site) primaryFabric() (mtu int, dualStack bool) {
	mtu = largestMTU
	for _, pool := range s.Pools {
		if fabric := s.MachineTypes[pool.MachineType].Fabric; fabric != nil {
			if dualStack = dualStack || fabric.DualStack; fabric.MTU != 0 {
				mtu = min(mtu, fabric.MTU)
			}
		}
	}
	return mtu, dualStack
}

// interfaces returns a machine's, in order.
func (r machineRecipe) interfaces() []*computepb.NetworkInterface {
	first := &computepb.NetworkInterface{Subnetwork: new(link(r.poolSubnet(r.shape), "subnetworks"))}
	if fabric := r.MachineTypes[r.shape.MachineType].Fabric; fabric != nil {
		if first.NicType = &fabric.NICType; fabric.DualStack && r.dualStack {
			first.StackType = new(dualStackType)
		}
	}
	interfaces := []*computepb.NetworkInterface{first}
	for _, rail := range r.rails(r.shape.MachineType) {
		nic := &computepb.NetworkInterface{Subnetwork: new(link(rail.subnet, "subnetworks")), NicType: &rail.nicType}
		if rail.dualStack {
			nic.StackType = new(dualStackType)
		} else if rail.profile == metalProfile {
			nic.StackType = new("IPV6_ONLY")
		}
		interfaces = append(interfaces, nic)
	}
	return interfaces
}
