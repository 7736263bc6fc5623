package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/schema/plan"
)

func nodeCommand(repo *repoFlags) *cobra.Command {
	cmd := family("node", "Cordon, drain, restart, replace, add, remove or label nodes",
		nodeRequest(repo, "node", plan.VerbCordon, "Close nodes to new jobs",
			"Close nodes to new jobs, and leave those that run alone. This is a person's drain:\nit lasts until uncordon, and muster never lifts it by itself."),
		nodeRequest(repo, "node", plan.VerbUncordon, "Open nodes to jobs again",
			"Lift a cordon or a drain, and withdraw a replacement that is still waiting. A node\nthat muster has closed for a fault or a change stays closed until that is over."),
		nodeRequest(repo, "node", plan.VerbDrain, "Close nodes to new jobs, and wait until they are empty",
			"Cordon nodes, and wait until their jobs have ended. They stay closed until uncordon.\nOn Kubernetes, pods that can move are evicted as their disruption budgets allow."),
		nodeRequest(repo, "node", plan.VerbReplace, "Give nodes new machines, each once it is empty",
			"Close nodes to new jobs, and give each a new machine of the same name once its\njobs have ended. GPUs outside a reservation may not come back."),
		nodeRequest(repo, "node", plan.VerbRestart, "Reset nodes' machines now",
			"Reset the machines at once, whatever runs on them. They keep their disks and their\nGPUs, and their faults are forgotten if their checks then pass. Drain them first to spare\ntheir jobs."),
	)
	cmd.AddCommand(nodeEditCommands(repo)...)
	return cmd
}

func nodeRequest(repo *repoFlags, parent string, verb plan.Verb, short, long string) *cobra.Command {
	flags := &requestFlags{repoFlags: repo, request: plan.Request{Verb: verb}}
	cmd := flags.register(&cobra.Command{
		Use:   string(verb) + " CLUSTER NODE...",
		Short: short,
		Long:  long,
		Example: fmt.Sprintf(`  muster %s %s atlas train-003 --reason "ticket 4112"
  muster %[1]s %[2]s atlas 'train-[001-004,009]' --yes`, parent, verb),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return fmt.Errorf("name a cluster and its nodes, as in: muster %s %s atlas train-003", parent, verb)
			}
			return flags.file(cmd, args[0], args[1:])
		},
	})
	if verb == plan.VerbDrain || verb == plan.VerbReplace {
		cmd.Flags().BoolVar(&flags.request.Force, "force", false, "end the nodes' jobs, requeueing those that allow it")
	}
	return cmd
}
