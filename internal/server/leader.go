package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/internal/server/notify"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/reconcile"
)

const (
	// standbyPoll is how often a standby looks at the lease, at the least.
	standbyPoll = 5 * time.Second
	// catchUpLimit is how long repairs wait for a repo that does not answer.
	catchUpLimit = 30 * time.Second
)

// A role is what the process is doing about the fleet.
type role struct {
	// name is what /readyz answers.
	name  string
	ready bool
	// store is the fleet's, while the process holds the lease in it.
	store    objects.Store
	location string
}

var (
	starting = role{name: "starting: the branch has not been read yet"}
	cutOff   = role{name: "cut off: the fleet's store cannot be reached"}
	standby  = role{name: "standby", ready: true}
	// Until a commit names a store there is no lease to take. Pull requests are
	// previewed even so, since one of them will bring the first good commit.
	fleetless = role{name: "waiting for a good commit", ready: true}
)

// contend leads whenever it can get the lease in the fleet's store, and stands
// by otherwise, until ctx ends.
func (s *server) contend(ctx context.Context) {
	var (
		cloud      = connection{connect: s.Connect}
		claim      store.Claim
		claimedFor *reconcile.Reconciler
		failures   int
	)
	for ctx.Err() == nil {
		rev := s.revision.Load()
		if rev == nil {
			s.passNow.sleep(ctx, s.Interval)
			continue
		}
		if rev.good == nil {
			s.lead(ctx, &fleetless, nil)
			continue
		}
		reconciler, err := cloud.get(ctx, rev.good)
		var lease *store.Lease
		if err == nil {
			if reconciler != claimedFor {
				claim, claimedFor = store.Claim{Mailbox: reconciler.Store, Actor: reconciler.Actor}, reconciler
			}
			lease, err = claim.Try(ctx)
		}
		held, rival := errors.AsType[*store.HeldError](err)
		switch {
		case err == nil:
			failures = 0
			s.trouble("lease", nil)
			s.hold(lease, reconciler, rev)
			continue
		case rival:
			failures = 0
			s.trouble("lease", nil)
			if s.role.Swap(&standby) != &standby {
				s.Log.Info("standing by", "leader", held.Holder.Actor, "pid", held.Holder.PID)
			}
		case ctx.Err() == nil:
			failures++
			s.role.Store(&cutOff)
			s.Log.Error("cannot take the leader's lease", "error", err)
			if failures >= patience {
				s.trouble("lease", err)
			}
		}
		s.passNow.sleep(ctx, retryAfter(failures, min(s.Interval, standbyPoll)))
	}
}

// hold leads for as long as a lease lasts, and then releases it.
func (s *server) hold(lease *store.Lease, reconciler *reconcile.Reconciler, rev *revision) {
	defer lease.Release()
	ctx := lease.Context()
	s.Log.Info("leading", "fleet", rev.fleet(), "store", rev.good.Fleet().Store)
	s.metrics.leader.Set(1)
	defer s.metrics.leader.Set(0)
	if err := s.notifier.Load(ctx, reconciler.Store); err != nil {
		s.Log.Warn("cannot tell which notifications were sent", "error", err)
	}
	s.lead(ctx, &role{name: "leader", ready: true, store: reconciler.Store, location: rev.good.Fleet().Store},
		newDriver(reconciler, reconcile.LoopOptions{Source: "branch " + rev.branch + " of " + mirror.Redact(s.Repo), Watch: s.console.Saw}))
	if errors.Is(context.Cause(ctx), store.ErrLeaseLost) {
		s.Log.Error("lost the leader's lease")
	} else {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		_ = s.deliverOnce(grace)
	}
	s.role.Store(&standby)
	s.metrics.clusters.forget()
}

// lead reconciles, previews and reports until ctx ends or the branch names
// another store. The driver is nil while there is no fleet.
func (s *server) lead(ctx context.Context, as *role, d *driver) {
	s.role.Store(as)
	s.catchUp(ctx)
	ctx, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	reports := newReporter(s, as.store)
	if s.forge.wanted() {
		workers.Go(func() { reports.run(ctx) })
		workers.Go(func() { s.previews.run(ctx) })
	} else {
		s.Log.Info("there is no forge or no token for it, so nothing is previewed and no status is posted")
	}
	work := passer{server: s, driver: d, reports: reports}
	for {
		rev := s.revision.Load()
		if ctx.Err() != nil || rev.good != nil && (d == nil || rev.good.Fleet().Store != as.location) {
			return
		}
		if rev.refusal != "" {
			reports.report(rev, refusedOutright(rev))
		}
		s.notifier.Fleet(time.Now(), notify.Denied, "commit", rev.fleet(), rev.head, rev.refusal)
		wait := s.Interval
		if d != nil {
			wait = work.pass(ctx, rev)
		} else {
			s.metrics.refused.Set(oneIf(rev.refusal != ""))
		}
		s.notifyNow.ring()
		s.passNow.sleep(ctx, wait)
	}
}

// catchUp begins a term, and gives a fetch some time to show where the last
// leader may have got to.
func (s *server) catchUp(ctx context.Context) {
	term := s.term.Add(1)
	s.fetchNow.ring()
	ctx, cancel := context.WithTimeout(ctx, catchUpLimit)
	defer cancel()
	for s.branch.tried.Load() != term && ctx.Err() == nil {
		s.passNow.sleep(ctx, catchUpLimit)
	}
}

// current reports whether a fetch in this term has shown the branch at rev.
func (s *server) current(rev *revision) bool { return rev.term == s.term.Load() }
