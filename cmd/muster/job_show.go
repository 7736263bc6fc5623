package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

type jobSheet struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	render.JobDetail
}

func jobShowCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "show CLUSTER ID",
		Short: "Show a job's queue time, running time and GPUs",
		Long: `Show one job, waiting, running or finished: how long it queued and ran, which GPUs
it has, and how hard each has worked. A finished job and the GPUs' readings are asked
of the head, which needs write access to the cluster's mailbox. Without readings the
rest is still shown.`,
		Example: `  muster job show atlas 4112
  muster job show atlas 4120_7 --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("name a cluster and one job, as in: muster job show atlas 4112")
			} else if !oneJob.MatchString(args[1]) {
				return notAJob(args[1], args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			f, c, err := repo.look(cmd, args[:1])
			if err != nil {
				return err
			}
			job, err := f.findJob(ctx, c, args[1])
			if err != nil {
				return explainSilence(c.Name, err)
			}
			sheet := jobSheet{plan.Version, c.Name, inspect.Time(job, time.Now())}
			// Without accounting, the scheduler does not say how many GPUs a finished job had.
			if len(job.Nodes) > 0 && (job.GPUs > 0 || job.ExitCode != nil) {
				if err := sheet.measure(ctx, f, c); ctx.Err() != nil {
					return context.Cause(ctx)
				} else if err != nil {
					sheet.MetricsUnknown = err.Error()
				}
			}
			return show(repo, cmd.OutOrStdout(), sheet, func(p render.Printer, s jobSheet) { p.Job(s.Cluster, s.JobDetail) })
		},
	}
}

func (s *jobSheet) measure(ctx context.Context, f *fleet, c plan.ClusterStatus) error {
	head, err := inspect.Prometheus(ctx, f.reconciler.Provider, c)
	if err != nil {
		return err
	}
	table, err := head.Table(ctx, wire.SeriesQuery{Job: s.Job.ID, By: wire.ByGPU, Measures: render.PartMeasures(), Points: chartPoints})
	if err == nil {
		inspect.ExpectDevices(&table, s.Job, "")
		s.Job, s.Metrics = inspect.WithDevices(s.Job, table), &table
	}
	return err
}

// findJob looks in the head's report, and then among the finished jobs.
func (f *fleet) findJob(ctx context.Context, c plan.ClusterStatus, id string) (plan.JobStatus, error) {
	var known inspect.JobList
	if err := known.AddQueue(c, ""); err != nil {
		return plan.JobStatus{}, err
	}
	if i := slices.IndexFunc(known.Jobs, func(job plan.JobStatus) bool { return inspect.HoldsJob(job.ID, id) }); i >= 0 {
		return known.Jobs[i], nil
	}
	head, err := inspect.Head(ctx, f.reconciler.Provider, c)
	if err != nil {
		return plan.JobStatus{}, err
	}
	past, err := head.Finished(ctx, wire.JobsQuery{Limit: wire.MaxJobs})
	if err != nil {
		return plan.JobStatus{}, err
	}
	known.AddFinished(past)
	return known.Pick(c.Name, id)
}
