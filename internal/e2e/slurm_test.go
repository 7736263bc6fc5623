package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/metal"
)

// needRealMachines skips a test on a computer that cannot run them, except in CI.
func needRealMachines(t *testing.T) {
	t.Helper()
	if err := metal.Check(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("real machines cannot run here: %v", err)
	}
}

func (w *world) demo(machines string) string {
	w.Helper()
	dir := filepath.Join(w.TempDir(), "a demo")
	run := func(args ...string) string {
		cmd := exec.Command("../../scripts/demo.sh", args...)
		cmd.Env = append(os.Environ(), "DEMO_DIR="+dir, "DEMO_BIN="+bin, "DEMO_MACHINES="+machines)
		out, err := cmd.CombinedOutput()
		w.Logf("%s", out)
		w.must(err)
		return string(out)
	}
	w.Cleanup(func() { run("stop") })
	return run()
}

func TestQuickstart(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := &world{TB: t}
	// The job writes these lines on two workers, and they are read on the login node.
	out := w.demo("real")
	w.contains(out,
		"ada on quickstart-gpu-001 has GPUs 0,1\nada on quickstart-gpu-002 has GPUs 0,1\n",
		"quickstart: Running", "scheduler   slurm ", "No changes.", "try this next")
	console := w.console(lastLine(out))
	console.shows("/clusters/quickstart/jobs?status=running", `"name":"pretrain"`, `"name":"finetune"`, `"pending":1`, `"completed":1`)
	console.shows("/clusters/quickstart/chart?by=gpu&node=quickstart-gpu-001&measures=gpuPowerW", `"gpuPowerW":{"latest":`, `"uuid":"GPU-`)
}

func TestTheDemoRunsOnHollowMachines(t *testing.T) {
	t.Parallel()
	w := &world{TB: t}
	w.contains(w.demo("hollow"), "with hollow machines", "there is no job to show", "No changes.")
}

// key makes an SSH key, and returns its file and the CUE that gives it to a user.
func (w *world) key(user, label string) (file, cue string) {
	w.Helper()
	file = filepath.Join(w.TempDir(), "key")
	w.must(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file).Run())
	public, err := os.ReadFile(file + ".pub")
	w.must(err)
	return file, fmt.Sprintf("cluster: users: %s: sshKeys: %s: %q", user, label, strings.TrimSpace(string(public)))
}

func (w *world) ssh(status int, user, key, command string) string {
	w.Helper()
	return strings.TrimSpace(w.muster(status, "ssh", "lab", "--user", user, "-i", key, "--", command))
}

// consoles returns what the head and the first workers have printed.
func (w *world) consoles() (text string) {
	w.Helper()
	for _, machine := range []string{"lab-head", "lab-gpu-001", "lab-gpu-002"} {
		text += machine + ":\n" + w.muster(0, "sandbox", "console", machine, "--project", "acme-ml")
	}
	return text
}

func TestChangesApplyWhileAJobRuns(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real")
	laptop, laptopKey := w.key("ada", "laptop")
	config := []string{homeVolume, `cluster: users: ada: uid: 2001`, `cluster: partitions: train: {pools: ["gpu"], default: true}`, laptopKey}
	w.lab(2, config...)
	w.converge()

	// One step spans every change, and a second starts after them.
	job := w.ssh(0, "ada", laptop, `sbatch --parsable -N2 --gpus-per-node=2 --no-requeue -o job.out `+
		`--wrap 'srun sh -c "echo began; until [ -e go ]; do sleep 0.5; done" && srun echo finished'`)
	w.eventually("the job runs", func() bool { return w.ssh(0, "ada", laptop, "cat job.out 2>/dev/null; true") == "began\nbegan" })
	stillRuns := func() {
		t.Helper()
		if state := w.ssh(0, "ada", laptop, "squeue -h -o %T -j "+job); state != "RUNNING" {
			t.Fatalf("the job is %q\n%s\n%s", state, w.ssh(0, "ada", laptop, "scontrol show job "+job+"; cat job.out; true"), w.consoles())
		}
	}
	machines := w.census()

	t.Log("raising size")
	w.lab(3, config...)
	w.converge()
	stillRuns()
	w.contains(w.ssh(0, "ada", laptop, `srun --gpus=2 sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES'`), "lab-gpu-003 0,1")

	t.Log("adding a partition for one group")
	grace, graceKey := w.key("grace", "laptop")
	config = append(config, `cluster: partitions: debug: {pools: ["gpu"], maxTime: "90m", allowGroups: ["ops"]}`,
		`cluster: groups: ops: gid: 3001`, `cluster: users: grace: {uid: 2002, groups: ops: true}`, graceKey)
	w.lab(3, config...)
	w.converge()
	stillRuns()
	w.contains(w.ssh(0, "grace", grace, "sinfo -h -p debug -o %l && srun -p debug id -Gn"), "1:30:00\ngrace ops")
	w.ssh(1, "ada", laptop, "srun -I3 -p debug true")

	t.Log("adding a key, and taking it away")
	desktop, desktopKey := w.key("ada", "desktop")
	w.ssh(255, "ada", desktop, "true")
	w.lab(3, append(config, desktopKey)...)
	w.converge()
	stillRuns()
	w.contains(w.ssh(0, "ada", desktop, "whoami"), "ada")
	w.lab(3, config...)
	w.converge()
	w.ssh(255, "ada", desktop, "true")

	t.Log("making an administrator, and taking that away")
	const drain = "sudo -n scontrol update nodename=lab-gpu-003 state=drain reason=fan"
	w.lab(3, append(config, `cluster: users: grace: sudo: true`)...)
	w.contains(w.muster(0, "plan"), "sudo")
	w.converge()
	w.ssh(1, "ada", laptop, drain)
	w.contains(w.ssh(0, "grace", grace, drain+" && sinfo -h -N -n lab-gpu-003 -o '%T %E'"), "drained fan")
	w.muster(0, "ssh", "lab", "head", "--user", "grace", "-i", grace, "--", "sudo -n scontrol update nodename=lab-gpu-003 state=resume")
	w.muster(255, "ssh", "lab", "head", "--user", "ada", "-i", laptop, "--", "true")
	w.lab(3, config...)
	w.converge()
	w.ssh(1, "grace", grace, drain)
	stillRuns()

	t.Log("adding a volume")
	config = append(config, strings.ReplaceAll(homeVolume, "home", "scratch"))
	w.lab(3, config...)
	w.converge()
	w.contains(w.ssh(0, "ada", laptop, "srun -w lab-gpu-003 touch /scratch/mine && stat -c '%a %U' /scratch /scratch/mine"), "1777 root\n644 ada")

	t.Log("bringing back a machine that was deleted by hand")
	w.deleteMachine("lab-gpu-003")
	w.converge()
	stillRuns()
	w.contains(w.ssh(0, "ada", laptop, "srun -w lab-gpu-003 --gpus=1 hostname"), "lab-gpu-003")

	t.Log("refusing settings that Slurm rejects")
	w.lab(3, append(config, `cluster: slurm: extraConf: "NoSuchSetting=1"`)...)
	w.contains(w.muster(1, "apply", "--yes", "--timeout", "3m"), "NoSuchSetting")
	stillRuns()
	w.lab(3, config...)
	w.converge()

	w.ssh(0, "ada", laptop, "touch go")
	w.eventually("the job ends", func() bool { return w.ssh(0, "ada", laptop, "squeue -h -j "+job) == "" })
	w.contains(w.ssh(0, "ada", laptop, "scontrol show job "+job), "JobState=COMPLETED", "Restarts=0", "ExitCode=0:0")
	if out := w.ssh(0, "ada", laptop, "cat job.out"); out != "began\nbegan\nfinished\nfinished" {
		t.Errorf("the job wrote %q", out)
	}
	w.undisturbed(machines)
}

func TestALateRegistrationEndsNoJobOnANewNode(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real")
	key, keyConfig := w.key("ada", "laptop")
	w.lab(2, `cluster: users: ada: {uid: 2001, sudo: true}`, keyConfig)
	w.converge()
	on := func(node, command string) string { return w.muster(0, "ssh", "lab", node, "-i", key, "--", command) }
	job := w.ssh(0, "ada", key, "sbatch --parsable -N2 --no-requeue --wrap 'touch began; sleep 600'")
	w.ssh(0, "ada", key, "timeout 60 sh -c 'until [ -e began ]; do sleep 0.1; done'")

	// slurmd registers again at a hang-up, and the controller hears of it seconds later.
	on("head", "sudo kill -STOP $(pidof slurmctld)")
	on("gpu-002", "sudo kill -HUP $(pidof slurmd) && sleep 7")
	w.contains(on("head", "sudo kill -CONT $(pidof slurmctld) && sleep 2 && scontrol show job "+job), "JobState=RUNNING")
}
