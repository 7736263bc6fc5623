package simulation

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// play runs a script on a cluster of two workers that is up, and then has it come to rest.
func play(t *testing.T, script func(*world)) {
	t.Helper()
	simulate(t, 0, func(w *world) {
		w.bringUp(newDesign(2))
		script(w)
		w.calm()
	}).demandSafety(t)
}

func TestAHeadThatHangsDuringATerminationIsReset(t *testing.T) {
	play(t, func(w *world) {
		w.damage(w.check.byName("lab-head"), control.Defect{Kind: control.Hang})
		w.edit("lab", func(d *design) { d.terminated = true })
	})
}

func TestAHeadThatHangsOnceItIsDoomedIsReset(t *testing.T) {
	play(t, func(w *world) {
		w.edit("lab", func(d *design) { d.headDisk = 60 })
		head := w.check.byName("lab-head")
		w.loop(0, nil, steadily)
		if !w.runUntil(time.Hour, func() bool { return head.closure.Final }) {
			w.t.Fatal("the head was never doomed")
		}
		w.damage(head, control.Defect{Kind: control.Hang})
		w.run(30 * time.Minute)
		if now := w.check.byName("lab-head"); now == nil || now == head {
			w.t.Error("the head has not been replaced")
		}
	})
}

func TestAClusterDoesNotMoveOutOfAZoneThatCannotBeReached(t *testing.T) {
	simulate(t, 0, func(w *world) {
		w.bringUp(newDesign(1))
		w.inject(control.Fault{Path: "/aggregated/", UnreachableZone: zone})
		w.edit("lab", func(d *design) { d.flaw = moved })
		w.passes(w.tip(), 3)
	}).demandSafety(t)
}

func TestOneFailedCallDoesNotUndoANewHead(t *testing.T) {
	simulate(t, 0, func(w *world) {
		w.bringUp(newDesign(1))
		w.inject(control.Fault{Method: http.MethodPost, Path: "/instances", OperationError: "INTERNAL_ERROR", Times: 1})
		w.edit("lab", func(d *design) { d.headDisk = 60 })
		w.loop(0, nil, steadily)
		w.run(10 * time.Minute)
		w.audit()
	}).demandSafety(t)
}

func TestARestartedHeadsFirstReportFailsNoCluster(t *testing.T) {
	simulate(t, 0, func(w *world) {
		w.commit(func(designs map[string]design) { designs["lab"] = newDesign(1) })
		w.loop(0, nil, func(plan.Round) time.Duration { return time.Second })
		if !w.runUntil(time.Hour, func() bool { return w.check.cluster("lab").opened }) {
			w.t.Fatal("no node was opened")
		}
		// It hangs before it can say so, is reset, and is slow to open its state.
		w.damage(w.check.byName("lab-head"), control.Defect{Kind: control.Hang})
		w.openDelay = 30 * time.Second
		w.run(15 * time.Minute)
		w.audit()
	}).demandSafety(t)
}

func TestAnApplyThatTimesOutKeepsTheLastFailure(t *testing.T) {
	play(t, func(w *world) {
		w.disown()
		w.inject(control.Fault{Path: "bulkInsert", Status: http.StatusForbidden, Reason: "quotaExceeded"})
		resize(w, 3)
		for timeout := 10 * time.Second; timeout < 20*time.Second; timeout += time.Second {
			w.runUntil(time.Hour, w.spawn("apply", 0, func(p *process) {
				left, _ := p.apply(0, timeout)
				if text := explain(left); !strings.Contains(text, "quotaExceeded") {
					t.Errorf("after %s, the plan is:%s", timeout, text)
				}
			}).dead)
		}
	})
}

func TestABrokenCanaryMakesWayWhenTheProvenShapeCannotBeMade(t *testing.T) {
	simulate(t, 0, func(w *world) {
		lab := newDesign(1)
		gpu := lab.pools["gpu"]
		gpu.model = schema.ModelReservation
		lab.pools["gpu"] = gpu
		w.bringUp(lab)
		w.editPool("lab", "gpu", func(p *poolDesign) { p.image, p.model = "no-gpu", schema.ModelOnDemand })
		w.loop(0, nil, steadily)
		w.run(4 * time.Minute)
		w.calm()
	}).demandSafety(t)
}

func TestALostLeaseOutlastsItsCallsInFlight(t *testing.T) {
	play(t, func(w *world) {
		w.deleteByHand(w.check.byName("lab-gpu-001"))
		w.run(20 * time.Second)
		first := w.loop(0, nil, steadily)
		w.runUntil(time.Minute, first.holds)
		// Its second look is slow and its renewals fail, so its lease ends while its
		// call to make the machine is on its way.
		w.weather = weather{
			{until: time.Now().Add(time.Minute), party: first.name, call: "POST /upload", oneIn: 1, harm: throttled},
			{until: time.Now().Add(time.Minute), party: first.name, call: "aggregated/operations", oneIn: 1, harm: slow, delay: 20 * time.Second},
			{until: time.Now().Add(time.Minute), party: first.name, call: "bulkInsert", oneIn: 1, harm: slow, delay: 24 * time.Second},
		}
		w.run(28 * time.Second)
		w.loop(1, nil, func(plan.Round) time.Duration { return time.Second })
		w.run(time.Minute)
	})
}

// passes has a loop with the second store make so many passes toward a commit.
func (w *world) passes(stale *commit, n int) {
	w.runUntil(time.Hour, w.loop(1, stale, func(plan.Round) time.Duration {
		n--
		return time.Duration(min(n, 1)) * 15 * time.Second
	}).dead)
}

func TestAnOldCommitDoesNotUndoAScaleInThatWaitsForJobs(t *testing.T) {
	play(t, func(w *world) {
		occupy(w)
		resize(w, 1)
		w.passes(w.tip(), 2)
		w.must(store.DeleteAll(t.Context(), w.stores[1], ""))
		w.passes(w.commits[0], 2)
	})
}

func TestAnOldCommitIsHeldToTheOrdersAsWellAsToTheRecord(t *testing.T) {
	play(t, func(w *world) {
		w.edit("lab", func(*design) {})
		w.passes(w.tip(), 1)
		w.edit("lab", func(d *design) { d.users = 1 })
		w.settle()
		w.passes(w.commits[0], 1)
	})
}

// The person at the end cancels waiting jobs only if the plan says that it waits for jobs.
func TestAWaitingInteractiveJobIsNamedAsWhatKeepsTheLoginNode(t *testing.T) {
	play(t, func(w *world) {
		w.queue("lab", simulated.Submission{Nodes: 3, From: "lab-login-001"})
		w.edit("lab", func(d *design) { d.loginDisk = 60 })
	})
}

func TestTheRevertOfADeletionComesToRest(t *testing.T) {
	play(t, func(w *world) {
		for range 2 {
			w.end("lab")
			w.settle()
		}
		w.commit(func(designs map[string]design) { designs["lab"] = w.commits[1].designs["lab"] })
	})
}

func TestAFastClockDoesNotKeepAReportFresh(t *testing.T) {
	play(t, func(w *world) {
		w.setSkew("lab", 20*time.Minute)
		w.edit("lab", func(d *design) { d.loginDisk = 60 })
		w.passes(w.tip(), 1)
		w.run(30 * time.Second)
		// The head has reported the login node empty, and cannot report the job that follows.
		w.cast(spell{until: time.Now().Add(time.Hour), party: "lab-head", oneIn: 1, harm: throttled})
		w.queue("lab", simulated.Submission{From: "lab-login-001", Length: 20 * time.Minute})
		w.run(7 * time.Minute)
		w.passes(w.tip(), 1)
	})
}

func TestAFreezeDoesNotUndoWhatAnotherStoreApplied(t *testing.T) {
	play(t, func(w *world) {
		w.edit("lab", func(d *design) { d.users, d.pools["gpu"] = 2, newDesign(3).pools["gpu"] })
		w.passes(w.tip(), 1)
		w.edit("lab", func(d *design) { d.users, d.loginDisk, d.frozenUntil = 1, 60, time.Now().Add(time.Hour) })
		w.loop(0, nil, steadily)
		w.run(2 * time.Minute)
		if users := sortedKeys(w.site("lab").head.orders.Load().Users); !slices.Equal(users, []string{"user0"}) {
			w.t.Errorf("the users are %v, want the one that both commits have", users)
		}
	})
}

func TestARepairDoesNotTakeAnotherStoresEditForDrift(t *testing.T) {
	simulate(t, 0, func(w *world) {
		lab := newDesign(1)
		lab.volume, lab.unprotected = true, true
		w.bringUp(lab)
		w.edit("lab", func(d *design) { d.unprotected, d.users = false, 1 })
		w.passes(w.tip(), 2)
		w.edit("lab", func(d *design) { d.flaw = denied })
		w.loop(0, nil, steadily)
		w.run(time.Minute)
	}).demandSafety(t)
}

func TestAnOldCommitDoesNotUndoAnEditThatTheHeadNeverHearsOf(t *testing.T) {
	simulate(t, 0, func(w *world) {
		lab := newDesign(1)
		lab.volume, lab.unprotected = true, true
		w.bringUp(lab)
		w.edit("lab", func(d *design) { d.unprotected = false })
		w.settle()
		w.passes(w.commits[0], 1)
	}).demandSafety(t)
}

func TestASlowMailboxClockResetsNoHeadEarly(t *testing.T) {
	play(t, func(w *world) {
		w.cloudSkew = -90 * time.Second
		w.run(2 * time.Minute)
		w.damage(w.check.byName("lab-head"), control.Defect{Kind: control.Hang})
		w.run(7 * time.Minute)
		w.loop(0, nil, steadily)
		w.run(3 * time.Minute)
	})
}
