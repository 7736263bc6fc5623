package reconcile_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestAPreviewTellsItsOwnChangesFromExistingOnes(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(2)))
	f.deleteMachine("lab-gpu-001")
	base, head := f.commit(2, ada), f.commit(2, ada, grace)
	head.Base = &base.Fleet
	f.remaining(head, "create machine lab-gpu-001 (existing)", "create user ada (existing)", "create user grace")
}

func TestAnOfflinePlanIsTheOnlineOneOfAnAppliedBase(t *testing.T) {
	const home = `volumes: home: {tier: "BASIC_SSD", sizeGiB: *2560 | int, mountPath: "/home"}`
	f := newFleet(t)
	base := f.commit(2, ada, laptop, home)
	f.changes(f.apply(base))
	for _, edit := range []struct {
		size   int
		fields []string
	}{
		{2, []string{ada, laptop, home}},
		{3, []string{ada, desktop, grace, home, `volumes: home: sizeGiB: 3000`, `pools: gpu: labels: team: "vision"`}},
		{1, []string{home, `pools: gpu: machineType: "g2-standard-8"`, `partitions: debug: pools: ["gpu"]`}},
		{2, []string{home, `state: "terminated"`}},
	} {
		head := f.commit(edit.size, edit.fields...)
		head.Base = &base.Fleet
		online, err := f.Plan(t.Context(), head)
		f.must(err)
		f.must(f.control.ResetCalls(t.Context()))
		offline, err := f.PlanOffline(t.Context(), head)
		f.must(err)
		asJSON := func(p plan.Plan) string {
			// Closing nodes is a step on the way, and no difference between commits.
			edits := slices.DeleteFunc(p.Clusters[0].Changes, func(c plan.Change) bool { return c.Cause == plan.Pending })
			data, err := json.MarshalIndent(edits, "", " ")
			f.must(err)
			return string(data)
		}
		if diff := cmp.Diff(asJSON(online), asJSON(offline)); diff != "" {
			t.Errorf("with %v (-online +offline):\n%s", edit, diff)
		}
		if calls, err := f.control.Calls(t.Context()); err != nil || len(calls.Clients) > 0 {
			t.Errorf("calls: %v, %v", calls.Clients, err)
		}
	}
}

func TestAPreviewSaysHowTheLoopWillTreatTheMerge(t *testing.T) {
	f := newFleet(t)
	for _, tc := range []struct {
		base, head string
		size       int
		want       []string
	}{
		{"", `loop: {suspend: true, drift: "report"}`, 1, []string{"loop-change", "loop-change"}},
		{frozen, "", 2, []string{"loop-change"}},
		{frozen, frozen, 2, []string{"loop-held"}},
		{frozen, frozen, 1, nil},
	} {
		base, head := f.commit(1, tc.base), f.commit(tc.size, tc.head)
		head.Base = &base.Fleet
		result, err := f.PlanOffline(t.Context(), head)
		f.must(err)
		var got []string
		for _, finding := range result.Clusters[0].Findings {
			got = append(got, finding.Rule)
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("from %q to %q (-want +got):\n%s", tc.base, tc.head, diff)
		}
	}
}

func TestAPlanNamesTheJobsThatItTouches(t *testing.T) {
	f := newFleet(t)
	applied := f.commit(2, ada, grace)
	f.changes(f.apply(applied))

	// Hollow machines run no jobs, so the head is cut off and its report is edited.
	f.must(f.control.Inject(t.Context(), control.Fault{FromMachines: true, Status: 403}))
	mailbox := f.mailbox(applied)
	object, err := mailbox.Get(t.Context(), wire.ReportKey)
	f.must(err)
	report, err := wire.Decode[wire.Report](object.Data, wire.Version)
	f.must(err)
	end := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	report.Jobs = []wire.Job{
		{ID: "1", User: "ada", Partition: "main", State: "running", Nodes: []string{"lab-gpu-001"}},
		{ID: "2", User: "ada", Partition: "main", State: "running", Nodes: []string{"lab-gpu-002"}, End: end},
		{ID: "3", User: "grace", Partition: "main", State: "running", Nodes: []string{"lab-gpu-001"}},
		{ID: "4", User: "grace", Partition: "main", State: "pending"},
	}
	data, err := json.Marshal(report)
	f.must(err)
	f.overwrite(mailbox, wire.ReportKey, string(data))

	result, err := f.Plan(t.Context(), f.commit(1, ada))
	f.must(err)
	want := []plan.Job{
		{ID: "2", User: "ada", Partition: "main", Nodes: 1, End: end, Awaited: true},
		{ID: "3", User: "grace", Partition: "main", Nodes: 1},
	}
	if diff := cmp.Diff(want, result.Clusters[0].Jobs); diff != "" {
		t.Errorf("jobs (-want +got):\n%s", diff)
	}
	f.deleteMachine("lab-head")
	if result, err = f.Plan(t.Context(), f.commit(1, ada)); err != nil || result.Clusters[0].JobsUnknown == "" {
		t.Errorf("without a head the jobs are %+v, %v", result.Clusters[0].Jobs, err)
	}
}
