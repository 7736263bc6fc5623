package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSavedPlanAppliesAfterTheMergeThoughTheCloudMoved(t *testing.T) {
	w := newBranching(t)
	w.lab(2)
	w.save()
	w.converge()
	w.branch("grow", func() { w.lab(3) })
	w.write("clusters/lab/user.cue", "cluster: users: ada: uid: 2001")
	w.write("clusters/other/cluster.cue", `cluster: pools: gpu: {machineType: "g2-standard-24", size: 1}`)
	w.save()
	w.preview(0, "grow", "lab", "--out", "grow.plan")

	w.writesNothing(func() {
		for _, ref := range []string{"main", "grow"} {
			w.contains(w.muster(3, "apply", "--plan", "grow.plan", "--ref", ref), "cluster lab is not described as it was")
		}
		w.muster(1, "apply", "--plan", "grow.plan", "other")
	})
	w.git("merge", "--quiet", "--squash", "grow")
	w.save()
	w.deleteMachine("lab-gpu-001")
	w.muster(0, "apply", "--plan", "grow.plan")
	w.muster(0, "plan", "lab", "--detailed-exitcode")
	w.planHas(0, "create machine other-gpu-001 added none dependency")
}

func TestSavedPlanRefusesWhatItDidNotShow(t *testing.T) {
	w := newBranching(t)
	w.lab(2)
	w.converge()
	w.muster(0, "plan", "--out", "two.plan")
	w.lab(3, "cluster: users: ada: uid: 2001")
	w.converge()
	w.lab(2)
	w.writesNothing(func() {
		w.contains(w.muster(3, "apply", "--plan", "two.plan"), "delete 1 machine of pool gpu", "(disruption: release) is needed now", "delete user ada (")
	})
	w.lab(3)
	w.muster(0, "plan", "--out", "three.plan")
	w.muster(0, "apply", "--plan", "three.plan")
}

func TestSavedPlanThatCannotBeUsedSaysWhy(t *testing.T) {
	w := newBranching(t)
	w.lab(1)
	w.save()
	w.muster(0, "plan", "--out", "good.plan")
	w.muster(0, "plan", "--out", "offline.plan", "--base", "main", "--offline")
	w.lab(1, "cluster: typo: 1")
	w.muster(3, "plan", "--out", "denied.plan")
	w.lab(1)
	good, err := os.ReadFile(filepath.Join(w.repo, "good.plan"))
	w.must(err)
	w.put("short.plan", string(good[:len(good)/2]))
	w.put("newer.plan", strings.Replace(string(good), `"version": 1`, `"version": 2`, 1))
	w.put("json.plan", w.muster(0, "plan", "--json"))
	w.writesNothing(func() {
		for command, want := range map[string]string{
			"apply --plan denied.plan":      "was denied",
			"apply --plan offline.plan":     "made with --offline",
			"apply --plan short.plan":       "cut short",
			"apply --plan newer.plan":       "upgrade muster",
			"apply --plan json.plan":        "not a saved plan",
			"apply --plan absent.plan":      "no such file",
			"apply --yes --plan=":           "--plan is empty",
			"plan --base=":                  "--base is empty",
			"plan --offline":                "name the other with --base",
			"plan --format html":            "choose text, json or markdown",
			"plan --json --format markdown": "disagree",
			"plan --out clusters":           "not a plain file",
		} {
			status := 1
			if want == "was denied" {
				status = 3
			}
			p := w.start(w.command(strings.Fields(command)...))
			w.finish(p, status)
			w.contains(p.stderr.String(), want)
		}
	})
}
