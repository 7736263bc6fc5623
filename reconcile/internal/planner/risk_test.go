package planner

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// midway returns an unreserved pool of four whose canary has passed, and whose
// other nodes are closed under a job each, named for the node.
func midway() *model {
	m := newModel(4)
	m.scarce = true
	m.edit(func(p *schema.Pool) { p.Image, p.Rollout.MaxUnavailable = "b", "100%" })
	m.run("2", time.Hour, 2)
	m.run("3", time.Hour, 3)
	m.run("4", time.Hour, 4)
	m.pass(0)
	return m
}

func TestMachinesThatNeverCameUpAreStillRiskedOneAtATime(t *testing.T) {
	m := midway()
	m.sick[gpu(2)], m.sick[gpu(3)] = true, true
	m.complete("2")
	m.complete("3")
	m.run("1", time.Hour, 1)
	m.soldOut = true
	m.image("")
	m.pass(0)
	m.shows(t, "[1b] [3b] 4")
}

func TestUnreservedGPUsAreRiskedOneAtATimeOnTheWayToAReservation(t *testing.T) {
	m := midway()
	for i := range m.Actual {
		m.Actual[i].Scarce = m.Actual[i].Pool != ""
	}
	m.scarce, m.soldOut, m.jobs = false, true, nil
	m.pass(0)
	m.shows(t, "1b [3] [4]")
}

func TestNoGPUsAreHandedBackWhileThePoolWaitsForOthers(t *testing.T) {
	m := midway()
	m.soldOut = true
	m.lose(gpu(1))
	m.pass(0)
	m.complete("2")
	m.shows(t, "[2] [3] [4]")
	m.pass(30 * time.Minute)
	m.shows(t, "2 3 4")
	m.soldOut, m.jobs = false, nil
	m.pass(time.Minute)
	m.shows(t, "1b 2b 3b 4b")
}

func TestAQueuedSuccessorDoesNotKeepAPoolClosedForEver(t *testing.T) {
	m := midway()
	m.end("2")
	for m.report(); m.find(gpu(2)) == nil || m.find(gpu(2)).Fields["image"] != "b"; {
		m.step(m.plan())
	}
	m.find(gpu(2)).Busy, m.sick[gpu(2)] = "the machine is PENDING", true
	m.pass(0)
	m.shows(t, "1b 2b [3] [4]")
	m.pass(31 * time.Minute)
	m.shows(t, "1b 2b 3 4")
	says(t, m.plan(), plan.WaitStalled, "PENDING")
}

func TestAMachineThatCannotBeDeletedDoesNotKeepAPoolClosedForEver(t *testing.T) {
	m := midway()
	m.end("2")
	m.report()
	m.Orders = m.plan().Orders
	m.Attempts["machine/"+gpu(2)] = store.Attempt{Error: "it is protected", Failed: m.Now.Add(time.Hour)}
	m.pass(31 * time.Minute)
	m.shows(t, "1b [2] 3 4")
	says(t, m.plan(), plan.WaitStalled, "it is protected")
}

func TestANewImageMendsASuccessorThatFillsTheBudget(t *testing.T) {
	m := newModel(3)
	m.sick[gpu(2)] = true
	m.find(gpu(1)).Fields = map[string]string{"machineType": "big", "image": "b"}
	m.image("b")
	m.pass(0)
	m.shows(t, "1b 2b [3]")
	m.image("c")
	m.pass(0)
	m.shows(t, "1b [2c] [3]")
}

func TestARequestGivesUpNoMachineThatCannotBeMadeAgain(t *testing.T) {
	for _, name := range []string{gpu(1), "lab-head"} {
		for _, force := range []bool{false, true} {
			m := unbuiltModel(1)
			m.image("b")
			m.Cluster.Head.Image = "b"
			m.converge()
			m.gone = "b"
			id := m.request(plan.Request{Verb: plan.VerbReplace, Nodes: []string{name}, Force: force})
			if m.pass(0); len(m.deleted) > 0 || m.ledger().Requests[id].Error != name+" is not given up, since there is no image b" {
				t.Errorf("%v were deleted, and the request is %+v", m.deleted, m.ledger().Requests[id])
			}
			expect(t, m.plan())
		}
	}
}

func TestAChangedHeadIsKeptIfItCannotBeMadeAgain(t *testing.T) {
	m := unbuiltModel(1)
	m.Cluster.Head.Image = "b"
	m.converge()
	m.gone, m.find("lab-head").Fields = "b", map[string]string{"machineType": "huge", "image": "b"}
	if m.pass(0); len(m.deleted) > 0 {
		t.Errorf("%v were deleted", m.deleted)
	}
	says(t, m.plan(), plan.WaitStalled, "no image b")
}

// A closed login node goes on working, and its delete can come long after its doom.
func TestADoomedLoginNodeWaitsForAJobThatCameSince(t *testing.T) {
	m := unbuiltModel(1)
	m.login = true
	m.converge()
	login := m.Cluster.LoginName()
	m.Cluster.Login.Image = "b"
	m.step(m.plan())
	m.Orders = m.plan().Orders
	m.jobs = []wire.Job{{ID: "1", State: "running", Nodes: []string{gpu(1)}, From: login}}
	m.report()
	says(t, m.plan(), plan.WaitJobs, "job 1")
	m.Report.Jobs, m.Report.Unknown = nil, "timeout"
	says(t, m.plan(), plan.WaitHead, "its jobs are unknown")
	if t.Failed() {
		return
	}
	m.request(plan.Request{Verb: plan.VerbReplace, Nodes: []string{login}, Force: true})
	if m.pass(0); !slices.Equal(m.deleted, []string{login}) {
		t.Errorf("by force, %v were deleted", m.deleted)
	}
}

func TestAPlanSaysThatADrainDeadlineWillEndJobs(t *testing.T) {
	for name, change := range map[string]func(*model){"a rollout": func(m *model) { m.image("b") }, "a scale-in": func(m *model) { m.resize(0) }} {
		for limit, warned := range map[time.Duration]bool{time.Hour: false, 3 * time.Hour: true} {
			m := newModel(1)
			m.edit(func(p *schema.Pool) { p.Rollout.DrainDeadline = "2h" })
			m.run("1", limit, 1)
			if change(m); slices.Contains(lines(m.plan()), "warn drain-deadline") != warned {
				t.Errorf("for %s under a job of %s, the plan is %q", name, limit, lines(m.plan()))
			}
		}
	}
}

func TestClosingAndReopeningHaveTheCauseOfTheirMachines(t *testing.T) {
	m := newModel(1)
	m.run("1", time.Hour, 1)
	m.image("b")
	expect(t, m.plan(), "replace machine lab-gpu-001 changed jobs", "update scheduler lab changed")
	m.pass(0)
	m.image("")
	expect(t, m.plan(), "update scheduler lab changed")
	m.pass(0)
	m.request(plan.Request{Verb: plan.VerbReplace, Nodes: []string{gpu(1)}})
	expect(t, m.plan(), "replace machine lab-gpu-001 requested jobs", "update scheduler lab requested")
}

func TestARevertJustAfterARolloutIsNoDrift(t *testing.T) {
	m := newModel(2)
	m.scarce, m.Applied = true, m.Desired
	m.image("b")
	m.pass(0)
	m.image("")
	m.pass(0)
	m.shows(t, "1 2")
}

func TestTheCanaryOfAnAbandonedImageNeverOpens(t *testing.T) {
	m := newModel(2)
	m.run("1", time.Hour, 1, 2)
	m.resize(4)
	m.image("b")
	m.step(m.plan())
	m.image(badImage)
	m.pass(0)
	m.pass(time.Hour)
	m.shows(t, "1 2 [3b] [4bad]")
}
