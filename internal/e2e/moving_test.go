package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/wire"
)

const movingDeployment = `vars:
  deployment_name: old
  project_id: acme-ml
  region: us-central1
  zone: us-central1-a
  slurm_cluster_name: old
  a3_reservation_name: h100
  a3_static_cluster_size: 4
`

// toolkitMachine makes a machine as someone other than muster would.
func (w *world) toolkitMachine(name, machineType, more string) {
	w.Helper()
	w.api("POST", zone+"/instances", fmt.Sprintf(`{"name": %q, "machineType": "zones/us-central1-a/machineTypes/%s", %s
		"labels": {"ghpc_deployment": "old"},
		"networkInterfaces": [{"subnetwork": "regions/us-central1/subnetworks/old-sub-0", "nicType": "GVNIC"}],
		"disks": [{"boot": true, "autoDelete": true, "initializeParams": {
			"sourceImage": "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
			"diskType": "zones/us-central1-a/diskTypes/pd-ssd"}}]}`, name, machineType, more))
}

// standInForToolkit fills a reservation of four with a cluster that has its own
// network and /home, and returns that one's export.
func (w *world) standInForToolkit() string {
	w.Helper()
	const filestores = "/v1/projects/acme-ml/locations/us-central1-a/instances"
	w.must(w.control.AddReservation(w.Context(), control.Reservation{Project: "acme-ml", Zone: "us-central1-a", Name: "h100", MachineType: "a3-highgpu-8g", Count: 4}))
	w.api("POST", project+"/global/networks", `{"name": "old-net-0", "autoCreateSubnetworks": false, "mtu": 8244}`)
	w.api("POST", project+"/regions/us-central1/subnetworks",
		`{"name": "old-sub-0", "network": "global/networks/old-net-0", "ipCidrRange": "172.16.0.0/20", "privateIpGoogleAccess": true}`)
	w.api("POST", project+"/regions/us-central1/routers", `{"name": "old-net-0-router", "network": "global/networks/old-net-0",
		"nats": [{"name": "nat", "natIpAllocateOption": "AUTO_ONLY", "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES"}]}`)
	w.api("POST", filestores+"?instanceId=old-1f2e3d4c", `{"tier": "BASIC_SSD", "fileShares": [{"name": "nfsshare", "capacityGb": "2560"}],
		"networks": [{"network": "old-net-0", "modes": ["MODE_IPV4"], "reservedIpRange": "192.168.0.0/29"}]}`)
	w.toolkitMachine("old-controller", "c2-standard-8", "")
	w.toolkitMachine("old-login-001", "c2-standard-4", "")
	for i := range 4 {
		w.toolkitMachine(fmt.Sprint("old-a3nodeset-", i), "a3-highgpu-8g", `"scheduling": {"onHostMaintenance": "TERMINATE"}, "reservationAffinity": {
			"consumeReservationType": "SPECIFIC_RESERVATION", "key": "compute.googleapis.com/reservation-name", "values": ["h100"]},`)
	}
	var home struct {
		Networks []struct{ IPAddresses []string }
	}
	w.api("GET", filestores+"/old-1f2e3d4c", "", &home)
	return home.Networks[0].IPAddresses[0] + ":/nfsshare"
}

func TestATeamMovesOverFromToolkitInBatches(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	export := w.standInForToolkit()
	theirs := w.census()
	w.must(os.WriteFile(filepath.Join(w.repo, "old.yaml"), []byte(movingDeployment), 0o644))

	// Under the deployment's own name, the two login nodes would collide.
	w.contains(w.muster(0, "import", "toolkit", "old.yaml"), "would have the machine old-login-001")
	w.contains(w.muster(3, "plan"), "machine old-login-001 exists", "name-taken")
	w.contains(w.muster(3, "import", "toolkit", "old.yaml"), "never overwritten")
	w.must(os.RemoveAll(filepath.Join(w.repo, "clusters/old")))

	w.must(os.Mkdir(filepath.Join(w.repo, "clusters/empty"), 0o755))
	w.contains(w.muster(3, "import", "toolkit", "old.yaml", "--name", "empty", "--json"), "never overwritten", `"notCarried": []`)
	w.must(os.Remove(filepath.Join(w.repo, "clusters/empty")))

	// Toolkit's /home is taken just as the file's comment says.
	w.muster(0, "import", "toolkit", "old.yaml", "--name", "new")
	file := filepath.Join(w.repo, "clusters/new/cluster.cue")
	text, err := os.ReadFile(file)
	w.must(err)
	advice := regexp.MustCompile(`(?s)// write (\{.*?\})\s+// and add (gcp: network: ".*?")\.\s+home: \{.*?\}`)
	m := advice.FindStringSubmatch(string(text))
	if m == nil {
		t.Fatalf("no comment says how to mount Toolkit's /home:\n%s", text)
	}
	edited := strings.Replace(string(text), m[0], "home: "+strings.Replace(m[1], "INSTANCE", "old-1f2e3d4c", 1), 1) + "cluster: " + m[2] + "\n"
	w.must(os.WriteFile(file, []byte(edited), 0o644))
	w.contains(w.muster(3, "plan"), "h100", "[reservation]")
	w.muster(0, "scale", "new", "a3", "0")
	w.converge()

	var ours map[string]string
	for batch := range 2 {
		for _, i := range []int{3 - 2*batch, 2 - 2*batch} {
			name := fmt.Sprint("old-a3nodeset-", i)
			w.deleteMachine(name)
			delete(theirs, "instance/"+name)
			delete(theirs, "disk/"+name)
		}
		size := 2 + 2*batch
		w.muster(0, "scale", "new", "a3", fmt.Sprint(size))
		w.converge()
		w.undisturbed(theirs)
		if ours != nil {
			w.undisturbed(ours)
		}
		ours = w.census()
		maps.DeleteFunc(ours, func(name, _ string) bool { return theirs[name] != "" })
		if pool := w.status("new").Pools[0]; pool.Ready != size {
			t.Fatalf("after batch %d, %d machines are ready, want %d", batch+1, pool.Ready, size)
		}
		w.contains(w.muster(0, "capacity"), "4/4", []string{"new/a3 2, others 2", "new/a3 4"}[batch])
	}
	mounted := ""
	for name := range ours {
		if bucket, isMailbox := strings.CutPrefix(name, "bucket/"); isMailbox {
			var orders wire.Orders
			w.api("GET", "/storage/v1/b/"+bucket+"/o/orders.json?alt=media", "", &orders)
			mounted = orders.Mounts["/home"].Source
		} else if strings.HasPrefix(name, "filestore/") {
			t.Errorf("%s was made, beside Toolkit's", name)
		}
	}
	if mounted != export {
		t.Errorf("the machines are told to mount %q at /home, want %s", mounted, export)
	}

	// A stranger with a worker's name is reported too.
	w.toolkitMachine("new-a3-005", "c2-standard-4", "")
	w.muster(0, "scale", "new", "a3", "5")
	found := w.command("plan")
	_ = found.Run()
	w.contains(found.stdout.String(), "such as new-a3-005", "name-taken")
	w.deleteMachine("new-a3-005")

	w.muster(0, "terminate", "new", "--yes")
	w.undisturbed(theirs)
}
