package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

type jobSheet struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	render.JobDetail
}

// oneJob matches an argument that is one job's ID, and nothing else.
var oneJob = regexp.MustCompile(`^(?:` + jobItem.String() + `)$`)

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
				return fmt.Errorf("%q is not a job's ID, such as 4112, 4112_7 or NAMESPACE/POD; muster jobs %s lists them", args[1], args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			f, err := repo.reach(cmd, args[:1])
			if err != nil {
				return err
			}
			c, err := f.cluster(ctx, args[:1])
			if err != nil {
				return err
			}
			job, err := f.findJob(ctx, c, args[1])
			if err != nil {
				return explainSilence(c.Name, err)
			}
			sheet := jobSheet{plan.Version, c.Name, timeJob(job, time.Now())}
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
	head, err := f.askPrometheus(ctx, c)
	if err != nil {
		return err
	}
	table, err := head.Table(ctx, wire.SeriesQuery{Job: s.Job.ID, By: wire.ByGPU, Measures: render.PartMeasures(), Points: chartPoints})
	if err == nil {
		expectDevices(&table, s.Job, "")
		s.Job, s.Metrics = withDevices(s.Job, table), &table
	}
	return err
}

// withDevices takes from a job's readings what the scheduler has forgotten of its GPUs.
func withDevices(job plan.JobStatus, table query.Table) plan.JobStatus {
	if len(job.Devices) > 0 || table.Cut {
		return job
	}
	read := 0
	job.Devices = map[string][]int{}
	for _, row := range table.Rows {
		if row.GPU != nil {
			job.Devices[row.Node], read = append(job.Devices[row.Node], *row.GPU), read+1
		}
	}
	job.GPUs = cmp.Or(job.GPUs, read)
	return job
}

// timeJob works out how long a job has queued and run.
func timeJob(job plan.JobStatus, now time.Time) render.JobDetail {
	// The head's clock may be ahead of this one.
	between := func(from, to time.Time) *int64 {
		if from.IsZero() || to.IsZero() {
			return nil
		}
		return new(max(int64(to.Sub(from)/time.Second), 0))
	}
	if job.ExitCode != nil {
		now = job.End
	}
	// A job that was cancelled in the queue has a start, and no nodes.
	if len(job.Nodes) == 0 {
		return render.JobDetail{Job: job, QueueSeconds: between(job.Submitted, now)}
	}
	return render.JobDetail{Job: job, QueueSeconds: between(job.Submitted, job.Started), RunSeconds: between(job.Started, now)}
}

// findJob looks in the head's report, and then among the finished jobs.
func (f *fleet) findJob(ctx context.Context, c plan.ClusterStatus, id string) (plan.JobStatus, error) {
	var known jobListing
	if err := known.addQueue(c, ""); err != nil {
		return plan.JobStatus{}, err
	}
	if i := slices.IndexFunc(known.Jobs, func(job plan.JobStatus) bool { return holdsJob(job.ID, id) }); i >= 0 {
		return known.Jobs[i], nil
	}
	head, err := f.askHead(ctx, c)
	if err != nil {
		return plan.JobStatus{}, err
	}
	past, err := head.Finished(ctx, wire.JobsQuery{Limit: wire.MaxJobs})
	if err != nil {
		return plan.JobStatus{}, err
	}
	known.addFinished(past)
	return known.pick(c.Name, id)
}

func (l *jobListing) pick(cluster, id string) (plan.JobStatus, error) {
	var parts []plan.JobStatus
	for _, job := range l.Jobs {
		if holdsJob(job.ID, id) {
			return job, nil
		} else if strings.HasPrefix(job.ID, id+"_") || strings.HasPrefix(job.ID, id+"+") {
			parts = append(parts, job)
		}
	}
	switch {
	case len(parts) == 1:
		return parts[0], nil
	case len(parts) > 1:
		return plan.JobStatus{}, fmt.Errorf("job %s has several parts; name one, such as %s", id, parts[0].ID)
	case l.More:
		return plan.JobStatus{}, fmt.Errorf("job %s is not in the queue of cluster %s, nor among the latest to have finished; sacct on its login node may know it", id, cluster)
	}
	return plan.JobStatus{}, fmt.Errorf("cluster %s has no record of a job %s; see muster jobs %[1]s --all", cluster, id)
}

// holdsJob reports whether an entry of the queue is a job, or stands for the
// tasks of an array that wait, as 7_[1,4-10:2%3] does, with that one among them.
func holdsJob(entry, id string) bool {
	array, tasks, several := strings.Cut(entry, "_[")
	digits, ofArray := strings.CutPrefix(id, array+"_")
	task, err := strconv.Atoi(digits)
	if !several || !ofArray || err != nil {
		return entry == id
	}
	tasks, _, _ = strings.Cut(strings.TrimSuffix(tasks, "]"), "%")
	for span := range strings.SplitSeq(tasks, ",") {
		first, last, step := 0, 0, 1
		if read, _ := fmt.Sscanf(span, "%d-%d:%d", &first, &last, &step); read == 0 {
			continue
		}
		if task >= first && task <= max(first, last) && (task-first)%max(step, 1) == 0 {
			return true
		}
	}
	return false
}
