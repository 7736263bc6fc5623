package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/schema/plan"
)

// A scheduler is Slurm or Kubernetes as its own client shows it.
type scheduler interface {
	// submit starts a job on a node, which runs until it is released and is never started again.
	submit(node plan.NodeStatus) (job string)
	release(job string)
	// state is "running", "completed" or anything else.
	state(job string) string
	takesJobs(node plan.NodeStatus) bool
}

func (w *world) node(name string) plan.NodeStatus {
	w.Helper()
	return w.status("lab").Node(name)
}

func (w *world) jobIs(s scheduler, job, want string) {
	w.Helper()
	if got := s.state(job); got != want {
		w.Fatalf("job %s is %q, want %q", job, got, want)
	}
}

// busy gives a node a job, and returns once muster has heard of it.
func (w *world) busy(s scheduler, name string) string {
	w.Helper()
	job := s.submit(w.node(name))
	w.eventually("a job runs on "+name, func() bool { return s.state(job) == "running" && len(w.node(name).Jobs) > 0 })
	return job
}

func (w *world) complete(s scheduler, job string) {
	w.Helper()
	w.jobIs(s, job, "running")
	s.release(job)
	w.eventually("job "+job+" completes", func() bool { return s.state(job) == "completed" })
}

// drainAndRoll is the suite that each scheduler must pass, on a pool of two idle
// nodes. Edit changes the config so that both must be set up again.
func (w *world) drainAndRoll(s scheduler, first, second string, edit func()) {
	w.Helper()
	w.Log("a drain waits for the job, and lasts until uncordon")
	job := w.busy(s, first)
	drain := w.start(w.command("node", "drain", "lab", first, "--yes", "--timeout", "3m"))
	w.eventually("the node closes", func() bool { return !s.takesJobs(w.node(first)) })
	w.complete(s, job)
	w.finish(drain, 0)
	w.converge()
	if s.takesJobs(w.node(first)) || !s.takesJobs(w.node(second)) {
		w.Fatal("only the drained node should be closed")
	}
	w.muster(0, "node", "uncordon", "lab", first, "--yes")
	w.eventually("the node opens", func() bool { return s.takesJobs(w.node(first)) })

	w.Log("a rollout takes the idle node first, and the busy one when its job has ended")
	job = w.busy(s, first)
	before := w.status("lab")
	renewed := func(name string) bool {
		now := w.node(name)
		return now.Ready && now.InstanceID != before.Node(name).InstanceID && s.takesJobs(now)
	}
	edit()
	apply := w.start(w.command("apply", "--yes", "--timeout", "4m"))
	w.eventually("the canary opens", func() bool { return renewed(second) })
	if old := w.node(first); s.takesJobs(old) || old.InstanceID != before.Node(first).InstanceID {
		w.Fatalf("beside the open canary, the old node is %+v", old)
	}
	w.contains(w.muster(0, "plan"), job)
	w.complete(s, job)
	w.finish(apply, 0)
	if !renewed(first) {
		w.Errorf("after the rollout the node is %+v", w.node(first))
	}
	w.muster(0, "plan", "--detailed-exitcode")
}

type slurmClient struct {
	*world
	key string
}

func (s slurmClient) run(command string) string { return s.ssh(0, "ada", s.key, command) }

func (s slurmClient) submit(node plan.NodeStatus) string {
	return s.run(fmt.Sprintf(`sbatch --parsable --no-requeue --gpus=1 -w %s -o /dev/null --wrap 'trap "exit 0" USR1; while :; do sleep 0.5; done'`, node.Name))
}

func (s slurmClient) release(job string) { s.run("scancel --batch --signal USR1 " + job) }

func (s slurmClient) state(job string) string {
	return strings.ToLower(regexp.MustCompile(`JobState=(\w+)`).FindStringSubmatch(s.run("scontrol show job " + job))[1])
}

func (s slurmClient) takesJobs(node plan.NodeStatus) bool {
	state := s.run("sinfo -h -N -o %T -n " + node.Name)
	return state == "idle" || state == "mixed" || state == "allocated"
}

func TestSlurmDrainsAndRolls(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real", "--instant")
	key, keyConfig := w.key("ada", "laptop")
	w.lab(2, `cluster: users: ada: uid: 2001`, keyConfig)
	w.converge()
	w.must(w.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "new"}))
	w.drainAndRoll(slurmClient{w, key}, "lab-gpu-001", "lab-gpu-002", func() { w.muster(0, "image", "set", "lab", "acme-ml/new") })
}
