package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// ApplyOptions say how an apply deals with its user.
type ApplyOptions struct {
	// Confirm is shown the first plan before anything is written, and is told
	// whether any of it would be started. An error from it ends the apply.
	Confirm func(p plan.Plan, starts bool) error
	// Progress is told of each cluster's state after each pass, one call at a time.
	Progress func(Progress)
	// Timeout is how long to keep going, counted from the confirmation.
	Timeout time.Duration
}

// Progress is what one pass did about one cluster.
type Progress struct {
	Cluster          string
	Started, Waiting []plan.Change
	// Obstacle says what kept the pass from acting, such as a rival's lease.
	Obstacle string
}

// Apply repeats passes until no cluster can get any nearer to the target, or
// the timeout passes. It returns the last plan: the changes that remain, and an
// Error for each cluster that failed.
func (r *Reconciler) Apply(ctx context.Context, target Target, o ApplyOptions) (plan.Plan, error) {
	a := &apply{run: r.newRun(target, time.Now()), options: o, writers: map[string]*writer{}}
	defer a.releaseAll()
	p, err := a.pass(ctx)
	if err != nil {
		return plan.Plan{}, err
	}
	starts := false
	for _, v := range p.shown {
		// What cannot be read from the outset is an error, not a reason to wait.
		w := a.writer(v.name)
		w.failed = errors.Join(v.unknown, v.missingAgent())
		w.shown, w.wasFailed = map[string]int{}, v.ledger.Phase == plan.PhaseFailed
		for _, c := range v.work.Changes {
			w.shown[editKey(c)]++
			held := c.WaitingFor == plan.WaitDisruptive || c.WaitingFor == plan.WaitName
			starts = starts || w.failed == nil && !held && (c.Waiting == "" || c.Cause != plan.Pending)
		}
	}
	if err := o.Confirm(p.plan, starts); err != nil {
		return p.plan, err
	}
	deadline := time.Now().Add(o.Timeout)
	for changed := time.Now(); ; {
		busy, moved := a.advance(ctx, p)
		if !busy {
			return a.outcome(p), context.Cause(ctx)
		}
		if moved {
			changed = time.Now()
		}
		if err := pause(ctx, changed, time.Until(deadline)); err != nil {
			return a.outcome(p), err
		}
		next, err := a.pass(ctx)
		if err != nil {
			return a.outcome(p), err
		}
		if p = next; time.Now().After(deadline) {
			return a.outcome(p), nil
		}
	}
}

type apply struct {
	*run
	options ApplyOptions
	// mu serialises calls of options.Progress.
	mu      sync.Mutex
	writers map[string]*writer
}

// A writer is an apply's hold on one cluster.
type writer struct {
	claim store.Claim
	lease *store.Lease
	// shown counts the changes of the plan that was confirmed, by editKey, and
	// compared is the last lease under which a plan was found to have no more.
	shown    map[string]int
	compared *store.Lease
	// wasFailed is set if the cluster had failed before the apply began.
	wasFailed bool
	// stumbles counts the passes in a row whose writes failed.
	stumbles int
	// remaining is the number of changes at the last pass.
	remaining int
	// failed ends the work on the cluster, and so does done.
	failed error
	done   bool
}

func (a *apply) writer(cluster string) *writer {
	if a.writers[cluster] == nil {
		a.writers[cluster] = &writer{claim: store.Claim{Actor: a.Actor}}
	}
	return a.writers[cluster]
}

func (w *writer) release() { release(&w.lease) }

func (a *apply) releaseAll() {
	var releases sync.WaitGroup
	for _, w := range a.writers {
		releases.Go(w.release)
	}
	releases.Wait()
}

// advance acts on one pass. It reports whether any cluster needs another, and
// whether any got further.
func (a *apply) advance(ctx context.Context, p *pass) (busy, moved bool) {
	var open []*view
	for _, v := range p.shown {
		if w := a.writer(v.name); !w.done && w.failed == nil {
			open = append(open, v)
		}
	}
	each(open, func(v *view) {
		w := a.writers[v.name]
		progress, leased := a.advanceCluster(ctx, v, w)
		if w.done || w.failed != nil {
			w.release()
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		busy = busy || !w.done && w.failed == nil
		ordered := len(progress.Started) > 0 && v.work.Orders != nil
		moved = moved || leased || ordered || w.remaining != len(v.work.Changes)
		w.remaining = len(v.work.Changes)
		a.options.Progress(progress)
	})
	return busy, moved
}

// maxStumbles is how many passes in a row may fail to write. Each has already
// retried its calls.
const maxStumbles = 3

func (a *apply) advanceCluster(ctx context.Context, v *view, w *writer) (progress Progress, leased bool) {
	progress.Cluster = v.name
	if v.unknown != nil {
		progress.Obstacle = v.unknown.Error()
		if errors.Is(v.unknown, providers.ErrRefused) {
			w.failed = v.unknown
		}
		return progress, false
	}
	if _, stale := a.nextRecord(v); len(v.work.Changes) == 0 && (!stale || v.repairing || v.forgetting || v.mailbox == nil) {
		w.done = true
		return progress, false
	}
	if w.failed = w.checkShown(v); w.failed != nil {
		return progress, false
	}
	if w.lease != nil && (w.lease.Context().Err() != nil || v.mailbox == nil) {
		w.release()
	}
	var err error
	switch {
	case v.mailbox == nil:
		err = a.act(ctx, v)
	case w.lease == nil:
		// What was read before the lease may be out of date, so it is read again.
		w.claim.Mailbox = v.mailbox
		if w.lease, err = w.claim.Try(ctx); err == nil {
			err = a.noteOverride(ctx, v)
		}
		if err == nil {
			return progress, true
		}
	default:
		err = a.act(w.lease.Context(), v)
	}
	if err != nil {
		progress.Obstacle = err.Error()
		if !contended(err) {
			if w.stumbles++; w.stumbles >= maxStumbles {
				w.failed = err
			}
		}
		return progress, false
	}
	w.stumbles, progress.Started = 0, v.steps()
	progress.Waiting = v.waiting()
	w.done, w.failed = v.stalled()
	return progress, false
}

func (a *apply) outcome(p *pass) plan.Plan {
	for i, v := range p.shown {
		// A retry that falls due as the apply ends is not made, so its reason stands.
		for j, c := range p.plan.Clusters[i].Changes {
			if failure := v.attempts[planner.Key(c)].Error; c.Waiting == "" && failure != "" {
				left := &p.plan.Clusters[i].Changes[j]
				left.WaitingFor, left.Waiting = plan.WaitRetry, failure
			}
		}
		// A cluster that failed earlier is no error for an apply of the whole fleet.
		if w := a.writer(v.name); v.ledger.Phase == plan.PhaseFailed && !v.forgetting && (!w.wasFailed || len(a.target.Only) > 0) {
			p.plan.Clusters[i].Error = "the cluster has failed: " + v.ledger.Cause
		} else if w.failed != nil {
			p.plan.Clusters[i].Error = w.failed.Error()
		}
	}
	return p.plan
}

// checkShown stops an apply that would undo what someone else applied while it
// waited for an answer or for the lease.
func (w *writer) checkShown(v *view) error {
	if w.lease == nil {
		return nil // The other writer may not have finished.
	}
	needed := map[string]int{}
	for _, c := range v.work.Changes {
		// A machine's change waits at first, and its node is closed meanwhile.
		key := editKey(c)
		if key == "" || !c.Cause.Edit() && (c.Kind != plan.Machine || c.Cause != plan.Drift) || c.Waiting != "" && c.Kind != plan.Machine {
			continue
		}
		// Under one lease a number grows only by this apply's own doing, as when a
		// lost machine comes back in the shape that is being replaced.
		if needed[key]++; w.shown[key] == 0 || needed[key] > w.shown[key] && w.compared != w.lease {
			return fmt.Errorf("the cluster changed after the plan was shown, and would now also need to %s %s %s; run apply again to see that", c.Action, c.Kind, c.Name)
		}
	}
	w.compared = w.lease
	return nil
}

// editKey names what a change edits. It is empty for what merely follows from
// other changes, such as the roster or a firewall rule's ranges.
func editKey(c plan.Change) string {
	switch c.Kind {
	case plan.User, plan.Group, plan.Partition, plan.Mount, plan.Volume, plan.Script, plan.Accounting, plan.Lifecycle:
		return string(c.Kind) + "/" + c.Name
	case plan.Machine:
		// Which of a pool's machines go depends on which are idle by then.
		if c.Action == plan.Delete || c.Action == plan.Replace {
			return string(c.Action) + "/" + cmp.Or(c.Pool, c.Name)
		}
	case plan.Scheduler:
		if slices.ContainsFunc(c.Fields, func(f plan.Field) bool { return f.Name == "extraConf" }) {
			return "extraConf"
		}
	}
	return ""
}
