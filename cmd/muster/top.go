package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/query"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// chartPoints is how many steps a terminal's charts are cut into.
const chartPoints = 60

type topListing struct {
	Version int         `json:"version"`
	Cluster string      `json:"cluster"`
	Node    string      `json:"node,omitempty"`
	Job     string      `json:"job,omitempty"`
	Window  wire.Window `json:"window,omitempty"`
	// Whole has one row. Parts has one for each node of a cluster, or for each
	// node and GPU of a node or a job.
	Whole query.Table `json:"whole"`
	Parts query.Table `json:"parts"`
}

func topCommand(repo *repoFlags) *cobra.Command {
	var (
		top    topListing
		chosen render.Selection
	)
	cmd := &cobra.Command{
		Use:   "top [CLUSTER]",
		Short: "Show how hard the GPUs of a cluster, node or job work",
		Long: `Show the latest, mean and peak of each measure over a window, and then a line for
each node or, with --node or --job, for each GPU. What has no reading is shown as
unknown. A job's window ends when the job did, and by default is its whole run.

The head asks its Prometheus and leaves the answer in the cluster's mailbox, so this
needs write access to the mailbox, and no route into the cluster.`,
		Example: `  muster top atlas
  muster top atlas --window 1d --sort hot --limit 5
  muster top atlas --node train-003 --window 1h
  muster top atlas --job 4112 --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if top.Job != "" && !cmd.Flags().Changed("window") {
				top.Window = ""
			}
			switch {
			case !slices.Contains([]render.Order{"", render.ByName, render.ByIdlest, render.ByBusiest, render.ByHottest}, chosen.Order):
				return fmt.Errorf("--sort %q: choose one of name, idle, busy and hot", chosen.Order)
			case chosen.Limit < 0:
				return fmt.Errorf("--limit %d: give a number of lines, or 0 for all", chosen.Limit)
			case top.Job != "" && !oneJob.MatchString(top.Job):
				return fmt.Errorf("--job %q: give one job's ID, such as 4112, 4112_7 or NAMESPACE/POD", top.Job)
			}
			return errors.Join(atMostOneCluster(cmd, args), refuseEmpty(cmd, "node"), refuseEmpty(cmd, "job"), top.query(wire.ByWhole).Check())
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			f, c, err := repo.look(cmd, args)
			if err != nil {
				return err
			}
			if err := top.read(cmd.Context(), f, c); err != nil {
				return explainSilence(c.Name, err)
			}
			chosen.Window = top.Window
			return show(repo, cmd.OutOrStdout(), top, func(p render.Printer, top topListing) { p.Top(top.subject(), top.Whole, top.Parts, chosen) })
		},
	}
	cmd.Flags().StringVar(&top.Node, "node", "", "show the GPUs of this `NODE`")
	cmd.Flags().StringVar(&top.Job, "job", "", "show the GPUs of the job with this `ID`")
	cmd.Flags().StringVarP((*string)(&top.Window), "window", "w", "15m", "how far back to look: a `WINDOW` of 5m, 15m, 1h, 6h, 1d or 7d")
	cmd.Flags().StringVar((*string)(&chosen.Order), "sort", "", "the `ORDER` of the lines: name, idle, busy or hot (default: name, or idle if some are left out)")
	cmd.Flags().IntVar(&chosen.Limit, "limit", 20, "show at most `N` nodes or GPUs, or 0 for all; --json has all")
	return cmd
}

func (t *topListing) query(by wire.Split) wire.SeriesQuery {
	q := wire.SeriesQuery{Node: t.Node, Job: t.Job, Window: t.Window, By: by, Points: chartPoints}
	if by == wire.ByNode {
		// Every measure of a thousand nodes would leave room for few steps.
		q.Measures = render.PartMeasures()
	}
	return q
}

func (t *topListing) subject() string {
	switch {
	case t.Job != "" && t.Node != "":
		return "Job " + t.Job + " on " + t.Node
	case t.Job != "":
		return "Job " + t.Job
	case t.Node != "":
		return "Node " + t.Node
	}
	return "Cluster " + t.Cluster
}

func (t *topListing) read(ctx context.Context, f *fleet, c plan.ClusterStatus) error {
	head, err := inspect.Prometheus(ctx, f.reconciler.Provider, c)
	if err != nil {
		return err
	}
	t.Version, t.Cluster = plan.Version, c.Name
	by := wire.ByNode
	if t.Node != "" {
		if t.Node, err = nodeName(c, t.Node); err != nil {
			return err
		}
	}
	if t.Node != "" || t.Job != "" {
		by = wire.ByGPU
	}
	var job plan.JobStatus
	if t.Job != "" {
		if job, err = f.findJob(ctx, c, t.Job); err != nil {
			return err
		} else if len(job.Nodes) == 0 {
			return fmt.Errorf("job %s has not run, so nothing of it was measured; see muster job show %s %[1]s", t.Job, c.Name)
		}
		t.Job = job.ID
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { t.Whole, err = head.Table(ctx, t.query(wire.ByWhole)); return err })
	group.Go(func() (err error) { t.Parts, err = head.Table(ctx, t.query(by)); return err })
	if err := group.Wait(); err != nil {
		return err
	}
	t.expect(c, job)
	return nil
}

// expect gives a row to each node or GPU that should have been read, so that one
// that was not shows as unknown and is not merely missing.
func (t *topListing) expect(c plan.ClusterStatus, job plan.JobStatus) {
	if t.Job != "" {
		inspect.ExpectDevices(&t.Parts, job, t.Node)
		return
	}
	for _, node := range c.Nodes {
		switch {
		case node.Name == t.Node:
			for index := range node.GPUs {
				t.Parts.Row(node.Name, &index)
			}
		case t.Node == "" && node.Pool != "" && !t.Parts.Cut:
			gauges := t.Parts.Row(node.Name, nil).Gauges
			if _, read := gauges[wire.GPUUtilization]; !read && c.Spec.MachineTypes[node.MachineType].GPUs+node.GPUs > 0 {
				gauges[wire.GPUUtilization] = query.Gauge{Values: []*float64{}}
			}
		}
	}
}
