//go:build linux

package node

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/agent/gpu"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/wire"
)

// A patient is a worker whose monitor judges for real, and reads no source.
type patient struct {
	*gpu.Monitor
	t          *testing.T
	dir        string
	health     *health
	assignment link.Assignment

	devices           int
	busy              error
	diagnoses, resets int
	// resetting is called in place of a reset.
	resetting func() error
}

func newPatient(t *testing.T, gpus string) *patient {
	p := &patient{t: t, dir: t.TempDir(), devices: 8, resetting: func() error { return nil }}
	p.declare(gpus)
	p.restart()
	return p
}

func (p *patient) declare(gpus string) {
	p.assignment.SlurmConf = "\nNodeName=a CPUs=4 RealMemory=100" + gpus + " State=CLOUD\n"
}

func (p *patient) restart() {
	p.Monitor = gpu.NewMonitor(gpu.Config{State: filepath.Join(p.dir, "gpu.json")})
	p.health = &health{
		node: "a", monitor: p, path: filepath.Join(p.dir, "health.json"), proven: filepath.Join(p.dir, "slurm.conf"),
		vacant: func(context.Context) error { return p.busy }, changed: func() {}, log: slog.New(slog.DiscardHandler),
		devices: func(_ context.Context, want int) (found []string, err error) {
			if p.devices != want {
				err = errors.New("the count is wrong")
			}
			return make([]string, p.devices), err
		},
	}
	p.health.load()
}

func (p *patient) Diagnose(ctx context.Context) error {
	p.diagnoses++
	return p.Monitor.Diagnose(ctx)
}

func (p *patient) Reset(context.Context) error {
	p.resets++
	err := p.resetting()
	if err == nil {
		p.Forget(p.Condition().Fault.ID)
	}
	return err
}

// pass starts slurmd if it may, and reports whether that has run.
func (p *patient) pass(ctx context.Context, sound bool) bool {
	p.health.configure(&p.assignment)
	if err := p.health.converge(ctx, &p.assignment, sound); isHarmless(err) && sound {
		if err := os.WriteFile(p.health.proven, nil, 0o600); err != nil {
			p.t.Fatal(err)
		}
	}
	return p.health.joined()
}

// expect makes a pass, and compares the outcome and the counts of what has been run.
func (p *patient) expect(joined bool, fault string, diagnoses, resets int) wire.Condition {
	p.t.Helper()
	got, condition, reason := p.pass(p.t.Context(), true), p.health.condition(), ""
	if condition.Fault != nil {
		reason = condition.Fault.Reason
	}
	if got != joined || reason != fault || p.diagnoses != diagnoses || p.resets != resets {
		p.t.Fatalf("joined %v with fault %q, %d diagnoses and %d resets; want %v, %q, %d and %d", got, reason, p.diagnoses, p.resets, joined, fault, diagnoses, resets)
	}
	return condition
}

const eightGPUs = " Gres=gpu:h100:8"

func TestChecksRunOnceABootAndUnknownGPUsPassThem(t *testing.T) {
	p := newPatient(t, eightGPUs)
	if p.pass(t.Context(), false); !p.health.condition().Checked.IsZero() {
		t.Fatal("it was checked without its mounts")
	}
	first := p.expect(true, "", 1, 0)
	p.restart()
	if again := p.expect(true, "", 1, 0); first.Unknown == "" || first.Checked.IsZero() || !again.Checked.Equal(first.Checked) {
		t.Errorf("got %+v, then %+v", first, again)
	}
	// The last agent may have failed to save its chart.
	if err := os.Remove(p.health.path); err != nil {
		t.Fatal(err)
	}
	if p.restart(); p.expect(true, "", 1, 0).Checked.IsZero() {
		t.Error("an upgrade left it unchecked")
	}

	p = newPatient(t, "")
	if p.devices = 0; p.expect(true, "", 0, 0).Checked.IsZero() {
		t.Error("a machine without GPUs is unchecked")
	}
}

func TestAWrongCountIsAFaultUnlessTheCatalogueIsWrong(t *testing.T) {
	p := newPatient(t, eightGPUs)
	p.devices = 4
	if fault := p.expect(false, "the count is wrong", 0, 0).Fault; fault.Action != wire.ActionReboot {
		t.Errorf("got %+v", fault)
	}
	p.declare(" Gres=gpu:h100:2")
	if p.expect(false, "the count is wrong", 0, 0); p.Condition().Fault != nil {
		t.Error("too many GPUs raised a new fault")
	}
	p.declare(" Gres=gpu:h100:4")
	p.expect(true, "", 1, 0)

	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t, eightGPUs)
		p.devices = 0
		p.expect(false, "", 0, 0)
		time.Sleep(driverPatience)
		p.expect(false, "the count is wrong", 0, 0)
	})
}

func TestAFaultStandsUntilAnEmptyNodeHasBeenChecked(t *testing.T) {
	for _, verb := range []string{"reset", "pardon"} {
		p := newPatient(t, eightGPUs)
		p.expect(true, "", 1, 0)
		p.Raise(wire.ActionReset, "bad")
		id, resets := p.Condition().Fault.ID, 0
		p.assignment.Reset, p.assignment.Pardon = "another", "another"
		p.expect(true, "bad", 1, 0)
		if p.busy = errors.New("a job is running"); verb == "reset" {
			p.assignment.Reset, resets = id, 1
		} else {
			p.assignment.Pardon = id
		}
		p.expect(true, "bad", 1, 0)
		p.restart()
		p.expect(true, "bad", 1, 0)
		p.busy = nil
		p.expect(true, "", 2, resets)
		p.Raise(wire.ActionReset, "worse")
		p.expect(true, "worse", 2, resets)
	}
}

func TestAResetIsTriedOnce(t *testing.T) {
	for _, want := range []string{"in use", "the agent stopped"} {
		p := newPatient(t, eightGPUs)
		p.expect(true, "", 1, 0)
		p.Raise(wire.ActionReset, "bad")
		ctx, stop := context.WithCancel(t.Context())
		p.assignment.Reset, p.resetting = p.Condition().Fault.ID, func() error {
			if want != "in use" {
				stop()
			}
			return errors.New("in use")
		}
		err := p.health.tend(ctx, &p.assignment, true)
		stop()
		p.restart()
		if fault := p.expect(true, "bad", 1, 1).Fault; err != nil || !strings.Contains(fault.ResetFailed, want) {
			t.Errorf("got %+v and %v, want %q", fault, err, want)
		}
	}
}

func TestAFaultThatIsOnlyReportedKeepsNoNodeFromOpening(t *testing.T) {
	p := newPatient(t, eightGPUs)
	p.Raise(wire.ActionReboot, "bad")
	p.expect(false, "bad", 0, 0)
	p.assignment.Health.ReportOnly = true
	p.assignment.Pardon = p.expect(true, "bad", 0, 0).Fault.ID
	p.expect(true, "", 0, 0)
}
