package gcp

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	builtImage   = "muster-0123456789abcdef0123"
	imageBuilder = builtImage + "-builder"
)

// recipeLab returns a cluster whose pool boots an image that is built from base.
func recipeLab(name, zone, base string) schema.Cluster {
	c := withPool(func(p *schema.Pool) {
		p.MachineType, p.Image = "n2-standard-4", "projects/acme-ml/global/images/"+builtImage
	})
	c.Name, c.GCP.Zone, c.Volumes = name, zone, nil
	c.Builds = map[string]schema.Build{builtImage: {Recipe: schema.Recipe{Base: base, Slurm: "25.11.4"}, Arch: "amd64", Path: "pools.gpu.image"}}
	return c
}

const debianBase = "projects/debian-cloud/global/images/family/debian-12"

// prepare makes all of a cluster that needs no recipe.
func (w world) prepare(c schema.Cluster) {
	w.Helper()
	c.Builds, c.Pools = nil, nil
	w.converge(c)
}

// stepImage takes one step toward the image for each cluster, from one observation.
func (w world) stepImage(clusters ...schema.Cluster) (err error) {
	inventory := w.Observe(w.Context(), clusters)
	for _, c := range clusters {
		w.ok(inventory.Unknown[c.Name])
		if desired := named(w.Expand(c, inventory), plan.Image, builtImage); !desired.Borrowed && desired.Busy == "" {
			err = errors.Join(err, w.do(plan.Change{Action: plan.Create, Desired: &desired}))
		}
	}
	return err
}

func TestClustersInTwoZonesBuildAnImageOnce(t *testing.T) {
	w := newWorld(t)
	first, second := recipeLab("lab", "us-central1-a", debianBase), recipeLab("other", "us-central1-b", debianBase)
	w.prepare(first)
	w.prepare(second)
	if pool := w.desired(first, plan.Machine, worker); pool.Absent || !slices.Contains(pool.Needs, plan.Ref{Kind: plan.Image, Scope: "acme-ml", Name: builtImage}) {
		t.Errorf("before the build, a worker is absent: %t, and needs %v", pool.Absent, pool.Needs)
	}
	before := w.runner.boots.Load()
	w.ok(w.stepImage(first, second))
	if builder := w.actual(first, plan.Builder, imageBuilder); !builder.Ancillary || builder.UsedBy == "" {
		t.Errorf("during the build, the builder is %+v", builder)
	}
	for range 3 {
		w.ok(w.stepImage(first, second))
	}
	if boots := w.runner.boots.Load() - before; boots != 1 || !w.desired(second, plan.Image, builtImage).Borrowed {
		t.Fatalf("%d builders booted, and the image is %+v", boots, w.desired(second, plan.Image, builtImage))
	}
	w.says(w.actual(first, plan.Builder, imageBuilder).UsedBy, "")
	w.ok(w.remove(first, plan.Builder, imageBuilder))
	w.converge(second)

	first.State, second.Pools, second.Builds = schema.StateTerminated, nil, nil
	users := func() []string {
		images, err := w.BuiltImages(t.Context(), "test", []schema.Cluster{first, second})
		if err != nil || len(images) != 1 || images[0].Slurm != "25.11.4" {
			t.Fatalf("the images are %+v, %v", images, err)
		}
		return images[0].UsedBy
	}
	if got := users(); !slices.Equal(got, []string{"other"}) {
		t.Errorf("with one machine left, the image is used by %v", got)
	}
	w.ok(w.remove(second, plan.Machine, "other-gpu-001"))
	if got := users(); len(got) > 0 {
		t.Errorf("with no machine left, the image is used by %v", got)
	}
	w.ok(w.control.Inject(t.Context(), control.Fault{UnreachableZone: "us-central1-f"}))
	if _, err := w.BuiltImages(t.Context(), "test", []schema.Cluster{first}); err == nil {
		t.Error("an image's users are known although a zone is unreachable")
	}
}

func TestOfTwoProcessesBuildersOneIsKept(t *testing.T) {
	w := newWorld(t)
	clusters := []schema.Cluster{recipeLab("lab", "us-central1-a", debianBase), recipeLab("other", "us-central1-b", debianBase), recipeLab("third", "us-central1-a", debianBase)}
	var racing []plan.Resource
	for _, c := range clusters {
		w.prepare(c)
		racing = append(racing, w.desired(c, plan.Image, builtImage))
	}
	for _, desired := range racing {
		w.ok(w.do(plan.Change{Action: plan.Create, Desired: &desired}))
	}
	var uses []string
	for _, resources := range w.Observe(t.Context(), clusters).Owned {
		if builder := named(resources, plan.Builder, imageBuilder); builder.Name != "" {
			uses = append(uses, builder.UsedBy)
		}
	}
	if slices.Sort(uses); !slices.Equal(uses, []string{"", "image " + builtImage}) {
		t.Errorf("the builders are used by %q", uses)
	}
}

func TestABuildGoesOnFromEachStep(t *testing.T) {
	// Operations that finish late part the label, the stop and the image.
	provider := sandboxed(t, cloud.Options{Now: hastened()})
	w, c := world{T: t, Provider: provider}, recipeLab("lab", "us-central1-a", debianBase)
	for _, desired := range w.Expand(c, w.observe(c)) {
		if desired.Kind == plan.Network || desired.Kind == plan.Subnet {
			w.ok(w.do(plan.Change{Action: plan.Create, Desired: &desired}))
		}
	}
	for step := range 4 {
		if w.desired(c, plan.Image, builtImage).Borrowed {
			t.Fatalf("the image is ready after %d steps", step)
		}
		w.ok(w.stepImage(c))
	}
	if !w.desired(c, plan.Image, builtImage).Borrowed {
		t.Error("the image is not ready after four steps")
	}
}

func hastened() func() time.Time {
	start := time.Now()
	return func() time.Time { return start.Add(20 * time.Since(start)) }
}

func TestAFailedBuildShowsItsLogAndLeaksNothing(t *testing.T) {
	for want, spoil := range map[string]struct {
		broken string
		stop   bool
	}{"The base image is broken": {broken: control.BrokenBuild}, "stopped before the build had ended": {stop: true}} {
		w, c := newWorld(t), recipeLab("lab", "us-central1-a", "projects/acme-ml/global/images/base")
		w.ok(w.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "base", Broken: spoil.broken}))
		w.prepare(c)
		w.ok(w.stepImage(c))
		if spoil.stop {
			_, err := w.instances.Stop(t.Context(), &computepb.StopInstanceRequest{Project: "acme-ml", Zone: c.GCP.Zone, Instance: imageBuilder})
			w.ok(err)
		}
		if err := w.stepImage(c); !errors.Is(err, providers.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("the build ended with %v, want a refusal that says %q", err, want)
		}
		if w.actual(c, plan.Builder, imageBuilder).Name != "" || w.desired(c, plan.Image, builtImage).Borrowed {
			t.Errorf("%s: a builder or an image is left", want)
		}
	}
}

func TestASilentBuilderIsWaitedForAndThenGivenUp(t *testing.T) {
	w, c := newWorld(t), recipeLab("lab", "us-central1-a", "projects/acme-ml/global/images/base")
	w.ok(w.control.AddImage(t.Context(), control.Image{Project: "acme-ml", Name: "base", Broken: control.BrokenBoot}))
	w.prepare(c)
	w.ok(w.stepImage(c))
	desired := w.desired(c, plan.Image, builtImage)
	w.says(desired.Busy, "is at work")
	b := desired.Native.(imageRecipe).survey.builds[builtImage]
	if late := w.inspect(t.Context(), b.builder, b.instance, time.Now().Add(buildLimit+time.Minute)); late.failure == nil || !strings.Contains(late.failure.Error(), "does not boot") {
		t.Errorf("an overdue build is %+v", late)
	}
	c.State = schema.StateTerminated
	if builder := w.actual(c, plan.Builder, imageBuilder); builder.Name == "" || builder.UsedBy != "" || w.desired(c, plan.Image, builtImage).Name != "" {
		t.Errorf("a cluster that ends still builds, with %+v", builder)
	}
}

func TestABaseThatCannotWorkStartsNoBuilder(t *testing.T) {
	w := newWorld(t)
	w.prepare(recipeLab("lab", "us-central1-a", debianBase))
	for base, want := range map[string]string{debianBase + "-arm64": "is for arm64, and pools.gpu.image needs amd64", debianBase + "-x": "look up the base image"} {
		c := recipeLab("lab", "us-central1-a", base)
		if err := w.stepImage(c); !errors.Is(err, providers.ErrRefused) || !strings.Contains(err.Error(), want) || w.actual(c, plan.Builder, imageBuilder).Name != "" {
			t.Errorf("base %s: %v", base, err)
		}
	}
}
