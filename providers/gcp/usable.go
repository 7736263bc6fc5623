package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

var _ providers.ImageResolver = (*Provider)(nil)

// ResolveImage implements providers.ImageResolver.
func (p *Provider) ResolveImage(ctx context.Context, image string) (string, error) {
	found, err := p.getImage(ctx, image)
	if err != nil {
		return "", fmt.Errorf("look up image %s: %w", image, err)
	}
	return partial(found.GetSelfLink()), nil
}

func (p *Provider) getImage(ctx context.Context, path string) (*computepb.Image, error) {
	owner, name, _ := strings.Cut(partial(path), "/global/images/")
	project, ok := strings.CutPrefix(owner, "projects/")
	if !ok || name == "" {
		return nil, fmt.Errorf("%w: write projects/PROJECT/global/images/NAME, or projects/PROJECT/global/images/family/NAME", providers.ErrRefused)
	}
	if family, ok := strings.CutPrefix(name, "family/"); ok {
		image, err := p.images.GetFromFamily(ctx, &computepb.GetFromFamilyImageRequest{Project: project, Family: family})
		return image, explain(err)
	}
	image, err := p.images.Get(ctx, &computepb.GetImageRequest{Project: project, Image: name})
	return image, explain(err)
}

// An imageLookup is an image, or the cloud's refusal to show it.
type imageLookup struct {
	image *computepb.Image
	err   error
}

// readImages looks up the images that existing machines are to be replaced
// with. A cluster whose machines are as described costs no call.
func (s *survey) readImages(ctx context.Context) {
	s.lookups = map[string]imageLookup{}
	for _, c := range s.sites {
		e := expansion{site: c, survey: s, actual: s.owned[c.Name]}
		for _, desired := range e.expandMachines() {
			path := e.nextImage(desired)
			if path == "" || !slices.ContainsFunc(e.actual, func(actual plan.Resource) bool { return replaces(desired, actual) }) {
				continue
			}
			found, read := s.lookups[path]
			if e.imageNeeds(schema.Pool{Image: path}) != nil {
				// One that is still to be built is waited for, and not missed.
				if image := s.built[last(path)]; image.GetStatus() == "READY" {
					s.lookups[path] = imageLookup{image: image}
				}
				continue
			} else if !read {
				found.image, found.err = s.getImage(ctx, path)
				s.lookups[path] = found
			}
			if found.err != nil && !errors.Is(found.err, providers.ErrRefused) || hasStatus(found.err, http.StatusUnauthorized) {
				s.fail(fmt.Errorf("look up image %s: %w", path, found.err), func(other site) bool { return other.Name == c.Name })
			}
		}
	}
}

// kin reports whether an actual machine is the desired one, or of the template's pool.
func kin(desired, actual plan.Resource) bool {
	return actual.Kind == plan.Machine && !actual.Adopted && actual.Pool == desired.Pool && (desired.Pool != "" || actual.Name == desired.Name)
}

// nextImage returns the image that a replacement would boot. A family that is
// in use stays pinned, to an image that may have been deleted since.
func (e expansion) nextImage(desired plan.Resource) string {
	path := desired.Fields["image"]
	for _, actual := range e.actual {
		if kin(desired, actual) && actual.Fields["image"] == path && actual.Aliases["image"] != "" {
			return actual.Aliases["image"]
		}
	}
	return path
}

// replaces reports whether a desired machine, or template, must replace an actual one.
func replaces(desired, actual plan.Resource) bool {
	if !kin(desired, actual) {
		return false
	}
	for _, fields := range []map[string]string{desired.Fields, actual.Fields} {
		for name := range fields {
			want := desired.Fields[name]
			if _, inPlace := desired.Effect(name); !inPlace && want != actual.Fields[name] && (want == "" || want != actual.Aliases[name]) {
				return true
			}
		}
	}
	return desired.Scope != actual.Scope
}

// unusableImage says why a machine cannot boot its image, as far as that was read.
func (e expansion) unusableImage(path string, shape schema.Pool) string {
	found, read := e.survey.lookups[path]
	image, arch := found.image, archOf(found.image)
	switch state, want := image.GetDeprecated().GetState(), e.MachineTypes[shape.MachineType].Arch; {
	case !read, image == nil && e.imageNeeds(schema.Pool{Image: path}) != nil:
	case hasStatus(found.err, http.StatusNotFound):
		return fmt.Sprintf("image %s does not exist", path)
	case found.err != nil:
		return fmt.Sprintf("image %s cannot be read: %v", path, found.err)
	case state == "OBSOLETE" || state == "DELETED":
		return fmt.Sprintf("image %s is %s", path, state)
	case image.GetStatus() != "READY":
		return fmt.Sprintf("image %s is %s", path, image.GetStatus())
	case arch != "" && want != "" && arch != want:
		return fmt.Sprintf("image %s is for %s, and %s is %s", path, arch, shape.MachineType, want)
	case image.GetDiskSizeGb() > shape.BootDisk.SizeGiB:
		return fmt.Sprintf("image %s needs a boot disk of at least %d GiB", path, image.GetDiskSizeGb())
	}
	return ""
}

// archOf is empty for an image that does not say.
func archOf(image *computepb.Image) string {
	return map[string]string{"X86_64": "amd64", "ARM64": "arm64"}[image.GetArchitecture()]
}
