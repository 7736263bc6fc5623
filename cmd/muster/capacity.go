package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

func capacityCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "capacity",
		Short: "Show quota, reservations and when they end",
		Long: `Show the quotas that the clusters draw on, how full each reservation is and when it
ends, when Flex-start machines expire, and the commitments that are billed. Use
counts everyone's machines, and not only this fleet's. It writes nothing.`,
		Example: `  muster capacity
  muster capacity --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f, err := repo.reach(cmd, nil)
			if err != nil {
				return err
			}
			p, err := f.reconciler.Plan(cmd.Context(), f.Target(nil))
			if err != nil {
				return err
			}
			status, err := f.reconciler.Status(cmd.Context(), f.Target(nil))
			if err != nil {
				return err
			}
			outlook := render.Outlook{
				Version: plan.Version, Quotas: listed(p.Quotas), Reservations: listed(p.Reservations),
				Expiries: listed(expiries(status)), Commitments: p.Facts.Billed(), Errors: unread(status),
			}
			for _, c := range p.Clusters {
				if c.Error != "" {
					outlook.Errors[c.Name] = c.Error
				}
			}
			err = show(repo, cmd.OutOrStdout(), outlook, func(p render.Printer, o render.Outlook) { p.Outlook(o, time.Now()) })
			if err == nil && len(outlook.Errors) > 0 {
				return exitError
			}
			return err
		},
	}
}

// unread says, by cluster, why its part of an answer is missing.
func unread(status plan.Status) map[string]string {
	reasons := map[string]string{}
	for _, c := range status.Clusters {
		if c.Error != "" || c.Phase == plan.PhaseUnknown {
			reasons[c.Name] = cmp.Or(c.Error, "its state is unknown; see muster status")
		}
	}
	return reasons
}

func expiries(status plan.Status) (list []render.Expiry) {
	for _, c := range status.Clusters {
		for _, node := range c.Nodes {
			if node.Expires.IsZero() {
				continue
			}
			// The machines of one request start seconds apart.
			at := node.Expires.UTC().Truncate(time.Minute)
			i := slices.IndexFunc(list, func(e render.Expiry) bool { return e.Cluster == c.Name && e.Pool == node.Pool && e.At.Equal(at) })
			if i < 0 {
				i, list = len(list), append(list, render.Expiry{Cluster: c.Name, Pool: node.Pool, At: at})
			}
			list[i].Machines = append(list[i].Machines, node.Name)
		}
	}
	slices.SortStableFunc(list, func(a, b render.Expiry) int { return a.At.Compare(b.At) })
	return list
}
