package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

// endFlags are those of terminate and delete, which ask, edit and then apply.
type endFlags struct {
	editFlags
	deletes      bool
	yes, noApply bool
	timeout      time.Duration
	// looped is set by observe when a loop is to apply the edit.
	looped bool
	// commitments is set by observe to the cluster's that are still billed.
	commitments []plan.Purchase
}

// observe is that of any edit, and notes whether a loop owns the cluster. One that
// is paused or suspended leaves it to a manual apply.
func (f *endFlags) observe(cmd *cobra.Command, cluster string) (*fleet, plan.ClusterStatus, error) {
	src, err := f.reach(cmd, nil)
	if err != nil {
		return nil, plan.ClusterStatus{}, err
	}
	status, survey, err := src.survey(cmd.Context(), []string{cluster})
	f.looped = survey.Looped[cluster]
	f.commitments = slices.DeleteFunc(survey.Commitments, func(c plan.Purchase) bool { return c.Cluster != cluster })
	return src, status, err
}

// An ending is what terminate or delete did.
type ending struct {
	edit.Result
	// Plan is the apply's last, if there was an apply.
	Plan *plan.Plan `json:"plan,omitempty"`
	// Volumes are those of the cluster, which stay.
	Volumes []plan.VolumeStatus `json:"volumes"`
	// Commitments are those that were bought for it, and go on being billed.
	Commitments []plan.Purchase `json:"commitments,omitempty"`
}

func (f *endFlags) register(cmd *cobra.Command) {
	f.editFlags.register(cmd)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&f.noApply, "no-apply", false, "only edit the config")
	cmd.Flags().DurationVar(&f.timeout, "timeout", defaultTimeout, "wait this `DURATION` at most for the cluster")
}

// end carries out a request that ends a cluster. warn says what is at stake, and
// returns the question, or "" if there is nothing to ask.
func (f *endFlags) end(cmd *cobra.Command, src *fleet, status plan.ClusterStatus, req edit.Request, warn func(render.Printer) string) error {
	if f.timeout <= 0 {
		return errors.New("--timeout must be above zero, such as 20m")
	}
	p := f.ticker(cmd).Printer
	done := ending{Volumes: src.priced(status.Volumes...), Commitments: f.commitments}
	req.Confirm = func(edit.Result) error {
		question := warn(p)
		if question == "" {
			return nil
		}
		if len(done.Volumes) > 0 {
			tell(p, "These volumes stay, and are still billed:")
			p.Volumes(done.Volumes)
		}
		if !f.yes {
			if err := ask(cmd, question, status.Name); err != nil {
				return err
			}
		}
		tell(p, "")
		return nil
	}
	var err error
	if done.Result, err = f.carryOut(cmd, req); err != nil {
		return err
	}
	printEdit(p, done.Result)
	var outcome error
	switch {
	case done.Refused():
		f.printNext(p, done.Result)
		outcome = exitRefused
	case f.pr:
		f.printNext(p, done.Result)
	case f.looped:
		tell(p, "Nothing was applied, since the cluster is %s.", status.Loop)
		tell(p, "Next: commit and push the change, and the loop carries it out.")
	case f.noApply:
		tell(p, "Next: commit the change, and carry it out with muster apply.")
	default:
		if outcome, err = f.finish(cmd, p, &done); err != nil {
			return fmt.Errorf("the config has been edited, but not applied: %w", err)
		}
	}
	return cmp.Or(show(f.repoFlags, cmd.OutOrStdout(), done, func(render.Printer, ending) {}), outcome)
}

// finish applies the edited config to the one cluster, and lists what is kept. Its
// outcome is the exit status that the apply calls for.
func (f *endFlags) finish(cmd *cobra.Command, p render.Printer, done *ending) (outcome, err error) {
	src, err := f.open(cmd, nil)
	if err != nil {
		return nil, err
	}
	src.sandbox = "" // It has been announced.
	target := src.Target([]string{done.Cluster})
	if f.deletes {
		whole := target
		whole.Only = nil
		left, err := src.reconciler.Status(cmd.Context(), whole)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(left.Clusters, func(c plan.ClusterStatus) bool { return c.Name == done.Cluster }) {
			tell(p, "It has no mailbox or records, so there is nothing to apply.")
			done.close(p)
			return nil, nil
		}
	}
	last, err := f.apply(cmd, src, target, true, f.timeout)
	if err != nil {
		return nil, err
	}
	done.Plan = &last
	if outcome = verdict(last, true); outcome != nil {
		tell(p, "The config has been edited, and the rest is not done. To carry on: muster apply %s", done.Cluster)
		return outcome, nil
	}
	done.close(p)
	return nil, nil
}

// close says what is left to the user once the cluster has ended.
func (e *ending) close(p render.Printer) {
	if len(e.Files) > 0 {
		tell(p, "Next: commit the change, so that the repo says what has been done.")
	}
	for i := range e.Volumes {
		v := &e.Volumes[i]
		v.Kept, v.UsedBy = true, slices.DeleteFunc(v.UsedBy, func(name string) bool { return name == e.Cluster })
	}
	if len(e.Volumes) > 0 {
		tell(p, "These volumes are kept, and billed until you delete them with muster volumes:")
		p.Volumes(e.Volumes)
	}
	for _, c := range e.Commitments {
		tell(p, "Commitment %s, for %d %s, cannot be cancelled, and goes on being billed until %s.", c.Name, c.Machines, c.MachineType, c.Ends.Format(time.DateOnly))
	}
}
