package planner

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func (m *model) adopt(name string) {
	m.edit(func(p *schema.Pool) { p.Adopt = map[string]schema.Adoption{name: {DeleteOnRemoval: true}} })
}

func TestARolloutLeavesAnAdoptedInstanceOpen(t *testing.T) {
	m := unbuiltModel(2)
	m.adopt("old")
	m.converge()
	m.image("new")
	if m.pass(0); !slices.Equal(slices.Sorted(slices.Values(m.deleted)), []string{gpu(1), gpu(2)}) || m.member("old").Close.Order != 0 || !m.member("old").Adopted {
		t.Errorf("deleted %v, and the adopted one is %+v", m.deleted, m.member("old"))
	}
}

func TestAQuarantineLastsUntilAPersonActs(t *testing.T) {
	m := repairModel(4)
	m.adopt("old")
	m.converge()
	id := m.find("old").ID
	m.faults[id], m.cures[id] = &wire.Fault{ID: "fault", Since: m.Now, Action: wire.ActionReboot, Reason: "Xid"}, plan.ReplaceMachine
	for _, wait := range []time.Duration{0, time.Hour, time.Hour, 8 * 24 * time.Hour, time.Hour} {
		m.pass(wait)
	}
	m.gave(t, "reboot old")
	expect(t, m.plan(), "warn node-quarantined")
}

func TestAnInstanceThatHasNotJoinedNeitherFailsItsClusterNorIsDeletedByAFailure(t *testing.T) {
	m := unbuiltModel(0)
	m.adoptedImage = badImage
	m.adopt("old")
	m.pass(0)
	if m.pass(100 * time.Hour); m.ledger().Phase != "" {
		t.Errorf("it failed: %s", m.ledger().Cause)
	}

	m = unbuiltModel(0)
	m.Cluster.Head.Image = badImage
	m.adopt("old")
	m.pass(0)
	m.Now = m.Now.Add(100 * time.Hour)
	for out := m.plan(); m.step(out); out = m.plan() {
		if slices.ContainsFunc(out.Changes, plan.Change.DeletesAdopted) {
			t.Fatalf("the plan is %q", lines(out))
		}
	}
	if m.ledger().Phase != plan.PhaseFailed || m.find("old") != nil {
		t.Errorf("the phase is %q, and the plan %q", m.ledger().Phase, lines(m.plan()))
	}
}

func TestTheCanaryIsANodeWhoseJobsCanMove(t *testing.T) {
	m := newModel(2)
	m.run("training", time.Hour, 1)
	m.run("serving", 100*time.Hour, 2)
	m.jobs[1].Movable = true
	m.image("new")
	m.pass(0)
	if first, second := m.member(gpu(1)).Close, m.member(gpu(2)).Close; first.Order != 0 || !second.Vacate || second.Evict || len(m.deleted) > 0 {
		t.Errorf("the closures are %+v and %+v, and %v are deleted", first, second, m.deleted)
	}
}
