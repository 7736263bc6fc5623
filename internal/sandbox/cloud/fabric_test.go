package cloud_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

type nic = computepb.NetworkInterface

// network makes a network with more JSON fields, and count subnetworks NAME-I,
// for each of which it returns an interface.
func (w *world) network(name, fields string, firstOctet, count int, nicType string) (nics []*nic) {
	w.Helper()
	w.write("POST", globalPath+"networks", fmt.Sprintf(`{"name": %q, "autoCreateSubnetworks": false, %s}`, name, fields))
	stack, subnetFields := "IPV4_ONLY", ""
	if strings.Contains(fields, "Ula") {
		stack, subnetFields = "IPV4_IPV6", `, "stackType": "IPV4_IPV6", "ipv6AccessType": "INTERNAL"`
	}
	for i := range count {
		w.write("POST", regionPath+"subnetworks",
			fmt.Sprintf(`{"name": "%s-%d", "network": "global/networks/%[1]s", "ipCidrRange": "10.%[3]d.0.0/16"%s}`, name, i, firstOctet+i, subnetFields))
		nics = append(nics, &nic{Subnetwork: new(fmt.Sprintf("regions/%s/subnetworks/%s-%d", region, name, i)), NicType: &nicType, StackType: &stack})
	}
	return nics
}

func profile(name string) string { return `"networkProfile": "global/networkProfiles/` + name + `"` }

func TestAFabricIsWholeOrAbsent(t *testing.T) {
	w := instant(t)
	w.ok(w.control.AddReservation(t.Context(), control.Reservation{Project: project, Zone: zone, Name: "r", MachineType: "a4-highgpu-8g", Count: 2}))
	extra, small := w.network("extra", `"mtu": 8896`, 1, 1, "GVNIC"), w.network("small", `"mtu": 1460`, 2, 1, "GVNIC")
	clash := w.network("clash", `"mtu": 8896`, 0, 1, "GVNIC")
	rdma, far := w.network("rdma", profile(zone+"-vpc-roce"), 10, 8, "MRDMA"), w.network("far", profile("us-central1-a-vpc-roce"), 20, 1, "MRDMA")
	second := w.network("second", profile(zone+"-vpc-roce"), 30, 1, "MRDMA")
	whole := func() *computepb.Instance {
		inst := reserved("m", "a4-highgpu-8g", "r", true)
		inst.NetworkInterfaces = append(append(inst.NetworkInterfaces, extra...), rdma...)
		return inst
	}
	for want, change := range map[string]func([]*nic) []*nic{
		"and then 8 MRDMA":          func(n []*nic) []*nic { return n[:9] },
		"Its MTU is 1460":           func(n []*nic) []*nic { n[1] = small[0]; return n },
		"overlaps":                  func(n []*nic) []*nic { n[1] = clash[0]; return n },
		"zone us-central1-a":        func(n []*nic) []*nic { n[9] = far[0]; return n },
		"in one network":            func(n []*nic) []*nic { n[9] = second[0]; return n },
		"different subnetwork":      func(n []*nic) []*nic { n[9] = n[8]; return n },
		"first interface":           func(n []*nic) []*nic { n[0], n[2] = n[2], n[0]; return n },
		"2 GVNIC interfaces":        func(n []*nic) []*nic { n[1], n[2] = n[2], n[1]; return n },
		"and no others":             func(n []*nic) []*nic { n[2] = &nic{Subnetwork: n[2].Subnetwork}; return n },
		"needs GVNIC":               func(n []*nic) []*nic { n[0].NicType = new("VIRTIO_NET"); return n },
		"Subnetwork sub is IPV4_ON": func(n []*nic) []*nic { n[0].StackType = new("IPV4_IPV6"); return n },
	} {
		inst := whole()
		inst.NetworkInterfaces = change(inst.NetworkInterfaces)
		w.refused(errOf(w.insert(inst)), 400, want)
	}
	w.equal(w.boot(whole()).Network, "projects/acme/global/networks/net")
	w.equal(w.get(zonePath+"instances/m").text("networkInterfaces.9.networkIP"), "10.17.0.2")
	w.refused(errOf(w.call("POST", globalPath+"firewalls", `{"name": "f", "network": "global/networks/rdma", "allowed": [{"IPProtocol": "tcp"}]}`)), 400, "does not allow")
	w.refused(errOf(w.call("POST", globalPath+"networks", `{"name": "n", "autoCreateSubnetworks": false, `+profile("roce")+`}`)), 404, "networkProfiles/roce")
	w.equal(w.get(globalPath+"networkProfiles?filter=name%3D"+zone+"-vpc-roce").text("items.0.location.name"), zone)
}

func TestA4XMaxNeedsItsNetworksAndADomain(t *testing.T) {
	const machineType = "a4x-maxgpu-4g-metal"
	w := instant(t)
	w.ok(w.control.AddReservation(t.Context(), control.Reservation{Project: project, Zone: zone, Name: "r", MachineType: machineType, Count: 36}))
	const dual = `"mtu": 4096, "enableUlaInternalIpv6": true`
	nics := append(w.network("a", dual, 1, 1, "IDPF"), w.network("b", dual, 2, 1, "IDPF")...)
	w.network("rdma", profile(zone+"-vpc-roce-metal"), 0, 0, "")
	for range 8 {
		nics = append(nics, &nic{Subnetwork: new("regions/us-central1/subnetworks/default-subnet-1-rdma"), NicType: new("MRDMA"), StackType: new("IPV6_ONLY")})
	}
	grow := func(count int64, policies ...string) (doc, error) {
		req, model := newBulk(machineType, count, 1), reserved("", machineType, "r", true)
		p := req.InstanceProperties
		p.NetworkInterfaces, p.Scheduling, p.ReservationAffinity, p.ResourcePolicies = nics, model.Scheduling, model.ReservationAffinity, policies
		p.Disks[0].InitializeParams.SourceImage = new("projects/acme/global/images/arm")
		op, err := w.bulk(req)
		if err != nil {
			return nil, err
		}
		return w.finish(op.Proto().GetSelfLink()), nil
	}
	w.ok(w.control.AddImage(t.Context(), control.Image{Project: project, Name: "arm", Arch: "arm64"}))
	for _, name := range []string{"d0", "d1", "d2"} {
		w.write("POST", regionPath+"resourcePolicies", `{"name": "`+name+`", "groupPlacementPolicy": {"collocation": "COLLOCATED", "gpuTopology": "1x72"}}`)
	}
	w.refused(errOf(grow(1)), 400, "needs a placement policy")
	w.equal(must(grow(1, "d0")).text(bulkStatus+"createdVmCount"), "1")
	w.equal(must(grow(19, "d1")).text(bulkStatus+"createdVmCount"), "18")
	// Seventeen machines are free, in the sub-block that d0 has claimed.
	w.equal(must(grow(1, "d2")).text(bulkStatus+"createdVmCount"), "0")
	racks := w.get(zonePath + "reservations/r/reservationBlocks/r-block-0001/reservationSubBlocks")
	w.equal([]string{racks.text("items.0.inUseCount"), racks.text("items.1.inUseCount")}, []string{"1", "18"})
	m := w.get(zonePath + "instances/m-00002")
	w.equal(m.text("resourceStatus.physicalHostTopology.subblock"), racks.text("items.1.physicalTopology.subBlock"))
	w.equal([]any{m.text("networkInterfaces.9.networkIP"), strings.HasPrefix(m.text("networkInterfaces.9.ipv6Address"), "fd20:")}, []any{"<nil>", true})

	w.refused(errOf(w.call("DELETE", regionPath+"resourcePolicies/d0", "")), 400, "already being used")
	w.refused(errOf(w.call("DELETE", globalPath+"networks/rdma", "")), 400, "already being used")
	w.refused(errOf(w.call("DELETE", regionPath+"subnetworks/default-subnet-1-rdma", "")), 400, "only with the network")
	w.network("unused", profile(zone+"-vpc-roce-metal"), 0, 0, "")
	w.write("DELETE", globalPath+"networks/unused", "")
	w.refused(errOf(w.call("GET", regionPath+"subnetworks/default-subnet-1-unused", "")), 404, "not found")
}

func TestASharedVPCServesOnlyItsServiceProjects(t *testing.T) {
	w := instant(t)
	vpc := control.SharedVPC{Host: "host", Service: "other", Region: region, Network: "corp", Subnetwork: "gpus", Range: "wide"}
	w.mentions(w.control.ShareVPC(t.Context(), vpc), "CIDR")
	w.refused(errOf(w.call("GET", "/compute/v1/projects/host/global/networks/corp", "")), 404, "not found")
	vpc.Range = ""
	w.ok(w.control.ShareVPC(t.Context(), vpc))
	account := control.Account{Project: project, ID: "trainer"}
	w.ok(w.control.AddAccount(t.Context(), account))
	inst := newInstance("m", "e2-standard-4")
	inst.NetworkInterfaces[0].Subnetwork = new("projects/host/regions/us-central1/subnetworks/gpus")
	inst.ServiceAccounts = []*computepb.ServiceAccount{{Email: new(account.Email())}}
	w.refused(errOf(w.insert(inst)), 403, "compute.subnetworks.use")
	vpc.Service = project
	w.ok(w.control.ShareVPC(t.Context(), vpc))
	w.equal(w.boot(inst).Address.String(), "10.200.0.2/16")
	w.equal(w.get("/compute/v1/projects/acme/getXpnHost").text("name"), "host")
	w.refused(errOf(w.call("POST", globalPath+"firewalls", `{"name": "f", "network": "projects/host/global/networks/corp", "allowed": [{"IPProtocol": "tcp"}]}`)), 400, "Cross-project")
}

func TestOSLoginUsersAreServedWhereItIsEnabled(t *testing.T) {
	w := instant(t)
	w.ok(w.control.AddLoginUser(t.Context(), control.LoginUser{Project: project, Email: "user@example.com", UID: 2000}))
	inst := newInstance("on", "e2-standard-4")
	inst.Metadata = &computepb.Metadata{Items: []*computepb.Items{{Key: new("enable-oslogin"), Value: new("TRUE")}}}
	on, off := w.boot(inst).API, w.boot(newInstance("off", "e2-standard-4")).API
	for _, c := range []struct {
		api        http.Handler
		path, want string
	}{
		{on, "users?uid=2000", `"username":"user_example_com"`},
		{on, "users?username=root", "404"},
		{on, "authorize?email=user@example.com&policy=login", `"success":true`},
		{on, "authorize?email=user@example.com&policy=adminLogin", `"success":false`},
		{off, "users?uid=2000", "404"},
	} {
		req, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/computeMetadata/v1/oslogin/"+c.path, nil), httptest.NewRecorder()
		req.Header.Set("Metadata-Flavor", "Google")
		if c.api.ServeHTTP(reply, req); !strings.Contains(reply.Body.String(), c.want) {
			t.Errorf("%s: got %q, want %q in it", c.path, reply.Body, c.want)
		}
	}
}
