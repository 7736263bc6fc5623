package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/wire"
)

func TestACheckNamesTheSlowNodeAndWaitsForJobs(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real")
	key, keyLine := w.key("ada", "laptop")
	w.lab(3, `cluster: users: ada: uid: 2001`, keyLine, `cluster: groups: ops: gid: 3001`, `cluster: users: ada: groups: ops: true`,
		`cluster: partitions: train: {pools: ["gpu"], default: true, allowGroups: ["ops"]}`, `cluster: slurm: accounting: {}`)
	w.converge()
	w.contains(w.muster(0, "check", "lab", "gpu-[001-002]", "--nccl", "--timeout", "1m"), "2 passed", "no expectation")

	w.muster(0, "sandbox", "fault", "slow-link", "lab-gpu-002", "--project", "acme-ml")
	p := w.start(w.command("check", "lab", "--nccl", "--expect", "5", "--timeout", "1m", "--json"))
	w.finish(p, 1)
	var result wire.CheckResult
	w.must(json.Unmarshal([]byte(p.stdout.String()), &result))
	var verdicts []string
	for _, node := range result.Nodes {
		verdicts = append(verdicts, string(node.Verdict))
	}
	if strings.Join(verdicts, " ") != "passed slow passed" {
		t.Fatal(p.stdout.String())
	}
	w.contains(w.muster(1, "check", "lab", "--show", result.ID), "muster node replace lab lab-gpu-002\n")

	job := w.ssh(0, "ada", key, "sbatch --parsable -w lab-gpu-003 -o /dev/null --wrap 'sleep 600'")
	queue := func() string { return w.ssh(0, "ada", key, "squeue -h -o '%i %T'") }
	w.eventually("the job runs", func() bool { return queue() == job+" RUNNING" })
	p = w.start(w.command("check", "lab", "gpu-003"))
	w.eventually("the check waits behind it", func() bool { return strings.Contains(queue(), "PENDING") })
	w.must(p.Process.Signal(os.Interrupt))
	w.finish(p, 1)
	w.contains(p.stderr.String(), "interrupted")
	w.eventually("only the user's job is left", func() bool { return queue() == job+" RUNNING" })
	w.contains(w.muster(2, "check", "lab", "gpu-003", "--timeout", "2s"), "not checked", "busy until the timeout")
	if left := queue(); left != job+" RUNNING" {
		t.Errorf("the queue has %q", left)
	}
	w.contains(w.muster(0, "history", "lab"), "check lab-gpu-003", "end-check")
	w.plan(0)
}

func TestHollowMachinesHaveNothingToCheck(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.lab(2)
	w.converge()
	refused := func(status int, message string, args ...string) {
		p := w.start(w.command(append([]string{"check", "lab"}, args...)...))
		w.finish(p, status)
		w.contains(p.stderr.String(), message)
	}
	refused(3, "there is nothing to run", "--nccl")
	refused(1, "no GPU worker", "head")
	refused(1, `no pool "cpu"`, "--pool", "cpu")
	refused(1, "from 1 to 4", "--level", "5")
}
