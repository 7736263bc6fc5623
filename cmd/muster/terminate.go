package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

func terminateCommand(repo *repoFlags) *cobra.Command {
	flags := &endFlags{editFlags: editFlags{repoFlags: repo}}
	var force bool
	cmd := &cobra.Command{
		Use:   "terminate CLUSTER",
		Short: "Release a cluster's machines for good, and keep its volumes",
		Long: `Set a cluster's state to "terminated" in the CUE, and apply that. It cannot be
undone. Running jobs are waited for unless --force is given, and pending ones never
start. Everything billed is released, except the volumes and their network. The
config and the records stay, so the cluster can still be cloned.

With --pr or --no-apply, or when a loop owns the cluster, only the edit is made.`,
		Example: `  muster terminate lab
  muster terminate lab --force --yes
  muster terminate atlas --pr`,
		Args: oneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			src, status, err := flags.observe(cmd, args[0])
			if err != nil {
				return err
			}
			return flags.end(cmd, src, status, edit.Terminate(status.Name, force), func(p render.Printer) (question string) {
				if status.Phase == plan.PhaseTerminated {
					return ""
				}
				fate := "machines go back to the cloud"
				if status.Spec != nil && status.Spec.Hosts != nil {
					fate = "hosts are cleaned and left running"
				}
				tell(p, "Terminating %s cannot be undone: its %s, and it never runs again.", status.Name, fate)
				c := src.described(status.Name)
				printCommitments(p, c)
				printDoomedJobs(p, status, force || c != nil && c.ForceTerminate)
				return "Terminate it?"
			})
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "end the running jobs, and do not wait for them")
	flags.register(cmd)
	return cmd
}

func printDoomedJobs(p render.Printer, status plan.ClusterStatus, force bool) {
	const shown = 20
	if status.Jobs == nil {
		if len(status.Nodes) > 0 {
			tell(p, "Its jobs are unknown, since the head does not report them.")
		}
		return
	}
	var running, pending []plan.JobStatus
	for _, job := range status.Queue {
		if job.State == "pending" {
			pending = append(pending, job)
		} else {
			running = append(running, job)
		}
	}
	list := func(heading string, jobs []plan.JobStatus) {
		if len(jobs) > 0 {
			tell(p, "%s", heading)
		}
		for _, job := range jobs[:min(len(jobs), shown)] {
			line := []string{job.ID, cmp.Or(job.Name, "-"), "of", job.User}
			if !job.End.IsZero() {
				line = append(line, "(until", job.End.UTC().Format("2006-01-02 15:04 MST"), "at the latest)")
			}
			tell(p, "  %s", strings.Join(line, " "))
		}
		if len(jobs) > shown {
			tell(p, "  and %d more; muster jobs %s lists them", len(jobs)-shown, status.Name)
		}
	}
	if force {
		list("These running jobs are ended:", running)
	} else {
		list("These running jobs are waited for (--force ends them):", running)
	}
	list("These pending jobs never start:", pending)
	if status.Jobs.Running+status.Jobs.Pending == 0 {
		tell(p, "It has no running or pending jobs.")
	}
}
