package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

type jobListing struct {
	Version int              `json:"version"`
	Cluster string           `json:"cluster"`
	Jobs    []plan.JobStatus `json:"jobs"`
	// More is set when older finished jobs may have been left out.
	More bool `json:"more,omitempty"`
}

func jobsCommand(repo *repoFlags) *cobra.Command {
	var (
		q             wire.JobsQuery
		all, finished bool
	)
	cmd := &cobra.Command{
		Use:   "jobs [CLUSTER]",
		Short: "List a cluster's jobs",
		Long: `List the jobs that are waiting or running, from the head's report. Finished jobs,
the last to finish first, are asked of the head, with or without accounting; that
needs write access to the cluster's mailbox. While the head is silent the jobs are
unknown, and it exits with 1.`,
		Example: `  muster jobs atlas
  muster jobs atlas --finished --user ada
  muster jobs atlas --all --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case all && finished:
				return errors.New("pass --all or --finished, not both")
			case q.Limit < 1 || q.Limit > wire.MaxJobs:
				return fmt.Errorf("--limit %d: give a number of jobs from 1 to %d", q.Limit, wire.MaxJobs)
			}
			return errors.Join(atMostOneCluster(cmd, args), refuseEmpty(cmd, "user"))
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			f, err := repo.reach(cmd, args)
			if err != nil {
				return err
			}
			c, err := f.cluster(ctx, args)
			if err != nil {
				return err
			}
			list := jobListing{Version: plan.Version, Cluster: c.Name, Jobs: []plan.JobStatus{}}
			if !finished {
				if err := list.addQueue(c, q.User); err != nil {
					return err
				}
			}
			if all || finished {
				head, err := f.askHead(ctx, c)
				if err != nil {
					return err
				}
				past, err := head.Finished(ctx, q)
				if err != nil {
					return explainSilence(c.Name, err)
				}
				list.addFinished(past)
			}
			return show(repo, cmd.OutOrStdout(), list, func(p render.Printer, list jobListing) { p.Jobs(list.Jobs, list.More) })
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list finished jobs too")
	cmd.Flags().BoolVar(&finished, "finished", false, "list only finished jobs")
	cmd.Flags().StringVarP(&q.User, "user", "u", "", "list only the jobs of the user with this `NAME`")
	cmd.Flags().IntVar(&q.Limit, "limit", 100, "list at most `N` finished jobs")
	return cmd
}

func (l *jobListing) addQueue(c plan.ClusterStatus, user string) error {
	// Without machines there is no scheduler, which is known to hold nothing.
	if c.Jobs == nil && len(c.Nodes) > 0 {
		why := "the head has not reported"
		if len(c.Problems) > 0 {
			why = c.Problems[0]
		}
		return fmt.Errorf("the jobs of cluster %s are unknown: %s; see muster status %[1]s", c.Name, why)
	}
	for _, job := range c.Queue {
		if user == "" || job.User == user {
			job.Nodes = listed(job.Nodes)
			l.Jobs = append(l.Jobs, job)
		}
	}
	return nil
}

// addFinished lists each job once. The report is the older source, so it counts
// only for a job that has been requeued since it ended.
func (l *jobListing) addFinished(past wire.FinishedJobs) {
	l.More = past.More
	queued := map[string]plan.JobStatus{}
	for _, job := range l.Jobs {
		queued[job.ID] = job
	}
	var ended []plan.JobStatus
	over := map[string]bool{}
	for _, job := range past.Jobs {
		if again, ok := queued[job.ID]; ok && !again.Submitted.Before(job.End) && again.Submitted.After(job.Submitted) {
			continue
		}
		over[job.ID] = true
		ended = append(ended, plan.JobStatus{
			ID: job.ID, Name: job.Name, User: job.User, Account: job.Account, Partition: job.Partition, State: job.State,
			Nodes: listed(job.Nodes), NodeCount: job.NodeCount, GPUs: job.GPUs,
			Submitted: job.Submitted, Started: job.Started, End: job.End, ExitCode: job.ExitCode,
		})
	}
	l.Jobs = append(slices.DeleteFunc(l.Jobs, func(job plan.JobStatus) bool { return over[job.ID] }), ended...)
}
