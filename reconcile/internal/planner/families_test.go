package planner

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func domainModel(size int) *model {
	m := unbuiltModel(size)
	m.shape = func(r *plan.Resource) { r.Domain = 3 }
	m.converge()
	return m
}

func TestAPoolShrinksByItsLeastBusyDomain(t *testing.T) {
	m := domainModel(9)
	m.run("1", time.Hour, 2)
	m.run("2", time.Hour, 9)
	m.resize(6)
	m.converge()
	m.shows(t, "1 2 3 7 8 9")
	m.resize(9)
	m.converge()
	m.shows(t, "1 2 3 4 5 6 7 8 9")
}

func TestAPoolFollowsTheQueueInWholeDomains(t *testing.T) {
	m := domainModel(0)
	m.edit(func(p *schema.Pool) { p.MaxSize = 9 })
	m.demand = map[string]int{"gpu": 4}
	m.pass(0)
	m.shows(t, "1 2 3 4 5 6")
	m.demand = nil
	m.run("1", 0, 1)
	m.run("2", 0, 6)
	m.pass(time.Hour)
	m.shows(t, "1 2 3 4 5 6")
	m.complete("1")
	m.pass(time.Hour)
	m.shows(t, "4 5 6")
}

func TestADomainRollsTogetherOnceAllOfItIsEmpty(t *testing.T) {
	m := domainModel(6)
	m.run("1", time.Hour, 5)
	m.image("b")
	m.converge()
	m.shows(t, "1b 2b 3b [4] [5] [6]")
	says(t, m.plan(), plan.WaitJobs, "lab-gpu-005 is not yet empty")
	m.end("1")
	m.report()
	m.step(m.plan())
	if got := m.deleted[3:]; len(got) != 3 {
		t.Errorf("with a budget of one, the next pass deletes %v", got)
	}
	m.converge()
	m.shows(t, "1b 2b 3b 4b 5b 6b")
}

func TestDomainsFailAndBackOffApart(t *testing.T) {
	template := &plan.Resource{Batched: true, Domain: 3}
	key := func(n int) string {
		return Key(plan.Change{Action: plan.Create, Name: gpu(n), Pool: "gpu", Desired: template})
	}
	if key(1) != key(3) || key(3) == key(4) {
		t.Errorf("the keys are %s, %s and %s", key(1), key(3), key(4))
	}
}

func flexModel(size int) *model {
	m := unbuiltModel(size)
	m.shape = func(r *plan.Resource) { r.Together = true }
	m.converge()
	return m
}

func (m *model) grant() {
	for i := range m.Actual {
		if r := &m.Actual[i]; r.Queued {
			r.Queued, r.Busy, r.Address, r.Expires = false, "", "10.0.1."+r.ID, m.Now.Add(48*time.Hour)
		}
	}
	m.pass(0)
}

func TestAQueueIsNoFailureAndCanBeLeft(t *testing.T) {
	m := flexModel(3)
	m.pass(72 * time.Hour)
	if phase := m.ledger().Phase; phase != "" || len(m.deleted) > 0 {
		t.Fatalf("a queued pool left the cluster %q, and deleted %v", phase, m.deleted)
	}
	m.image("b")
	m.converge()
	m.shows(t, "1b 2b 3b")
	m.resize(1)
	m.converge()
	m.shows(t, "1b")
	m.Cluster.State = schema.StateTerminated
	m.converge()
	if m.shows(t, ""); m.ledger().Phase != plan.PhaseTerminated {
		t.Errorf("the cluster is %q", m.ledger().Phase)
	}
}

func TestAnExpiredPoolQueuesAgainAllAtOnce(t *testing.T) {
	m := flexModel(3)
	m.grant()
	m.run("7", 100*time.Hour, 1)
	m.pass(25 * time.Hour)
	expect(t, m.plan(), "warn machines-expire")
	m.end("7")
	m.lose(gpu(1))
	m.pass(23 * time.Hour)
	says(t, m.plan(), plan.WaitOperation, "together")
	m.lose(gpu(2))
	m.lose(gpu(3))
	m.report()
	created := slices.DeleteFunc(m.plan().Changes, func(c plan.Change) bool { return c.Action != plan.Create || c.Waiting != "" })
	if len(created) != 3 {
		t.Errorf("the next plan is %q", lines(m.plan()))
	}
}

func TestAncillariesGoOnceNothingNeedsThem(t *testing.T) {
	m := newModel(1)
	m.Actual = append(m.Actual,
		plan.Resource{Ref: plan.Ref{Kind: plan.Placement, Name: "spare"}, Pool: "gpu", Ancillary: true},
		plan.Resource{Ref: plan.Ref{Kind: plan.Network, Name: "rdma"}, Ancillary: true, UsedBy: "machine lab-gpu-001"},
		plan.Resource{Ref: plan.Ref{Kind: plan.Builder, Name: "builder"}, Ancillary: true, UsedBy: "image a"})
	m.soldOut = true
	m.resize(2)
	m.converge()
	if len(m.deleted) > 0 {
		t.Fatalf("%v went while a machine was missing", m.deleted)
	}
	m.resize(1)
	m.converge()
	m.Cluster.State = schema.StateTerminated
	m.converge()
	m.find("rdma").UsedBy = ""
	m.converge()
	for _, name := range []string{"spare", "rdma", "builder"} {
		if m.find(name) != nil {
			t.Errorf("%s is left", name)
		}
	}
	if m.deleted[0] != "spare" || m.ledger().Phase != plan.PhaseTerminated {
		t.Errorf("deleted %v, and the cluster is %s", m.deleted, m.ledger().Phase)
	}
}

func TestNoMachineIsGivenUpBeforeItsSuccessorsImageIsBuilt(t *testing.T) {
	m := newModel(2)
	image := plan.Resource{Ref: plan.Ref{Kind: plan.Image, Name: "b"}}
	m.shape = func(r *plan.Resource) {
		if r.Fields["image"] == "b" {
			r.Needs = []plan.Ref{image.Ref}
		}
	}
	m.image("b")
	m.pass(2 * time.Hour)
	m.shows(t, "1 2")
	says(t, m.plan(), plan.WaitDependency, "needs image b")
	m.Actual = append(m.Actual, image)
	m.converge()
	m.shows(t, "1b 2b")
}

func TestSlurmIsUpgradedOnTheHeadFirst(t *testing.T) {
	m := newModel(2)
	software := schema.Software{SlurmVersion: "25.11.4"}
	m.Cluster.Head.Image, m.Cluster.Head.Software = "b", software
	m.edit(func(p *schema.Pool) { p.Image, p.Software = "b", software })
	m.Cluster.Pools["new"] = schema.Pool{MachineType: "big", Size: 1, MaxSize: 1, Image: "b", Software: software}
	m.sick["lab-head"] = true
	m.report()
	m.converge()
	if m.shows(t, "1 2"); m.find("lab-new-001") != nil || !slices.Equal(m.deleted, []string{"lab-head"}) {
		t.Fatalf("before the head is ready, %v are deleted and the plan is %q", m.deleted, lines(m.plan()))
	}
	says(t, m.plan(), plan.WaitDependency, "new Slurm first")
	m.sick["lab-head"] = false
	m.pass(0)
	m.shows(t, "1b 2b")
	expect(t, m.plan())
}

func TestRenamingAPoolOfUnreservedGPUsIsRefused(t *testing.T) {
	m := unbuiltModel(1)
	m.scarce = true
	m.converge()
	delete(m.Cluster.Pools, "gpu")
	m.pool("train", "big", 1)
	if got := lines(m.plan()); !slices.Contains(got, "deny pool-renamed") {
		t.Errorf("the plan is %q", got)
	}
	m.pool("train", "huge", 1)
	if got := lines(m.plan()); slices.Contains(got, "deny pool-renamed") {
		t.Errorf("for another machine type the plan is %q", got)
	}
}

func TestDisablingAUserNamesTheirInteractiveJobs(t *testing.T) {
	m := newModel(1)
	m.Cluster.Users["ada"] = schema.User{UID: 2001}
	m.converge()
	m.run("7", 0, 1)
	m.Cluster.Users["ada"] = schema.User{UID: 2001, Disabled: true}
	expect(t, m.plan(), "update user ada changed")
	m.Report.Jobs[0].From = "lab-login-001"
	expect(t, m.plan(), "update user ada changed", "warn interactive-jobs")
}
