//go:build linux

package slurm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// queue reads the jobs as squeue would print them, beside the nodes.
func queue(t *testing.T, nodes string, jobs ...jobRecord) *snapshot {
	t.Helper()
	var text strings.Builder
	for _, job := range jobs {
		for _, field := range jobFields {
			value, set := job[field]
			if !set {
				value = "(null)"
			}
			text.WriteString(value + "MARK")
		}
		text.WriteString("\n")
	}
	s, err := parseSnapshot(nodes, "", text.String(), "MARK")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestJobsAreReadWhateverTheirNames(t *testing.T) {
	s := queue(t, "",
		jobRecord{
			"JobArrayID": "7", "UserName": "ada", "Partition": "a", "State": "RUNNING", "EndTime": "60", "StartTime": "9", "SubmitTime": "8", "Reason": "None",
			"NodeList": "n-[009-010],x", "NumNodes": "3", "tres-per-node": "gres:gpu:h100:2", "BatchFlag": "0", "AllocNodes": "login", "Name": "\x1b[2J\n8|bob|n-001|",
		},
		jobRecord{
			"JobArrayID": "9_[1-5]", "Partition": "a,b", "State": "PENDING", "EndTime": "60", "StartTime": "30", "Reason": "Priority", "Account": "ml",
			"NumNodes": "2-4", "NumTasks": "5", "tres-per-task": "cpu=2,gres/gpu=1", "BatchFlag": "1", "AllocNodes": "login", "Name": "N/A",
		})
	want := []wire.Job{
		{
			ID: "7", User: "ada", Partition: "a", State: "running", End: time.Unix(60, 0), Started: time.Unix(9, 0), Submitted: time.Unix(8, 0),
			Nodes: []string{"n-009", "n-010", "x"}, NodeCount: 3, GPUs: 6, From: "login", Name: " [2J 8|bob|n-001|",
		},
		{ID: "9_[1-5]", Partition: "a,b", State: "pending", Reason: "Priority", Account: "ml", NodeCount: 2, GPUs: 5, Name: "N/A"},
	}
	if diff := cmp.Diff(want, s.jobs); diff != "" || s.empty("b") || s.mayHoldJob("n-001") {
		t.Errorf("busy %v\n%s", s.busy, diff)
	}
}

// controller has a directory and orders, and no slurmctld.
func controller(t *testing.T, roster ...wire.Member) *Controller {
	t.Helper()
	c, err := Open(Config{Cluster: "lab", Name: "lab-head", Dir: t.TempDir(), Equipped: func() bool { return false }, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	orders := agenttest.Orders()
	orders.Roster = roster
	c.daemon.Root, c.orders, c.state.Good = c.Dir, &orders, (*layout)(nil).next(&orders, nil, nil)
	return c
}

func saveNodes(t *testing.T, c *Controller, texts ...string) {
	t.Helper()
	var data []byte
	for _, text := range texts {
		data = append(append(binary.BigEndian.AppendUint32(data, uint32(len(text)+1)), text...), 0, 0, 0, 0, 0)
	}
	if err := os.WriteFile(filepath.Join(c.stateDir(), "node_state"), data, 0o600); err != nil {
		t.Fatal(err)
	}
}

var closedWorker = wire.Member{Name: "a", InstanceID: "1", Role: wire.RoleWorker, Close: wire.Closure{Order: 5, Reason: "rollout"}}

func TestOnlyADrainedNodeIsAcknowledgedAsEmpty(t *testing.T) {
	const reason = "\n Reason=muster: closed (rollout) [root@1]"
	on := func(state string) []jobRecord {
		return []jobRecord{{"JobArrayID": "1", "State": state, "NodeList": "a"}}
	}
	for _, test := range []struct {
		nodes string
		jobs  []jobRecord
		want  string
	}{
		{"NodeName=a State=IDLE", nil, "none"},
		{"NodeName=b State=IDLE+DRAIN" + reason, nil, "none"},
		{"NodeName=a State=DOWN" + reason, nil, "none"},
		{"NodeName=a State=ALLOCATED+DRAIN" + reason, nil, "busy"},
		{"NodeName=a State=MIXED+DRAIN" + reason, nil, "busy"},
		{"NodeName=a State=IDLE+COMPLETING+DRAIN" + reason, nil, "busy"},
		{"NodeName=a State=IDLE+DRAIN" + reason, on("SUSPENDED"), "busy"},
		{"NodeName=a State=IDLE+DRAIN" + reason, on("COMPLETING"), "busy"},
		{"NodeName=a State=IDLE+DRAIN" + reason, []jobRecord{{"JobArrayID": "1", "State": "RUNNING", "NodeList": "b", "BatchFlag": "0", "AllocNodes": "a.internal"}}, "busy"},
		{"NodeName=a State=IDLE+DRAIN" + reason, nil, "empty"},
		{"NodeName=a State=DOWN+DRAIN+NOT_RESPONDING" + reason, nil, "empty"},
	} {
		c, now := controller(t, closedWorker), queue(t, test.nodes, test.jobs...)
		saveNodes(t, c, "a", "muster: closed (rollout)")
		ack := c.acks(now, c.placed(now.jobs))["a"]
		if got := map[wire.Ack]string{{}: "none", {Order: 5, InstanceID: "1"}: "busy", {Order: 5, InstanceID: "1", Empty: true}: "empty"}[ack]; got != test.want {
			t.Errorf("%q with %v gave %+v, want %s", test.nodes, test.jobs, ack, test.want)
		}
	}
}

func TestADrainIsAcknowledgedOnlyOnceSaved(t *testing.T) {
	c, now := controller(t, closedWorker), queue(t, "NodeName=a State=IDLE+DRAIN\n Reason=fan [root@1]\nNodeName=b State=IDLE")
	for _, saved := range [][]string{nil, {"a", "a", "b", "fan"}, {"b", "fan", "a", "a fan"}} {
		if saveNodes(t, c, saved...); len(c.acks(now, nil)) > 0 {
			t.Errorf("acknowledged with %q saved", saved)
		}
	}
	if saveNodes(t, c, "a", "a", "fan\nsee ticket", "b"); len(c.acks(now, nil)) != 1 {
		t.Error("a saved drain was not acknowledged")
	}
	if view, err := c.Observe(t.Context()); err == nil || len(view.Acks) > 0 {
		t.Errorf("with no controller to read, got %+v and %v", view.Acks, err)
	}
}

func TestAClosedNodeIsNeverOpenedAndLosesJobsOnlyToEviction(t *testing.T) {
	for bits := range 1 << 6 {
		on := func(i int) bool { return bits>>i&1 == 1 }
		for _, state := range []string{"idle", "mixed", "down"} {
			for _, reason := range []string{"", reasonVacant, closureReason("rollout"), reasonSilent, "Node unexpectedly rebooted", "Prolog error", "fan"} {
				n := &node{state: state, drain: on(0), reason: reason, rawReason: reason, started: 100}
				s := standing{member: closedWorker, agent: head.Status{InstanceID: "1", Ready: on(1)}}
				if s.member.Close.Evict = on(2); on(3) {
					s.opened = "1"
				}
				if on(4) {
					s.member.Close, s.agent.Withdrawn = wire.Closure{}, "a mount must change"
				}
				got, _ := decide(n, on(5), s)
				if got == resume || got == down && !s.member.Close.Evict || !n.barred() && got != drain ||
					n.closedByPerson() && got != leave && moveFor(n, got, s).reason != reason {
					t.Fatalf("step %d for %+v, busy %v, and %+v", got, n, on(5), s)
				}
			}
		}
	}
}

func TestACordonAlwaysCountsAsAPersons(t *testing.T) {
	for _, text := range []string{"", `"`, reasonVacant, `"` + reasonVacant + `"`, closureReason("x"), "Prolog error", "ada: fan"} {
		if reason := personsReason(text); !(&node{drain: true, reason: strings.Trim(reason, `"`)}).closedByPerson() {
			t.Errorf("%q became %q", text, reason)
		}
	}
}

func TestAPauseOutlastsTheAgentAndThenLapses(t *testing.T) {
	self := wire.Member{Name: "lab-head", InstanceID: "1", Role: wire.RoleHead, Close: wire.Closure{Order: 5, Final: true}}
	synctest.Test(t, func(t *testing.T) {
		c := controller(t, self)
		c.state.Pause = pause{Order: 5, InstanceID: "1", Since: time.Now()}
		if err := c.Converge(t.Context(), c.orders, nil); !errors.Is(err, errPaused) {
			t.Fatal(err)
		}
		if view, err := c.Observe(t.Context()); err == nil || view.Acks[self.Name] != (wire.Ack{Order: 5, InstanceID: "1", Empty: true, Stopped: true}) {
			t.Errorf("got %+v and %v", view.Acks, err)
		}
		time.Sleep(wire.HeadPause)
		c.warned = warning{order: 5, spread: true}
		if err := c.tendHosts(t.Context(), nil); err != nil || c.paused() {
			t.Errorf("it stopped the controller twice for one closure: %v", err)
		}
		if ack := c.acks(queue(t, ""), nil)[self.Name]; !ack.Lapsed || ack.Stopped {
			t.Errorf("got %+v", ack)
		}
	})
}

func TestTheHeadWaitsForMachinesThatRunSlurm(t *testing.T) {
	roster := []wire.Member{{Name: "a", InstanceID: "1", Role: wire.RoleWorker}}
	for _, test := range []struct {
		conf, opened string
		want         bool
	}{{"new", "1", false}, {"old", "", true}, {"", "1", true}, {"", "", false}} {
		if got := lagging(roster, map[string]head.Status{"a": {SlurmConf: test.conf}}, map[string]string{"a": test.opened}, "new"); got != test.want {
			t.Errorf("%+v gave %v", test, got)
		}
	}
}

func TestABootEndsOnlyWhenAnotherIsKnown(t *testing.T) {
	member, before := wire.Member{InstanceID: "1"}, boot{InstanceID: "1", ID: "x"}
	for status, want := range map[*head.Status]bool{
		{}: false, {InstanceID: "1"}: false, {InstanceID: "1", Boot: "x"}: false, {InstanceID: "0", Boot: "y"}: false, {InstanceID: "1", Boot: "y"}: true,
	} {
		if _, over := before.next(member, *status, time.Time{}); over != want {
			t.Errorf("%+v gave %v", status, over)
		}
	}
	if _, over := (boot{}).next(member, head.Status{InstanceID: "1", Boot: "x"}, time.Time{}); over {
		t.Error("a first boot ended another")
	}
}

func TestDemandCountsWhatNodesWouldStart(t *testing.T) {
	orders := agenttest.Orders()
	orders.Pools = map[string]wire.Pool{
		"gpu":   {MachineType: "big", MaxSize: 6, Elastic: true, Features: []string{"fast", "ib"}},
		"cpu":   {MachineType: "small", MaxSize: 3, Elastic: true},
		"fixed": {MachineType: "small", MaxSize: 3},
	}
	orders.Partitions = map[string]wire.Partition{"main": {Pools: []string{"gpu", "cpu"}, MaxMinutes: 90}, "fixed": {Pools: []string{"fixed"}}}
	l := (*layout)(nil).next(&orders, nil, nil)
	for _, test := range []struct {
		job  jobRecord
		want string
	}{
		{jobRecord{}, "0 1"},
		{jobRecord{"Reason": "ReqNodeNotAvail, UnavailableNodes:lab-gpu-[001-022]"}, "0 1"},
		{jobRecord{"Reason": "ReqNodeNotAvail, Reserved for maintenance"}, "0 0"},
		{jobRecord{"Reason": "Dependency"}, "0 0"},
		{jobRecord{"Reason": "QOSMaxGRESPerUser"}, "0 0"},
		{jobRecord{"TimeLimit": "1:30:00"}, "0 1"},
		{jobRecord{"TimeLimit": "1-00:00:00"}, "0 0"},
		{jobRecord{"ReqNodes": "lab-gpu-001"}, "0 0"},
		{jobRecord{"Partition": "fixed"}, "0 0"},
		{jobRecord{"Partition": "fixed,main"}, "0 1"},
		{jobRecord{"JobArrayID": "1_[1-7:2]"}, "0 2"},
		{jobRecord{"JobArrayID": "1_[1-900%3]", "OverSubscribe": "NO"}, "0 3"},
		{jobRecord{"JobArrayID": "1_[1-4000000]"}, "6 3"},
		{jobRecord{"JobArrayID": "1_[1-9]", "tres-per-job": "gres:gpu:2"}, "3 0"},
		{jobRecord{"tres-per-job": "gres/gpu:h100:20", "NumNodes": "3", "MaxNodes": "3"}, "3 0"},
		{jobRecord{"tres-per-node": "gres:gpu:l4"}, "0 0"},
		{jobRecord{"tres-per-node": "gres:gpu:9"}, "0 0"},
		{jobRecord{"NumNodes": "7", "MaxNodes": "7", "tres-alloc": "mem=700M,node=7"}, "0 0"},
		{jobRecord{"MinMemory": "1.50T", "tres-alloc": "mem=1.50T,node=1"}, "1 0"},
		{jobRecord{"NumCPUs": "4", "MinMemory": "8G", "tres-alloc": "mem=32G,node=1"}, "1 0"},
		{jobRecord{"Feature": "(slow|fast)&ib"}, "1 0"},
		{jobRecord{"Feature": "fast&slow"}, "0 0"},
	} {
		job := jobRecord{
			"JobArrayID": "1", "State": "PENDING", "Reason": "Resources", "Partition": "main",
			"NumNodes": "1", "MaxNodes": "1", "NumCPUs": "1", "MinMemory": "100M", "tres-alloc": "cpu=1,mem=100M,node=1",
		}
		maps.Copy(job, test.job)
		counts := demand(&orders, l, queue(t, "", job))
		if got := fmt.Sprint(counts["gpu"], counts["cpu"]); got != test.want || len(counts) != 2 {
			t.Errorf("%v gave %v, want %s", test.job, counts, test.want)
		}
	}
}
