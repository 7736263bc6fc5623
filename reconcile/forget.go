package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// surmise describes a cluster that has neither directory nor record, well enough
// to open its mailbox.
func (r *run) surmise(v *view) *schema.Cluster {
	if len(v.actual) == 0 {
		return nil
	}
	place := &schema.GCP{}
	for _, resource := range v.actual {
		project, location, _ := strings.Cut(resource.Scope, "/")
		if place.Project = project; len(location) > len(place.Zone) {
			place.Zone = location
		}
	}
	return &schema.Cluster{Name: v.name, Fleet: r.target.Fleet.Name, State: schema.StateTerminated, GCP: place}
}

// forgets reports whether a cluster has been deleted: its directory is gone, and
// its mailbox says that it has ended or has gone itself, with all but what
// outlasts a cluster.
func (r *run) forgets(v *view) bool {
	if !v.removed() || v.unknown != nil || v.spec() == nil || v.spec().Fleet != r.target.Fleet.Name {
		return false
	}
	if v.has(plan.Mailbox) && v.orders != nil {
		return v.ledger.Ended() && (v.record != nil || !v.has(plan.Machine))
	}
	// Emptying a mailbox can be cut off, so one with no orders counts as gone.
	return !slices.ContainsFunc(v.actual, func(r plan.Resource) bool { return !planner.Outlasts(r) })
}

func (r *run) planForgetting(o observation, v *view) {
	v.forgetting, v.goal = true, store.Revision{Spec: *v.spec()}
	if v.record != nil {
		v.goal = v.record.Accepted
	}
	needed := func(network plan.Ref) bool {
		return len(r.target.Invalid) > 0 || slices.ContainsFunc(r.target.Fleet.Clusters, func(c schema.Cluster) bool {
			return c.State != schema.StateTerminated && c.GCP != nil && c.GCP.Project == network.Scope && c.GCP.Network == network.Name
		})
	}
	forget := func(in planner.Input) planner.Output { return planner.Forget(in, needed) }
	if v.record != nil {
		v.work = r.planToward(o, v, forget)
	} else {
		v.work = forget(planner.Input{Cluster: v.goal.Spec, Actual: v.actual, Orders: v.orders, Now: time.Now()})
	}
	if v.record != nil {
		c := plan.Change{Action: plan.Delete, Kind: plan.Records, Name: v.name, Cluster: v.name, Fields: []plan.Field{}, Cause: plan.Removed, Disruption: plan.None}
		if len(v.work.Changes) > 0 {
			c.WaitingFor, c.Waiting = plan.WaitDependency, "needs the rest to have gone"
		}
		v.work.Changes = append(v.work.Changes, c)
	}
}

// forget takes a deleted cluster's last steps. They leave no record, and all but
// the first have no lease, since they remove the places where those are kept.
// Each only deletes what nothing uses, so two writers do no harm.
func (r *run) forget(ctx context.Context, v *view, steps []plan.Change) error {
	records := store.Store{Objects: r.Store}
	if place := v.goal.Spec.GCP; place != nil && len(steps) > 0 && v.has(plan.Volume) {
		if err := records.SetPlace(ctx, place.Project, place.Zone, true); err != nil {
			return err
		}
	}
	var failures []error
	if cloud := slices.DeleteFunc(slices.Clone(steps), planner.Ordered); len(cloud) > 0 {
		r.start(ctx, v, cloud)
		for _, c := range cloud {
			if failure := v.attempts[planner.Key(c)].Error; failure != "" {
				failures = append(failures, errors.New(failure))
			}
		}
	}
	if slices.ContainsFunc(steps, func(c plan.Change) bool { return c.Kind == plan.Records }) {
		return records.Forget(ctx, v.name)
	}
	return errors.Join(append(failures, r.save(ctx, v))...)
}
