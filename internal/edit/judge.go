package edit

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// judge adds what the policies, and the loader's warnings, say of the clusters
// that have been edited since start.
func (s *session) judge(ctx context.Context, start *session, urgent bool) error {
	clusters := []string{s.result.Cluster}
	for _, change := range s.result.Changes {
		clusters = append(clusters, change.Cluster)
	}
	slices.Sort(clusters)
	clusters = slices.DeleteFunc(slices.Compact(clusters), func(name string) bool { return find(s.config, name) == nil })
	if len(clusters) == 0 {
		return nil
	}
	findings, err := s.findings(ctx, start, clusters)
	if err == nil && urgent && plan.Denied(findings) {
		var earlier []plan.Finding
		earlier, err = start.findings(ctx, start, clusters)
		for i, f := range findings {
			if f.Severity == plan.Deny && slices.ContainsFunc(earlier, func(g plan.Finding) bool { return g.Rule == f.Rule && g.Message == f.Message }) {
				findings[i].Severity, findings[i].Message = plan.Warn, f.Message+" (denied before this edit too, and apply refuses the cluster until it is mended)"
			}
		}
	}
	s.result.Findings = append(s.result.Findings, findings...)
	return err
}

func (s *session) findings(ctx context.Context, start *session, clusters []string) ([]plan.Finding, error) {
	in := policy.Input{Fleet: s.config.Fleet, Clusters: clusters, Before: map[string]*schema.Cluster{}}
	for i, c := range start.config.Fleet.Clusters {
		in.Before[c.Name] = &start.config.Fleet.Clusters[i]
	}
	verdict, err := policy.Check(ctx, s.files, in)
	if err != nil {
		return nil, fmt.Errorf("check policy: %w", err)
	}
	s.result.Rules, s.result.Unchecked = verdict.Rules, verdict.Unchecked
	var findings []plan.Finding
	general := verdict.Findings
	for _, name := range clusters {
		written := s.config.Sources[name]
		for _, f := range slices.Concat(general, written.Findings, verdict.Clusters[name]) {
			if f.File == "" {
				at := written.Locate(f.Path)
				f.File, f.Line = at.File, at.Line
			}
			findings = append(findings, f)
		}
		general = nil
	}
	return findings, nil
}
