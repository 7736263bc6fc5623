// Package reconcile moves clusters toward what a commit describes.
//
// A pass observes, plans, checks policy, starts the steps that are safe now,
// and returns. Nothing is carried from one pass to the next but leases, so a
// process that is killed loses nothing that another cannot read back.
package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Reconciler plans and applies one fleet's changes.
type Reconciler struct {
	Provider providers.Provider
	// Store holds the fleet's records and journal.
	Store objects.Store
	// Agents maps an architecture to the file of the agent that machines should
	// run. Clusters keep the agent they have for one that is left out.
	Agents map[string]string
	// Actor names whoever is acting, in the journal and the lease.
	Actor string
}

// A Target is what a commit asks for.
type Target struct {
	// Fleet holds the clusters that are described without mistakes, and Invalid
	// names the others.
	Fleet   schema.Fleet
	Invalid []string
	// Only limits the work to these clusters, unless it is empty.
	Only []string
	// Places are searched for the fleet's resources, beside those that its
	// clusters and its store name.
	Places []schema.GCP

	// Base, in a preview, is the fleet before the merge. The changes that it
	// needs as well are marked as existing.
	Base *schema.Fleet

	Commit, Author string
	// Edited is set for a working tree that differs from Commit.
	Edited bool
	// Precedes reports whether Commit is an ancestor of another. If it is nil,
	// an old commit is applied like any other.
	Precedes func(commit string) (bool, error)
	// Unfetched, if set, reports whether a commit of that time is one that comes
	// after Commit and that Precedes cannot know of. Committed is Commit's time.
	Unfetched func(commit string, made time.Time) bool
	Committed time.Time

	// Review adds the findings of schema and policy to a plan.
	Review func(ctx context.Context, p *plan.Plan, quotas []plan.Quota) error
}

func (t Target) selects(cluster string) bool {
	return len(t.Only) == 0 || slices.Contains(t.Only, cluster)
}

func (t Target) revision(spec schema.Cluster) store.Revision {
	return store.Revision{Commit: t.Commit, Committed: t.Committed, Edited: t.Edited, Spec: spec}
}

// Plan returns the distance from what exists to the target. It writes nothing.
func (r *Reconciler) Plan(ctx context.Context, target Target) (plan.Plan, error) {
	p, err := r.newRun(target, time.Time{}).pass(ctx)
	if err != nil {
		return plan.Plan{}, err
	}
	return p.plan, nil
}

// A run is one command's work on one target.
type run struct {
	*Reconciler
	target Target
	agents *agents
	// began is when an apply began. Failures before it are tried again at once,
	// since the person has presumably mended them.
	began time.Time
	// looping is set for the scheduled loop, whose settings then apply.
	looping bool
	loop    LoopOptions
	// serving is set when only requests are carried out.
	serving bool
	// seen is set after the first pass. A selected cluster may have been deleted since.
	seen bool
}

func (r *Reconciler) newRun(target Target, began time.Time) *run {
	return &run{Reconciler: r, target: target, agents: &agents{files: r.Agents}, began: began}
}
