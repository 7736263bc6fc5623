package reconcile_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

const terminated = `state: "terminated"`

func agree(plan.VolumeStatus) error { return nil }

func (f *fleet) refusedWith(err error, words string) {
	f.Helper()
	if !errors.Is(err, reconcile.ErrRefused) || !strings.Contains(err.Error(), words) {
		f.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestAClusterEndsAndLeavesOnlyItsVolumes(t *testing.T) {
	f := newFleet(t)
	running := f.commit(2, home)
	f.converge(running)
	f.refusedWith(f.UnprotectVolume(t.Context(), running, "lab-home", agree), "used by lab")
	job := f.submit("lab-gpu-001")
	ended := f.commit(2, home, terminated)
	f.until(ended, plan.WaitJobs, job)
	if phase := f.status().Phase; phase != plan.PhaseTerminating {
		t.Errorf("the phase is %s", phase)
	}
	f.finish(job)
	f.converge(ended)
	f.unharmed()

	// The phase is read back from the cloud.
	f.Store = &objstore.Memory{}
	if finding := f.finds(f.commit(2, home), "cluster-terminated"); finding.Path != "state" {
		t.Errorf("the finding is %+v", finding)
	}
	f.converge(f.commit(2, home, terminated))
	f.refusedWith(f.UnprotectVolume(t.Context(), ended, "lab-home", agree), "deletionProtection")

	// The only other cluster is in another project, so nothing else names this one.
	deleted := f.commitAll(map[string]string{"other": `gcp: project: "acme-other"` + "\npools: gpu: size: 0\n" + terminated})
	f.settle(deleted, plan.Converged, plan.Converged)
	if keys, err := f.Store.List(t.Context(), ""); err != nil || strings.Join(keys, " ") != "places.json" {
		t.Errorf("the store has %v, %v", keys, err)
	}
	volumes, err := f.Volumes(t.Context(), deleted)
	if err != nil || len(volumes) != 2 || !volumes[0].Kept || !volumes[0].Protected || !volumes[1].Protected {
		t.Fatalf("the volumes are %+v, %v", volumes, err)
	}
	for _, volume := range volumes {
		f.refusedWith(f.DeleteVolume(t.Context(), deleted, volume.Name, agree), "unprotect")
		f.must(f.UnprotectVolume(t.Context(), deleted, volume.Name, agree))
		f.must(f.DeleteVolume(t.Context(), deleted, volume.Name, agree))
	}
	f.remaining(deleted, "delete network lab-net", "delete subnet lab-subnet")
	f.changes(f.apply(deleted))
	f.remaining(deleted)
}

func TestAVolumeThatAnotherClusterMountsCannotBeDeleted(t *testing.T) {
	f := newFleet(t)
	f.changes(f.apply(f.commit(1, home)))
	f.changes(f.apply(f.commit(1, home, terminated)))
	clone := f.commitAll(map[string]string{
		"clone": `gcp: {network: "lab-net", cidr: "10.1.0.0/16"}` + "\npools: gpu: size: 1\n" + `volumes: home: {existing: "lab-home", mountPath: "/home"}`,
	})
	f.changes(f.apply(clone))
	f.refusedWith(f.UnprotectVolume(t.Context(), clone, "lab-home", agree), "used by clone")
	f.remaining(clone)
}

func TestWhatCannotBeSharedIsRefused(t *testing.T) {
	f := newFleet(t)
	f.finds(f.commit(1, `gcp: network: "nowhere"`), "not-found")
	if finding := f.finds(f.commit(1, `gcp: nodeServiceAccount: "nobody@acme-ml.iam.gserviceaccount.com"`), "not-found"); !strings.Contains(finding.Message, "create the account") {
		t.Errorf("the finding is %+v", finding)
	}
	f.changes(f.apply(f.commit(1, home)))
	lab := "pools: gpu: size: 1\n" + home
	f.finds(f.commitAll(map[string]string{"lab": lab, "other": "pools: gpu: size: 1\n" + `volumes: v: {existing: "lab-home", mountPath: "/v"}`}), "cannot-share")
	if finding := f.finds(f.commit(1, home, `gcp: network: "elsewhere"`), "volume-replaced"); finding.Path != "gcp.network" || !strings.Contains(finding.Message, "lab-home") {
		t.Errorf("the finding is %+v", finding)
	}
}

func TestANewClusterWithNoCapacityFails(t *testing.T) {
	f := newFleet(t)
	f.must(f.control.SetStock(t.Context(), "us-central1-a", "g2-standard-4", 0))
	// The deadline is shortened only once the head is up, or a slow head would be the cause.
	patient := f.commit(2, home)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, err := f.Apply(ctx, patient, reconcile.ApplyOptions{
		Confirm: func(plan.Plan, bool) error { return nil }, Timeout: 2 * time.Minute,
		Progress: func(p reconcile.Progress) {
			if len(p.Waiting) > 0 && f.status().Node("lab-head").Ready {
				stop()
			}
		},
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the head did not come up: %v", err)
	}
	target := f.commit(2, home, `createDeadline: "1s"`)
	if result := f.apply(target); !strings.Contains(result.Clusters[0].Error, "pool gpu did not come up") {
		t.Errorf("the result is %+v", result.Clusters[0])
	}
	f.must(f.control.SetStock(t.Context(), "us-central1-a", "g2-standard-4", 2))
	result := f.apply(target)
	status := f.status()
	if f.changes(result); result.Clusters[0].Error != "" || status.Phase != plan.PhaseFailed || len(status.Nodes) > 0 || len(status.Volumes) != 2 {
		t.Errorf("the result is %+v, and the status %+v", result.Clusters[0], status)
	}
}
