package console

import (
	"context"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	// journalEntries is how many of the latest are read.
	journalEntries = 300
	// maxJobsShown bounds the jobs that are listed beside a plan or a request.
	maxJobsShown = 200
)

type clusterPlan struct {
	Cluster     string           `json:"cluster"`
	Steps       []render.Step    `json:"steps"`
	Findings    []plan.Finding   `json:"findings"`
	Jobs        []plan.Job       `json:"jobs" doc:"The first of the running jobs that the steps touch or wait for."`
	JobCount    int              `json:"jobCount"`
	JobsUnknown string           `json:"jobsUnknown,omitempty"`
	Cost        *plan.CostChange `json:"cost,omitempty"`
	Commitments []plan.Quote     `json:"commitments"`
	Error       string           `json:"error,omitempty" doc:"What could not be read. The steps are then unknown."`
}

func (c *Console) showPlan(p plan.Cluster, fleetWide []plan.Finding) clusterPlan {
	return clusterPlan{
		Cluster: p.Name, Steps: render.Steps(p.Changes), Findings: append(listed(fleetWide), p.Findings...),
		Jobs: listed(page(p.Jobs, Paging{Limit: maxJobsShown})), JobCount: len(p.Jobs), JobsUnknown: p.JobsUnknown,
		Cost: p.Cost, Commitments: listed(p.Commitments), Error: c.Hide(p.Error),
	}
}

type changesQuery struct {
	InCluster
	Waiting
}

type changesPage struct {
	Freshness Freshness         `json:"freshness"`
	Commit    *commit           `json:"commit,omitempty" doc:"The one that the plan leads to."`
	Behind    string            `json:"behind,omitempty" doc:"Why that may not be the branch's newest."`
	Plan      clusterPlan       `json:"plan"`
	Pulls     []Pull            `json:"pulls"`
	Events    []render.Event    `json:"events" doc:"The latest of the journal, newest first."`
	Subjects  map[string]string `json:"subjects" doc:"The first line of the message of each commit that they name."`
	History   Freshness         `json:"history"`
}

func (c *Console) routeChanges(api huma.API) {
	read(api, "changes", "/clusters/{cluster}/changes", "The current plan, what it waits for, and the history", func(ctx context.Context, q *changesQuery) (changesPage, error) {
		s, err := c.find(q.Cluster)
		if err != nil {
			return changesPage{}, err
		}
		history := c.history(ctx, s, q.Wait)
		p := changesPage{
			c.freshnessOf(s), c.commit(s.board.planned), c.behind(s.board), c.showPlan(s.plan, s.board.findings), s.pulls(),
			listed(history.value), map[string]string{}, history.freshness(c),
		}
		for _, e := range p.Events {
			if e.Commit != "" {
				p.Subjects[e.Commit] = c.backend.Subject(e.Commit)
			}
		}
		return p, nil
	})
}

func (c *Console) behind(b *board) string {
	switch {
	case b.Refusal != "":
		return "the branch's newest commit is refused: " + c.Hide(b.Refusal)
	case b.fetchError != "":
		return "the branch cannot be fetched: " + b.fetchError
	case b.planned != b.Head:
		return "the branch's newest commit has not been planned yet"
	}
	return ""
}

// history returns the latest events, newest first.
func (c *Console) history(ctx context.Context, s subject, wait bool) reading[[]render.Event] {
	return recall(ctx, &c.answers, question{s.Name, "history"}, c.recent(), wait, func(ctx context.Context) ([]render.Event, error) {
		r, _, err := c.backend.Connect(ctx)
		if err != nil {
			return nil, err
		}
		entries, err := store.Store{Objects: r.Store}.Journal(ctx, s.Name, journalEntries)
		events := render.Events(entries)
		slices.Reverse(events)
		return events, err
	})
}
