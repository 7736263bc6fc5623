package server

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/schema/plan"
)

// passTimeout ends a pass that a call has hung, while the lease lives on.
const passTimeout = 10 * time.Minute

// A passer makes the leader's passes, and tells everyone how each went.
type passer struct {
	*server
	driver  *driver
	reports *reporter

	pacer    pacer
	failures int
	// head is the commit of the last pass, and since is when it first was or, if
	// that is later, when it last had only long waits.
	head  string
	since time.Time
	// states holds each cluster's state at the last pass.
	states map[string]plan.State
}

// pass returns how long to wait for the next.
func (p *passer) pass(ctx context.Context, rev *revision) time.Duration {
	began := time.Now()
	if rev.head != p.head {
		p.head, p.since = rev.head, began
		if rev.refusal == "" {
			p.reports.report(rev, status(forge.Pending, "Applying"))
		}
	}
	limited, cancel := context.WithTimeoutCause(ctx, passTimeout, fmt.Errorf("the pass was not over after %s", passTimeout))
	defer cancel()
	round, err := p.driver.pass(limited, rev, p.current(rev))
	if ctx.Err() != nil {
		return 0
	}
	now := time.Now()
	p.metrics.passSeconds.Observe(now.Sub(began).Seconds())
	p.trouble("pass", err)
	p.console.Passed(round, err)
	if err != nil {
		p.failures++
		p.metrics.passes.WithLabelValues("error").Inc()
		p.Log.Error("cannot reconcile", "commit", rev.head, "error", err)
		if rev.refusal == "" {
			p.reports.report(rev, status(forge.Errored, "Will try again: "+err.Error()))
		}
		return retryAfter(p.failures, p.Interval)
	}
	p.failures = 0
	p.log(round)
	p.notifier.Round(now, rev.fleet(), round, false)
	if resting(round) {
		p.since = now
	}
	if rev.refusal == "" {
		p.reports.report(rev, judge(round, now.Sub(p.since) > p.StuckAfter))
	}
	p.metrics.clusters.record(round, now.Unix())
	p.metrics.refused.Set(oneIf(rev.refusal != "" || round.Plan.Denied()))
	if !slices.ContainsFunc(round.Outcomes, func(o plan.Outcome) bool { return o.State == plan.Failed }) {
		p.metrics.lastPass.SetToCurrentTime()
	}
	p.metrics.passes.WithLabelValues("ok").Inc()
	if soon := p.pacer.after(now, round); round.Busy {
		return min(soon, p.Interval)
	}
	return p.Interval
}

// log writes what was started, and each change of state. A pass that finds
// nothing new writes nothing.
func (p *passer) log(round plan.Round) {
	states := map[string]plan.State{}
	for _, o := range round.Outcomes {
		log := p.Log.With("cluster", o.Cluster, "commit", round.Plan.Commit)
		p.metrics.started.Add(float64(len(o.Started)))
		for rest := o.Started; len(rest) > 0; {
			first, n := rest[0], 1
			for n < len(rest) && rest[n].Action == first.Action && rest[n].Kind == first.Kind && rest[n].Cause == first.Cause {
				n++
			}
			log.Info("started", "change", fmt.Sprintf("%s %s", first.Action, first.Kind), "cause", first.Cause, "name", first.Name, "count", n)
			rest = rest[n:]
		}
		if states[o.Cluster] = o.State; o.State != p.states[o.Cluster] {
			level := slog.LevelInfo
			if slices.Contains([]plan.State{plan.Refused, plan.Failed, plan.Held, plan.Drifted}, o.State) {
				level = slog.LevelWarn
			}
			log.Log(context.Background(), level, "cluster is "+string(o.State), "state", o.State, "reason", o.Reason)
		}
	}
	p.states = states
}
