package forge

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// MaxWebhook is the size in bytes of the largest webhook that is read.
const MaxWebhook = 5 << 20

// The reasons to refuse a webhook.
var (
	ErrUnsigned  = errors.New("the webhook is not signed with the secret")
	ErrOversized = fmt.Errorf("the webhook is over %d MiB", MaxWebhook>>20)
	ErrMalformed = errors.New("the event cannot be understood")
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

// ParseWebhook reads a delivery from either forge. It parses nothing until the
// signature has been checked, and with an empty secret refuses everything.
func ParseWebhook(r *http.Request, secret []byte) (Event, error) {
	if r.ContentLength > MaxWebhook {
		return Event{}, ErrOversized
	}
	hub := strings.TrimPrefix(r.Header.Get("X-Hub-Signature-256"), "sha256=")
	claimed, err := hex.DecodeString(cmp.Or(hub, r.Header.Get("X-Gitea-Signature")))
	if err != nil || len(claimed) != sha256.Size || len(secret) == 0 {
		return Event{}, ErrUnsigned
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxWebhook+1))
	if _, limited := errors.AsType[*http.MaxBytesError](err); limited || len(body) > MaxWebhook {
		return Event{}, ErrOversized
	} else if err != nil {
		return Event{}, fmt.Errorf("read the webhook: %w", err)
	}

	payload := body
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") && !json.Valid(body) {
		form, _ := url.ParseQuery(string(body)) // A broken form has no payload, which is refused below.
		payload = []byte(form.Get("payload"))
	}
	// Of a form, GitHub signs the whole and Gitea the payload.
	if !signed(body, secret, claimed) && (len(payload) == len(body) || !signed(payload, secret, claimed)) {
		return Event{}, ErrUnsigned
	}
	return ParseEvent(cmp.Or(r.Header.Get("X-GitHub-Event"), r.Header.Get("X-Gitea-Event")), payload)
}

func signed(data, secret, claimed []byte) bool {
	mac := hmac.New(sha256.New, secret)
	mac.Write(data)
	return hmac.Equal(mac.Sum(nil), claimed)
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

// ParseEvent reads the payload of the event with that name.
func ParseEvent(name string, payload []byte) (Event, error) {
	kind := EventKind(name)
	switch name {
	case "push", "pull_request", "ping":
	case "pull_request_target", "pull_request_sync":
		kind = EventPullRequest
	default:
		return Event{Kind: EventIgnored}, nil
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
