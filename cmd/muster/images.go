package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/recipe"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

type imageListing struct {
	Version int                `json:"version"`
	Images  []plan.ImageStatus `json:"images"`
}

func imagesCommand(repo *repoFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "images",
		Short: "List the images built from recipes, or delete unused ones",
		Long: `List the images that muster has built for this fleet, and who uses them. An image is
kept, and its storage billed, when no cluster needs it any more.`,
		Example: `  muster images
  muster images prune`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return edit.Unknown("muster images has no command", args[0], []string{"prune", "script"})
			}
			f, err := repo.reach(cmd, nil)
			if err != nil {
				return err
			}
			_, images, err := f.builtImages(cmd.Context())
			if err != nil {
				return err
			}
			return show(repo, cmd.OutOrStdout(), imageListing{plan.Version, listed(images)}, func(p render.Printer, l imageListing) { p.Images(l.Images) })
		},
	}
	cmd.AddCommand(pruneCommand(repo), scriptCommand(repo))
	return cmd
}

// builtImages counts as users both what the config says and what was last
// applied, since a repair or a failed rollout goes back to that.
func (f *fleet) builtImages(ctx context.Context) (providers.ImageKeeper, []plan.ImageStatus, error) {
	keeper, ok := f.reconciler.Provider.(providers.ImageKeeper)
	if !ok {
		return nil, nil, errors.New("this provider builds no images")
	}
	records, unreadable, err := store.Store{Objects: f.reconciler.Store}.Records(ctx)
	if err := errors.Join(append(slices.Collect(maps.Values(unreadable)), err)...); err != nil {
		return nil, nil, err
	}
	described := f.Target(nil).Fleet
	clusters := slices.Clone(described.Clusters)
	for _, record := range records {
		if clusters = append(clusters, record.Accepted.Spec); record.Applied != nil {
			clusters = append(clusters, record.Applied.Spec)
		}
	}
	images, err := keeper.BuiltImages(ctx, described.Name, clusters)
	return keeper, images, err
}

func pruneCommand(repo *repoFlags) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete the built images that nothing uses",
		Long: `Delete each built image that no cluster's config names, and that no disk in the
fleet's projects was made from. A recipe that is used again is built again, from
that day's base and packages.`,
		Example: "  muster images prune",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f, err := repo.reach(cmd, nil)
			if err != nil {
				return err
			}
			if invalid := f.Target(nil).Invalid; f.broken != nil || len(invalid) > 0 {
				return errors.New("the config has mistakes, so the images that it needs are not known; see muster validate")
			}
			deleted, err := f.prune(cmd.Context(), func(unused []plan.ImageStatus) error {
				if repo.ticker(cmd).Images(unused); yes {
					return nil
				}
				return ask(cmd, "Delete these images?", "yes")
			})
			if err != nil {
				return err
			}
			return show(repo, cmd.OutOrStdout(), imageListing{plan.Version, listed(deleted)}, func(p render.Printer, l imageListing) {
				for _, image := range l.Images {
					tell(p, "Image %s is deleted.", image.Name)
				}
				if len(l.Images) == 0 {
					tell(p, "No image is unused.")
				}
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// prune deletes the images that are unused both before and after the question.
func (f *fleet) prune(ctx context.Context, confirm func([]plan.ImageStatus) error) ([]plan.ImageStatus, error) {
	inUse := func(image plan.ImageStatus) bool { return len(image.UsedBy) > 0 || !image.Ready }
	keeper, shown, err := f.builtImages(ctx)
	if shown = slices.DeleteFunc(shown, inUse); err != nil || len(shown) == 0 {
		return nil, err
	}
	if err := confirm(shown); err != nil {
		return nil, err
	}
	_, images, err := f.builtImages(ctx)
	if err != nil {
		return nil, err
	}
	images = slices.DeleteFunc(images, func(image plan.ImageStatus) bool {
		return inUse(image) || !slices.ContainsFunc(shown, func(s plan.ImageStatus) bool { return s.ID == image.ID })
	})
	for _, image := range images {
		result := keeper.DeleteImage(ctx, image)
		for result.Operation != "" && ctx.Err() == nil {
			if result = f.reconciler.Provider.Poll(ctx, result.Operation); result.Operation != "" {
				time.Sleep(500 * time.Millisecond)
			}
		}
		if err := errors.Join(result.Err, context.Cause(ctx)); err != nil {
			return nil, fmt.Errorf("delete image %s: %w", image.Name, err)
		}
	}
	return images, nil
}

type imageScript struct {
	Version int    `json:"version"`
	Image   string `json:"image"`
	Script  string `json:"script"`
}

func scriptCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "script CLUSTER POOL|head|login",
		Short:   "Print the script that builds an image",
		Long:    "Print the script that a builder runs to make some machines' image. It needs no\ncredentials, and holds no secret.",
		Example: "  muster images script atlas train",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name a cluster, and a pool, head or login, as in: muster images script atlas train")
			}
			f, err := repo.open(cmd, nil)
			if err != nil {
				return err
			}
			c := f.described(args[0])
			if c == nil {
				return fmt.Errorf("the config has no cluster %q that is free of mistakes; see muster validate", args[0])
			}
			images := map[string]string{"head": c.Head.Image, "login": c.Login.Image}
			for name, pool := range c.Pools {
				images[name] = pool.Image
			}
			path, ok := images[args[1]]
			if !ok {
				return edit.Unknown("cluster "+c.Name+" has no pool", args[1], slices.Sorted(maps.Keys(images)))
			}
			name := path[strings.LastIndexByte(path, '/')+1:]
			build, ok := c.Builds[name]
			if !ok {
				return fmt.Errorf("%s boots %s, which is not built from a recipe", args[1], path)
			}
			script, err := recipe.Script(name, build)
			if err != nil {
				return err
			} else if repo.json {
				return show(repo, cmd.OutOrStdout(), imageScript{plan.Version, name, script}, nil)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), script)
			return err
		},
	}
}
