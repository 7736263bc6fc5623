package reconcile_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	inReservation = `pools: gpu: capacity: {model: "reservation", reservation: "l4"}`
	flexStart     = `pools: gpu: capacity: model: "flex-start"`
)

func (f *fleet) reserveL4(count int) {
	f.must(f.control.AddReservation(f.Context(), control.Reservation{
		Project: "acme-ml", Zone: "us-central1-a", Name: "l4", MachineType: "g2-standard-4", Count: count,
	}))
}

func (f *fleet) stockL4(count int) {
	f.must(f.control.SetStock(f.Context(), "us-central1-a", "g2-standard-4", count))
}

// inCloud returns the names of lab's resources of one kind.
func (f *fleet) inCloud(kind plan.Kind) (names []string) {
	f.Helper()
	place := schema.Cluster{Name: "lab", Fleet: "default", GCP: &schema.GCP{Project: "acme-ml", Zone: "us-central1-a"}}
	inventory := f.Provider.Observe(f.Context(), []schema.Cluster{place})
	f.must(inventory.Unknown["lab"])
	for _, r := range inventory.Owned["lab"] {
		if r.Kind == kind {
			names = append(names, r.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (f *fleet) hasInCloud(kind plan.Kind, want ...string) {
	f.Helper()
	if got := f.inCloud(kind); !slices.Equal(got, want) {
		f.Errorf("the cloud has the %ss %v, want %v", kind, got, want)
	}
}

func TestEachShortageShowsTheCloudsReasonAndPasses(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(1))
	before := f.instances()
	for i, step := range []struct {
		fault  control.Fault
		reason string
	}{
		{control.Fault{Path: "bulkInsert", OperationError: "ZONE_RESOURCE_POOL_EXHAUSTED"}, "ZONE_RESOURCE_POOL_EXHAUSTED"},
		{control.Fault{Path: "bulkInsert", OperationError: "INTERNAL_ERROR"}, "INTERNAL_ERROR"},
		{control.Fault{Path: "bulkInsert", Status: 403, Reason: "rateLimitExceeded"}, "rateLimitExceeded"},
	} {
		f.must(f.control.Inject(t.Context(), step.fault))
		target := f.commit(i + 2)
		f.until(target, plan.WaitRetry, step.reason)
		f.must(f.control.ClearFaults(t.Context()))
		f.converge(target)
	}
	f.replaced(before)
	f.hasInCloud(plan.Machine, "lab-gpu-001", "lab-gpu-002", "lab-gpu-003", "lab-gpu-004", "lab-head", "lab-login-001")
}

func TestAFullReservationRolls(t *testing.T) {
	f := newFleet(t)
	f.reserveL4(2)
	f.converge(f.commit(2, inReservation))
	before := f.instances()
	f.converge(f.commit(2, inReservation, `pools: gpu: bootDisk: sizeGiB: 150`))
	f.replaced(before, "lab-gpu-001", "lab-gpu-002")
}

func TestAnEndedReservationHoldsBackOnlyItsPoolAndNotItsOwnRemoval(t *testing.T) {
	f := newFleet(t)
	cpus := func(n int) string { return fmt.Sprintf(`pools: cpu: {machineType: "n2-standard-2", size: %d}`, n) }
	f.reserveL4(1)
	f.converge(f.commit(1, inReservation, cpus(1)))
	f.must(f.control.RemoveReservation(t.Context(), "acme-ml", "us-central1-a", "l4"))
	f.deleteMachine("lab-gpu-001")
	f.until(f.commit(1, inReservation, cpus(2)), plan.WaitRetry, "no reservation l4 in us-central1-a")
	f.hasInCloud(plan.Machine, "lab-cpu-001", "lab-cpu-002", "lab-head", "lab-login-001")
	f.converge(f.commit(1, cpus(2)))
	f.hasInCloud(plan.Machine, "lab-cpu-001", "lab-cpu-002", "lab-gpu-001", "lab-head", "lab-login-001")
}

func TestAFlexStartPoolQueuesAgainAndLeavesNothingBehind(t *testing.T) {
	f := newFleet(t)
	f.stockL4(2)
	target := f.commit(3, flexStart)
	f.until(target, plan.WaitOperation, "Flex-start request")
	status, err := f.Status(t.Context(), target)
	if f.must(err); status.Clusters[0].Pools[0].Machines != 0 || status.Clusters[0].Pools[0].Queued != 3 {
		t.Errorf("the pools are %+v, want 3 queued machines and no other", status.Clusters[0].Pools)
	}
	f.stockL4(3)
	f.converge(target)
	before := f.instances()
	_, err = f.control.Expire(t.Context(), control.Expiry{Project: "acme-ml"})
	f.must(err)
	f.converge(target)
	f.replaced(before, "lab-gpu-001", "lab-gpu-002", "lab-gpu-003")
	if groups := f.inCloud(plan.Queue); len(groups) != 1 {
		t.Errorf("one grant has the groups %v", groups)
	}
	f.until(f.commit(5, flexStart), plan.WaitOperation, "Flex-start request")
	f.converge(f.commit(0, flexStart))
	f.hasInCloud(plan.Machine, "lab-head", "lab-login-001")
	f.hasInCloud(plan.Template)
}

func TestAFabricStaysForItsLastJobAndThenGoes(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(0, `pools: big: {machineType: "a3-ultragpu-8g", size: 1, capacity: model: "spot"}`))
	job := f.submit("lab-big-001")
	without := f.commit(0, `slurm: version: "25.11.4"`)
	f.until(without, plan.WaitJobs, job)
	f.hasInCloud(plan.Firewall, "lab-internal", "lab-internal-1", "lab-ssh")
	f.finish(job)
	f.converge(without)
	f.hasInCloud(plan.Network, "lab-net")
	f.unharmed()
}

func TestNVLinkDomainsMoveToASuccessorAndLeaveNoPolicy(t *testing.T) {
	f := newFleet(t)
	f.Agents["arm64"] = f.Agents["amd64"]
	in := func(name string) reconcile.Target {
		f.must(f.control.AddReservation(t.Context(), control.Reservation{
			Project: "acme-ml", Zone: "us-central1-a", Name: name, MachineType: "a4x-highgpu-4g", Count: 18, Dense: true,
		}))
		return f.commit(0, fmt.Sprintf(`pools: nvl: {machineType: "a4x-highgpu-4g", size: 3, capacity: {model: "reservation", reservation: %q}}`, name))
	}
	f.converge(in("old"))
	before, next := f.instances(), in("next")
	job := f.submit("lab-nvl-002")
	f.until(next, plan.WaitJobs, job)
	f.finish(job)
	f.converge(next)
	f.replaced(before, "lab-nvl-001", "lab-nvl-002", "lab-nvl-003")
	f.unharmed()
	if policies := f.inCloud(plan.Placement); len(policies) != 1 {
		t.Errorf("one domain has the policies %v", policies)
	}
}

func TestTerminatingOnTheWayToAGrantOrAnImageLeavesNothing(t *testing.T) {
	for name, reached := range map[string]plan.Kind{"template": plan.Template, "group": plan.Queue, "request": plan.Machine, "build": plan.Builder} {
		t.Run(name, func(t *testing.T) {
			f, wanted := newFleet(t), flexStart
			f.stockL4(0)
			f.converge(f.commit(0))
			if reached == plan.Builder {
				f.must(f.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "base", Broken: control.BrokenBoot}))
				wanted = `recipes: default: base: "base", pools: gpu: image: "default"`
			}
			target, had := f.commit(2, wanted), len(f.inCloud(reached))
			f.await("the step is taken", func() bool {
				_, err := f.loop.Pass(t.Context(), target)
				f.must(err)
				return len(f.inCloud(reached)) > had
			})
			// The process dies, and its store with it.
			f.Store = &objstore.Memory{}
			f.loop = f.NewLoop(reconcile.LoopOptions{Source: "main of the test's repo"})
			f.converge(f.commit(2, wanted, `state: "terminated"`))
			f.stockL4(2)
			for _, kind := range []plan.Kind{plan.Machine, plan.Queue, plan.Template, plan.Builder} {
				f.hasInCloud(kind)
			}
		})
	}
}
