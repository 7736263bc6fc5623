package planner

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestTerminationWaitsForJobsAndCannotBeUndone(t *testing.T) {
	m := newModel(2)
	m.run("1", time.Hour, 2)
	m.Cluster.State = schema.StateTerminated
	m.pass(0)
	expect(t, m.plan(), "delete machine lab-head removed dependency", "delete machine lab-gpu-002 removed jobs")

	// Only the head can say when the job has ended, so a lost one is brought back.
	m.lose("lab-head")
	m.pass(0)
	m.shows(t, "[2]")

	m.Cluster.State = schema.StateRunning
	if got := lines(m.plan()); !slices.Contains(got, "deny cluster-terminated") {
		t.Errorf("the plan is %q", got)
	}
	m.Cluster.State = schema.StateTerminated
	m.complete("1")
	if expect(t, m.plan()); m.ledger().Phase != plan.PhaseTerminated || len(m.Actual) != 1 || len(m.killed) > 0 {
		t.Errorf("the phase is %s, %v remain and %v were killed", m.ledger().Phase, m.Actual, m.killed)
	}
	expect(t, Forget(m.Input, nil), "delete mailbox box removed")
}

func TestASilentHeadHoldsATerminationUnlessItIsForced(t *testing.T) {
	m := newModel(1)
	m.run("1", time.Hour, 1)
	m.find("lab-head").Fields = map[string]string{"machineType": "big", "image": badImage}
	m.Cluster.State = schema.StateTerminated
	m.pass(time.Hour)
	m.shows(t, "[1]")
	m.Cluster.ForceTerminate = true
	if m.pass(0); m.ledger().Phase != plan.PhaseTerminated {
		t.Errorf("the plan is %q", lines(m.plan()))
	}
}

func TestANewClusterThatCannotComeUpFailsAndStaysFailed(t *testing.T) {
	for cause, spoil := range map[string]func(*model){
		"its head could not be made: machine/lab-head: sold out": func(m *model) { m.soldOut = true },
		"its head did not come up":                               func(m *model) { m.Cluster.Head.Image = badImage },
		"pool gpu did not come up: lab-gpu-002: unwell":          func(m *model) { m.image(brokenImage) },
	} {
		m := unbuiltModel(2)
		spoil(m)
		m.pass(0)
		if m.pass(179 * time.Minute); m.ledger().Phase != "" {
			t.Fatalf("it failed before its deadline: %s", m.ledger().Cause)
		}
		m.pass(time.Minute)
		m.soldOut, m.Cluster.Head.Image = false, ""
		m.image("")
		m.pass(time.Minute)
		if expect(t, m.plan(), "warn cluster-failed"); !strings.Contains(m.ledger().Cause, cause) || len(m.Actual) != 1 {
			t.Errorf("the cause is %q, and %v remain", m.ledger().Cause, m.Actual)
		}
	}
}

func TestAClusterDoesNotFailForTimeAloneOrOnceItHasWorked(t *testing.T) {
	abandoned := unbuiltModel(2)
	abandoned.step(abandoned.plan())
	abandoned.step(abandoned.plan())
	abandoned.pass(100 * time.Hour)
	abandoned.shows(t, "1 2")

	partial := unbuiltModel(2)
	partial.sick[gpu(2)] = true
	partial.pass(0)
	partial.sick[gpu(1)] = true
	partial.pass(100 * time.Hour)
	partial.shows(t, "1 2")
}

func TestAReplacementOnRequestWaitsForJobsAndHappensOnce(t *testing.T) {
	m := newModel(2)
	m.run("1", time.Hour, 1)
	id := m.request(plan.Request{Verb: plan.VerbReplace, Nodes: []string{gpu(1)}})
	m.image("unapplied")
	serve := func() {
		m.Desired = m.expand(m.Cluster)
		for m.step(Serve(m.Input)) {
		}
	}
	serve()
	m.shows(t, "[1] 2")
	m.end("1")
	m.report()
	serve()
	m.shows(t, "1 2")
	if progress := m.ledger().Requests[id]; !progress.Done || progress.Error != "" || len(m.deleted) != 1 {
		t.Errorf("the request is %+v, and %v were deleted", progress, m.deleted)
	}
}

func TestAnUncordonWithdrawsAReplacement(t *testing.T) {
	m := newModel(1)
	m.run("1", time.Hour, 1)
	id := m.request(plan.Request{Verb: plan.VerbReplace, Nodes: []string{gpu(1)}})
	m.pass(0)
	m.request(plan.Request{Verb: plan.VerbUncordon, Nodes: []string{gpu(1)}})
	m.pass(0)
	if m.shows(t, "1"); !strings.Contains(m.ledger().Requests[id].Error, "withdrawn") {
		t.Errorf("the request is %+v", m.ledger().Requests[id])
	}
}

func TestARestartIsAllAtOnceAndIsSentAgainOnlyIfItWasLost(t *testing.T) {
	m := newModel(3)
	id := m.request(plan.Request{Verb: plan.VerbRestart, Nodes: []string{gpu(1), gpu(2), gpu(3)}})
	out := m.plan()
	out.Changes = slices.DeleteFunc(out.Changes, func(c plan.Change) bool { return c.Name == gpu(3) })
	m.step(out)
	m.pass(time.Minute)
	expect(t, m.plan(), "update machine lab-gpu-003 requested node")
	m.pass(time.Minute)
	if m.pass(time.Hour); m.boots[gpu(1)] != 1 || m.boots[gpu(3)] != 1 || !m.ledger().Requests[id].Done {
		t.Errorf("the boots are %v, and the request is %+v", m.boots, m.ledger().Requests[id])
	}
}

func TestARequestThatNobodyBeganLapses(t *testing.T) {
	m := newModel(1)
	m.request(plan.Request{Verb: plan.VerbRestart, Nodes: []string{gpu(1)}})
	if m.pass(61 * time.Minute); len(m.boots) > 0 {
		t.Error("the machine was restarted")
	}
}

func TestEveryWriteKeepsTheTimeOfTheFirst(t *testing.T) {
	m := newModel(1)
	founded := m.Now
	m.resize(2)
	m.pass(time.Hour)
	if !m.Orders.Founded.Equal(founded) {
		t.Errorf("the orders were founded at %v, and now say %v", founded, m.Orders.Founded)
	}
}
