package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// An action is something that a person can do to a cluster.
type action struct {
	name, summary string
	role          role
	// bars each say why the cluster's state rules it out, or return "". The pages and
	// the API ask the same ones.
	bars []func(subject) string
	// typed is set if the cluster's name must be typed to take it.
	typed bool
}

func (a action) barred(s subject) string {
	for _, bar := range a.bars {
		if why := bar(s); why != "" {
			return why
		}
	}
	return ""
}

func needs(bars ...func(subject) string) []func(subject) string { return bars }

func described(s subject) string {
	if s.spec() == nil {
		return "the cluster's config cannot be read"
	}
	return ""
}

func notEnded(s subject) string {
	switch {
	case s.Phase == plan.PhaseTerminating, s.Phase == plan.PhaseTerminated, s.Phase == plan.PhaseFailed:
		return "the cluster is " + strings.ToLower(string(s.Phase))
	case s.spec() != nil && s.spec().State == schema.StateTerminated:
		return "the cluster is to be terminated"
	}
	return described(s)
}

func notTerminated(s subject) string {
	if s.Phase == plan.PhaseTerminated || s.Phase == plan.PhaseFailed {
		return notEnded(s)
	}
	return ""
}

func hasMachines(s subject) string {
	if s.Phase == plan.PhaseUnknown {
		return "the cluster cannot be read"
	} else if len(s.Nodes) == 0 {
		return "the cluster has no machines"
	}
	return ""
}

func inCloud(s subject) string {
	if spec := s.spec(); spec != nil && spec.GCP == nil {
		return "the cluster is on existing hosts, which muster does not make"
	}
	return described(s)
}

func deletable(s subject) string {
	switch {
	case s.failure != "" || s.board.failure != "" || s.Phase == plan.PhaseUnknown:
		return "the cluster's state is unknown, so it may be running"
	case s.Phase != plan.PhaseTerminated && s.Phase != plan.PhaseFailed && s.Phase != plan.PhaseAbsent:
		return "only a terminated or failed cluster can be deleted"
	}
	return ""
}

type actionCall[Body any] struct {
	InCluster
	Digest  string `query:"digest" doc:"That of an edit's preview. If the edit would now be another, it is refused."`
	Confirm string `query:"confirm" doc:"The cluster's name, which terminate and delete need."`
	Body    Body
}

// A deed is one call of an action.
type deed struct {
	visitor
	preview bool
	digest  string
}

// act registers an action and its preview, which changes nothing.
func act[Body, Out any](c *Console, api huma.API, a action, do func(context.Context, deed, subject, Body) (Out, error)) {
	c.actions[a.name] = a
	both(c, api, a, "/clusters/{cluster}/actions/"+a.name, func(ctx context.Context, d deed, in *actionCall[Body]) (out Out, about string, err error) {
		s, err := c.find(in.Cluster)
		if err != nil {
			return out, in.Cluster, err
		} else if why := a.barred(s); why != "" {
			return out, in.Cluster, huma.Error409Conflict(why)
		} else if a.typed && !d.preview && in.Confirm != s.Name {
			return out, in.Cluster, huma.Error422UnprocessableEntity(fmt.Sprintf("this cannot be undone; to go ahead, give the cluster's name, %s, as confirm", s.Name))
		}
		d.digest = in.Digest
		out, err = do(ctx, d, s, in.Body)
		return out, in.Cluster, err
	})
}

// both registers a route and the route of its preview. The two are apart so that no
// slip in a parameter can turn one into the other.
func both[In, Out any](c *Console, api huma.API, a action, route string, do func(context.Context, deed, *In) (Out, string, error)) {
	for _, preview := range []bool{false, true} {
		op := huma.Operation{OperationID: a.name, Method: http.MethodPost, Path: route, Summary: a.summary}
		if preview {
			op.OperationID, op.Path, op.Summary = "preview-"+a.name, route+"/preview", "Show what "+a.name+" would do, and do nothing"
		}
		register(api, op, a.role, func(ctx context.Context, in *In) (Out, error) {
			if !preview {
				ctx = context.WithoutCancel(ctx)
			}
			ctx, cancel := context.WithTimeout(ctx, actionTimeout)
			defer cancel()
			d := deed{visitor: visitorOf(ctx), preview: preview}
			out, cluster, err := do(ctx, d, in)
			if _, worded := errors.AsType[huma.StatusError](err); err != nil && !worded {
				err = huma.Error502BadGateway(c.Hide(err.Error()))
			}
			if log := c.Log.With("person", d.String(), "action", a.name, "cluster", cluster); !preview && err != nil {
				log.Warn("an action was not taken", "error", err)
			} else if !preview {
				log.Info("took an action")
				c.forced.Store(new(time.Now()))
				c.backend.Look(true)
			}
			return out, err
		})
	}
}
