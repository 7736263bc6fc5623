package server

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/internal/server/notify"
	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// maxWalk is how far back the last good commit is looked for.
const maxWalk = 200

// A history reads the commits of a config repo, along their first parents.
type history struct {
	dir string
	// parent returns "" when there is none.
	parent func(commit string) (string, error)
	// subject, if set, returns the first line of a commit's message.
	subject func(commit string) (string, error)
	// verify says why a commit may not be applied. Nothing in such a commit is
	// read, so it cannot choose so much as the fleet's name or its store.
	verify func(commit string) error
	// shallow makes a commit that cannot be read the end of the history.
	shallow bool
}

// back yields a commit and its first parents, newest first, up to maxWalk.
func (h history) back(commit string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for range maxWalk {
			if commit == "" || !yield(commit, nil) {
				return
			}
			var err error
			if commit, err = h.parent(commit); err != nil {
				yield("", err)
				return
			}
		}
	}
}

// sources yields those of back that may be applied. One that is in known is not
// loaded again.
func (h history) sources(ctx context.Context, from string, known ...*source.Source) iter.Seq2[*source.Source, error] {
	return func(yield func(*source.Source, error) bool) {
		for commit, err := range h.back(from) {
			if err == nil {
				if err = h.verify(commit); errors.Is(err, mirror.ErrUnsigned) || errors.Is(err, mirror.ErrUntrusted) {
					continue
				}
			}
			var src *source.Source
			if i := slices.IndexFunc(known, func(s *source.Source) bool { return s != nil && s.Commit() == commit }); i >= 0 && err == nil {
				src = known[i]
			} else if err == nil {
				src, err = source.Read(ctx, h.dir, commit)
			}
			if err != nil && h.shallow || !yield(src, err) || err != nil {
				return
			}
		}
	}
}

// A revision is the newest commit of the branch, and what the loop makes of it.
type revision struct {
	history
	branch, head string
	// lineage is head and its nearest first parents.
	lineage []string
	// refusal says why no pass will judge head, such as a missing signature.
	refusal string
	// signed is set if head may be applied, and unread if it could not be read.
	signed, unread bool
	// reloads counts the times that head was loaded again after meeting a limit.
	reloads int
	// term is the server's term when the fetch that last showed head began.
	term int64
	// newest is the newest commit that may be applied, and good the newest of
	// those that describes a fleet. Either may be nil.
	newest, good *source.Source
	// target is set when good is.
	target reconcile.Target
}

// resolve reads head, and as many of its parents as it takes to find a good
// one. Where there is none, as after a force-push, the previous one stays.
func (h history) resolve(ctx context.Context, head string, previous *revision) (*revision, error) {
	if previous == nil {
		previous = &revision{}
	}
	r := &revision{history: h, head: head, signed: true}
	if err := h.verify(head); err != nil {
		r.signed, r.refusal = false, err.Error()
	}
	known := []*source.Source{previous.newest, previous.good}
	if previous.head == head && previous.doubtful() {
		r.reloads, known = previous.reloads+1, slices.DeleteFunc(known, (*source.Source).MetLimit)
	}
	for src, err := range h.sources(ctx, head, known...) {
		if err != nil {
			return nil, err
		}
		if r.newest == nil {
			r.newest = src
		}
		if describesFleet(src) {
			r.good = src
			break
		}
	}
	if r.good == nil {
		r.good = previous.good
	}
	return r, r.aim(ctx, nil)
}

// doubtful reports whether the commit is worth loading again: a limit that it met
// may have been the doing of a busy computer.
func (r *revision) doubtful() bool { return r.newest.MetLimit() && r.reloads < patience }

// describesFleet reports whether a commit says where to look for the clusters.
func describesFleet(src *source.Source) bool {
	return src.Usable() && len(src.Fleet().Clusters)+len(src.Target(nil).Invalid) > 0
}

// aim sets the target, or else the refusal.
func (r *revision) aim(ctx context.Context, only []string) error {
	switch {
	case r.good != nil && (r.newest == nil || r.newest == r.good):
		r.target = r.good.Target(only)
	case r.good != nil && r.newest.Usable() && r.newest.Fleet().Name == r.fleet() && r.newest.Fleet().Store == r.good.Fleet().Store:
		// The last cluster's directory is gone. It may still be running, and if
		// the store is lost only the earlier commit says where.
		r.target = r.newest.Target(only)
		for _, c := range r.good.Fleet().Clusters {
			if c.GCP != nil {
				r.target.Places = append(r.target.Places, *c.GCP)
			}
		}
	case r.good != nil:
		r.target = r.newest.TargetUnder(r.good)
		r.target.Only = only
	case r.refusal == "":
		p, err := r.newest.Validate(ctx, nil)
		if err != nil {
			return fmt.Errorf("judge commit %.12s: %w", r.head, err)
		}
		if r.refusal = firstDenial(p); r.refusal == "" {
			r.refusal = "it describes no fleet; muster init writes one"
		}
	}
	return nil
}

// wary returns a target that takes any commit that the mirror lacks for a later
// one. Until the branch has been fetched, such a commit may be the work of the
// last leader, and must not be undone.
func (r *revision) wary(target reconcile.Target) reconcile.Target {
	precedes := target.Precedes
	target.Precedes = func(commit string) (bool, error) {
		if _, err := r.parent(commit); err != nil {
			return true, nil
		}
		if precedes == nil {
			return false, nil
		}
		return precedes(commit)
	}
	return target
}

// settings returns the newest trusted commit whose fleet settings load, even if it
// has no cluster, or nil. r may be nil.
func (r *revision) settings() *source.Source {
	switch {
	case r == nil:
		return nil
	case r.newest != nil && r.newest.Usable():
		return r.newest
	}
	return r.good
}

// fleet returns the fleet's name, if that is known. r may be nil.
func (r *revision) fleet() string {
	if r == nil || r.good == nil {
		return ""
	}
	return r.good.Fleet().Name
}

// firstDenial returns "" if nothing is denied.
func firstDenial(p plan.Plan) string {
	findings := slices.Clone(p.Findings)
	for _, c := range p.Clusters {
		findings = append(findings, c.Findings...)
	}
	for _, f := range findings {
		if f.Severity == plan.Deny {
			return notify.Describe(f)
		}
	}
	return ""
}
