package main

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/gcs"
	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/internal/preview"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// defaultTimeout allows for a large Filestore, which can take an hour.
const defaultTimeout = 90 * time.Minute

func applyCommand(repo *repoFlags) *cobra.Command {
	var yes, allowRollback bool
	var planFile string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "apply [CLUSTER...]",
		Short: "Make the clusters match the config",
		Long: `Show the plan, ask, and then work until the clusters match the config and every
node is ready. It may be interrupted at any point and run again.

No job is ended unless the config asks for that. A machine that is to go, or to be
replaced, is closed to new jobs and waited for; the plan names those jobs. Apply
exits with 2 when it times out, or when what remains needs a person or a
maintenance window. Closed machines stay closed until the next apply or the loop.

With --plan it does not ask. It looks at the cloud again, works only on the saved
plan's clusters, and refuses a config that is not the one planned, and any change
that is more disruptive than the plan showed.

With --json, progress goes to standard error and the last plan to standard output.`,
		Example: `  muster apply
  muster apply atlas --yes --timeout 20m
  muster apply --plan reviewed.plan`,
		RunE: func(cmd *cobra.Command, clusters []string) error {
			if timeout <= 0 {
				return errors.New("--timeout must be above zero, such as 20m")
			}
			if err := refuseEmpty(cmd, "plan"); err != nil {
				return err
			}
			policy.Prepare()
			f, err := repo.open(cmd, clusters)
			if err != nil {
				return err
			}
			target := f.Target(clusters)
			if allowRollback {
				target.Precedes = nil
			}
			if planFile != "" {
				if target, err = repo.bind(cmd, f, target, planFile); err != nil || len(target.Only) == 0 {
					return err
				}
				yes = true
			}
			result, err := repo.apply(cmd, f, target, yes, timeout)
			if err != nil {
				return err
			}
			return cmp.Or(show(repo, cmd.OutOrStdout(), result, func(render.Printer, plan.Plan) {}), verdict(result, true))
		},
	}
	rollbackFlag(cmd, &allowRollback)
	cmd.Flags().StringVar(&planFile, "plan", "", "do nothing more disruptive than the plan that plan --out saved in `FILE`")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().DurationVar(&timeout, "timeout", defaultTimeout, "wait this `DURATION` at most for the clusters")
	return cmd
}

// apply shows the plan, asks unless yes is set, and works toward the target. It
// returns the last plan, for verdict, and leaves printing JSON to its caller.
func (f *repoFlags) apply(cmd *cobra.Command, src *fleet, target reconcile.Target, yes bool, timeout time.Duration) (plan.Plan, error) {
	if err := src.announceSandbox(cmd); err != nil {
		return plan.Plan{}, err
	}
	src.checkVersioning(cmd)
	ticker := f.ticker(cmd)
	spoke := false
	result, err := src.reconciler.Apply(cmd.Context(), target, reconcile.ApplyOptions{
		Timeout: timeout,
		Confirm: func(p plan.Plan, starts bool) (err error) {
			ticker.Plan(p)
			if starts && !yes {
				err = ask(cmd, "Apply this plan?", "yes")
			}
			ticker.Began = time.Now()
			return err
		},
		Progress: func(p reconcile.Progress) {
			spoke = spoke || len(p.Started)+len(p.Waiting) > 0 || p.Obstacle != ""
			ticker.Tick(time.Now(), p.Cluster, p.Started, p.Waiting, p.Obstacle)
		},
	})
	ticker.Flush(time.Now())
	if err != nil && cmd.Context().Err() != nil {
		return result, errors.New("interrupted; what was started carries on, and apply will pick up from there")
	} else if err == nil && (spoke || errors.Is(verdict(result, false), exitError)) {
		ticker.Outcome(result, time.Since(ticker.Began))
	}
	return result, err
}

// bind holds a target to a saved plan. If there is an error, or the result names
// no cluster, nothing is to be applied.
func (f *repoFlags) bind(cmd *cobra.Command, src *fleet, target reconcile.Target, file string) (reconcile.Target, error) {
	saved, err := preview.Load(file)
	if errors.Is(err, preview.ErrDenied) {
		cmd.PrintErrln("muster:", err)
		return target, exitRefused
	} else if err != nil {
		return target, err
	}
	if target.Only, err = saved.Select(target.Only); err != nil {
		return target, err
	}
	mismatches := saved.Mismatches(target.Fleet, target.Only)
	if len(target.Only) > 0 && len(mismatches) == 0 {
		return saved.Bind(target), nil
	}
	// A mistake in the config is one reason for a mismatch, so show those too.
	result, err := src.Validate(cmd.Context(), nil)
	if err != nil {
		return target, err
	}
	result.Findings = append(result.Findings, mismatches...)
	if len(target.Only) == 0 {
		cmd.PrintErrln("The saved plan has no clusters, so there is nothing to apply.")
	}
	return target, cmp.Or(show(f, cmd.OutOrStdout(), result, render.Printer.Validation), verdict(result, false))
}

// checkVersioning warns of a store whose records could not be recovered. Not
// every role that may write the store may read the bucket's settings.
func (f *fleet) checkVersioning(cmd *cobra.Command) {
	if bucket, ok := f.reconciler.Store.(*gcs.Bucket); ok {
		if versioned, err := bucket.Versioned(cmd.Context()); err == nil && !versioned {
			name, _, _ := strings.Cut(strings.TrimPrefix(f.Fleet().Store, "gs://"), "/")
			cmd.PrintErrf("warning: the store keeps no earlier versions; run gcloud storage buckets update gs://%s --versioning\n", name)
		}
	}
}
