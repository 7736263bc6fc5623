package forge

import (
	"encoding/json"
	"fmt"
	"strings"
)

// An EventKind says what happened.
type EventKind string

// The kinds of event. EventIgnored stands for all those that muster has no use for.
const (
	EventPush        EventKind = "push"
	EventPullRequest EventKind = "pull_request"
	EventPing        EventKind = "ping"
	EventIgnored     EventKind = "ignored"
)

// An Event is what a forge reports to a webhook or a workflow. It may come late
// or twice, so it is a reason to look, and not the present state.
type Event struct {
	Kind EventKind
	// Repo is OWNER/NAME.
	Repo string
	// Ref is the full name of what was pushed, and Commit what it now points to.
	// Commit is empty when the ref was deleted.
	Ref, Commit string
	// Action is what happened to PullRequest, in GitHub's words, such as
	// "opened", "synchronize", "reopened", "edited" or "closed".
	Action      string
	PullRequest PullRequest
}

// eventPayload is the part of an event that both forges spell alike.
type eventPayload struct {
	Ref, After, Action string
	Repository         struct {
		FullName string `json:"full_name"`
	}
	PullRequest struct {
		Number     int
		State      string
		Title      string
		URL        string `json:"html_url"`
		Head, Base struct {
			Ref, SHA string
			Label    *string
			Repo     struct{ ID int64 }
		}
	} `json:"pull_request"`
}

func kindOf(name string) EventKind {
	switch name {
	case "push", "pull_request", "ping":
		return EventKind(name)
	case "pull_request_target", "pull_request_sync":
		return EventPullRequest
	}
	return EventIgnored
}

// ParseEvent reads the payload of the event with that name.
func ParseEvent(name string, payload []byte) (Event, error) {
	kind := kindOf(name)
	if kind == EventIgnored {
		return Event{Kind: kind}, nil
	}
	var p eventPayload
	if err := json.Unmarshal(payload, &p); err != nil {
		return Event{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	e := Event{Kind: kind, Repo: p.Repository.FullName}
	switch kind {
	case EventPush:
		if !strings.HasPrefix(p.Ref, "refs/") || !isCommit(p.After) {
			return Event{}, fmt.Errorf("%w: it names no ref and commit", ErrMalformed)
		}
		if e.Ref = p.Ref; strings.Trim(p.After, "0") != "" {
			e.Commit = p.After
		}
	case EventPullRequest:
		pr := p.PullRequest
		open := pr.State == "open"
		// Gitea may have no head for one that is closed.
		if pr.Number <= 0 || pr.Base.Ref == "" || !isCommit(pr.Head.SHA) && (open || pr.Head.SHA != "") {
			return Event{}, fmt.Errorf("%w: it names no pull request with a head and a base", ErrMalformed)
		}
		if e.Action = p.Action; p.Action == "synchronized" {
			e.Action = "synchronize"
		}
		branchless := pr.Head.Label != nil && *pr.Head.Label == ""
		e.PullRequest = PullRequest{
			Number: pr.Number, Title: pr.Title, URL: pr.URL, Head: pr.Head.SHA, HeadBranch: pr.Head.Ref, BaseBranch: pr.Base.Ref,
			Fork: pr.Head.Repo.ID <= 0 || pr.Head.Repo.ID != pr.Base.Repo.ID || branchless, Open: open,
		}
	}
	return e, nil
}
