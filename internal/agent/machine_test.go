//go:build linux

package agent_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/wire"
)

// problem sends the orders, and waits for a machine to report some words.
func (c *cluster) problem(name, words string) wire.Node {
	c.Helper()
	c.send()
	return agenttest.Node(c.await(fmt.Sprintf("%s to say %q", name, words), func(r wire.Report) bool {
		return strings.Contains(agenttest.Node(r, name).Problem, words)
	}), name)
}

func (c *cluster) refused(l login) {
	c.Helper()
	_, err := c.ssh(l, loginName, "true")
	c.expectIn(fmt.Sprint(err), "unable to authenticate")
}

func pidOf(daemon string) string {
	return "$(tail -1 /run/muster/" + daemon + ".process | cut -d' ' -f1)"
}

func TestMachinesChangeUnderARunningJob(t *testing.T) {
	c, ada := start(t)
	bob := c.newLogin("bob")
	job := c.hold(ada, "-w "+gpu1+" --gpus=1", "srun hostname")

	c.step("a job's user can neither read the munge key nor enrol", func() {
		c.expectIn(c.root(gpu2, "wc -c /etc/munge/munge.key"), "128")
		secrets := "/etc/munge/munge.key /var/lib/muster/assignment.json /var/lib/muster/credentials.json /etc/muster/ssh_host_ed25519_key"
		output := c.as(ada, "srun -w "+gpu2+" cat "+secrets+" 2>&1 | grep -c 'Permission denied'")
		c.expect(output, "4")
		_, err := c.ssh(ada, headName, "true")
		c.expectIn(fmt.Sprint(err), "unable to authenticate")
		c.expectIn(c.try(headName, "runuser -u ada cat /var/lib/muster/state/private/secrets.json").output, "Permission denied")

		request := fmt.Sprintf(`{"name": %q, "instanceId": %q, "key": %q}`, gpu2, c.machines[gpu2].spec.ID,
			base64.StdEncoding.EncodeToString(make([]byte, ed25519.PublicKeySize)))
		post := "curl -ksS -d '" + request + "' https://" + headAddress + ":721/v1/"
		inJob := "srun -w " + gpu2 + " " + post
		c.expectIn(c.as(ada, inJob+"enrol"), "privileged port")
		c.expectIn(c.as(ada, inJob+"enrol --local-port 900 || true"), "Permission denied")
		c.expectIn(c.as(ada, inJob+"assignment"), "certificate")
		c.expectIn(c.root(gpu2, post+"enrol --local-port 900-999"), "already enrolled")
		c.expectIn(c.root(gpu1, post+"enrol --local-port 900-999"), "rostered address")
	})

	c.step("groups open a partition, and a removed key or user stops working", func() {
		c.orders.Groups["ml"] = 3000
		c.orders.Users["bob"] = wire.User{UID: 2002, SSHKeys: map[string]string{"a": bob.public()}}
		c.orders.Partitions["ml"] = wire.Partition{Pools: []string{"gpu"}, AllowGroups: []string{"ml"}}
		c.apply()
		c.as(bob, "srun -p main true && ! srun --immediate=2 -p ml true")
		c.orders.Users["bob"] = wire.User{UID: 2002, Groups: []string{"ml"}, SSHKeys: map[string]string{"a": bob.public()}}
		c.apply()
		c.expect(c.as(bob, "srun -Q -p ml id -Gn"), "bob ml")

		// Keeping a copy of one's key does not help.
		old := ada
		ada = c.newLogin("ada")
		for _, l := range []login{old, bob} {
			c.as(l, "mkdir -m 700 .ssh; echo "+l.public()+" >.ssh/authorized_keys")
		}
		bobs := c.hold(bob, "-w "+gpu2, "id -un")
		c.orders.Users["ada"] = wire.User{UID: 2001, SSHKeys: map[string]string{"new": ada.public()}}
		delete(c.orders.Users, "bob")
		c.apply()
		c.refused(old)
		c.refused(bob)
		c.as(ada, "true")
		c.root(headName, "touch /home/bob/release-"+bobs)
		c.eventually(headName, "grep -x bob /home/bob/slurm-"+bobs+".out")
	})

	c.step("sudo makes an administrator, until it is taken away", func() {
		ops := c.newLogin("ops")
		user := wire.User{UID: 2003, SSHKeys: map[string]string{"a": ops.public()}, Sudo: true}
		c.orders.Users["ops"] = user
		c.apply()
		drain := "sudo -n scontrol update nodename=" + gpu2 + " state=drain reason=fan"
		c.expectIn(c.as(ada, "! "+drain), "a password is required")
		c.expect(c.as(ops, drain+" && sinfo -h -N -p main -n "+gpu2+" -o %E"), "fan")
		for _, name := range []string{headName, gpu1} {
			output, err := c.ssh(ops, name, "sudo -n id -u")
			c.expect(fmt.Sprint(output, err), "0<nil>")
		}
		_, err := c.ssh(ada, headName, "true")
		c.expectIn(fmt.Sprint(err), "unable to authenticate")
		c.as(ops, "sudo -n scontrol update nodename="+gpu2+" state=resume")
		c.root(loginName, "visudo -c")
		c.must(filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil && info.Mode()&fs.ModeSetuid != 0 && os.Getenv("MUSTER_TEST_ROOT") == "" {
					c.Errorf("%s is set-user-ID on the computer", path)
				}
			}
			return nil
		}))

		// An image whose sudo does not read muster's file is noticed.
		c.root(gpu2, "mv /etc/sudoers /etc/sudoers.kept; grep -v includedir /etc/sudoers.kept >/etc/sudoers")
		c.orders.Users["ALL"] = wire.User{UID: 2004, Sudo: true}
		c.problem(gpu2, "/etc/sudoers must end by including")
		c.root(gpu2, "mv /etc/sudoers.kept /etc/sudoers")

		// The user named ALL keeps sudo, and stands for nobody else.
		user.Sudo = false
		c.orders.Users["ops"] = user
		c.apply()
		c.expectIn(c.as(ops, "! "+drain), "a password is required")
		_, err = c.ssh(ops, headName, "true")
		c.expectIn(fmt.Sprint(err), "unable to authenticate")
		delete(c.orders.Users, "ops")
		delete(c.orders.Users, "ALL")
		c.apply()
		c.root(gpu1, "test ! -e /etc/sudoers.d/muster")
	})

	c.step("users can write to a new volume, and other volumes keep their modes", func() {
		c.mkdir("filestore/scratch/lost+found")
		c.mkdir("filestore/full/results")
		c.must(os.Chmod(c.mkdir("filestore/private"), 0o750))
		for _, dir := range []string{"/scratch", "/full", "/private", "/outer", "/outer/inner"} {
			c.orders.Mounts[dir] = wire.Mount{Source: "10.9.0.2:/" + filepath.Base(dir)}
		}
		c.apply()
		c.expect(c.as(ada, "stat -c %a /scratch /full /private /outer /outer/inner /home | xargs"), "1777 755 750 755 1777 755")
		c.as(ada, "srun -w "+gpu2+" touch /scratch/mine && rm /scratch/mine")
		// It looks new again, and a later step shows that no head takes it to be.
		c.root(loginName, "chmod 00755 /scratch")
	})

	c.step("the machine's own accounts and files are left alone", func() {
		c.root(loginName, "useradd -u 2500 -M local; mkdir /data; echo mine >/data/file")
		c.orders.Users["eve"] = wire.User{UID: 2500}
		c.orders.Users["daemon"] = wire.User{UID: 2600, SSHKeys: map[string]string{"a": bob.public()}}
		c.orders.Mounts["/data"] = wire.Mount{Source: "10.9.0.2:/data"}
		n := c.problem(loginName, "would hide /data/file")
		c.expectIn(n.Problem, "already has user local (2500)")
		c.expectIn(n.Problem, "already has user daemon (1)")
		if n.Ready || n.Generation == c.orders.Generation {
			c.Errorf("the login node passes for converged: %+v", n)
		}
		c.expect(c.root(loginName, "cat /data/file; id -u local; id -u daemon; ls /etc/muster/keys"), "mine\n2500\n1\nada")
		delete(c.orders.Users, "eve")
		delete(c.orders.Users, "daemon")
		c.root(loginName, "rm /data/file")
		c.apply()

		c.root(loginName, "echo shared >/data/file")
		// This stands for the process that slurmd leaves running under cgroup v2.
		c.root(gpu2, "cp /bin/sleep /var/tmp/slurmstepd; /var/tmp/slurmstepd infinity >/dev/null 2>&1 &")
		delete(c.orders.Mounts, "/data")
		if n := c.problem(gpu1, "a job is running"); !n.Ready {
			c.Errorf("a mount that waits to go made the node unready: %+v", n)
		}
		c.awaitReady(loginName)
		c.expect(c.root(loginName, "ls /data")+"|"+c.root(gpu1, "cat /data/file"), "|shared")
		c.awaitReady(gpu2)
		c.orders.Mounts["/data"] = wire.Mount{Source: "10.9.0.2:/data"}

		c.as(ada, "ln -s /etc work")
		c.orders.Mounts["/home/ada/work/data"] = wire.Mount{Source: "10.9.0.2:/other"}
		c.problem(loginName, "users other than root can change /home/ada")
		c.root(loginName, "test ! -e /etc/data")
		delete(c.orders.Mounts, "/home/ada/work/data")
	})

	c.step("a worker that lacks a GPU stays closed, and its replacement opens", func() {
		c.create(gpu2, func(spec *machine.Spec) { spec.GPUs = 7 })
		c.problem(gpu2, " 7 ")
		if n := c.awaitFault(gpu2); n.Condition.Fault.Action != wire.ActionReboot || !n.Condition.Checked.IsZero() {
			c.Errorf("the node is %+v, with %+v", n, n.Condition.Fault)
		}
		c.root(gpu2, "test ! -e /run/muster/slurmd.process")
		c.create(gpu2)
		c.apply()
		// The old worker last knew this name by another address.
		c.expect(c.as(ada, "sbatch -W -o both -N2 --wrap 'srun hostname | sort' >/dev/null; cat both"), gpu1+"\n"+gpu2)
	})

	c.step("a new instance inherits nothing from its boot disk", func() {
		bootDir, hostKey := c.machines[gpu2].spec.BootDir, agenttest.Node(c.Report(), gpu2).HostKey
		c.create(gpu2, func(spec *machine.Spec) { spec.BootDir = bootDir })
		// The head has not heard of it yet.
		c.eventually(gpu2, "grep "+c.machines[gpu2].spec.ID+" /var/lib/muster/credentials.json")
		c.root(gpu2, "test ! -e /var/lib/muster/assignment.json -a ! -e /etc/muster/keys/ada")
		if agenttest.Node(c.apply(), gpu2).HostKey == hostKey {
			c.Error("it has the other instance's host key")
		}
	})

	c.step("a machine is lost with a job on it, and its replacement opens", func() {
		lost := c.hold(ada, "--no-requeue -w "+gpu2, "true")
		c.create(gpu2)
		c.apply()
		c.expect(c.as(ada, "srun -Q --exclusive -w "+gpu2+" hostname"), gpu2)
		c.expectIn(c.as(ada, "scontrol show job "+lost), "JobState=NODE_FAIL")
	})

	c.step("daemons outlive the agent, and come back when they die", func() {
		before := c.root(gpu1, "echo "+pidOf("slurmd"))
		c.root(gpu1, "kill -9 $(pidof -s agent) "+pidOf("munged")+" "+pidOf("sshd"))
		c.eventually(gpu1, "munge -n && kill -0 "+pidOf("sshd"))
		c.expect(c.root(gpu1, "echo "+pidOf("slurmd")), before)
		c.root(gpu1, "kill -9 "+before)
		c.eventually(gpu1, "test "+pidOf("slurmd")+" != "+before)
		c.reboot(gpu2)
		c.eventually(gpu2, "test -e /run/muster/slurm.conf")
		c.expect(c.as(ada, "srun -Q -w "+gpu2+" hostname"), gpu2)
	})

	c.step("the agent upgrades in place, unless the new one cannot report", func() {
		daemons := "cat /run/muster/*.process | cut -d' ' -f1"
		before := c.root(gpu1, daemons) + c.root(headName, daemons)
		c.offer([]byte("#!/bin/sh\nexit 0\n"))
		c.problem(gpu1, "failed its trial")
		c.problem(headName, "failed its trial")
		c.expectIn(c.root(gpu1, "readlink /var/lib/muster/agent"), c.first)
		// The orders that bring it are of a format that the running one cannot read.
		newer := c.offer(append(slices.Clone(c.agent), "newer"...))
		c.orders.Version++
		c.expectIn(c.rejected(), "newer muster")
		for name := range c.machines {
			c.eventually(name, "readlink /proc/$(pidof -s agent)/exe | grep "+newer+" && readlink /var/lib/muster/agent | grep "+newer)
		}
		c.orders.Version--
		c.apply()
		c.expect(c.root(gpu1, daemons)+c.root(headName, daemons), before)
	})

	c.step("the head and the login node are replaced, and keep their host keys", func() {
		before := c.Report()
		c.create(headName)
		c.create(loginName)
		after := c.apply()
		for _, name := range []string{headName, loginName} {
			c.expect(agenttest.Node(after, name).HostKey, agenttest.Node(before, name).HostKey)
		}
		c.expect(c.root(headName, "stat -c %a /scratch"), "755")
	})

	c.step("the head comes back from a reboot without its mailbox", func() {
		c.eventually(headName, "readlink /var/lib/muster/agent | grep -v "+c.first)
		c.Denied.Store(true)
		c.reboot(headName)
		c.eventually(headName, "test -e /run/muster/slurmctld.process && squeue")
		c.Denied.Store(false)
		c.apply()
	})

	c.step("the job has outlived it all", func() { c.expect(c.release(ada, job), gpu1) })
}
