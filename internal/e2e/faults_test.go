package e2e

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestWhatCannotBeReadIsNotTakenForAbsent(t *testing.T) {
	w, _ := running(t, 2, homeVolume)
	for _, fault := range []control.Fault{
		{UnreachableZone: "us-central1-a"},
		{Path: "aggregated/instances", Status: 403},
		{Path: "aggregated/disks", Status: 403},
		{Path: "/locations/-/instances", Status: 403},
		{Path: "orders.json", Status: 403},
	} {
		w.must(w.control.Inject(t.Context(), fault))
		if c := w.plan(1).Clusters[0]; len(c.Changes) > 0 || c.Error == "" {
			t.Errorf("with fault %+v the plan is %+v", fault, c)
		}
		w.writesNothing(func() { w.muster(1, "apply", "--yes") })
		w.must(w.control.ClearFaults(t.Context()))
	}
	w.must(w.control.Inject(t.Context(), control.Fault{UnreachableZone: "europe-west4-a"}))
	w.planIs(0)
}

func TestAPartialGrantIsShownAndCompletedLater(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.must(w.control.SetStock(t.Context(), "us-central1-a", "g2-standard-24", 5))
	w.lab(16)
	w.eventually("five machines are ready", func() bool {
		w.muster(2, "apply", "--yes", "--timeout", "2s")
		return w.status("lab").Pools[0].Ready == 5
	})
	w.contains(w.muster(0, "status"), "lab: Degraded", "5/16", "ZONE_RESOURCE_POOL_EXHAUSTED")
	granted := w.census()
	w.must(w.control.SetStock(t.Context(), "us-central1-a", "g2-standard-24", -1))
	w.converge()
	w.undisturbed(granted)
	if status := w.status("lab"); status.Phase != plan.PhaseRunning || len(status.Problems) > 0 {
		t.Errorf("status is %+v", status)
	}
}

func TestApplyRidesOutPassingFaults(t *testing.T) {
	for name, fault := range map[string]control.Fault{
		"throttled polls":   {Path: "/operations/", Status: 403, Reason: "rateLimitExceeded", Times: 12},
		"unreadable polls":  {Path: "/operations/", Status: 403, Times: 30},
		"lost replies":      {Writes: true, LoseReply: true, Skip: 2, Times: 4},
		"failed operations": {Path: "bulkInsert", OperationError: "INTERNAL_ERROR", Times: 1},
		"a lagging list":    {HideNewMachines: true, Times: 8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := bucketWorld(t)
			w.must(w.control.Inject(t.Context(), fault))
			w.converge()
			w.hasExactlyLab()
		})
	}
}

func TestARefusalEndsTheApplyAndItsFixApplies(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.lab(2, `cluster: pools: gpu: image: "projects/acme-ml/global/images/absent"`)
	w.contains(w.muster(1, "apply", "--yes"), "error: lab: create machine lab-gpu-", "images/absent")
	w.lab(2, `cluster: pools: gpu: capacity: {model: "reservation", reservation: "absent"}`)
	w.contains(w.muster(3, "apply", "--yes"), "no reservation absent in us-central1-a")
	w.lab(2)
	w.converge()
}

func TestAnImageFamilyStaysPinned(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	publish := func(name string) {
		w.must(w.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: name, Family: "nodes"}))
	}
	publish("first")
	w.lab(1, `cluster: pools: gpu: image: "projects/acme-ml/global/images/family/nodes"`)
	w.converge()
	publish("second")
	w.lab(2, `cluster: pools: gpu: image: "https://www.googleapis.com/compute/v1/projects/acme-ml/global/images/family/nodes"`)
	w.converge()
	var disk struct{ SourceImage string }
	w.api("GET", zone+"/disks/lab-gpu-002", "", &disk)
	if !strings.HasSuffix(disk.SourceImage, "/first") {
		t.Errorf("the new machine runs %s", disk.SourceImage)
	}
	w.lab(2, `cluster: pools: gpu: image: "projects/acme-ml/global/images/first"`)
	before := w.census()
	w.converge()
	w.undisturbed(before)
}

func TestEveryWayToAskForMachinesConverges(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	var pools []string
	for name, pool := range map[string]string{
		"spot":     `machineType: "a3-highgpu-1g", capacity: model: "spot", confidential: true`,
		"flex":     `machineType: "a3-ultragpu-8g", capacity: model: "flex-start"`,
		"dense":    `machineType: "a4-highgpu-8g", capacity: {model: "reservation", reservation: "block"}`,
		"reserved": `machineType: "a3-megagpu-8g", capacity: {model: "reservation", reservation: "plain"}, minCpuPlatform: "Intel Sapphire Rapids"`,
		"tenant":   `machineType: "n2-standard-8", soleTenant: true, bootDisk: {type: "pd-ssd", sizeGiB: 250}`,
	} {
		pools = append(pools, fmt.Sprintf("cluster: pools: %s: {size: 2, %s}", name, pool))
	}
	w.write("clusters/lab/cluster.cue", pools...)
	reserve := []string{"sandbox", "reservation", "--project", "acme-ml", "--zone", "us-central1-a", "--count", "2", "--machine-type"}
	w.muster(0, append(reserve, "a4-highgpu-8g", "block", "--dense")...)
	w.muster(0, append(reserve, "a3-megagpu-8g", "plain")...)
	w.converge()
	for pool, want := range map[string]string{"spot": "SPOT", "flex": "FLEX_START", "dense": "RESERVATION_BOUND", "reserved": "STANDARD"} {
		var machine struct {
			Scheduling      struct{ ProvisioningModel string }
			ServiceAccounts []any
		}
		w.api("GET", zone+"/instances/lab-"+pool+"-002", "", &machine)
		if machine.Scheduling.ProvisioningModel != want || len(machine.ServiceAccounts) > 0 {
			t.Errorf("pool %s has %+v, want model %s and no account", pool, machine, want)
		}
	}
}

func TestEveryExampleClusterConverges(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.must(os.RemoveAll(filepath.Join(w.repo, "clusters")))
	w.must(os.CopyFS(filepath.Join(w.repo, "clusters"), os.DirFS("../../clusters")))
	reserved := map[string]control.Reservation{}
	// The plan is refused until its reservations exist.
	for _, c := range w.plan(3).Clusters {
		for _, change := range c.Changes {
			fields := map[string]string{}
			for _, f := range change.Fields {
				fields[f.Name] = f.To
			}
			if name := fields["capacity.reservation"]; name != "" {
				reserved[name] = control.Reservation{
					Project: "my-project", Zone: path.Base(change.Location), Name: name,
					MachineType: fields["machineType"], Count: reserved[name].Count + 1, Dense: true,
				}
			}
		}
	}
	for _, reservation := range reserved {
		w.must(w.control.AddReservation(t.Context(), reservation))
	}
	w.converge()
}
