package reconcile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// RequestOptions say how a request deals with its user.
type RequestOptions struct {
	// Confirm is shown what the request touches before anything is written. An
	// error from it ends the request.
	Confirm func(plan.Receipt) error
	// Progress is told of the cluster's state after each pass.
	Progress func(Progress)
	// Timeout is how long to work on it. With zero, it is begun and not waited for.
	Timeout time.Duration
}

// Request files a request, and works on it until it is done or the timeout
// passes. It changes nothing else, whatever the config says. Filing needs no
// lease, and whoever holds that carries the request out.
func (r *Reconciler) Request(ctx context.Context, target Target, cluster string, request plan.Request, o RequestOptions) (plan.Receipt, error) {
	target.Only, target.Precedes = []string{cluster}, nil
	run := r.newRun(target, time.Now())
	run.serving = true
	seen, err := run.observe(ctx)
	if err != nil {
		return plan.Receipt{}, err
	}
	v := seen.view(cluster)
	request.ID, request.Actor, request.Time = strings.ToLower(rand.Text()[:12]), r.Actor, time.Now().UTC()
	filed, receipt, err := run.weigh(seen, v, request)
	if err == nil && request.Verb == plan.VerbReplace {
		err = run.checkImages(ctx, seen, v, filed.Nodes)
	}
	if err != nil {
		return receipt, err
	}
	if err := o.Confirm(receipt); err != nil {
		return receipt, err
	}
	filed.Time = time.Now().UTC()
	note := strings.TrimSuffix(planner.Summary(filed.Request)+": "+request.Reason, ": ")
	if request.Verb == plan.VerbDismiss {
		note += " (" + strings.Join(v.faults(filed.Nodes), "; ") + ")"
	}
	if err := run.journal(ctx, v, store.Entry{Event: store.Requested, Note: note}); err != nil {
		return receipt, err
	}
	if err := store.FileRequest(ctx, v.mailbox, filed, v.spent); err != nil {
		return receipt, fmt.Errorf("file the request: %w", err)
	}
	err = run.follow(ctx, &receipt, o)
	return receipt, err
}

// spent reports whether nobody needs a request any more, its author included.
func (v *view) spent(request store.Request) bool {
	progress, begun := v.ledger.Requests[request.ID]
	return time.Since(request.Time) > 2*planner.RequestLife && (progress.Done || !begun)
}

// serveOnly replaces a cluster's work by what its requests need.
func (r *run) serveOnly(o observation, v *view) {
	v.work, v.repairing, v.forgetting = planner.Output{}, true, false
	if v.record != nil {
		v.goal = v.record.Accepted
	} else if v.described != nil {
		v.goal = r.target.revision(*v.described)
	}
	if v.unknown == nil && v.goal.Spec.Name != "" {
		v.work = r.planToward(o, v, planner.Serve)
	}
}

// follow makes passes until a request is done. It holds the lease only while it
// has steps to start, since a drain can last for weeks.
func (r *run) follow(ctx context.Context, receipt *plan.Receipt, o RequestOptions) error {
	claim := store.Claim{Actor: r.Actor}
	deadline, stumbles := time.Now().Add(o.Timeout), 0
	for changed, said := time.Now(), ""; ; {
		v, progress, err := r.serveOnce(ctx, &claim)
		switch {
		case err == nil:
			stumbles = 0
		case contended(err):
			progress.Obstacle = err.Error()
		default:
			if stumbles++; stumbles >= maxStumbles || errors.Is(err, providers.ErrRefused) || ctx.Err() != nil {
				return fmt.Errorf("the request is filed, and the next apply or the loop will carry it out: %w", err)
			}
			progress.Obstacle = err.Error()
		}
		if v != nil {
			v.account(receipt)
			if problem := v.successorProblem(receipt.Request); problem != "" && !receipt.Done {
				progress.Obstacle = cmp.Or(progress.Obstacle, problem)
			}
			if len(progress.Waiting)+len(progress.Started) == 0 {
				// No change stands for the jobs that a drain waits for.
				progress.Obstacle = cmp.Or(progress.Obstacle, receipt.Waiting)
			}
			if receipt.Waiting == "" && !receipt.Done {
				receipt.Waiting = cmp.Or(progress.Obstacle, "it is being carried out")
			}
		}
		if o.Progress != nil {
			o.Progress(progress)
		}
		if receipt.Done || time.Now().After(deadline) {
			return nil
		}
		if receipt.Waiting != said || len(progress.Started) > 0 {
			changed, said = time.Now(), receipt.Waiting
		}
		if err := pause(ctx, changed, time.Until(deadline)); err != nil {
			return err
		}
	}
}

func (r *run) serveOnce(ctx context.Context, claim *store.Claim) (*view, Progress, error) {
	progress := Progress{Cluster: r.target.Only[0]}
	look := func() (*view, error) {
		p, err := r.pass(ctx)
		if err != nil {
			return nil, err
		}
		v := p.view(progress.Cluster)
		if v.unknown == nil && v.mailbox == nil {
			return nil, fmt.Errorf("%w: the cluster has been deleted", providers.ErrRefused)
		}
		return v, v.unknown
	}
	v, err := look()
	if err != nil {
		return nil, progress, err
	}
	if len(v.steps()) > 0 {
		claim.Mailbox = v.mailbox
		lease, err := claim.Try(ctx)
		if err != nil {
			return v, progress, err
		}
		defer lease.Release()
		// What was read before the lease may be out of date.
		if v, err = look(); err != nil {
			return nil, progress, err
		}
		if err := r.act(lease.Context(), v); err != nil {
			return v, progress, err
		}
		progress.Started = v.steps()
	} else if len(v.failures) > 0 {
		err = r.act(ctx, v)
	}
	progress.Waiting = v.waiting()
	return v, progress, err
}

// account says in a receipt how far its request has got.
func (v *view) account(receipt *plan.Receipt) {
	request := receipt.Request
	progress := v.ledger.Requests[request.ID]
	receipt.Done, receipt.Error, receipt.Waiting = progress.Done, progress.Error, ""
	if !progress.Done {
		receipt.Waiting = v.describe(v.waiting())
		return
	}
	// A drain is a cordon to the planner, so that no plan waits for its jobs.
	if request.Verb == plan.VerbDrain && progress.Error == "" {
		if jobs, unknown := v.jobsOn(request.Nodes, true); unknown != "" {
			receipt.Done, receipt.Waiting = false, "the nodes are closed, and their jobs are unknown: "+unknown
		} else if len(jobs) > 0 {
			receipt.Done, receipt.Waiting = false, fmt.Sprintf("the nodes are closed, and job %s (%s) still runs there", jobs[0].ID, jobs[0].User)
			if len(jobs) > 1 {
				receipt.Waiting += fmt.Sprintf(", with %d more", len(jobs)-1)
			}
			for _, job := range v.report.Jobs {
				if job.Blocker != "" && slices.ContainsFunc(jobs, func(j plan.Job) bool { return j.ID == job.ID }) {
					receipt.Waiting += fmt.Sprintf("; %s stays, since %s", job.ID, job.Blocker)
					break
				}
			}
		}
	}
}

// successorProblem says why a new machine that a request asked for is not ready.
func (v *view) successorProblem(request plan.Request) string {
	i := slices.IndexFunc(v.requests, func(filed store.Request) bool { return filed.ID == request.ID })
	if i < 0 || request.Verb != plan.VerbReplace || planner.Silence(v.report, v.head(), time.Now()) != "" {
		return ""
	}
	for _, node := range v.report.Nodes {
		if old := v.requests[i].Instances[node.Name]; old != "" && node.InstanceID != "" && node.InstanceID != old && !node.Ready && node.Problem != "" {
			return "the new " + node.Name + " is not ready: " + node.Problem
		}
	}
	return ""
}
