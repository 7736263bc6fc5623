package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/cost"
	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// review adds costs, and the findings of schema and policy, to a plan.
func (s *Source) review(ctx context.Context, p *plan.Plan, quotas []plan.Quota, observed bool) error {
	in := policy.Input{
		Fleet: s.Fleet(), Observed: observed, Offline: p.Offline, Quotas: quotas, Now: time.Now(),
		Changes: map[string][]plan.Change{}, Before: map[string]*schema.Cluster{},
		Reservations: p.Reservations, Facts: p.Facts, Schedulers: map[string]string{},
	}
	if s.base != nil {
		if p.Base = s.base.commit; s.base.governor != nil {
			in.Fleet = policy.Governed(s.base.fleet, in.Fleet)
		}
		for i, c := range s.base.fleet.Clusters {
			in.Before[c.Name] = &s.base.fleet.Clusters[i]
		}
	}
	described := map[string]*schema.Cluster{}
	for i, c := range in.Fleet.Clusters {
		described[c.Name] = &in.Fleet.Clusters[i]
	}
	for i := range p.Clusters {
		c := &p.Clusters[i]
		if c.Before != nil {
			in.Before[c.Name] = c.Before
		}
		if after := described[c.Name]; after != nil {
			in.Clusters, in.Changes[c.Name] = append(in.Clusters, c.Name), c.Changes
			c.Cost = new(cost.Change(in.Fleet, in.Before[c.Name], after))
			c.Commitments, in.Schedulers[c.Name] = in.Quotes(*after), c.Scheduler
		}
	}
	verdict, err := s.judge(ctx, in)
	if err != nil {
		return fmt.Errorf("check policy: %w", err)
	}
	p.Rules, p.Unchecked = verdict.Rules, verdict.Unchecked
	p.Findings = slices.Concat(s.snapshot.Findings, s.config.Findings, verdict.Findings, p.Findings)
	for i := range p.Clusters {
		s.place(&p.Clusters[i], verdict.Clusters[p.Clusters[i].Name])
	}
	return nil
}

// place gives a cluster its own mistakes and the rules' findings, each with a
// file and a line.
func (s *Source) place(c *plan.Cluster, judged []plan.Finding) {
	written := s.config.Sources[c.Name]
	c.Findings = slices.Concat(written.Findings, c.Findings, judged)
	for i := range c.Findings {
		if f := &c.Findings[i]; f.File == "" {
			position := written.Locate(f.Path)
			f.File, f.Line = cmp.Or(position.File, "clusters/"+c.Name), position.Line
		}
	}
	slices.SortStableFunc(c.Findings, func(a, b plan.Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
}
