package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func TestLiveChange(t *testing.T) {
	needRealMachines(t)
	t.Parallel()
	w := newWorld(t, "--machines", "real")
	laptop, laptopKey := w.key("ada", "laptop")
	w.write("clusters/lab/cluster.cue", homeVolume, `cluster: users: ada: uid: 2001`, laptopKey,
		`cluster: pools: gpu: {machineType: "g2-standard-24", size: 2, rollout: maxAtRisk: 2, rollout: maxUnavailable: 2}`,
		`cluster: partitions: train: {pools: ["gpu"], default: true}`)
	const debugFile = "clusters/lab/debug.cue"
	w.write(debugFile, `cluster: partitions: debug: pools: ["gpu"]`)
	s := &stream{world: w, key: laptop}
	t.Cleanup(s.explain)
	w.converge()
	s.begin()

	// change makes an edit and applies it. Jobs must complete before the next.
	change := func(what string, edit ...string) {
		t.Helper()
		began := time.Now()
		if len(edit) > 0 {
			w.muster(0, edit...)
		}
		w.converge()
		t.Logf("%s took %s", what, time.Since(began).Round(time.Second))
		s.flows()
	}

	change("scaling out", "scale", "lab", "gpu", "4")

	const image = "projects/acme-ml/global/images/slurm-new"
	w.must(w.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "slurm-new"}))
	before := w.births()
	change("rolling the image", "image", "set", "lab", image)
	rolled := w.births()
	w.replaced(before, rolled, "lab-gpu-001", "lab-gpu-002", "lab-gpu-003", "lab-gpu-004")

	// One step of this job spans the head's absence, and another follows it.
	release := s.hold("train", 2)
	hostKey := s.hostKey("lab-head")
	change("replacing the head", "image", "set", "lab", image, "--head")
	w.replaced(rolled, w.births(), "lab-head")
	if got := s.hostKey("lab-head"); got != hostKey || got == "" {
		t.Errorf("the head's host key was %q, and is %q", hostKey, got)
	}
	release()

	release = s.hold("debug", 1)
	w.write(debugFile)
	removal := w.start(w.command("apply", "--yes", "--timeout", "3m"))
	w.eventually("the partition closes", func() bool { return strings.HasPrefix(s.run("sinfo -h -p debug -o %a"), "drain") })
	release()
	w.finish(removal, 0)
	change("removing a partition")
	if got := s.run("sinfo -h -o %R"); got != "train" {
		t.Errorf("the partitions are %q", got)
	}

	change("scaling in", "scale", "lab", "gpu", "2")
	if left := w.births(); len(left) != 4 {
		t.Errorf("beside the head and the login node, two machines should be left of %v", left)
	}

	desktop, _ := w.key("ada", "laptop")
	s.key = desktop
	change("rotating the key", "keys", "replace", "lab", "ada", desktop+".pub", "--label", "laptop")
	w.ssh(255, "ada", laptop, "true")

	s.end(rolled)
	w.muster(0, "plan", "--detailed-exitcode")
}

// births returns when each machine was made.
func (w *world) births() map[string]time.Time {
	w.Helper()
	var list struct {
		Items []struct {
			Name              string
			CreationTimestamp time.Time
		}
	}
	w.api("GET", zone+"/instances", "", &list)
	births := map[string]time.Time{}
	for _, machine := range list.Items {
		births[machine.Name] = machine.CreationTimestamp
	}
	return births
}

// replaced checks that the named machines are new, and no others.
func (w *world) replaced(before, after map[string]time.Time, want ...string) {
	w.Helper()
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(name string) bool { return after[name].Equal(before[name]) })
	if len(after) != len(before) || fmt.Sprint(got) != fmt.Sprint(want) {
		w.Errorf("the new machines are %v of %d, want %v of %d", got, len(after), want, len(before))
	}
}
