package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/calendar"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// compareWithBase sets where a cluster's changes start from and, in a preview,
// marks those that the base needs as well.
func (r *run) compareWithBase(o observation, v *view, c *plan.Cluster) {
	if r.target.Base == nil {
		if v.record != nil && len(v.actual) > 0 {
			c.Before = &v.record.Accepted.Spec
		} else if v.has(plan.Machine) && !slices.ContainsFunc(c.Changes, func(c plan.Change) bool { return c.Cause.Edit() }) {
			c.Before = v.described // The store was lost, and nothing was edited.
		}
		return
	}
	i := slices.IndexFunc(r.target.Base.Clusters, func(base schema.Cluster) bool { return base.Name == v.name })
	if i < 0 {
		return
	}
	c.Before = &r.target.Base.Clusters[i]
	if len(c.Changes) == 0 {
		return
	}
	base := *v
	base.goal.Spec = *c.Before
	needed := map[string]plan.Change{}
	key := func(c plan.Change) string { return fmt.Sprint(c.Action, c.Kind, c.Name, c.Disruption) }
	for _, change := range r.planToward(o, &base, planner.Plan).Changes {
		needed[key(change)] = change
	}
	for i, change := range c.Changes {
		c.Changes[i].Existing = sameChange(change, needed[key(change)])
	}
}

// loopNotices tells a reviewer what no change shows: that the merge alters how
// the loop treats the cluster, or that the loop will not apply it at once.
func (v *view) loopNotices(c plan.Cluster, now time.Time) (notices []plan.Finding) {
	if v.described == nil {
		return nil
	}
	warn := func(rule, path, format string, args ...any) {
		notices = append(notices, plan.Finding{Rule: rule, Severity: plan.Warn, Path: path, Message: fmt.Sprintf(format, args...)})
	}
	after := v.described.Loop
	if c.Before != nil {
		before := c.Before.Loop
		if before.Suspend != after.Suspend {
			warn("loop-change", "loop.suspend", "loop.suspend changes from %t to %t", before.Suspend, after.Suspend)
		}
		if before.Drift != after.Drift {
			warn("loop-change", "loop.drift", "loop.drift changes from %q to %q", before.Drift, after.Drift)
		}
		names := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(before.Freeze)), maps.Keys(after.Freeze))))
		for _, name := range slices.Compact(names) {
			old, had := before.Freeze[name]
			switch window, has := after.Freeze[name]; {
			case !had:
				warn("loop-change", "loop.freeze."+name, "freeze window %s is added", name)
			case !has:
				warn("loop-change", "loop.freeze", "freeze window %s is removed, and will not hold back this merge", name)
			case !same(old, window):
				warn("loop-change", "loop.freeze."+name, "freeze window %s is changed, with effect from this merge", name)
			}
		}
	}
	if !slices.ContainsFunc(c.Changes, func(c plan.Change) bool { return c.Cause.Edit() && !c.Existing }) {
		return notices
	}
	switch window, until, frozen := calendar.Frozen(after, now); {
	case after.Suspend:
		warn("loop-held", "loop.suspend", "the cluster is suspended, so the loop will not apply these changes")
	case v.custody.Paused(now):
		warn("loop-held", "", "the loop will not apply these changes while the cluster is %s", v.custody.Pause)
	case frozen:
		warn("loop-held", "loop.freeze."+window, "freeze window %s holds these changes back until %s, except any that take access away",
			window, until.UTC().Format(time.RFC3339))
	}
	return notices
}

// affectedJobs returns the running jobs that a cluster's changes touch, or why
// they are not known.
func (v *view) affectedJobs() (jobs []plan.Job, unknown string) {
	if v.spec() == nil || !v.has(plan.Machine) {
		return nil, ""
	}
	all, unknown := v.queue()
	if unknown != "" {
		return nil, unknown
	}
	nodes, partitions, users := map[string]bool{}, map[string]bool{}, map[string]bool{}
	everyJob, awaitsAll := false, false
	for _, c := range v.work.Changes {
		switch {
		case c.Kind == plan.Machine && c.Disruption != plan.None:
			nodes[c.Name] = (c.Disruption == plan.Release || c.Remedy != "") && !v.spec().ForceTerminate
			everyJob = everyJob || c.Name == v.spec().HeadName()
		case c.Kind == plan.Mount && c.Action != plan.Create:
			awaitsAll = true
		case c.Action == plan.Delete && c.Kind == plan.Partition:
			partitions[c.Name] = true
		case c.Action == plan.Delete && c.Kind == plan.User:
			users[c.Name] = true
		}
	}
	for _, job := range all {
		restarted := slices.ContainsFunc(job.Nodes, func(node string) bool { _, hit := nodes[node]; return hit })
		awaited := awaitsAll || nodes[job.From] || slices.ContainsFunc(job.Nodes, func(node string) bool { return nodes[node] }) ||
			slices.ContainsFunc(strings.Split(job.Partition, ","), func(name string) bool { return partitions[name] })
		if job.State != "pending" && (awaited || restarted || everyJob || users[job.User]) || job.State == "pending" && awaited && !awaitsAll && job.From == "" {
			jobs = append(jobs, touched(job, awaited))
		}
	}
	return jobs, ""
}

func touched(job wire.Job, awaited bool) plan.Job {
	return plan.Job{ID: job.ID, Name: job.Name, User: job.User, Partition: job.Partition, Nodes: len(job.Nodes), End: job.End, Awaited: awaited}
}

// PlanOffline returns the distance from target.Base to target.Fleet, as if the
// base were applied in full. It calls neither the cloud nor the store.
func (r *Reconciler) PlanOffline(ctx context.Context, target Target) (plan.Plan, error) {
	target.Base, target.Precedes = cmp.Or(target.Base, &schema.Fleet{}), nil
	run := r.newRun(target, time.Time{})
	run.agents = &agents{sums: map[string]string{"amd64": "(known after apply)", "arm64": "(known after apply)"}}
	o := observation{offline: true, inventory: providers.Inventory{Owned: map[string][]plan.Resource{}}}
	views := run.describedViews()
	for _, base := range target.Base.Clusters {
		if v := views.of(base.Name); target.selects(base.Name) || v.removed() {
			run.imagine(o, v, base)
		}
	}
	var err error
	if o.views, err = views.sorted(target.Only); err != nil {
		return plan.Plan{}, err
	}
	p, err := run.judge(ctx, o)
	if err != nil {
		return plan.Plan{}, err
	}
	return p.plan, nil
}

// imagine makes a view show a cluster as an apply of spec would have left it.
func (r *run) imagine(o observation, v *view, spec schema.Cluster) {
	v.goal.Spec = spec
	v.record = &store.Record{Accepted: v.goal, Applied: &store.Revision{Spec: spec}}
	for moved := true; moved; {
		work := r.planToward(o, v, planner.Plan)
		moved = work.Orders != nil
		v.orders = cmp.Or(work.Orders, v.orders)
		if moved {
			v.report = obedient(v.orders)
		}
		for _, c := range work.Changes {
			if c.Action == plan.Create && c.Waiting == "" && !planner.Ordered(c) {
				made := plan.Resource{Ref: c.Desired.Ref, Pool: c.Pool, Fields: maps.Clone(c.Desired.Fields), Uses: c.Uses, ID: c.Name, Address: c.Name}
				made.Adopted = c.Desired.Adopted
				v.actual, moved = append(v.actual, made), true
			}
		}
		o.inventory.Owned[v.name] = v.actual
	}
	v.goal = store.Revision{}
}

// obedient returns the report of a cluster that has no jobs and is as ordered.
func obedient(orders *wire.Orders) *wire.Report {
	report := &wire.Report{Time: time.Now(), Generation: orders.Generation}
	for _, member := range orders.Roster {
		report.Nodes = append(report.Nodes, wire.Node{Name: member.Name, InstanceID: member.InstanceID, Generation: orders.Generation, Ready: true})
		if member.Role == wire.RoleHead {
			report.InstanceID = member.InstanceID
		}
	}
	return report
}
