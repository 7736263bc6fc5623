package edit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/providers"
)

// ImageOptions say which machines get an image. With none named, every pool does.
type ImageOptions struct {
	Pools       []string
	Head, Login bool
	// Resolver, if set, turns a family into the one image that it stands for now.
	Resolver providers.ImageResolver
}

// SetImage returns the request that sets what a cluster's machines boot.
func SetImage(cluster, image string, opts ImageOptions) Request {
	return Request{cluster: cluster, work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(cluster)
		if err != nil {
			return err
		}
		full, ok := load.ImagePath(strings.TrimSpace(image), c.GCP.Project)
		if !ok {
			return fmt.Errorf("%q is not an image; write projects/PROJECT/global/images/NAME, or family/NAME in place of NAME", image)
		}
		if opts.Resolver != nil {
			if full, err = opts.Resolver.ResolveImage(ctx, full); err != nil {
				return err
			}
		}
		pools := slices.Compact(slices.Sorted(slices.Values(opts.Pools)))
		if len(pools) == 0 && !opts.Head && !opts.Login {
			pools = slices.Sorted(maps.Keys(c.Pools))
		}
		var settings []Setting
		var names []string
		respell := func(text string) string { path, _ := load.ImagePath(text, c.GCP.Project); return path }
		add := func(path ...string) {
			settings = append(settings, Setting{Path: append(path, "image"), Value: full, Respell: respell})
			names = append(names, path[len(path)-1])
		}
		for _, pool := range pools {
			if err := hasPool(c, pool); err != nil {
				return err
			}
			add("pools", pool)
		}
		if opts.Head {
			add("head")
		}
		if opts.Login {
			add("login")
		}
		s.result.Title = fmt.Sprintf("Set the image of %s/%s to %s", cluster, strings.Join(names, ","), full)
		if fields := flatten(c); isFamily(full) && slices.ContainsFunc(settings, func(s Setting) bool { return s.holds(fields) }) {
			s.note("That family is set already, and machines stay on the image that it first stood for. To move them to its newest, add --resolve.")
		}
		return s.set(ctx, cluster, settings...)
	}}
}

func isFamily(image string) bool { return strings.Contains(image, "/images/family/") }
