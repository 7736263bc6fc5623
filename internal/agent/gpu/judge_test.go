package gpu

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// series returns one line of a scrape, for the GPU in a slot that has an index.
func series(name string, slot, index int, value any) string {
	return fmt.Sprintf("DCGM_FI_DEV_%s{gpu=\"%d\",UUID=\"GPU-%d\",pci_bus_id=\"00000000:A%d:00.0\"} %v\n", name, index, slot, slot, value)
}

// busy returns the scrape of some working GPUs at a tick.
func busy(gpus, tick int) string {
	var text string
	for i := range gpus {
		text += series("GPU_UTIL", i, i, 98) + series("POWER_USAGE", i, i, 650) + series("TOTAL_ENERGY_CONSUMPTION", i, i, 1e6+tick)
	}
	return text
}

func xidOn(slot, code int) string {
	return fmt.Sprintf("NVRM: Xid (PCI:0000:a%d:00): %d, pid=7, name=python, text", slot, code)
}

// A bench is the judge of an eight-GPU machine, with a clock.
type bench struct {
	judge
	now  time.Time
	tick int
}

func newBench() *bench {
	return &bench{judge: judge{wanted: 8}, now: time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC)}
}

// serve judges a scrape ten seconds after the last.
func (b *bench) serve(text string) wire.Condition {
	b.now, b.tick = b.now.Add(10*time.Second), b.tick+1
	s := newScrape()
	_, _ = eachLine(strings.NewReader(text), 1<<20, func(line []byte) { s.take(line) })
	b.sampled(b.now, s.sample())
	return b.condition(b.now)
}

// work serves eight working GPUs, and more.
func (b *bench) work(more string) wire.Condition { return b.serve(busy(8, b.tick) + more) }

func (b *bench) log(text string) wire.Condition {
	b.kernel(b.now, text)
	return b.condition(b.now)
}

func wantFault(t *testing.T, got wire.Condition, action wire.Action, gpu, reason string) {
	t.Helper()
	if f := got.Fault; f == nil || f.Action != action || f.GPU != gpu || !strings.Contains(f.Reason, reason) || f.ID == "" {
		t.Fatalf("got the fault %+v, want %s of %q for %q", f, action, gpu, reason)
	}
}

func wantNoFault(t *testing.T, got wire.Condition, unknown string) {
	t.Helper()
	if got.Fault != nil || !strings.Contains(got.Unknown, unknown) || unknown == "" && got.Unknown != "" {
		t.Fatalf("got the fault %+v and unknown %q, want none and %q", got.Fault, got.Unknown, unknown)
	}
}

func TestOldEventIsNotReadAsCurrent(t *testing.T) {
	b := newBench()
	for range 100 {
		got := b.work(series("XID_ERRORS", 2, 2, 31))
		if wantNoFault(t, got, ""); len(got.Events) != 1 || got.Events[0].Xid != 31 || got.Events[0].GPU != "GPU-2" {
			t.Fatalf("events: %+v", got.Events)
		}
	}
	lingering := series("XID_ERRORS", 2, 2, 119) + series("ECC_DBE_VOL_TOTAL", 2, 2, 1)
	wantFault(t, b.work(lingering), "reset", "GPU-2", "Xid 119 on GPU 2")
	b.Findings = nil
	for range 50 {
		wantNoFault(t, b.work(lingering), "")
		wantNoFault(t, b.work(""), "")
	}
	// The gauge hides a repeat, and the kernel's log does not.
	wantFault(t, b.log(xidOn(2, 119)), "reset", "GPU-2", "Xid 119")
}

func TestGaugeThatFollowsTheKernelsLineIsNoSecondFault(t *testing.T) {
	b := newBench()
	b.work("")
	b.log(xidOn(3, 119))
	b.Findings = nil
	wantNoFault(t, b.work(series("XID_ERRORS", 3, 3, 119)), "")
	wantFault(t, b.work(series("XID_ERRORS", 4, 4, 119)), "reset", "GPU-4", "Xid 119")
}

func TestStaleTelemetryIsUnknownAndNeverAFault(t *testing.T) {
	b := newBench()
	for range 12 {
		wantNoFault(t, b.serve(busy(8, 0)), "")
	}
	for range 100 {
		wantNoFault(t, b.serve(busy(8, 0)), "frozen")
	}
	if b.current(b.now) != nil {
		t.Error("frozen readings are served")
	}
	wantNoFault(t, b.work(""), "")
	b.failed(errors.New("connection refused"))
	wantNoFault(t, b.condition(b.now.Add(time.Minute)), "")
	b.now = b.now.Add(time.Hour)
	if wantNoFault(t, b.condition(b.now), "stale: connection refused"); b.current(b.now) != nil {
		t.Error("stale readings are served")
	}
	wantFault(t, b.log(xidOn(1, 79)), "reboot", "GPU-1", "fallen off the bus")
}

func TestIdleGPUWithNoEnergyCounterIsNotFrozen(t *testing.T) {
	b := newBench()
	b.wanted = 1
	for range 100 {
		wantNoFault(t, b.serve(series("GPU_UTIL", 0, 0, 0)+series("POWER_USAGE", 0, 0, 41)), "")
	}
}

func TestFalseHealthyStillDrains(t *testing.T) {
	healthy := `gpu_health{gpu="6",UUID="GPU-6"} 1` + "\n"
	wantFault(t, newBench().work(healthy+series("XID_ERRORS", 6, 6, 120)), "reset", "GPU-6", "Xid 120 on GPU 6")

	b := newBench()
	b.work("")
	wantNoFault(t, b.serve(busy(7, 1)), "7 of its 8")
	wantFault(t, b.serve(busy(7, 2)), "reboot", "GPU-7", "GPU 7: it is missing, and the machine has 7 of its 8 GPUs")

	b = newBench()
	b.serve(busy(7, 1))
	wantFault(t, b.serve(busy(7, 2)), "reboot", "", "7 of its 8")
}

func TestScrapeThatIsCutShortShowsNoMissingGPU(t *testing.T) {
	b := newBench()
	for tick := range 5 {
		wantNoFault(t, b.serve(busy(7, tick)+`DCGM_FI_DEV_GPU_UTIL{gpu="7",UU`), "7 of its 8")
	}
}

func TestAbsentIsNotConfusedWithZero(t *testing.T) {
	for _, blank := range []string{"2147483632", "2147483634", "140737488355328", "140737488355331", "9223372036854775794", "9.223372036854776e+18", "NaN", "+Inf", "-1"} {
		var text string
		for _, f := range fields {
			for i := range 8 {
				if name, ok := strings.CutPrefix(f.names[0], "DEV_"); ok {
					text += series(name, i, i, blank)
				}
			}
		}
		b := newBench()
		b.work(series("XID_ERRORS", 0, 0, 0))
		for range 3 {
			got := b.serve(text)
			if wantNoFault(t, got, "no reading of GPU 0"); len(got.Events) > 0 || len(b.latest[7].Values) > 0 {
				t.Fatalf("%s gives %v and %v", blank, got.Events, b.latest[7].Values)
			}
		}
		wantNoFault(t, b.work(""), "")
		if xid, ok := b.latest[0].Values[LastXid]; ok {
			t.Errorf("an absent series reads %v", xid)
		}
	}
}

func TestFaultKeepsItsIdentity(t *testing.T) {
	reversed := func(more string) (text string) {
		for slot := range 8 {
			text += series("GPU_UTIL", slot, 7-slot, 0)
		}
		return text + more
	}
	b := newBench()
	first := b.work(series("XID_ERRORS", 5, 5, 48))
	wantFault(t, first, "reset", "GPU-5", "on GPU 5")
	second := b.serve(reversed(series("XID_ERRORS", 5, 2, 48)))
	wantFault(t, second, "reset", "GPU-5", "on GPU 2")
	third := b.log(xidOn(1, 79))
	wantFault(t, third, "reboot", "GPU-1", "on GPU 6")
	if len(second.Events) != 1 || third.Fault.ID != first.Fault.ID || !third.Fault.Since.Equal(first.Fault.Since) {
		t.Errorf("%+v became %+v, with the events %+v", first.Fault, third.Fault, second.Events)
	}

	b.Findings = nil
	unattributed := b.log(xidOn(9, 79))
	if wantFault(t, unattributed, "reboot", "", "the GPU at 0000:a9:00"); unattributed.Fault.ID == first.Fault.ID {
		t.Error("a new fault has the old one's ID")
	}
	const uuid = "GPU-00000000-1111-2222-3333-444444444444"
	wantFault(t, b.log("NVRM: GPU at PCI:0000:a9:00: "+uuid), "reboot", uuid, "Xid 79")
}

func TestTeamOverridesTheTable(t *testing.T) {
	b := newBench()
	b.configure(map[string]wire.Action{"13": "replace", "63": "none", "154": "reboot"}, 8)
	wantNoFault(t, b.work(series("ROW_REMAP_PENDING", 0, 0, 1)), "")
	wantNoFault(t, b.log(xidOn(0, 63)), "")
	wantNoFault(t, b.log("NVRM: Xid (PCI:0000:a0:00): 154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)"), "")
	wantFault(t, b.log(xidOn(0, 13)), "replace", "GPU-0", "Xid 13")
	b.configure(nil, 8)
	wantNoFault(t, b.condition(b.now), "")
}

func TestFloodOfApplicationXidsHidesNothing(t *testing.T) {
	b := newBench()
	b.log(xidOn(0, 119))
	for i := range 5000 {
		b.now = b.now.Add(time.Second)
		b.log(xidOn(i%8, 13))
	}
	got := b.condition(b.now)
	if wantFault(t, got, "reset", "", "Xid 119"); len(got.Events) != keptEvents || got.Events[0].Xid != 119 {
		t.Errorf("events: %+v", got.Events)
	}
}

func TestCachedScrapeDoesNotFailAReset(t *testing.T) {
	b := newBench()
	pending := series("ROW_REMAP_PENDING", 0, 0, 1)
	b.work(pending)
	b.Findings, b.Reset = nil, b.now
	for range 5 {
		wantNoFault(t, b.work(pending), "")
	}
	wantFault(t, b.work(pending), "reset", "GPU-0", "waits to be remapped")
}

func TestDocsListTheTable(t *testing.T) {
	const (
		path   = "../../../docs/gpu-health.md"
		marker = "<!-- The rest is generated from internal/agent/gpu/xids.csv: make docs -->\n"
	)
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), marker)
	want := prose + marker + "\n| Xid | Action | Meaning |\n| --- | --- | --- |\n"
	for code := range 1000 {
		if row, ok := xids[code]; ok {
			want += "| " + strconv.Itoa(code) + " | " + string(row.action) + " | " + row.meaning + " |\n"
		}
	}
	if os.Getenv("UPDATE_DOCS") != "" {
		err = os.WriteFile(path, []byte(want), 0o644)
	} else if string(page) != want {
		err = errors.New("docs/gpu-health.md is stale; run make docs")
	}
	if err != nil {
		t.Error(err)
	}
}
