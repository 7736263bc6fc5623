package source

import (
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/gitrepo"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/policy"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// lookBack is how many commits behind a broken base are tried for a sound one.
const lookBack = 10

// unreadStore stands for the store of a merge that is Storeless.
const unreadStore = ".muster"

// A base is what a source was merged into.
type base struct {
	commit string
	// governor is the commit whose limits, waivers, prices and store hold: the
	// base, or the last one before it that loads. It is nil when there is none.
	governor *Source
	// rules holds the policies that judge the merge. They are the base's even
	// when its CUE does not load. It is nil when the head's own must serve.
	rules *policy.Side
	// fleet is what the base asks for.
	fleet schema.Fleet
	// storeless is set when no store can be read without trusting the head.
	storeless bool
	findings  []plan.Finding
}

// ReadMerge loads what merging head, or the working tree if that is empty, into
// the revision into would give. The result is judged by the base's rules and
// uses the base's store. A conflict leaves it unusable, with a denial.
func ReadMerge(ctx context.Context, dir, into, head string) (*Source, error) {
	repo, err := gitrepo.Open(dir)
	if err != nil {
		return nil, err
	}
	merge, err := repo.Merge(into, head)
	if err != nil {
		return nil, err
	}
	s := &Source{repo: repo, snapshot: merge.Result}
	var loads errgroup.Group
	loads.Go(func() (err error) {
		s.base, err = readBase(ctx, repo, merge.Base)
		return err
	})
	loads.Go(func() (err error) {
		// A conflict leaves nothing to load.
		if s.snapshot.Files != nil {
			s.config, err = load.Files(ctx, s.snapshot.Files)
		}
		return err
	})
	if err := loads.Wait(); err != nil {
		return nil, err
	}
	s.guardStore(merge.Changed)
	return s, nil
}

func readBase(ctx context.Context, repo *gitrepo.Repo, snapshot gitrepo.Snapshot) (*base, error) {
	b := &base{commit: snapshot.Commit}
	// wanting holds the clusters that the base describes with mistakes. They
	// still run as they were last described.
	var wanting []string
	tip, stopped := snapshot, false
	for step := 0; step <= lookBack && hasConfig(snapshot); step++ {
		config, err := load.Files(ctx, snapshot.Files)
		if err != nil {
			return nil, fmt.Errorf("load commit %.12s: %w", snapshot.Commit, err)
		}
		s := &Source{repo: repo, snapshot: snapshot, config: config}
		stopped = stopped || s.ranAway()
		if b.governor == nil && s.sound() {
			b.governor, b.fleet = s, config.Fleet
			b.fleet.Clusters, wanting = nil, slices.Collect(maps.Keys(config.Sources))
		}
		for _, c := range config.Fleet.Clusters {
			if i := slices.Index(wanting, c.Name); i >= 0 {
				b.fleet.Clusters, wanting = append(b.fleet.Clusters, c), slices.Delete(wanting, i, i+1)
			}
		}
		wanting = slices.DeleteFunc(wanting, func(name string) bool { _, exists := config.Sources[name]; return !exists })
		if b.governor != nil && len(wanting) == 0 {
			break
		}
		// History ends at a first commit, and at the edge of a shallow clone.
		if snapshot, err = repo.Read(snapshot.Commit + "^"); err != nil {
			break
		}
	}
	if b.governor == nil && stopped {
		// A busy computer must not leave a change to be judged by its own limits.
		return nil, fmt.Errorf("load the base, commit %.12s: evaluating it took too much time or memory; "+
			"try again, and if muster validate --ref %.12[1]s says the same, mend the base directly", tip.Commit)
	}
	slices.SortFunc(b.fleet.Clusters, func(a, b schema.Cluster) int { return strings.Compare(a.Name, b.Name) })
	b.chooseRules(tip)
	return b, nil
}

// sound reports whether the fleet's own settings were read in full. They are in
// a repo whose only mistake is that it has no cluster yet.
func (s *Source) sound() bool {
	return s.Usable() && !slices.ContainsFunc(s.config.Findings, func(f plan.Finding) bool {
		return f.Severity == plan.Deny && (len(s.config.Sources) > 0 || f.Rule != "layout")
	})
}

// chooseRules settles what judges a merge into tip, and says so if that is not
// simply tip itself.
func (b *base) chooseRules(tip gitrepo.Snapshot) {
	whole, own := !plan.Denied(tip.Findings), "rules, limits and waivers"
	switch {
	case b.governor != nil && whole:
		b.rules = &policy.Side{Files: tip.Files, Config: b.governor.config}
	case b.governor != nil:
		b.rules = new(b.governor.side())
	case whole && len(policyFiles(tip.Files)) > 0:
		b.rules, own = &policy.Side{Files: tip.Files}, "limits and waivers"
	}
	const trusted = "so this change is judged by its own %s, and no store was read; review them with care"
	switch b.storeless = b.governor == nil; {
	case !hasConfig(tip):
		b.warn("base-empty", "the base has no config yet, "+trusted, own)
	case b.governor == nil:
		b.warn("base-broken", "the base's config does not load, nor does that of the commits just before it, "+trusted, own)
	case b.governor.Commit() != b.commit:
		b.warn("base-broken", "the base's config does not load, so this change is compared with commit %.12s, the last that does, and held to its limits", b.governor.Commit())
	}
}

func hasConfig(snapshot gitrepo.Snapshot) bool {
	for name := range snapshot.Files {
		if strings.HasPrefix(name, "clusters/") && path.Ext(name) == ".cue" {
			return true
		}
	}
	return len(snapshot.Findings) > 0
}

func (b *base) warn(rule, format string, args ...any) {
	b.findings = append(b.findings, plan.Finding{Rule: rule, Severity: plan.Warn, Message: fmt.Sprintf(format, args...)})
}

// guardStore leaves a store unread if it lies in the checkout and the head puts
// files there, which could be false records or links that lead anywhere.
func (s *Source) guardStore(changed []string) {
	store := s.base.fleet.Store
	if s.base.storeless || strings.HasPrefix(store, "gs://") {
		return
	}
	if inside, err := filepath.Rel(s.Root(), store); err == nil {
		store = filepath.ToSlash(inside)
	}
	// Some file systems ignore case.
	dir := strings.ToLower(path.Clean(store)) + "/"
	for _, name := range changed {
		if file := strings.ToLower(name) + "/"; dir == "./" || strings.HasPrefix(file, dir) || strings.HasPrefix(dir, file) {
			s.base.storeless = true
			s.base.findings = append(s.base.findings, plan.Finding{
				Rule: "store-in-change", Severity: plan.Warn, File: name,
				Message: fmt.Sprintf("this file is part of the store, %s, so the store was not read; keep it out of Git", store),
			})
			return
		}
	}
}

// Storeless reports whether s is a merge whose store must not be read, because
// the head could choose what is found there. Plan it with an empty store.
func (s *Source) Storeless() bool { return s.base != nil && s.base.storeless }

// precedes reports whether s would be an ancestor of a commit. A merge is one
// only if that commit comes after both of its parents.
func (s *Source) precedes(commit string) (bool, error) {
	stale, err := s.repo.IsAncestor(s.Commit(), commit)
	if s.base == nil || !stale || err != nil {
		return stale, err
	}
	return s.repo.IsAncestor(s.base.commit, commit)
}
