package console

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// Seen holds a request to its preview.
type Seen struct {
	Shown []string `json:"shown,omitempty" doc:"The IDs of the preview's jobs, even if there are none. If this is given, and the request would now end any other job or the jobs have become unknown, it is refused."`
}

// exceeds reports whether a request would now end a job that its preview did not list.
func (s Seen) exceeds(now plan.Receipt) bool {
	r := now.Request
	if s.Shown == nil || r.Verb != plan.VerbRestart && r.Verb != plan.VerbCancel && !r.Force {
		return false
	}
	shown := map[string]bool{}
	for _, id := range s.Shown {
		shown[id] = true
	}
	return now.JobsUnknown != "" || slices.ContainsFunc(now.Jobs, func(j plan.Job) bool { return !shown[j.ID] })
}

type reasonInput struct {
	Seen
	Reason string `json:"reason,omitempty" maxLength:"200" doc:"One line for the journal."`
}

type nodesInput struct {
	Seen
	Nodes  []string `json:"nodes" minItems:"1" maxItems:"50000" doc:"Full names."`
	Reason string   `json:"reason,omitempty" maxLength:"200" doc:"One line for the journal, and for Slurm."`
}

type forcibleInput struct {
	Seen
	Nodes  []string `json:"nodes" minItems:"1" maxItems:"50000" doc:"Full names."`
	Reason string   `json:"reason,omitempty" maxLength:"200" doc:"One line for the journal, and for Slurm."`
	Force  bool     `json:"force,omitempty" doc:"End the nodes' jobs, in place of waiting for them."`
}

type jobsInput struct {
	Seen
	Jobs   []string `json:"jobs" minItems:"1" maxItems:"1000"`
	Reason string   `json:"reason,omitempty" maxLength:"200"`
}

type purchaseInput struct {
	Pool  string  `json:"pool"`
	Total float64 `json:"total,omitempty" doc:"The whole obligation in US dollars, as the preview gives it or rounded up. A purchase needs it."`
}

// errShown ends a preview at the point where a command would ask.
var errShown = errors.New("only a preview was asked for")

// routeRequests registers what is momentary, and so no edit.
func (c *Console) routeRequests(api huma.API) {
	running := needs(notTerminated, hasMachines)
	for _, r := range []struct {
		name, summary string
		verb          plan.Verb
	}{
		{"cordon", "Close nodes to new jobs", plan.VerbCordon},
		{"uncordon", "Open nodes to jobs again", plan.VerbUncordon},
		{"restart-nodes", "Reset nodes now, whatever runs on them", plan.VerbRestart},
		{"dismiss-faults", "Have nodes forget their faults, and run their checks again", plan.VerbDismiss},
	} {
		act(c, api, action{name: r.name, summary: r.summary, role: operator, bars: running}, func(ctx context.Context, d deed, s subject, in nodesInput) (plan.Receipt, error) {
			return c.request(ctx, d, s, in.Seen, plan.Request{Verb: r.verb, Nodes: in.Nodes, Reason: in.Reason})
		})
	}
	for _, r := range []struct {
		name, summary string
		verb          plan.Verb
	}{
		{"drain", "Close nodes to new jobs, and wait until they are empty", plan.VerbDrain},
		{"replace-nodes", "Give nodes new machines, each once it is empty", plan.VerbReplace},
	} {
		act(c, api, action{name: r.name, summary: r.summary, role: operator, bars: running}, func(ctx context.Context, d deed, s subject, in forcibleInput) (plan.Receipt, error) {
			return c.request(ctx, d, s, in.Seen, plan.Request{Verb: r.verb, Nodes: in.Nodes, Reason: in.Reason, Force: in.Force})
		})
	}
	for _, r := range []struct {
		name, summary string
		request       plan.Request
	}{
		{"restart-workers", "Reset every worker at once", plan.Request{Verb: plan.VerbRestart}},
		{"restart-cluster", "Reset every machine at once", plan.Request{Verb: plan.VerbRestart, All: true}},
		{"resume-repairs", "Go on with repairs that a breaker has stopped", plan.Request{Verb: plan.VerbResume}},
	} {
		act(c, api, action{name: r.name, summary: r.summary, role: operator, bars: running}, func(ctx context.Context, d deed, s subject, in reasonInput) (plan.Receipt, error) {
			request := r.request
			request.Reason = in.Reason
			return c.request(ctx, d, s, in.Seen, request)
		})
	}
	act(c, api, action{name: "delete-jobs", summary: "End jobs. A viewer may end only their own", role: viewer, bars: running},
		func(ctx context.Context, d deed, s subject, in jobsInput) (plan.Receipt, error) {
			return c.request(ctx, d, s, in.Seen, plan.Request{Verb: plan.VerbCancel, Jobs: in.Jobs, Reason: in.Reason})
		})
	act(c, api, action{name: "buy-commitment", summary: "Buy a pool's commitment, which cannot be cancelled", role: admin, bars: needs(notEnded, inCloud)}, c.buy)
}

// as returns the fleet's reconciler, acting in a person's name.
func (c *Console) as(ctx context.Context, p person) (*reconcile.Reconciler, reconcile.Target, error) {
	shared, target, err := c.backend.Connect(ctx)
	if err != nil {
		return nil, target, err
	}
	own := *shared
	own.Actor = p.String()
	return &own, target, nil
}

// request files one and takes its first step. The loop carries it on.
func (c *Console) request(ctx context.Context, d deed, s subject, seen Seen, request plan.Request) (plan.Receipt, error) {
	if d.digest != "" {
		return plan.Receipt{}, huma.Error422UnprocessableEntity("a request has no digest; hold it to its preview with shown")
	}
	r, target, err := c.as(ctx, d.person)
	if err != nil {
		return plan.Receipt{}, err
	}
	weighed := false
	receipt, err := r.Request(ctx, target, s.Name, request, reconcile.RequestOptions{Confirm: func(receipt plan.Receipt) error {
		// The jobs are those that were read just now, and not those that a page showed.
		weighed = true
		anothers := func(j plan.Job) bool { return !d.owns(s.Spec, j.User) }
		switch {
		case d.lacks(operator) != "" && receipt.JobsUnknown != "":
			return huma.Error403Forbidden("a viewer may end only their own jobs, and whose these are is unknown: " + receipt.JobsUnknown)
		case d.lacks(operator) != "" && (len(receipt.Jobs) == 0 || slices.ContainsFunc(receipt.Jobs, anothers)):
			return huma.Error403Forbidden("a viewer may end only their own jobs: those of the user whose email in the config is theirs")
		case d.preview:
			return errShown
		case seen.exceeds(receipt):
			return huma.Error409Conflict("nothing was done, since this would now end a job that was not shown; look at the jobs again")
		}
		return nil
	}})
	receipt.Jobs, receipt.Warnings = listed(receipt.Jobs), listed(receipt.Warnings)
	return receipt, c.verdict(err, weighed)
}

// verdict words the error of something that is weighed, and then done.
func (c *Console) verdict(err error, weighed bool) error {
	switch {
	case errors.Is(err, errShown):
		return nil
	case err != nil && !weighed:
		return huma.Error409Conflict(c.Hide(err.Error()))
	}
	return err
}

func (c *Console) buy(ctx context.Context, d deed, s subject, in purchaseInput) (plan.Quote, error) {
	r, target, err := c.as(ctx, d.person)
	if err != nil {
		return plan.Quote{}, err
	}
	weighed := false
	quote, err := r.BuyCommitment(ctx, target, s.Name, in.Pool, func(q plan.Quote) error {
		if weighed = true; d.preview {
			return errShown
		} else if in.Total != *q.Total && in.Total != math.Ceil(*q.Total) {
			return huma.Error422UnprocessableEntity("that is not the total, so nothing was bought")
		}
		return nil
	})
	return quote, c.verdict(err, weighed)
}
