package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

type proposal struct {
	Edit    edit.Result   `json:"edit" doc:"It has no files if the config says so already, or if it is refused. Its pullRequest has only a branch when there is no forge."`
	Refused bool          `json:"refused" doc:"Schema or policy stands in the way, as the edit's findings say. Only a preview has this set."`
	Digest  string        `json:"digest,omitempty" doc:"Pass it back to propose this very edit or none."`
	Plans   []clusterPlan `json:"plans" doc:"In a preview, what merging it would do."`
	Warning string        `json:"warning,omitempty"`
}

// propose turns an edit into a pull request or, in a preview, into a plan.
func (c *Console) propose(ctx context.Context, d deed, req edit.Request) (proposal, error) {
	p := proposal{Plans: []clusterPlan{}}
	err := c.backend.Stage(ctx, req, d.author(), func(s Stage) (err error) {
		p.Edit, p.Refused, p.Digest = s.Result, s.Refused(), s.Digest
		switch {
		case p.Refused && !d.preview:
			return refusal(s.Findings)
		case d.digest != "" && d.digest != s.Digest && !d.preview:
			return huma.Error409Conflict("the branch has changed since the preview, and the edit with it; look at it again")
		case s.Commit == nil:
			return nil
		case d.preview:
			planned, err := s.Plan(ctx)
			p.Plans = c.plansOf(s.Cluster, planned, err)
			return nil
		}
		p.Edit.PullRequest, err = s.Open(ctx)
		return err
	})
	if bad, is := errors.AsType[BadEdit](err); is {
		return p, huma.Error422UnprocessableEntity(c.Hide(bad.Error()))
	} else if pr := p.Edit.PullRequest; err == nil && pr != nil && !pr.Existing {
		if err := c.record(ctx, d, p.Edit); err != nil {
			p.Warning = "the commit says who proposed this, but the journal could not be written: " + c.Hide(err.Error())
		}
	}
	return p, err
}

func refusal(findings []plan.Finding) error {
	var reasons []error
	for _, f := range findings {
		if f.Severity == plan.Deny {
			reasons = append(reasons, &huma.ErrorDetail{Message: f.Message, Location: fmt.Sprintf("%s:%d", f.File, f.Line), Value: f.Rule})
		}
	}
	return huma.Error422UnprocessableEntity("the edit is refused", reasons...)
}

// plansOf keeps the plan of the edited cluster, and of any other that the edit changes.
func (c *Console) plansOf(edited string, p plan.Plan, err error) []clusterPlan {
	if err != nil {
		p = plan.Plan{Clusters: []plan.Cluster{{Name: edited, Error: err.Error()}}}
	} else if !slices.ContainsFunc(p.Clusters, func(c plan.Cluster) bool { return c.Name == edited }) {
		p.Clusters = append(p.Clusters, plan.Cluster{Name: edited})
	}
	var plans []clusterPlan
	for _, one := range p.Clusters {
		if one.Name == edited {
			plans = slices.Insert(plans, 0, c.showPlan(one, p.Findings))
		} else if slices.ContainsFunc(one.Changes, func(c plan.Change) bool { return !c.Existing }) {
			plans = append(plans, c.showPlan(one, nil))
		}
	}
	return plans
}

func (c *Console) record(ctx context.Context, d deed, result edit.Result) error {
	r, _, err := c.backend.Connect(ctx)
	if err != nil {
		return err
	}
	note := result.Title + ", as " + cmp.Or(result.PullRequest.URL, "branch "+result.PullRequest.Branch)
	return store.Store{Objects: r.Store}.Append(ctx, result.Cluster, store.Entry{Event: store.Proposed, Time: time.Now(), Actor: d.String(), Note: note})
}
