package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/render"
)

func pauseCommand(repo *repoFlags) *cobra.Command {
	var length time.Duration
	var reason string
	cmd := &cobra.Command{
		Use:   "pause CLUSTER --for DURATION",
		Short: "Hold the loop off a cluster, in an emergency",
		Long: `Hold the scheduled loop off a cluster for a while, and let a manual apply
through. It needs the cloud and your checkout, but not the forge. When the pause
ends the loop applies its branch again, so merge what you changed before then.`,
		Example: `  muster pause atlas --for 2h --reason 'Forge is down, removing a leaked key'`,
		Args:    oneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			if length < time.Second {
				return errors.New("say how long to pause, such as --for 2h")
			}
			return repo.pause(cmd, args[0], time.Now().Add(length), reason)
		},
	}
	cmd.Flags().DurationVar(&length, "for", 0, "pause for this `DURATION`")
	cmd.Flags().StringVar(&reason, "reason", "", "a line of `TEXT` that says why, for the journal and for others")
	return cmd
}

func resumeCommand(repo *repoFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "resume CLUSTER",
		Short:   "End a pause early",
		Example: `  muster resume atlas`,
		Args:    oneCluster,
		RunE: func(cmd *cobra.Command, args []string) error {
			return repo.pause(cmd, args[0], time.Time{}, "")
		},
	}
}

type pauseResult struct {
	Version int       `json:"version"`
	Cluster string    `json:"cluster"`
	Until   time.Time `json:"pausedUntil,omitzero"`
}

func (f *repoFlags) pause(cmd *cobra.Command, cluster string, until time.Time, reason string) error {
	fleet, err := f.open(cmd, []string{cluster})
	if err != nil {
		return err
	}
	if err := fleet.reconciler.Pause(cmd.Context(), fleet.Target(nil), cluster, until, reason); err != nil {
		return err
	}
	return show(f, cmd.OutOrStdout(), pauseResult{1, cluster, until.UTC().Truncate(time.Second)}, func(p render.Printer, r pauseResult) {
		if until.IsZero() {
			fmt.Fprintf(p.Out, "The loop will take %s up again at its next pass.\n", cluster)
		} else {
			fmt.Fprintf(p.Out, "The loop leaves %s alone until %s, and muster apply is allowed. muster resume %[1]s ends this early.\n", cluster, r.Until.Format(time.RFC3339))
		}
	})
}
