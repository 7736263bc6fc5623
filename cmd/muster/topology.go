package main

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

func topologyCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "topology [CLUSTER...]",
		Short: "Show which blocks the workers are in",
		Long: `Group each pool's machines by the block and sub-block that the cloud reports for
them. Those of one sub-block are closest; for A4X it is an NVLink domain.`,
		Example: `  muster topology
  muster topology atlas --json`,
		RunE: func(cmd *cobra.Command, clusters []string) error {
			f, err := repo.reach(cmd, clusters)
			if err != nil {
				return err
			}
			status, err := f.reconciler.Status(cmd.Context(), f.Target(clusters))
			if err != nil {
				return err
			}
			topology := render.Topology{Version: plan.Version, Groups: listed(neighbors(status)), Errors: unread(status)}
			if err := show(repo, cmd.OutOrStdout(), topology, render.Printer.Topology); err != nil || len(topology.Errors) == 0 {
				return err
			}
			return exitError
		},
	}
}

func neighbors(status plan.Status) (groups []render.Neighbors) {
	key := func(g render.Neighbors) []string {
		return []string{g.Cluster, g.Pool, g.PhysicalCluster, g.Block, g.SubBlock}
	}
	for _, c := range status.Clusters {
		for _, node := range c.Nodes {
			if node.Pool == "" {
				continue
			}
			var levels [3]string
			copy(levels[:], node.Topology)
			group := render.Neighbors{Cluster: c.Name, Pool: node.Pool, PhysicalCluster: levels[0], Block: levels[1], SubBlock: levels[2]}
			i, found := slices.BinarySearchFunc(groups, key(group), func(g render.Neighbors, k []string) int { return slices.Compare(key(g), k) })
			if !found {
				groups = slices.Insert(groups, i, group)
			}
			if groups[i].Machines = append(groups[i].Machines, node.Name); node.Ready {
				groups[i].Ready++
			}
		}
	}
	// The cloud's names are hashes, so each place is ordered by its first machine.
	first := map[string]int{}
	level := func(g render.Neighbors, depth int) string { return strings.Join(key(g)[:depth], "/") }
	for _, g := range groups {
		number, _ := strconv.Atoi(g.Machines[0][strings.LastIndex(g.Machines[0], "-")+1:])
		for depth := 3; depth <= 5; depth++ {
			first[level(g, depth)] = min(cmp.Or(first[level(g, depth)], number), number)
		}
	}
	slices.SortStableFunc(groups, func(a, b render.Neighbors) int {
		by := func(depth int) int { return first[level(a, depth)] - first[level(b, depth)] }
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Pool, b.Pool), by(3), by(4), by(5))
	})
	return groups
}
