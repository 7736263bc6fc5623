package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema/plan"
)

// A branching world has a Git repo whose first branch is main.
type branching struct{ *world }

func newBranching(t testing.TB) branching {
	t.Helper()
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	w := branching{hollowWorld(t, "--instant")}
	w.git("init", "--quiet", "--initial-branch=main")
	w.put(".gitignore", ".muster/\n*.plan\n")
	return w
}

func (w branching) put(name, text string) {
	w.Helper()
	name = filepath.Join(w.repo, name)
	w.must(os.MkdirAll(filepath.Dir(name), 0o755))
	w.must(os.WriteFile(name, []byte(text), 0o644))
}

func (w branching) save() string {
	w.Helper()
	w.git("add", "--all")
	w.git("commit", "--quiet", "--allow-empty", "--message", "Change the fleet")
	return w.git("rev-parse", "HEAD")
}

// branch commits an edit of main as a new branch, and returns to main.
func (w branching) branch(name string, edit func()) string {
	w.Helper()
	w.git("checkout", "--quiet", "-b", name, "main")
	edit()
	defer w.git("checkout", "--quiet", "main")
	return w.save()
}

func (w branching) preview(status int, head string, flags ...string) (p plan.Plan) {
	w.Helper()
	if head != "" {
		flags = append(flags, "--ref", head)
	}
	out := w.muster(status, append([]string{"plan", "--format", "json", "--base", "main"}, flags...)...)
	w.must(json.Unmarshal([]byte(out), &p))
	return p
}

// finds checks that a preview has a line of outline that starts with each of want.
func (w branching) finds(p plan.Plan, want ...string) {
	w.Helper()
	for _, start := range want {
		if !slices.ContainsFunc(outline(p), func(line string) bool { return strings.HasPrefix(line, start) }) {
			w.Errorf("the preview lacks %q:\n%s", start, strings.Join(outline(p), "\n"))
		}
	}
}

const gpuLimit = `package muster.gpus

deny contains "a cluster may have 10 GPUs" if {
	sum([gpus | some pool in input.cluster.pools; gpus := pool.size * input.cluster.machineTypes[pool.machineType].gpus]) > 10
}
`

func TestPreviewOfAStaleBranchJudgesTheMerge(t *testing.T) {
	w := newBranching(t)
	w.lab(2)
	w.put("policies/gpus.rego", gpuLimit)
	w.save()
	pool := func(name string) func() {
		return func() {
			w.write("clusters/lab/"+name+".cue", "cluster: pools: "+name+`: {machineType: "g2-standard-24", size: 2}`)
		}
	}
	first, second := w.branch("first", pool("one")), w.branch("second", pool("two"))
	w.preview(0, "first")
	w.preview(0, "second")
	w.git("merge", "--quiet", "first")
	w.converge()

	p := w.preview(3, "second")
	w.finds(p, "deny muster.gpus")
	if p.Base != first || p.Commit != second {
		t.Errorf("the preview names %s into %s, want %s into %s", p.Commit, p.Base, second, first)
	}
	w.git("merge", "--quiet", "--no-edit", "second")
	w.writesNothing(func() { w.muster(3, "apply", "--yes") })
}

func TestPreviewSetsDriftApartAndWritesNothing(t *testing.T) {
	w := newBranching(t)
	w.lab(2)
	old := w.save()
	w.lab(3)
	w.save()
	w.converge()
	w.deleteMachine("lab-gpu-002")

	// The checkout is behind the applied commit, and its merge is not.
	w.git("checkout", "--quiet", old)
	w.write("clusters/lab/more.cue", `cluster: pools: more: {machineType: "g2-standard-24", size: 2}`)
	w.planHas(3, "deny rollback clusters/lab/cluster.cue:2")
	w.writesNothing(func() {
		p := w.preview(0, "")
		existing := map[string]bool{}
		for _, c := range p.Clusters[0].Changes {
			if c.Kind == plan.Machine {
				existing[c.Name] = c.Existing
			}
		}
		if diff := cmp.Diff(map[string]bool{"lab-gpu-002": true, "lab-more-001": false, "lab-more-002": false}, existing); diff != "" {
			t.Error(diff)
		}
		if cost := p.Clusters[0].Cost; cost.Before.Hourly <= 0 || cost.After.Hourly <= cost.Before.Hourly {
			t.Errorf("the cost is %+v", cost)
		}
		w.contains(w.muster(0, "plan", "--base", "main"), "Already due", "cost: $")
		w.contains(w.muster(0, "plan", "--base", "main", "--format", "markdown"), "+ create 2 machines of pool more", "| per month | $")
		// A base that is itself behind does roll back.
		w.contains(w.muster(3, "plan", "--base", old), "[rollback]")
	})
}

func TestPreviewOfFiveHundredFilesMissesNoCluster(t *testing.T) {
	w := newBranching(t)
	for _, name := range []string{"moved", "deleted", "shared", "idle"} {
		size := map[bool]string{true: "#size", false: "1"}[name == "shared"]
		w.write("clusters/"+name+"/cluster.cue", `cluster: pools: gpu: {machineType: "g2-standard-24", size: `+size+`}`)
	}
	w.write("clusters/size.cue", "#size: 1")
	w.write("clusters/deleted/user.cue", "cluster: users: ada: uid: 2001")
	w.write("clusters/deleted/extra.cue", `cluster: pools: extra: {machineType: "g2-standard-24", size: 1}`)
	w.save()
	w.branch("big", func() {
		for i := range 497 {
			w.put(fmt.Sprintf("a/%03d.md", i), fmt.Sprintln(i))
		}
		w.git("mv", "clusters/deleted/extra.cue", "clusters/moved/")
		w.git("rm", "clusters/deleted/user.cue")
		w.write("clusters/size.cue", "#size: 2")
	})
	w.converge()
	online := w.preview(0, "big")
	w.must(w.control.ResetCalls(t.Context()))
	offline := w.preview(0, "big", "--offline")
	if calls, err := w.control.Calls(t.Context()); err != nil || calls.Clients.Total().Reads > 0 || !offline.Offline {
		t.Errorf("the offline preview made %+v calls (%v)", calls.Clients.Total(), err)
	}
	for _, p := range []plan.Plan{online, offline} {
		w.finds(p, "create machine moved-extra-001", "delete machine deleted-extra-001", "delete user ada", "create machine shared-gpu-002")
		if idle := p.Clusters[1]; len(idle.Changes) > 0 {
			t.Errorf("cluster %s has changes: %v", idle.Name, idle.Changes)
		}
	}
	w.env = append(w.env, "MUSTER_SANDBOX=")
	w.contains(w.muster(0, "plan", "--base", "main", "--ref", "big", "--offline", "--format", "markdown"),
		"#### Destructive", "Not checked: ", "`filestore-quota`", "No changes to `idle`.")
}

func TestPreviewPolicyCannotBeSwitchedOffOrFailOpen(t *testing.T) {
	w := newBranching(t)
	w.lab(2)
	w.put("policies/gpus.rego", gpuLimit)
	w.write("clusters/limits.cue", `fleet: limits: machineTypes: ["g2-*", "n2-*", "e2-*"]`)
	w.save()
	rules := w.preview(0, "main", "--offline").Rules
	for name, c := range map[string]struct {
		edit   func()
		status int
		want   []string
	}{
		"removes-and-exceeds": {func() { w.git("rm", "policies/gpus.rego"); w.lab(6) }, 3, []string{"deny muster.gpus", "warn policy-change"}},
		"removes":             {func() { w.git("rm", "policies/gpus.rego") }, 0, []string{"warn policy-change policies/gpus.rego"}},
		"waives-itself": {func() {
			w.lab(6)
			w.write("clusters/waiver.cue", `fleet: waivers: mine: {rule: "muster.gpus", cluster: "lab", reason: "why not", expires: "2999-01-01"}`)
		}, 3, []string{"deny muster.gpus", "warn policy-change clusters/waiver.cue"}},
		"widens-a-limit": {func() {
			w.git("rm", "clusters/limits.cue")
			w.lab(1, `cluster: pools: gpu: machineType: "a2-highgpu-1g"`)
		}, 3, []string{"deny ", "warn policy-change"}},
		"misspells": {func() { w.put("policies/gpus.rego", strings.Replace(gpuLimit, "deny", "dney", 1)) }, 3, []string{"deny policy-unused"}},
		"breaks":    {func() { w.put("policies/new.rego", "package muster.new\ndeny contains") }, 3, []string{"deny policy-syntax policies/new.rego"}},
		"fails": {func() {
			w.put("policies/new.rego", "package muster.new\n\ndeny contains \"x\" if to_number(input.cluster.name) > 1\n")
		}, 3, []string{"deny policy-evaluation policies/new.rego"}},
		"tightens": {func() { w.put("policies/gpus.rego", strings.ReplaceAll(gpuLimit, "10", "1")) }, 0, []string{"warn muster.gpus"}},
	} {
		w.branch(name, c.edit)
		p := w.preview(c.status, name, "--offline")
		if w.finds(p, c.want...); p.Rules != rules {
			t.Errorf("%s: %d rules were loaded, want the base's %d", name, p.Rules, rules)
		}
	}
	for _, name := range []string{"misspells", "fails"} {
		w.writesNothing(func() { w.contains(w.muster(3, "apply", "--yes", "--ref", name), " rules, with ") })
	}
}

// runAway adds a shared file that soon needs too much memory.
func (w *world) runAway() {
	runaway := []string{`_s0: "0123456789"`}
	for i := range 40 {
		runaway = append(runaway, fmt.Sprintf("_s%d: _s%d + _s%[2]d", i+1, i))
	}
	w.write("clusters/runaway.cue", runaway...)
}

func TestPreviewDoesNotFailOpenWhenTheBaseMeetsALimit(t *testing.T) {
	w := newBranching(t)
	w.lab(1)
	w.runAway()
	w.save()
	w.branch("mend", func() { w.git("rm", "clusters/runaway.cue") })
	preview := w.start(w.command("plan", "--base", "main", "--ref", "mend", "--offline"))
	w.finish(preview, 1)
	w.contains(preview.stderr.String(), "too much time or memory")
}

func TestPreviewReadsNoStoreThatTheChangeChooses(t *testing.T) {
	w := newBranching(t)
	w.lab(1)
	w.save()
	w.converge()
	// The fleet's name is the merge's own, so that the preview foresees this refusal.
	w.branch("renames", func() {
		w.write("clusters/fleet.cue", `fleet: name: "other"`, `cluster: gcp: {project: "acme-ml", zone: "us-central1-a"}`)
	})
	w.finds(w.preview(3, "renames"), "deny fleet-renamed")

	// Reading this store is an error, so a preview that passes has not read it.
	elsewhere := filepath.Join(t.TempDir(), "store")
	w.must(os.Rename(filepath.Join(w.repo, ".muster"), elsewhere))
	w.must(filepath.WalkDir(elsewhere, func(name string, d os.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		return os.WriteFile(name, []byte("not a record"), 0o644)
	}))
	w.branch("moves", func() { w.write("clusters/store.cue", fmt.Sprintf("fleet: store: %q", elsewhere)) })
	w.muster(1, "plan", "--ref", "moves")
	w.finds(w.preview(0, "moves"), "warn policy-change clusters/store.cue")

	w.branch("links", func() { w.must(os.Symlink(elsewhere, filepath.Join(w.repo, ".muster"))) })
	w.git("checkout", "--quiet", "links")
	w.muster(1, "plan")
	w.finds(w.preview(0, ""), "warn store-in-change .muster")
}

func TestPreviewLetsABaseBeStartedAndMended(t *testing.T) {
	w := newBranching(t)
	w.git("commit", "--quiet", "--allow-empty", "--message", "Start")
	w.branch("first", func() { w.lab(2); w.put("policies/gpus.rego", gpuLimit) })
	w.finds(w.preview(0, "first"), "warn base-empty", "create machine lab-gpu-001")
	w.git("merge", "--quiet", "first")

	for name, c := range map[string]struct{ file, text, want string }{
		"fleet":   {"clusters/broken.cue", "package clusters\nfleet: {", "warn base-broken"},
		"cluster": {"clusters/lab/broken.cue", "package clusters\ncluster: typo: 1\n", ""},
		"policy":  {"policies/broken.rego", "package muster.broken\ndeny contains", "warn base-broken"},
		"denial":  {"policies/strict.rego", "package muster.strict\n\ndeny contains \"no\" if input.cluster.name\n", "warn muster.strict"},
	} {
		w.put(c.file, c.text)
		w.save()
		w.preview(3, "main", "--offline")
		w.branch(name, func() { w.git("rm", c.file) })
		p := w.preview(0, name, "--offline")
		if c.want != "" {
			w.finds(p, c.want)
		}
		if changes := p.Clusters[0].Changes; len(changes) > 0 {
			t.Errorf("%s: the mended cluster seems to need %d changes", name, len(changes))
		}
		// Mending is no licence for anything else.
		w.branch(name+"-greedy", func() { w.git("rm", c.file); w.lab(6) })
		w.finds(w.preview(3, name+"-greedy", "--offline"), "deny muster.gpus")
		w.git("merge", "--quiet", name)
	}

	w.branch("rival", func() { w.lab(3) })
	w.lab(4)
	w.save()
	p := w.preview(3, "rival")
	if diff := cmp.Diff([]string{"deny merge-conflict clusters/lab/cluster.cue:2"}, outline(p)); diff != "" || p.Rules == 0 || p.Base == "" {
		t.Errorf("a conflict gives %d rules, base %q and:\n%s", p.Rules, p.Base, diff)
	}
}

// BenchmarkPreview previews a change to a fleet of 1,000 hollow machines in ten
// clusters, with a rule of the team's, as a whole command.
func TestPreviewLetsAMisnamedStoreBeMended(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.lab(1)
	w.write("clusters/store.cue", `fleet: store: "gs://misspelt"`)
	base := w.commit()
	w.contains(w.muster(0, "plan", "--base", base), "gs://misspelt/records/: the bucket does not exist", "[base-broken]", "create 1 machine")
	w.muster(1, "plan")
}

func BenchmarkPreview(b *testing.B) {
	w := newBranching(b)
	pool := func(cluster, size int) {
		w.write(fmt.Sprintf("clusters/c%d/cluster.cue", cluster), fmt.Sprintf(`cluster: pools: gpu: {machineType: "g2-standard-24", size: %d}`, size))
	}
	for i := range 10 {
		pool(i, 100)
	}
	w.put("policies/gpus.rego", strings.ReplaceAll(gpuLimit, "10", "1000"))
	w.save()
	w.branch("grow", func() { pool(0, 120) })
	w.write("clusters/c1/user.cue", "cluster: users: ada: uid: 2001")
	w.save()
	w.converge()
	for _, offline := range []string{"offline=false", "offline=true"} {
		b.Run(offline, func(b *testing.B) {
			for b.Loop() {
				w.contains(w.muster(0, "plan", "--base", "main", "--ref", "grow", "--format", "markdown", "--"+offline), "create 20 machines")
			}
		})
	}
}
