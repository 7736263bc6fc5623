package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/schema/plan"
)

// LoopOptions describe a scheduled loop.
type LoopOptions struct {
	// Source names the repo and branch that it follows, for people. It is stored
	// and shown, so it must hold no credentials.
	Source string
	// Yields is set for a loop that a person might start by hand. It leaves alone
	// what another loop owns, and applies no uncommitted edit to what any does.
	Yields bool
	// Watch, if set, is given what each pass saw, before it acted.
	Watch func(Survey)
}

// A Loop makes unattended passes, one at a time. It holds a cluster's lease
// only within a pass, so there is nothing to release between them.
type Loop struct {
	*Reconciler
	options LoopOptions
	agents  *agents
	keepers map[string]*keeper
	// commit is that of the last pass.
	commit string
}

// A keeper is what a loop remembers about one cluster. None of it is needed
// after a restart.
type keeper struct {
	claim store.Claim
	lease *store.Lease
	// obstacle is why the last pass could not write, and stumbles how many in a
	// row could not. No pass writes before resume.
	obstacle error
	stumbles int
	resume   time.Time
	// refused is the last commit whose refusal is known to be in the journal.
	refused *string
}

// NewLoop returns a loop that claims the clusters that it passes over.
func (r *Reconciler) NewLoop(o LoopOptions) *Loop {
	return &Loop{Reconciler: r, options: o, agents: &agents{files: r.Agents}, keepers: map[string]*keeper{}}
}

// Pass looks once, and starts the steps that are safe now. One cluster's
// failure is its outcome; an error means that no cluster could be looked at.
//
// Follow a busy round with another within a minute. A head that is to be replaced
// keeps its scheduler stopped only briefly, so slower passes never replace it.
func (l *Loop) Pass(ctx context.Context, target Target) (plan.Round, error) {
	if target.Commit != l.commit {
		// A new commit may be the cure, and a new build may have come with it.
		l.commit, l.agents = target.Commit, &agents{files: l.Agents}
		for _, k := range l.keepers {
			k.resume = time.Time{}
		}
	}
	r := &run{Reconciler: l.Reconciler, target: target, agents: l.agents, looping: true, loop: l.options}
	p, err := r.pass(ctx)
	if err != nil {
		return plan.Round{}, err
	}
	defer func() { each(slices.Collect(maps.Values(l.keepers)), func(k *keeper) { release(&k.lease) }) }()
	if l.takeLeases(ctx, p) {
		// What was read before the lease may be out of date.
		if p, err = r.pass(ctx); err != nil {
			return plan.Round{}, err
		}
	}
	l.track(p)
	if l.options.Watch != nil {
		l.options.Watch(p.survey())
	}
	round := plan.Round{Version: plan.Version, Plan: p.plan, Outcomes: make([]plan.Outcome, len(p.shown))}
	var mu sync.Mutex
	each(p.shown, func(v *view) {
		i, k := slices.Index(p.shown, v), l.keepers[v.name]
		started := l.tend(ctx, r, v, k)
		outcome, busy := v.outcome(p.plan.Clusters[i].Changes, k.obstacle)
		outcome.Started = append([]plan.Change{}, started...)
		mu.Lock()
		defer mu.Unlock()
		round.Outcomes[i], round.Busy = outcome, round.Busy || busy
	})
	return round, context.Cause(ctx)
}

// track keeps a keeper for each cluster of the pass, and for no other.
func (l *Loop) track(p *pass) {
	shown := map[string]bool{}
	for _, v := range p.shown {
		if shown[v.name] = true; l.keepers[v.name] == nil {
			l.keepers[v.name] = &keeper{claim: store.Claim{Actor: l.Actor}}
		}
	}
	maps.DeleteFunc(l.keepers, func(name string, k *keeper) bool { return !shown[name] && k.lease == nil })
}

// takeLeases tries for the lease of each cluster that has steps to start, and
// reports whether it got any.
func (l *Loop) takeLeases(ctx context.Context, p *pass) bool {
	l.track(p)
	each(p.shown, func(v *view) {
		k := l.keepers[v.name]
		if time.Now().Before(k.resume) {
			return
		}
		k.obstacle = v.missingAgent()
		if k.obstacle == nil && v.mailbox != nil && len(v.steps()) > 0 {
			k.claim.Mailbox = v.mailbox
			k.lease, k.obstacle = k.claim.Try(ctx)
		}
		k.backOff()
	})
	return slices.ContainsFunc(p.shown, func(v *view) bool { return l.keepers[v.name].lease != nil })
}

// tend does one cluster's writing, and returns the steps that it started.
func (l *Loop) tend(ctx context.Context, r *run, v *view, k *keeper) (started []plan.Change) {
	if k.obstacle != nil || v.unknown != nil || v.anothers {
		return nil
	}
	defer func() {
		if k.backOff(); k.obstacle == nil {
			k.stumbles = 0
		}
	}()
	if k.obstacle = errors.Join(l.claimCustody(ctx, v, r.target.Commit, time.Now()), k.noteRefusal(ctx, r, v)); k.obstacle != nil {
		return nil
	}
	switch steps := v.steps(); {
	case v.goal.Spec.Name == "" || v.hold.State == plan.Paused || v.hold.State == plan.Suspended:
		return nil
	case k.lease != nil:
		ctx = k.lease.Context()
	case v.mailbox != nil && len(steps) > 0:
		return nil // These appeared at the second look, and wait for the next pass.
	case len(steps) == 0 && v.record == nil && (v.mailbox == nil || v.repairing):
		return nil
	}
	// With no steps only the record is written, which its version protects.
	if k.obstacle = r.act(ctx, v); k.obstacle != nil {
		return nil
	}
	return v.steps()
}

func (k *keeper) noteRefusal(ctx context.Context, r *run, v *view) error {
	if !plan.Denied(v.findings) || k.refused != nil && *k.refused == r.target.Commit {
		return nil
	}
	err := store.Store{Objects: r.Store}.AppendRefusal(ctx, v.name, store.Entry{
		Event: store.Refused, Time: time.Now(), Actor: r.Actor, Commit: r.target.Commit, Author: r.target.Author, Findings: v.findings,
	})
	if err == nil {
		k.refused = &r.target.Commit
	}
	return err
}

// backOff doubles the pause after each failure to write, up to about eight
// minutes. Meeting another writer is no failure.
func (k *keeper) backOff() {
	if k.obstacle != nil && !contended(k.obstacle) {
		k.resume = time.Now().Add(time.Second << min(k.stumbles, 9))
		k.stumbles++
	}
}

func contended(err error) bool {
	_, held := errors.AsType[*store.HeldError](err)
	return held || errors.Is(err, objects.ErrConflict)
}

func release(lease **store.Lease) {
	if *lease != nil {
		(*lease).Release()
		*lease = nil
	}
}
