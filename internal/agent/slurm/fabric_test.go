//go:build linux

package slurm

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/wire"
)

func follow(before *layout, orders *wire.Orders, now *snapshot, oldest release) *layout {
	next := before.next(orders, now, nil)
	next.Fabric = next.fabric(before, orders, now, oldest)
	return next
}

func placedAt(n int, place ...string) wire.Member {
	return wire.Member{Name: nodeName("lab", "gpu", n), Role: wire.RoleWorker, Pool: "gpu", MachineType: "big", Topology: place}
}

func TestTheTreeHasEveryNodeAndOutlastsMachines(t *testing.T) {
	orders := agenttest.Orders()
	orders.Roster = []wire.Member{placedAt(1, "c", "b", "s"), placedAt(2, "c", "b", "s")}
	l := follow(nil, &orders, nil, 2205)
	if got := l.topology("lab"); got != "" {
		t.Errorf("one place gave %q", got)
	}
	orders.Roster = append(orders.Roster, placedAt(4, "c", "d\nInclude /x", "s"))
	l = follow(l, &orders, nil, 2205)
	got := regexp.MustCompile(`_\w{8}x|#topology `).ReplaceAllString(l.topology("lab"), "")
	for _, want := range []string{
		"TopologyPlugin=topology/tree\n", "=s Nodes=lab-gpu-[001-002]\n", "=s Nodes=lab-gpu-[004-004]\n",
		"=unplaced Nodes=lab-gpu-[003-003],lab-gpu-[005-018]\n", "=c Switches=b,d-Include-x\n", "=root Switches=c,unplaced\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	orders.Roster = []wire.Member{placedAt(1), placedAt(4, "c", "d\nInclude /x", "s")}
	if diff := cmp.Diff(l, follow(l, &orders, nil, 2205)); diff != "" {
		t.Errorf("machines that left changed the layout:\n%s", diff)
	}
	orders.Roster = []wire.Member{placedAt(2, "c", "e", "s")}
	before, after := labController.render(l, "").common, labController.render(follow(l, &orders, nil, 2205), "").common
	for node, want := range map[string]bool{"lab-gpu-001": false, "lab-gpu-002": true} {
		if restarts := SlurmdFingerprint(before, node) != SlurmdFingerprint(after, node); restarts != want {
			t.Errorf("a move of lab-gpu-002 restarts the slurmd of %s: %v", node, restarts)
		}
	}
	l.ExtraConf = "TopologyPlugin=topology/none"
	if text := labController.render(l, "").common; strings.Contains(text, "SwitchName") {
		t.Errorf("the team's own topology was overridden:\n%s", text)
	}
}

func TestDomainsGetWhatTheReleaseAndTheClusterAllow(t *testing.T) {
	withPool := func(pool wire.Pool, partition string) func(*wire.Orders) {
		return func(o *wire.Orders) {
			o.Pools["other"] = pool
			o.Partitions[partition] = wire.Partition{Pools: append(o.Partitions[partition].Pools, "other")}
		}
	}
	const block, leaf = "BlockName=gpu-domain-2 Nodes=lab-gpu-[019-036]\n", "SwitchName=gpu-domain-2 Nodes=lab-gpu-[019-036]\n"
	for name, test := range map[string]struct {
		oldest release
		edit   func(*wire.Orders)
		want   string
	}{
		"an old release":          {2311, func(*wire.Orders) {}, leaf},
		"CPUs apart":              {2405, withPool(wire.Pool{MachineType: "small"}, "cpu"), block},
		"CPUs in the partition":   {2511, withPool(wire.Pool{MachineType: "small"}, "main"), leaf},
		"other GPUs":              {2511, withPool(wire.Pool{MachineType: "big"}, "old"), leaf},
		"domains of another size": {2511, withPool(wire.Pool{MachineType: "big", Domain: 9}, "old"), leaf},
	} {
		orders := agenttest.Orders()
		orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: 18, Domain: 18}
		test.edit(&orders)
		text := labController.render(follow(nil, &orders, nil, test.oldest), "").common
		if !strings.Contains(text, test.want) || !strings.Contains(text, "PrologFlags=Alloc") || strings.Contains(text, "nvidia_imex") != (test.oldest >= 2405) {
			t.Errorf("%s gave\n%s", name, text)
		}
	}
	mixed := queue(t, "NodeName=a State=IDLE Version=23.11.4\nNodeName=gone State=DOWN Version=22.05.8\nNodeName=new State=DOWN")
	if got := mixed.oldest(2411, map[string]string{"a": "1", "new": "2"}); got != 2311 {
		t.Errorf("the oldest release is %s", got)
	}
}

func TestHowJobsStartChangesOnlyWithAnEmptyQueue(t *testing.T) {
	orders := agenttest.Orders()
	l := follow(nil, &orders, nil, 2511)
	orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: 2, Domain: 18}
	for now, want := range map[*snapshot]bool{nil: false, reading(l, "UP", wire.Job{}): false, reading(l, "UP"): true} {
		if f := follow(l, &orders, now, 2511).Fabric; f.IMEX != want || f.EarlyProlog != want || !f.SlowHooks {
			t.Errorf("with %+v, got %+v", now, f)
		}
	}
}

func TestSlurmIsAskedOnceAboutAJobsGPUs(t *testing.T) {
	now, c, asked := queue(t, "NodeName=a State=MIXED Gres=gpu:2\nNodeName=b State=MIXED Gres=gpu:8\nNodeName=c State=MIXED Gres=gpu:8"), &Controller{}, ""
	for range 2 {
		jobs := []wire.Job{
			{ID: "1", State: "running", GPUs: 2, Nodes: []string{"a"}},
			{ID: "2", State: "running", GPUs: 4, Nodes: []string{"b", "c"}},
			{ID: "3", State: "pending", GPUs: 4},
		}
		c.addDevices(jobs, now, func(id string) (string, error) {
			asked += id
			return "JobId=2 JobName=x\n Nodes=a CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:0)\n   JOB_GRES=gpu:4\n" +
				"     Nodes=b CPU_IDs=0-1 Mem=9 GRES=nic:1(IDX:7),gpu:h100:3(IDX:0,2-3)\n     Nodes=c CPU_IDs=2 Mem=9 GRES=gpu:1(IDX:5)\n", nil
		})
		if got := fmt.Sprint(jobs[0].Devices, jobs[1].Devices, jobs[2].Devices); got != "map[a:[0 1]] map[b:[0 2 3] c:[5]] map[]" || asked != "2" {
			t.Errorf("got %s, asking about %s", got, asked)
		}
	}
}

func TestARequeuedJobIsDemandAndAPostponedOneIsNot(t *testing.T) {
	for _, test := range []struct {
		restarts string
		wait     time.Duration
		want     int
	}{{"1", 2 * time.Minute, 1}, {"0", 2 * time.Minute, 0}, {"1", time.Hour, 0}} {
		eligible := strconv.FormatInt(time.Now().Add(test.wait).Unix(), 10)
		s := queue(t, "", jobRecord{"JobArrayID": "1", "State": "PENDING", "Reason": "BeginTime", "RestartCnt": test.restarts, "EligibleTime": eligible})
		if len(s.needs) != test.want {
			t.Errorf("%+v gave %v", test, s.needs)
		}
	}
}
