package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema/plan"
)

func TestABadImageCostsOneNodeAndARevertRecoversIt(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real", "--instant")
	key, keyConfig := w.key("ada", "laptop")
	w.lab(3, `cluster: users: ada: uid: 2001`, keyConfig)
	w.commit()
	w.converge()
	job := w.ssh(0, "ada", key, `sbatch --parsable -w lab-gpu-001 --no-requeue --wrap 'touch began; sleep 3600'`)
	w.ssh(0, "ada", key, "timeout 120 sh -c 'until [ -e began ]; do sleep 0.1; done'")
	before := w.births()

	w.muster(0, "sandbox", "image", "bad", "--project", "acme-ml", "--broken", "gpu")
	w.muster(0, "image", "set", "lab", "projects/acme-ml/global/images/bad")
	w.write("clusters/lab/hurry.cue", `cluster: pools: gpu: rollout: readyTimeout: "1s"`)
	w.commit()
	w.muster(1, "apply", "--yes", "--timeout", "3m")
	w.eventually("the canary's fault is shown", func() bool { return strings.Contains(w.muster(0, "nodes", "lab"), "GPU") })
	w.muster(1, "apply", "--yes", "--timeout", "3m")
	lost := slices.DeleteFunc(w.status("lab").Nodes, func(n plan.NodeStatus) bool { return n.Ready })
	if len(lost) != 1 {
		t.Fatalf("the nodes that are not ready are %+v", lost)
	}
	w.replaced(before, w.births(), lost[0].Name)
	if ran := w.ssh(0, "ada", key, "srun -I60 --gpus=2 -x lab-gpu-001 hostname"); ran == lost[0].Name {
		t.Errorf("a job ran on the canary, %s", ran)
	}

	w.git("revert", "--no-edit", "HEAD")
	w.converge()
	w.replaced(before, w.births(), lost[0].Name)
	w.contains(w.ssh(0, "ada", key, "srun -I60 --gpus=2 -w "+lost[0].Name+" printenv CUDA_VISIBLE_DEVICES"), "0,1")
	w.contains(w.ssh(0, "ada", key, "scontrol show job "+job), "JobState=RUNNING", "Restarts=0")
}

func TestAFileOutlivesAFailedClusterAndItsClone(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real", "--instant")
	key, keyConfig := w.key("ada", "laptop")
	w.lab(1, homeVolume, `cluster: users: ada: uid: 2001`, keyConfig)
	w.commit()
	is := func(cluster string, want plan.Phase) {
		t.Helper()
		if got := w.status(cluster); got.Phase != want {
			t.Fatalf("%s should be %s: %+v", cluster, want, got)
		}
	}
	reads := func(cluster, command string) {
		t.Helper()
		w.contains(w.muster(0, "ssh", cluster, "-i", key, "--", command), "a week of work")
	}

	// The login node comes up and no worker does. The deadline is brought forward
	// once the file is written, so that the test races no clock.
	w.muster(0, "sandbox", "stock", "g2-standard-24", "0", "--zone", "us-central1-a")
	creation := w.start(w.command("apply", "--yes"))
	w.eventually("the file is written", func() bool {
		return w.command("ssh", "lab", "-i", key, "--", "echo a week of work >checkpoint").Run() == nil
	})
	w.must(creation.Process.Signal(os.Interrupt))
	_ = creation.Wait()
	w.write("clusters/hurry.cue", `cluster: createDeadline: "1s"`)
	w.muster(1, "apply", "--yes", "--timeout", "3m")
	w.must(os.Remove(filepath.Join(w.repo, "clusters/hurry.cue")))
	is("lab", plan.PhaseFailed)

	w.muster(0, "sandbox", "stock", "g2-standard-24", "1", "--zone", "us-central1-a")
	w.contains(w.muster(0, "clone", "lab", "retry"), "lab failed: ")
	w.commit()
	w.converge()
	is("lab", plan.PhaseFailed)
	is("retry", plan.PhaseRunning)
	reads("retry", "srun cat checkpoint")

	w.muster(0, "terminate", "retry", "--yes", "--timeout", "3m")
	is("retry", plan.PhaseTerminated)
	w.muster(0, "clone", "retry", "reader")
	for _, cluster := range []string{"lab", "retry"} {
		w.muster(0, "delete", cluster, "--yes", "--timeout", "3m")
	}
	const kept = "disk/lab-state disk/retry-state filestore/lab-home network/lab-net subnet/lab-subnet"
	if left := strings.Join(slices.Sorted(maps.Keys(w.census())), " "); left != kept {
		t.Errorf("the project holds %s, want %s", left, kept)
	}
	w.converge()
	reads("reader", "cat checkpoint")
}
