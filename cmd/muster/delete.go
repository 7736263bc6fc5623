package main

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

func deleteCommand(repo *repoFlags) *cobra.Command {
	flags := &endFlags{editFlags: editFlags{repoFlags: repo}, deletes: true}
	var discard bool
	cmd := &cobra.Command{
		Use:   "delete CLUSTER",
		Short: "Remove a terminated or failed cluster's directory and records",
		Long: `Remove the directory of a cluster that is Terminated or Failed, or was never built,
and apply that, so that its mailbox and records go too. Its volumes stay, and
muster volumes goes on listing them. Any other cluster is refused, with status 3.

It refuses to lose a file or an edit that Git does not have, other than the one
that muster terminate made, unless --discard is given.

With --pr or --no-apply, or when a loop owns the cluster, only the edit is made.`,
		Example: `  muster delete lab
  muster delete atlas --pr`,
		Args: oneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			src, status, err := flags.observe(cmd, args[0])
			// The edit refuses a cluster whose state is unknown.
			if err != nil && status.Phase != plan.PhaseUnknown {
				return err
			}
			return flags.end(cmd, src, status, edit.Delete(status, discard), func(p render.Printer) (question string) {
				tell(p, "Deleting %s removes its directory, and all its records and history. The records cannot be brought back.", status.Name)
				return "Delete it?"
			})
		},
	}
	cmd.Flags().BoolVar(&discard, "discard", false, "remove files and edits that Git does not have, too")
	flags.register(cmd)
	return cmd
}
