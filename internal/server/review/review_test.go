package review_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/forgetest"
	"github.com/muster-hpc/muster/internal/server/review"
	"github.com/muster-hpc/muster/schema/plan"
)

func openPullRequest(t *testing.T) (*forgetest.Server, *forgetest.Clone, forge.Forge, forge.PullRequest) {
	t.Helper()
	s := forgetest.GitHub(t)
	clone := s.Clone()
	clone.Commit("README", "first")
	clone.Push("main")
	head := clone.Commit("README", "second")
	clone.Push("grow")
	f, err := forge.New(t.Context(), forge.Config{Kind: s.Kind, RepoURL: s.RepoURL, Token: s.Token, Patience: -1})
	if err != nil {
		t.Fatal(err)
	}
	return s, clone, f, forge.PullRequest{Number: s.Open("grow", "main", "Grow"), Head: head}
}

func TestEachOutcomeHasItsStatusAndComment(t *testing.T) {
	s, _, f, pr := openPullRequest(t)
	denial := []plan.Finding{{Rule: "budget", Severity: plan.Deny, Message: "too dear"}}
	for name, c := range map[string]struct {
		plan    plan.Plan
		err     error
		state   forge.State
		comment string
	}{
		"allowed":           {state: forge.Success, comment: "No changes"},
		"warned":            {plan: plan.Plan{Findings: []plan.Finding{{Severity: plan.Warn, Message: "take care"}}}, state: forge.Success, comment: "take care"},
		"denied":            {plan: plan.Plan{Findings: denial}, state: forge.Failure, comment: "too dear"},
		"unread":            {plan: plan.Plan{Clusters: []plan.Cluster{{Name: "lab", Error: "cloud down"}}}, state: forge.Errored, comment: "cloud down"},
		"denied and unread": {plan: plan.Plan{Findings: denial, Clusters: []plan.Cluster{{Name: "lab", Error: "x"}}}, state: forge.Failure, comment: "too dear"},
		"not made":          {err: errors.New("no credentials"), state: forge.Errored, comment: "could not be made"},
	} {
		if _, err := review.Post(t.Context(), f, pr, c.plan, c.err); err != nil {
			t.Fatal(err)
		}
		comments, status := s.Comments(pr.Number), s.Status(pr.Head, "muster/plan")
		if len(comments) != 1 || !strings.Contains(comments[0].Body, c.comment) || status.State != c.state {
			t.Errorf("%s: got %+v and %+v", name, status, comments)
		}
	}
}

func TestHugePlanFitsOneComment(t *testing.T) {
	s, _, f, pr := openPullRequest(t)
	var p plan.Plan
	for i := range 5000 {
		p.Findings = append(p.Findings, plan.Finding{Rule: "r", Severity: plan.Deny, File: "clusters/a.cue", Line: i, Message: strings.Repeat("é", 200)})
	}
	if _, err := review.Post(t.Context(), f, pr, p, nil); err != nil {
		t.Fatal(err)
	}
	// The renderer says what it left out, so the forge's client must not cut any more.
	if got := s.Comments(pr.Number); len(got) != 1 || !strings.HasSuffix(got[0].Body, render.Markdown(p, forge.MaxComment)) {
		t.Errorf("the %d comments do not hold the whole rendering", len(got))
	}
}

func TestFailedCommentIsAnErrorAndNoApproval(t *testing.T) {
	s, _, f, pr := openPullRequest(t)
	s.FailNext(1)
	_, err := review.Post(t.Context(), f, pr, plan.Plan{}, nil)
	if status := s.Status(pr.Head, review.Context); !errors.Is(err, forge.ErrUnavailable) || status.State != forge.Errored {
		t.Errorf("got %v and %+v", err, status)
	}
}

func TestOlderHeadGetsOnlyItsStatus(t *testing.T) {
	s, clone, f, pr := openPullRequest(t)
	clone.Commit("README", "third")
	clone.Push("grow")
	outcome, err := review.Post(t.Context(), f, pr, plan.Plan{}, nil)
	if err != nil || outcome != (review.Outcome{Superseded: true}) || len(s.Comments(pr.Number)) != 0 || s.Status(pr.Head, review.Context).State != forge.Success {
		t.Errorf("got %+v, %v, with %+v", outcome, err, s.Comments(pr.Number))
	}
}

func TestReasonStaysInItsCodeBlock(t *testing.T) {
	reason := "\n```\n@everyone\r<img src=x>\u2028# big\n\n" + strings.Repeat("é", 9000)
	text := review.Markdown(forge.PullRequest{Head: "abc"}, plan.Plan{}, errors.New(reason), forge.MaxComment)
	_, block, _ := strings.Cut(text, "would change.\n\n")
	for line := range strings.Lines(block) {
		if !strings.HasPrefix(line, "    ") || strings.ContainsAny(line, "\r\u2028") {
			t.Errorf("%q is outside the block", line)
		}
	}
	if !strings.Contains(block, "@everyone") || len(text) > 5000 {
		t.Errorf("got %d bytes: %.300s", len(text), text)
	}
}
