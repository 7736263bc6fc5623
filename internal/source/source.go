// Package source reads a config repo, and reviews plans against its schema and
// its policies.
package source

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/gitrepo"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Source is a config repo at one commit, in its working tree, or as a merge
// would leave it.
type Source struct {
	repo     *gitrepo.Repo
	snapshot gitrepo.Snapshot
	config   load.Config
	// workingTree is set unless the snapshot was read from Git.
	workingTree bool
	// base is nil unless the source is a merge.
	base *base
}

// Read loads the repo around dir at ref, or its working tree if ref is empty.
// Mistakes in the repo are not errors: they become findings.
func Read(ctx context.Context, dir, ref string) (*Source, error) {
	repo, err := gitrepo.Open(dir)
	if err != nil {
		return nil, err
	}
	s := &Source{repo: repo, workingTree: ref == ""}
	if s.snapshot, err = repo.Read(ref); err != nil {
		return nil, err
	}
	s.config, err = load.Files(ctx, s.snapshot.Files)
	return s, err
}

// edited reports whether s is a working tree whose config is not its commit's.
func (s *Source) edited() bool {
	if !s.workingTree || s.Commit() == "" {
		return false
	}
	// A commit that cannot be read does not vouch for the files either.
	committed, err := s.repo.Read(s.Commit())
	return err != nil || !maps.EqualFunc(committed.Files, s.snapshot.Files, bytes.Equal)
}

// Root returns the directory that holds clusters/.
func (s *Source) Root() string { return s.repo.Root() }

// Commit returns the commit that was read, that the working tree is based on,
// or that was merged. It is empty when there is none.
func (s *Source) Commit() string { return s.snapshot.Commit }

// Fleet returns the fleet, with the clusters that have no mistakes. A merge's
// has the base's store.
func (s *Source) Fleet() schema.Fleet {
	fleet := s.config.Fleet
	if s.base != nil && s.base.governor != nil {
		fleet.Store = s.base.fleet.Store
	}
	if s.Storeless() {
		fleet.Store = unreadStore
	}
	return fleet
}

// Usable reports whether enough was read to know the fleet, its store, and
// which clusters it has. A repo with no config has only the defaults, which
// would name some other fleet.
func (s *Source) Usable() bool {
	return s.config.Fleet.Name != "" && s.Fleet().Store != "" && hasConfig(s.snapshot) && !plan.Denied(s.snapshot.Findings)
}

// Validate judges the named clusters, or all of them, without the cloud.
func (s *Source) Validate(ctx context.Context, only []string) (plan.Plan, error) {
	p := plan.Plan{Version: plan.Version, Commit: s.snapshot.Commit}
	names := slices.Sorted(maps.Keys(s.config.Sources))
	for _, name := range only {
		if !slices.Contains(names, name) && s.Usable() {
			return p, fmt.Errorf("there is no cluster %q; the repo has %s", name, cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	for _, name := range names {
		if len(only) == 0 || slices.Contains(only, name) {
			p.Clusters = append(p.Clusters, plan.Cluster{Name: name})
		}
	}
	err := s.review(ctx, &p, nil, false)
	p.Tidy()
	return p, err
}

// Target returns what the reconciler should reach for the named clusters, or
// for all of them.
func (s *Source) Target(only []string) reconcile.Target {
	target := reconcile.Target{
		Fleet: s.Fleet(), Only: only, Commit: s.snapshot.Commit, Author: s.snapshot.Author, Edited: s.edited(),
		Review: func(ctx context.Context, p *plan.Plan, quotas []plan.Quota) error {
			return s.review(ctx, p, quotas, !p.Offline)
		},
	}
	if s.base != nil {
		target.Base = &s.base.fleet
	}
	valid := s.valid()
	for name := range s.config.Sources {
		if !valid[name] {
			target.Invalid = append(target.Invalid, name)
		}
	}
	if s.snapshot.Commit != "" {
		// Every cluster asks at every pass, and nearly always about one commit.
		answers := map[string]bool{}
		target.Precedes = func(commit string) (precedes bool, err error) {
			precedes, known := answers[commit]
			if !known {
				if precedes, err = s.precedes(commit); err == nil {
					answers[commit] = precedes
				}
			}
			return precedes, err
		}
	}
	if s.snapshot.Commit != "" && s.base == nil {
		target.Committed = s.snapshot.Committed
		target.Unfetched = func(commit string, made time.Time) bool { return s.repo.Unfetched(commit, made, s.snapshot.Committed) }
	}
	return target
}

// maxFallBack is how many commits LastUsable looks at.
const maxFallBack = 20

// LastUsable returns the nearest commit at or before s that is Usable, or nil.
// It gives up at runaway CUE, which takes seconds to refuse each time.
func (s *Source) LastUsable(ctx context.Context, dir string) *Source {
	for back, last := 0, s; back < maxFallBack && s.Commit() != "" && !last.ranAway(); back++ {
		earlier, err := Read(ctx, dir, fmt.Sprintf("%s~%d", s.Commit(), back))
		if err != nil {
			break
		}
		if earlier.Usable() {
			return earlier
		}
		last = earlier
	}
	return nil
}

// ranAway reports whether the whole config, or its shared files, met a limit on
// time or memory.
func (s *Source) ranAway() bool { return slices.ContainsFunc(s.config.Findings, runaway) }

// MetLimit reports whether any part of the config met a limit on time or memory.
// On a less busy computer it may load. s may be nil.
func (s *Source) MetLimit() bool {
	if s == nil {
		return false
	}
	for _, cluster := range s.config.Sources {
		if slices.ContainsFunc(cluster.Findings, runaway) {
			return true
		}
	}
	return s.ranAway()
}

func runaway(f plan.Finding) bool { return f.Rule == "limits" }

// TargetUnder returns the target for a source that is not Usable. It has the
// name and store of good, an earlier source that is, and every cluster of either
// is invalid, so that each is repaired and none is changed or taken as removed.
func (s *Source) TargetUnder(good *Source) reconcile.Target {
	names := slices.Concat(slices.Collect(maps.Keys(good.config.Sources)), slices.Collect(maps.Keys(s.config.Sources)))
	slices.Sort(names)
	return reconcile.Target{
		Fleet:   schema.Fleet{Name: good.Fleet().Name, Store: good.Fleet().Store},
		Invalid: slices.Compact(names), Commit: s.snapshot.Commit, Author: s.snapshot.Author,
		Review: func(_ context.Context, p *plan.Plan, _ []plan.Quota) error {
			p.Findings = slices.Concat(s.snapshot.Findings, s.config.Findings, p.Findings)
			if !plan.Denied(p.Findings) {
				p.Findings = append(p.Findings, plan.Finding{
					Rule: "layout", Severity: plan.Deny, File: "clusters",
					Message: "the fleet's name and store cannot be worked out; run muster validate on this commit",
				})
			}
			for i := range p.Clusters {
				s.place(&p.Clusters[i], nil)
			}
			return nil
		},
	}
}

func (s *Source) valid() map[string]bool {
	valid := map[string]bool{}
	for _, c := range s.config.Fleet.Clusters {
		valid[c.Name] = true
	}
	return valid
}
