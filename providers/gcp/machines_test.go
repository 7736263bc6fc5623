package gcp

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const worker = "lab-gpu-001"

func withPool(edit func(*schema.Pool)) schema.Cluster {
	c := lab()
	pool := c.Pools["gpu"]
	edit(&pool)
	c.Pools["gpu"] = pool
	return c
}

func TestAMachineRestartsOnceForEachToken(t *testing.T) {
	w := newWorld(t)
	w.converge(lab())
	actual, before := w.actual(lab(), plan.Machine, worker), w.runner.boots.Load()
	for _, token := range []string{"a", "a", "b", "a"} {
		w.ok(w.do(plan.Change{Action: plan.Update, Actual: &actual, Token: token}))
	}
	if boots := w.runner.boots.Load() - before; boots != 2 {
		t.Errorf("two tokens made %d boots", boots)
	}
}

func TestEachBatchBootsItsOwnPinnedImage(t *testing.T) {
	const family, images = "projects/acme-ml/global/images/family/slurm", "projects/acme-ml/global/images/"
	w, c := newWorld(t), withPool(func(p *schema.Pool) { p.Image = family })
	for _, name := range []string{"old", "new"} {
		w.ok(w.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: name, Family: "slurm"}))
	}
	w.converge(c)
	resolved, err := w.ResolveImage(t.Context(), family)
	w.ok(err)
	w.says(resolved, images+"new")
	if _, err := w.ResolveImage(t.Context(), family+"x"); !errors.Is(err, providers.ErrRefused) {
		t.Errorf("a missing family gives %v", err)
	}

	pins := map[string]string{"lab-gpu-002": "old", "lab-gpu-003": "new", "lab-gpu-004": "old"}
	var changes []plan.Change
	for name, image := range pins {
		desired := w.desired(c, plan.Machine, worker)
		desired.Name, desired.Batch, desired.Pinned = name, image, map[string]string{"image": images + image}
		changes = append(changes, plan.Change{Action: plan.Create, Kind: plan.Machine, Name: name, Pool: "gpu", Desired: &desired})
	}
	operations := map[string]bool{}
	for _, result := range w.Start(t.Context(), c, changes) {
		w.ok(result.Err)
		operations[result.Operation] = true
	}
	if len(operations) != 2 {
		t.Errorf("two batches took the operations %v", operations)
	}
	for name, image := range pins {
		actual := w.actual(c, plan.Machine, name)
		w.says(actual.Aliases["image"], images+image)
		w.says(actual.Fields["image"], family)
	}
}

func TestAReplacementThatCannotBeMadeIsKnownBeforehand(t *testing.T) {
	const images = "projects/acme-ml/global/images/"
	w := newWorld(t)
	w.converge(lab())
	w.ok(w.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "good"}))
	w.ok(w.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "arm", Arch: "arm64"}))
	for name, machineType := range map[string]string{"fits": "a3-highgpu-8g", "other": "a3-megagpu-8g"} {
		w.ok(w.control.AddReservation(t.Context(), control.Reservation{Project: "acme-ml", Zone: "us-central1-a", Name: name, MachineType: machineType, Count: 1}))
	}
	for _, test := range []struct{ image, reservation, want string }{
		{image: "good"},
		{image: "typo", want: "images/typo does not exist"},
		{image: "family/typo", want: "family/typo does not exist"},
		{image: "arm", want: "is for arm64"},
		{image: "good", reservation: "fits"},
		{image: "good", reservation: "typo", want: "no reservation typo in us-central1-a"},
		{image: "good", reservation: "other", want: "holds a3-megagpu-8g machines"},
	} {
		desired := w.desired(withPool(func(p *schema.Pool) {
			if p.Image = images + test.image; test.reservation != "" {
				p.Capacity = schema.Capacity{Model: schema.ModelReservation, Reservation: test.reservation}
			}
		}), plan.Machine, worker)
		w.says(desired.Aliases["absent"], test.want)
		if desired.Absent != (test.want != "") || desired.Scarce != (test.reservation == "") {
			t.Errorf("%+v: absent is %t, and scarce %t", test, desired.Absent, desired.Scarce)
		}
	}

	// A family in use is judged by the image that its machines run.
	w.says(w.desired(withPool(func(p *schema.Pool) { p.BootDisk.SizeGiB = 5 }), plan.Machine, worker).Aliases["absent"],
		"images/debian-12-v20261001 needs a boot disk of at least 10 GiB")

	// An image that cannot be read is unknown, and is not asked for if nothing needs it.
	w.ok(w.control.Inject(t.Context(), control.Fault{Path: "/images/", Status: http.StatusConflict}))
	w.ok(w.control.ResetCalls(t.Context()))
	w.observe(withPool(func(p *schema.Pool) { p.Labels = nil }))
	if calls, err := w.control.Calls(t.Context()); err != nil || calls.Clients.Total().Reads > 25 {
		t.Errorf("observing took %+v, %v", calls, err)
	}
	changed := withPool(func(p *schema.Pool) { p.MachineType = "a3-megagpu-8g" })
	if w.Observe(t.Context(), []schema.Cluster{changed}).Unknown["lab"] == nil {
		t.Error("the cluster is known, though its next image could not be read")
	}
}

func TestAMachineIsBusyUntilItsDeletionEnds(t *testing.T) {
	var now, step atomic.Int64
	step.Store(1)
	clock := func() time.Time { return time.Unix(1.8e9+now.Add(step.Load()), 0) }
	w, c := world{T: t, Provider: sandboxed(t, cloud.Options{Now: clock})}, lab()
	c.Volumes = nil
	w.converge(c)
	step.Store(0)
	actual := w.actual(c, plan.Machine, worker)
	w.ok(w.Start(t.Context(), c, []plan.Change{{Action: plan.Delete, Kind: plan.Machine, Name: worker, Actual: &actual}})[0].Err)
	if leaving := w.actual(c, plan.Machine, worker); leaving.ID != actual.ID || leaving.Busy == "" || leaving.Stopped {
		t.Errorf("while it is deleted, the machine is %+v", leaving)
	}
}

func TestLostTagsComeBackBesideOthers(t *testing.T) {
	w := newWorld(t)
	w.converge(lab())
	tags := func() *computepb.Tags { return w.actual(lab(), plan.Machine, worker).Native.(observed).tags }
	_, err := w.instances.SetTags(t.Context(), &computepb.SetTagsInstanceRequest{
		Project: "acme-ml", Zone: "us-central1-a", Instance: worker,
		TagsResource: &computepb.Tags{Items: []string{"backup", "muster-lab-login"}, Fingerprint: tags().Fingerprint},
	})
	w.ok(err)
	if w.admits(worker, 22) {
		t.Error("the rule for SSH reaches a machine without the cluster's tag")
	}
	w.converge(lab())
	if got := sortedList(tags().GetItems()); got != "backup, muster-lab-all, muster-lab-workers" || !w.admits(worker, 22) {
		t.Errorf("the tags are %s", got)
	}
}

func TestVolumesAreFoundFromAPlaceAlone(t *testing.T) {
	w := newWorld(t)
	w.converge(lab())
	bare := schema.Cluster{Name: "gone", Fleet: "test", GCP: &schema.GCP{Project: "acme-ml", Zone: "us-central1-a"}}
	for name, protected := range map[string]string{"lab-home": "true", "lab-state": "true", "lab-data": "false"} {
		if volume := named(w.observe(bare).Owned["lab"], plan.Volume, name); volume.Created.IsZero() || volume.Fields[protection] != protected {
			t.Errorf("volume %s is %+v", name, volume)
		}
	}
}
