package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/google/renameio/v2"

	"github.com/muster-hpc/muster/internal/gcs"
	"github.com/muster-hpc/muster/internal/server/console"
	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// patience is how many failures in a row are taken for more than a hiccup.
	patience = 3
	// maxLineage bounds the commits of one push that each get a status.
	maxLineage  = 20
	memoVersion = 1
)

// A memo is the last fetch, for a start while the repo cannot be reached.
type memo struct {
	Version int    `json:"version"`
	Repo    string `json:"repo"`
	Branch  string `json:"branch"`
	Commit  string `json:"commit"`
}

// A follower keeps the server's revision at the branch's newest commit. When it
// cannot, the revision stays as it was.
type follower struct {
	*server
	clone *clone
	memo  string
	// name is the branch, once that is known.
	name string
	// tried is the term in which the last finished attempt began.
	tried atomic.Int64
}

func (f *follower) run(ctx context.Context) {
	f.name = f.Branch
	for failures := 0; ; {
		term, asked := f.term.Load(), f.passAfterFetch.Swap(false)
		err := f.refresh(ctx, term)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			if failures > 0 {
				f.Log.Info("fetching again", "branch", f.name)
			}
			failures = 0
			f.metrics.lastFetch.SetToCurrentTime()
		} else {
			failures++
			f.metrics.fetchErrors.Inc()
			f.Log.Warn("cannot fetch", "error", err)
			if f.revision.Load() == nil {
				f.recall(ctx)
			}
		}
		f.console.Tried(err)
		// The leader speaks for a standby.
		if err == nil || failures >= patience && f.role.Load() != &standby {
			f.trouble("fetch", err)
		}
		if f.tried.Swap(term) != term || asked {
			f.passNow.ring()
		}
		if !f.fetchNow.sleep(ctx, retryAfter(failures, f.Interval)) {
			return
		}
	}
}

func (f *follower) refresh(ctx context.Context, term int64) error {
	head, err := f.fetch(ctx)
	if err != nil {
		return err
	}
	if err = f.adopt(ctx, head, term); err == nil || ctx.Err() != nil || errors.Is(err, errSigners) {
		return err
	}
	// The repo has just answered, so a mirror in doubt is cheap to replace.
	f.Log.Warn("cannot read the mirror, so it is fetched afresh", "error", err)
	if err := f.clone.discard(); err != nil {
		return err
	}
	if head, err = f.fetch(ctx); err != nil {
		return err
	}
	if err = f.adopt(ctx, head, term); err != nil && ctx.Err() == nil {
		// The fault is the commit's, then. The loop goes on toward the last.
		var rev revision
		if previous := f.revision.Load(); previous != nil {
			rev = *previous
		}
		rev.branch, rev.head, rev.lineage, rev.term, rev.refusal, rev.unread = f.name, head, []string{head}, term, err.Error(), true
		f.publish(&rev)
	}
	return err
}

func (f *follower) fetch(ctx context.Context) (head string, err error) {
	name := f.name
	if name == "" {
		if name, err = f.clone.defaultBranch(ctx); errors.Is(err, mirror.ErrMissingRef) {
			name = "main"
		} else if err != nil {
			return "", err
		}
	}
	commits, err := f.clone.fetch(ctx, "refs/heads/"+name)
	if err != nil {
		return "", err
	}
	f.name = name
	return commits["refs/heads/"+name], nil
}

// adopt makes head the revision. It loads nothing again unless that is in doubt.
func (f *follower) adopt(ctx context.Context, head string, term int64) error {
	h, err := f.clone.history()
	if err != nil {
		return err
	}
	previous := f.revision.Load()
	// A key may have been allowed or withdrawn since the commit was read.
	if previous != nil && previous.head == head && !previous.unread && !previous.doubtful() && previous.signed == (h.verify(head) == nil) {
		if previous.term != term {
			confirmed := *previous
			confirmed.term = term
			f.publish(&confirmed)
		}
		return nil
	}
	rev, err := h.resolve(ctx, head, previous)
	if err != nil {
		return err
	}
	rev = f.keepStore(ctx, rev, previous)
	rev.branch, rev.term = f.name, term
	for commit, err := range h.back(head) {
		if err != nil || len(rev.lineage) > maxLineage {
			break
		}
		rev.lineage = append(rev.lineage, commit)
	}
	f.Log.Info("read a commit", "branch", f.name, "commit", head)
	if rev.refusal != "" {
		f.Log.Warn("commit is refused", "commit", head, "reason", rev.refusal)
	}
	f.publish(rev)
	f.remember(head)
	return nil
}

// keepStore refuses a commit that moves the store to a bucket that does not
// exist, and stays with the last commit before the move. The leader's lease is
// in the store, so following it would stop repairs and previews alike.
func (f *follower) keepStore(ctx context.Context, rev, previous *revision) *revision {
	missing := func(src *source.Source) bool {
		if previous != nil && previous.good != nil && !previous.unread && previous.good.Fleet().Store == src.Fleet().Store {
			return false
		}
		reconciler, err := f.Connect(ctx, src)
		if err == nil {
			_, err = reconciler.Store.List(ctx, wire.LeaseKey)
		}
		return errors.Is(err, gcs.ErrNoBucket)
	}
	if rev.good == nil || !missing(rev.good) {
		return rev
	}
	for src, err := range rev.sources(ctx, rev.good.Commit(), rev.good) {
		if err == nil && describesFleet(src) && src.Fleet().Store != rev.good.Fleet().Store && !missing(src) {
			// Being unread has the next fetch look again, in case the bucket was made.
			kept := *rev
			kept.newest, kept.good, kept.target, kept.unread = src, src, src.Target(nil), true
			kept.refusal = cmp.Or(rev.refusal, fmt.Sprintf("fleet.store is %s: %v", rev.good.Fleet().Store, gcs.ErrNoBucket))
			return &kept
		}
	}
	return rev
}

func (f *follower) publish(rev *revision) {
	f.revision.Store(rev)
	branch := console.Branch{Name: rev.branch, Head: rev.head, Refusal: rev.refusal}
	if src := rev.settings(); src != nil {
		branch.Fleet = src.Fleet()
	}
	if rev.good == nil && rev.signed && branch.Fleet.Name != "" {
		branch.Refusal = "" // It only has no cluster yet.
	}
	f.console.Fetched(branch)
	f.passNow.ring()
	f.previews.wake.ring()
}

func (f *follower) readMemo() (memo, error) {
	data, err := os.ReadFile(f.memo)
	if err != nil {
		return memo{}, err
	}
	return wire.Decode[memo](data, memoVersion)
}

func (f *follower) remember(head string) {
	_, err := f.readMemo()
	if !errors.Is(err, wire.ErrNewer) {
		data, _ := json.Marshal(memo{memoVersion, mirror.Redact(f.Repo), f.name, head})
		err = renameio.WriteFile(f.memo, data, 0o600)
	}
	if err != nil {
		f.Log.Warn("cannot note the last fetch", "file", f.memo, "error", err)
	}
}

// recall goes on from the last process's fetch, if it was of this branch.
func (f *follower) recall(ctx context.Context) {
	last, err := f.readMemo()
	if err != nil || last.Repo != mirror.Redact(f.Repo) || f.name != "" && f.name != last.Branch {
		return
	}
	f.name = last.Branch
	if err := f.adopt(ctx, last.Commit, -1); err != nil {
		f.Log.Warn("cannot go on from the last fetch", "commit", last.Commit, "error", err)
	}
}
