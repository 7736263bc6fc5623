package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/providertest"
	"github.com/muster-hpc/muster/providers/hosts"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A rack is a world with servers that run only sshd.
type rack struct {
	*world
	config string
}

func newRack(t testing.TB, names string) rack {
	t.Helper()
	return newWorld(t, "--machines", "real", "--instant").rack(names)
}

func (w *world) rack(names string) rack {
	w.Helper()
	config := lastLine(w.muster(0, "sandbox", "hosts", names, "--project", "acme-ml", "--out", filepath.Join(w.TempDir(), "100% mine")))
	w.env = append(w.env, "MUSTER_SSH_CONFIG="+config)
	return rack{w, config}
}

// on runs a command as a host's own administrator, without muster.
func (r rack) on(host, command string) string {
	r.Helper()
	out, err := exec.Command("ssh", "-F", r.config, "-o", "BatchMode=yes", host, command).CombinedOutput()
	if err != nil {
		r.Fatalf("%s on %s: %v\n%s", command, host, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r rack) describe(list string, more ...string) {
	r.Helper()
	r.write("clusters/lab/cluster.cue", append(more, `cluster: hosts: head: "gpu-01"`, fmt.Sprintf(`cluster: pools: gpu: hosts: [%q]`, list))...)
}

func TestHosts(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	r := newRack(t, "gpu-[01-04]")
	key, keyConfig := r.key("ada", "laptop")
	r.write("clusters/lab/users.cue", `cluster: users: ada: uid: 2001`, keyConfig)
	slurm := slurmClient{r.world, key}

	t.Log("three hosts become a cluster, and the head works too")
	r.describe("gpu-[01-03]")
	r.contains(r.muster(0, "doctor"), "3 of 3 let muster in")
	r.contains(r.muster(0, "plan"), "take in")
	r.converge()
	r.contains(slurm.run(`srun -N3 --gpus-per-node=2 sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES' | sort`), "gpu-01 0,1\ngpu-02 0,1\ngpu-03 0,1")
	r.contains(r.muster(0, "nodes"), "2xl4-")
	r.eventually("there are metrics", func() bool {
		top := r.command("top", "lab")
		return top.Run() == nil && strings.Contains(top.stdout.String(), "gpu-02")
	})
	r.contains(r.muster(0, "logs", "lab", "gpu-02"), "slurmd")

	t.Log("a fourth is added, and a busy one is removed")
	job := r.busy(slurm, "gpu-03")
	r.on("gpu-03", "sudo sh -c 'echo weights >/home/ada/checkpoint'")
	r.describe("gpu-[01-04]")
	r.converge()
	r.contains(slurm.run("srun -w gpu-04 hostname"), "gpu-04")
	r.muster(0, "node", "remove", "lab", "gpu-03")
	removal := r.start(r.command("apply", "--yes", "--timeout", "3m"))
	r.eventually("the host closes", func() bool { return !slurm.takesJobs(plan.NodeStatus{Name: "gpu-03"}) })
	r.contains(r.muster(0, "plan"), "release", "cleaned and left running", "job "+job)
	r.complete(slurm, job)
	r.finish(removal, 0)
	r.muster(0, "plan", "--detailed-exitcode")
	r.contains(r.muster(0, "history", "lab"), "release 1 machine of pool gpu (gpu-03)")
	const traces = `ps -eo comm= | grep -E 'slurm|munge|^agent'; id ada 2>/dev/null; ls -d /etc/muster /etc/munge/munge.key /var/lib/muster/agent /etc/init.d/muster-agent 2>/dev/null; `
	if left := r.on("gpu-03", traces+"sudo cat /home/ada/checkpoint"); left != "weights" {
		t.Errorf("a removed host should have only its data, and has:\n%s", left)
	}

	t.Log("a fault that a reboot does not mend ends in quarantine")
	r.fault("xid", "gpu-04", "79", "--persist")
	r.eventually("the host is quarantined", func() bool {
		p := r.command("apply", "--yes", "--timeout", "5s")
		_ = p.Run() // It may end either way.
		return r.node("gpu-04").Closed == "quarantine"
	})
	r.contains(r.muster(0, "status", "lab"), "gpu-04 is quarantined", "Xid 79")

	t.Log("terminating releases every host")
	r.muster(0, "terminate", "lab", "--yes")
	r.converge()
	r.muster(0, "delete", "lab", "--discard", "--yes")
	for _, host := range []string{"gpu-01", "gpu-02", "gpu-04"} {
		if left := r.on(host, traces+"sudo ls /var/lib/muster/mailbox 2>/dev/null; true"); left != "" {
			t.Errorf("%s still has:\n%s", host, left)
		}
	}
}

func TestHostsDrainAndRoll(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	r := newRack(t, "gpu-[01-03]")
	key, keyConfig := r.key("ada", "laptop")
	r.describe("gpu-[02-03]", `cluster: users: ada: uid: 2001`, keyConfig)
	r.converge()
	const boot = "cat /proc/sys/kernel/random/boot_id"
	before := r.on("gpu-02", boot)
	// The script's quotes and substitutions must reach only the shell that runs it.
	r.drainAndRoll(slurmClient{r.world, key}, "gpu-02", "gpu-03", func() {
		r.write("clusters/lab/setup.cue", `cluster: pools: gpu: setup: #"echo 'it'"'"'s $(580)' >>/etc/driver"#`)
	})
	if driver := r.on("gpu-02", "cat /etc/driver"); driver != "it's $(580)" || r.on("gpu-02", boot) == before {
		t.Errorf("the script should run once, before a reboot, and wrote %q", driver)
	}
}

func TestBadHostsAreNamedAndTheOthersProceed(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	r := newRack(t, "gpu-[01-06]")
	r.on("gpu-03", "sudo rm /etc/sudoers.d/admin")
	r.on("gpu-04", `printf 'ID=rocky\nPRETTY_NAME="Rocky Linux 9"\n' | sudo tee /etc/os-release`)
	r.on("gpu-05", "echo ClusterName=theirs | sudo tee /etc/slurm/slurm.conf")
	r.on("gpu-06", `sudo sh -c 'cd /etc/ssh && rm ssh_host_ed25519_key* && ssh-keygen -q -t ed25519 -N "" -f ssh_host_ed25519_key && kill -HUP $(cat /run/sshd.pid)'`)
	r.describe("gpu-[02-07]")
	apply := r.start(r.command("apply", "--yes", "--timeout", "3m"))
	r.eventually("the sound host is ready", func() bool { return r.node("gpu-02").Ready })
	// A plan shows a failure only until its retry is due.
	var shown string
	r.eventually("the plan names the unreachable host", func() bool {
		shown = r.muster(0, "plan")
		return strings.Contains(shown, "host gpu-07:")
	})
	_ = apply.Process.Signal(os.Interrupt)
	_ = apply.Wait()
	problems := []string{
		"host gpu-03: admin may not use sudo", `host gpu-04: it runs "Rocky Linux 9"`, "host gpu-06: its host key has changed", "host gpu-07: it is unreachable",
	}
	r.contains(shown, append(problems, "host gpu-05: it has a scheduler that muster did not set up")...)
	r.contains(r.muster(1, "doctor"), problems...)
	r.contains(r.on("gpu-05", "cat /etc/slurm/slurm.conf; ls /var/lib/muster/agents 2>&1; true"), "ClusterName=theirs", "No such file")

	t.Log("another's Slurm is taken over only when asked, and its files are kept")
	r.describe("gpu-[02,05]", "cluster: hosts: takeOver: true")
	// A controller that cannot list its jobs may have some.
	r.on("gpu-05", "cp /bin/sleep slurmctld && (./slurmctld 600 >/dev/null 2>&1 </dev/null & echo $! >pid)")
	apply = r.start(r.command("apply", "--yes", "--timeout", "3m"))
	r.eventually("the takeover waits", func() bool { return strings.Contains(r.muster(0, "plan"), "its present Slurm has jobs, or cannot say") })
	r.on("gpu-05", "kill $(cat pid)")
	_ = apply.Process.Signal(os.Interrupt)
	_ = apply.Wait()
	r.converge()
	r.contains(r.on("gpu-05", "sudo cat /var/lib/muster/before/etc/slurm/slurm.conf"), "ClusterName=theirs")

	t.Log("a host that is down is still there, and a head that is down makes all unknown")
	r.api("POST", zone+"/instances/gpu-02/stop", "")
	for _, c := range r.plan(0).Clusters[0].Changes {
		if c.Action == plan.Delete || c.Action == plan.Create {
			t.Errorf("a host is down, and the plan is to %s %s", c.Action, c.Name)
		}
	}
	r.api("POST", zone+"/instances/gpu-01/stop", "")
	if c := r.plan(1).Clusters[0]; len(c.Changes) > 0 || !strings.Contains(c.Error, "host gpu-01: it is unreachable") {
		t.Errorf("the head is down, and the plan is %+v", c)
	}
}

func TestHostsPassTheProviderSuite(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	r := newRack(t, "gpu-[01-02]")
	provider := hosts.New(hosts.Options{Agents: map[string]string{runtime.GOARCH: filepath.Join(bin, "muster-agent")}, SSHConfig: r.config})
	defer provider.Close()
	head := schema.Host{Name: "gpu-01", Address: "gpu-01"}
	providertest.Run(t, provider, schema.Cluster{
		Name: "lab", Fleet: "test", Hosts: &schema.Hosts{Head: head, Login: head},
		Pools: map[string]schema.Pool{"gpu": {Hosts: []schema.Host{{Name: "gpu-02", Address: "gpu-02"}}}},
	})
}

func TestAPoolAdoptsInstances(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	r := newRack(t, "trainer-1")
	r.muster(0, "sandbox", "hosts", "small", "--machine-type", "g2-standard-4", "--project", "acme-ml", "--out", filepath.Dir(r.config))
	key, keyConfig := r.key("ada", "laptop")
	r.lab(1, `cluster: gcp: network: "premises"`, `cluster: pools: gpu: subnet: "premises"`, `cluster: users: ada: uid: 2001`, keyConfig)
	r.write("clusters/lab/wrong.cue", `cluster: pools: gpu: adopt: {small: {}, missing: {}}`)
	r.contains(r.muster(3, "plan"), "instance small is of type g2-standard-4", "has no instance missing")
	r.write("clusters/lab/wrong.cue")

	r.muster(0, "node", "add", "lab", "gpu", "trainer-1")
	machines := r.census()
	apply := r.start(r.command("apply", "--yes", "--timeout", "3m"))
	r.eventually("the wait is explained", func() bool { return strings.Contains(r.muster(0, "plan"), "its agent starts at its next boot") })
	const enrol = " && sudo google_metadata_script_runner startup"
	r.on("trainer-1", "echo ClusterName=theirs | sudo tee /etc/slurm/slurm.conf"+enrol)
	r.eventually("the agent refuses another's Slurm", func() bool {
		return strings.Contains(r.muster(0, "sandbox", "console", "trainer-1", "--project", "acme-ml"), "has a scheduler that muster did not set up")
	})
	r.on("trainer-1", "grep theirs /etc/slurm/slurm.conf && sudo rm /etc/slurm/slurm.conf && sleep 2"+enrol)
	r.finish(apply, 0)
	slurm := slurmClient{r.world, key}
	r.contains(slurm.run("srun -N2 --gpus-per-node=1 hostname | sort"), "lab-gpu-001\ntrainer-1")

	clean := func() bool {
		out, err := exec.Command("ssh", "-F", r.config, "trainer-1", "ps -eo comm= | grep -E 'slurm|munge|^agent'; id ada 2>/dev/null; true").Output()
		return err == nil && len(out) == 0
	}
	t.Log("one that is released while it is stopped is cleaned at its next boot")
	r.api("POST", zone+"/instances/trainer-1/stop", "")
	r.muster(0, "node", "remove", "lab", "trainer-1")
	r.converge()
	r.api("POST", zone+"/instances/trainer-1/start", "")
	r.eventually("the instance has cleaned itself", clean)

	t.Log("it comes back, and is released while it runs")
	r.muster(0, "node", "add", "lab", "gpu", "trainer-1")
	apply = r.start(r.command("apply", "--yes", "--timeout", "3m"))
	r.eventually("the instance is marked", func() bool { return r.node("trainer-1").Adopted })
	r.api("POST", zone+"/instances/trainer-1/reset", "")
	r.finish(apply, 0)
	r.muster(0, "node", "remove", "lab", "trainer-1")
	r.converge()
	r.undisturbed(machines)
	r.eventually("the instance has cleaned itself", clean)
	r.contains(slurm.run("srun hostname"), "lab-gpu-001")
}

// BenchmarkHostsPlan counts the logins of a no-change plan, as the hosts' own sshd logs them.
func BenchmarkHostsPlan(b *testing.B) {
	for _, count := range []int{2, 32} {
		b.Run(fmt.Sprint(count, "hosts"), func(b *testing.B) {
			list := fmt.Sprintf("gpu-[01-%02d]", count)
			r := newRack(b, list)
			r.describe(list)
			r.converge()
			logins := func() (n int) {
				for i := range count {
					n += strings.Count(r.muster(0, "sandbox", "console", fmt.Sprintf("gpu-%02d", i+1), "--project", "acme-ml"), "Accepted publickey")
				}
				return n
			}
			before := logins()
			for b.Loop() {
				r.muster(0, "plan", "--detailed-exitcode")
			}
			each := float64(logins()-before) / float64(b.N)
			if b.ReportMetric(each, "connections/op"); each != 1 {
				b.Errorf("a plan made %v SSH connections, want 1", each)
			}
		})
	}
}
