package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

type volumeListing struct {
	Version int                 `json:"version"`
	Volumes []plan.VolumeStatus `json:"volumes"`
}

// A volumeResult says what was done to a volume.
type volumeResult struct {
	Version int    `json:"version"`
	Action  string `json:"action"`
	Name    string `json:"name"`
	// Before is absent when there was nothing to do.
	Before *plan.VolumeStatus `json:"before,omitempty"`
}

func volumesCommand(repo *repoFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "volumes [CLUSTER]",
		Aliases: []string{"volume"},
		Short:   "List volumes with their cost, or delete a kept one",
		Long: `List the fleet's volumes, or those that one cluster made or mounts, with what they
cost at list prices. A volume is kept, and billed, when its entry or its cluster is
gone. Deleting a kept one takes two steps: unprotect, and then delete.`,
		Example: `  muster volumes
  muster volumes atlas --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("name one cluster at most, or use unprotect NAME or delete NAME; see %s --help", cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := repo.reach(cmd, nil)
			if err != nil {
				return err
			}
			// A cluster may mount what another made, so all are read.
			target := f.Target(nil)
			volumes, err := f.reconciler.Volumes(cmd.Context(), target)
			if err != nil {
				return err
			}
			for _, name := range args {
				volumes = slices.DeleteFunc(volumes, func(v plan.VolumeStatus) bool { return v.Cluster != name && !slices.Contains(v.UsedBy, name) })
				if len(volumes) == 0 && f.described(name) == nil && !slices.Contains(target.Invalid, name) {
					return fmt.Errorf("there is no cluster %q, and no volume of one; muster volumes lists them all", name)
				}
			}
			return show(repo, cmd.OutOrStdout(), volumeListing{plan.Version, f.priced(volumes...)}, func(p render.Printer, l volumeListing) { p.Volumes(l.Volumes) })
		},
	}
	cmd.AddCommand(
		volumeStep{
			verb: "unprotect", act: (*reconcile.Reconciler).UnprotectVolume,
			short:    "Turn off a kept volume's protection",
			long:     "Turn off the protection of a kept volume, so that it can be deleted. Its files stay.",
			question: "Turn its protection off?",
			done:     "Volume %s is now unprotected. To destroy it: muster volumes delete %[1]s",
		}.command(repo),
		volumeStep{
			verb: "delete", act: (*reconcile.Reconciler).DeleteVolume, byName: true,
			short:    "Destroy a kept volume, and every file on it",
			long:     "Destroy a kept volume whose protection is off, and that no cluster mounts. This\ncannot be undone, so it asks for the volume's name.",
			question: "Destroy it, and every file on it? This cannot be undone.",
			done:     "Volume %s is deleted.",
		}.command(repo),
	)
	return cmd
}

// priced returns the volumes with the prices that are known.
func (f *fleet) priced(volumes ...plan.VolumeStatus) []plan.VolumeStatus {
	prices := cost.Book{Own: f.Fleet().Prices}
	for i, v := range volumes {
		if monthly, known := prices.Volume(v); known {
			volumes[i].Monthly = &monthly
		}
		volumes[i].UsedBy = listed(v.UsedBy)
	}
	return listed(volumes)
}

// A volumeStep is one of the two steps toward deleting a volume.
type volumeStep struct {
	verb, short, long, question, done string
	// byName is set if the answer must be the volume's name.
	byName bool
	act    func(*reconcile.Reconciler, context.Context, reconcile.Target, string, func(plan.VolumeStatus) error) error
}

func (s volumeStep) command(repo *repoFlags) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: s.verb + " NAME", Short: s.short, Long: s.long,
		Example: "  muster volumes " + s.verb + " atlas-home",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one volume, as in: muster volumes %s atlas-home", s.verb)
			}
			f, err := repo.reach(cmd, nil)
			if err != nil {
				return err
			}
			result := volumeResult{Version: plan.Version, Action: s.verb, Name: args[0]}
			err = s.act(f.reconciler, cmd.Context(), f.Target(nil), args[0], func(v plan.VolumeStatus) error {
				shown := f.priced(v)
				if result.Before = &shown[0]; yes {
					return nil
				}
				repo.ticker(cmd).Volumes(shown)
				if s.byName {
					return ask(cmd, s.question, v.Name)
				}
				return ask(cmd, s.question, "yes")
			})
			if err != nil {
				return err
			}
			return show(repo, cmd.OutOrStdout(), result, func(p render.Printer, r volumeResult) { tell(p, s.done, r.Name) })
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}
