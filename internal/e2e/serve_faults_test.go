package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/forgetest"
)

func TestABadCommitIsReportedAndRepairsGoOn(t *testing.T) {
	for name, c := range map[string]struct {
		spoil       func(*team)
		place, told string
	}{
		"broken fleet": {func(w *team) { w.write("clusters/fleet.cue", "fleet: {") }, "clusters/fleet.cue:", "*denied*"},
		"no clusters":  {func(w *team) { w.git("rm", "-r", "clusters/lab") }, "clusters/lab is gone", "*denied*"},
		"denied cluster": {
			func(w *team) { w.lab(3, homeVolume, `cluster: volumes: home: sizeGiB: 1`) }, "clusters/lab/cluster.cue:4", "*denied*",
		},
		"renamed cluster": {func(w *team) { w.git("mv", "clusters/lab", "clusters/next") }, "clusters/lab is gone", "*denied*: cluster `lab`"},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := servedLab(t)
			c.spoil(w)
			w.push("main")
			bad := w.push("main")
			w.contains(w.applied(bad, forge.Failure), c.place)
			w.getsRepaired("lab-gpu-001")
			w.toldOnce(d, c.told)

			// The directory held the mirror and the store.
			d.stop()
			w.must(os.RemoveAll(w.state))
			w.deleteMachine("lab-gpu-002")
			w.serve()
			w.eventually("the machine is back", func() bool { return w.exists("lab-gpu-002") })
			w.getsRepaired("lab-gpu-001")
			if w.applied(bad, forge.Failure); w.exists("lab-gpu-003") {
				t.Error("the bad commit was applied")
			}
			w.git("revert", "--no-edit", "HEAD^")
			w.applied(w.push("main"), forge.Success)
		})
	}
}

func TestACommitThatMeetsALimitIsLoadedAgain(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.lab(1)
	w.runAway()
	w.commit()
	d := w.daemon("--repo", w.repo, "--state-dir", t.TempDir(), "--interval", "25ms")
	w.eventually("it is loaded again", func() bool { return strings.Count(d.stderr.String(), "read a commit") > 1 })
}

func TestAStoreThatDoesNotExistIsNotFollowed(t *testing.T) {
	w, d := servedLab(t)
	w.write("clusters/store.cue", `fleet: store: "gs://records"`)
	moved := w.push("main")
	w.contains(w.applied(moved, forge.Failure), "gs://records: the bucket does not exist")
	w.getsRepaired("lab-gpu-001")
	w.toldOnce(d, "*denied*")

	d.stop()
	w.serve()
	w.getsRepaired("lab-gpu-002")
	w.muster(0, "sandbox", "bucket", "records", "--project", "acme-ml")
	w.applied(moved, forge.Success)
}

func TestAnUnsignedCommitIsTrustedInNothing(t *testing.T) {
	t.Parallel()
	w := newTeam(t, forgetest.GitHub)
	keys := t.TempDir()
	signers := filepath.Join(keys, "allowed")
	newKey := func(name string) (gitOptions []string, line string) {
		file := filepath.Join(keys, name)
		w.must(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file).Run())
		public, err := os.ReadFile(file + ".pub")
		w.must(err)
		return []string{"-c", "gpg.format=ssh", "-c", "commit.gpgSign=true", "-c", "user.signingKey=" + file}, "test@example.com " + string(public)
	}
	known, knownLine := newKey("known")
	newcomer, newcomerLine := newKey("newcomer")
	w.must(os.WriteFile(signers, []byte(knownLine), 0o600))
	w.lab(2)
	first := w.push("main", known...)
	d := w.serve("--allowed-signers", signers)
	w.applied(first, forge.Success)

	elsewhere := filepath.Join(t.TempDir(), "store")
	w.write("clusters/fleet.cue", `fleet: {name: "other", store: "`+elsewhere+`"}`, `cluster: gcp: {project: "acme-ml", zone: "us-central1-a"}`)
	w.lab(3)
	w.contains(w.applied(w.push("main"), forge.Failure), "not signed")
	w.toldOnce(d, "*denied*")
	d.stop()
	w.must(os.RemoveAll(w.state))
	w.serve("--allowed-signers", signers)
	w.getsRepaired("lab-gpu-001")

	w.git("checkout", first, "--", "clusters/fleet.cue")
	untrusted := w.push("main", newcomer...)
	w.applied(untrusted, forge.Failure)
	if _, err := os.Stat(elsewhere); err == nil || w.exists("lab-gpu-003") {
		t.Fatal("a commit with no trusted signature took effect")
	}
	w.must(os.WriteFile(signers, []byte(knownLine+newcomerLine), 0o600))
	if w.applied(untrusted, forge.Success); !w.exists("lab-gpu-003") {
		t.Error("the commit was not applied once its key was allowed")
	}
}

func TestRepairsGoOnThroughAForgeOutageAndARestart(t *testing.T) {
	w, d := servedLab(t)
	end := w.forge.Outage()
	w.lab(3)
	missed := w.push("main")
	head := w.push("idea")
	w.forge.Open("idea", "main", "An idea")
	d.rises("muster_fetch_errors_total", 1)
	w.getsRepaired("lab-gpu-001")
	w.toldOnce(d, "*failed*")
	d.stop()
	w.serve()
	w.getsRepaired("lab-gpu-002")
	end()
	w.applied(missed, forge.Success)
	w.reaches(head, "muster/plan", forge.Success)
}

func TestALeaderThatCannotFetchUndoesNothing(t *testing.T) {
	t.Parallel()
	w := newTeam(t, forgetest.GitHub)
	w.write("clusters/store.cue", `fleet: store: "`+t.TempDir()+`"`)
	w.lab(1)
	first := w.push("main")
	stale := t.TempDir()
	d := w.serve("--state-dir", stale)
	w.applied(first, forge.Success)
	d.stop()
	w.lab(1, `cluster: users: ada: uid: 2001`)
	second := w.push("main")
	d = w.serve()
	w.applied(second, forge.Success)
	d.stop()

	end := w.forge.Outage()
	d = w.serve("--state-dir", stale)
	w.getsRepaired("lab-gpu-001")
	w.eventually("the cluster is as the later commit has it", func() bool { return len(w.plan(0).Clusters[0].Changes) == 0 })
	end()
	w.eventually("the loop has caught up", func() bool { return d.metric(`muster_cluster_state{cluster="lab",state="converged"}`) == 1 })
	w.applied(first, forge.Success)
}

func TestAReplacedTokenTakesEffect(t *testing.T) {
	w, d := servedLab(t)
	const expired = "a-token-that-has-expired"
	w.setToken(expired)
	d.rises("muster_fetch_errors_total", 2)
	d.rises("muster_forge_errors_total", 1)
	w.lab(3)
	missed := w.push("main")
	w.getsRepaired("lab-gpu-001")
	w.setToken(w.forge.UserToken)
	w.applied(missed, forge.Success)
	if log := d.stderr.String(); strings.Contains(log, expired) || strings.Contains(log, w.forge.UserToken) {
		t.Error("the log holds a token")
	}
}

func TestACloudOutageIsReportedAndClears(t *testing.T) {
	w, d := servedLab(t)
	before := w.census()
	w.must(w.control.Inject(t.Context(), control.Fault{UnreachableZone: "us-central1-a"}))
	w.lab(3)
	merged, head := w.push("main"), w.push("idea")
	w.forge.Open("idea", "main", "An idea")
	w.contains(w.applied(merged, forge.Errored), "us-central1-a")
	w.reaches(head, "muster/plan", forge.Errored)
	w.toldOnce(d, "*failed*")
	w.must(w.control.ClearFaults(t.Context()))
	w.applied(merged, forge.Success)
	w.reaches(head, "muster/plan", forge.Success)
	w.undisturbed(before)
}

func TestARewoundOrEmptiedBranchDisturbsNothing(t *testing.T) {
	w, d := servedLab(t)
	first := w.git("rev-parse", "HEAD")
	w.lab(3)
	w.applied(w.push("main"), forge.Success)

	w.git("reset", "--quiet", "--hard", first)
	w.contains(w.applied(w.pushHead("main"), forge.Failure), "is older than")
	w.getsRepaired("lab-gpu-003")

	w.git("switch", "--quiet", "--orphan", "empty")
	w.applied(w.push("main"), forge.Failure)
	w.getsRepaired("lab-gpu-003")
	before := w.census()

	w.git("switch", "--quiet", "main")
	w.lab(4)
	w.applied(w.push("main"), forge.Success)
	w.undisturbed(before)
	if got := d.metric("muster_commit_refused"); got != 0 {
		t.Errorf("muster_commit_refused is %v", got)
	}
}

func TestADeletedBranchAndADamagedMirrorClear(t *testing.T) {
	t.Parallel()
	w := newTeam(t, forgetest.GitHub)
	w.lab(2)
	w.push("main")
	first := w.pushHead("live")
	d := w.serve("--branch", "live")
	w.applied(first, forge.Success)
	w.forge.Push(w.repo, ":refs/heads/live")
	d.rises("muster_fetch_errors_total", 1)
	w.getsRepaired("lab-gpu-001")

	for size, damage := range []func(name string) error{
		func(name string) error { return os.Truncate(name, 7) },
		os.Remove,
	} {
		damaged := 0
		// Files come and go under a running fetch.
		_ = filepath.WalkDir(filepath.Join(w.state, "mirrors", "0"), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && os.Chmod(name, 0o600) == nil && damage(name) == nil {
				damaged++
			}
			return nil
		})
		if damaged == 0 {
			t.Fatal("there is no mirror to damage")
		}
		w.lab(3 + size)
		w.applied(w.push("live"), forge.Success)
	}
}

func TestARefusedClusterThatCannotBeReadFailsNoPass(t *testing.T) {
	t.Parallel()
	w := hollowWorld(t, "--instant")
	w.must(w.control.Inject(t.Context(), control.Fault{Path: "projects/locked-out/", Status: 403}))
	w.write("clusters/fleet.cue", `cluster: gcp: {project: *"acme-ml" | string, zone: "us-central1-a"}`)
	w.lab(1)
	w.write("clusters/far/cluster.cue", `cluster: {gcp: project: "locked-out", pools: gpu: {machineType: "g2-standard-4", size: 1}}`)
	w.commit()
	w.write("clusters/far/cluster.cue", "cluster: poolz: {}")
	w.commit()
	w.contains(w.muster(3, "reconcile"), "cluster far: refused", "cluster lab: converged")
}
