package edit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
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
		if err := s.madeByMuster(c, "roll a driver or a kernel with the pool's setup script"); err != nil {
			return err
		}
		isRecipe := func(text string) bool { _, declared := c.Recipes[text]; return declared || text == load.DefaultRecipe }
		respell := func(text string) string {
			if isRecipe(text) {
				return text
			}
			path, _ := load.ImagePath(text, c.GCP.Project)
			return path
		}
		full := respell(strings.TrimSpace(image))
		if full == "" {
			return fmt.Errorf("%q is not an image; write a recipe's name, projects/PROJECT/global/images/NAME, or family/NAME in place of NAME", image)
		}
		if opts.Resolver != nil && !isRecipe(full) {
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
		// A cluster's first recipe gives one to every machine that has no image of its own.
		var follows [][]string
		if isRecipe(full) && len(c.Builds) == 0 {
			follows = [][]string{{"head", "image"}, {"login", "image"}}
			for pool := range c.Pools {
				follows = append(follows, []string{"pools", pool, "image"})
			}
		}
		add := func(path ...string) {
			settings = append(settings, Setting{Path: append(path, "image"), Value: full, Respell: respell, Follows: follows})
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

// asWritten puts each recipe's name back in place of the image that it builds.
func asWritten(c schema.Cluster) schema.Cluster {
	name := func(image *string, software *schema.Software) {
		*image, *software = cmp.Or(software.Recipe, *image), schema.Software{}
	}
	name(&c.Head.Image, &c.Head.Software)
	name(&c.Login.Image, &c.Login.Software)
	c.Builds, c.Pools = nil, maps.Clone(c.Pools)
	for key, pool := range c.Pools {
		name(&pool.Image, &pool.Software)
		c.Pools[key] = pool
	}
	return c
}
