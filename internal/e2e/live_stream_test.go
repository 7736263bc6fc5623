package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// streamJob runs $1 steps, of which the first lasts until the file $2 exists, if
// that is given. Each task logs its job, its node and the time.
const streamJob = `#!/bin/sh
set -e
echo "$SLURM_JOB_ID start ${SLURM_RESTART_COUNT:-0}" >>events
for step in $(seq "$1"); do
	srun --ntasks-per-node=1 sh -c 'echo "$SLURM_JOB_ID task $(hostname -s) $(date +%s.%N)" >>events
		sleep 1; until [ -e "$0" ]; do sleep 0.2; done' "${2:-.}"
done
echo "$SLURM_JOB_ID done" >>events
`

// streamLoop keeps jobs waiting. The partition debug refuses them once it closes.
const streamLoop = `
submit() { id=$(sbatch --parsable -t 10 -o out/%j "$@") && echo "$id submitted" >>events; }
until [ -e stop ]; do
	if waiting=$(squeue -h -t pending) && [ -z "$waiting" ]; then
		submit -J single --gpus=1 job 1 || echo "0 refused" >>events
		submit -J multi-node -N2 --gpus-per-node=2 job 1 || echo "0 refused" >>events
		submit -J multi-step -N2 --gpus-per-node=1 job 3 || echo "0 refused" >>events
		submit -J debug -p debug --gpus=1 job 1 2>/dev/null
	fi
	sleep 0.5
done
`

// A stream is ada, who keeps the cluster lab busy from its login node.
type stream struct {
	*world
	key  string
	loop *process
}

func (s *stream) run(command string) string {
	s.Helper()
	return s.ssh(0, "ada", s.key, command)
}

func (s *stream) begin() {
	s.Helper()
	s.run("mkdir out && touch events && cat >job <<'END'\n" + streamJob + "END")
	s.loop = s.start(s.command("ssh", "lab", "--user", "ada", "-i", s.key, "--", streamLoop))
	s.flows()
}

// flows waits until one more job is done.
func (s *stream) flows() {
	s.Helper()
	s.run(`was=$(grep -c done events); for i in $(seq 600); do [ $(grep -c done events) -gt $was ] && exit; sleep 0.2; done; echo no job ends >&2; exit 1`)
}

// hold starts a job of two steps, whose first lasts until it is released.
func (s *stream) hold(partition string, nodes int) (release func()) {
	s.Helper()
	id := s.run(fmt.Sprintf(`id=$(sbatch --parsable -J held -t 10 -o out/%%j -p %s -N%d --gpus-per-node=1 job 2 go-%[1]s) && echo "$id submitted" >>events && echo $id`, partition, nodes))
	s.run(fmt.Sprintf(`timeout 120 sh -c 'until [ $(grep -c "^%s task" events) = %d ]; do sleep 0.2; done'`, id, nodes))
	return func() {
		s.Helper()
		s.run("touch go-" + partition)
	}
}

func (s *stream) hostKey(machine string) string {
	s.Helper()
	for _, node := range s.status("lab").Nodes {
		if node.Name == machine {
			return node.HostKey
		}
	}
	return ""
}

// end lets the queue empty, and checks each job against its own log and
// Slurm's. A task ran on the new image if it began after its machine was rolled.
func (s *stream) end(rolled map[string]time.Time) {
	s.Helper()
	s.run("touch stop")
	s.finish(s.loop, 0)
	s.run(`timeout 120 sh -c 'until left=$(squeue -h) && [ -z "$left" ]; do sleep 0.2; done'`)

	events, images := map[string][]string{}, map[string]map[bool]bool{}
	for line := range strings.Lines(s.run("cat events")) {
		words := strings.Fields(line)
		id := words[0]
		if words[1] != "task" {
			events[id] = append(events[id], strings.Join(words[1:], " "))
			continue
		}
		seconds, err := strconv.ParseFloat(words[3], 64)
		s.must(err)
		if images[id] == nil {
			images[id] = map[bool]bool{}
		}
		images[id][time.UnixMilli(int64(seconds*1000)).After(rolled[words[2]])] = true
	}
	var finished struct{ Jobs []plan.JobStatus }
	s.must(json.Unmarshal([]byte(s.muster(0, "jobs", "lab", "--finished", "--limit", "5000", "--json")), &finished))
	recorded := map[string]plan.JobStatus{}
	for _, job := range finished.Jobs {
		recorded[job.ID] = job
	}
	kinds := map[string]int{}
	for _, id := range slices.Sorted(maps.Keys(events)) {
		job := recorded[id]
		if slices.Sort(events[id]); !slices.Equal(events[id], []string{"done", "start 0", "submitted"}) || job.State != "completed" {
			s.Errorf("job %s logged %q, and Slurm has %+v", id, events[id], job)
		}
		if len(images[id]) > 1 {
			s.Errorf("job %s ran on both images", id)
		}
		kinds[fmt.Sprintf("%s on the %s image", job.Name, map[bool]string{false: "old", true: "new"}[images[id][true]])]++
	}
	s.Logf("%d jobs: %v", len(events), kinds)
	for _, name := range []string{"single", "multi-node", "multi-step"} {
		if kinds[name+" on the old image"] == 0 || kinds[name+" on the new image"] == 0 {
			s.Errorf("%s jobs should have run on each image", name)
		}
	}
	if len(finished.Jobs) != len(events) {
		s.Errorf("Slurm has %d jobs, and %d were submitted", len(finished.Jobs), len(events))
	}
}

// explain prints, after a failure, whatever can still be read.
func (s *stream) explain() {
	if !s.Failed() {
		return
	}
	if s.loop != nil {
		s.Logf("the submitter said:\n%s", &s.loop.stderr)
	}
	commands := [][]string{
		{"plan"}, {"nodes", "lab"}, {"jobs", "lab", "--all", "--limit", "500"}, {"logs", "lab", "--tail", "1000"},
		{"ssh", "lab", "--user", "ada", "-i", s.key, "--", "grep -r . out; tail -n 300 events"},
	}
	for _, machine := range []string{"head", "login-001", "gpu-001", "gpu-002", "gpu-003", "gpu-004"} {
		commands = append(commands, []string{"sandbox", "console", "lab-" + machine, "--project", "acme-ml"})
	}
	for _, args := range commands {
		p := s.command(args...)
		_ = p.Run()
		s.Logf("muster %s:\n%s%s", strings.Join(args, " "), &p.stdout, &p.stderr)
	}
}
