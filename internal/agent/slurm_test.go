//go:build linux

package agent_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	gpu1 = "lab-gpu-001"
	gpu2 = "lab-gpu-002"
)

// start brings up a head, a login node and two workers, with one user.
func start(t *testing.T) (*cluster, login) {
	t.Parallel()
	c := newCluster(t)
	ada := c.newLogin("ada")
	c.orders.Users["ada"] = wire.User{UID: 2001, SSHKeys: map[string]string{"laptop": ada.public() + " ada's $(laptop)"}}
	c.step("boot", func() {
		for _, name := range []string{gpu1, gpu2, loginName, headName} {
			c.create(name)
		}
		c.apply()
	})
	return c, ada
}

func (c *cluster) rejected() string {
	c.Helper()
	c.send()
	return c.await("a rejection", func(r wire.Report) bool {
		return r.Problem != nil && r.Problem.Rejected && r.Problem.Generation == c.orders.Generation
	}).Problem.Message
}

func (c *cluster) awaitReady(name string) wire.Node {
	c.Helper()
	return agenttest.Node(c.await(name+" to be ready", func(r wire.Report) bool {
		n := agenttest.Node(r, name)
		return n.Ready && n.InstanceID == c.machines[name].spec.ID && n.Generation == c.orders.Generation
	}), name)
}

func partitions(r wire.Report) string {
	var names []string
	for _, p := range r.Partitions {
		if names = append(names, p.Name); p.Closing {
			names[len(names)-1] += "(closing)"
		}
	}
	return strings.Join(names, " ")
}

func TestSlurmChangesUnderARunningJob(t *testing.T) {
	c, ada := start(t)
	var job string

	c.step("a job gets GPUs on two nodes and the shared home", func() {
		c.as(ada, `srun -N2 --gpus-per-node=2 sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES >>seen'`)
		c.expect(c.root(headName, "sort /home/ada/seen"), gpu1+" 0,1\n"+gpu2+" 0,1")
		job = c.hold(ada, "-w "+gpu1+" --gpus=3 -t 90 -J $'a|b\\n7|x'", "srun hostname")
		// Nodes are read before jobs, so the first report of a job may show its node idle.
		r := c.await("the node to be busy", func(r wire.Report) bool { return agenttest.Node(r, gpu1).State == "mixed" })
		if n := agenttest.Node(r, gpu1); n.GPUs != 8 || n.GPUsUsed != 3 {
			c.Errorf("the busy node is %+v", n)
		}
		if len(r.Jobs) != 1 || r.Jobs[0].Name != "a|b 7|x" || r.Jobs[0].User != "ada" || r.Jobs[0].End.IsZero() || !slices.Equal(r.Jobs[0].Nodes, []string{gpu1}) {
			c.Errorf("the jobs are %+v", r.Jobs)
		}
		c.expect(c.as(ada, "sinfo -h -t idle -o %N"), gpu2)
		c.expect(c.as(ada, "sinfo -h -R | cut -c-20 | sort -u"), "muster: no machine")
	})

	c.step("a pool grows past its headroom and another is added", func() {
		c.root(headName, "scontrol update nodename="+gpu2+" state=drain reason='fan [2] | ask ops'")
		// This job would go to any declared node that looked idle.
		waiting := c.as(ada, "sbatch --parsable -N4 --wrap true")
		c.orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: 40}
		c.orders.Pools["cpu"] = wire.Pool{MachineType: "small", MaxSize: 1}
		c.orders.Partitions["cpu"] = wire.Partition{Pools: []string{"cpu"}, MaxMinutes: 36*60 + 5, Priority: 7}
		c.create("lab-gpu-040")
		c.create("lab-cpu-001")
		c.apply()
		c.expect(c.as(ada, "sinfo -h -N -t idle -o '%N %T' | grep -v drain"), "lab-cpu-001 idle\nlab-gpu-040 idle")
		c.expect(c.as(ada, "squeue -h -o %T -j "+waiting+"; scancel "+waiting), "PENDING")
		c.expect(c.as(ada, "sinfo -h -p cpu -o '%l %p'"), "1-12:05:00 7")
		// The batch script runs on the old worker, so its srun must find the new one.
		c.as(ada, "sbatch -W -o both -N2 -w "+gpu1+",lab-gpu-040 --wrap 'hostname; srun hostname | sort'")
		c.expect(c.as(ada, "cat both"), gpu1+"\n"+gpu1+"\nlab-gpu-040")
	})

	c.step("a rejected configuration blocks neither keys nor replacements", func() {
		c.orders.ExtraConf = "MinJobAge=600\r\nSchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_continue\nDebugFlags=Triggers # why\n"
		good := c.apply().Generation
		c.expectIn(c.as(ada, "scontrol show config"), "bf_continue")

		c.orders.ExtraConf = "MaxJobCuont=5"
		c.expectIn(c.rejected(), "MaxJobCuont")
		c.orders.ExtraConf = "StateSaveLocation=/tmp"
		c.expectIn(c.rejected(), "line 1")
		c.orders.ExtraConf = "PriorityType=priority/nonsense"
		ada = c.newLogin("ada")
		c.orders.Users["ada"].SSHKeys["desk"] = ada.public()
		c.create(gpu2)
		c.expectIn(c.rejected(), "priority/nonsense")
		c.awaitReady(loginName)
		c.expectIn(c.as(ada, "scontrol show config"), "bf_continue")
		if n := c.awaitReady(gpu2); !n.Drain || n.Reason != "fan [2] | ask ops" {
			c.Errorf("a person's drain did not survive restarts and a replacement: %+v", n)
		}
		if got := c.Report().Generation; got != good {
			c.Errorf("generation %d is said to be in effect, want %d", got, good)
		}
		c.root(headName, "scontrol update nodename="+gpu2+" state=resume")
		c.expect(c.as(ada, "srun -Q -w "+gpu2+" hostname"), gpu2)
	})

	c.step("what passes the trial and fails in earnest is taken back", func() {
		c.root(headName, `cp "$(command -v slurmctld)" /opt/slurmctld; rm -f /usr/local/sbin/slurmctld
			printf '#!/bin/sh\n[ "$*" = -D ] && grep -q MinJobAge=777 /etc/slurm/slurm.conf && { echo fatal: not here; exit 1; }\nexec /opt/slurmctld "$@"\n' >/usr/local/sbin/slurmctld
			chmod +x /usr/local/sbin/slurmctld`)
		c.orders.ExtraConf = "MinJobAge=777"
		c.expectIn(c.rejected(), "fatal: not here")
		c.expectIn(c.as(ada, "scontrol show config"), "bf_continue")

		c.orders.ExtraConf = "TaskPlugin=task/nonsense"
		if n := c.problem(gpu1, "runs on with its last slurm.conf"); !strings.HasSuffix(n.Problem, "task/nonsense") || len(n.Problem) > 140 {
			c.Errorf("the problem is not just the cause: %s", n.Problem)
		}
		c.root(gpu1, "kill -0 "+pidOf("slurmd"))
	})

	c.step("a person's state=down and a foreign node are left alone", func() {
		c.root(headName, "scontrol update nodename=lab-gpu-040 state=down reason=mine")
		c.orders.ExtraConf = "NodeName=guest NodeAddr=127.0.0.3 CPUs=1"
		r := c.apply()
		if n := agenttest.Node(r, "lab-gpu-040"); n.State != "down" || n.Reason != "mine" || !slices.Equal(r.Foreign, []string{"guest"}) {
			c.Errorf("the node is %+v, and the foreign ones %q", n, r.Foreign)
		}
		if text := c.as(ada, "scontrol show node guest"); strings.Contains(text, "muster") {
			c.Errorf("the foreign node was touched: %s", text)
		}
	})

	c.step("a corrected machine type waits until a node is drained and empty", func() {
		c.orders.ExtraConf = ""
		big := c.orders.Hardware["big"]
		big.CPUs, big.GPUType = 104, "h100-80gb"
		c.orders.Hardware["big"] = big
		c.root(headName, "scontrol update nodename="+gpu1+" state=drain reason=mine")
		c.apply()
		c.expect(c.as(ada, "sinfo -h -N -p main -o '%c %G' -n "+gpu1+","+gpu2+",lab-gpu-040"), "208 gpu:h100:8\n208 gpu:h100:8\n104 gpu:h100-80gb:8")
		c.root(headName, "scontrol update nodename="+gpu1+" state=resume")
		c.eventually("lab-gpu-040", "grep h100-80gb /etc/slurm/gres.conf")
		c.eventually(headName, "scontrol update nodename=lab-gpu-040 state=resume")
		c.as(ada, "srun -w lab-gpu-040 --gpus=h100-80gb:8 true")
	})

	c.step("a change by hand is undone, but not at the cost of a job", func() {
		c.root(headName, "scontrol create partitionname=adhoc nodes=lab-cpu-001")
		adhoc := c.hold(ada, "-p adhoc", "true")
		c.root(headName, "scontrol update partitionname=cpu maxtime=5")
		c.await("the mismatch", func(r wire.Report) bool {
			return r.Problem != nil && strings.Contains(r.Problem.Message, "MaxTime=00:05:00")
		})
		c.release(ada, adhoc)
		c.eventually(loginName, "sinfo -h -p cpu -o %l | grep 1-12:05:00")
	})

	c.step("a removed partition closes, and goes once it is empty", func() {
		last := c.hold(ada, "-p cpu", "true")
		delete(c.orders.Partitions, "cpu")
		delete(c.orders.Pools, "cpu")
		c.orders.Roster = slices.DeleteFunc(c.orders.Roster, func(m wire.Member) bool { return m.Pool == "cpu" })
		c.expect(partitions(c.apply()), "cpu(closing) main")
		if output, err := c.ssh(ada, loginName, "sbatch -p cpu --wrap true"); err == nil {
			c.Errorf("a closing partition took a job: %s", output)
		}
		c.release(ada, last)
		c.await("the partition to go", func(r wire.Report) bool { return partitions(r) == "main" })
		c.eventually(headName, "scontrol show node lab-cpu-001 | grep 'not found'")
		c.destroy("lab-cpu-001")
	})

	c.step("a pool leaves its partition, and the controller is killed", func() {
		c.orders.Partitions["main"] = wire.Partition{Default: true}
		c.apply()
		c.root(headName, "kill -9 $(tail -1 /run/muster/slurmctld.process | cut -d' ' -f1)")
		c.expectIn(c.as(ada, "scontrol show partition main"), "TotalNodes=0 ")
		c.expect(c.as(ada, "squeue -h -o %T -j "+job), "RUNNING")
		c.orders.Partitions["main"] = wire.Partition{Pools: []string{"gpu"}, Default: true}
		c.apply()
	})

	c.step("a person's drain outlasts a node's first boot", func() {
		c.root(headName, "scontrol update nodename=lab-gpu-003 state=drain reason='not yet'")
		c.eventually(headName, "grep 'not yet' /var/lib/muster/state/private/slurm.json")
		controller := c.root(headName, "echo "+pidOf("slurmctld"))
		c.create("lab-gpu-003")
		c.orders.Users["ada"].SSHKeys["spare"] = c.newLogin("ada").public()
		if n := agenttest.Node(c.apply(), "lab-gpu-003"); !n.Drain || n.Reason != "not yet" {
			c.Errorf("the node is %+v", n)
		}
		// Neither the machine nor the key restarted the controller.
		c.expect(c.root(headName, "echo "+pidOf("slurmctld")), controller)
	})

	c.step("the job has outlived it all", func() { c.expect(c.release(ada, job), gpu1) })
}
