package e2e

import (
	"runtime"
	"syscall"
	"testing"
)

// zonalHome lifts the Basic tiers' limit on clients.
const zonalHome = `cluster: volumes: home: {tier: "ZONAL", sizeGiB: 1024}`

// BenchmarkNoChangePlan plans 1,000 hollow machines that need no change, as a
// whole command, with the store in a bucket and a Filestore volume.
func BenchmarkNoChangePlan(b *testing.B) {
	const maxCalls, maxMiB = 30, 100
	w := hollowWorld(b, "--instant")
	w.api("POST", "/storage/v1/b?project=acme-ml", `{"name": "records", "versioning": {"enabled": true}}`)
	w.write("clusters/store.cue", `fleet: store: "gs://records"`)
	w.lab(1000, homeVolume, zonalHome)
	w.converge()
	w.must(w.control.ResetCalls(b.Context()))
	var peakMiB float64
	for b.Loop() {
		p := w.start(w.command("plan", "--detailed-exitcode"))
		w.finish(p, 0)
		// This is the largest of muster and its children. macOS counts in bytes.
		kib := float64(p.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		if runtime.GOOS == "darwin" {
			kib /= 1024
		}
		peakMiB = max(peakMiB, kib/1024)
	}
	counts, err := w.control.Calls(b.Context())
	w.must(err)
	total := counts.Clients.Total()
	calls := float64(total.Reads+total.Writes) / float64(b.N)
	b.ReportMetric(calls, "calls/op")
	b.ReportMetric(peakMiB, "peak-MiB")
	if calls > maxCalls || peakMiB > maxMiB {
		b.Errorf("a plan took %.0f calls and %.0f MiB; the limits are %d and %d", calls, peakMiB, maxCalls, maxMiB)
	}
}
