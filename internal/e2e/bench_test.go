package e2e

import (
	"fmt"
	"testing"
)

// zonalHome lifts the Basic tiers' limit on clients.
const zonalHome = `cluster: volumes: home: {tier: "ZONAL", sizeGiB: 1024}`

// bySize runs a benchmark at each size in turn, with one table for them all.
func bySize(b *testing.B, sizes []int, run func(b *testing.B, size int, t table)) {
	t := table{}
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) { run(b, size, t) })
	}
}

// fleetOf describes so many clusters, each with a pool of 100 machines and a volume.
func (w *world) fleetOf(clusters int) {
	w.Helper()
	for i := range clusters {
		w.write(fmt.Sprintf("clusters/lab%d/cluster.cue", i), `cluster: pools: gpu: {machineType: "g2-standard-24", size: 100}`,
			`cluster: partitions: train: {pools: ["gpu"], default: true, maxTime: "72h"}`, homeVolume)
	}
}

func (w *world) storeInBucket() {
	w.Helper()
	w.api("POST", "/storage/v1/b?project=acme-ml", `{"name": "records", "versioning": {"enabled": true}}`)
	w.write("clusters/store.cue", `fleet: store: "gs://records"`)
}

// BenchmarkValidate validates a committed repo of so many clusters.
func BenchmarkValidate(b *testing.B) {
	bySize(b, []int{1, 10, 100, 1000}, func(b *testing.B, size int, t table) {
		w := &world{TB: b, repo: b.TempDir(), env: []string{"MUSTER_SANDBOX="}}
		w.write("clusters/fleet.cue", `fleet: name: "test"`, `cluster: gcp: {project: "acme-ml", zone: "us-central1-a"}`)
		w.fleetOf(size)
		w.commit()
		w.contains(w.muster(0, "validate"), fmt.Sprintf("Valid: %d cluster", size))
		t.row(b, "validate", w.typical("validate"), nil)
	})
}

// BenchmarkNoChangePlan plans a cluster of so many hollow machines that need no
// change, with the store in a bucket and a Filestore volume.
func BenchmarkNoChangePlan(b *testing.B) {
	bySize(b, []int{100, 1000}, func(b *testing.B, size int, t table) {
		w := hollowWorld(b, "--instant")
		w.storeInBucket()
		w.lab(size, homeVolume, zonalHome)
		w.converge()
		w.slowly(func() {
			c := w.typical("plan", "--detailed-exitcode")
			t.row(b, "plan", c, nil)
			atMost(b, "calls", c.allCalls(), 30)
			atMost(b, "MiB", c.peakMiB, 100)
		})
	})
}

// BenchmarkIdleFleet plans so many clusters of one project that need no change,
// and then takes a turn of the loop over them. The store is in a bucket.
func BenchmarkIdleFleet(b *testing.B) {
	bySize(b, []int{10, 100}, func(b *testing.B, size int, t table) {
		w := hollowWorld(b, "--instant")
		w.storeInBucket()
		w.fleetOf(size)
		w.commit()
		w.muster(0, "apply", "--yes", "--timeout", "10m")
		w.muster(0, "reconcile") // The first turn marks the clusters as a loop's.
		w.slowly(func() {
			// No plan can be quicker than one listing of the machines, 500 to a page.
			const perCluster, perPage = 102, 500
			floor := float64((size*perCluster+perPage-1)/perPage) * latency.Seconds()
			planned := w.typical("plan", "--detailed-exitcode")
			t.row(b, "plan", planned, map[string]float64{"x-floor": planned.wall.Seconds() / floor})
			atMost(b, "MiB", planned.peakMiB, 400)

			idle := w.typical("reconcile")
			t.row(b, "pass", idle, nil)
			atMost(b, "Compute reads", idle.calls["compute"].Reads, 75)
			atMost(b, "Compute writes", idle.calls["compute"].Writes, 0)
		})
	})
}
