package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/providers"
)

func imageCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	var opts edit.ImageOptions
	var resolve bool
	set := &cobra.Command{
		Use:   "set CLUSTER IMAGE",
		Short: "Set the image that a cluster's machines boot",
		Long: `Set the image of every pool in the CUE, or of the machines that the flags name, to
an image or a recipe. No machine changes until the edit is applied. Then one canary
goes first, and each other node is replaced when its jobs have ended.

A family is pinned to the image that it first stood for, and never moves machines
by itself. --resolve asks the cloud for the family's newest image, and writes that.`,
		Example: `  muster image set atlas slurm-2026-11
  muster image set atlas projects/acme-images/global/images/family/slurm --resolve --pool train
  muster image set atlas slurm-2026-11 --head --login --pr`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name a cluster and an image, as in: muster image set lab slurm-2026-11")
			}
			if cmd.Flags().Changed("pool") && len(opts.Pools) == 0 {
				return errors.New("--pool is empty; name a pool, or leave it out to mean every pool")
			}
			if resolve {
				src, err := repo.reach(cmd, nil)
				if err != nil {
					return err
				}
				if opts.Resolver, _ = src.reconciler.Provider.(providers.ImageResolver); opts.Resolver == nil {
					return errors.New("this provider has no image families; leave out --resolve")
				}
			}
			return flags.edit(cmd, edit.SetImage(args[0], args[1], opts))
		},
	}
	set.Flags().StringSliceVar(&opts.Pools, "pool", nil, "set it for this `POOL`; may be repeated (default: every pool, unless --head or --login is given)")
	set.Flags().BoolVar(&opts.Head, "head", false, "set it for the head")
	set.Flags().BoolVar(&opts.Login, "login", false, "set it for the login node")
	set.Flags().BoolVar(&resolve, "resolve", false, "write the one image that a family stands for now")
	flags.register(set)
	return family("image", "Change the image that machines boot", set)
}
