package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// latency is what the benchmarks add to each call that a client makes.
const latency = 100 * time.Millisecond

// A cost is what a whole command took.
type cost struct {
	wall, processor time.Duration
	// peakMiB is the resident set of the largest of the command and its children.
	peakMiB float64
	calls   control.Counts
	runs    int
}

func (c cost) allCalls() int { return c.calls.Total().Reads + c.calls.Total().Writes }

// measure runs a command that must succeed.
func (w *world) measure(cmd *exec.Cmd) cost {
	w.Helper()
	var output lockedBuffer
	cmd.Stdout, cmd.Stderr = &output, &output
	// The garbage collector runs as it does for a user, whatever make has set.
	cmd.Env = append(cmd.Env, "GOGC=", "GOMEMLIMIT=")
	if w.control != nil {
		w.must(w.control.ResetCalls(w.Context()))
	}
	// On Linux a child's peak starts from its parent's, so that is brought down.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)

	began := time.Now()
	if err := cmd.Run(); err != nil {
		text := output.String()
		w.Fatalf("%v: %v\n%s", cmd.Args, err, text[max(len(text)-4000, 0):])
	}
	state := cmd.ProcessState
	c := cost{wall: time.Since(began), processor: state.UserTime() + state.SystemTime(), runs: 1}
	if c.peakMiB = float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024; runtime.GOOS == "darwin" {
		c.peakMiB /= 1024 // It counts in bytes.
	}
	if w.control != nil {
		counts, err := w.control.Calls(w.Context())
		w.must(err)
		c.calls = counts.Clients
	}
	return c
}

// typical runs muster five times. It returns the median run, with the most
// memory and calls of any.
func (w *world) typical(args ...string) cost {
	w.Helper()
	runs := make([]cost, 5)
	for i := range runs {
		runs[i] = w.measure(w.command(args...).Cmd)
	}
	slices.SortFunc(runs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	c := runs[len(runs)/2]
	for _, run := range runs {
		if c.peakMiB = max(c.peakMiB, run.peakMiB); run.allCalls() > c.allCalls() {
			c.calls = run.calls
		}
	}
	c.runs = len(runs)
	return c
}

// slowly adds latency to the calls that are made during work.
func (w *world) slowly(work func()) {
	w.Helper()
	w.must(w.control.Inject(w.Context(), control.Fault{Latency: latency}))
	work()
	w.must(w.control.ClearFaults(w.Context()))
}

// A table prints costs as benchmark results. Each takes too long to set up to be
// repeated as -benchtime says, so it states its own number of runs. A benchmark
// fails past a limit on calls or memory. Times depend on the computer, and are only reported.
type table map[string]cost

// row prints a cost, and compares it with the last of that name, which was a
// tenth of its size.
func (t table) row(b *testing.B, name string, c cost, more map[string]float64) {
	b.Helper()
	const maxGrowth = 12
	tenth, compared := t[name]
	t[name] = c
	b.Run(name, func(b *testing.B) {
		b.ReportMetric(float64(c.wall), "ns/op")
		b.ReportMetric(c.processor.Seconds(), "cpu-s")
		b.ReportMetric(c.peakMiB, "peak-MiB")
		b.ReportMetric(float64(c.runs), "runs")
		if c.calls != nil {
			b.ReportMetric(float64(c.allCalls()), "calls")
			b.ReportMetric(float64(c.calls["compute"].Reads), "compute-reads")
			b.ReportMetric(float64(c.calls["compute"].Writes), "compute-writes")
		}
		if compared {
			b.ReportMetric(c.wall.Seconds()/tenth.wall.Seconds(), "x-time-of-tenth")
			b.ReportMetric(c.peakMiB/tenth.peakMiB, "x-memory-of-tenth")
		}
		for unit, value := range more {
			b.ReportMetric(value, unit)
		}
	})
	if compared {
		atMost(b, name+": times the memory of a tenth of the size", c.peakMiB/tenth.peakMiB, maxGrowth)
	}
}

func atMost[N int | float64](b *testing.B, what string, got, limit N) {
	b.Helper()
	if got > limit {
		b.Errorf("%s: %v is above the limit of %v", what, got, limit)
	}
}
