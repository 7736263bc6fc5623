package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

func statusCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "status [CLUSTER...]",
		Short: "Show what the clusters are doing",
		Long: `Show each cluster's phase, pools, jobs, health, repairs, maintenance and problems, as
the cloud and the cluster's head report them. It writes nothing.`,
		Example: `  muster status
  muster status atlas --json`,
		RunE: func(cmd *cobra.Command, clusters []string) error {
			f, err := repo.reach(cmd, clusters)
			if err != nil {
				return err
			}
			status, err := f.reconciler.Survey(cmd.Context(), f.Target(clusters))
			if err != nil {
				return err
			}
			for i, c := range status.Clusters {
				status.Clusters[i].Volumes = f.priced(c.Volumes...)
			}
			if err := show(repo, cmd.OutOrStdout(), status, func(p render.Printer, s reconcile.Survey) { p.Status(s.Status, s.Reservations) }); err != nil {
				return err
			}
			if slices.ContainsFunc(status.Clusters, func(c plan.ClusterStatus) bool { return c.Error != "" }) {
				return exitError
			}
			return nil
		},
	}
}
