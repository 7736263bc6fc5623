package gcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// labelBuilds marks a machine as the builder of the image that it names, and
// that image as one that muster built.
const labelBuilds = "muster-builds"

type buildSurvey struct {
	builders []*computepb.Instance
	// built holds the project's images by name. It is nil unless a cluster has a recipe.
	built map[string]*computepb.Image
	// builds holds each build that has a builder, by its image's name.
	builds map[string]imageBuild

	// stepped holds the images whose next step was taken on this reading, by one
	// of the clusters that share them.
	stepping sync.Mutex
	stepped  map[string]bool
}

// readBuilds reads the images and how their builders are doing. It follows the
// list of machines, so that a builder that has gone has its image in the list.
func (s *survey) readBuilds(ctx context.Context) {
	builds := func(c site) bool { return len(c.Builds) > 0 }
	if len(s.builders) == 0 && !slices.ContainsFunc(s.sites, builds) {
		return
	}
	s.built, s.builds, s.stepped = map[string]*computepb.Image{}, map[string]imageBuild{}, map[string]bool{}
	if err := s.listImages(ctx, func(image *computepb.Image) { s.built[image.GetName()] = image }); err != nil {
		s.fail(fmt.Errorf("list the images of project %s: %w", s.project, explain(err)), func(c site) bool {
			return builds(c) || slices.ContainsFunc(s.builders, func(b *computepb.Instance) bool { return b.GetLabels()[labelCluster] == c.Name })
		})
	}
	for name, image := range s.built {
		if image.GetLabels()[labelBuilds] == "" {
			s.add(nil, plan.Resource{Ref: s.ref(plan.Image, "", name)})
		}
	}
	// Two processes can each start a builder, in different zones. The first is kept.
	slices.SortFunc(s.builders, func(a, b *computepb.Instance) int {
		return cmp.Or(timeOf(a.GetCreationTimestamp()).Compare(timeOf(b.GetCreationTimestamp())), cmp.Compare(a.GetId(), b.GetId()))
	})
	for _, instance := range s.builders {
		s.addBuilder(ctx, instance)
	}
}

func (s *survey) listImages(ctx context.Context, visit func(*computepb.Image)) error {
	it := s.images.List(masked(ctx, "items(name,id,status,labels,description,architecture,diskSizeGb,deprecated,creationTimestamp)"),
		&computepb.ListImagesRequest{Project: s.project})
	return pages(s, it.InternalFetch, &it.Response, visit)
}

func (s *survey) addBuilder(ctx context.Context, instance *computepb.Instance) {
	image, cluster := instance.GetLabels()[labelBuilds], instance.GetLabels()[labelCluster]
	r := plan.Resource{
		Ref: s.ref(plan.Builder, instance.GetZone(), instance.GetName()), ID: strconv.FormatUint(instance.GetId(), 10),
		Ancillary: true, Created: timeOf(instance.GetCreationTimestamp()), Native: observedBuilder{},
	}
	for _, op := range s.operations {
		if partial(op.GetTargetLink()) == link(r.Ref, "instances") {
			r.Busy = "the cloud's " + op.GetOperationType() + " operation is under way"
		}
	}
	wanted := slices.ContainsFunc(s.sites, func(c site) bool {
		_, ok := c.Builds[image]
		return ok && c.Name == cluster && c.State != schema.StateTerminated
	})
	_, second := s.builds[image]
	switch status := s.built[image].GetStatus(); {
	case status == "PENDING":
		r.UsedBy = "image " + image
	case wanted && !second && status != "READY":
		r.UsedBy = "image " + image
		s.builds[image] = s.inspect(ctx, r, instance, time.Now())
	}
	s.add(instance.GetLabels(), r)
}

// expandBuilds returns the images of the cluster's recipes. One that is ready is
// borrowed: it is the project's, and outlives every cluster that boots it.
func (e expansion) expandBuilds() (resources []plan.Resource) {
	for _, name := range slices.Sorted(maps.Keys(e.Builds)) {
		b, image := e.Builds[name], e.survey.built[name]
		r := plan.Resource{
			Ref: e.global(plan.Image, name), Path: b.Path, Fields: buildFields(b), Needs: e.networkNeeds(),
			Native: imageRecipe{e.site, e.survey, b},
		}
		switch status := image.GetStatus(); {
		case !e.plansImage(name):
			continue
		case image != nil && image.GetLabels()[labelBuilds] == "":
			// The name is taken.
		case status == "READY":
			r.Borrowed, r.Needs = true, nil
		case status == "PENDING" || status == "DELETING":
			r.Busy = "the image is " + status
		default:
			r.Busy = e.survey.builds[name].busy
		}
		resources = append(resources, r)
	}
	return resources
}

// plansImage reports whether an image is a recipe's, and is to be there. Nothing
// is built for a cluster that ends, nor for a description that was not observed.
func (e expansion) plansImage(name string) bool {
	_, ok := e.Builds[name]
	observed := e.survey.built != nil || e.survey.taken == nil
	return ok && observed && e.State != schema.StateTerminated
}

func (e expansion) imageNeeds(shape schema.Pool) []plan.Ref {
	if ref := e.global(plan.Image, last(shape.Image)); e.plansImage(ref.Name) && link(ref, "images") == shape.Image {
		return []plan.Ref{ref}
	}
	return nil
}

func buildFields(b schema.Build) map[string]string {
	fields := map[string]string{
		"base": b.Base, "arch": b.Arch, "driver": b.Driver, "slurm": b.Slurm, "plugin": b.Plugin,
		"scripts": strings.Join(slices.Sorted(maps.Keys(b.Scripts)), ", "),
	}
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	return fields
}
