package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
)

func scaleCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	cmd := &cobra.Command{
		Use:   "scale CLUSTER POOL N",
		Short: "Set a pool's size in the config",
		Long: `Set a pool's size in the CUE, keeping comments and formatting. No machine changes
until the edit is applied. Then a smaller pool loses its broken and idle nodes
first, and busy ones as their jobs end. To choose them, use muster node remove.

A maxSize that equals the size moves with it. A larger one stays, and the pool
goes on following its queue up to that.

The edit is made only if it changes that pool of that cluster and nothing else,
and if schema and policy allow it. With --pr it is made on the remote's branch
and opened as a pull request, and your own files are left alone. That needs a
token in MUSTER_FORGE_TOKEN, GITHUB_TOKEN or GITEA_TOKEN.`,
		Example: `  muster scale lab gpu 8
  muster scale lab gpu 8 --pr`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 3 {
				return errors.New("name a cluster, a pool and a size, as in: muster scale lab gpu 8")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, pool := args[0], args[1]
			// A sign is refused, since +2 reads as two more.
			size, err := strconv.ParseUint(args[2], 10, 31)
			if err != nil {
				return fmt.Errorf("%q is not a size; give the number of machines that the pool should have, such as 8", args[2])
			}
			return flags.edit(cmd, edit.Scale(cluster, pool, int(size)))
		},
	}
	flags.register(cmd)
	return cmd
}
