package planner

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestARolloutProvesACanaryAndThenClosesEveryOldNode(t *testing.T) {
	m := newModel(4)
	m.run("1", time.Hour, 1, 2)
	m.run("2", 2*time.Hour, 4)
	m.image("b")
	for _, want := range []string{"1 2 [3] 4", "1 2 4", "1 2 [3b] 4", "1 2 [3b] 4", "[1] [2] [3b] [4]", "[1] [2] 3b [4]"} {
		m.step(m.plan())
		m.shows(t, want)
	}
	m.converge()
	says(t, m.plan(), plan.WaitJobs, "job 2 (ada), until 2001-09-09T03:46:40Z at the latest")
	m.end("1")
	m.report()
	m.step(m.plan())
	m.shows(t, "3b [4]") // A finished job's nodes go together, though the budget is one.
	m.complete("2")
	m.shows(t, "1b 2b 3b 4b")
	expect(t, m.plan())
}

func TestTheBudgetCountsMachinesBeingReplacedAndNotThoseDraining(t *testing.T) {
	m := newModel(6)
	m.edit(func(p *schema.Pool) { p.Image, p.Rollout.MaxUnavailable = "b", "2" })
	m.run("1", time.Hour, 6)
	m.sick[gpu(2)], m.sick[gpu(3)] = true, true
	m.find(gpu(1)).Fields = map[string]string{"machineType": "big", "image": "b"}
	m.pass(0)
	m.shows(t, "1b 2b 3b [4] [5] [6]")
	says(t, m.plan(), plan.WaitBudget, "budget of 2")

	m.pass(31 * time.Minute)
	m.shows(t, "1b 2b 3b 4 5 6")
	says(t, m.plan(), plan.WaitStalled, "lab-gpu-002 is not ready after 30m: unwell")
	if got := lines(m.plan()); !slices.Contains(got, "warn mixed-pool") {
		t.Errorf("the plan is %q", got)
	}
	clear(m.sick)
	m.complete("1")
	m.shows(t, "1b 2b 3b 4b 5b 6b")
}

func TestABadImageCostsOneNodeAndARevertRecoversIt(t *testing.T) {
	for image, patience := range map[string]time.Duration{badImage: 31 * time.Minute, brokenImage: 0} {
		m := newModel(3)
		m.image(image)
		m.pass(0)
		m.pass(patience)
		m.shows(t, "[1"+image+"] 2 3")
		says(t, m.plan(), plan.WaitStalled, "stopped at its canary")

		// What is lost meanwhile comes back as it was.
		m.lose(gpu(3))
		m.pass(0)
		m.shows(t, "[1"+image+"] 2 3")

		m.image("")
		m.pass(0)
		m.shows(t, "1 2 3")
		if expect(t, m.plan()); !slices.Equal(m.deleted, []string{gpu(1), gpu(1)}) {
			t.Errorf("deleted %v", m.deleted)
		}
	}
}

func TestAFailedCanaryIsTheNextImagesCanary(t *testing.T) {
	m := newModel(3)
	m.image(brokenImage)
	m.pass(0)
	m.image(badImage)
	m.pass(0)
	m.shows(t, "[1bad] 2 3")
}

func TestNoCapacityStopsARolloutWithTheRestUntouched(t *testing.T) {
	m := newModel(3)
	m.soldOut = true
	m.image("b")
	m.pass(0)
	m.shows(t, "2 3")
	says(t, m.plan(), plan.WaitRetry, "sold out")
	clear(m.Attempts) // Each apply forgets the failures of the last.
	m.pass(time.Hour)
	m.shows(t, "2 3")
	says(t, m.plan(), plan.WaitStalled, "sold out")
	m.soldOut = false
	m.pass(time.Minute)
	m.shows(t, "1b 2b 3b")
}

func TestNoCapacityAfterTheCanaryHaltsAndThenReopens(t *testing.T) {
	m := newModel(4)
	m.edit(func(p *schema.Pool) { p.Image, p.Rollout.MaxUnavailable = "b", "100%" })
	m.run("1", time.Hour, 2)
	m.run("2", time.Hour, 3)
	m.run("3", time.Hour, 4)
	m.pass(0)
	m.soldOut = true
	m.complete("1")
	m.complete("2")
	m.shows(t, "1b [3] [4]")
	m.pass(30 * time.Minute)
	m.shows(t, "1b 3 4")
}

func TestUnreservedGPUsAreRiskedOneAtATime(t *testing.T) {
	m := newModel(5)
	m.scarce = true
	m.edit(func(p *schema.Pool) { p.Image, p.Rollout.MaxUnavailable = "b", "100%" })
	m.run("1", time.Hour, 2, 3, 4, 5)
	if got := lines(m.plan()); !slices.Contains(got, "warn unreserved-gpus") {
		t.Errorf("the plan is %q", got)
	}
	m.pass(0)
	m.end("1")
	m.report()
	for m.step(m.plan()) {
		if machines := len(m.Actual) - 2; machines < 4 {
			t.Fatalf("the pool holds only %d machines", machines)
		}
	}
	m.shows(t, "1b 2b 3b 4b 5b")
}

func TestARevertMidwayReopensOldNodesOnlyOnceNewOnesAreClosed(t *testing.T) {
	m := newModel(3)
	m.run("1", time.Hour, 2, 3)
	m.image("b")
	m.pass(0)
	m.run("2", time.Hour, 1)
	m.image("")
	m.step(m.plan())
	m.shows(t, "[1b] [2] [3]")
	m.step(m.plan())
	m.shows(t, "[1b] 2 3")
	m.complete("2")
	m.shows(t, "1 2 3")
}

func TestNewMachinesWaitForTheCanaryThatIsOneOfThem(t *testing.T) {
	m := newModel(1)
	m.resize(3)
	m.image(brokenImage)
	expect(t, m.plan(), "replace machine lab-gpu-001 changed canary", "create machine lab-gpu-002 added",
		"create machine lab-gpu-003 added canary", "update scheduler lab changed")
	m.pass(0)
	m.shows(t, "1 [2broken]")
}

func TestARolloutBeginsOnlyInAMaintenanceWindow(t *testing.T) {
	m := newModel(2)
	m.Cluster.Maintenance = map[string]schema.Window{"once": {From: "2001-09-09T02:00:00Z", Until: "2001-09-09T03:00:00Z"}}
	m.edit(func(p *schema.Pool) { p.Image, p.Rollout.DrainDeadline = "b", "2h" })
	m.run("1", 100*time.Hour, 2)
	m.pass(0)
	m.shows(t, "1 2")
	says(t, m.plan(), plan.WaitWindow, "")
	m.pass(20 * time.Minute)
	m.shows(t, "1b [2]")
	if m.pass(3 * time.Hour); len(m.killed) > 0 {
		t.Error("the deadline ended a job outside the window")
	}
	m.complete("1")
	m.shows(t, "1b 2b")
}

func TestOnlyADrainDeadlineEndsJobs(t *testing.T) {
	m := newModel(3)
	m.image("b")
	m.run("1", 1000*time.Hour, 2)
	m.run("2", 1000*time.Hour, 3)
	m.pass(0)
	m.pass(500 * time.Hour)
	m.shows(t, "1b [2] [3]")
	m.edit(func(p *schema.Pool) { p.Rollout.DrainDeadline = "501h" })
	m.pass(0)
	m.shows(t, "1b [2] [3]")
	m.Now = m.Now.Add(time.Hour)
	m.report()
	if m.step(m.plan()); len(m.killed) != 1 {
		t.Errorf("with a budget of one, jobs %v were ended at once", m.killed)
	}
	m.pass(0)
	m.shows(t, "1b 2b 3b")
}

func TestAZeroBudgetPausesAndReopens(t *testing.T) {
	m := newModel(2)
	m.run("1", time.Hour, 2)
	m.image("b")
	m.pass(0)
	m.edit(func(p *schema.Pool) { p.Rollout.MaxUnavailable = "0" })
	m.complete("1")
	m.shows(t, "1b 2")
}

func TestAnImageFamilyStaysPinnedThroughAnEmptyPool(t *testing.T) {
	m := unbuiltModel(1)
	m.image("family")
	m.converge()
	pinned := m.find(gpu(1)).Aliases["image"]
	m.edit(func(p *schema.Pool) { p.Size, p.MaxSize = 0, 0 })
	m.pass(0)
	m.resize(2)
	if m.pass(0); m.find(gpu(2)).Aliases["image"] != pinned {
		t.Errorf("the image moved from %s to %v", pinned, m.find(gpu(2)).Aliases)
	}
	m.image(pinned)
	if m.pass(0); len(m.deleted) != 1 {
		t.Errorf("naming the pinned image deleted %v", m.deleted[1:])
	}
}

func TestDriftIsReplacedUnlessThatRisksGPUs(t *testing.T) {
	for scarce, want := range map[bool]string{false: "1 2", true: "1odd 2"} {
		m := newModel(2)
		m.scarce, m.Applied = scarce, m.Desired
		m.find(gpu(1)).Fields = map[string]string{"machineType": "big", "image": "odd"}
		m.LeaveDrift = true
		m.pass(0)
		m.shows(t, "1odd 2")
		m.LeaveDrift = false
		m.pass(0)
		m.shows(t, want)
	}
}

func TestAFreezeReopensAndARepairLeavesClosures(t *testing.T) {
	m := newModel(3)
	m.run("1", time.Hour, 2)
	m.run("2", time.Hour, 3)
	m.image("b")
	m.pass(0)
	m.end("1")
	m.report()
	for range 3 {
		m.step(Repair(m.Input))
	}
	m.shows(t, "1b [2] [3]")
	m.step(Revoke(m.Input))
	m.shows(t, "1b 2 3")
}

func TestARepairFromAnOldDescriptionRollsNothingBack(t *testing.T) {
	m := newModel(2)
	old := m.Desired
	m.image("b")
	m.resize(3)
	m.pass(0)
	m.image("")
	m.resize(2)
	m.lose(gpu(1))
	m.Desired, m.Applied = old, old
	for range 5 {
		m.step(Repair(m.Input))
	}
	m.shows(t, "2b 3b")
}

func TestTheHeadGoesOnlyOnceItHasStoppedTheScheduler(t *testing.T) {
	m := newModel(1)
	m.run("1", time.Hour, 1)
	m.jobs[0].From = "lab-head"
	m.Cluster.Head.Image = "b"
	m.pass(0)
	expect(t, m.plan(), "replace machine lab-head changed jobs", "warn head-outage")
	m.jobs[0].From = ""
	m.report()
	m.step(m.plan())
	if m.Report.Nodes[1].Ack.Stopped = false; len(m.deleted) > 0 {
		t.Fatal("the head was deleted before it could stop the scheduler")
	}
	says(t, m.plan(), plan.WaitClosing, "saving")
	order := m.member("lab-head").Close.Order
	m.Report.Nodes[1].Ack.Lapsed = true
	if m.step(m.plan()); m.member("lab-head").Close.Order == order || len(m.deleted) > 0 {
		t.Fatalf("after a lapse, the closure is %+v", m.member("lab-head").Close)
	}
	m.pass(0)
	if expect(t, m.plan()); m.find("lab-head").Fields["image"] != "b" || len(m.killed) > 0 {
		t.Errorf("the head is %+v, and %v were killed", m.find("lab-head"), m.killed)
	}
}

func TestAHeadThatDoesNotComeUpIsUndone(t *testing.T) {
	for _, image := range []string{badImage, brokenImage} {
		m := newModel(1)
		m.Cluster.Head.Image = image
		m.pass(0)
		m.pass(16 * time.Minute)
		says(t, m.plan(), plan.WaitStalled, "the earlier machine was brought back")
		if got := m.find("lab-head").Fields["image"]; got != "" {
			t.Errorf("the head runs %q", got)
		}
		m.Cluster.Head.Image = ""
		m.pass(0)
		expect(t, m.plan())
	}
}
