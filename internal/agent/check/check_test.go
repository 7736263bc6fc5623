//go:build linux

package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// A lab is a queue over four nodes, a to d, that ends a job once they are idle.
type lab struct {
	scene
	jobs      map[string]listed
	submitted []submission
	// diagnosis is what a node's diagnostic says.
	diagnosis  map[string]string
	slow       string
	preempting bool
	refusal    error
}

func newLab() *lab {
	l := &lab{jobs: map[string]listed{}, diagnosis: map[string]string{}}
	l.workers, l.orders = map[string]head.Worker{}, &wire.Orders{
		Hardware:   map[string]wire.Hardware{"a3": {GPUs: 8}},
		Partitions: map[string]wire.Partition{"high": {Pools: []string{"gpu"}, Priority: 9}, "low": {Pools: []string{"gpu"}, Priority: 1}},
	}
	task := wire.Task{ID: "x", Verb: wire.TaskCheck, Nodes: []string{"a", "b", "c", "d"}, Check: wire.CheckOrder{Level: 1, NCCL: true, Seconds: 600, Expected: map[string]float64{"a3": 120}}}
	for _, name := range task.Nodes {
		l.orders.Roster = append(l.orders.Roster, wire.Member{Name: name, InstanceID: "1", Role: wire.RoleWorker, Pool: "gpu", MachineType: "a3"})
		l.workers[name] = head.Worker{State: "idle"}
	}
	l.orders.Tasks = []wire.Task{task}
	return l
}

func (l *lab) list(context.Context) (map[string]listed, error) {
	for _, s := range l.submitted {
		job := l.jobs[s.name]
		if job.ended() || slices.ContainsFunc(s.nodes, func(name string) bool { return !l.idle(name) }) {
			continue
		}
		job.state, job.spoken, job.gist = "COMPLETED", true, l.diagnosis[s.nodes[0]]
		if bus := map[bool]int{true: 30, false: 300}[slices.Contains(s.nodes, l.slow)]; len(s.nodes) == 2 {
			job.gist = "8000000000 1 float none -1" + strings.Repeat(fmt.Sprintf(" %d %d %[2]d 0", 8000000/bus, bus), 2) + "\n# Avg bus bandwidth : 200\n"
		} else if strings.HasPrefix(job.gist, "failed") {
			job.state = "FAILED"
		}
		l.jobs[s.name] = job
	}
	return maps.Clone(l.jobs), nil
}

func (l *lab) submit(_ context.Context, s submission) error {
	if l.refusal == nil {
		l.submitted, l.jobs[s.name] = append(l.submitted, s), listed{id: s.name, state: "PENDING"}
	}
	return l.refusal
}

func (l *lab) cancel(_ context.Context, ids []string) error {
	for _, id := range ids {
		l.jobs[id] = listed{id: id, state: "CANCELLED"}
	}
	return nil
}

func (l *lab) preempts(context.Context) (bool, error) { return l.preempting, nil }

// Every pass is made by a new agent, which still has the task in its orders.
func TestWhatACheckFindsAcrossRestarts(t *testing.T) {
	busy := func(l *lab) { l.workers["b"] = head.Worker{State: "allocated"} }
	for name, c := range map[string]struct {
		prepare        func(*lab)
		verdicts, says string
		jobs           int
	}{
		"healthy":    {func(*lab) {}, "passed passed passed passed", "", 6},
		"slow":       {func(l *lab) { l.slow = "b" }, "passed slow passed passed", "slow with a, d", 8},
		"busy":       {busy, "passed unchecked passed passed", "busy until the timeout", 6},
		"preempting": {func(l *lab) { busy(l); l.preempting = true }, "passed unchecked passed passed", "busy until the timeout", 5},
		"cordoned":   {func(l *lab) { l.workers["b"] = head.Worker{Drain: true, Reason: "fan"} }, "passed unchecked passed passed", "closed to jobs: fan", 5},
		"faulty":     {func(l *lab) { l.diagnosis["b"] = "failed: 7 of its 8 GPUs answer" }, "passed failed passed passed", "7 of its 8", 6},
		"no dcgmi":   {func(l *lab) { l.diagnosis["b"] = "lacks: dcgmi" }, "passed untestable passed passed", "datacenter-gpu-manager-4", 6},
		"no tests":   {func(l *lab) { l.diagnosis["b"] = "lacks: all_gather_perf" }, "passed untestable passed passed", "/opt/nccl-tests", 6},
		"refused":    {func(l *lab) { l.refusal = errors.New("over a limit") }, "untestable untestable untestable untestable", "", 0},
		"two nodes":  {func(l *lab) { l.slow, l.orders.Tasks[0].Nodes = "a", []string{"a", "b"} }, "suspect suspect", "cannot be told apart", 3},
		"all slow":   {func(l *lab) { l.orders.Tasks[0].Check.Expected["a3"] = 400 }, "suspect suspect suspect suspect", "no pair of its pool passed", 10},
		"interrupted": {func(l *lab) {
			l.orders.Tasks = append(l.orders.Tasks, wire.Task{ID: "y", Verb: wire.TaskEndCheck, Check: wire.CheckOrder{Of: "x"}})
		}, "unchecked unchecked unchecked unchecked", "interrupted", 0},
	} {
		t.Run(name, func(t *testing.T) {
			l, dir, now := newLab(), t.TempDir(), time.Now()
			c.prepare(l)
			var result wire.CheckResult
			for pass := range 15 {
				r := New(dir, "", slog.New(slog.DiscardHandler))
				r.queue, r.scene = l, l.scene
				err := r.pass(t.Context(), now.Add(time.Duration(pass)*time.Minute))
				if err == nil {
					result, err = r.Result("x")
				}
				if err != nil || r.taken["x"] != (wire.TaskResult{ID: "x"}) {
					t.Fatal(err, r.taken)
				}
			}
			var verdicts []string
			for _, node := range result.Nodes {
				verdicts = append(verdicts, string(node.Verdict))
			}
			if !result.Done || strings.Join(verdicts, " ") != c.verdicts || !strings.Contains(result.Nodes[1].Reason, c.says) || len(l.submitted) != c.jobs {
				t.Errorf("after %d jobs: %+v", len(l.submitted), result)
			}
			for _, s := range l.submitted {
				if !l.jobs[s.name].ended() || s.partition != "low" {
					t.Errorf("job %+v is %s", s, l.jobs[s.name].state)
				}
			}
		})
	}
}
