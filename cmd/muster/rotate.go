package main

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/schema/plan"
)

func rotateCommand(repo *repoFlags) *cobra.Command {
	flags := &requestFlags{repoFlags: repo, request: plan.Request{Verb: plan.VerbRotate}}
	cmd := flags.register(&cobra.Command{
		Use:   "rotate CLUSTER",
		Short: "Replace the munge key and the agents' TLS keys, under running jobs",
		Long: `Replace the cluster's certificate authority, each agent's TLS key and Slurm's munge
key. The old ones stop working, and running jobs go on. The munge key stays as it is
while a machine that has jobs, or may get some, is out of touch. SSH keys do not change:
muster keys edits the users'.`,
		Example: `  muster rotate atlas
  muster rotate atlas --reason "an administrator has left" --yes`,
		Args: oneCluster,
		RunE: func(cmd *cobra.Command, args []string) error { return flags.file(cmd, args[0], nil) },
	})
	cmd.Flags().BoolVar(&flags.request.Force, "force", false, "go ahead without machines that are out of touch, at the risk of their jobs")
	return cmd
}
