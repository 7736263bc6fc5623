package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/hollow"
	"github.com/muster-hpc/muster/schema/plan"
)

// running returns a world whose lab cluster is up, and a census of it.
func running(t *testing.T, size int, more ...string) (*world, map[string]string) {
	t.Helper()
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.lab(size, more...)
	w.converge()
	return w, w.census()
}

// outline gives each change as "action kind name cause disruption waitingFor",
// and each finding as "severity rule file:line".
func outline(p plan.Plan) []string {
	var lines []string
	findings := p.Findings
	for _, c := range p.Clusters {
		for _, change := range c.Changes {
			lines = append(lines, strings.TrimSpace(fmt.Sprintln(change.Action, change.Kind, change.Name, change.Cause, change.Disruption, change.WaitingFor)))
		}
		findings = append(findings, c.Findings...)
	}
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s %s:%d", f.Severity, f.Rule, f.File, f.Line))
	}
	return lines
}

func (w *world) planIs(status int, want ...string) {
	w.Helper()
	if diff := cmp.Diff(want, outline(w.plan(status))); diff != "" {
		w.Errorf("plan (-want +got):\n%s", diff)
	}
}

func (w *world) planHas(status int, want ...string) {
	w.Helper()
	got := outline(w.plan(status))
	for _, line := range want {
		if !slices.Contains(got, line) {
			w.Errorf("the plan lacks %q:\n%s", line, strings.Join(got, "\n"))
		}
	}
}

// refused checks that the config is denied, and that applying it changes nothing.
func (w *world) refused(want ...string) {
	w.Helper()
	w.planHas(3, want...)
	w.writesNothing(func() { w.muster(3, "apply", "--yes") })
}

func TestPlanAndStatusWriteNothing(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.lab(2, homeVolume)
	w.writesNothing(func() {
		w.muster(2, "plan", "--detailed-exitcode")
		w.muster(0, "status")
		w.muster(1, "apply") // No one says yes.
	})
	if entries, err := os.ReadDir(w.repo); err != nil || len(entries) != 1 {
		t.Errorf("the repo now holds %v (%v)", entries, err)
	}
}

func TestAMachineDeletedByHandComesBack(t *testing.T) {
	w, before := running(t, 3)
	for _, name := range []string{"lab-gpu-002", "lab-head", "lab-login-001"} {
		w.deleteMachine(name)
		w.planHas(0, "create machine "+name+" missing none")
		if phase := w.status("lab").Phase; phase != plan.PhaseDegraded {
			t.Errorf("without %s the cluster is %s", name, phase)
		}
		w.converge()
		delete(before, "instance/"+name)
		delete(before, "disk/"+name)
		w.undisturbed(before)
	}
	if status := w.status("lab"); status.Phase != plan.PhaseRunning || status.Pools[0].Ready != 3 {
		t.Errorf("status is %+v", status)
	}
}

func TestDriftIsShownAndMendedInPlace(t *testing.T) {
	w, before := running(t, 2, `cluster: pools: gpu: labels: {team: "vision", flag: ""}`)
	var machine struct{ LabelFingerprint string }
	w.api("GET", zone+"/instances/lab-gpu-001", "", &machine)
	w.api("POST", zone+"/instances/lab-gpu-001/setLabels", fmt.Sprintf(`{"labelFingerprint": %q, "labels":
		{"muster-fleet": "test", "muster-cluster": "lab", "muster-pool": "gpu", "goog-added": "x"}}`, machine.LabelFingerprint))
	w.api("POST", zone+"/instances/lab-gpu-002/stop", "")
	w.api("PATCH", project+"/global/firewalls/lab-ssh", `{"sourceRanges": ["0.0.0.0/0"]}`)
	w.api("POST", project+"/regions/us-central1/subnetworks/lab-subnet/setPrivateIpGoogleAccess", `{"privateIpGoogleAccess": false}`)
	w.api("PATCH", project+"/regions/us-central1/routers/lab-nat",
		`{"nats": [{"name": "other", "natIpAllocateOption": "AUTO_ONLY", "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES"}]}`)
	w.planHas(0, "update machine lab-gpu-001 drift none", "update machine lab-gpu-002 drift none",
		"update firewall lab-ssh drift none", "update subnet lab-subnet drift none", "update nat lab-nat drift none")
	w.converge()
	w.undisturbed(before)
	var mended struct{ Labels map[string]string }
	w.api("GET", zone+"/instances/lab-gpu-001", "", &mended)
	if _, flag := mended.Labels["flag"]; mended.Labels["team"] != "vision" || mended.Labels["goog-added"] != "x" || !flag {
		t.Errorf("labels are %v", mended.Labels)
	}
}

// occupy starts a job on each of lab's nodes that is named, and waits until muster sees them.
func (w *world) occupy(nodes ...string) {
	w.Helper()
	for _, node := range nodes {
		_, err := hollow.NewClient(w.url, "lab").Submit(w.Context(), simulated.Submission{Name: "train", User: "ada", On: []string{node}})
		w.must(err)
	}
	w.eventually("the jobs run", func() bool { return w.status("lab").Jobs.Running == len(nodes) })
}

// applyAsFarAs starts an apply, and interrupts it once the plan's outline satisfies done.
func (w *world) applyAsFarAs(what string, done func(outline string) bool) {
	w.Helper()
	apply := w.start(w.command("apply", "--yes"))
	w.eventually(what, func() bool { return done(strings.Join(outline(w.plan(0)), "\n")) })
	w.must(apply.Process.Signal(os.Interrupt))
	_ = apply.Wait()
}

func TestDisturbingChangesWaitForJobsWhileTheRestGoAhead(t *testing.T) {
	w, before := running(t, 3)
	w.occupy("lab-gpu-001", "lab-gpu-002", "lab-gpu-003")
	w.lab(2, `cluster: pools: gpu: {machineType: "a2-highgpu-1g", labels: team: "vision"}`, `cluster: users: ada: uid: 2001`)
	w.applyAsFarAs("only jobs are waited for", func(changes string) bool {
		return strings.Contains(changes, "removed release jobs") && strings.Contains(changes, "changed release jobs") &&
			!strings.Contains(changes, " none")
	})
	w.undisturbed(before)
	w.lab(3)
	w.converge()
	w.undisturbed(before)

	w.lab(3, `cluster: state: "terminated"`)
	w.applyAsFarAs("every node drains", func(changes string) bool {
		return w.status("lab").Phase == plan.PhaseTerminating && strings.Count(changes, "release jobs") >= 3 && !strings.Contains(changes, "closing")
	})
	w.lab(3)
	w.contains(w.muster(3, "apply", "--yes", "--timeout", "1s"), "[cluster-terminated]")
	w.undisturbed(before)
	if jobs := w.status("lab").Jobs; jobs.Running != 3 {
		t.Errorf("the jobs are %+v", jobs)
	}
}

func TestALostStoreDisturbsNothing(t *testing.T) {
	w, before := running(t, 2, homeVolume)
	w.must(os.RemoveAll(filepath.Join(w.repo, ".muster")))
	w.planIs(0)
	if phase := w.status("lab").Phase; phase != plan.PhaseRunning {
		t.Errorf("the cluster is %s", phase)
	}
	w.deleteMachine("lab-gpu-001")
	w.converge()
	delete(before, "instance/lab-gpu-001")
	delete(before, "disk/lab-gpu-001")
	w.undisturbed(before)
}

func TestARenamedClusterIsRefused(t *testing.T) {
	w, _ := running(t, 1)
	w.must(os.Rename(filepath.Join(w.repo, "clusters/lab/cluster.cue"), filepath.Join(w.repo, "clusters/lab/moved.cue")))
	w.planIs(0)
	w.must(os.Rename(filepath.Join(w.repo, "clusters/lab"), filepath.Join(w.repo, "clusters/studio")))
	w.refused("deny cluster-removed clusters/lab:0", "deny cluster-renamed clusters/studio/moved.cue:2")
	w.must(os.RemoveAll(filepath.Join(w.repo, ".muster")))
	w.refused("deny cluster-removed clusters/lab:0")
	w.must(os.RemoveAll(filepath.Join(w.repo, "clusters")))
	w.refused()
}

func TestARenamedFleetTouchesNothing(t *testing.T) {
	w, _ := running(t, 1)
	w.write("clusters/fleet.cue", `fleet: name: "other"`, `cluster: gcp: {project: "acme-ml", zone: "us-central1-a"}`)
	w.refused("deny fleet-renamed clusters/lab/cluster.cue:2")
	w.must(os.RemoveAll(filepath.Join(w.repo, ".muster")))
	w.refused("deny name-taken clusters/lab/cluster.cue:2")
}

func TestChangesThatWouldLoseDataAreRefused(t *testing.T) {
	w, before := running(t, 1, homeVolume, `cluster: users: ada: uid: *2001 | int`)
	for edit, finding := range map[string]string{
		`cluster: volumes: home: tier: "BASIC_HDD"`: "volume-replaced",
		`cluster: gcp: zone: "us-central1-c"`:       "volume-replaced",
		`cluster: gcp: project: "acme-other"`:       "cluster-moved",
		`cluster: gcp: cidr: "10.8.0.0/16"`:         "cluster-moved",
		`cluster: head: stateDisk: sizeGiB: 100`:    "volume-replaced",
		`cluster: users: ada: uid: 2002`:            "id-changed",
	} {
		t.Log(edit)
		w.write("clusters/lab/edit.cue", edit)
		if got := outline(w.plan(3)); !slices.Contains(got, "deny "+finding+" clusters/lab/edit.cue:2") {
			t.Errorf("no %s finding points at the edit:\n%s", finding, strings.Join(got, "\n"))
		}
		w.refused()
	}
	w.write("clusters/lab/edit.cue", `cluster: volumes: home: {sizeGiB: 3000, deletionProtection: false}`, `cluster: head: stateDisk: sizeGiB: 300`)
	w.planIs(0, "update volume lab-home changed none", "update volume lab-state changed none")
	w.converge()
	w.write("clusters/lab/edit.cue", `cluster: head: stateDisk: sizeGiB: 300`)
	w.refused("deny volume-replaced clusters/lab/cluster.cue:3")

	w.lab(1, strings.Replace(homeVolume, "home:", "homes:", 1))
	w.refused("deny volume-renamed clusters/lab/cluster.cue:3")
	w.lab(1)
	w.planHas(0, "warn mount-changed clusters/lab/cluster.cue:2")
	w.converge()
	w.planIs(0, "warn volume-kept clusters/lab/cluster.cue:2")
	w.undisturbed(before)
}

func TestAMistakeStopsOneClusterButNotItsRepairs(t *testing.T) {
	for name, mistake := range map[string]string{
		"schema": `cluster: pools: gpu: sise: 3`,
		"syntax": `cluster: {`,
		"policy": `cluster: volumes: tiny: {kind: "filestore", tier: "BASIC_SSD", sizeGiB: 100, mountPath: "/tiny"}`,
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := running(t, 2)
			w.deleteMachine("lab-gpu-002")
			w.lab(3, mistake)
			w.write("clusters/other/cluster.cue", `cluster: pools: cpu: {machineType: "n2-standard-4", size: 1}`)
			w.muster(3, "apply", "--yes")
			after := w.census()
			if after["instance/lab-gpu-002"] == "" || after["instance/lab-gpu-003"] != "" {
				t.Errorf("lab should be repaired and not grown: %v", after)
			}
			w.muster(0, "plan", "other", "--detailed-exitcode")
			w.lab(2)
			w.converge()
		})
	}
}

func TestAnOlderCommitIsNotAppliedUnasked(t *testing.T) {
	w, _ := running(t, 1)
	old := w.commit()
	w.lab(1, `cluster: users: ada: uid: 2001`)
	applied := w.commit()
	w.converge()
	if status := w.status("lab"); status.Commit != applied || status.Creator != "tester" {
		t.Errorf("status has commit %s and creator %s", status.Commit, status.Creator)
	}
	w.contains(w.muster(3, "apply", "--yes", "--ref", old), "is older than "+applied[:12])
	w.must(os.RemoveAll(filepath.Join(w.repo, ".muster")))
	w.git("checkout", "--quiet", old)
	w.refused("deny rollback clusters/lab/cluster.cue:2")
	w.contains(w.muster(0, "apply", "--yes", "--allow-rollback"), "delete user ada")
}

func TestFilestoreQuotaCoversTheWholeRepo(t *testing.T) {
	w, _ := running(t, 1, homeVolume)
	quota := func(limit int) {
		w.muster(0, "sandbox", "quota", "PremiumStorageGbPerRegion", fmt.Sprint(limit), "--project", "acme-ml", "--region", "us-central1")
	}
	quota(2560)
	w.planIs(0)
	for _, name := range []string{"east", "west"} {
		w.write("clusters/"+name+"/cluster.cue", `cluster: pools: cpu: {machineType: "n2-standard-4", size: 1}`, homeVolume)
	}
	quota(3*2560 - 1)
	w.refused("deny filestore-quota clusters/east/cluster.cue:3", "deny filestore-quota clusters/west/cluster.cue:3")
	w.muster(3, "plan", "east")
	w.muster(0, "plan", "lab")
	w.contains(w.muster(0, "validate"), "filestore-quota")
	quota(3 * 2560)
	w.converge()
}

func TestAForeignMachineIsLeftAlone(t *testing.T) {
	w, _ := running(t, 1)
	w.api("POST", zone+"/instances", `{"name": "lab-gpu-002", "machineType": "zones/us-central1-a/machineTypes/n2-standard-4",
		"disks": [{"boot": true, "initializeParams": {"sourceImage": "projects/debian-cloud/global/images/family/debian-12"}}],
		"networkInterfaces": [{"subnetwork": "regions/us-central1/subnetworks/lab-subnet"}]}`)
	before := w.census()
	w.planIs(0)
	w.lab(3)
	w.muster(2, "apply", "--yes")
	w.planIs(0, "create machine lab-gpu-002 added none name", "warn name-taken clusters/lab/cluster.cue:2")
	w.undisturbed(before)
}

func TestACloneThatHasNotFetchedUndoesNothing(t *testing.T) {
	w, _ := running(t, 1)
	w.commit()
	stale, shallow := t.TempDir(), t.TempDir()
	w.git("clone", "--quiet", ".", stale)
	w.lab(1, `cluster: users: ada: uid: 2001`)
	w.commit()
	w.converge()
	w.contains(w.muster(3, "-C", stale, "apply", "--yes"), "[rollback]")

	// A shallow clone lacks the applied commit too, but is ahead of it.
	w.lab(1, `cluster: users: grace: uid: 2002`)
	w.commit()
	w.git("clone", "--quiet", "--depth=1", "file://"+w.repo, shallow)
	w.contains(w.muster(0, "-C", shallow, "apply", "--yes"), "create user grace")
}

func TestAMistakeInTheFleetLocksNoOneOut(t *testing.T) {
	for name, mistake := range map[string]string{"schema": `fleet: machineTypes: foo: cpus: 1`, "syntax": `fleet: {`} {
		t.Run(name, func(t *testing.T) {
			w, _ := running(t, 1)
			w.commit()
			w.deleteMachine("lab-gpu-001")
			w.write("clusters/mistake.cue", mistake)
			w.lab(2)
			w.commit()
			w.contains(w.muster(3, "apply", "--yes"), "clusters/mistake.cue:")
			if status := w.status("lab"); status.Phase != plan.PhaseRunning || status.Pools[0].Machines != 1 {
				t.Errorf("status is %+v", status)
			}
		})
	}
}
