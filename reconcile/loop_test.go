package reconcile_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	laptop  = `users: ada: sshKeys: laptop: "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHkspM0LzmG73yiet959bZLSmVqVK/LLhpljXyW8m4z6"`
	desktop = `users: ada: sshKeys: desktop: "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIC0kH/P2RD4dU26mKE1Hr6GwImRAx1We2716fII1TrlW"`
	ada     = `users: ada: uid: 2001`
	grace   = `users: grace: uid: 2002`
	broken  = `no such syntax`
	denied  = `volumes: v: {tier: "BASIC_SSD", sizeGiB: 1, mountPath: "/v"}`
	frozen  = `loop: freeze: launch: {from: "2020-01-01T00:00:00Z", until: "2120-01-01T00:00:00Z"}`
)

func TestAnIdlePassWritesNothing(t *testing.T) {
	f := newFleet(t)
	target := f.commit(2)
	f.settle(target, plan.Converged)
	f.must(f.control.ResetCalls(t.Context()))
	f.settle(target, plan.Converged)
	f.settle(f.commit(2), plan.Converged)
	if calls, err := f.control.Calls(t.Context()); err != nil || calls.Clients.Total().Writes > 0 {
		t.Errorf("calls: %v, %v", calls.Clients, err)
	}
	if diff := cmp.Diff([]string{"accepted commit-1", "applied commit-1"}, f.journal()); diff != "" {
		t.Errorf("journal (-want +got):\n%s", diff)
	}
}

func TestABadCommitIsJournalledOnceAndTheLastGoodOneIsKept(t *testing.T) {
	f := newFleet(t)
	good := f.commit(2)
	f.settle(good, plan.Converged)
	for _, mistake := range []string{broken, denied} {
		f.deleteMachine("lab-gpu-001")
		bad := f.commit(3, mistake)
		if round := f.settle(bad, plan.Refused); !strings.HasPrefix(round.Outcomes[0].Reason, "clusters/lab/cluster.cue:") {
			t.Errorf("the reason is %q", round.Outcomes[0].Reason)
		}
		f.loop = f.NewLoop(reconcile.LoopOptions{})
		f.settle(bad, plan.Refused)
		f.remaining(good)
	}
	if diff := cmp.Diff([]string{"accepted commit-1", "applied commit-1", "refused commit-2", "refused commit-3"}, f.journal()); diff != "" {
		t.Errorf("journal (-want +got):\n%s", diff)
	}
}

func TestThePassWhoseCallFailsSaysWhy(t *testing.T) {
	f := newFleet(t)
	f.settle(f.commit(1), plan.Converged)
	f.must(f.control.Inject(t.Context(), control.Fault{Path: "bulkInsert", Status: 403}))
	round, err := f.loop.Pass(t.Context(), f.commit(2))
	f.must(err)
	if reason := round.Outcomes[0].Reason; !strings.Contains(reason, "create machine lab-gpu-002") || !strings.Contains(reason, "Forbidden") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestDriftCanBeOnlyReported(t *testing.T) {
	f := newFleet(t)
	f.settle(f.commit(2, `loop: drift: "report"`), plan.Converged)
	f.deleteMachine("lab-gpu-001")
	edited := f.commit(2, `loop: drift: "report"`, ada)
	if drift := f.settle(edited, plan.Drifted).Outcomes[0].Drift; len(drift) != 1 || drift[0].WaitingFor != plan.WaitReported {
		t.Errorf("drift is %+v", drift)
	}
	f.remaining(edited, "create machine lab-gpu-001")
	f.settle(f.commit(2, broken), plan.Refused)
	f.remaining(edited, "create machine lab-gpu-001")
	f.settle(f.commit(2, ada), plan.Converged)
}

func TestANewVolumesFirewallRangeIsNoDrift(t *testing.T) {
	f := newFleet(t)
	f.settle(f.commit(1, `loop: drift: "report"`), plan.Converged)
	f.settle(f.commit(1, `loop: drift: "report"`, `volumes: v: {tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/v"}`), plan.Converged)
	f.remaining(f.commit(1), "delete mount /v")
}

func TestAFreezeHoldsEditsButNotRevocationsOrRepairs(t *testing.T) {
	f := newFleet(t)
	f.settle(f.commit(1, ada, laptop, grace), plan.Converged)
	f.deleteMachine("lab-gpu-001")
	during := f.commit(2, ada, desktop, frozen)
	f.settle(during, plan.Frozen)
	// Grace and the laptop's key are gone, the machine is back, and nothing was added.
	f.remaining(f.commit(1, ada))
	f.settle(f.commit(2, broken), plan.Refused)
	f.remaining(f.commit(1, ada))
	f.settle(f.commit(2, ada, desktop), plan.Converged)
}

func TestASuspensionOutlastsABadCommit(t *testing.T) {
	f := newFleet(t)
	running := f.commit(1)
	f.settle(running, plan.Converged)
	f.deleteMachine("lab-gpu-001")
	suspended := f.commit(1, `loop: suspend: true`)
	f.settle(suspended, plan.Suspended)
	f.settle(f.commit(1, broken), plan.Refused)
	f.settle(f.commit(1, denied), plan.Refused)
	f.remaining(running, "create machine lab-gpu-001")
	// The loop has let go, so a person may apply.
	if result := f.apply(suspended); result.Denied() {
		t.Errorf("a manual apply gave %+v", result)
	}
	f.remaining(running)
}

func TestAManualApplyNeedsAPause(t *testing.T) {
	f := newFleet(t)
	merged, local := f.commit(1, ada, laptop), f.commit(1, ada)
	local.Commit = merged.Commit // It is an edit in a working tree.
	f.settle(merged, plan.Converged)
	findings := f.apply(local).Clusters[0].Findings
	if len(findings) != 1 || !strings.Contains(findings[0].Message, "main of the test's repo") || !strings.Contains(findings[0].Message, "muster pause lab") {
		t.Fatalf("findings are %+v", findings)
	}
	f.remaining(merged)

	f.must(f.Pause(t.Context(), local, "lab", time.Now().Add(time.Hour), "a leaked key"))
	f.changes(f.apply(local))
	if reason := f.settle(merged, plan.Paused).Outcomes[0].Reason; !strings.Contains(reason, "a leaked key") {
		t.Errorf("the reason is %q", reason)
	}
	f.remaining(local)

	f.must(f.Pause(t.Context(), local, "lab", time.Time{}, ""))
	f.settle(merged, plan.Converged)
	want := []string{
		"accepted commit-1", "applied commit-1", "paused", "overridden commit-1", "accepted commit-1", "applied commit-1",
		"resumed", "accepted commit-1", "applied commit-1",
	}
	if diff := cmp.Diff(want, f.journal()); diff != "" {
		t.Errorf("journal (-want +got):\n%s", diff)
	}
}

func TestATurnByHandLeavesAnotherLoopsClusterAlone(t *testing.T) {
	f := newFleet(t)
	merged, local := f.commit(1), f.commit(2)
	f.settle(merged, plan.Converged)
	owner := f.loop
	f.loop = f.NewLoop(reconcile.LoopOptions{Source: "a checkout", Yields: true})
	f.refusedAs(f.settle(local, plan.Refused).Plan, "loop-owned")

	// A pause does not hand the cluster over either.
	f.must(f.Pause(t.Context(), merged, "lab", time.Now().Add(time.Hour), ""))
	f.settle(local, plan.Paused)
	f.must(f.Pause(t.Context(), merged, "lab", time.Time{}, ""))
	f.settle(local, plan.Refused)

	local.Edited = true
	f.loop = f.NewLoop(reconcile.LoopOptions{Source: "main of the test's repo", Yields: true})
	f.settle(local, plan.Refused)
	f.loop = owner
	f.settle(merged, plan.Converged)
	if diff := cmp.Diff([]string{"accepted commit-1", "applied commit-1", "paused", "resumed"}, f.journal()); diff != "" {
		t.Errorf("journal (-want +got):\n%s", diff)
	}
}

func TestOneClustersFailureHoldsBackNoOther(t *testing.T) {
	f := newFleet(t)
	f.must(f.control.Inject(t.Context(), control.Fault{Path: "projects/locked-out/", Status: 403}))
	round := f.settle(f.commitAll(map[string]string{
		"a": `pools: gpu: {size: 1, image: "absent"}`,
		"b": `pools: gpu: size: 1, gcp: project: "locked-out"`,
		"c": `pools: gpu: size: 1`,
	}), plan.Failed, plan.Failed, plan.Converged)
	if reason := round.Outcomes[0].Reason; !strings.Contains(reason, "images/absent") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestHeldChangesLeaveTheLoopIdle(t *testing.T) {
	f := newFleet(t)
	f.settle(f.commit(2), plan.Converged)
	if reason := f.settle(f.commit(2, pausedRollout), plan.Held).Outcomes[0].Reason; !strings.Contains(reason, "maxUnavailable is 0") {
		t.Errorf("the reason is %q", reason)
	}
}

func TestAFallBackUndoesNoManualApplyFromAnotherStore(t *testing.T) {
	f := newFleet(t)
	merged := f.commit(1, ada, laptop)
	f.settle(merged, plan.Converged)
	// A working tree's edit names the same commit, and a later one does not.
	edited, later := f.commit(1, ada), f.commit(1, ada, grace)
	edited.Commit = merged.Commit
	loops := f.Store
	for _, local := range []reconcile.Target{edited, later} {
		f.Store = &objstore.Memory{}
		f.must(f.Pause(t.Context(), local, "lab", time.Now().Add(time.Hour), ""))
		f.changes(f.apply(local))
		f.must(f.Pause(t.Context(), local, "lab", time.Time{}, ""))
		f.Store = loops
		f.settle(f.commit(1, broken), plan.Refused)
		f.remaining(local)
	}
	f.settle(merged, plan.Refused)
	f.remaining(later)
}

func TestAnOlderCommitUndoesNoRevocationMadeInAFreeze(t *testing.T) {
	f := newFleet(t)
	older := f.commit(1, ada, laptop)
	f.settle(older, plan.Converged)
	f.settle(f.commit(2, ada, frozen), plan.Frozen)
	entries, err := store.Store{Objects: f.Store}.Journal(t.Context(), "lab", 1)
	if err != nil || entries[0].Commit != "commit-2" || entries[0].Author == "" {
		t.Errorf("the revocation is journalled as %+v, %v", entries, err)
	}
	f.settle(older, plan.Refused)
	f.remaining(f.commit(1, ada))
}

func TestAnOlderCommitEndsNoSuspension(t *testing.T) {
	f := newFleet(t)
	older := f.commit(1)
	f.settle(older, plan.Converged)
	f.settle(f.commit(1, `loop: suspend: true`), plan.Suspended)
	f.deleteMachine("lab-gpu-001")
	f.settle(older, plan.Refused)
	f.remaining(older, "create machine lab-gpu-001")
	f.settle(f.commit(1), plan.Converged)
}

func TestReportedDriftHidesNoHeldEdit(t *testing.T) {
	f := newFleet(t)
	f.settle(f.commit(2, `loop: drift: "report"`), plan.Converged)
	f.deleteMachine("lab-gpu-001")
	f.settle(f.commit(2, `loop: drift: "report"`, `pools: gpu: bootDisk: type: "pd-ssd"`), plan.Held)
}

func TestARepairInAFreezeCarriesNoEdit(t *testing.T) {
	f := newFleet(t)
	f.settle(f.commit(1), plan.Converged)
	f.deleteMachine("lab-gpu-001")
	f.settle(f.commit(1, frozen, `pools: gpu: bootDisk: type: "pd-ssd"`), plan.Frozen)
	f.remaining(f.commit(1))
}

func TestARefusedClusterBacksOffAndIsThenRepaired(t *testing.T) {
	f := newFleet(t)
	f.settle(f.commit(1), plan.Converged)
	f.deleteMachine("lab-gpu-001")
	f.must(f.control.Inject(t.Context(), control.Fault{Path: "upload/storage", Status: 403}))
	bad := f.commit(1, broken)
	if round, err := f.loop.Pass(t.Context(), bad); err != nil || round.Busy || len(round.Outcomes[0].Started) > 0 {
		t.Fatalf("with no lease to be had, the pass gave %+v, %v", round, err)
	}
	f.must(f.control.ClearFaults(t.Context()))
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if len(f.settle(bad, plan.Refused).Outcomes[0].Drift) == 0 {
			return
		}
	}
	t.Error("the machine did not come back")
}
