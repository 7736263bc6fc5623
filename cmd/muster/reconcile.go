package main

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/server"
	"github.com/muster-hpc/muster/internal/server/notify"
	"github.com/muster-hpc/muster/internal/server/secret"
	"github.com/muster-hpc/muster/schema/plan"
)

func reconcileCommand(repo *repoFlags) *cobra.Command {
	var o server.TurnOptions
	cmd := &cobra.Command{
		Use:   "reconcile [CLUSTER...]",
		Short: "Take one turn of the loop, from cron or CI",
		Long: `Do what muster serve would do about the checkout, until nothing more can be done
now. It does not ask. Unlike apply, it honours drift: "report", suspend, freeze
windows and pauses, and it marks the clusters as a loop's, so that a manual
apply needs muster pause first. It leaves alone a cluster that muster serve looks
after, and applies no uncommitted edit to one that any loop does.

It exits with 3 when a change is refused, 1 when a cluster has failed, and 2 when
changes remain. A cluster that is paused, suspended, frozen or only reported as
drifted is no failure.

Notifications go to MUSTER_NOTIFY_URL, or the URL in MUSTER_NOTIFY_URL_FILE. With
--json, progress goes to standard error and the last pass to standard output.`,
		Example: `  git pull --ff-only; muster reconcile
  muster reconcile atlas --ref origin/main --timeout 5m --json`,
		RunE: func(cmd *cobra.Command, clusters []string) error {
			if o.Timeout <= 0 || o.StuckAfter <= 0 {
				return errors.New("--timeout and --stuck-after must be above zero, such as 20m")
			}
			var keeper secret.Keeper
			ticker := repo.ticker(cmd)
			o.Dir, o.Ref, o.Only, o.Name = repo.dir, repo.ref, clusters, "a checkout, through muster reconcile"
			o.NotifyURL, o.Hide = keeper.Env("MUSTER_NOTIFY_URL"), keeper.Hide
			o.Warn = func(err error) { cmd.PrintErrln("warning:", render.Inert(keeper.Hide(err.Error()))) }
			o.Connect = connector(cmd)
			o.Progress = func(round plan.Round) {
				for i, outcome := range round.Outcomes {
					waiting := slices.DeleteFunc(slices.Clone(round.Plan.Clusters[i].Changes), func(c plan.Change) bool {
						return c.Waiting == "" || outcome.State != plan.Progressing
					})
					ticker.Tick(time.Now(), outcome.Cluster, outcome.Started, waiting, "")
				}
			}
			round, err := server.Turn(cmd.Context(), o)
			ticker.Flush(time.Now())
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("interrupted; what was started carries on, and the next turn will pick up from there")
			} else if err != nil {
				return err
			}
			return cmp.Or(show(repo, cmd.OutOrStdout(), round, printRound), roundVerdict(round))
		},
	}
	cmd.Flags().DurationVar(&o.Timeout, "timeout", 10*time.Minute, "wait this `DURATION` at most for the clusters")
	cmd.Flags().DurationVar(&o.StuckAfter, "stuck-after", defaultStuckAfter, "notify when a cluster is progressing or held for this `DURATION`, over any number of turns")
	return cmd
}

// printRound prints each cluster's outcome, after whatever stops them all.
func printRound(p render.Printer, round plan.Round) {
	for _, f := range round.Plan.Findings {
		if f.Severity == plan.Deny {
			tell(p, "refused: %s", notify.Describe(f))
		}
	}
	for _, o := range round.Outcomes {
		tell(p, "cluster %s: %s", o.Cluster, strings.TrimSuffix(string(o.State)+": "+o.Reason, ": "))
	}
	if len(round.Outcomes) == 0 && !round.Plan.Denied() {
		tell(p, "The config has no clusters.")
	}
}

// roundVerdict returns the exit status that a round calls for.
func roundVerdict(round plan.Round) error {
	reached := func(states ...plan.State) bool {
		return slices.ContainsFunc(round.Outcomes, func(o plan.Outcome) bool { return slices.Contains(states, o.State) })
	}
	switch {
	case round.Plan.Denied() || reached(plan.Refused):
		return exitRefused
	case reached(plan.Failed):
		return exitError
	case reached(plan.Progressing, plan.Held):
		return exitChangesRemain
	}
	return nil
}
