package gcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

var _ providers.ImageKeeper = (*Provider)(nil)

// BuiltImages implements providers.ImageKeeper.
func (p *Provider) BuiltImages(ctx context.Context, fleet string, clusters []schema.Cluster) ([]plan.ImageStatus, error) {
	// users is keyed by an image's partial URL.
	users, projects := map[string][]string{}, map[string]bool{}
	for _, c := range clusters {
		if projects[c.GCP.Project] = true; c.State == schema.StateTerminated {
			continue
		}
		paths := []string{c.Head.Image, c.Login.Image}
		for _, pool := range c.Pools {
			paths = append(paths, pool.Image)
		}
		for _, b := range c.Builds {
			paths = append(paths, b.Base)
		}
		for _, path := range paths {
			users[path] = append(users[path], c.Name)
		}
	}
	var images []plan.ImageStatus
	for _, project := range slices.Sorted(maps.Keys(projects)) {
		s := &survey{Provider: p, project: project, fleet: fleet}
		err := s.listImages(ctx, func(image *computepb.Image) {
			if labels := image.GetLabels(); labels[labelFleet] == fleet && labels[labelBuilds] != "" {
				images = append(images, imageStatus(project, image))
			}
		})
		if err != nil {
			return nil, fmt.Errorf("list the images of project %s: %w", project, explain(err))
		}
		if err := s.readImageUsers(ctx, users); err != nil {
			return nil, fmt.Errorf("list the disks of project %s: %w", project, explain(err))
		}
	}
	for i, image := range images {
		images[i].UsedBy = append([]string{}, users[link(plan.Ref{Scope: image.Project, Name: image.Name}, "images")]...)
		slices.Sort(images[i].UsedBy)
		images[i].UsedBy = slices.Compact(images[i].UsedBy)
	}
	slices.SortFunc(images, func(a, b plan.ImageStatus) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	return images, nil
}

func imageStatus(project string, image *computepb.Image) plan.ImageStatus {
	words := described(image.GetDescription())
	return plan.ImageStatus{
		Name: image.GetName(), Project: project, ID: strconv.FormatUint(image.GetId(), 10),
		Created: timeOf(image.GetCreationTimestamp()), Ready: image.GetStatus() == "READY", Arch: archOf(image),
		Base: words["base"], Driver: words["driver"], Slurm: words["slurm"], Plugin: words["plugin"],
	}
}

// readImageUsers adds, for each disk, its cluster or else itself to the users of its image.
func (s *survey) readImageUsers(ctx context.Context, users map[string][]string) error {
	it := s.disks.AggregatedList(maskedAggregate(ctx, "disks", "name,labels,sourceImage"), &computepb.AggregatedListDisksRequest{Project: s.project})
	var missed []string
	fetch := func(size int, token string) ([]compute.DisksScopedListPair, string, error) {
		scopes, next, err := it.InternalFetch(size, token)
		page, _ := it.Response.(*computepb.DiskAggregatedList)
		missed = append(missed, page.GetUnreachables()...)
		return scopes, next, err
	}
	err := pages(s, fetch, &it.Response, func(scope compute.DisksScopedListPair) {
		for _, disk := range scope.Value.GetDisks() {
			user, image := "disk "+disk.GetName(), partial(disk.GetSourceImage())
			if s.owns(disk.GetLabels()) {
				user = disk.GetLabels()[labelCluster]
			}
			users[image] = append(users[image], user)
		}
	})
	if err == nil && len(missed) > 0 {
		return fmt.Errorf("%s is unreachable, and its machines may use any image", last(missed[0]))
	}
	return err
}

// DeleteImage implements providers.ImageKeeper.
func (p *Provider) DeleteImage(ctx context.Context, image plan.ImageStatus) providers.Result {
	var operation string
	current, err := p.images.Get(ctx, &computepb.GetImageRequest{Project: image.Project, Image: image.Name})
	if err == nil && strconv.FormatUint(current.GetId(), 10) == image.ID {
		operation, err = started(p.images.Delete(ctx, &computepb.DeleteImageRequest{
			Project: image.Project, Image: image.Name, RequestId: requestID(image.Project, image.ID),
		}))
	}
	if hasStatus(err, http.StatusNotFound) {
		err = nil
	}
	return providers.Result{Operation: operation, Err: explain(err)}
}
