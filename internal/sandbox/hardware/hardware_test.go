package hardware

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

var (
	booted = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	busy   = Load{Held: true, Percent: UsualPercent}
)

func boot(id string, defects ...control.Defect) (*Board, []string) {
	return Boot(machine.Spec{ID: id, Name: "lab-gpu-001", GPUs: 8, Accelerator: "nvidia-h200-141gb", Defects: defects}, booted)
}

func inspect(t *testing.T, text []byte) gpu.Inspection {
	t.Helper()
	found, err := gpu.Inspect(bytes.NewReader(text))
	if err != nil {
		t.Fatalf("%v:\n%s", err, text)
	}
	return found
}

func TestReadingsFollowTheLoad(t *testing.T) {
	b, _ := boot("1")
	loads := map[int]Load{1: busy, 2: {Held: true}}
	first, second := b.Read(loads, booted.Add(10*time.Second)), b.Read(loads, booted.Add(20*time.Second))
	if first[1].Sample == second[1].Sample || second[0].Joules <= first[0].Joules || second[1].Joules < 5*second[0].Joules {
		t.Errorf("the readings went from %+v to %+v", first[:2], second[:2])
	}
	found := inspect(t, b.Scrape(second))
	if len(found.GPUs) != 8 || found.Action != "none" {
		t.Fatalf("the agent reads %+v", found)
	}
	for i, g := range found.GPUs {
		memory, _ := g.MemoryPercent()
		signs := []bool{g.Values[gpu.Utilization] > 80, memory > 50, g.Values[gpu.Temperature] > 60, g.Values[gpu.Power] > 400}
		if want := i == 1; !cmp.Equal(signs, []bool{want, want, want, want}) {
			t.Errorf("GPU %d reads %+v", i, second[i])
		}
	}

	b.Damage(control.Defect{Kind: control.FrozenTelemetry})
	if diff := cmp.Diff(second, b.Read(nil, booted.Add(time.Hour))); diff != "" {
		t.Errorf("frozen readings moved:\n%s", diff)
	}
	again, _ := boot("1")
	other, _ := boot("2")
	if again.GPUs()[3].UUID != first[3].UUID || other.GPUs()[3].UUID == first[3].UUID || first[2].UUID == first[3].UUID {
		t.Error("a UUID should follow the machine and the index, and nothing else")
	}
}

func TestTheAgentReadsEachXid(t *testing.T) {
	for code := 1; code < 200; code++ {
		b, messages := boot("1", control.Defect{Kind: control.Xid, Code: code, GPU: 5})
		events := inspect(t, []byte(strings.Join(messages, "\n")+"\n")).Xids
		if len(events) != 1 || events[0].Code != code || events[0].Bus != b.GPUs()[5].Address() {
			t.Errorf("%q gives %+v", messages, events)
		}
		if left := len(inspect(t, b.Scrape(b.GPUs())).GPUs); (left == 7) != (code == 79) {
			t.Errorf("after Xid %d, %d GPUs are left", code, left)
		}
	}
}

func TestAResetMendsOnlyWhatDoesNotPersist(t *testing.T) {
	b, _ := boot("1", control.Defect{Kind: control.Xid, Code: 119, GPU: 1}, control.Defect{Kind: control.Xid, Code: 95, GPU: 2, Persist: true})
	if _, err := b.Reset(map[int]Load{7: {Held: true}}); err == nil || !b.GPUs()[1].Failing {
		t.Errorf("a GPU in use was reset: %v", err)
	}
	messages, err := b.Reset(nil)
	if text := strings.Join(messages, "\n"); err != nil || !strings.Contains(text, "): 95, ") || strings.Contains(text, "): 119, ") {
		t.Errorf("the reset gave %v, and logged %q", err, messages)
	}
	if gpus := b.GPUs(); gpus[1].Failing || gpus[1].Xid != 119 || !gpus[2].Failing {
		t.Errorf("after the reset: %+v", gpus[1:3])
	}
	b.Damage(control.Defect{Kind: control.MissingGPU})
	if _, err := b.Reset(nil); err == nil {
		t.Error("a lost GPU was reset")
	}
}

func TestASlowLinkShowsOnlyBetweenMachines(t *testing.T) {
	sound, _ := boot("1")
	slow, _ := boot("2", control.Defect{Kind: control.SlowLink})
	for want, boards := range map[float64][]*Board{329: {sound, sound}, 32.9: {sound, slow}, 360: {slow}} {
		var out strings.Builder
		run := Collective{Hosts: make([]string, 16), Least: 1 << 10, Most: 8 << 30, Factor: 2, Bandwidth: Bandwidth(boards)}
		if err := run.Print(&out); err != nil {
			t.Fatal(err)
		}
		_, last, _ := strings.Cut(out.String(), "  8589934592 ")
		cells := strings.Fields(last)
		algorithm, _ := strconv.ParseFloat(cells[5], 64)
		bus, _ := strconv.ParseFloat(cells[6], 64)
		if math.Abs(bus/want-1) > 0.01 || math.Abs(algorithm*15/16-bus) > 0.02 {
			t.Errorf("the last row should show %v GB/s:\n%s", want, &out)
		}
	}
}
