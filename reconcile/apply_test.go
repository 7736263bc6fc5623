package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func (f *fleet) overwrite(in objects.Store, key, content string) {
	f.Helper()
	object, err := in.Get(f.Context(), key)
	if !errors.Is(err, objects.ErrNotFound) {
		f.must(err)
	}
	_, err = in.Put(f.Context(), key, []byte(content), object.Version)
	f.must(err)
}

func (f *fleet) mailbox(target reconcile.Target) objects.Store {
	f.Helper()
	mailbox, err := f.Provider.Mailbox(f.Context(), target.Fleet.Clusters[0])
	f.must(err)
	return mailbox
}

func (f *fleet) refusedAs(result plan.Plan, rule string) {
	f.Helper()
	if findings := result.Clusters[0].Findings; len(findings) == 0 || findings[0].Rule != rule || findings[0].Severity != plan.Deny {
		f.Errorf("findings are %+v, want a denial by %s", findings, rule)
	}
}

func TestAnOldCommitDoesNotPassForDrift(t *testing.T) {
	f := newFleet(t)
	old := f.commit(2, `volumes: v: {tier: "ZONAL", sizeGiB: 1024, mountPath: "/v"}`)
	f.changes(f.apply(old))
	// Its paused rollout keeps this commit from being reached in full.
	later := f.commit(2, `volumes: v: {tier: "ZONAL", sizeGiB: 4096, mountPath: "/v"}`, pausedRollout)
	f.changes(f.apply(later), "replace machine lab-gpu-001", "replace machine lab-gpu-002")
	f.refusedAs(f.apply(old), "rollback")
	f.remaining(later, "replace machine lab-gpu-001", "replace machine lab-gpu-002")
}

func TestARepairDoesNotOpenTheWayForAnOldCommit(t *testing.T) {
	f := newFleet(t)
	old, stale := f.commit(1), f.Store
	f.changes(f.apply(old))
	f.Store = &objstore.Memory{}
	later := f.commit(1, ada)
	f.changes(f.apply(later))
	f.deleteMachine("lab-gpu-001")
	f.Store = stale
	f.refusedAs(f.apply(old), "rollback")
	f.refusedAs(f.apply(old), "rollback")
	f.remaining(later)
}

func TestApplyAsksEvenWhenItsChangesMustFirstWait(t *testing.T) {
	f := newFleet(t)
	target := f.commit(2, `pools: gpu: maxSize: 9`)
	f.changes(f.apply(target))
	f.must(f.control.Inject(t.Context(), control.Fault{Path: "/operations/", Status: 403}))
	records, _, err := store.Store{Objects: f.Store}.Records(t.Context())
	f.must(err)
	records["lab"].Attempts = store.Attempts{"pool/gpu": {Operations: []string{"compute:projects/acme-ml/global/operations/running"}}}
	f.must(store.Store{Objects: f.Store}.Save(t.Context(), records["lab"]))
	declined := errors.New("declined")
	_, err = f.Apply(t.Context(), f.commit(9, `pools: gpu: maxSize: 9`), reconcile.ApplyOptions{Confirm: func(p plan.Plan, starts bool) error {
		if c := p.Clusters[0].Changes[0]; !starts || c.WaitingFor != plan.WaitOperation {
			t.Errorf("starts is %t, with %+v", starts, c)
		}
		return declined
	}})
	if !errors.Is(err, declined) {
		t.Errorf("apply gave %v", err)
	}
}

func TestApplyDoesNotUndoWhatWasAppliedWhileItAsked(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(1)))
	theirs, mine := f.commit(1, grace), f.commit(1, ada)
	result, err := f.Apply(t.Context(), mine, reconcile.ApplyOptions{
		Confirm:  func(plan.Plan, bool) error { f.changes(f.apply(theirs)); return nil },
		Progress: func(reconcile.Progress) {}, Timeout: time.Minute,
	})
	if err != nil || !strings.Contains(result.Clusters[0].Error, "delete user grace") {
		t.Errorf("apply gave %q, %v", result.Clusters[0].Error, err)
	}
	f.remaining(theirs)
}

func TestARepairUnderARefusalBacksOffAndSaysWhy(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(1)))
	f.deleteMachine("lab-gpu-001")
	f.must(f.control.Inject(t.Context(), control.Fault{Path: "bulkInsert", Status: 403}))
	result := f.apply(f.commit(1, denied))
	if f.refusedAs(result, "filestore-size"); !strings.Contains(result.Clusters[0].Error, "create machine lab-gpu-001") {
		t.Errorf("the error is %q", result.Clusters[0].Error)
	}
}

func TestTheHeadComesBackWhateverElseIsWrong(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(1)))
	f.deleteMachine("lab-head")
	target := f.commit(1, `volumes: v: {tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/v"}`)
	f.must(f.control.Inject(t.Context(), control.Fault{Path: "/locations/us-central1-a/instances", Writes: true, Status: 403}))
	f.overwrite(f.mailbox(target), wire.ReportKey, "{half a rep")
	f.overwrite(f.Store, "records/other.json", "{half a rec")
	result := f.apply(target)
	if f.changes(plan.Plan{Clusters: result.Clusters[1:]}); !strings.Contains(result.Clusters[1].Error, "records/other.json") {
		t.Errorf("the other cluster is %+v", result.Clusters[1])
	}
	for _, c := range result.Clusters[0].Changes {
		if c.Kind == plan.Machine {
			t.Errorf("still to do: %+v", c)
		}
	}
}

func TestAKeptVolumeThatCannotBeListedIsUnknown(t *testing.T) {
	f := newFleet(t)
	with, without := f.commit(1, `volumes: v: {tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/v"}`), f.commit(1)
	for _, tc := range []struct {
		reason  string
		target  reconcile.Target
		unknown bool
	}{{"forbidden", without, true}, {"SERVICE_DISABLED", without, false}, {"SERVICE_DISABLED", with, true}} {
		f.must(f.control.Inject(t.Context(), control.Fault{Path: "/locations/-/instances", Status: 403, Reason: tc.reason, Times: 1}))
		if result, err := f.Plan(t.Context(), tc.target); err != nil || (result.Clusters[0].Error != "") != tc.unknown {
			t.Errorf("with %s the error is %q, %v", tc.reason, result.Clusters[0].Error, err)
		}
	}
}

func TestAMountChangesInPlaceWithAWarning(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(1)))
	before := f.instances()
	target := f.commit(1, `volumes: home: {tier: "BASIC_HDD", sizeGiB: 1024, mountPath: "/home"}`)
	f.finds(target, "mount-changed")
	f.changes(f.apply(target))
	f.replaced(before)
}

func TestAStoppedMachineIsNotReadyAndIsStartedUnderABadCommit(t *testing.T) {
	f := newFleet(t)
	good := f.commit(1)
	f.changes(f.apply(good))
	f.call("POST", "lab-head/stop")
	if status, err := f.Status(t.Context(), good); err != nil || status.Clusters[0].Phase != plan.PhaseDegraded || status.Clusters[0].Jobs != nil {
		t.Errorf("status is %+v, %v", status, err)
	}
	f.apply(f.commit(1, broken))
	f.remaining(good)
}

func TestQueuedMachinesCostNoCallsOfTheirOwn(t *testing.T) {
	f := newFleet(t)
	f.must(f.control.SetStock(t.Context(), "us-central1-a", "g2-standard-4", 0))
	target := f.commit(60, `pools: gpu: capacity: model: "flex-start"`)
	for queued := false; !queued; {
		round, err := f.loop.Pass(t.Context(), target)
		f.must(err)
		queued = strings.Contains(fmt.Sprint(round.Plan.Clusters[0].Changes), "PENDING")
	}
	f.must(f.control.ResetCalls(t.Context()))
	_, err := f.Plan(t.Context(), target)
	f.must(err)
	if calls, err := f.control.Calls(t.Context()); err != nil || calls.Clients.Total().Reads > 30 {
		t.Errorf("calls: %v, %v", calls.Clients, err)
	}
}

// interrupted is a provider whose writes last until they are cancelled.
type interrupted struct {
	providers.Provider
	during func(context.Context)
}

func (p interrupted) Start(ctx context.Context, _ schema.Cluster, changes []plan.Change) []providers.Result {
	p.during(ctx)
	return make([]providers.Result, len(changes))
}

func TestAnApplyThatLosesItsLeaseStopsWriting(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(1)))
	target := f.commit(2)
	var cause error
	f.Provider = interrupted{f.Provider, func(ctx context.Context) {
		f.overwrite(f.mailbox(target), wire.LeaseKey, `{"version": 1, "actor": "usurper"}`)
		<-ctx.Done()
		cause = context.Cause(ctx)
	}}
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	_, err := f.Apply(ctx, target, reconcile.ApplyOptions{
		Confirm: func(plan.Plan, bool) error { return nil }, Timeout: time.Minute,
		Progress: func(p reconcile.Progress) {
			if strings.Contains(p.Obstacle, "held by usurper") {
				stop()
			}
		},
	})
	if !errors.Is(cause, store.ErrLeaseLost) || !errors.Is(err, context.Canceled) {
		t.Errorf("the write ended with %v, and the apply with %v", cause, err)
	}
}

func TestApplyDeletesNoMoreMachinesThanItShowed(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(2)))
	theirs, mine := f.commit(4), f.commit(1)
	result, err := f.Apply(t.Context(), mine, reconcile.ApplyOptions{
		Confirm:  func(plan.Plan, bool) error { f.changes(f.apply(theirs)); return nil },
		Progress: func(reconcile.Progress) {}, Timeout: time.Minute,
	})
	if err != nil || !strings.Contains(result.Clusters[0].Error, "would now also need to delete machine") {
		t.Errorf("apply gave %q, %v", result.Clusters[0].Error, err)
	}
	f.remaining(theirs)
}
