package planner

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestScalingInTakesBrokenThenIdleThenTheSoonestToEnd(t *testing.T) {
	m := newModel(5)
	m.sick[gpu(1)] = true
	m.run("1", time.Hour, 3)
	m.run("2", 2*time.Hour, 4, 5)
	for _, step := range []struct {
		size int
		want string
	}{{4, "2 3 4 5"}, {3, "3 4 5"}, {2, "[3] 4 5"}, {3, "3 4 5"}} {
		m.resize(step.size)
		m.pass(0)
		m.shows(t, step.want)
	}
}

func TestADrainingNodeKeepsItsTurnUnlessAnotherStaysIdle(t *testing.T) {
	m := newModel(2)
	m.run("1", 2*time.Hour, 1)
	m.run("2", time.Hour, 2)
	m.resize(1)
	m.pass(0)
	m.complete("1")
	m.shows(t, "1 [2]")
	m.pass(2 * time.Minute)
	m.shows(t, "2")
}

func TestNamedNodesGoAndTheOthersKeepTheirMachines(t *testing.T) {
	m := newModel(4)
	m.run("1", time.Hour, 2)
	m.Cluster.Nodes = map[string]schema.Node{gpu(1): {Removed: true}, gpu(2): {Removed: true}}
	m.resize(2)
	m.pass(0)
	m.shows(t, "[2] 3 4")
	m.complete("1")
	m.resize(3)
	m.pass(0)
	if m.shows(t, "3 4 5"); len(m.deleted) != 2 {
		t.Errorf("deleted %v", m.deleted)
	}
}

func TestOnlyThisClosuresAcknowledgementRetiresAMachine(t *testing.T) {
	for name, spoil := range map[string]func(*model, *wire.Node){
		"a stale report":       func(m *model, _ *wire.Node) { m.Now = m.Now.Add(time.Hour) },
		"Slurm unreadable":     func(m *model, _ *wire.Node) { m.Report.Unknown = "timeout" },
		"the node is omitted":  func(_ *model, n *wire.Node) { *n = wire.Node{} },
		"an earlier order":     func(_ *model, n *wire.Node) { n.Ack.Order-- },
		"an earlier machine":   func(_ *model, n *wire.Node) { n.Ack.InstanceID = "gone" },
		"closed but not empty": func(_ *model, n *wire.Node) { n.Ack.Empty = false },
		"a job is completing": func(m *model, n *wire.Node) {
			m.Report.Jobs = []wire.Job{{State: "completing", Nodes: []string{n.Name}}}
		},
	} {
		m := newModel(1)
		m.resize(0)
		m.step(m.plan())
		spoil(m, &m.Report.Nodes[0])
		if m.step(m.plan()); len(m.deleted) > 0 {
			t.Errorf("with %s, %v was deleted", name, m.deleted)
		}
		m.pass(0)
		m.shows(t, "")
	}
}

func TestADoomedMachineIsNotReopenedByARevert(t *testing.T) {
	m := newModel(2)
	m.resize(1)
	m.step(m.plan())
	m.Orders = m.plan().Orders // The delete is on its way, and the cloud does not show it yet.
	m.resize(2)
	if out := m.plan(); out.Orders != nil && !out.Orders.Roster[1].Close.Final {
		t.Fatalf("the roster would become %+v", out.Orders.Roster)
	}
	m.pass(0)
	m.shows(t, "1 2")
}

func TestMachinesAddedByHandAreTheSurplusAndDrainFirst(t *testing.T) {
	m := newModel(2)
	for _, name := range []string{gpu(3), "lab-gpu-copy"} {
		m.boot(plan.Resource{Ref: plan.Ref{Kind: plan.Machine, Name: name}, Pool: "gpu", Fields: map[string]string{"machineType": "big"}})
	}
	m.run("1", time.Hour, 3)
	m.pass(time.Hour)
	m.pass(time.Hour)
	expect(t, m.plan(), "delete machine lab-gpu-copy drift disruptive", "delete machine lab-gpu-003 drift jobs")
	if m.complete("1"); !slices.Equal(m.deleted, []string{gpu(3)}) {
		t.Errorf("deleted %v", m.deleted)
	}
}

func elasticModel(size, maxSize int) *model {
	m := newModel(size)
	m.edit(func(p *schema.Pool) { p.MaxSize = maxSize })
	m.converge()
	return m
}

func TestAPoolFollowsTheQueueUpAndDownToZero(t *testing.T) {
	m := elasticModel(0, 3)
	m.demand = map[string]int{"gpu": 2}
	m.report()
	expect(t, m.plan(), "create machine lab-gpu-001 demand", "create machine lab-gpu-002 demand")
	m.pass(time.Hour)
	m.pass(time.Hour) // Nodes that a waiting job needs are not idle.
	m.shows(t, "1 2")
	m.run("1", time.Hour, 1, 2)
	m.pass(0)
	m.shows(t, "1 2 3")
	m.demand = nil
	m.pass(9 * time.Minute)
	m.shows(t, "1 2 3")
	m.pass(time.Minute)
	m.shows(t, "1 2")
	m.complete("1")
	m.pass(10 * time.Minute)
	m.shows(t, "")
	expect(t, m.plan())
}

func TestAutoscalingUsesTheProvenImageAndIgnoresARolloutsDemand(t *testing.T) {
	m := elasticModel(3, 9)
	m.run("1", time.Hour, 2, 3)
	m.image(brokenImage)
	m.pass(0)
	m.demand = map[string]int{"gpu": 1}
	m.pass(0)
	m.shows(t, "[1broken] 2 3 4")

	m = elasticModel(3, 9)
	m.run("1", time.Hour, 2, 3)
	m.image("b")
	m.pass(0)
	m.demand = map[string]int{"gpu": 3}
	m.pass(0)
	m.shows(t, "1b [2] [3]")
}

func TestAnEmptyPoolStillProvesANewImage(t *testing.T) {
	m := elasticModel(1, 3)
	m.edit(func(p *schema.Pool) { p.Size = 0 })
	m.pass(time.Hour)
	m.shows(t, "")
	m.image("b")
	m.pass(0)
	m.shows(t, "1b")
	m.pass(time.Hour)
	m.shows(t, "")
	expect(t, m.plan())
}
