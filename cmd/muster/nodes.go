package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/inspect"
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

	reservations []plan.Reservation
}

type nodeListing struct {
	listing
	Nodes []plan.NodeStatus `json:"nodes"`
	// Reservations holds those of the cluster that have maintenance announced.
	Reservations []plan.Reservation `json:"reservations,omitempty"`
}

type partitionListing struct {
	listing
	Partitions []plan.PartitionStatus `json:"partitions"`
}

func nodesCommand(repo *repoFlags) *cobra.Command {
	var filter string
	cmd := &cobra.Command{
		Use:   "nodes [CLUSTER]",
		Short: "List a cluster's machines, and their health",
		Long: `List a cluster's machines as the cloud has them, with what the head says of each:
its state, jobs and health, its last Xid, the remedy that it is getting, upcoming
maintenance, and why it is closed or not ready. While the head is silent that side is
shown as unknown, and a filter exits with 1. It writes nothing.

The filter "failed" keeps the machines that are faulty, dead or not ready; "xid" those
that have logged one since they booted, harmless or not; and "healthy" the workers
that are ready and known to have no fault.`,
		Example: `  muster nodes atlas
  muster nodes atlas --filter failed
  muster nodes atlas --filter xid --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if inspect.NodeFilter(filter) == nil {
				return fmt.Errorf("--filter %q: choose one of all, failed, xid and healthy", filter)
			}
			return atMostOneCluster(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			c, about, err := repo.list(cmd, args)
			if err != nil {
				return err
			} else if about.Unknown != "" && filter != "all" {
				return fmt.Errorf("which nodes of cluster %s pass --filter %s is unknown: %s; without it, they are all listed", c.Name, filter, about.Unknown)
			}
			all := c.Nodes
			c.Nodes = slices.DeleteFunc(slices.Clone(all), func(n plan.NodeStatus) bool { return !inspect.NodeFilter(filter)(n) })
			list := nodeListing{about, listed(c.Nodes), render.Maintained(c.Name, about.reservations)}
			return show(repo, cmd.OutOrStdout(), list, func(p render.Printer, list nodeListing) {
				if len(c.Nodes) > 0 || len(all) == 0 {
					p.Nodes(c, list.Reservations, about.Unknown)
				}
				if len(c.Nodes) < len(all) {
					p.Filtered(filter, c.Nodes, all)
				}
			})
		},
	}
	cmd.Flags().StringVar(&filter, "filter", "all", "list only this `SORT` of machine: all, failed, xid or healthy")
	return cmd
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
	c, survey, err := src.survey(cmd.Context(), args)
	about := listing{Version: plan.Version, Cluster: c.Name, Phase: c.Phase, Unknown: inspect.Silence(c), reservations: survey.Reservations}
	return c, about, err
}
