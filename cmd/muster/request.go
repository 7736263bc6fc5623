package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// requestHelp ends the help of every command that files a request.
const requestHelp = `

It shows the jobs that it would hit, asks, and files a request in the cluster's
journal. It exits with 0 when that is done, 1 when it has failed, 3 when it is
refused, and 2 when it is filed and still waiting; the next apply, or the loop, then
carries it on. With --json, progress goes to standard error and the receipt to
standard output.`

// requestFlags are those of every command that files a request.
type requestFlags struct {
	*repoFlags
	request     plan.Request
	yes, noWait bool
	timeout     time.Duration
}

func (f *requestFlags) register(cmd *cobra.Command) *cobra.Command {
	cmd.Long += requestHelp
	cmd.Flags().StringVar(&f.request.Reason, "reason", "", "say why, in one line of `TEXT`")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "begin it, and do not wait")
	cmd.Flags().DurationVar(&f.timeout, "timeout", defaultTimeout, "how long to wait for it to be done")
	return cmd
}

func (f *requestFlags) check(cmd *cobra.Command) error {
	switch {
	case f.timeout <= 0:
		return errors.New("--timeout must be above zero, such as 20m; --no-wait does not wait at all")
	case f.noWait && cmd.Flags().Changed("timeout"):
		return errors.New("--no-wait and --timeout disagree; give one of them")
	case strings.ContainsFunc(f.request.Reason, unicode.IsControl):
		return errors.New("--reason must be one line of plain text")
	}
	return nil
}

// file files the request, for the nodes if any are named, and sees it through.
func (f *requestFlags) file(cmd *cobra.Command, cluster string, nodes []string) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	src, err := f.reach(cmd, []string{cluster})
	if err != nil {
		return err
	}
	if len(nodes) > 0 {
		status, err := src.cluster(cmd.Context(), []string{cluster})
		if err != nil {
			return err
		}
		if f.request.Nodes, err = nodeNames(status, nodes); err != nil {
			return err
		}
	}
	ticker, agreed := f.ticker(cmd), false
	options := reconcile.RequestOptions{
		Confirm: func(r plan.Receipt) (err error) {
			ticker.Request(r)
			if !f.yes {
				err = ask(cmd, "Go ahead?", "yes")
			}
			ticker.Began, agreed = time.Now(), err == nil
			return err
		},
		Progress: func(p reconcile.Progress) { ticker.Tick(time.Now(), p.Cluster, p.Started, p.Waiting, p.Obstacle) },
	}
	if !f.noWait {
		options.Timeout = f.timeout
	}
	receipt, err := src.reconciler.Request(cmd.Context(), src.Target([]string{cluster}), cluster, f.request, options)
	ticker.Flush(time.Now())
	switch interrupted := err != nil && cmd.Context().Err() != nil; {
	case interrupted && !agreed:
		return errors.New("interrupted; nothing was changed")
	case interrupted:
		return fmt.Errorf("interrupted; a request that was filed carries on with the next apply or the loop, and muster history %s shows it", cluster)
	case err != nil:
		return err
	}
	receipt.Jobs, receipt.Warnings = listed(receipt.Jobs), listed(receipt.Warnings)
	ticker.Receipt(receipt, time.Since(ticker.Began))
	if err := show(f.repoFlags, cmd.OutOrStdout(), receipt, func(render.Printer, plan.Receipt) {}); err != nil {
		return err
	}
	return receiptVerdict(receipt)
}

func receiptVerdict(r plan.Receipt) error {
	switch {
	case r.Error != "":
		return exitError
	case !r.Done:
		return exitChangesRemain
	}
	return nil
}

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

func jobCommand(repo *repoFlags) *cobra.Command {
	flags := &requestFlags{repoFlags: repo, request: plan.Request{Verb: plan.VerbCancel}}
	return family("job", "Show or cancel jobs", jobShowCommand(repo), flags.register(&cobra.Command{
		Use:   "cancel CLUSTER ID...",
		Short: "End jobs, running or waiting",
		Long:  "End jobs, whoever owns them. muster jobs lists their IDs.",
		Example: `  muster job cancel atlas 4112
  muster job cancel atlas 4112,4120 --reason "wrong dataset" --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name a cluster and its jobs, as in: muster job cancel atlas 4112")
			}
			for _, arg := range args[1:] {
				ids := jobItem.FindAllString(arg, -1)
				if ids == nil || strings.Join(ids, ",") != arg {
					return fmt.Errorf("%q is not a job's ID, such as 4112, 4112_7 or NAMESPACE/POD; muster jobs %s lists them", arg, args[0])
				}
				for _, id := range ids {
					if !slices.Contains(flags.request.Jobs, id) {
						flags.request.Jobs = append(flags.request.Jobs, id)
					}
				}
			}
			return flags.file(cmd, args[0], nil)
		},
	}))
}

// jobItem matches a pod after its namespace, or the ID of a job, of an array's tasks
// or of a part of a heterogeneous job.
var jobItem = regexp.MustCompile(`[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*|\d+(?:[_+]\d+|_\[[\d,:%-]+\])?`)
