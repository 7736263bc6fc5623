package planner

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
)

func TestAMachineMissingFromAListingKeepsItsPlace(t *testing.T) {
	m := newModel(3)
	m.lose("lab-gpu-002")
	out := m.plan()
	expect(t, out, "create machine lab-gpu-002 missing")
	if out.Orders != nil {
		t.Errorf("the roster would become %v", out.Orders.Roster)
	}
}

func TestASurplusMachineLeavesTheRosterOnlyWhenCloudAndHeadAgree(t *testing.T) {
	m := newModel(2)
	m.pool("gpu", "big", 1)
	m.lose("lab-gpu-002")
	expect(t, m.plan())
	m.Report.Nodes[1].Ready = false
	expect(t, m.plan(), "update scheduler lab changed")
}

func TestARemovedPoolStaysDeclaredWhileItHasMachines(t *testing.T) {
	m := newModel(2)
	m.run("1", time.Hour, 1, 2)
	delete(m.Cluster.Pools, "gpu")
	m.pool("cpu", "huge", 1)
	m.converge()
	if pool := m.Orders.Pools["gpu"]; pool.MaxSize != 2 || m.Orders.Hardware[pool.MachineType].CPUs != 8 || len(m.Orders.Roster) != 4 {
		t.Errorf("orders are %+v", m.Orders)
	}
}

func TestAWorkersHardwareIsNotRedescribed(t *testing.T) {
	m := newModel(1)
	m.Cluster.MachineTypes["big"] = schema.MachineType{Arch: "amd64", CPUs: 4}
	m.Cluster.Users["ada"] = schema.User{UID: 2001}
	m.converge()
	expect(t, m.plan(), "update scheduler lab changed disruptive")
	if cpus := m.Orders.Hardware["big"].CPUs; cpus != 8 || len(m.Orders.Users) != 1 {
		t.Errorf("orders are %+v", m.Orders)
	}
	m.lose("lab-gpu-001")
	m.converge()
	if expect(t, m.plan()); m.Orders.Hardware["big"].CPUs != 4 {
		t.Errorf("with no worker left, the hardware is still %+v", m.Orders.Hardware)
	}
}

func TestAUIDDoesNotChangeHandsInOneStep(t *testing.T) {
	m := newModel(1)
	m.Cluster.Users = map[string]schema.User{"ada": {UID: 2001}}
	m.converge()
	m.Cluster.Users = map[string]schema.User{"grace": {UID: 2001}}
	expect(t, m.plan(), "delete user ada removed", "create user grace added", "deny id-changed")
}

func TestWrittenIsNotInEffectUntilReported(t *testing.T) {
	for name, tc := range map[string]struct {
		spoil func(*model)
		want  []string
	}{
		"no report":        {func(m *model) { m.Report = nil }, []string{"update scheduler lab pending head"}},
		"a stale report":   {func(m *model) { m.Now = m.Now.Add(time.Hour) }, []string{"update scheduler lab pending head"}},
		"an earlier head":  {func(m *model) { m.Report.InstanceID = "gone" }, []string{"update scheduler lab pending head"}},
		"earlier orders":   {func(m *model) { m.Report.Generation-- }, []string{"update scheduler lab pending head"}},
		"Slurm unreadable": {func(m *model) { m.Report.Unknown = "timeout" }, []string{"update scheduler lab pending head"}},
		"rejected": {
			func(m *model) {
				m.Report.Problem = &wire.Problem{Generation: m.Orders.Generation, Message: "no", Rejected: true}
			},
			[]string{"update scheduler lab pending rejected"},
		},
		"a laggard":          {func(m *model) { m.Report.Nodes[1].Generation-- }, []string{"update node lab-gpu-002 pending node"}},
		"an earlier machine": {func(m *model) { m.Report.Nodes[0].InstanceID = "gone" }, []string{"update node lab-gpu-001 pending node"}},
		"a foreign node":     {func(m *model) { m.Report.Foreign = []string{"other"} }, []string{"warn foreign-node"}},
		"a closing partition": {
			func(m *model) { m.Report.Partitions = []wire.PartitionState{{Name: "old", Closing: true}} },
			[]string{"delete partition old pending jobs"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(2)
			expect(t, m.plan())
			tc.spoil(m)
			expect(t, m.plan(), tc.want...)
		})
	}
}

func TestASilentNodeAndALongJobHoldBackNoOtherChange(t *testing.T) {
	m := newModel(2)
	m.run("1", 1000*time.Hour, 2)
	m.sick[gpu(1)] = true
	m.pool("cpu", "huge", 1)
	m.Cluster.Partitions["debug"] = schema.Partition{Pools: []string{"cpu"}, MaxTime: "1h30m"}
	m.pass(0)
	expect(t, m.plan(), "update node lab-gpu-001 pending node")
	if minutes, member := m.Orders.Partitions["debug"].MaxMinutes, m.member("lab-cpu-001"); minutes != 90 || member.InstanceID == "" || member.Close.Order != 0 {
		t.Errorf("the limit is %d minutes, and the partition's node %+v", minutes, member)
	}
}

func TestLostOrdersContinueFromTheReport(t *testing.T) {
	m := newModel(1)
	m.Orders, m.Report.Generation = nil, 41
	if orders := m.plan().Orders; orders.Generation != 42 || len(orders.Roster) != 2 {
		t.Errorf("orders are %+v", orders)
	}
}

func TestAFailedCreateBacksOff(t *testing.T) {
	m := newModel(1)
	m.lose("lab-gpu-001")
	m.Attempts = store.Attempts{"pool/gpu": {Error: "no capacity", Failures: 4, Failed: m.Now}}
	m.Now = m.Now.Add(7 * time.Second)
	expect(t, m.plan(), "create machine lab-gpu-001 missing retry")
	m.Now = m.Now.Add(time.Second)
	expect(t, m.plan(), "create machine lab-gpu-001 missing")
}

func TestAFreezeTakesSudoAwayAndGivesItToNobody(t *testing.T) {
	m := newModel(1)
	m.Cluster.Users = map[string]schema.User{"ada": {UID: 2001, Sudo: true}, "bob": {UID: 2002}, "cy": {UID: 2003, Sudo: true}}
	m.converge()
	accepted := m.Cluster
	m.Cluster.Users = map[string]schema.User{"ada": {UID: 2001}, "bob": {UID: 2002, Sudo: true}, "cy": {UID: 2003, Sudo: true}}
	planned, frozen, stored := m.plan().Orders, Revoke(m.Input).Orders, WithoutRevoked(accepted, m.Cluster)
	if planned == nil || frozen == nil {
		t.Fatalf("the orders are %v, and in a freeze %v", planned, frozen)
	}
	for name, want := range map[string][3]bool{"ada": {}, "bob": {true, false, false}, "cy": {true, true, true}} {
		if got := [3]bool{planned.Users[name].Sudo, frozen.Users[name].Sudo, stored.Users[name].Sudo}; got != want {
			t.Errorf("%s's sudo, as planned, in a freeze and as stored, is %v, want %v", name, got, want)
		}
	}
}

func TestRepairChangesNothingButTheRoster(t *testing.T) {
	m := newModel(2)
	users := map[string]wire.User{"newer": {UID: 2001}}
	m.Orders.Users = users
	m.lose("lab-gpu-001")
	m.pool("gpu", "big", 5)
	m.plan()
	expect(t, Repair(m.Input), "create machine lab-gpu-001 missing")
	m.step(Repair(m.Input))
	m.step(Repair(m.Input))
	if !cmp.Equal(m.Orders.Users, users) || m.Orders.Roster[0].InstanceID != fmt.Sprint(m.made) || len(m.Orders.Roster) != 3 {
		t.Errorf("orders are %+v", m.Orders)
	}
}
