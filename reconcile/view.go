package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A view is what one pass knows about one cluster.
type view struct {
	name string
	// described is nil when the cluster's directory has mistakes or is gone.
	described *schema.Cluster
	invalid   bool
	// found stands in for the description of a cluster that only the cloud knows.
	found *schema.Cluster
	// record is nil when the store has none.
	record   *store.Record
	attempts store.Attempts
	// failures are those that this pass was the first to see.
	failures []string

	// unknown says what could not be read. Nothing is planned then.
	unknown error
	actual  []plan.Resource
	// mailbox is nil until it exists.
	mailbox       objects.Store
	orders        *wire.Orders
	ordersVersion objects.Version
	report        *wire.Report
	custody       store.Custody
	requests      []store.Request
	// ledger is that of the orders.
	ledger planner.Ledger

	// work is what apply may do, toward goal: the described cluster or, when
	// that is refused, the repair of the last accepted one.
	work      planner.Output
	goal      store.Revision
	repairing bool
	// findings are the verdict on the described cluster.
	findings []plan.Finding
	// forgetting is set when the cluster has ended and its directory is gone.
	forgetting bool
	// anothers is set when the cluster is left to the loop that owns it.
	anothers bool
	// hold is set while the loop's settings, or a pause, hold work back.
	hold plan.Outcome
}

// spec returns the best description that there is, or nil.
func (v *view) spec() *schema.Cluster {
	if v.described == nil && v.record != nil {
		return &v.record.Accepted.Spec
	}
	return cmp.Or(v.described, v.found)
}

func (v *view) has(kind plan.Kind) bool {
	return slices.ContainsFunc(v.actual, func(r plan.Resource) bool { return r.Kind == kind })
}

func (v *view) removed() bool { return v.described == nil && !v.invalid }

// steps returns the changes that can start now.
func (v *view) steps() []plan.Change {
	var steps []plan.Change
	for _, c := range v.work.Changes {
		if c.Waiting == "" {
			steps = append(steps, c)
		}
	}
	return steps
}

// waiting returns the changes that cannot.
func (v *view) waiting() []plan.Change {
	return slices.DeleteFunc(slices.Clone(v.work.Changes), func(c plan.Change) bool { return c.Waiting == "" })
}

// head returns the cluster's head, or nil. The view must have a spec.
func (v *view) head() *plan.Resource {
	for i, r := range v.actual {
		if r.Kind == plan.Machine && r.Name == v.spec().HeadName() {
			return &v.actual[i]
		}
	}
	return nil
}

// views holds a view of each cluster that anything has named.
type views map[string]*view

// describedViews starts with the clusters that have a directory.
func (r *run) describedViews() views {
	all := views{}
	for i, c := range r.target.Fleet.Clusters {
		all.of(c.Name).described = &r.target.Fleet.Clusters[i]
	}
	for _, name := range r.target.Invalid {
		all.of(name).invalid = true
	}
	return all
}

func (all views) of(name string) *view {
	if all[name] == nil {
		all[name] = &view{name: name, attempts: store.Attempts{}}
	}
	return all[name]
}

// sorted returns the views by name, provided that each required one is there.
func (all views) sorted(required []string) ([]*view, error) {
	for _, name := range required {
		if all[name] == nil {
			return nil, fmt.Errorf("there is no cluster %q; the fleet has %s", name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(all)), ", "), "none"))
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *view) int { return cmp.Compare(a.name, b.name) }), nil
}
