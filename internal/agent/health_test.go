//go:build linux

package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/wire"
)

func (c *cluster) damage(name string, defect control.Defect) {
	c.Helper()
	c.must(c.runner.Damage(c.machines[name].spec.ID, defect))
}

func (c *cluster) xid(name string, code int) {
	c.Helper()
	c.damage(name, control.Defect{Kind: control.Xid, Code: code, GPU: 3})
}

// awaitFault waits for a node to be closed with a fault.
func (c *cluster) awaitFault(name string) wire.Node {
	c.Helper()
	return c.awaitNode(name, "closed with a fault", func(n wire.Node) bool { return n.Condition.Fault != nil && n.Drain && !n.Ready })
}

// crash kills a machine's agent, and waits for the next one to run.
func (c *cluster) crash(name string) {
	c.Helper()
	c.root(name, "was=$(pidof -s agent); kill -9 $was; until now=$(pidof -s agent) && [ $now != $was ]; do sleep 0.1; done")
}

// heard waits until a node's agent has acted on new orders, and the head has reported that.
func (c *cluster) heard(name string) wire.Node {
	c.Helper()
	c.orders.Groups["witness"] = 3000 + int(c.orders.Generation)
	c.send()
	return agenttest.Node(c.await(name+" to be heard", func(r wire.Report) bool {
		return r.Generation == c.orders.Generation && r.Unknown == "" && agenttest.Node(r, name).Generation == c.orders.Generation
	}), name)
}

func TestAFaultClosesItsNodeAndEndsNoJob(t *testing.T) {
	c, ada := start(t)
	var (
		job   string
		fault wire.Fault
	)
	opened := agenttest.Node(c.Report(), gpu1).Condition.Checked

	c.step("a busy node outlasts its agent and an application's Xid", func() {
		job = c.hold(ada, "-w "+gpu1+" --gpus=2", "srun hostname")
		c.crash(gpu1)
		c.xid(gpu1, 13)
		n := c.awaitNode(gpu1, "ready, with an event", func(n wire.Node) bool { return n.Ready && len(n.Condition.Events) > 0 })
		if n.Drain || n.Condition.Fault != nil || opened.IsZero() || !n.Condition.Checked.Equal(opened) {
			c.Errorf("the node, checked at %v, is %+v", opened, n)
		}
	})

	c.step("a fault that is only to be reported closes nothing", func() {
		c.orders.Health.ReportOnly = true
		c.apply()
		c.xid(gpu1, 48)
		c.awaitNode(gpu1, "faulty", func(n wire.Node) bool { return n.Condition.Fault != nil })
		if n := c.heard(gpu1); n.Drain || !n.Ready {
			c.Errorf("the node is %+v", n)
		}
		c.orders.Health.ReportOnly = false
		c.send()
		n := c.awaitFault(gpu1)
		if fault = *n.Condition.Fault; n.Cordoned || n.Reason != "muster: closed ("+fault.Reason+")" || n.Problem != fault.Reason || fault.Xid != 48 {
			c.Errorf("the node is %+v, with %+v", n, fault)
		}
	})

	c.step("a fault outlasts both agents, and needs no mailbox", func() {
		c.Denied.Store(true)
		c.xid(gpu2, 79)
		c.eventually(headName, "scontrol show node "+gpu2+" | grep 'Reason=muster: closed (Xid 79'")
		c.Denied.Store(false)
		c.crash(gpu1)
		c.crash(headName)
		if n := c.heard(gpu1); !n.Drain || n.Ready || n.Condition.Fault == nil || n.Condition.Fault.ID != fault.ID {
			c.Errorf("the node is %+v", n)
		}
	})

	c.step("a reset waits for the job, and clears only the health drain", func() {
		c.shut(gpu1)
		c.member(gpu1).Close.Reset = fault.ID
		c.problem(gpu1, "the reset of its GPUs waits: a job is running")
		c.root(headName, "scontrol update nodename="+gpu1+" state=drain reason=fan")
		c.expect(c.release(ada, job), gpu1)
		n := c.awaitReady(gpu1)
		if n.Condition.Fault != nil || !n.Condition.Checked.After(opened) {
			c.Errorf("the node is %+v", n)
		}
		c.member(gpu1).Close = wire.Closure{}
		if n := c.heard(gpu1); !n.Drain || n.Reason != "fan" {
			c.Errorf("the node is %+v", n)
		}
	})

	c.step("a reset that fails says why, and a dismissal finds the fault anew", func() {
		lost := c.awaitFault(gpu2).Condition.Fault.ID
		c.shut(gpu2)
		c.member(gpu2).Close.Reset = lost
		c.send()
		n := c.awaitNode(gpu2, "reset in vain", func(n wire.Node) bool { return n.Condition.Fault.ResetFailed != "" })
		c.expectIn(n.Condition.Fault.ResetFailed, "Unable to determine the device handle")
		c.member(gpu2).Close = wire.Closure{}
		c.orders.Tasks = []wire.Task{{ID: "pardon", Verb: wire.TaskDismiss, Nodes: []string{gpu2}}}
		c.send()
		c.awaitNode(gpu2, "faulty anew", func(n wire.Node) bool {
			if n.Condition.Fault == nil || !n.Drain {
				c.Fatalf("it opened with a GPU off the bus: %+v", n)
			}
			return n.Condition.Fault.ID != lost
		})
	})

	c.step("a new machine clears the health drain, and the person's stays", func() {
		c.xid(gpu1, 48)
		c.expect(c.awaitFault(gpu1).Reason, "fan")
		c.create(gpu2)
		c.send()
		c.awaitOpen(gpu2)
		c.expect(c.awaitFault(gpu1).Reason, "fan")
	})

	c.step("an uncordon leaves a faulty node closed, and a dismissal has it checked and opened", func() {
		c.orders.Tasks = []wire.Task{{ID: "lift", Verb: wire.TaskUncordon, Nodes: []string{gpu1}}}
		c.send()
		c.awaitNode(gpu1, "closed for its fault", func(n wire.Node) bool {
			if n.Condition.Fault == nil || !n.Drain {
				c.Fatalf("the uncordon took its fault away: %+v", n)
			}
			return strings.Contains(n.Reason, "Xid 48")
		})
		c.orders.Tasks = []wire.Task{{ID: "again", Verb: wire.TaskDismiss, Nodes: []string{gpu1}}}
		c.send()
		c.awaitOpen(gpu1)
		c.expect(c.as(ada, "srun -Q -w "+gpu1+" hostname"), gpu1)
	})

	c.step("a removed mount waits for a process that is no job", func() {
		c.orders.Mounts["/data"] = wire.Mount{Source: "10.9.0.2:/data"}
		c.apply()
		holder := c.root(gpu1, "echo kept >/data/file; exec 3</data/file; sleep 600 >/dev/null 2>&1 & echo $!")
		delete(c.orders.Mounts, "/data")
		if n := c.problem(gpu1, "/data stays mounted"); !n.Ready || n.Drain || n.Generation == c.orders.Generation {
			c.Errorf("the node is %+v", n)
		}
		c.expect(c.root(gpu1, "cat /data/file /proc/"+holder+"/fd/3; kill "+holder), "kept\nkept")
		c.apply()
		c.expect(c.root(gpu1, "ls -A /data"), "")
		kept, err := os.ReadFile(filepath.Join(c.dir, "filestore/data/file"))
		c.must(err)
		c.expect(string(kept), "kept\n")
	})

	c.step("a dead node's closure is acknowledged as empty, and a reboot brings it back", func() {
		job = c.hold(ada, "-w "+gpu2, "true")
		c.damage(gpu2, control.Defect{Kind: control.Hang})
		// Slurm does this itself, after SlurmdTimeout.
		c.root(headName, "scontrol update nodename="+gpu2+" state=down reason='Not responding'")
		c.shut(gpu2)
		c.send()
		c.awaitEmpty(gpu2)
		c.awaitRequeued(job)
		c.reboot(gpu2)
		c.member(gpu2).Close = wire.Closure{}
		c.send()
		c.awaitOpen(gpu2)
	})
}
