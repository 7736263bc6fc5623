package main

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/schema/plan"
)

func repairCommand(repo *repoFlags) *cobra.Command {
	flags := &requestFlags{repoFlags: repo, request: plan.Request{Verb: plan.VerbResume}}
	dismiss := nodeRequest(repo, "repair", plan.VerbDismiss, "Have nodes forget their faults, unmended",
		"Have nodes forget their faults, as after a false alarm. Each runs its checks once it is\nempty, and takes jobs again if they pass. A person's cordon stays.")
	return family("repair", "Dismiss faults, or resume repairs that a breaker has stopped", dismiss, flags.register(&cobra.Command{
		Use:   "resume CLUSTER",
		Short: "Let repairs go on after too many nodes failed together",
		Long: `Reset the breaker of each pool whose repairs have stopped. The nodes that are still
faulty are then mended within their pools' budgets, by the loop or the next apply, and
only later faults count toward the next trip. Find the cause first: nodes that fail
together seldom have bad hardware. muster nodes --filter failed lists them.`,
		Example: `  muster repair resume atlas
  muster repair resume atlas --reason "driver rolled back" --yes`,
		Args: oneCluster,
		RunE: func(cmd *cobra.Command, args []string) error { return flags.file(cmd, args[0], nil) },
	}))
}
