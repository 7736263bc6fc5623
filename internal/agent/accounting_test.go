//go:build linux

package agent_test

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/wire"
)

// awaitJob waits for squeue to show a job's fields so.
func (c *cluster) awaitJob(job, format, want string) {
	c.Helper()
	c.eventually(headName, "got=$(squeue -h -t all -j "+job+" -o '"+format+"'); echo $got; [ \"$got\" = '"+want+"' ]")
}

func TestSlurmIsConfiguredUnderARunningJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	ada, bob := c.newLogin("ada"), c.newLogin("bob")
	c.orders.Users["ada"] = wire.User{UID: 2001, SSHKeys: map[string]string{"laptop": ada.public()}}
	c.orders.Users["bob"] = wire.User{UID: 2002, SSHKeys: map[string]string{"laptop": bob.public()}}
	c.orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: 2, Features: []string{"fast", "zone_a"}}
	// The backfill scheduler would otherwise leave a released job for 30 seconds.
	c.orders.ExtraConf = "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1"
	var first, second, waiting string
	submit := func(l login, options string) string { return c.as(l, "sbatch --parsable "+options+" --wrap true") }
	associations := "sacctmgr -nP show assoc format=account,user,parentname,share,grptres,qos,defaultqos | grep -v ^root | sort"

	c.step("boot", func() {
		for _, name := range []string{gpu1, loginName, headName} {
			c.create(name)
		}
		c.apply()
		first = c.hold(ada, "-C fast --gpus=1", "srun hostname")
	})

	c.step("features and scripts change in place", func() {
		waiting = submit(ada, "-C fast --gpus=8")
		slurmd := c.root(gpu1, "echo "+pidOf("slurmd"))
		c.orders.Features = map[string][]string{gpu1: {"slow"}}
		c.orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: 2, Features: []string{"zone_a"}}
		c.orders.Scripts = wire.Scripts{
			Prolog: "echo prolog >>/home/ran", Epilog: "echo epilog >>/home/ran",
			ControllerProlog: "echo before >>/home/ran", ControllerEpilog: "echo after >>/home/ran",
		}
		c.apply()
		c.expect(c.as(ada, "sinfo -hN -o %f -n "+gpu1+","+gpu2), "slow\nzone_a")
		c.as(ada, "srun -C slow true")
		c.eventually(headName, `[ "$(sort /home/ran | xargs)" = "after before epilog prolog" ]`)
		c.expect(c.root(gpu1, "echo "+pidOf("slurmd")), slurmd)
		c.awaitJob(waiting, "%T %r", "PENDING BadConstraints")
		c.as(ada, "scancel "+waiting)
		c.orders.Scripts = wire.Scripts{}
	})

	c.step("accounting is turned on", func() {
		waiting = submit(ada, "--hold")
		c.orders.Accounting = &wire.Accounting{
			HalfLifeMinutes: 7 * 24 * 60,
			Accounts: map[string]wire.Account{
				"lab":    {FairShare: 10, MaxGPUs: 2, QOS: []string{"normal", "urgent"}},
				"vision": {FairShare: 3, Parent: "lab", Users: []string{"ada"}},
			},
			QOS: map[string]wire.QOS{
				"urgent": {Priority: 10, Preempts: []string{"spare"}, OnPreempt: "requeue", MaxMinutes: 25 * 60, MaxGPUsPerUser: 4, MaxGPUsPerJob: 3},
				"spare":  {OnPreempt: "requeue", MaxGPUs: 16},
			},
		}
		c.apply()
		c.expect(c.root(headName, associations), strings.Join([]string{
			"default|bob||1||normal|normal", "default||root|1||normal|normal", "lab||root|10|gres/gpu=2|normal,urgent|normal",
			"vision|ada||1||normal,urgent|normal", "vision||lab|3||normal,urgent|normal",
		}, "\n"))
		c.as(ada, "scontrol release "+waiting)
		c.awaitJob(waiting, "%T", "COMPLETED")
		c.expect(c.as(bob, "srun printenv SLURM_JOB_ACCOUNT"), "default")
		c.expect(c.root(headName, "ss -Hltnp | grep -c mariadb || true"), "0")
	})

	c.step("a new agent keeps the daemons, and adds a user", func() {
		daemons := "echo " + pidOf("mariadb") + " " + pidOf("slurmdbd") + " " + pidOf("slurmctld")
		before, eve := c.root(headName, daemons), c.newLogin("eve")
		c.root(headName, "kill -9 $(pidof -s agent)")
		c.orders.Users["eve"] = wire.User{UID: 2003, SSHKeys: map[string]string{"laptop": eve.public()}}
		c.apply()
		c.expect(c.as(eve, "srun printenv SLURM_JOB_ACCOUNT"), "default")
		c.expect(c.root(headName, daemons), before)
	})

	c.step("a GPU limit holds a job back", func() {
		second = c.hold(ada, "--gpus=2", "true")
		waiting = submit(ada, "--gpus=1 --qos=urgent")
		c.awaitJob(waiting, "%T %r", "PENDING AssocGrpGRES")
	})

	c.step("what is removed stays for its jobs, and what was added by hand is left", func() {
		c.root(headName, "sacctmgr -i add account guests; sacctmgr -i add user bob account=guests; sacctmgr -i add qos byhand")
		c.orders.Accounting.Accounts = map[string]wire.Account{
			"default": {FairShare: 1, QOS: []string{"spare"}},
			"speech":  {FairShare: 1, Users: []string{"ada"}, QOS: []string{"rush"}},
		}
		c.orders.Accounting.QOS = map[string]wire.QOS{
			"rush":  {Priority: 5, Preempts: []string{"spare"}, OnPreempt: "cancel", GraceSeconds: 90},
			"spare": {OnPreempt: "requeue"},
		}
		c.apply()
		c.expectIn(c.as(ada, "sbatch -A vision --wrap true || true"), "violates accounting/QOS policy")
		c.awaitJob(waiting, "%T %r", "PENDING AssocGrpGRES")
		c.release(ada, second)
		c.awaitJob(waiting, "%T %a %q", "COMPLETED vision urgent")
	})

	c.step("a quality of service preempts", func() {
		spare := c.hold(bob, "--gpus=7", "true")
		waiting = submit(ada, "--gpus=4")
		c.awaitJob(waiting, "%T %a %q", "COMPLETED speech rush")
		c.expectIn(c.as(bob, "scontrol -o show job "+spare+"; scancel "+spare), " Restarts=1 ")
	})

	c.step("a step waits for a new head, which backs up an older release's state and has the history", func() {
		second = c.hold(ada, "", "srun hostname")
		c.member(headName).Close = wire.Closure{Order: c.orders.Generation + 1, Reason: "rollout", Final: true}
		c.send()
		c.await("the controller to stop", func(r wire.Report) bool {
			ack := agenttest.Node(r, headName).Ack
			return ack.Stopped
		})
		c.root(gpu1, "grep -x MessageTimeout=600 /etc/slurm/slurm.conf")
		c.as(ada, "touch release-"+second)
		// Only one release is at hand, so the record is made to name an earlier one.
		c.root(headName, `cd /var/lib/muster/state/private; release=$(grep -o '"release":[0-9]*' slurm.json | cut -d: -f2)
			sed -i "s/\"release\":$release/\"release\":$((release - 1))/" slurm.json`)
		c.create(headName)
		c.apply()
		c.root(headName, "cd /var/lib/muster/state/private/backups/*; test -s slurmctld/job_state; test -d accounting/mariadb/slurm_acct_db")
		c.awaitJob(second, "%T", "COMPLETED")
		c.expect(c.as(ada, "cat slurm-"+second+".out"), gpu1)
		c.eventually(gpu1, "grep -x MessageTimeout=60 /etc/slurm/slurm.conf")
		c.expect(c.as(ada, "sacct -nPX -o account,qos,state -j "+waiting), "speech|rush|COMPLETED")
		c.expectIn(c.root(headName, "sacct -c -nP -a -o jobid,state"), waiting+"|COMPLETED")
	})

	c.step("a hung slurmdbd holds up neither jobs nor closures", func() {
		c.root(headName, "kill -STOP "+pidOf("slurmdbd"))
		c.orders.Accounting.Accounts["speech"] = wire.Account{FairShare: 2, Users: []string{"ada"}, QOS: []string{"rush"}}
		c.as(ada, "srun true")
		c.shut(gpu1)
		c.send()
		c.awaitAck(gpu1)
		c.root(headName, "kill -KILL "+pidOf("slurmdbd"))
		c.member(gpu1).Close = wire.Closure{}
		c.apply()
	})

	c.step("what was removed goes with its last job", func() {
		c.release(ada, first)
		c.eventually(headName, `[ "$(sacctmgr -nP show assoc format=account | sort -u | xargs)" = "default guests root speech" ]`)
		c.eventually(headName, `[ "$(sacctmgr -nP show qos format=name | sort | xargs)" = "byhand normal rush spare" ]`)
	})

	c.step("accounting is turned off", func() {
		first, waiting = c.hold(ada, "--gpus=8", "srun hostname"), submit(ada, "--gpus=1")
		c.orders.Accounting = nil
		c.apply()
		c.eventually(headName, "! pgrep -x mariadbd")
		c.expect(c.release(ada, first), gpu1)
		c.awaitJob(waiting, "%T", "COMPLETED")
		c.root(headName, "test -d /var/lib/muster/state/private/accounting/mariadb/slurm_acct_db")
	})

	c.step("it comes back with its history, and rearranged", func() {
		c.orders.Accounting = &wire.Accounting{
			Accounts: map[string]wire.Account{
				"lab":    {Users: []string{"bob"}},
				"speech": {FairShare: 4, Parent: "lab", MaxGPUs: 5, Users: []string{"ada", "bob"}, QOS: []string{"rush", "spare"}, DefaultQOS: "spare"},
			},
			QOS: map[string]wire.QOS{
				"normal": {OnPreempt: "requeue", Preempts: []string{"rush", "spare"}},
				"rush":   {OnPreempt: "requeue"}, "spare": {OnPreempt: "requeue", Preempts: []string{"rush"}},
			},
		}
		c.apply()
		c.expect(c.as(ada, "srun printenv SLURM_JOB_QOS"), "spare")
		c.expect(c.as(bob, "srun printenv SLURM_JOB_ACCOUNT"), "lab")
		c.expect(c.as(ada, "sacct -nPX -o account,state -j "+second), "speech|COMPLETED")
	})

	c.step("a change of machine type restarts no other node's slurmd", func() {
		c.orders.Hardware["huge"] = wire.Hardware{CPUs: 224, ThreadsPerCore: 2, MemoryMiB: 2916928, GPUs: 10, GPUType: "b200"}
		c.orders.Pools["gpu"] = wire.Pool{MachineType: "huge", MaxSize: 2}
		c.create(gpu2)
		c.apply()
		first = c.hold(bob, "-w "+gpu2+" --gpus=10", "srun hostname")
		slurmd := c.root(gpu2, "echo "+pidOf("slurmd"))
		c.shut(gpu1)
		c.member(gpu1).Close.Final = true
		c.send()
		c.eventually(headName, "sinfo -hN -n "+gpu1+" -o '%G %T' | grep 'b200:10.* \\(inval\\|drained$\\)'")
		controller := c.root(headName, "echo "+pidOf("slurmctld"))
		c.create(gpu1)
		c.apply()
		c.awaitOpen(gpu1)
		c.as(bob, "srun -w "+gpu1+" --gpus=10 true")
		c.expect(c.root(headName, "echo "+pidOf("slurmctld")), controller)
		c.expect(c.root(gpu2, "echo "+pidOf("slurmd")), slurmd)
		c.expect(c.release(bob, first), gpu2)
	})
}
