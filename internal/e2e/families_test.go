package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/schema/plan"
)

// All six families are offered in this zone.
const familyZone = project + "/zones/us-central1-b"

// A gpuFamily has the figures of its blueprint in Cluster Toolkit 1.95, and none
// of muster's. Where a blueprint names no MTU, it is its module's default, 8896.
type gpuFamily struct {
	file, prefix, sizeVariable, machineType string
	size                                    int
	models                                  []string
	// nics has the type, stack, MTU and profile of each interface in turn.
	nics              []string
	networks, subnets int
	placement         string
}

func nics(n int, nic string) []string { return slices.Repeat([]string{nic}, n) }

var (
	boundOnly = []string{"reservation"}
	notOnList = []string{"reservation", "spot", "flex-start"}
	anyModel  = []string{"reservation", "spot", "flex-start", "on-demand"}

	gpuFamilies = []gpuFamily{
		{"a4xmax-bm", "a4x_max", "cluster_size", "a4x-maxgpu-4g-metal", 2, boundOnly,
			slices.Concat(nics(2, "IDPF IPV4_IPV6 4096"), nics(8, "MRDMA IPV6_ONLY 8896 us-central1-b-vpc-roce-metal")), 3, 3, "COLLOCATED 1x72"},
		{"a4xhigh", "a4x", "cluster_size", "a4x-highgpu-4g", 19, boundOnly,
			slices.Concat(nics(2, "GVNIC IPV4_ONLY 8896"), nics(4, "MRDMA IPV4_ONLY 8896 us-central1-b-vpc-roce")), 3, 6, "COLLOCATED 1x72"},
		{"a4high", "a4h", "cluster_size", "a4-highgpu-8g", 1, notOnList,
			slices.Concat(nics(2, "GVNIC IPV4_ONLY 8896"), nics(8, "MRDMA IPV4_ONLY 8896 us-central1-b-vpc-roce")), 3, 10, ""},
		{"a3ultra", "a3u", "cluster_size", "a3-ultragpu-8g", 1, notOnList,
			slices.Concat(nics(2, "GVNIC IPV4_ONLY 8896"), nics(8, "MRDMA IPV4_ONLY 8896 us-central1-b-vpc-roce")), 3, 10, ""},
		{"a3mega", "a3mega", "cluster_size", "a3-megagpu-8g", 1, anyModel,
			slices.Concat(nics(1, "GVNIC IPV4_ONLY 8244"), nics(8, "GVNIC IPV4_ONLY 8896")), 9, 9, ""},
		{"a3high", "a3", "static_cluster_size", "a3-highgpu-8g", 1, anyModel,
			slices.Concat(nics(1, "GVNIC IPV4_ONLY 8244"), nics(4, "GVNIC IPV4_ONLY 8896")), 5, 5, ""},
	}
)

// importFamily imports a deployment. A reserved one comes from Google's own two
// files where the samples are at hand, and any other from a file of ours.
func (w *world) importFamily(f gpuFamily, name, model string) {
	w.Helper()
	vars := map[string]string{
		"deployment_name": name, "project_id": "acme-ml", "region": "us-central1", "zone": "us-central1-b",
		f.prefix + "_" + f.sizeVariable: fmt.Sprint(f.size),
	}
	switch model {
	case "reservation":
		vars[f.prefix+"_reservation_name"] = name
	case "spot":
		vars[f.prefix+"_enable_spot_vm"] = "true"
	case "flex-start":
		vars[f.prefix+"_dws_flex_enabled"] = "true"
	}
	text := "vars:\n"
	for _, key := range slices.Sorted(maps.Keys(vars)) {
		text += fmt.Sprintf("  %s: %s\n", key, vars[key])
	}
	file := filepath.Join(w.TempDir(), "deployment.yaml")
	args := []string{"import", "toolkit", file}
	sample, err := filepath.Abs("../../../shared/samples/cluster-toolkit/" + f.file + "-slurm-")
	w.must(err)
	if published, err := os.ReadFile(sample + "deployment.yaml"); model == "reservation" && !errors.Is(err, fs.ErrNotExist) {
		w.must(err)
		text = regexp.MustCompile(`(?m)^ +\w+: +#`).ReplaceAllStringFunc(string(published), func(blank string) string {
			value, known := vars[strings.Trim(blank, " :#")]
			if !known {
				value = "filled"
			}
			return strings.TrimSuffix(blank, "#") + value + " #"
		})
		args = append(args, "--blueprint", sample+"blueprint.yaml")
	}
	w.must(os.WriteFile(file, []byte(text), 0o644))
	w.muster(0, args...)
}

type familyMachine struct {
	Name                string         `json:"name"`
	MachineType         string         `json:"machineType"`
	NetworkInterfaces   []familyNIC    `json:"networkInterfaces"`
	ResourcePolicies    []string       `json:"resourcePolicies,omitempty"`
	Scheduling          map[string]any `json:"scheduling"`
	ReservationAffinity map[string]any `json:"reservationAffinity,omitempty"`
	Disks               []any          `json:"disks"`
}

type familyNIC struct {
	Network       string `json:"network"`
	Subnetwork    string `json:"subnetwork"`
	NicType       string `json:"nicType"`
	StackType     string `json:"stackType"`
	AccessConfigs []any  `json:"accessConfigs,omitempty"`
}

func apiRoute(link string) string {
	_, path, _ := strings.Cut(link, "projects/")
	return "/compute/v1/projects/" + path
}

// matchesBlueprint checks a cluster's workers, as the cloud shows them.
func (w *world) matchesBlueprint(f gpuFamily, cluster, model string, workers []familyMachine) {
	w.Helper()
	if len(workers) != f.size {
		w.Fatalf("%s has %d machines of type %s, want %d", cluster, len(workers), f.machineType, f.size)
	}
	domains := map[string]int{}
	for _, m := range workers {
		var got []string
		networks, subnets := map[string]bool{}, map[string]bool{}
		for _, nic := range m.NetworkInterfaces {
			var network struct {
				MTU            int
				NetworkProfile string
			}
			w.api("GET", apiRoute(nic.Network), "", &network)
			got = append(got, strings.TrimSuffix(fmt.Sprint(nic.NicType, " ", nic.StackType, " ", network.MTU, " ", path.Base(network.NetworkProfile)), " ."))
			if networks[nic.Network], subnets[nic.Subnetwork] = true, true; len(nic.AccessConfigs) > 0 {
				w.Errorf("%s has an external address", m.Name)
			}
		}
		if diff := cmp.Diff(f.nics, got); diff != "" || len(networks) != f.networks || len(subnets) != f.subnets {
			w.Errorf("%s is in %d networks and %d subnets, want %d and %d; interfaces (-blueprint +got):\n%s", m.Name, len(networks), len(subnets), f.networks, f.subnets, diff)
		}
		placement := ""
		for _, link := range m.ResourcePolicies {
			var policy struct {
				GroupPlacementPolicy struct{ Collocation, GPUTopology string }
			}
			w.api("GET", apiRoute(link), "", &policy)
			placement += policy.GroupPlacementPolicy.Collocation + " " + policy.GroupPlacementPolicy.GPUTopology
			domains[link]++
		}
		want := map[string]string{"reservation": "RESERVATION_BOUND", "spot": "SPOT", "flex-start": "FLEX_START", "on-demand": "STANDARD"}[model]
		if got := m.Scheduling["provisioningModel"]; got != want || placement != f.placement {
			w.Errorf("%s is %v with the placement %q, want %s and %q", m.Name, got, placement, want, f.placement)
		}
	}
	if sizes := slices.Sorted(maps.Values(domains)); f.size == 19 && !slices.Equal(sizes, []int{1, 18}) {
		w.Errorf("%s has domains of %v machines, want 18 and 1", cluster, sizes)
	}
}

// refusesMismatches asks for copies of a worker that differ in one way each, and
// then for a true one, which shows that nothing else was wrong with them.
func (w *world) refusesMismatches(worker familyMachine) {
	w.Helper()
	family := "ubuntu-2404-lts-amd64"
	if strings.Contains(worker.MachineType, "a4x") {
		family = "ubuntu-2404-lts-arm64"
	}
	worker.Name, worker.Disks = "copy", []any{map[string]any{"boot": true, "autoDelete": true, "initializeParams": map[string]string{
		"sourceImage": "projects/ubuntu-os-cloud/global/images/family/" + family, "diskType": "zones/us-central1-b/diskTypes/hyperdisk-balanced",
	}}}
	insert := func(m familyMachine) (status int, reply string) {
		body, err := json.Marshal(m)
		w.must(err)
		resp, err := http.Post(w.url+familyZone+"/instances", "application/json", strings.NewReader(string(body)))
		w.must(err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		w.must(err)
		return resp.StatusCode, string(text)
	}
	short, swapped, unplaced := worker, worker, worker
	last := len(worker.NetworkInterfaces) - 1
	short.NetworkInterfaces, swapped.NetworkInterfaces, unplaced.ResourcePolicies = worker.NetworkInterfaces[:last], slices.Clone(worker.NetworkInterfaces), nil
	swapped.NetworkInterfaces[0], swapped.NetworkInterfaces[last] = worker.NetworkInterfaces[last], worker.NetworkInterfaces[0]
	mismatches := map[string]familyMachine{"an interface too few": short, "its first and last interfaces swapped": swapped}
	if len(worker.ResourcePolicies) > 0 {
		mismatches["no placement"] = unplaced
	}
	for what, m := range mismatches {
		if status, reply := insert(m); status != http.StatusBadRequest {
			w.Fatalf("a %s with %s got %d: %s", path.Base(m.MachineType), what, status, reply)
		}
	}
	if status, reply := insert(worker); status != http.StatusOK || strings.Contains(reply, `"error"`) {
		w.Fatalf("a true copy of a %s got %d: %s", path.Base(worker.MachineType), status, reply)
	}
	w.api("DELETE", familyZone+"/instances/copy", "")
}

// listed returns the names in a collection.
func (w *world) listed(route string) (names []string) {
	w.Helper()
	var list struct{ Items, Instances []struct{ Name string } }
	w.api("GET", route, "", &list)
	for _, item := range slices.Concat(list.Items, list.Instances) {
		names = append(names, path.Base(item.Name))
	}
	slices.Sort(names)
	return names
}

func TestFamilies(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	// The first import meets an empty directory.
	w.must(os.RemoveAll(filepath.Join(w.repo, "clusters")))
	ends := time.Now().Add(90 * 24 * time.Hour).Truncate(time.Hour)
	each := func(f func(family gpuFamily, cluster, model string)) {
		for _, family := range gpuFamilies {
			for _, model := range family.models {
				f(family, family.file+"-"+model, model)
			}
		}
	}
	var states, homes, queued []string
	each(func(f gpuFamily, cluster, model string) {
		switch model {
		case "reservation":
			w.must(w.control.AddReservation(t.Context(), control.Reservation{
				Project: "acme-ml", Zone: "us-central1-b", Name: cluster, MachineType: f.machineType, Count: 36, Dense: true, End: ends,
			}))
		case "flex-start":
			queued = append(queued, cluster)
		}
		w.importFamily(f, cluster, model)
		if states = append(states, cluster+"-state"); f.prefix != "a4x_max" {
			homes = append(homes, cluster+"-home")
		}
	})
	w.muster(0, "validate")
	w.converge()

	var list struct{ Items []familyMachine }
	w.api("GET", familyZone+"/instances", "", &list)
	each(func(f gpuFamily, cluster, model string) {
		workers := slices.DeleteFunc(slices.Clone(list.Items), func(m familyMachine) bool {
			return !strings.HasPrefix(m.Name, cluster+"-") || path.Base(m.MachineType) != f.machineType
		})
		if w.matchesBlueprint(f, cluster, model, workers); model == "reservation" {
			w.refusesMismatches(workers[len(workers)-1])
		}
	})

	var outlook render.Outlook
	w.must(json.Unmarshal([]byte(w.muster(0, "capacity", "--json")), &outlook))
	var expiring []string
	for _, e := range outlook.Expiries {
		if expiring = append(expiring, e.Cluster); time.Until(e.At).Round(24*time.Hour) != 7*24*time.Hour {
			t.Errorf("%s expires at %s, want in 7 days", e.Cluster, e.At)
		}
	}
	same := func(what string, want, got []string) {
		t.Helper()
		if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", what, diff)
		}
	}
	same("pools that expire", queued, expiring)
	if i := slices.IndexFunc(outlook.Reservations, func(r plan.Reservation) bool { return r.Name == "a4xhigh-reservation" }); i < 0 ||
		outlook.Reservations[i].InUse != 19 || !outlook.Reservations[i].Ends.Equal(ends) || len(outlook.Quotas) == 0 {
		t.Errorf("muster capacity lacks quotas, or 19 machines until %s: %+v", ends, outlook)
	}
	w.contains(w.muster(0, "topology", "a4xhigh-reservation"), "18/18", "a4xhigh-reservation-a4x-[001-018]", "1/1")

	w.muster(0, "terminate", "a4xhigh-reservation", "--yes")
	w.write("clusters/end.cue", `cluster: state: "terminated"`)
	w.converge()
	region := project + "/regions/us-central1"
	for _, route := range []string{
		familyZone + "/instances", familyZone + "/instanceGroupManagers", project + "/global/instanceTemplates",
		region + "/addresses", region + "/routers", region + "/resourcePolicies",
	} {
		same("left in "+route, nil, w.listed(route))
	}
	same("disks", states, w.listed(familyZone+"/disks"))
	const fileSystems = "/v1/projects/acme-ml/locations/-/instances"
	same("file systems", homes, slices.Concat(w.listed(fileSystems), w.listed("/lustre"+fileSystems)))
}
