package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema/plan"
)

// Each archive holds a config repo with its store and a saved plan, and a sandbox
// with the cluster and its mailbox, as one version of muster left them.
const keptFleets = "testdata/formats"

// TestKeepThisVersionsFleet adds an archive, named by MUSTER_KEEP_FLEET. None is ever made again.
func TestKeepThisVersionsFleet(t *testing.T) {
	name := os.Getenv("MUSTER_KEEP_FLEET")
	if name == "" {
		t.Skip("MUSTER_KEEP_FLEET names no version")
	}
	archive := filepath.Join(keptFleets, name+".tar.gz")
	if _, err := os.Stat(archive); err == nil {
		t.Fatalf("%s exists", archive)
	}
	w, dir := emptyWorld(t)
	w.resume(dir)
	w.write("clusters/fleet.cue", `fleet: name: "kept"`, `cluster: gcp: {project: *"acme-ml" | string, zone: "us-central1-a"}`)
	w.must(os.Mkdir(filepath.Join(w.repo, "policies"), 0o755))
	w.must(os.WriteFile(filepath.Join(w.repo, "policies", "size.rego"),
		[]byte("package muster.size\n\ndeny contains `too large` if {\n\tsome pool in input.cluster.pools\n\tpool.size > 100\n}\n"), 0o644))
	_, key := w.key("ada", "laptop")
	w.lab(2, key, homeVolume, `cluster: users: ada: {uid: 2001, sudo: true, groups: ops: true}`, `cluster: groups: ops: gid: 3001`,
		`cluster: pools: cpu: {machineType: "n2-standard-4", size: 1, maxSize: 3, capacity: model: "spot", labels: team: "vision"}`,
		`cluster: partitions: train: {pools: ["gpu", "cpu"], default: true, maxTime: "72h", allowGroups: ["ops"]}`,
		`cluster: slurm: {extraConf: "MinJobAge=600", accounting: {}}`)
	w.converge()
	w.muster(0, "node", "cordon", "lab", "gpu-002", "--reason", "a loud fan", "--yes")
	w.muster(0, "node", "replace", "lab", "gpu-001", "--yes")
	w.muster(0, "pause", "lab", "--for", "1h")
	w.muster(0, "resume", "lab")
	w.muster(0, "plan", "--out", "saved.plan")
	w.muster(0, "sandbox", "down", "--dir", filepath.Join(dir, "sandbox"))
	w.must(os.MkdirAll(keptFleets, 0o755))
	w.must(exec.Command("tar", "-czf", archive, "--owner=0", "--group=0", "--exclude=*.lock", "--exclude=*.log", "-C", dir, "repo", "sandbox").Run())
}

// emptyWorld has a directory for a repo and a sandbox, and starts neither.
func emptyWorld(t *testing.T) (w *world, dir string) {
	dir = t.TempDir()
	w = &world{TB: t, repo: filepath.Join(dir, "repo"), env: []string{"MUSTER_SANDBOX=", "MUSTER_ACTOR=tester", "MUSTER_AGENT_DIR=" + inertAgents}}
	w.must(os.Mkdir(w.repo, 0o755))
	return w, dir
}

func (w *world) resume(dir string) {
	w.Helper()
	dir = filepath.Join(dir, "sandbox")
	w.Cleanup(func() { w.muster(0, "sandbox", "down", "--dir", dir) })
	w.url = lastLine(w.muster(0, "sandbox", "up", "--dir", dir, "--machines", "hollow", "--instant"))
	w.env = append(w.env, "MUSTER_SANDBOX="+w.url)
}

func keptWorld(t *testing.T, archive string) *world {
	t.Helper()
	w, dir := emptyWorld(t)
	if out, err := exec.Command("tar", "-xzf", archive, "--no-same-owner", "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	w.resume(dir)
	return w
}

func TestAnEarlierVersionsFleetIsTakenOverUndisturbed(t *testing.T) {
	t.Parallel()
	archives, err := filepath.Glob(keptFleets + "/*.tar.gz")
	if len(archives) == 0 {
		t.Fatal("there is no fleet to open", err)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			w := keptWorld(t, archive)
			before := w.census()
			for _, c := range w.plan(0).Clusters[0].Changes {
				if c.Action == plan.Replace || c.Action == plan.Delete || c.Disruption != plan.None {
					t.Errorf("this version would %s %s %s: %+v", c.Action, c.Kind, c.Name, c)
				}
			}
			// A description that has gained a field is no longer the one that was reviewed.
			saved := w.start(w.command("apply", "--plan", "saved.plan", "--yes", "--timeout", "1m"))
			if err := saved.Wait(); err != nil {
				w.contains(saved.stdout.String()+saved.stderr.String(), "is not described as it was in the saved plan")
			}
			w.converge()
			w.contains(w.muster(0, "history", "lab"), "a loud fan", "replace lab-gpu-001", "tester")
			w.undisturbed(before)
			if after := w.census(); before["instance/lab-gpu-002"] == "" || len(after) != len(before) {
				t.Errorf("the cloud had %v, and has %v", before, after)
			}
		})
	}
}

func TestANewerFormatIsRefusedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	w := keptWorld(t, keptFleets+"/1.tar.gz")
	w.muster(0, "node", "uncordon", "lab", "gpu-002", "--yes")
	// With this there is something to write.
	w.write("clusters/lab/more.cue", `cluster: users: grace: uid: 2002`)
	journal, _ := filepath.Glob(filepath.Join(w.repo, ".muster/journal/lab/*.json"))
	w.must(os.WriteFile(filepath.Join(w.repo, ".muster/places.json"), []byte(`{"version":1}`), 0o644))
	const apply = "apply --yes --timeout 5s"
	for _, c := range []struct{ key, within, command string }{
		{filepath.Join(w.repo, ".muster/records/lab.json"), "", apply},
		{filepath.Join(w.repo, ".muster/places.json"), "", apply},
		{journal[len(journal)-1], "", "history lab"},
		{"orders.json", "", apply},
		{"orders.json", `"ledger":`, apply},
		{"requests.json", "", "node cordon lab gpu-001 --yes"},
		{"custody.json", "", "pause lab --for 1h"},
	} {
		read, write := w.document(c.key)
		original := read()
		at := strings.Index(original, c.within)
		newer := original[:at] + strings.NewReplacer(`"version":1`, `"version":2`, `"version": 1`, `"version":2`).Replace(original[at:])
		write(newer)
		p := w.start(w.command(strings.Fields(c.command)...))
		w.contains(w.finish(p, 1)+p.stderr.String(), "newer muster", "upgrade")
		if read() != newer {
			t.Errorf("muster %s has rewritten %s", c.command, c.key)
		}
		write(original)
	}
	w.converge()
}

// document returns the ways to read and write a file, by its path, or an object of the mailbox.
func (w *world) document(key string) (read func() string, write func(string)) {
	if filepath.IsAbs(key) {
		return func() string {
			data, err := os.ReadFile(key)
			w.must(err)
			return string(data)
		}, func(text string) { w.must(os.WriteFile(key, []byte(text), 0o644)) }
	}
	objects := "/storage/v1/b/" + w.mailboxName() + "/o"
	return func() string {
		var reply json.RawMessage
		w.api("GET", objects+"/"+key+"?alt=media", "", &reply)
		return string(reply)
	}, func(text string) { w.api("POST", "/upload"+objects+"?uploadType=media&name="+key, text) }
}
