package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/forgetest"
)

// BenchmarkWebhookToComment times a push to a pull request, from its webhook to
// its comment, over 1,000 hollow machines with the store in a bucket.
func BenchmarkWebhookToComment(b *testing.B) {
	const limit = 2 * time.Second
	w := newTeam(b, forgetest.GitHub)
	w.api("POST", "/storage/v1/b?project=acme-ml", `{"name": "records", "versioning": {"enabled": true}}`)
	w.write("clusters/store.cue", `fleet: store: "gs://records"`)
	w.lab(1000, homeVolume, zonalHome)
	first := w.push("main")
	d := w.serve("--interval", "1h")
	w.applied(first, forge.Success)
	w.lab(1001, homeVolume)
	w.push("grow")
	number, size := w.forge.Open("grow", "main", "Grow"), 1001
	var slowest time.Duration
	for b.Loop() {
		b.StopTimer()
		size++
		w.lab(size, homeVolume)
		head := w.push("grow")
		event := string(w.forge.Event(number))
		b.StartTimer()
		began := time.Now()
		d.deliver("pull_request", event, hookSecret)
		w.promptly("the comment is up to date", func() bool {
			comments := w.forge.Comments(number)
			return len(comments) == 1 && strings.Contains(comments[0].Body, head[:7])
		})
		slowest = max(slowest, time.Since(began))
		w.contains(w.forge.Comments(number)[0].Body, fmt.Sprint(size))
	}
	b.ReportMetric(slowest.Seconds(), "slowest-s")
	if mean := b.Elapsed() / time.Duration(b.N); mean > limit {
		b.Errorf("a comment took %s; the limit is %s", mean, limit)
	}
}

// BenchmarkLiveHeap runs once, whatever -benchtime says.
func BenchmarkLiveHeap(b *testing.B) {
	if b.N == 1 {
		heapRun = staysFlat(b, 2000)
	}
	heapRun.report(b)
	// A run this long has samples enough to hold the floor itself.
	if heapRun.lateMiB > heapRun.earlyMiB+1 {
		b.Errorf("the live heap grew from %.1f to %.1f MiB", heapRun.earlyMiB, heapRun.lateMiB)
	}
}

var heapRun heapFigures

func TestTheLiveHeapStaysFlat(t *testing.T) {
	t.Parallel()
	t.Logf("%+v", staysFlat(t, 60))
}

type heapFigures struct{ passes, commits, earlyMiB, lateMiB float64 }

func (f heapFigures) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(f.passes, "passes")
	b.ReportMetric(f.commits, "commits")
	b.ReportMetric(f.earlyMiB, "early-MiB")
	b.ReportMetric(f.lateMiB, "late-MiB")
}

// staysFlat gives serve a new commit as soon as it has read the last, each with
// another time limit. It compares live heap, goroutines and open files in the
// second and the last fifth of the run. A pass in flight adds to all three, so
// the figures are each fifth's least, and growth counts only when the last fifth
// never comes down to the second's most. A short run that seems to grow goes on,
// since a leak lasts and a coincidence does not.
func staysFlat(t testing.TB, passes float64) (f heapFigures) {
	w := hollowWorld(t, "--instant")
	commit := func() string {
		f.commits++
		w.lab(16, fmt.Sprintf(`cluster: partitions: train: {pools: ["gpu"], default: true, maxTime: "%.0fm"}`, f.commits))
		return w.commit()
	}
	commit()
	d := w.daemon("--repo", w.repo, "--state-dir", t.TempDir(), "--interval", "25ms")
	w.eventually("the cluster is built", func() bool { return d.metric(`muster_cluster_state{cluster="lab",state="converged"}`) == 1 })

	slack := map[string]float64{"go_gc_heap_live_bytes": 2 << 20, "go_goroutines": 12, "process_open_fds": 12}
	samples := map[string][]float64{}
	grows := func(series string) bool {
		values := samples[series]
		fifth := len(values) / 5
		return slices.Min(values[4*fifth:]) > slices.Max(values[fifth:2*fifth])+slack[series]
	}
	inDoubt := func() bool {
		return f.commits < 20 || f.commits < 100 && slices.ContainsFunc(slices.Collect(maps.Keys(slack)), grows)
	}
	for start := d.metric(passesMade); f.passes < passes || inDoubt(); f.passes = d.metric(passesMade) - start {
		head := commit()
		w.promptly("the commit is read", func() bool { return strings.Contains(d.stderr.String(), head) })
		for series := range slack {
			samples[series] = append(samples[series], d.metric(series))
		}
	}
	for series, values := range samples {
		fifth := len(values) / 5
		early, late := slices.Min(values[fifth:2*fifth]), slices.Min(values[4*fifth:])
		if grows(series) {
			t.Errorf("%s grew from %.0f to %.0f", series, early, late)
		}
		if series == "go_gc_heap_live_bytes" {
			f.earlyMiB, f.lateMiB = early/(1<<20), late/(1<<20)
		}
	}
	if f.earlyMiB <= 0 {
		t.Error("the live heap was not measured")
	}
	return f
}
