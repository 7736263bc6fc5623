package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func (w *world) noBuilder() {
	w.Helper()
	for name := range w.census() {
		if strings.HasSuffix(name, "-builder") {
			w.Errorf("%s is left", name)
		}
	}
}

// machineIDs leaves out builders, which come and go.
func (w *world) machineIDs() (ids []string) {
	for name, id := range w.census() {
		if strings.HasPrefix(name, "instance/lab-") {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func TestARecipeIsBuiltOnceAndKept(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	recipe := func(base string, more ...string) {
		w.lab(1, append(more, `cluster: pools: gpu: image: "mine"`, fmt.Sprintf(`cluster: recipes: mine: {base: %q, slurm: "distribution"}`, base))...)
	}
	w.muster(0, "sandbox", "image", "good", "--project", "acme-ml")
	w.muster(0, "sandbox", "image", "bad", "--project", "acme-ml", "--broken", "build")
	recipe("good")
	w.converge()
	w.noBuilder()
	built, machines := w.muster(0, "images", "--json"), w.machineIDs()
	w.contains(built, `"base": "projects/acme-ml/global/images/good"`, `"lab"`)
	w.contains(w.muster(0, "images", "prune", "--yes"), "No image is unused.")

	// A build that fails costs the pool no machine.
	recipe("bad")
	w.contains(w.muster(1, "apply", "--yes", "--timeout", "1m"), "The base image is broken")
	w.noBuilder()
	if now := w.machineIDs(); !slices.Equal(now, machines) {
		t.Errorf("the machines were %v, and are %v", machines, now)
	}

	recipe("good", `cluster: state: "terminated"`)
	w.converge()
	w.contains(w.muster(0, "images"), "nothing")
	w.write("clusters/second/cluster.cue", `cluster: pools: gpu: {machineType: "g2-standard-24", size: 0, image: "mine"}`,
		`cluster: recipes: mine: {base: "good", slurm: "distribution"}`)
	if plan := w.muster(0, "plan", "--json"); strings.Contains(plan, `"kind": "image"`) {
		t.Errorf("a redeploy builds again:\n%s", plan)
	}
	w.contains(w.muster(0, "images", "prune", "--yes"), "No image is unused.")
	w.write("clusters/second/cluster.cue", `cluster: pools: gpu: {machineType: "g2-standard-24", size: 0}`)
	w.muster(1, "images", "prune")
	w.contains(w.muster(0, "images", "prune", "--yes"), "is deleted.")
	w.contains(w.muster(0, "images"), "There are no built images.")
}

func TestARealBuilderShowsAFailedScript(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real", "--instant")
	w.write("clusters/lab/cluster.cue", `cluster: pools: cpu: {machineType: "n2-standard-4", size: 1, image: "mine"}`,
		`cluster: {head: image: "mine", login: image: "mine"}`,
		`cluster: recipes: mine: scripts: tools: "echo on $(hostname | sed s/.*-//); ls /no/such/tool"`)
	w.contains(w.muster(1, "apply", "--yes", "--timeout", "2m"),
		"step slurm is skipped", "on builder", "/no/such/tool': No such file", "script tools failed with exit status 2")
	w.noBuilder()
}
