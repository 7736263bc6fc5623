package reconcile_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestARolloutNamesItsJobsAndSurvivesALostStore(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(3))
	before, job := f.instances(), f.submit("lab-gpu-001", "lab-gpu-002")
	target := f.commit(3, f.image("next", ""))
	if c := f.until(target, plan.WaitJobs, "job "+job+" (ada)"); len(c.Jobs) != 1 || !c.Jobs[0].Awaited {
		t.Errorf("the plan's jobs are %+v", c.Jobs)
	}
	f.replaced(before, "lab-gpu-003")
	f.Store = &objstore.Memory{}
	f.finish(job)
	f.converge(target)
	f.replaced(before, "lab-gpu-001", "lab-gpu-002", "lab-gpu-003")
	f.unharmed()
}

func TestAFailedReadDeletesNothing(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(2))
	before, first := f.instances(), f.submit("lab-gpu-001", "lab-gpu-002")
	target := f.commit(1)
	f.until(target, plan.WaitJobs, first)
	f.must(f.scheduler().SetFaults(t.Context(), simulated.Faults{Unreadable: "timed out"}))
	f.finish(first)
	f.until(target, plan.WaitHead, "its jobs are unknown")
	if status := f.status(); status.Jobs != nil || !strings.Contains(strings.Join(status.Problems, "\n"), "unknown") {
		t.Errorf("the status is %+v", status)
	}
	f.must(f.scheduler().SetFaults(t.Context(), simulated.Faults{Omit: []string{"lab-gpu-002"}}))
	f.until(target, plan.WaitClosing, "yet to confirm")
	f.replaced(before)
	f.must(f.scheduler().SetFaults(t.Context(), simulated.Faults{}))
	f.converge(target)
	f.replaced(before, "lab-gpu-002")
}

func TestAMissingImageCostsNoMachine(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(1)))
	before := f.instances()
	result := f.apply(f.commit(1, `pools: gpu: image: "misspelt"`, `head: image: "misspelt"`))
	if !strings.Contains(result.Clusters[0].Error, "misspelt") {
		t.Errorf("the result is %+v", result.Clusters[0])
	}
	f.replaced(before)
}

// Each revert comes one pass later than the last, from a loop that has just started.
func TestAMachineTypeChangeCanBeRevertedAtEveryStep(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(2))
	for steps, done := 1, false; !done; steps++ {
		change := f.commit(2, `pools: gpu: machineType: "g2-standard-8"`)
		taken := 0
		f.await("the change has got further", func() bool {
			round, err := f.NewLoop(reconcile.LoopOptions{Source: "main"}).Pass(t.Context(), change)
			f.must(err)
			taken, done = taken+min(len(round.Outcomes[0].Started), 1), round.Outcomes[0].State == plan.Converged
			return done || taken == steps
		})
		f.converge(f.commit(2))
		for _, node := range f.status().Nodes {
			if node.Pool != "" && (node.MachineType != "g2-standard-4" || node.Closed != "" || node.Drain) {
				t.Fatalf("after a revert at step %d, %+v", steps, node)
			}
		}
	}
}

func TestAPersonsDrainOutlastsARollout(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(2))
	f.must(f.scheduler().Drain(t.Context(), "lab-gpu-001", "fan"))
	f.converge(f.commit(2, f.image("next", "")))
	status := f.status()
	if drained, other := status.Node("lab-gpu-001"), status.Node("lab-gpu-002"); !drained.Drain || drained.Reason != "fan" || other.Drain {
		t.Errorf("the nodes are %+v and %+v", drained, other)
	}
}

func TestTheHeadAndTheLoginNodeAreReplacedUnderAJob(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(1))
	before, address := f.instances(), f.status().Node("lab-head").Address
	f.submit("lab-gpu-001")
	interactive, err := f.scheduler().Submit(t.Context(), simulated.Submission{From: "lab-login-001"})
	f.must(err)
	f.finish("1")
	target := f.commit(1, `head: machineType: "n2-standard-16"`, `login: bootDisk: sizeGiB: 60`)
	f.finds(target, "head-outage")
	f.await("the head is replaced", func() bool {
		f.until(target, plan.WaitJobs, "job "+interactive.ID)
		return f.status().Node("lab-head").MachineType == "n2-standard-16"
	})
	f.replaced(before, "lab-head")
	f.finish(interactive.ID)
	f.converge(target)
	f.replaced(before, "lab-head", "lab-login-001")
	if f.unharmed(); f.status().Node("lab-head").Address != address {
		t.Error("the head's address changed")
	}
}

func TestAHeadThatTheCloudCannotGrantIsUndone(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(1))
	f.must(f.control.SetStock(t.Context(), "us-central1-a", "n2-standard-16", 0))
	target := f.commit(1, `head: machineType: "n2-standard-16"`)
	f.until(target, plan.WaitStalled, "the earlier machine was brought back")
	f.converge(f.commit(1))
}

func TestAPoolAutoscalesAndAPreemptedMachineComesBack(t *testing.T) {
	f := newFleet(t)
	target := f.commit(0, `pools: gpu: {maxSize: 3, idleTimeout: "1s", capacity: model: "spot"}`)
	f.converge(target)
	job, err := f.scheduler().Submit(t.Context(), simulated.Submission{Nodes: 2})
	f.must(err)
	runs := func(times int) func() bool {
		return func() bool {
			f.converge(target)
			jobs, err := f.scheduler().Jobs(t.Context())
			f.must(err)
			return jobs[0].State == "running" && len(jobs[0].Runs) == times
		}
	}
	f.await("the job runs", runs(1))
	f.must(f.control.Preempt(t.Context(), control.Preemption{Project: "acme-ml", Machine: "lab-gpu-001"}))
	f.await("the job runs again", runs(2))
	f.finish(job.ID)
	f.await("the pool is empty", func() bool {
		f.converge(target)
		return f.status().Pools[0].Machines == 0
	})
}

func TestRequestsAreCarriedOutAndJournalled(t *testing.T) {
	f := newFleet(t)
	f.converge(f.commit(2))
	before, job := f.instances(), f.submit("lab-gpu-001")
	first := []string{"lab-gpu-001"}

	f.serve(plan.Request{Verb: plan.VerbCordon, Nodes: first, Reason: "fan"})
	if node := f.status().Node(first[0]); !node.Drain || node.Reason != "fan (tester)" {
		t.Errorf("the node is %+v", node)
	}
	if receipt := f.request(plan.Request{Verb: plan.VerbDrain, Nodes: first}, time.Second); receipt.Done || len(receipt.Jobs) != 1 || !receipt.Jobs[0].Awaited {
		t.Errorf("the receipt of a drain under a job is %+v", receipt)
	}
	f.serve(plan.Request{Verb: plan.VerbUncordon, Nodes: first})
	f.serve(plan.Request{Verb: plan.VerbReplace, Nodes: []string{"lab-gpu-002"}})
	f.replaced(before, "lab-gpu-002")
	f.unharmed()

	if receipt := f.serve(plan.Request{Verb: plan.VerbRestart, All: true}); len(receipt.Request.Nodes) != 4 || receipt.Jobs[0].Awaited {
		t.Errorf("the receipt of a restart is %+v", receipt)
	}
	f.serve(plan.Request{Verb: plan.VerbCancel, Jobs: []string{job}})
	jobs, err := f.scheduler().Jobs(t.Context())
	if f.must(err); jobs[0].State != "cancelled" || jobs[0].Requeues != 1 {
		t.Errorf("the job is %+v", jobs[0])
	}
	f.replaced(before, "lab-gpu-002")
	if served := slices.DeleteFunc(f.journal(), func(e string) bool { return !strings.HasPrefix(e, "served") }); len(served) != 6 {
		t.Errorf("the journal is %q", f.journal())
	}
}

func TestTheLoopFinishesARequestThatItsAuthorLeft(t *testing.T) {
	f := newFleet(t)
	target := f.commit(1)
	f.converge(target)
	before, job := f.instances(), f.submit("lab-gpu-001")
	if receipt := f.request(plan.Request{Verb: plan.VerbReplace, Nodes: []string{"lab-gpu-001"}}, 0); receipt.Done || len(receipt.Warnings) != 1 {
		t.Errorf("the receipt is %+v", receipt)
	}
	f.until(target, plan.WaitJobs, job)
	f.finish(job)
	f.converge(target)
	f.replaced(before, "lab-gpu-001")
	f.unharmed()
}
