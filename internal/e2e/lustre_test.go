package e2e

import "testing"

func TestAKeptLustreKeepsItsServiceAccessAndBothGoOnRequest(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	const (
		lustre  = `cluster: volumes: fast: {kind: "lustre", mountPath: "/lustre", sizeGiB: `
		weights = `cluster: volumes: weights: {kind: "hyperdisk-ml", existing: "weights", mountPath: "/weights"}`
	)
	count := func(route string) int {
		var list struct{ Items []any }
		w.api("GET", route, "", &list)
		return len(list.Items)
	}
	attached := func(machine string) int {
		var instance struct{ Disks []struct{ Mode string } }
		w.api("GET", zone+"/instances/"+machine, "", &instance)
		n := 0
		for _, disk := range instance.Disks {
			if disk.Mode == "READ_ONLY" {
				n++
			}
		}
		return n
	}
	w.api("POST", zone+"/disks", `{"name": "weights", "type": "zones/us-central1-a/diskTypes/hyperdisk-ml", "accessMode": "READ_ONLY_MANY"}`)
	w.lab(1, lustre+"18000}")
	w.converge()

	before := w.census()
	w.lab(2, lustre+"36000}", weights)
	w.converge()
	w.lab(2, lustre+"18000}")
	w.contains(w.muster(3, "plan"), "would replace volume lab-fast")
	w.lab(2)
	w.converge()
	if after := w.census(); after["instance/lab-gpu-001"] != before["instance/lab-gpu-001"] || attached("lab-gpu-001")+attached("lab-gpu-002") != 2 {
		t.Errorf("a worker was replaced, or lacks its disk: %v", after)
	}
	w.contains(w.muster(0, "volumes"), "lustre 500", "36000 GiB", "kept")

	w.muster(0, "terminate", "lab", "--yes")
	if count(project+"/global/addresses") != 1 {
		t.Fatal("the kept volume has lost its service access")
	}
	w.muster(3, "volumes", "delete", "lab-fast", "--yes")
	w.muster(0, "volumes", "unprotect", "lab-fast", "--yes")
	w.muster(0, "volumes", "delete", "lab-fast", "--yes")
	w.muster(0, "delete", "lab", "--yes", "--discard")
	if left := count(project+"/global/addresses") + count(project+"/global/networks"); left != 0 {
		t.Errorf("%d ranges and networks are left", left)
	}
}
