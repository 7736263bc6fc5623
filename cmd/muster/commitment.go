package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func commitmentCommand(repo *repoFlags) *cobra.Command {
	return family("commitment", "Commit to a pool's machines for a lower price", commitmentAddCommand(repo), commitmentBuyCommand(repo))
}

func clusterAndPool(cmd *cobra.Command, args []string) error {
	if len(args) != 2 {
		return fmt.Errorf("name a cluster and a pool, as in: %s", strings.TrimSpace(strings.Split(cmd.Example, "\n")[0]))
	}
	return nil
}

func commitmentAddCommand(repo *repoFlags) *cobra.Command {
	flags := &editFlags{repoFlags: repo}
	var term string
	var machines uint16
	cmd := &cobra.Command{
		Use:   "add CLUSTER POOL --term 1y|3y",
		Short: "Describe a commitment in the config, and buy nothing",
		Long: `Give a pool a commitment in the CUE, keeping comments and formatting. Each plan
then shows its saving and its whole obligation. Neither apply nor the loop buys
it: a person does, with muster commitment buy.`,
		Example: `  muster commitment add atlas train --term 3y
  muster commitment add atlas train --term 1y --machines 8 --pr`,
		Args: clusterAndPool,
		RunE: func(cmd *cobra.Command, args []string) error {
			if term != "1y" && term != "3y" {
				return errors.New("give the term as --term 1y or --term 3y")
			}
			if machines == 0 && cmd.Flags().Changed("machines") {
				return errors.New("--machines must be 1 or more")
			}
			return flags.edit(cmd, edit.Commit(args[0], args[1], term, int(machines)))
		},
	}
	cmd.Flags().StringVar(&term, "term", "", "the `TERM`: 1y or 3y")
	cmd.Flags().Uint16Var(&machines, "machines", 0, "commit to `N` machines (default: the pool's size)")
	flags.register(cmd)
	return cmd
}

type purchaseResult struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	plan.Quote
}

func commitmentBuyCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "buy CLUSTER POOL",
		Short: "Buy a pool's commitment, which cannot be cancelled",
		Long: `Buy the commitment that the config describes for a pool, with its reservation. It
is billed for the whole term, used or not, so you must type its total, and no flag
answers for you. No machine restarts. Running it again buys nothing more.`,
		Example: "  muster commitment buy atlas train",
		Args:    clusterAndPool,
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := repo.reach(cmd, args[:1])
			if err != nil {
				return err
			}
			asked := false
			quote, err := f.reconciler.BuyCommitment(cmd.Context(), f.Target(nil), args[0], args[1], func(q plan.Quote) error {
				asked = true
				describeQuote(printer(cmd.ErrOrStderr()), f.described(args[0]), q)
				return askTotal(cmd, *q.Total)
			})
			if err != nil {
				return err
			}
			return show(repo, cmd.OutOrStdout(), purchaseResult{plan.Version, args[0], quote}, func(p render.Printer, r purchaseResult) {
				state := "was bought before, and nothing more was"
				if asked {
					state = "is bought"
				}
				tell(p, "Commitment %s %s. It holds reservation %s, and ends on %s.", r.Purchase.Name, state, r.Purchase.Reservation, r.Purchase.Ends.Format(time.DateOnly))
			})
		},
	}
}

func describeQuote(p render.Printer, c *schema.Cluster, q plan.Quote) {
	tell(p, "This commits project %s to %d %s in %s for %s. It cannot be cancelled.", c.GCP.Project, q.Machines, q.MachineType, c.GCP.Region(), q.Term)
	if name := c.Pools[q.Pool].Capacity.Reservation; name != "" {
		tell(p, "Reservation %s is attached to it.", name)
	} else {
		tell(p, "A reservation for them is made in %s.", c.GCP.Zone)
	}
	if q.Saving != nil {
		tell(p, "Saving, if they run throughout: %s", wholeDollars(*q.Saving))
	}
	tell(p, "Total, whether they run or not: %s", wholeDollars(*q.Total))
	tell(p, "That is at muster's prices, or those of fleet.prices. Google bills its own, so compare them first.")
}

// wholeDollars rounds up, as the plan's finding does.
func wholeDollars(amount float64) string {
	text := render.Dollars(math.Ceil(math.Abs(amount)), 0)
	if amount < 0 {
		return "-" + text
	}
	return text
}

// askTotal takes the total as it was shown, or to the cent as the JSON has it.
func askTotal(cmd *cobra.Command, total float64) error {
	answer, err := prompt(cmd, "Type the total to buy it: ", "nothing was bought; run this in a terminal")
	if err != nil {
		return err
	}
	typed, err := strconv.ParseFloat(strings.NewReplacer("$", "", ",", "").Replace(answer), 64)
	if err != nil || typed != total && typed != math.Ceil(total) {
		return errors.New("that is not the total, so nothing was bought")
	}
	return nil
}

// printCommitments tells whoever ends a cluster what that does not end.
func printCommitments(p render.Printer, c *schema.Cluster) {
	if c == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		if entry := c.Pools[name].Commitment; entry != nil {
			tell(p, "If pool %s's commitment for %d machines was bought, it goes on being billed to the end of its %s term.", name, entry.Machines, entry.Term)
		}
	}
}
