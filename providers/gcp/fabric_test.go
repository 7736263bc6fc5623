package gcp

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/providertest"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// reservedLab returns a cluster with a pool for each machine type, the first
// called gpu, each in a dense reservation of the pool's name.
func (w world) reservedLab(machineTypes ...string) schema.Cluster {
	c := lab()
	base := c.Pools["gpu"]
	c.Volumes, c.GCP.Zone = nil, "us-central1-b"
	for i, machineType := range machineTypes {
		pool, name := base, "gpu"+strings.Repeat("x", i)
		pool.MachineType, pool.BootDisk.Type = machineType, "hyperdisk-balanced"
		pool.Capacity = schema.Capacity{Model: schema.ModelReservation, Reservation: name}
		if c.MachineTypes[machineType].Arch == "arm64" {
			pool.Image += "-arm64"
		}
		c.Pools[name] = pool
		w.ok(w.control.AddReservation(w.Context(), control.Reservation{
			Project: "acme-ml", Zone: c.GCP.Zone, Name: name, MachineType: machineType, Count: 36, Dense: true, Blocks: 2,
		}))
	}
	return c
}

func (w world) instance(c schema.Cluster, name string) *computepb.Instance {
	w.Helper()
	instance, err := w.instances.Get(w.Context(), &computepb.GetInstanceRequest{Project: c.GCP.Project, Zone: c.GCP.Zone, Instance: name})
	w.ok(err)
	return instance
}

// wiring sums up a machine's interfaces, as the cloud has them.
func (w world) wiring(c schema.Cluster, name string) string {
	var kinds []string
	counts, networks, subnets := map[string]int{}, map[string]bool{}, map[string]bool{}
	for _, nic := range w.instance(c, name).GetNetworkInterfaces() {
		network, err := w.networks.Get(w.Context(), &computepb.GetNetworkRequest{Project: c.GCP.Project, Network: last(nic.GetNetwork())})
		w.ok(err)
		kind := fmt.Sprint(nic.GetNicType(), " ", nic.GetStackType(), " ", network.GetMtu())
		if profile := network.GetNetworkProfile(); profile != "" {
			kind += " " + strings.TrimPrefix(last(profile), c.GCP.Zone+"-vpc-")
		}
		kinds, networks[nic.GetNetwork()], subnets[nic.GetSubnetwork()] = append(kinds, kind), true, true
		counts[kind]++
	}
	var parts []string
	for _, kind := range slices.Compact(kinds) {
		parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
	}
	return fmt.Sprintf("%s; %d networks, %d subnets", strings.Join(parts, ", "), len(networks), len(subnets))
}

func TestEachFamilyIsWiredAsItsBlueprintIs(t *testing.T) {
	for machineType, want := range map[string]string{
		"a4x-maxgpu-4g-metal": "2 IDPF IPV4_IPV6 4096, 8 MRDMA IPV6_ONLY 8896 roce-metal; 3 networks, 3 subnets",
		"a4x-highgpu-4g":      "2 GVNIC IPV4_ONLY 8896, 4 MRDMA IPV4_ONLY 8896 roce; 3 networks, 6 subnets",
		"a4-highgpu-8g":       "2 GVNIC IPV4_ONLY 8896, 8 MRDMA IPV4_ONLY 8896 roce; 3 networks, 10 subnets",
		"a3-ultragpu-8g":      "2 GVNIC IPV4_ONLY 8896, 8 MRDMA IPV4_ONLY 8896 roce; 3 networks, 10 subnets",
		"a3-megagpu-8g":       "1 GVNIC IPV4_ONLY 8244, 8 GVNIC IPV4_ONLY 8896; 9 networks, 9 subnets",
		"a3-highgpu-8g":       "1 GVNIC IPV4_ONLY 8244, 4 GVNIC IPV4_ONLY 8896; 5 networks, 5 subnets",
	} {
		t.Run(machineType, func(t *testing.T) {
			w := newWorld(t)
			c := w.reservedLab(machineType)
			w.converge(c)
			w.says(w.wiring(c, worker), want)
			w.says(w.wiring(c, "lab-head"), "; 1 networks, 1 subnets")
			if desired, actual := w.desired(c, plan.Machine, worker), w.actual(c, plan.Machine, worker); !desired.Reportable || len(actual.Topology) != 3 {
				t.Errorf("reportable is %t, and the topology %v", desired.Reportable, actual.Topology)
			}
			w.ok(providertest.Sweep(t.Context(), w.Provider, trimmed(c)))
		})
	}
}

func TestFamiliesJoinARunningClusterAndMoveNothing(t *testing.T) {
	w := newWorld(t)
	ranges := func(c schema.Cluster) map[string]string {
		all := map[string]string{}
		for ref, subnet := range w.observe(c).Native.(surveys)["acme-ml"].subnetworks {
			if subnet.GetIpCidrRange() != "" {
				all[ref.Name] = subnet.GetIpCidrRange()
			}
		}
		return all
	}
	first := w.reservedLab("a4x-highgpu-4g")
	w.converge(first)
	before := ranges(first)
	all := w.reservedLab("a4x-highgpu-4g", "a4x-maxgpu-4g-metal", "a4-highgpu-8g", "a3-megagpu-8g")
	w.converge(all)
	after := ranges(all)
	for name, cidr := range after {
		for other := range after {
			if name != other && netip.MustParsePrefix(cidr).Overlaps(netip.MustParsePrefix(after[other])) {
				t.Errorf("%s (%s) overlaps %s", name, cidr, other)
			}
		}
	}
	maps.DeleteFunc(after, func(name, _ string) bool { return before[name] == "" })
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("subnets moved:\n%s", diff)
	}
	w.says(w.wiring(all, "lab-gpux-001"), "1 IDPF IPV4_ONLY 8896, 1 IDPF IPV4_IPV6 4096")
}

func TestAFabricIsFreeOnlyOnceItsMachinesHaveGone(t *testing.T) {
	for _, machineType := range []string{"a4x-highgpu-4g", "a4x-maxgpu-4g-metal"} {
		w := newWorld(t)
		c := w.reservedLab(machineType)
		w.converge(c)
		c.Pools = nil
		ancillary := func() []plan.Resource {
			return slices.DeleteFunc(w.observe(c).Owned["lab"], func(r plan.Resource) bool { return !r.Ancillary })
		}
		for _, r := range ancillary() {
			if r.UsedBy == "" {
				t.Errorf("%s %s is free under a machine", r.Kind, r.Name)
			}
		}
		w.ok(w.remove(c, plan.Machine, worker))
		for left := ancillary(); len(left) > 0; left = ancillary() {
			free := slices.IndexFunc(left, func(r plan.Resource) bool { return r.UsedBy == "" })
			if free < 0 {
				t.Fatalf("these are stuck: %+v", left)
			}
			w.ok(w.do(plan.Change{Action: plan.Delete, Actual: &left[free]}))
		}
		if policies, err := w.policies.List(t.Context(), &computepb.ListResourcePoliciesRequest{Project: "acme-ml", Region: "us-central1"}).Next(); err == nil {
			t.Errorf("policy %s is left", policies.GetName())
		}
	}
}

func TestEachDomainHasAPolicyOfItsOwn(t *testing.T) {
	w := newWorld(t)
	c := w.reservedLab("a4x-highgpu-4g")
	w.converge(c)
	for range 2 {
		w.ok(w.ask(c, 18, 19, 36))
	}
	for n, want := range map[int]string{1: "-d1", 18: "-d1", 19: "-d2", 36: "-d2"} {
		w.says(strings.Join(w.instance(c, c.MachineName("gpu", n)).GetResourcePolicies(), " "), "lab-gpu-5e7c2d"+want)
		w.says(w.actual(c, plan.Machine, c.MachineName("gpu", n)).Fields[placementField], "1x72")
	}
	stray, s := w.instance(c, worker), w.observe(c).Native.(surveys)["acme-ml"]
	stray.Name = new("lab-gpu-020")
	w.says(s.placementOf(stray), "lab-gpu-5e7c2d-d1")
	stray.ResourcePolicies = nil
	w.says(s.placementOf(stray), "")

	// The sandbox's policies never go bad, so the reading is altered.
	desired := w.desired(c, plan.Machine, worker)
	for _, policy := range desired.Native.(machineRecipe).survey.placements {
		policy.Status = new("INVALID")
	}
	w.says(fmt.Sprint(w.do(plan.Change{Action: plan.Create, Desired: &desired})), "is INVALID; delete it")
}

func TestASharedVPCIsUsedAndLeftAlone(t *testing.T) {
	w := newWorld(t)
	c := w.reservedLab("a4-highgpu-8g")
	own := *c.GCP
	c.GCP.HostProject, c.GCP.Network, c.GCP.Subnet, c.GCP.CIDR = "acme-host", "corp", "ml", ""
	w.says(w.desired(c, plan.Subnet, "ml").Aliases["absent"], "project acme-host has no subnet ml in us-central1")
	w.ok(w.control.ShareVPC(t.Context(), control.SharedVPC{Host: "acme-host", Service: "acme-ml", Region: "us-central1", Network: "corp", Subnetwork: "ml"}))
	w.ok(w.control.Inject(t.Context(), control.Fault{Path: "/projects/acme-host/", Writes: true, Status: 403}))
	w.converge(c)
	w.says(w.actual(c, plan.Machine, worker).Address, "10.200.")

	shared := *c.GCP
	for want, edit := range map[string]func(*schema.GCP){
		`set gcp.network: "corp"`:       func(g *schema.GCP) { g.Network = "other" },
		"choose another gcp.fabricCidr": func(g *schema.GCP) { g.FabricCIDR = "10.200.0.0/13" },
		"cannot move":                   func(g *schema.GCP) { *g = own },
	} {
		*c.GCP = shared
		edit(c.GCP)
		w.says(w.desired(c, plan.Subnet, site{c}.subnet().Name).Aliases["refused"], want)
	}
	*c.GCP = shared
	w.ok(w.control.Inject(t.Context(), control.Fault{Path: "/subnetworks/ml", Status: 403}))
	if w.Observe(t.Context(), []schema.Cluster{c}).Unknown["lab"] == nil {
		t.Error("the cluster is known, though its subnet could not be read")
	}
}

func TestOSLoginAndTheNodesAccountReachTheMachines(t *testing.T) {
	w, c := newWorld(t), smallCluster("acme-ml", "us-central1-a")
	account := control.Account{Project: "acme-ml", ID: "cluster-nodes"}
	w.ok(w.control.AddAccount(t.Context(), account))
	c.GCP.OSLogin, c.GCP.NodeServiceAccount = true, account.Email()
	w.converge(c)
	for name, email := range map[string]string{c.HeadName(): site{c}.accountEmail(), c.LoginName(): account.Email(), "livetest-cpu-001": account.Email()} {
		instance := w.instance(c, name)
		w.says(instance.GetServiceAccounts()[0].GetEmail(), email)
		if !slices.ContainsFunc(instance.GetMetadata().GetItems(), func(i *computepb.Items) bool { return i.GetKey() == "enable-oslogin" && i.GetValue() == "TRUE" }) {
			t.Errorf("%s has no OS Login", name)
		}
	}
	c.GCP.OSLogin, c.GCP.NodeServiceAccount = false, ""
	if fields := differences(w.desired(c, plan.Machine, c.LoginName()), w.actual(c, plan.Machine, c.LoginName())); len(fields) != 2 {
		t.Errorf("turning both off changes %v", fields)
	}
}

func TestADomainMovesToItsReservationsSuccessor(t *testing.T) {
	w := newWorld(t)
	c := w.reservedLab("a4x-highgpu-4g")
	w.converge(c)
	w.ok(w.ask(c, 2))
	w.ok(w.control.AddReservation(t.Context(), control.Reservation{
		Project: "acme-ml", Zone: c.GCP.Zone, Name: "next", MachineType: "a4x-highgpu-4g", Count: 18, Dense: true,
	}))
	pool := c.Pools["gpu"]
	pool.Capacity.Reservation = "next"
	c.Pools["gpu"] = pool
	// The canary goes while its domain's other machine holds the old sub-block.
	w.ok(w.remove(c, plan.Machine, worker))
	for range 2 {
		w.ok(w.ask(c, 1))
	}
	if fields := differences(w.desired(c, plan.Machine, worker), w.actual(c, plan.Machine, worker)); len(fields) > 0 {
		t.Errorf("the canary differs in %v", fields)
	}
	w.says(w.actual(c, plan.Machine, "lab-gpu-002").Fields[placementField], "1x72")
}
