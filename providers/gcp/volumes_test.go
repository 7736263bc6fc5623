package gcp

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// byHand makes something as its owner would, without muster.
func (w world) byHand(path, body string) {
	w.Helper()
	request, err := http.NewRequestWithContext(w.Context(), http.MethodPost, w.sandbox+path, strings.NewReader(body))
	w.ok(err)
	reply, err := w.client.Do(request)
	w.ok(err)
	defer reply.Body.Close()
	if text, _ := io.ReadAll(reply.Body); reply.StatusCode != http.StatusOK {
		w.Fatalf("%s: %s", path, text)
	}
}

func withVolumes(volumes map[string]schema.Volume) schema.Cluster {
	c := lab()
	c.Volumes = volumes
	return c
}

// joining returns a cluster on another's network.
func joining(network string, volumes map[string]schema.Volume) schema.Cluster {
	c := withVolumes(volumes)
	c.Name, c.GCP.Network, c.GCP.CIDR = "guest", network, "10.1.0.0/16"
	return c
}

var fast = schema.Volume{Kind: schema.VolumeLustre, Throughput: 500, SizeGiB: 18000, DeletionProtection: true}

func TestLustreGrowsAndGoesOnlyWhenUnprotected(t *testing.T) {
	w, c := newWorld(t), withVolumes(map[string]schema.Volume{"fast": fast})
	c.GCP.FabricCIDR = "172.16.0.0/12"
	w.converge(c)
	made := w.actual(c, plan.Volume, "lab-fast")
	w.says(made.Address, "10.255.240.2@tcp:/lustrefs")

	grown := fast
	grown.SizeGiB = 36000
	c.Volumes["fast"] = grown
	w.converge(c)
	if now := w.actual(c, plan.Volume, "lab-fast"); now.ID != made.ID || now.Fields["sizeGiB"] != "36000" {
		t.Errorf("after growing: %+v", now)
	}
	c.Volumes["fast"] = fast
	if _, inPlace := w.desired(c, plan.Volume, "lab-fast").Effect("sizeGiB"); inPlace {
		t.Error("it would shrink in place")
	}

	c.Volumes = nil
	kept := w.actual(c, plan.Volume, "lab-fast")
	kept.Fields[protection] = "false" // A stale plan does not get past the label.
	if err := w.do(plan.Change{Action: plan.Delete, Actual: &kept}); !errors.Is(err, providers.ErrRefused) {
		t.Fatalf("deleting a protected volume: %v", err)
	}
	w.says(w.actual(c, plan.Peering, "lab-services").UsedBy, "volume lab-fast")
	if err := w.remove(c, plan.Peering, "lab-services"); err == nil {
		t.Fatal("the connection went from under the volume")
	}
	w.ok(w.do(plan.Change{Action: plan.Update, Actual: &kept}))
	w.ok(w.remove(c, plan.Volume, "lab-fast"))
	for range 2 {
		w.ok(w.remove(c, plan.Peering, "lab-services"))
	}
	w.says(w.actual(c, plan.Peering, "lab-services").Name+w.actual(c, plan.Volume, "lab-fast").Name, "")
}

func TestClustersOfANetworkShareItsServiceAccess(t *testing.T) {
	w, host := newWorld(t), withVolumes(map[string]schema.Volume{"fast": fast})
	w.converge(host)
	guest := joining("lab-net", map[string]schema.Volume{"own": fast, "lent": {Kind: schema.VolumeLustre, Existing: "lab-fast"}})
	w.converge(guest)
	w.says(w.desired(guest, plan.Peering, "guest-services").Name, "")
	w.says(w.desired(guest, plan.Volume, "lab-fast").Address, w.actual(host, plan.Volume, "lab-fast").Address)
	w.says(w.actual(guest, plan.Volume, "guest-own").Address, "@tcp:/")

	guest.GCP.Network = ""
	w.says(w.desired(guest, plan.Volume, "lab-fast").Aliases["refused"], `gcp.network: "lab-net"`)
}

func TestAToolkitHomeIsReachedByJoiningItsNetwork(t *testing.T) {
	w := newWorld(t)
	w.byHand("/compute/v1/projects/acme-ml/global/networks", `{"name": "a4-net-0", "autoCreateSubnetworks": false, "mtu": 8896}`)
	w.byHand("/v1/projects/acme-ml/locations/us-central1-a/instances?instanceId=a4-1f2e", `{"tier": "HIGH_SCALE_SSD",
		"fileShares": [{"name": "nfsshare", "capacityGb": "10240"}], "networks": [{"network": "a4-net-0", "reservedIpRange": "192.168.0.0/24"}]}`)
	c := joining("a4-net-0", map[string]schema.Volume{"home": {Kind: schema.VolumeFilestore, Existing: "a4-1f2e"}})
	w.converge(c)
	w.says(w.desired(c, plan.Volume, "a4-1f2e").Address, "192.168.0.2:/nfsshare")
}

func TestFilestoreOnASharedVPCUsesTheHostsServiceAccess(t *testing.T) {
	w, host := newWorld(t), withVolumes(map[string]schema.Volume{"fast": fast})
	w.converge(host)
	c := joining("lab-net", map[string]schema.Volume{"own": fast, "home": {Kind: schema.VolumeFilestore, Tier: "BASIC_HDD", SizeGiB: 1024}})
	w.ok(w.control.ShareVPC(w.Context(), control.SharedVPC{Host: "acme-ml", Service: "acme-team", Region: "us-central1", Network: "lab-net", Subnetwork: "lab-subnet"}))
	c.GCP.Project, c.GCP.HostProject, c.GCP.Subnet, c.GCP.CIDR = "acme-team", "acme-ml", "lab-subnet", ""
	for _, name := range []string{"guest-home", "guest-own"} {
		w.ok(w.do(plan.Change{Action: plan.Create, Desired: new(w.desired(c, plan.Volume, name))}))
		w.says(w.actual(c, plan.Volume, name).Address, "10.255.24")
	}
	w.says(w.desired(c, plan.Peering, "guest-services").Name, "")
}

func TestDatasetsAreLookedUpAndNeverMade(t *testing.T) {
	w := newWorld(t)
	const disks = "/compute/v1/projects/acme-ml/zones/us-central1-a/disks"
	w.byHand("/storage/v1/b?project=elsewhere", `{"name": "corpus"}`)
	w.byHand(disks, `{"name": "plain"}`)
	w.byHand(disks, `{"name": "filling", "type": "zones/us-central1-a/diskTypes/hyperdisk-ml"}`)
	for volume, want := range map[[2]string]string{
		{schema.VolumeBucket, "corpus"}:       "",
		{schema.VolumeBucket, "typo"}:         "there is no bucket typo",
		{schema.VolumeLustre, "typo"}:         "has no Managed Lustre instance typo",
		{schema.VolumeHyperdiskML, "typo"}:    "has no disk typo",
		{schema.VolumeHyperdiskML, "plain"}:   "has the type pd-standard",
		{schema.VolumeHyperdiskML, "filling"}: "--access-mode READ_ONLY_MANY",
	} {
		name := map[string]string{schema.VolumeBucket: "gs://"}[volume[0]] + volume[1]
		r := w.desired(withVolumes(map[string]schema.Volume{"data": {Kind: volume[0], Existing: volume[1]}}), plan.Volume, name)
		if w.says(r.Busy, want); !r.Borrowed || r.Absent != (volume[1] == "typo") || r.Path != "volumes.data" {
			t.Errorf("%s: %+v", volume, r)
		}
	}
}

func TestHyperdiskMLIsAttachedToWorkersAndNeverDetached(t *testing.T) {
	w, c := newWorld(t), withVolumes(map[string]schema.Volume{})
	add := func(name string) {
		w.byHand("/compute/v1/projects/acme-ml/zones/us-central1-a/disks",
			`{"name": "`+name+`", "type": "zones/us-central1-a/diskTypes/hyperdisk-ml", "accessMode": "READ_ONLY_MANY"}`)
		c.Volumes[name] = schema.Volume{Kind: schema.VolumeHyperdiskML, Existing: name}
	}
	// An alias stands for a field, as in the planner.
	pending := func(machine string) (plan.Change, bool) {
		desired, actual := w.desired(c, plan.Machine, machine), w.actual(c, plan.Machine, machine)
		fields := slices.DeleteFunc(differences(desired, actual), func(f plan.Field) bool { return f.To != "" && actual.Aliases[f.Name] == f.To })
		return plan.Change{Action: plan.Update, Desired: &desired, Actual: &actual, Fields: fields}, len(fields) > 0
	}
	w.converge(c)
	add("first")
	change, _ := pending("lab-gpu-001")
	w.ok(w.do(change))

	add("second")
	late := w.desired(c, plan.Machine, "lab-gpu-001")
	late.Name = "lab-gpu-002"
	w.ok(w.do(plan.Change{Action: plan.Create, Desired: &late}))
	w.says(w.actual(c, plan.Machine, "lab-gpu-002").Aliases["disks.second"], readOnlyDisk)
	if w.desired(c, plan.Volume, "second").Created.IsZero() {
		t.Error("the disk's age is unknown")
	}

	c.Volumes = nil
	for _, machine := range []string{"lab-gpu-001", "lab-head"} {
		if change, differs := pending(machine); differs {
			t.Errorf("%s would change: %+v", machine, change.Fields)
		}
	}
	w.says(w.actual(c, plan.Machine, "lab-gpu-001").Aliases["disks.first"], readOnlyDisk)
	w.says(w.actual(c, plan.Machine, "lab-head").Aliases["disks.first"], "")
}

func TestLustresServersReachTheirClients(t *testing.T) {
	w, host := newWorld(t), withVolumes(map[string]schema.Volume{"fast": fast})
	w.converge(host)
	guest := joining("lab-net", nil)
	w.converge(guest)
	w.says(w.actual(guest, plan.Firewall, "guest-lustre").Name, "")
	guest.Volumes = map[string]schema.Volume{"lent": {Kind: schema.VolumeLustre, Existing: "lab-fast"}}
	w.converge(guest)
	for _, c := range []schema.Cluster{host, guest} {
		// A job may keep a volume mounted after its entry has gone.
		c.Volumes = nil
		rule := w.desired(c, plan.Firewall, c.Name+"-lustre")
		w.says(rule.Fields["from"]+" "+rule.Fields["allow"], "10.255.240.0/20 tcp:6988, tcp:988")
	}
}

func TestABucketMayHaveAVolumesName(t *testing.T) {
	w, c := newWorld(t), withVolumes(map[string]schema.Volume{"fast": fast, "copy": {Kind: schema.VolumeBucket, Existing: "lab-fast"}})
	paths := map[string]string{}
	for _, r := range w.wanted(c, w.observe(c)) {
		// The planner knows a resource by its kind and name alone.
		if other, twice := paths[r.Name]; r.Kind == plan.Volume && twice {
			t.Errorf("%s and %s are both %s", other, r.Path, r.Name)
		} else if r.Kind == plan.Volume {
			paths[r.Name] = r.Path
		}
	}
}

func TestAHyperdiskMLsAgeIsReadForTheTypesThatMind(t *testing.T) {
	w := newWorld(t)
	c := w.reservedLab("a4-highgpu-8g")
	w.byHand("/compute/v1/projects/acme-ml/zones/us-central1-b/disks",
		`{"name": "weights", "type": "zones/us-central1-b/diskTypes/hyperdisk-ml", "accessMode": "READ_ONLY_MANY"}`)
	c.Volumes = map[string]schema.Volume{"data": {Kind: schema.VolumeHyperdiskML, Existing: "weights"}}
	created := w.desired(c, plan.Volume, "weights").Created
	want := plan.DatedDisk{Project: "acme-ml", Zone: "us-central1-b", Name: "weights", Created: created}
	if got := w.observe(c).Facts.Disks; created.IsZero() || !slices.Equal(got, []plan.DatedDisk{want}) {
		t.Errorf("policy is told of %+v, want %+v", got, want)
	}
	if c.Pools = nil; len(w.observe(c).Facts.Disks) > 0 {
		t.Error("the age is read for types that take any")
	}
}

func TestASharedVPCWithoutServiceAccessIsRefusedBeforeAnythingIsMade(t *testing.T) {
	w := newWorld(t)
	c := joining("corp", map[string]schema.Volume{"home": {Kind: schema.VolumeFilestore, Tier: "BASIC_HDD", SizeGiB: 1024}})
	c.GCP.HostProject, c.GCP.Subnet, c.GCP.CIDR = "acme-host", "ml", ""
	shared := control.SharedVPC{Host: "acme-host", Service: c.GCP.Project, Region: "us-central1", Network: "corp", Subnetwork: "ml"}
	w.ok(w.control.ShareVPC(w.Context(), shared))
	w.says(w.desired(c, plan.Subnet, "ml").Aliases["refused"], "vpc-peerings connect --ranges corp-services --network corp --project acme-host")
	shared.ServiceAccess = true
	w.ok(w.control.ShareVPC(w.Context(), shared))
	w.says(w.desired(c, plan.Subnet, "ml").Aliases["refused"], "")
	w.ok(w.do(plan.Change{Action: plan.Create, Desired: new(w.desired(c, plan.Volume, "guest-home"))}))
}
