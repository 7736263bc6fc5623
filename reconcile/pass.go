package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A pass is one look at the fleet, and the plan that follows from it.
type pass struct {
	observation
	plan plan.Plan
	// shown holds the view behind each of plan.Clusters.
	shown []*view
}

func (r *run) pass(ctx context.Context) (*pass, error) {
	o, err := r.observe(ctx)
	if err != nil {
		return nil, err
	}
	return r.judge(ctx, o)
}

// judge plans each cluster, has the plan reviewed, and settles what may be done.
func (r *run) judge(ctx context.Context, o observation) (*pass, error) {
	p := &pass{observation: o, plan: plan.Plan{Version: plan.Version, Commit: r.target.Commit, Offline: o.offline}}
	abandoned := slices.IndexFunc(o.views, func(v *view) bool { return v.removed() && v.has(plan.Machine) && !v.ledger.Ended() })
	planned := map[plan.QuotaKey]int64{}
	for _, v := range o.views {
		selected := r.target.selects(v.name)
		// Clusters that were not selected are planned only for their quota.
		if v.described != nil && v.unknown == nil && (selected || len(o.inventory.Quotas)+len(o.inventory.Reservations) > 0) {
			v.goal = r.target.revision(*v.described)
			v.work = r.planToward(o, v, planner.Plan)
			if o.offline {
				// What is under way follows from the edits, and is no difference between commits.
				v.work.Changes = slices.DeleteFunc(v.work.Changes, func(c plan.Change) bool { return c.Cause == plan.Pending })
			}
			for _, c := range v.work.Changes {
				for _, use := range c.Uses {
					planned[use.QuotaKey] += use.Amount
				}
			}
		}
		if selected && r.forgets(v) {
			r.planForgetting(o, v)
		}
		if !selected || v.removed() && v.unknown == nil && (len(v.actual) == 0 || v.forgetting) && len(v.work.Changes) == 0 {
			continue
		}
		findings, err := r.guard(v)
		if err != nil {
			return nil, err
		}
		if abandoned >= 0 && v.described != nil && len(v.actual) == 0 && len(v.work.Changes) > 0 {
			findings = append(findings, deny("cluster-renamed",
				"cluster %s still runs but its directory is gone, and %s would be built beside it; restore clusters/%[1]s first", o.views[abandoned].name, v.name))
		}
		p.shown = append(p.shown, v)
		c := plan.Cluster{Name: v.name, Changes: v.work.Changes, Findings: append(findings, v.work.Findings...)}
		r.compareWithBase(o, v, &c)
		if r.target.Base != nil {
			c.Findings = append(c.Findings, v.loopNotices(c, time.Now())...)
		}
		if !o.offline {
			c.Jobs, c.JobsUnknown = v.affectedJobs()
		}
		if v.report != nil {
			c.Scheduler = v.report.Scheduler
		}
		p.plan.Clusters = append(p.plan.Clusters, c)
	}
	quotas := slices.Clone(o.inventory.Quotas)
	for i := range quotas {
		quotas[i].Planned = planned[quotas[i].QuotaKey]
	}
	p.plan.Quotas, p.plan.Reservations, p.plan.Facts = quotas, o.inventory.Reservations, o.inventory.Facts
	if err := r.target.Review(ctx, &p.plan, quotas); err != nil {
		return nil, err
	}
	for i, v := range p.shown {
		c := &p.plan.Clusters[i]
		v.findings = slices.Concat(p.plan.Findings, c.Findings)
		if v.described == nil && !v.forgetting || plan.Denied(v.findings) {
			r.fallBack(o, v)
		}
		if r.serving {
			r.serveOnly(o, v)
			continue
		}
		if v.anothers = r.yields(v, time.Now()); v.anothers || !r.began.IsZero() {
			refusal := v.yieldToLoop(time.Now())
			c.Findings, v.findings = append(c.Findings, refusal...), append(refusal, v.findings...)
		}
		if r.looping {
			r.restrain(o, v, c)
		}
		if v.described == nil {
			c.Changes = v.work.Changes
		}
		if v.unknown != nil {
			c.Error = v.unknown.Error()
		}
		v.forgetSettled(v.work.Changes)
	}
	p.plan.Tidy()
	return p, nil
}

// fallBack replaces a refused cluster's work by its repair. The loop also
// finishes what was last accepted, but grants no access, since a writer with
// another store may have taken it away. A person's store may be their own and
// out of date, so their apply finishes nothing.
func (r *run) fallBack(o observation, v *view) {
	v.work, v.repairing, v.forgetting = planner.Output{}, true, false
	if v.record == nil || v.unknown != nil || v.removed() || v.record.Accepted.Spec.Fleet != r.target.Fleet.Name {
		return
	}
	v.goal = v.record.Accepted
	overtaken := v.orders != nil && v.orders.Commit != v.goal.Commit && !v.orders.Committed.Before(v.goal.Committed)
	if r.looping && !overtaken {
		v.work = r.planToward(o, v, planner.Finish)
	} else {
		v.work = r.planToward(o, v, planner.Repair)
	}
}

// outdated reports whether a writer with another store has applied a later commit
// than the record knows of.
func (v *view) outdated() bool {
	return v.record != nil && v.orders != nil && v.orders.Committed.After(v.record.Accepted.Committed)
}

func (r *run) planToward(o observation, v *view, planFunc func(planner.Input) planner.Output) planner.Output {
	in := planner.Input{
		Cluster: v.goal.Spec, Desired: r.Provider.Expand(v.goal.Spec, o.inventory),
		Actual: v.actual, Taken: o.inventory.Taken,
		Orders: v.orders, Report: v.report, Attempts: v.relevantAttempts(), Now: time.Now(),
		Requests: v.requests, LeaveDrift: r.looping && v.goal.Spec.Loop.Drift == schema.DriftReport,
		Expand: func(c schema.Cluster) []plan.Resource { return r.Provider.Expand(c, o.inventory) },
	}
	for i, desired := range in.Desired {
		if o.offline && desired.Borrowed {
			// Without the cloud, what the config names is taken to exist.
			in.Desired[i].Absent, in.Desired[i].Busy, in.Desired[i].Address = false, "", desired.Name
		}
	}
	// What differs from an outdated record may be a later edit, so a repair takes none of it for drift.
	if v.record != nil && v.record.Applied != nil && len(v.actual) > 0 && (!v.repairing || !v.outdated()) {
		in.Applied = r.Provider.Expand(v.record.Applied.Spec, o.inventory)
	}
	if in.Agents, v.unknown = r.agents.checksums(planner.Architectures(v.goal.Spec, v.actual)); v.unknown != nil {
		return planner.Output{}
	}
	return planFunc(in)
}
