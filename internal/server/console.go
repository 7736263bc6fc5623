package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/preview"
	"github.com/muster-hpc/muster/internal/server/console"
	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// A desk serves the console. It has a mirror and cloud clients of its own, so that
// no pass or preview waits for a person.
type desk struct {
	*server
	connection connection
	lookNow    alarm
	// turn is held while an edit uses clone.
	turn  chan struct{}
	clone *clone

	mu       sync.Mutex
	subjects map[string]string
}

func newDesk(s *server, c *clone) *desk {
	return &desk{server: s, clone: c, connection: connection{connect: s.Connect}, lookNow: newAlarm(), turn: make(chan struct{}, 1), subjects: map[string]string{}}
}

func (d *desk) Look(everything bool) {
	if everything {
		d.fetchNow.ring()
		d.previews.wake.ring()
	}
	d.lookNow.ring()
}

// run looks when the console asks. The leader's passes show it all that there is,
// and a standby reads the same without acting.
func (d *desk) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.lookNow:
		}
		if d.role.Load().store != nil {
			d.passNow.ring()
			continue
		}
		limited, cancel := context.WithTimeout(ctx, previewTimeout)
		d.survey(limited)
		cancel()
	}
}

func (d *desk) survey(ctx context.Context) {
	rev := d.revision.Load()
	if rev == nil {
		return
	} else if rev.good == nil {
		d.console.Saw(reconcile.Survey{})
		return
	}
	r, target, err := d.Connect(ctx)
	var survey reconcile.Survey
	if err == nil {
		survey, err = r.Survey(ctx, target)
	}
	if d.console.Passed(plan.Round{}, err); err == nil {
		d.console.Saw(survey)
	}
	if d.forge.wanted() {
		var pulls []console.Pull
		err := d.withForge(ctx, "list the pull requests", func(ctx context.Context, f forge.Forge) error {
			open, err := f.OpenPullRequests(ctx)
			for _, pr := range open {
				if pr.BaseBranch == rev.branch {
					pulls = append(pulls, (&pull{PullRequest: pr}).shown())
				}
			}
			return err
		})
		d.console.Listed(pulls, err)
	}
}

func (d *desk) Connect(ctx context.Context) (*reconcile.Reconciler, reconcile.Target, error) {
	rev := d.revision.Load()
	if rev.settings() == nil {
		return nil, reconcile.Target{}, errors.New("no commit of the branch describes a fleet yet")
	}
	r, err := d.connection.get(ctx, cmp.Or(rev.good, rev.settings()))
	target := rev.target
	// It keeps its answers, and is the loop's alone.
	target.Precedes = nil
	return r, target, err
}

func (d *desk) Subject(commit string) string {
	const kept = 4096
	d.mu.Lock()
	defer d.mu.Unlock()
	subject, known := d.subjects[commit]
	if rev := d.revision.Load(); !known && rev != nil && rev.subject != nil {
		if len(d.subjects) >= kept {
			clear(d.subjects)
		}
		subject, _ = rev.subject(commit) // The mirror may lack one that was applied by hand.
		d.subjects[commit] = subject
	}
	return subject
}

func (d *desk) Stage(ctx context.Context, req edit.Request, by mirror.Author, use func(console.Stage) error) error {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	rev := d.revision.Load()
	if rev == nil {
		return errors.New("the branch has not been fetched yet")
	}
	ref := "refs/heads/" + rev.branch
	tips, err := d.clone.fetch(ctx, ref)
	if err != nil {
		return err
	}
	h, err := d.clone.history()
	if err != nil {
		return err
	}
	// Nothing in a commit that is not trusted is read.
	if err := h.verify(tips[ref]); err != nil {
		return console.BadEdit{Err: err}
	}
	staged, err := edit.Stage(ctx, d.clone.mirror, h.dir, d.Path, tips[ref], req, by)
	if err != nil {
		return console.BadEdit{Err: err}
	}
	return use(console.Stage{
		Staged: staged,
		Plan: func(ctx context.Context) (plan.Plan, error) {
			return preview.Run(ctx, preview.Request{Dir: h.dir, Base: tips[ref], Head: staged.Commit.ID, Connect: d.connection.get})
		},
		Open: func(ctx context.Context) (pr *edit.PullRequest, err error) {
			if !d.forge.wanted() {
				return staged.Propose(ctx, nil, rev.branch)
			}
			err = d.withForge(ctx, "open a pull request", func(ctx context.Context, f forge.Forge) (err error) {
				pr, err = staged.Propose(ctx, f, rev.branch)
				return err
			})
			return pr, err
		},
	})
}

func (pr *pull) shown() console.Pull {
	return console.Pull{Number: pr.Number, Title: pr.Title, URL: pr.URL, State: string(pr.posted.State), Summary: pr.posted.Description, Clusters: pr.touches}
}

// touched names the clusters that a preview is about.
func touched(p plan.Plan) (names []string) {
	for _, c := range p.Clusters {
		if plan.Denied(c.Findings) || c.Cost != nil && c.Cost.Before.Monthly != c.Cost.After.Monthly ||
			slices.ContainsFunc(c.Changes, func(c plan.Change) bool { return !c.Existing }) {
			names = append(names, c.Name)
		}
	}
	return names
}
