package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/internal/inspect"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

type usageListing struct {
	Version int       `json:"version"`
	Cluster string    `json:"cluster"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	// CoveredSeconds and Cut are as in wire.Usage.
	CoveredSeconds int64 `json:"coveredSeconds"`
	Cut            bool  `json:"cut,omitempty"`
	cost.Attribution
}

func usageCommand(repo *repoFlags) *cobra.Command {
	var (
		q         wire.UsageQuery
		since, by string
	)
	cmd := &cobra.Command{
		Use:   "usage [CLUSTER]",
		Short: "Show GPU-hours, cost and idle GPUs by user and partition",
		Long: `Show how many GPU-hours the jobs of each user and partition have held, what that
cost, and how much of it stood idle. A GPU costs its share of its machine, at list
prices or the fleet's own; one with no price is shown as unknown. Time in which no
job held a GPU is billed too, and is not shown here.

It goes back as far as the head's Prometheus does, which is metrics.retention, and
needs write access to the cluster's mailbox.`,
		Example: `  muster usage atlas
  muster usage atlas --since 12h --by user
  muster usage atlas --since 14d --json`,
		Args: func(cmd *cobra.Command, args []string) (err error) {
			if !slices.Contains([]string{"", "user", "partition"}, by) {
				return fmt.Errorf("--by %q: choose user or partition, or leave it out for both", by)
			}
			if q.Seconds, err = periodSeconds(since); err != nil {
				return err
			}
			return errors.Join(atMostOneCluster(cmd, args), q.Check())
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			f, c, err := repo.look(cmd, args)
			if err != nil {
				return err
			}
			head, err := inspect.Prometheus(ctx, f.reconciler.Provider, c)
			if err != nil {
				return err
			}
			usage, err := head.Usage(ctx, q)
			if err != nil {
				return explainSilence(c.Name, err)
			}
			for i := range usage.Rows {
				switch by {
				case "user":
					usage.Rows[i].Partition = ""
				case "partition":
					usage.Rows[i].User = ""
				}
			}
			list := usageListing{plan.Version, c.Name, usage.Start, usage.End, usage.CoveredSeconds, usage.Cut, cost.Book{Own: f.Fleet().Prices}.Attribute(*c.Spec, usage.Rows)}
			return show(repo, cmd.OutOrStdout(), list, func(p render.Printer, list usageListing) { p.Usage(c.Name, usage, list.Attribution) })
		},
	}
	cmd.Flags().StringVar(&since, "since", "7d", "how far back to count: a `PERIOD` such as 90m, 12h or 30d")
	cmd.Flags().StringVar(&by, "by", "", "sum by one `FIELD`, user or partition (default: both)")
	return cmd
}

var periodForm = regexp.MustCompile(`^([1-9][0-9]{0,8})([mhd])$`)

func periodSeconds(text string) (int64, error) {
	parts := periodForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("--since %q: give a number of minutes, hours or days, such as 90m, 12h or 30d", text)
	}
	n, err := strconv.ParseInt(parts[1], 10, 64)
	return n * map[string]int64{"m": 60, "h": 3600, "d": 24 * 3600}[parts[2]], err
}
