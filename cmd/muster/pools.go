package main

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

type poolListing struct {
	listing
	Pools []plan.PoolStatus `json:"pools"`
}

func poolsCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "pools [CLUSTER]",
		Short: "List a cluster's pools, and their phases",
		Long: `List a cluster's pools, with their machines and GPUs. A pool is Running once it is
as described. Until then it is Creating, Updating or Degraded, and the list says
what it waits for. It writes nothing.`,
		Example: `  muster pools atlas
  muster pools atlas --json`,
		Args: atMostOneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, about, err := repo.list(cmd, args)
			if err != nil {
				return err
			}
			return show(repo, cmd.OutOrStdout(), poolListing{about, listed(c.Pools)}, func(p render.Printer, _ poolListing) { p.Pools(c, about.Unknown) })
		},
	}
}
