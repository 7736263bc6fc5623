package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A connection keeps one reconciler, and its clients' sockets and tokens, for as
// long as the store stays the same.
type connection struct {
	connect    Connector
	mu         sync.Mutex
	location   string
	reconciler *reconcile.Reconciler
}

func (c *connection) get(ctx context.Context, src *source.Source) (*reconcile.Reconciler, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reconciler == nil || c.location != src.Fleet().Store {
		// Google's clients refresh their tokens under the context that made them.
		reconciler, err := c.connect(context.WithoutCancel(ctx), src)
		if err != nil {
			return nil, err
		}
		c.reconciler, c.location = reconciler, src.Fleet().Store
	}
	return c.reconciler, nil
}

// A driver makes the passes of one loop over one store.
type driver struct {
	reconciler *reconcile.Reconciler
	options    reconcile.LoopOptions
	loop       *reconcile.Loop
	// A loop forgets the clusters that a pass leaves out, so each that is passed
	// over alone has one of its own.
	rescues map[string]*reconcile.Loop

	// searched is the revision for which lost was last filled.
	searched *revision
	// lost holds the last good target of each refused cluster that the store
	// has no record of.
	lost map[string]reconcile.Target
}

func newDriver(r *reconcile.Reconciler, options reconcile.LoopOptions) *driver {
	d := &driver{reconciler: r, options: options, loop: r.NewLoop(options), rescues: map[string]*reconcile.Loop{}}
	d.options.Watch = nil // A rescue sees one cluster, and at an old commit.
	return d
}

// pass makes one pass toward a revision. Current says that the branch is known
// to have been at it since the last leader stopped.
func (d *driver) pass(ctx context.Context, rev *revision, current bool) (plan.Round, error) {
	guarded := func(target reconcile.Target) reconcile.Target {
		if current {
			return target
		}
		return rev.wary(target)
	}
	round, err := d.loop.Pass(ctx, guarded(rev.target))
	if err != nil {
		return round, err
	}
	targets, err := d.stranded(ctx, rev, round)
	if err != nil {
		return round, fmt.Errorf("find the last good commit: %w", err)
	}
	maps.DeleteFunc(d.rescues, func(name string, _ *reconcile.Loop) bool { return targets[name].Review == nil })
	for i := range round.Outcomes {
		o := &round.Outcomes[i]
		target, found := targets[o.Cluster]
		if !found {
			continue
		}
		if d.rescues[o.Cluster] == nil {
			d.rescues[o.Cluster] = d.reconciler.NewLoop(d.options)
		}
		repair, err := d.rescues[o.Cluster].Pass(ctx, guarded(target))
		if err != nil {
			return round, err
		}
		round.Busy = round.Busy || repair.Busy
		for _, made := range repair.Outcomes {
			o.Started, o.Drift = append(o.Started, made.Started...), made.Drift
		}
	}
	return round, nil
}

// stranded returns a target for each refused cluster that a round left without
// repairs.
//
// A refused cluster is repaired toward its record. If the store was lost there
// is none, so it is taken toward its last good commit, which writes one. If its
// directory is gone, it is passed over as if that held mistakes.
func (d *driver) stranded(ctx context.Context, rev *revision, round plan.Round) (map[string]reconcile.Target, error) {
	// refused says, for each such cluster, whether its directory is gone.
	refused := map[string]bool{}
	for i, o := range round.Outcomes {
		if o.State == plan.Refused {
			refused[o.Cluster] = breaks(round.Plan.Clusters[i], "cluster-removed")
		}
	}
	if len(refused) == 0 {
		return nil, nil
	}
	records, unreadable, err := store.Store{Objects: d.reconciler.Store}.Records(ctx)
	if err != nil {
		return nil, err
	}
	targets := map[string]reconcile.Target{}
	for name, removed := range refused {
		if records[name] != nil && removed {
			target := rev.target
			target.Only, target.Invalid = []string{name}, append(slices.Clone(target.Invalid), name)
			targets[name] = target
		}
		if records[name] != nil || unreadable[name] != nil {
			delete(refused, name)
		}
	}
	if len(refused) > 0 && d.searched != rev {
		var complete bool
		if d.lost, complete, err = d.lastGood(ctx, rev, maps.Clone(refused)); err != nil {
			return nil, err
		} else if complete {
			d.searched = rev
		}
	}
	for name := range refused {
		if target, found := d.lost[name]; found {
			targets[name] = target
		}
	}
	return targets, nil
}

// lastGood finds, for each wanted cluster that exists, the newest commit that is
// not refused for it. One that was never built is not built from an old commit.
// One that cannot be read is left out, and the search is then not complete.
func (d *driver) lastGood(ctx context.Context, rev *revision, wanted map[string]bool) (found map[string]reconcile.Target, complete bool, _ error) {
	found, complete = map[string]reconcile.Target{}, true
	for src, err := range rev.sources(ctx, rev.head, rev.newest, rev.good) {
		if err != nil {
			return nil, false, err
		}
		if src == rev.newest || !describesFleet(src) {
			continue
		}
		if src.Fleet().Name != rev.fleet() {
			break
		}
		var described []string
		for name, removed := range wanted {
			if slices.ContainsFunc(src.Fleet().Clusters, func(c schema.Cluster) bool { return c.Name == name }) {
				described = append(described, name)
			} else if !removed && !slices.Contains(src.Target(nil).Invalid, name) {
				delete(wanted, name)
			}
		}
		var p plan.Plan
		if len(described) > 0 {
			if p, err = d.reconciler.Plan(ctx, src.Target(described)); err != nil {
				return nil, false, err
			}
		}
		for _, c := range p.Clusters {
			unbuilt := slices.ContainsFunc(c.Changes, func(c plan.Change) bool { return c.Kind == plan.Mailbox && c.Action == plan.Create })
			switch {
			case c.Error != "":
				complete = false
			case unbuilt || breaks(c, "rollback"):
				// The same holds for every earlier commit.
			case plan.Denied(p.Findings) || plan.Denied(c.Findings):
				continue
			default:
				found[c.Name] = src.Target([]string{c.Name})
			}
			delete(wanted, c.Name)
		}
		if len(wanted) == 0 {
			break
		}
	}
	return found, complete, nil
}

func breaks(c plan.Cluster, rule string) bool {
	return slices.ContainsFunc(c.Findings, func(f plan.Finding) bool { return f.Rule == rule })
}
