package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

type jobListing struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	inspect.JobList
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
			f, c, err := repo.look(cmd, args)
			if err != nil {
				return err
			}
			list := jobListing{Version: plan.Version, Cluster: c.Name, JobList: inspect.JobList{Jobs: []plan.JobStatus{}}}
			if !finished {
				if err := list.AddQueue(c, q.User); err != nil {
					return err
				}
			}
			if all || finished {
				head, err := inspect.Head(ctx, f.reconciler.Provider, c)
				if err != nil {
					return err
				}
				past, err := head.Finished(ctx, q)
				if err != nil {
					return explainSilence(c.Name, err)
				}
				list.AddFinished(past)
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
