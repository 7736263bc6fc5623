package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/preview"
	"github.com/muster-hpc/muster/internal/server/console"
	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/review"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	previewTimeout = 5 * time.Minute
	// firstRetry is short because a forge may announce a push to a pull request
	// a moment before it moves the pull request's ref.
	firstRetry = 200 * time.Millisecond
	// fetchPatience is how many fetches fail before the pull request is told.
	fetchPatience = 7
)

// A previewer keeps the comment and status of each open pull request up to date.
// It has a mirror and cloud clients of its own, and shares no lock with a pass.
type previewer struct {
	*server
	clone      *clone
	connection connection
	wake       alarm
	// pulls holds the open pull requests into the branch, by number.
	pulls map[int]*pull
}

type pull struct {
	forge.PullRequest
	// noticed is when Head was first listed.
	noticed time.Time
	// bases are the branch's commits that the last attempt stands for: the one
	// that it merged into, and the one that the loop knew of, which may lag.
	bases []string
	// retry is when a failed attempt is due again, and is zero after success.
	retry    time.Time
	failures int
	// posted is the status that the pull request has for bases.
	posted forge.Status
	// touches names the clusters that its last preview was about.
	touches []string
}

func newPreviewer(s *server, c *clone) *previewer {
	return &previewer{server: s, clone: c, connection: connection{connect: s.Connect}, wake: newAlarm()}
}

func (p *previewer) run(ctx context.Context) {
	// Another leader may have had its say since this one last led.
	p.pulls = map[int]*pull{}
	for failures := 0; ; {
		err := p.list(ctx)
		if p.show(err); err != nil {
			failures++
			if !p.wake.sleep(ctx, retryAfter(failures, p.Interval)) {
				return
			}
			continue
		}
		failures = 0
		poll := time.Now().Add(p.Interval)
		// A webhook interrupts a long queue, so that a new push goes to its front.
		for len(p.wake) == 0 && time.Now().Before(poll) && ctx.Err() == nil {
			next := p.next()
			if next == nil {
				break
			}
			p.attend(ctx, next)
			p.show(nil)
		}
		for _, pr := range p.pulls {
			if !pr.retry.IsZero() && pr.retry.Before(poll) {
				poll = pr.retry
			}
		}
		if !p.wake.sleep(ctx, time.Until(poll)) {
			return
		}
	}
}

func (p *previewer) list(ctx context.Context) error {
	return p.withForge(ctx, "list the pull requests", func(ctx context.Context, f forge.Forge) error {
		open, err := f.OpenPullRequests(ctx)
		if err != nil {
			return err
		}
		pulls, now, branch := map[int]*pull{}, time.Now(), p.revision.Load().branch
		for _, pr := range open {
			if known := p.pulls[pr.Number]; pr.BaseBranch == branch && known != nil && known.Head == pr.Head {
				known.Title, pulls[pr.Number] = pr.Title, known
			} else if pr.BaseBranch == branch {
				pulls[pr.Number] = &pull{PullRequest: pr, noticed: now}
			}
		}
		p.pulls = pulls
		return nil
	})
}

func (p *previewer) show(err error) {
	var shown []console.Pull
	for _, pr := range p.pulls {
		shown = append(shown, pr.shown())
	}
	p.console.Listed(shown, err)
}

// next returns the pull request to preview now, if any. The latest push comes
// first, since its author is the likeliest to be waiting.
func (p *previewer) next() *pull {
	base, now := p.revision.Load().head, time.Now()
	due := slices.DeleteFunc(slices.Collect(maps.Values(p.pulls)), func(pr *pull) bool {
		return slices.Contains(pr.bases, base) && (pr.retry.IsZero() || now.Before(pr.retry))
	})
	if len(due) == 0 {
		return nil
	}
	return slices.MinFunc(due, func(a, b *pull) int {
		return cmp.Or(cmp.Compare(a.failures, b.failures), b.noticed.Compare(a.noticed), cmp.Compare(b.Number, a.Number))
	})
}

// attend previews one pull request, and sets when to do so again.
func (p *previewer) attend(ctx context.Context, pr *pull) {
	began, rev := time.Now(), p.revision.Load()
	if !slices.Contains(pr.bases, rev.head) {
		pr.bases, pr.posted, pr.failures = []string{rev.head}, forge.Status{}, 0
	}
	settled := false
	defer func() {
		if settled {
			pr.retry, pr.failures = time.Time{}, 0
			return
		}
		pr.retry = time.Now().Add(min(firstRetry<<min(pr.failures, 20), 5*p.Interval))
		pr.failures++
	}()

	var result plan.Plan
	base, err := p.fetch(ctx, pr, rev.branch)
	if err == nil {
		if base != rev.head {
			p.fetchNow.ring()
		}
		pr.bases = []string{rev.head, base}
		result, err = p.preview(ctx, pr, base)
	} else if pr.failures < fetchPatience {
		return
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		err = errors.New(p.Hide(err.Error()))
	}
	verdict := review.Status(result, err)
	if verdict != pr.posted {
		if p.withForge(ctx, "post a preview", func(ctx context.Context, f forge.Forge) error {
			_, postErr := review.Post(ctx, f, pr.PullRequest, result, err)
			return postErr
		}) != nil {
			return
		}
		p.Log.Info("previewed", "pull", pr.Number, "commit", pr.Head, "base", base, "state", verdict.State, "summary", verdict.Description)
	}
	pr.touches = touched(result)
	// A denial may hide a cluster that could not be read.
	pr.posted, settled = verdict, err == nil && !slices.ContainsFunc(result.Clusters, func(c plan.Cluster) bool { return c.Error != "" })
	p.metrics.previewSeconds.Observe(time.Since(began).Seconds())
	p.metrics.previews.WithLabelValues(map[forge.State]string{forge.Success: "ok", forge.Failure: "denied", forge.Errored: "error"}[verdict.State]).Inc()
}

// fetch brings a pull request and its base into the mirror, and returns the base.
func (p *previewer) fetch(ctx context.Context, pr *pull, branch string) (base string, err error) {
	commits, err := p.clone.fetch(ctx, "refs/heads/"+branch, pr.HeadRef())
	if err != nil {
		if ctx.Err() == nil {
			p.metrics.fetchErrors.Inc()
			p.Log.Warn("cannot fetch a pull request", "pull", pr.Number, "error", err)
		}
		return "", err
	}
	if fetched := commits[pr.HeadRef()]; fetched != pr.Head {
		return "", fmt.Errorf("the forge lists commit %.12s, but serves %.12s as %s", pr.Head, fetched, pr.HeadRef())
	}
	return commits["refs/heads/"+branch], nil
}

func (p *previewer) preview(ctx context.Context, pr *pull, base string) (plan.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	h, err := p.clone.history()
	if err != nil {
		return plan.Plan{}, err
	}
	result, err := preview.Run(ctx, preview.Request{
		Dir: h.dir, Base: base, Head: pr.Head, Connect: p.connection.get,
		// A stranger may not choose what the loop's credentials read, and nor
		// may a base that is not signed.
		Offline: pr.Fork || h.verify(base) != nil,
	})
	if err != nil {
		p.clone.doubt()
	}
	return result, err
}
