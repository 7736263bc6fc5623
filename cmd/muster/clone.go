package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/schema"
)

func cloneCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	var opts edit.CloneOptions
	cmd := &cobra.Command{
		Use:   "clone CLUSTER [NAME]",
		Short: "Describe a new cluster from another's settings",
		Long: `Write a new directory from a cluster's settings, whatever its phase. Nothing is
created until that is applied. With no NAME, a free one is made up.

The clone boots the images that the source is pinned to, joins its network, and
mounts its volumes without owning them. Addresses and what is said of single nodes
stay behind, and so do partitions unless they are asked for. For a cluster that
has failed, it shows the cause and what to check.`,
		Example: `  muster clone atlas
  muster clone atlas borealis --partitions --pr`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 {
				return errors.New("name a cluster and, if you like, its clone, as in: muster clone lab lab-2")
			} else if len(args) == 2 {
				opts.Name = args[1]
			}
			src, status, err := flags.observe(cmd, args[0])
			if err != nil {
				return err
			}
			origin := edit.Origin{Status: status}
			// The edit refuses a source that does not load.
			if c := src.described(status.Name); c != nil {
				inventory := src.reconciler.Provider.Observe(cmd.Context(), []schema.Cluster{*c})
				if err := inventory.Unknown[c.Name]; err != nil {
					return fmt.Errorf("the network and volumes of cluster %s are unknown: %w", c.Name, err)
				}
				origin.Owned = inventory.Owned
			} else if flags.pr {
				return fmt.Errorf("cluster %s does not load from your working tree; pull, or run muster validate", status.Name)
			}
			return flags.edit(cmd, edit.Clone(origin, opts))
		},
	}
	cmd.Flags().BoolVar(&opts.Partitions, "partitions", false, "copy the partitions too")
	cmd.Flags().BoolVar(&opts.NewVolumes, "new-volumes", false, "give the clone empty volumes of its own, in place of the source's")
	flags.register(cmd)
	return cmd
}
