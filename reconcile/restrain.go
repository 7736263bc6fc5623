package reconcile

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/calendar"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// restrain cuts a cluster's work down to what the loop may do: nothing in a
// pause or suspension, no edits in a freeze, and no repairs that are only to
// be reported.
func (r *run) restrain(o observation, v *view, c *plan.Cluster) {
	now := time.Now()
	switch {
	case v.spec() == nil || v.unknown != nil:
		return
	case v.custody.Paused(now):
		v.hold = plan.Outcome{State: plan.Paused, Reason: v.custody.Pause.String()}
	case v.anothers:
		return
	case v.forgetting && !v.suspended():
		return
	case v.suspended():
		v.hold = plan.Outcome{State: plan.Suspended, Reason: "loop.suspend is set"}
	}
	if v.hold.State != "" {
		v.work, v.repairing, v.forgetting = planner.Output{}, true, false
		return
	}
	// The goal of a refused cluster is the last accepted, and so are its settings.
	settings := v.goal.Spec.Loop
	window, until, frozen := calendar.Frozen(settings, now)
	if frozen && v.carriesEdit() {
		reason := fmt.Sprintf("freeze window %s lasts until %s", window, until.UTC().Format(time.RFC3339))
		r.freeze(o, v)
		for i := range c.Changes {
			held := &c.Changes[i]
			if held.Cause.Edit() && !slices.ContainsFunc(v.work.Changes, func(going plan.Change) bool { return sameChange(*held, going) }) {
				held.WaitingFor, held.Waiting = plan.WaitFreeze, reason
				v.hold = plan.Outcome{State: plan.Frozen, Reason: reason}
			}
		}
	}
	if settings.Drift == schema.DriftReport {
		for _, changes := range [][]plan.Change{v.work.Changes, c.Changes} {
			for i := range changes {
				if change := &changes[i]; change.Cause.Outside() && change.WaitingFor != plan.WaitOperation {
					change.WaitingFor, change.Waiting = plan.WaitReported, planner.OnlyReported
				}
			}
		}
	}
}

// carriesEdit reports whether the work would put an edit into effect. What is
// missing would be made again as it is now described, so that counts too.
func (v *view) carriesEdit() bool {
	edited := v.record != nil && !same(v.record.Accepted.Spec, v.goal.Spec)
	return slices.ContainsFunc(v.work.Changes, func(c plan.Change) bool { return c.Cause.Edit() || edited && c.Cause == plan.Missing })
}

// freeze keeps a cluster as it was last accepted, less any access that its new
// description takes away. That is stored, so that no later fall back restores it.
func (r *run) freeze(o observation, v *view) {
	planFunc, outdated := planner.Revoke, v.outdated()
	if described := v.goal.Spec; outdated && v.repairing {
		planFunc = planner.Repair
	} else if outdated {
		planFunc = func(in planner.Input) planner.Output { return planner.RepairAndRevoke(in, described.Users) }
	}
	if v.record != nil && !v.repairing {
		accepted := v.record.Accepted
		spec := planner.WithoutRevoked(accepted.Spec, v.goal.Spec)
		revokes := !same(spec, planner.WithoutRevoked(accepted.Spec, accepted.Spec))
		spec.Loop = v.goal.Spec.Loop
		// A commit that revokes is named, so that an older one counts as a rollback.
		if !revokes || outdated {
			v.goal = accepted
		}
		v.goal.Spec = spec
	}
	v.repairing = true
	v.work = r.planToward(o, v, planFunc)
}

func sameChange(a, b plan.Change) bool {
	return a.Action == b.Action && a.Kind == b.Kind && a.Name == b.Name && slices.Equal(a.Fields, b.Fields)
}
