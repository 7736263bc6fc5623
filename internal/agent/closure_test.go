//go:build linux

package agent_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/wire"
)

func (c *cluster) member(name string) *wire.Member {
	return &c.orders.Roster[slices.IndexFunc(c.orders.Roster, func(m wire.Member) bool { return m.Name == name })]
}

// shut gives machines a closure in the next orders.
func (c *cluster) shut(names ...string) {
	for _, name := range names {
		c.member(name).Close = wire.Closure{Order: c.orders.Generation + 1, Reason: "rollout"}
	}
}

func (c *cluster) awaitNode(name, what string, check func(wire.Node) bool) wire.Node {
	c.Helper()
	return agenttest.Node(c.await(name+" to be "+what, func(r wire.Report) bool { return check(agenttest.Node(r, name)) }), name)
}

func (c *cluster) awaitAck(name string) wire.Node {
	c.Helper()
	m := c.member(name)
	return c.awaitNode(name, "acknowledged", func(n wire.Node) bool { return n.Ack.Order == m.Close.Order && n.Ack.InstanceID == m.InstanceID })
}

func (c *cluster) awaitEmpty(name string) {
	c.Helper()
	c.awaitAck(name)
	c.awaitNode(name, "empty", func(n wire.Node) bool { return n.Ack.Empty })
}

func (c *cluster) awaitOpen(name string) {
	c.Helper()
	id := c.member(name).InstanceID
	c.awaitNode(name, "open", func(n wire.Node) bool {
		return n.InstanceID == id && n.Ready && !n.Drain && n.State != "down" && n.Ack == wire.Ack{}
	})
}

// ask sends tasks, and returns the first report that has all their results.
func (c *cluster) ask(tasks ...wire.Task) wire.Report {
	c.Helper()
	for i := range tasks {
		tasks[i].ID = fmt.Sprint(c.orders.Generation, "-", i)
	}
	c.orders.Tasks = tasks
	c.send()
	return c.await("the tasks", func(r wire.Report) bool {
		return slices.EqualFunc(r.Tasks, tasks, func(r wire.TaskResult, t wire.Task) bool { return r.ID == t.ID })
	})
}

func (c *cluster) awaitRequeued(job string) {
	c.Helper()
	c.eventually(headName, "scontrol -o show job "+job+" | grep 'JobState=PENDING.* Restarts=1 '")
	c.root(headName, "scancel "+job)
}

func TestClosuresEndNoJob(t *testing.T) {
	c, ada := start(t)
	var job string

	c.step("a draining node is not taken for a drained one", func() {
		job = c.hold(ada, "-w "+gpu1+" --gpus=2", "srun hostname")
		c.root(headName, "scontrol update nodename="+gpu2+" state=drain reason=fan")
		c.shut(gpu1, gpu2)
		c.orders.ExtraConf = "MaxJobCuont=5"
		c.rejected()
		if n := c.awaitAck(gpu1); n.Ack.Empty || !n.Ready || n.Cordoned || !n.IdleSince.IsZero() || n.Reason != "muster: closed (rollout)" {
			c.Errorf("the busy node is %+v", n)
		}
		if n := c.awaitAck(gpu2); !n.Ack.Empty || !n.Cordoned || n.Reason != "fan" || n.IdleSince.IsZero() || n.Boot == "" {
			c.Errorf("the node that a person drained is %+v", n)
		}
		if r := c.Report(); !r.Worked || len(r.Jobs) != 1 || r.Jobs[0].GPUs != 2 || r.Jobs[0].NodeCount != 1 || r.Jobs[0].From != "" || r.Jobs[0].Started.IsZero() || r.Jobs[0].Submitted.IsZero() {
			c.Errorf("the report is %+v", r)
		}
		c.orders.ExtraConf = ""
		c.send()
	})

	c.step("an acknowledged drain is in the state that a crash leaves", func() {
		c.root(headName, "scontrol update nodename="+gpu2+" state=resume")
		c.awaitNode(gpu2, "closed again", func(n wire.Node) bool { return n.Ack.Empty && n.Drain && !n.Cordoned })
		// The agent is held, so that it cannot close anything again.
		c.expect(c.root(headName, `agent=$(for p in /proc/[0-9]*; do case $(readlink $p/exe) in /var/lib/muster/*) echo ${p#/proc/};; esac; done)
			kill -STOP $agent; trap "kill -CONT $agent" EXIT
			kill -9 `+pidOf("slurmctld")+`; sleep 0.2
			slurmctld -D >/dev/null 2>&1 &
			sinfo -h -N -o '%N %E' -t drain -n `+gpu1+","+gpu2+`; kill $!; wait $!`),
			gpu1+" muster: closed (rollout)\n"+gpu2+" muster: closed (rollout)")
	})

	c.step("a canary is ready without having been open", func() {
		waiting := c.as(ada, "sbatch --parsable -o canary --wrap hostname")
		// One replaces a machine, one is its node's first, and one never boots.
		const first, absent = "lab-gpu-003", "lab-gpu-004"
		c.create(gpu2)
		c.create(first)
		c.orders.Roster = append(c.orders.Roster, wire.Member{Name: absent, InstanceID: "1", Address: "10.0.0.99", Role: wire.RoleWorker, Pool: "gpu", MachineType: "big"})
		c.shut(gpu2, first, absent)
		c.send()
		for _, name := range []string{gpu2, first} {
			if c.awaitEmpty(name); !c.awaitReady(name).Drain {
				c.Errorf("%s is open", name)
			}
		}
		c.awaitEmpty(absent)
		c.expect(c.as(ada, "squeue -h -o %T -j "+waiting), "PENDING")
		c.destroy(first)
		c.destroy(absent)
		c.member(gpu2).Close = wire.Closure{}
		c.send()
		c.awaitOpen(gpu2)
		c.eventually(headName, "grep -x "+gpu2+" /home/ada/canary")
	})

	c.step("a suspended job keeps its node from being empty", func() {
		c.root(headName, "scontrol suspend "+job)
		r := c.await("the suspension", func(r wire.Report) bool { return len(r.Jobs) == 1 && r.Jobs[0].State == "suspended" })
		if n := agenttest.Node(r, gpu1); n.Ack.Empty || n.Ack.Order == 0 {
			c.Errorf("the node is %+v", n)
		}
		c.root(headName, "scontrol resume "+job)
	})

	c.step("the login node is empty once its interactive job has gone", func() {
		c.as(ada, "setsid srun -J shell sleep 1000 >/dev/null 2>&1 </dev/null & until squeue -h -t running -n shell | grep -q .; do sleep 0.1; done")
		c.shut(loginName)
		c.send()
		if n := c.awaitAck(loginName); n.Ack.Empty || !slices.ContainsFunc(c.Report().Jobs, func(j wire.Job) bool { return j.From == loginName }) {
			c.Errorf("the login node is %+v, and the jobs %+v", n, c.Report().Jobs)
		}
		c.member(loginName).Close.Evict = true
		c.send()
		c.awaitEmpty(loginName)
		c.member(loginName).Close = wire.Closure{}
	})

	c.step("a stream of jobs begins", func() {
		c.as(ada, `setsid sh -c 'until [ -e enough ]; do
			[ $(squeue -h -n stream | wc -l) -lt 4 ] && sbatch --parsable -J stream -o stream-%j -N1-2 --wrap "srun true && srun sleep 0.5" >>submitted
			sleep 0.2
		done; touch ended' >/dev/null 2>&1 </dev/null &`)
	})

	c.step("the head stops its scheduler, and its replacement does not", func() {
		queued := c.as(ada, "sbatch --parsable -H --wrap true")
		c.shut(headName)
		c.send()
		c.awaitEmpty(headName)
		c.root(gpu1, "grep MessageTimeout /run/muster/slurm.conf")
		c.member(headName).Close.Final = true
		c.send()
		c.awaitNode(headName, "stopped", func(n wire.Node) bool { return n.Ack.Stopped })
		if r := c.Report(); r.Unknown == "" || agenttest.Node(r, gpu1).Ack != (wire.Ack{}) {
			c.Errorf("a scheduler that cannot be read gave %+v", r)
		}
		c.root(headName, "! kill -0 "+pidOf("slurmctld"))
		c.create(headName)
		r := c.await("the queue, under the old orders", func(r wire.Report) bool {
			return slices.ContainsFunc(r.Jobs, func(j wire.Job) bool { return j.ID == queued })
		})
		if ack := agenttest.Node(r, headName).Ack; ack != (wire.Ack{}) {
			c.Errorf("the new head answered the old one's closure: %+v", ack)
		}
		c.apply()
		c.expect(c.as(ada, "squeue -h -o %T -j "+queued+"; scancel "+queued), "PENDING")
		c.expect(c.release(ada, job), gpu1)
	})

	c.step("the last old node is replaced, and the stream has lost no job", func() {
		c.awaitEmpty(gpu1)
		c.create(gpu1)
		c.send()
		c.awaitOpen(gpu1)
		c.as(ada, "srun -w "+gpu1+" true; touch enough; until [ -e ended ] && ! squeue -h | grep -q .; do sleep 0.1; done")
		c.Log(c.as(ada, "grep . stream-* || true"))
		// A requeued job would have two records.
		c.expect(c.root(headName, `sed -n 's/^JobId=\([0-9]*\) .* Name=stream JobState=\([A-Z_]*\) .*/\1 \2/p' /var/lib/muster/state/private/slurmctld/jobcomp.log | sort -n`),
			c.as(ada, "[ -s submitted ] && sed 's/$/ COMPLETED/' submitted"))
	})
}

func TestRequestsAndDemand(t *testing.T) {
	c, ada := start(t)

	c.step("jobs wait for a pool that has no machine", func() {
		c.orders.Hardware["medium"] = wire.Hardware{CPUs: 8, ThreadsPerCore: 2, MemoryMiB: 32768, GPUs: 4, GPUType: "l4"}
		c.orders.Pools["spot"] = wire.Pool{MachineType: "medium", MaxSize: 12, Elastic: true, Features: []string{"cheap"}}
		c.orders.Partitions["spot"] = wire.Partition{Pools: []string{"spot"}, MaxMinutes: 60}
		c.apply()
		total := 0
		for _, step := range []struct {
			options []string
			more    int
		}{
			{[]string{"-H -N2", "--begin=now+1day -N2", "-t 120 -N2", "-N13", "-N2 --exclusive -C cheap"}, 2},
			{[]string{"-a 1-8 --gpus=l4:1"}, 2},
			{[]string{"-a 1-50%2 --mem=20G"}, 2},
			// The GPUs are those that the last two jobs leave free.
			{[]string{"--gpus=8", "-n 16"}, 2},
		} {
			for _, options := range step.options {
				c.as(ada, "sbatch -p spot "+options+" --wrap true")
			}
			total += step.more
			c.await(fmt.Sprint("a demand of ", total), func(r wire.Report) bool { return maps.Equal(r.Demand, map[string]int{"spot": total}) })
		}
	})

	c.step("tasks are done once", func() {
		var ids []string
		for _, job := range c.Report().Jobs {
			ids = append(ids, job.ID)
		}
		job := c.hold(ada, "-w "+gpu1, "true")
		c.root(headName, "scontrol update nodename="+gpu2+" state=drain reason=mine")
		r := c.ask(
			wire.Task{Verb: wire.TaskCancel, Jobs: append(ids, "999999")},
			wire.Task{Verb: wire.TaskCordon, Nodes: []string{gpu2}, Reason: "grace: other"},
			wire.Task{Verb: wire.TaskEvict, Nodes: []string{gpu1}, Reason: "grace: $(fan) state=resume"},
		)
		c.expect(r.Tasks[0].Error+r.Tasks[1].Error+r.Tasks[2].Error, "the queue has no job 999999")
		c.expect(agenttest.Node(r, gpu1).Reason+"; "+agenttest.Node(r, gpu2).Reason, "grace: $(fan) state=resume; mine")
		if len(r.Jobs) != 1 || r.Demand["spot"] != 0 || !agenttest.Node(r, gpu1).Cordoned {
			c.Errorf("the report is %+v", r)
		}
		c.awaitRequeued(job)
		c.eventually(gpu1, "! grep -qs 'releas[e]-' /proc/[0-9]*/cmdline")

		c.ask(wire.Task{Verb: wire.TaskUncordon, Nodes: []string{gpu1, gpu2}})
		c.awaitOpen(gpu1)
		c.awaitOpen(gpu2)
		c.root(headName, "scontrol update nodename="+gpu2+" state=drain reason=again")
		c.orders.Tasks = append(c.orders.Tasks, wire.Task{ID: "last", Verb: wire.TaskCordon, Nodes: []string{"lab-gpu-999"}})
		c.send()
		r = c.await("the last task", func(r wire.Report) bool { return len(r.Tasks) == 2 })
		c.expectIn(r.Tasks[1].Error, "lab-gpu-999")
		c.expect(agenttest.Node(r, gpu2).Reason, "again")
	})

	c.step("a job too short to be seen ends a node's idleness", func() {
		before := c.awaitNode(gpu1, "idle", func(n wire.Node) bool { return !n.IdleSince.IsZero() && time.Since(n.IdleSince) > time.Second }).IdleSince
		c.as(ada, "srun -w "+gpu1+" true")
		c.awaitNode(gpu1, "idle anew", func(n wire.Node) bool { return n.IdleSince.After(before) })
	})

	c.step("the jobs of a machine that is lost or reset requeue, and its node reopens", func() {
		for _, lose := range []func(){func() { c.create(gpu1) }, func() { c.reboot(gpu1) }} {
			job := c.hold(ada, "-w "+gpu1, "true")
			boot := agenttest.Node(c.Report(), gpu1).Boot
			lose()
			c.send()
			c.awaitRequeued(job)
			c.awaitNode(gpu1, "booted", func(n wire.Node) bool { return n.Boot != boot && n.Boot != "" })
			c.awaitOpen(gpu1)
		}
		c.expect(c.as(ada, "srun -Q hostname"), gpu1)
	})

	c.step("an evicting closure requeues a job, and leaves a person's reason", func() {
		job := c.hold(ada, "-w "+gpu1, "true")
		c.root(headName, "scontrol update nodename="+gpu1+" state=drain reason=mine")
		c.shut(gpu1)
		c.member(gpu1).Close.Evict = true
		c.send()
		c.awaitEmpty(gpu1)
		c.awaitRequeued(job)
		c.create(gpu1)
		if n := agenttest.Node(c.apply(), gpu1); !n.Drain || !strings.HasPrefix(n.Reason, "mine") {
			c.Errorf("the node is %+v", n)
		}
	})
}
