//go:build linux

package agent_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestTopologyHooksAndASecondLife(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	ada := c.newLogin("ada")
	c.orders.Users["ada"] = wire.User{UID: 2001, SSHKeys: map[string]string{"laptop": ada.public()}}
	c.orders.Founded = time.Unix(1, 0)
	var job string
	daemons := func() string {
		return c.root(headName, "echo "+pidOf("slurmctld")) + c.root(gpu1, "echo "+pidOf("slurmd"))
	}

	c.step("a job's GPUs are reported", func() {
		for _, name := range []string{gpu1, gpu2, loginName, headName} {
			c.create(name)
		}
		c.apply()
		job = c.hold(ada, "-w "+gpu1+" --gpus=3", "srun hostname")
		second := c.hold(ada, "-N2 --gpus-per-node=2", "true")
		c.await("the devices", func(r wire.Report) bool {
			return slices.ContainsFunc(r.Jobs, func(j wire.Job) bool {
				return j.ID == second && fmt.Sprint(j.Devices) == "map["+gpu1+":[3 4] "+gpu2+":[0 1]]"
			})
		})
		c.release(ada, second)
	})

	c.step("the tree appears under a job, and outlasts a machine", func() {
		c.member(gpu1).Topology, c.member(gpu2).Topology = []string{"c", "b", "0123456789012345678901"}, []string{"c", "b", "s 2"}
		c.apply()
		c.expect(c.as(ada, "scontrol show hostnames $(scontrol show topology | sed -n 's/^SwitchName=s-2.*Nodes=//p')"), gpu2)
		c.eventually(gpu2, "grep -q SwitchName=s-2 /etc/slurm/topology.conf")
		c.as(ada, "srun -N2 true")
		if console, _ := c.runner.Console(c.machines[headName].spec.ID); strings.Contains(string(console), "slurmctld's sockets") || strings.Contains(string(console), "slurmctld's process") {
			c.Errorf("slurmctld could not be quietened for its restart:\n%s", console)
		}
		before := daemons()
		c.destroy(gpu2)
		c.apply()
		c.create(gpu2)
		c.member(gpu2).Topology = []string{"c", "b", "s 2"}
		c.apply()
		c.expectIn(c.as(ada, "srun -w "+gpu2+" printenv SLURM_TOPOLOGY_ADDR"), ".s-2_")
		c.expect(daemons(), before)
	})

	c.step("domains and hooks leave a running job alone", func() {
		c.root(gpu2, `for hook in prolog epilog; do mkdir -p /etc/muster/$hook.d
			printf '#!/bin/sh\necho %s $(scontrol show hostnames $SLURM_JOB_NODELIST) >>/home/ran\n' $hook >/etc/muster/$hook.d/a; chmod +x /etc/muster/$hook.d/a; done`)
		c.orders.Scripts.Epilog = "echo team >>/home/ran"
		c.orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: 2, Domain: 18}
		c.apply()
		c.root(headName, "! grep PrologFlags /etc/slurm/slurm.conf")
		c.expect(c.release(ada, job), gpu1)
		c.eventually(gpu2, "grep -q PrologFlags=Alloc /run/muster/slurm.conf")
		c.eventually(gpu1, "grep -q PrologFlags=Alloc /run/muster/slurm.conf")
		r := c.apply()
		c.root(headName, ": >/home/ran")
		c.as(ada, "srun -w "+gpu2+" true")
		c.eventually(headName, `[ "$(xargs </home/ran)" = "prolog `+gpu2+` team epilog `+gpu2+`" ]`)
		c.as(ada, "srun -N2 true")
		if r.Scheduler >= "slurm 24.05" {
			c.expectIn(c.as(ada, "scontrol show topology"), "BlockName=gpu-domain-1")
			c.expectIn(c.as(ada, "scontrol show config"), "switch/nvidia_imex")
		}
	})

	c.step("a cancellation that a restart interrupts is no failure", func() {
		c.orders.Partitions["dbg"] = wire.Partition{Pools: []string{"gpu"}}
		c.apply()
		job = c.as(ada, "sbatch --parsable --hold -p dbg --wrap true")
		delete(c.orders.Partitions, "dbg")
		c.expect(strings.Join(c.apply().Partitions[0].Pools, ","), "gpu")
		c.orders.Tasks = []wire.Task{{ID: "1", Verb: wire.TaskCancel, Jobs: []string{job}}}
		c.send()
		c.expect(c.await("the result", func(r wire.Report) bool { return len(r.Tasks) == 1 && len(r.Partitions) == 1 }).Tasks[0].Error, "")
	})

	c.step("a person's drain outlasts Slurm's own reason", func() {
		c.root(headName, "scontrol update nodename="+gpu2+" state=drain reason=fan")
		c.awaitNode(gpu2, "cordoned", func(n wire.Node) bool { return n.Cordoned })
		c.eventually(headName, "grep -q fan /var/lib/muster/state/private/slurm.json")
		// This is the request that slurmstepd makes.
		c.root(gpu2, "scontrol update nodename="+gpu2+" state=drain reason='Kill task failed'")
		c.eventually(headName, "sinfo -hN -n "+gpu2+" -o %E | grep -x fan")
	})

	c.step("a new cluster on the disk has the homes and not the queue", func() {
		c.as(ada, "echo kept >marker; sbatch --hold --wrap true")
		c.eventually(headName, "[ /var/lib/muster/state/private/slurmctld/job_state -nt /home/ada/marker ]")
		for _, name := range []string{gpu1, gpu2, loginName, headName} {
			c.destroy(name)
		}
		c.orders.Founded, c.orders.Tasks = time.Unix(2, 0), nil
		for _, name := range []string{gpu1, loginName, headName} {
			c.create(name)
		}
		if r := c.apply(); len(r.Jobs) > 0 || agenttest.Node(r, gpu1).State != "idle" {
			c.Errorf("got jobs %+v and nodes %+v", r.Jobs, r.Nodes)
		}
		c.expect(c.as(ada, "cat marker; srun printenv SLURM_JOB_ID"), "kept\n1")
	})

	c.step("OS Login's users get homes, and no key in one opens the head", func() {
		// This stands in for Google's name service.
		c.root(headName, `printf '#!/bin/sh\ncat /etc/passwd; echo eve_example_com:*:3000000001:3000000001::/opt/eve:/bin/bash; echo bob_example_com:*:3001:3001::/home/bob_example_com:/bin/bash\n' >/usr/local/bin/getent
			chmod +x /usr/local/bin/getent`)
		c.orders.OSLogin, c.orders.Users = true, nil
		c.apply()
		c.expect(c.root(gpu1, "stat -c %u /home/bob_example_com; ! grep bob /etc/passwd"), "3001")
		settings := "$(command -v sshd) -T -f /etc/muster/sshd_config -C user=bob_example_com | grep ^authorizedkeysfile"
		c.expect(c.root(headName, settings), "authorizedkeysfile none")
		c.expectIn(c.root(loginName, settings), ".ssh/authorized_keys")
	})
}
