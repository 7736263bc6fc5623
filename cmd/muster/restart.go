package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/schema/plan"
)

func restartCommand(repo *repoFlags) *cobra.Command {
	flags := &requestFlags{repoFlags: repo, request: plan.Request{Verb: plan.VerbRestart}}
	var workers bool
	cmd := flags.register(&cobra.Command{
		Use:   "restart CLUSTER --workers|--all",
		Short: "Reset the workers, or every machine, all at once",
		Long: `Reset machines all at once, outside the pools' budgets, whatever runs on them.
They keep their disks and addresses, and no GPU is handed back.`,
		Example: `  muster restart atlas --workers
  muster restart atlas --all --reason "NFS is wedged"`,
		Args: oneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			if workers == flags.request.All {
				return errors.New("say what to restart, with one of --workers and --all")
			}
			return flags.file(cmd, args[0], nil)
		},
	})
	cmd.Flags().BoolVar(&workers, "workers", false, "restart every pool's machines")
	cmd.Flags().BoolVar(&flags.request.All, "all", false, "restart the head and the login node too")
	return cmd
}
