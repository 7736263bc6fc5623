//go:build linux

package slurm

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestNodesAreReadInOldAndNewSpellings(t *testing.T) {
	for record, want := range map[string]node{
		"State=IDLE*+DRAIN\n   Reason=a State=DOWN [b] [root@17]\n":                     {state: "idle", drain: true, silent: true, reason: "a State=DOWN [b]", rawReason: "a State=DOWN [b]", reasonTime: 17},
		"State=DOWN+CLOUD+NOT_RESPONDING\n   BootTime=None":                             {state: "down", silent: true},
		"State=IDLE+COMPLETING+DRAIN":                                                   {state: "completing", drain: true, working: true},
		"State=UNKNOWN+CLOUD CPUAlloc=2":                                                {state: "unknown", working: true},
		"State=IDLE+DRAIN+INVALID_REG SlurmdStartTime=9":                                {state: "idle", drain: true, invalid: true, started: 9},
		"State=MIXED Gres=gpu:h100:8(S:0-1),nic:2 GresUsed=gpu:h100:3(IDX:0,2-3),nic:1": {state: "mixed", working: true, gpus: 8, gpusUsed: 3},
		"State=IDLE Gres=gpu:4 GresUsed=gpu:(null):0(IDX:N/A)":                          {state: "idle", gpus: 4},
	} {
		want.name = "a"
		got, err := parseNode("NodeName=a " + record)
		if diff := cmp.Diff(&want, got, cmp.AllowUnexported(node{})); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", record, err, diff)
		}
	}
}

func TestUnreadableOutputIsAnErrorNotAnEmptyQueue(t *testing.T) {
	for _, texts := range [][2]string{{"NodeName=a", ""}, {"", "slurm_load_jobs error"}, {"", "MARK1|ada|main"}} {
		if _, err := parseSnapshot(texts[0], "", texts[1], "MARK"); err == nil {
			t.Errorf("%q was accepted", texts)
		}
	}
}

func TestHostListsExpand(t *testing.T) {
	if got := strings.Join(expand("a[998-1000],b,r[1,3]n[08-09]"), " "); got != "a998 a999 a1000 b r1n08 r1n09 r3n08 r3n09" {
		t.Errorf("got %s", got)
	}
	if got := len(expand("a[0-9223372036854775806],b[1-60000],c[1-60000]")); got != 1<<16 {
		t.Errorf("an endless list gave %d names", got)
	}
}

// TestNoStateEndsAJobOrOverridesAPerson tries every combination that decide sees.
func TestNoStateEndsAJobOrOverridesAPerson(t *testing.T) {
	steps := map[step]int{}
	for bits := range 1 << 8 {
		on := func(i int) bool { return bits>>i&1 == 1 }
		for _, state := range []string{"idle", "mixed", "down", "unknown"} {
			for _, reason := range []string{reasonVacant, reasonSilent, "Kill task failed", "Low fan speed", "muster is wrong", "Not responding to ping"} {
				n := &node{state: state, drain: on(0), reason: reason, started: 100, booted: 90, reasonTime: 95}
				if on(1) {
					n.reasonTime = 50
				}
				busy, member, opened := on(2), wire.Member{}, "old"
				agent := head.Status{InstanceID: "new", Ready: on(3), Started: time.Unix(100, 0)}
				if on(4) {
					member = wire.Member{Name: "a", InstanceID: "new"}
				}
				if on(5) {
					opened = "new"
				}
				if on(6) {
					agent.InstanceID = "old"
				}
				if on(7) {
					agent.Started = time.Unix(101, 0)
				}
				got, _ := decide(n, busy, standing{member: member, agent: agent, opened: opened})
				steps[got]++
				persons := n.closed() && (reason == "Low fan speed" || reason == "muster is wrong" || reason == "Not responding to ping")
				fit := on(3) && on(4) && !on(6) && !on(7)
				if persons && got != leave || got == down && (busy || !n.drain) || got == resume && !fit || on(4) && on(5) && (got == drain || got == down) {
					t.Fatalf("step %d for %+v, busy %v, member %+v, agent %+v, opened for %s", got, n, busy, member, agent, opened)
				}
			}
		}
	}
	if len(steps) != 4 {
		t.Errorf("only steps %v were ever taken", steps)
	}
}

// reading describes a controller that has the layout, with every node down.
func reading(l *layout, partitionState string, jobs ...wire.Job) *snapshot {
	s := &snapshot{byName: map[string]*node{}, busy: map[string]bool{}, jobs: jobs}
	for name := range l.nodes("lab") {
		s.byName[name] = &node{state: "down"}
	}
	for name := range l.Partitions {
		s.partitions = append(s.partitions, livePartition{name, map[string]string{"State": partitionState}})
	}
	for _, job := range jobs {
		for _, name := range job.Nodes {
			s.busy[name] = true
		}
	}
	return s
}

func TestNothingIsRemovedUntilSeenClosedAndEmpty(t *testing.T) {
	orders := agenttest.Orders()
	l := (*layout)(nil).next(&orders, nil, nil)
	orders.Pools, orders.Partitions = nil, nil
	step := func(now *snapshot, partitions, pools int) {
		t.Helper()
		if l = l.next(&orders, now, nil); len(l.Partitions) != partitions || len(l.Pools) != pools {
			t.Fatalf("got %+v, want %d partitions and %d pools", l, partitions, pools)
		}
	}
	step(reading(l, "UP"), 1, 1)
	if p := l.Partitions["main"]; !p.Closing || p.Default {
		t.Errorf("got %+v", p)
	}
	step(reading(l, "UP"), 1, 1)
	step(nil, 1, 1)
	step(reading(l, "DRAIN", wire.Job{Partition: "other,main"}), 1, 1)
	step(reading(l, "DRAIN", wire.Job{Partition: "other", Nodes: []string{"lab-gpu-002"}}), 0, 1)
	open := reading(l, "")
	open.byName["lab-gpu-001"].state = "idle"
	step(open, 0, 1)
	step(reading(l, ""), 0, 0)
}

func TestDeclaredNodesFollowTheirMachines(t *testing.T) {
	orders := agenttest.Orders()
	first := (*layout)(nil).next(&orders, nil, nil)
	orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: first.Pools["gpu"].Count}
	if diff := cmp.Diff(first, first.next(&orders, nil, nil)); diff != "" {
		t.Errorf("growth within the headroom changed the layout:\n%s", diff)
	}

	// One machine is of the old type, and one that left the roster holds a job.
	orders.Pools["gpu"] = wire.Pool{MachineType: "small", MaxSize: 2}
	orders.Roster = []wire.Member{
		{Name: "lab-gpu-002", InstanceID: "2", Role: wire.RoleWorker, Pool: "gpu", MachineType: "big"},
		{Name: "lab-gpu-odd", Role: wire.RoleWorker, Pool: "gpu", MachineType: "big"},
	}
	next := first.next(&orders, reading(first, "UP", wire.Job{Nodes: []string{"lab-gpu-003"}}), nil)
	if got := slices.Sorted(maps.Keys(next.Pools["gpu"].Except)); !slices.Equal(got, []int{2, 3}) {
		t.Errorf("nodes %v keep the old hardware", got)
	}
	c := &Controller{Config: Config{Cluster: "lab"}}
	if got := c.render(next, "").gres; got != "NodeName=lab-gpu-[002-003] Name=gpu Type=h100 File=/dev/nvidia[0-7]\n" {
		t.Errorf("gres.conf is %q", got)
	}
	for node, want := range map[string]string{"lab-gpu-001": "0  true", "lab-gpu-003": "8 h100 true", "lab-gpu-999": "0  false"} {
		gpuType, count, err := DeclaredGPUs(c.render(next, "").common, node)
		if got := fmt.Sprintf("%d %s %v", count, gpuType, err == nil); got != want {
			t.Errorf("%s reads %q from slurm.conf, want %q", node, got, want)
		}
	}
}

func TestExtraConfMergesAsPeopleWriteIt(t *testing.T) {
	orders := agenttest.Orders()
	orders.ExtraConf = "\ufeff# ClusterName=x é\r\n  treewidth = 50 # why\r\nSlurmdParameters=config_overrides,\\\nshutdown_on_reboot\nDefMemPerCPU=9\nMinJobAge=5\\"
	c := &Controller{Config: Config{Cluster: "lab"}}
	if err := parseExtra(orders.ExtraConf).check(c.fixed("")); err != nil {
		t.Fatal(err)
	}
	text := c.render((*layout)(nil).next(&orders, nil, nil), "").text(false)
	for _, want := range []string{"\ntreewidth = 50\n", "\nSlurmdParameters=config_overrides,shutdown_on_reboot\n", "\nMinJobAge=5\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	for _, key := range []string{"treewidth", "slurmdparameters", "defmempercpu"} {
		if n := strings.Count(strings.ToLower(text), key); n != 1 {
			t.Errorf("%s is set %d times", key, n)
		}
	}
}

func TestExtraConfCannotMoveWhatTheAgentReliesOn(t *testing.T) {
	for _, line := range []string{"statesavelocation = /tmp", "MinJobAge=5 SlurmdPort=1", "Auth\\\nType=auth/none", "INCLUDE /x", "ControlMachine=x", "DebugFlags=Gres MinJobAge=5"} {
		if err := parseExtra("# fine\n" + line).check((&Controller{}).fixed("")); err == nil || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%q gave %v", line, err)
		}
	}
}

func TestExtraConfKeepsItsOwnDefinitionsWhileTheyHoldJobs(t *testing.T) {
	before := parseExtra("PartitionName=side Nodes=ALL\nNodeName=g[1-2]")
	for next, job := range map[string]wire.Job{"NodeName=g[1-2]": {Partition: "side"}, "PartitionName=side\nNodeName=g1": {Nodes: []string{"g2"}}} {
		if before.strands(parseExtra(next), reading(&layout{}, "", job)) == nil || before.strands(parseExtra(next), nil) == nil {
			t.Errorf("%q would end %+v", next, job)
		}
		if err := before.strands(parseExtra(next), reading(&layout{}, "")); err != nil {
			t.Error(err)
		}
	}
}

func TestSlurmsReasonsAreToldFromPeoples(t *testing.T) {
	for reason, slurms := range map[string]bool{
		"Kill task failed (JobId=7 StepId=0)":                   true,
		"Low socket*core*thread count, Low CPUs":                true,
		"Low RealMemory (reported:1 < 100.00% of configured:2)": true,
		"gres/gpu count reported lower than configured (0 < 8)": true,
		"Prolog error":                                 true,
		"Prolog error, ops is looking":                 false,
		"Node unexpectedly rebooted twice (ticket 12)": false,
	} {
		if got := (&node{drain: true, reason: reason}).closedBySlurm(); got != slurms {
			t.Errorf("%q: got %v", reason, got)
		}
	}
}

func TestUnreadableControllerIsSparedUntilItCountsAsHung(t *testing.T) {
	c := &Controller{}
	c.daemon.Root = t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		if c.survivable(t.Context(), "") == nil {
			t.Error("a failed read was taken for an empty queue")
		}
		time.Sleep(hungAfter)
		if err := c.survivable(t.Context(), ""); err != nil {
			t.Errorf("a hung controller is never restarted: %v", err)
		}
	})
}

// The loader is tested against the same list, so validate refuses what a head would.
func TestEveryFixedSettingIsPublished(t *testing.T) {
	for _, s := range (&Controller{}).fixed("/state") {
		if !slices.Contains(wire.FixedSettings(), s.key) {
			t.Errorf("wire.FixedSettings lacks %s", s.key)
		}
	}
}
