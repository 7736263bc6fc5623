//go:build linux

package link

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

const worker = "lab-gpu-001"

func TestAFaultOutlastsTheHeadsAgentAndNotItsMachine(t *testing.T) {
	r := newRig(t)
	c, faulty := r.worker(), Status{Fit: true, Boot: "x", Condition: wire.Condition{Fault: &wire.Fault{ID: "f", Reason: "bad"}}}
	restarted := func() *wire.Fault {
		r.restart(r.hub.config.StateDir)
		c.Close()
		return r.hub.Statuses()[worker].Condition.Fault
	}
	r.must(c.Report(t.Context(), faulty))
	if got := restarted(); got == nil || got.ID != "f" || r.hub.Statuses()[worker].Ready {
		t.Fatalf("got %+v", r.hub.Statuses())
	}
	r.must(r.hub.hear(identity{worker, "1"}, Status{Fit: true}))
	if got := restarted(); got != nil {
		t.Errorf("%+v came back", got)
	}
	r.must(r.hub.hear(identity{worker, "1"}, faulty))
	r.orders.Roster[0].InstanceID = "3"
	if got := restarted(); got != nil {
		t.Errorf("the replacement inherited %+v", got)
	}
}

func TestOnlyAMachineThatHasEnrolledFallsSilent(t *testing.T) {
	r := newRig(t)
	r.must(r.worker().Report(t.Context(), Status{Fit: true}))
	// silent says whether the worker is, before and after time has passed.
	silent := func() (before, after bool) {
		before = !r.hub.Statuses()[worker].Silent.IsZero()
		r.hub.mu.Lock()
		for _, s := range r.hub.seats {
			for _, at := range []*time.Time{&s.heard, &s.expected} {
				if !at.IsZero() {
					*at = at.Add(-2 * silence)
				}
			}
		}
		r.hub.mu.Unlock()
		statuses := r.hub.Statuses()
		return before, len(statuses) == 1 && statuses[worker].InstanceID == "1" && !statuses[worker].Ready && !statuses[worker].Silent.IsZero()
	}
	for _, when := range []string{"after a status", "with no status since the head started"} {
		if before, after := silent(); before || !after {
			t.Errorf("%s: silent %v, then %+v", when, before, r.hub.Statuses())
		}
		r.restart(r.hub.config.StateDir)
	}
}

func TestAResetAndAPardonReachOnlyTheirMachine(t *testing.T) {
	r := newRig(t)
	login := r.client("lab-login-001", "2", "127.0.0.12")
	before := r.next(login, "")
	r.orders.Roster[0].Close = wire.Closure{Order: 1, Reset: "f"}
	r.assign()
	r.hub.Pardon(map[string]string{worker: "g"})
	if a := r.next(r.worker(), ""); a.Reset != "f" || a.Pardon != "g" || r.next(login, "").Digest != before.Digest {
		t.Errorf("the worker got %q and %q, or the login node got news", a.Reset, a.Pardon)
	}
}
