//go:build linux

package agent_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestScriptsUsersAndMountsChangeUnderAJob(t *testing.T) {
	const (
		worker = "lab-gpu-001"
		good   = "test -d /scratch && id ada\r\necho \"$MUSTER_CLUSTER $MUSTER_ROLE $MUSTER_POOL $MUSTER_NODE\" >>/var/tmp/runs\r\n"
		bad    = "echo no licence server >&2\n[[ $MUSTER_ROLE == login ]] || exit 7\n"
	)
	c := newCluster(t)
	ada, bob := c.newLogin("ada"), c.newLogin("bob")
	head := query.Client{Mailbox: c.Mailbox, Interval: 50 * time.Millisecond}
	node := func(name, what string, check func(wire.Node) bool) wire.Node {
		c.Helper()
		return agenttest.Node(c.await(what, func(r wire.Report) bool { return check(agenttest.Node(r, name)) }), name)
	}
	troubled := func(name, problem string) wire.Node {
		c.Helper()
		return node(name, problem, func(n wire.Node) bool { return strings.Contains(n.Problem, problem) })
	}
	var job string

	c.step("a failing lifecycle script keeps a new worker closed", func() {
		c.orders.Users["ada"] = wire.User{UID: 2001, SSHKeys: map[string]string{"laptop": ada.public()}}
		c.orders.Users["bob"] = wire.User{UID: 2002, SSHKeys: map[string]string{"laptop": bob.public()}}
		c.orders.Mounts["/scratch"] = wire.Mount{Source: "10.9.0.2:/old"}
		c.orders.Mounts["/spare"] = wire.Mount{Source: "10.9.0.2:/spare"}
		c.orders.Scripts.Lifecycle = bad
		for _, name := range []string{headName, loginName, worker} {
			c.create(name)
		}
		c.send()
		if n := troubled(worker, "exit status 7: no licence server"); n.Ready || !n.Broken || n.Boot == "" {
			c.Fatalf("got %+v", n)
		}
		c.root(worker, "test ! -e /run/muster/slurmd.process")
		lines, err := head.Log(c.Context(), wire.LogQuery{Node: worker, Log: wire.LogLifecycle, Tail: 5})
		c.must(err)
		c.expectIn(strings.Join(lines.Lines, "\n"), "no licence server")

		c.orders.Scripts.Lifecycle = good + "sleep 600 &\r\necho $! >/run/daemon\r\n"
		c.apply()
		c.expect(c.root(worker, "cat /var/tmp/runs"), "lab worker gpu "+worker)
	})
	c.step("a restart of the agent does not run it again", func() {
		boot := agenttest.Node(c.Report(), worker).Boot
		c.root(worker, `for p in /proc/[0-9]*; do [[ $(readlink $p/exe) != /var/lib/muster/agents/* ]] || kill ${p#/proc/}; done`)
		c.eventually(worker, "test $(grep -c msg=start /var/log/muster/agent.log) = 2")
		c.orders.Groups["ml"] = 3000
		c.expect(agenttest.Node(c.apply(), worker).Boot, boot)
		c.expect(c.root(worker, "kill -0 $(cat /run/daemon); wc -l </var/tmp/runs"), "1")
	})
	c.step("a failing new text harms nothing", func() {
		job = c.hold(bob, "", "cat /scratch/which")
		c.orders.Scripts.Lifecycle = bad
		c.send()
		troubled(headName, "exit status 7")
		if n := troubled(worker, "exit status 7"); !n.Ready || n.Drain || !n.Broken || n.Generation == c.orders.Generation {
			c.Fatalf("got %+v", n)
		}
		c.expect(c.as(ada, "srun -Q hostname"), worker)
	})
	c.step("a disabled user is logged out while a script runs", func() {
		ended := make(chan error, 1)
		go func() {
			_, err := c.ssh(bob, worker, "trap '' HUP; setsid sleep 600 & echo $! >daemon; touch in; sleep 600")
			ended <- err
		}()
		c.eventually(worker, "test -e /home/bob/in")
		user := c.orders.Users["bob"]
		user.Disabled = true
		c.orders.Users["bob"], c.orders.Scripts.Lifecycle = user, "until [ -e /home/go ]; do sleep 0.1; done"
		c.send()
		c.eventually(worker, "! grep -qs 'State:.[RS]' /proc/$(cat /home/bob/daemon)/status")
		if err := <-ended; err == nil {
			c.Fatal("the session ended well")
		}
		troubled(worker, "running the lifecycle script")
		c.root(headName, "touch /home/go")
		c.apply()
		for _, name := range []string{loginName, worker} {
			if _, err := c.ssh(bob, name, "true"); err == nil {
				c.Fatalf("bob logged in to %s", name)
			}
		}
	})
	c.step("a removed key stops working", func() {
		old := ada
		ada = c.newLogin("ada")
		c.orders.Users["ada"] = wire.User{UID: 2001, SSHKeys: map[string]string{"laptop": ada.public()}}
		c.apply()
		if _, err := c.ssh(old, loginName, "true"); err == nil {
			c.Fatal("the old key works")
		}
	})
	c.step("mounts wait for the job", func() {
		c.root(headName, "echo old >/scratch/which; chmod 644 /scratch/which")
		delete(c.orders.Mounts, "/spare")
		c.send()
		if n := troubled(worker, "/spare stays mounted"); !n.Ready || n.Drain {
			c.Fatalf("got %+v", n)
		}
		c.orders.Mounts["/scratch"] = wire.Mount{Source: "10.9.0.2:/new"}
		c.send()
		node(worker, "the worker to close", func(n wire.Node) bool { return n.Drain })
		later := c.as(ada, "sbatch --parsable --wrap 'ls /scratch; echo listed'")
		c.root(headName, "touch /home/bob/release-"+job)
		c.apply()
		c.eventually(headName, "grep listed /home/ada/slurm-"+later+".out")
		c.expect(c.root(headName, "cat /home/bob/slurm-"+job+".out /home/ada/slurm-"+later+".out"), "old\nlisted")
		c.root(worker, "! grep ' /spare ' /proc/self/mountinfo")
	})
	c.step("finished jobs are listed", func() {
		c.as(ada, `sbatch -Q -J $'two\nlines JobState=X é' --wrap 'exit 3'`)
		c.eventually(headName, "grep -q ExitCode=3:0 /var/lib/muster/state/private/slurmctld/jobcomp.log")
		past, err := head.Finished(c.Context(), wire.JobsQuery{Limit: 10})
		c.must(err)
		i := slices.IndexFunc(past.Jobs, func(j wire.Job) bool { return j.ID == job })
		if len(past.Jobs) != 4 || i < 0 || past.Jobs[i].User != "bob" || past.Jobs[i].State != "completed" {
			c.Fatalf("got %+v", past)
		}
		last := past.Jobs[0]
		if last.Name != "two lines JobState=X é" || last.State != "failed" || *last.ExitCode != 3 || !slices.Equal(last.Nodes, []string{worker}) || time.Since(last.End).Abs() > 10*time.Minute {
			c.Fatalf("got %+v", last)
		}
	})
	c.step("a failing prolog is shown, and logs can be followed", func() {
		c.orders.Scripts.Prolog = "echo GPU 3 is missing for $SLURM_JOB_USER\r\nexit 5\r\n"
		c.orders.Scripts.ControllerProlog = "#!/bin/sh\ntouch /run/prolog-ran"
		c.apply()
		ctx, cancel := context.WithTimeout(c.Context(), patience)
		defer cancel()
		found := errors.New("found")
		err := head.FollowLog(ctx, wire.LogQuery{Node: worker, Log: wire.LogWorker}, func(some wire.LogLines) error {
			if len(some.Lines) == 0 {
				job = c.as(ada, "sbatch --parsable --wrap true")
			} else if strings.Contains(strings.Join(some.Lines, "\n"), "prolog failed") {
				return found
			}
			return nil
		}, func(warning string) { c.Log(warning) })
		if !errors.Is(err, found) {
			c.Fatal(err)
		}
		troubled(worker, "the prolog of job "+job+" failed with exit status 5: GPU 3 is missing for ada")
		c.root(headName, "test -e /run/prolog-ran")
	})
	c.step("a reboot runs the script again", func() {
		c.orders.Scripts = wire.Scripts{Lifecycle: good}
		c.send()
		before := node(loginName, "the script", func(n wire.Node) bool { return n.Generation == c.orders.Generation })
		c.reboot(loginName)
		node(loginName, "another boot", func(n wire.Node) bool { return n.Ready && n.Boot != before.Boot })
		c.expect(c.root(loginName, "wc -l </var/tmp/runs"), "3")
	})
	c.step("a machine that leaves the roster alive keeps its home", func() {
		c.orders.Roster = slices.DeleteFunc(c.orders.Roster, func(m wire.Member) bool { return m.Name == worker })
		c.apply()
		c.expectIn(c.root(headName, "exportfs -s"), c.machines[worker].spec.Address.Addr().String()+"(")
	})
}
