package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/hollow"
	"github.com/muster-hpc/muster/schema/plan"
)

func (w *world) fault(args ...string) {
	w.Helper()
	w.muster(0, slices.Concat([]string{"sandbox", "fault"}, args, []string{"--project", "acme-ml"})...)
}

// worker waits until muster's view of one satisfies holds, and returns that view.
func (w *world) worker(name, what string, holds func(plan.NodeStatus) bool) (found plan.NodeStatus) {
	w.Helper()
	w.eventually(name+" "+what, func() bool {
		nodes := w.status("lab").Nodes
		if i := slices.IndexFunc(nodes, func(n plan.NodeStatus) bool { return n.Name == name && n.Health != nil }); i >= 0 {
			found = nodes[i]
			return holds(found)
		}
		return false
	})
	return found
}

func closedForAFault(n plan.NodeStatus) bool {
	return n.Health.State == plan.Faulty && n.Drain && !n.Ready
}

func inService(n plan.NodeStatus) bool {
	return n.Health.State == plan.Healthy && n.Ready && !n.Drain
}

// repairSteps returns the journal's notes on repairs that mention a subject.
func (w *world) repairSteps(subject string) (notes []string) {
	w.Helper()
	var history struct {
		Entries []struct{ Event, Note string }
	}
	w.must(json.Unmarshal([]byte(w.muster(0, "history", "lab", "--limit", "0", "--json")), &history))
	for _, entry := range history.Entries {
		if entry.Event == "repair" && strings.Contains(entry.Note, subject) {
			notes = append(notes, entry.Note)
		}
	}
	return notes
}

// stepsAre checks that a machine's repairs have taken these steps, and no others.
func (w *world) stepsAre(name string, want ...string) {
	w.Helper()
	// The breaker's notes are about the pool, though they name machines.
	got := slices.DeleteFunc(w.repairSteps(name), func(note string) bool { return !strings.HasPrefix(note, name+" ") })
	if !slices.EqualFunc(got, want, func(note, step string) bool { return strings.HasPrefix(note, name+" "+step) }) {
		w.Fatalf("the history of %s is:\n%s\nwant:\n%s", name, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// applyUntilNoted starts an apply, and interrupts it once the history has a note.
func (w *world) applyUntilNoted(note string) {
	w.Helper()
	apply := w.start(w.command("apply", "--yes"))
	w.eventually("the history says "+note, func() bool { return len(w.repairSteps(note)) > 0 })
	_ = apply.Process.Signal(os.Interrupt) // It may have given up by itself.
	_ = apply.Wait()
}

// explainRepairs has a test that fails say where the repairs had got to.
func (w *world) explainRepairs() {
	w.Cleanup(func() {
		for _, args := range [][]string{{"history", "lab"}, {"nodes", "lab"}, {"plan"}} {
			if p := w.command(args...); w.Failed() {
				_ = p.Run()
				w.Logf("muster %s:\n%s%s", args[0], &p.stdout, &p.stderr)
			}
		}
	})
}

const (
	passedItsChecks = "has passed its checks, and takes jobs again"
	hasANewMachine  = "has a new machine, which has passed its checks"
)

func TestRepair(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real", "--instant")
	w.explainRepairs()
	key, keyConfig := w.key("ada", "laptop")
	w.lab(4, `cluster: users: ada: uid: 2001`, keyConfig, `cluster: pools: gpu: rollout: maxUnavailable: 2`, `cluster: metrics: prometheus: false`)
	w.converge()
	const busy = "lab-gpu-001"
	run := func(command string) string { return w.ssh(0, "ada", key, command) }
	bootOf := func(node string) string {
		return run("srun -I60 --gpus=1 -w " + node + " cat /proc/sys/kernel/random/boot_id")
	}
	firstBoot, machines := bootOf(busy), w.births()
	job := run(`sbatch --parsable -w ` + busy + ` --gpus=1 --no-requeue --wrap 'touch began; until [ -e go ]; do sleep 0.5; done'`)
	run("timeout 120 sh -c 'until [ -e began ]; do sleep 0.1; done'")
	load := run("srun -I60 -w " + busy + " nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits")
	if held, free, _ := strings.Cut(load, "\n"); held == "0" || free != "0" {
		t.Errorf("with a job on the first GPU, their utilisation is %q", load)
	}

	t.Log("Xid 13 is the application's")
	w.fault("xid", busy, "13")
	seen := w.worker(busy, "shows Xid 13", func(n plan.NodeStatus) bool { return len(n.Health.Xids) > 0 })
	if !inService(seen) || seen.Health.Xids[0].Code != 13 {
		t.Fatalf("after Xid 13 the node is %+v, %+v", seen, seen.Health)
	}
	w.muster(0, "plan", "--detailed-exitcode")
	w.writesNothing(w.converge)
	w.stepsAre(busy)

	// The breaker comes before the next fault, which it would otherwise count.
	t.Log("a fault on half the pool trips the breaker")
	half := []string{"lab-gpu-003", "lab-gpu-004"}
	w.fault("xid", half[0], "119")
	w.fault("missing-gpu", half[1], "--gpu", "1")
	for _, node := range half {
		w.worker(node, "is closed", closedForAFault)
	}
	w.applyUntilNoted("the breaker has stopped the repairs of pool gpu")
	w.contains(w.muster(0, "plan"), "muster repair resume lab")
	for _, node := range half {
		w.stepsAre(node, "drains for ")
	}
	w.muster(0, "repair", "resume", "lab", "--yes")
	w.converge()
	w.stepsAre(half[0], "drains for a GPU reset: Xid 119 on GPU 0", "is empty, and gets a GPU reset", passedItsChecks)
	w.stepsAre(half[1], "drains for a reboot", "is empty, and gets a reboot", passedItsChecks)

	t.Log("Xid 79 closes a busy node with no loop running")
	w.fault("xid", busy, "79", "--gpu", "1")
	faulty := w.worker(busy, "is closed", closedForAFault)
	w.contains(run("sinfo -h -N -n "+busy+" -o '%T %E'"), "draining", "Xid 79 on GPU 1")
	w.stepsAre(busy)

	t.Log("its repair waits for the job")
	w.applyUntilNoted(busy + " drains")
	steps := []string{"drains for a reboot: Xid 79 on GPU 1"}
	w.stepsAre(busy, steps...)
	w.contains(run("scontrol show job "+job), "JobState=RUNNING")
	run("srun -I60 --overlap --jobid " + job + " touch go")
	w.converge()
	w.contains(run("scontrol show job "+job), "JobState=COMPLETED", "Restarts=0")
	steps = append(steps, "is empty, and gets a reboot", passedItsChecks)
	w.stepsAre(busy, steps...)
	if back := w.worker(busy, "is back", inService); !back.Health.Checked.After(faulty.Health.Since) || bootOf(busy) == firstBoot {
		t.Errorf("the node is back with no boot or no check since the fault at %s: %+v", faulty.Health.Since, back.Health)
	}
	w.replaced(machines, w.births())

	t.Log("a second one replaces the machine")
	w.fault("xid", busy, "79", "--gpu", "1", "--persist")
	w.worker(busy, "is closed", closedForAFault)
	w.converge()
	w.stepsAre(busy, append(steps, "drains for a new machine: Xid 79 on GPU 1", "is empty, and gets a new machine", hasANewMachine)...)
	w.replaced(machines, w.births(), busy)
	w.contains(run("srun -I60 --gpus=2 -w "+busy+" nvidia-smi -L"), "GPU 0: ", "GPU 1: ")
	w.contains(w.muster(0, "history", "lab"), busy+" is empty, and gets a reboot", busy+" "+hasANewMachine)
}

// reservedLab returns a hollow cluster of A3 Ultra machines in reservation h200.
func reservedLab(t *testing.T, size int) *world {
	t.Helper()
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.explainRepairs()
	w.muster(0, "sandbox", "reservation", "h200", "--project", "acme-ml", "--zone", "us-central1-a", "--machine-type", "a3-ultragpu-8g", "--count", "4")
	w.lab(size, `cluster: pools: gpu: {machineType: "a3-ultragpu-8g", capacity: {model: "reservation", reservation: "h200"}}`)
	w.converge()
	return w
}

func (w *world) machineStatus(name string) string {
	w.Helper()
	var machine struct{ Status string }
	w.api("GET", zone+"/instances/"+name, "", &machine)
	return machine.Status
}

func TestAFaultThatPersistsHasItsHostRepaired(t *testing.T) {
	const node = "lab-gpu-002"
	w := reservedLab(t, 3)
	before := w.census()
	w.must(w.control.SetRepairTime(t.Context(), time.Hour))
	w.fault("xid", node, "119", "--gpu", "5", "--persist")
	w.worker(node, "is closed", closedForAFault)
	w.applyUntilNoted(node + " is left alone")
	w.must(w.control.ResetCalls(t.Context()))
	w.contains(w.muster(2, "apply", "--yes", "--timeout", "3m"), "the cloud is working on its host")
	calls, err := w.control.Calls(t.Context())
	w.must(err)
	if status, writes := w.machineStatus(node), calls.Clients["compute"].Writes; status != "REPAIRING" || writes > 0 {
		t.Fatalf("the machine is %s, after %d writing calls to Compute", status, writes)
	}

	w.must(w.control.FinishRepairs(t.Context()))
	w.converge()
	w.stepsAre(node, "drains for a GPU reset: Xid 119 on GPU 5", "is empty, and gets a GPU reset",
		"drains for a reboot: a GPU reset did not mend it", "is empty, and gets a reboot",
		"drains for a report of its host as faulty: a reboot did not mend it", "is empty, and gets a report",
		"is left alone while the cloud works on its host", passedItsChecks)
	w.worker(node, "is back", inService)
	w.undisturbed(before)
}

func TestMaintenanceIsTakenEarlyAndEndsNoJob(t *testing.T) {
	const busy, idle = "lab-gpu-001", "lab-gpu-002"
	w := reservedLab(t, 2)
	before, jobs := w.census(), hollow.NewClient(w.url, "lab")
	w.occupy(busy)
	announced := func(n plan.NodeStatus) bool { return n.Maintenance != nil }
	maintained := func(n plan.NodeStatus) bool { return !announced(n) && inService(n) }

	t.Log("a week ahead, only the idle node is disturbed")
	w.fault("maintenance", "--reservation", "h200", "--zone", "us-central1-a")
	for _, node := range []string{busy, idle} {
		if start := w.worker(node, "has notice", announced).Maintenance.Start; time.Until(start).Round(24*time.Hour) != 7*24*time.Hour {
			t.Errorf("the maintenance of %s starts at %s", node, start)
		}
	}
	w.contains(strings.ToLower(w.muster(0, "nodes", "lab")), "maintenance")
	w.converge()
	w.worker(idle, "is maintained", maintained)
	w.worker(busy, "is open", func(n plan.NodeStatus) bool { return announced(n) && inService(n) })
	w.stepsAre(busy)

	t.Log("an hour ahead, the busy one drains")
	w.fault("maintenance", busy, "--in", "1h")
	w.applyUntilNoted(busy + " drains for maintenance")
	w.worker(busy, "drains", func(n plan.NodeStatus) bool { return n.Drain && len(n.Jobs) == 1 })
	w.must(jobs.Finish(t.Context(), "1"))
	w.converge()
	w.worker(busy, "is maintained", maintained)
	w.contains(strings.Join(w.repairSteps(busy), "\n"), "is empty, and gets maintenance", passedItsChecks)
	ran, err := jobs.Jobs(t.Context())
	if w.must(err); ran[0].State != "completed" || ran[0].Requeues > 0 {
		t.Errorf("the job is %+v", ran[0])
	}
	w.undisturbed(before)
}

func TestHungAndStoppedMachinesComeBack(t *testing.T) {
	const hung, stopped, frozen = "lab-gpu-001", "lab-gpu-002", "lab-gpu-003"
	w, before := running(t, 3)
	w.explainRepairs()
	w.fault("frozen-telemetry", frozen)
	w.fault("hang", hung)
	w.api("POST", zone+"/instances/"+stopped+"/stop", "")
	w.worker(hung, "is dead", func(n plan.NodeStatus) bool { return n.Health.State == plan.Dead })
	w.converge()
	w.stepsAre(hung, "drains for a reboot: it has not answered", "is empty, and gets a reboot", passedItsChecks)
	w.worker(stopped, "is back", inService)
	w.worker(frozen, "is open, and unknown", func(n plan.NodeStatus) bool { return n.Ready && n.Health.State == plan.HealthUnknown })
	w.stepsAre(frozen)
	w.undisturbed(before)
}

func TestHollowMachinesAnswerForTheirGPUs(t *testing.T) {
	w, _ := running(t, 2)
	w.occupy("lab-gpu-001")
	w.contains(w.muster(0, "top", "lab"), "these machines are hollow", "lab-gpu-002")
	w.contains(w.muster(0, "usage", "lab"), "ada")
}
