package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

// A listing starts the JSON of a command that lists things of one cluster.
type listing struct {
	Version int        `json:"version"`
	Cluster string     `json:"cluster"`
	Phase   plan.Phase `json:"phase"`
	// Unknown says why what the scheduler holds is not known.
	Unknown string `json:"unknown,omitempty"`
}

type nodeListing struct {
	listing
	Nodes []plan.NodeStatus `json:"nodes"`
}

type partitionListing struct {
	listing
	Partitions []plan.PartitionStatus `json:"partitions"`
}

func nodesCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "nodes [CLUSTER]",
		Short: "List a cluster's machines",
		Long: `List a cluster's machines as the cloud has them, with what the head says of each:
its state, its jobs, and why it is closed or not ready. While the head is silent
that side is shown as unknown. It writes nothing.`,
		Example: `  muster nodes atlas
  muster nodes atlas --json`,
		Args: atMostOneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, about, err := repo.list(cmd, args)
			if err != nil {
				return err
			}
			return show(repo, cmd.OutOrStdout(), nodeListing{about, listed(c.Nodes)}, func(p render.Printer, _ nodeListing) { p.Nodes(c, about.Unknown) })
		},
	}
}

func partitionsCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "partitions [CLUSTER]",
		Short: "List a cluster's partitions",
		Long: `List the scheduler's partitions, with their open nodes, GPUs and jobs. While the
head is silent they are unknown, and it exits with 1. It writes nothing.`,
		Example: `  muster partitions atlas
  muster partitions atlas --json`,
		Args: atMostOneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, about, err := repo.list(cmd, args)
			if err != nil {
				return err
			}
			for i := range c.Queues {
				c.Queues[i].Pools = listed(c.Queues[i].Pools)
			}
			err = show(repo, cmd.OutOrStdout(), partitionListing{about, listed(c.Queues)}, func(p render.Printer, _ partitionListing) { p.Partitions(c, about.Unknown) })
			if err == nil && about.Unknown != "" {
				return exitError
			}
			return err
		},
	}
}

func (f *repoFlags) list(cmd *cobra.Command, args []string) (plan.ClusterStatus, listing, error) {
	src, err := f.reach(cmd, args)
	if err != nil {
		return plan.ClusterStatus{}, listing{}, err
	}
	c, err := src.cluster(cmd.Context(), args)
	about := listing{Version: plan.Version, Cluster: c.Name, Phase: c.Phase}
	// Without machines there is no scheduler, which is known to hold nothing.
	if c.Jobs == nil && len(c.Nodes) > 0 {
		about.Unknown = cmp.Or(strings.Join(c.Problems, "; "), "the head has not reported")
	}
	return c, about, err
}

// cluster returns the status of the one cluster that is named or, if none is, of
// the only one there is. A cluster that cannot be read is an error.
func (f *fleet) cluster(ctx context.Context, named []string) (plan.ClusterStatus, error) {
	target := f.Target(named)
	// What policy makes of the config has no bearing on what exists.
	target.Review = func(context.Context, *plan.Plan, []plan.Quota) error { return nil }
	status, err := f.reconciler.Status(ctx, target)
	if err != nil {
		return plan.ClusterStatus{}, err
	}
	switch len(status.Clusters) {
	case 0:
		return plan.ClusterStatus{}, errors.New("the config has no clusters")
	case 1:
	default:
		var names []string
		for _, c := range status.Clusters {
			names = append(names, c.Name)
		}
		return plan.ClusterStatus{}, fmt.Errorf("name one of the clusters: %s", strings.Join(names, ", "))
	}
	c := status.Clusters[0]
	if c.Phase == plan.PhaseUnknown {
		return c, fmt.Errorf("the state of cluster %s is unknown: %s", c.Name, cmp.Or(c.Error, "its config cannot be read; run muster validate "+c.Name))
	}
	return c, nil
}

func atMostOneCluster(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return fmt.Errorf("name one cluster at most, as in: %s atlas", cmd.CommandPath())
	}
	return nil
}
