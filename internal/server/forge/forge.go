// Package forge talks to the service that hosts a config repo: GitHub, GitHub
// Enterprise or Gitea.
//
// Every call is safe to repeat, and repeats itself through a short outage or
// rate limit. What outlasts that is an [*Error].
package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/server/forge/cleartext"
)

// The kinds of forge.
const (
	GitHub = "github"
	Gitea  = "gitea"
)

// A Forge is one repository on a forge. It is safe for concurrent use.
type Forge interface {
	PullRequest(ctx context.Context, number int) (PullRequest, error)
	// OpenPullRequests returns all of them or an error, never a part.
	OpenPullRequests(ctx context.Context) ([]PullRequest, error)
	// Comment makes body, which describes pr.Head, the text of muster's one comment
	// on a pull request. A body longer than MaxComment bytes is cut. Once the pull
	// request has another head, it writes nothing and returns ErrSuperseded.
	Comment(ctx context.Context, pr PullRequest, body string) error
	// SetStatus replaces a commit's status of the same context. The description
	// is made one line of at most 140 characters.
	SetStatus(ctx context.Context, commit string, s Status) error
	// Propose opens a pull request from a branch that has been pushed, or
	// returns the one that is already open between the same branches.
	Propose(ctx context.Context, p Proposal) (PullRequest, error)
}

// A PullRequest is one as the forge last saw it. Its title and branch names are
// its author's text.
type PullRequest struct {
	Number int
	// URL is its page.
	URL, Title string
	// Head is the commit that it proposes.
	Head                   string
	HeadBranch, BaseBranch string
	// Fork is set unless the head is known to be in the same repository.
	Fork bool
	Open bool
}

// HeadRef is where both forges keep the head, even that of a fork.
func (pr PullRequest) HeadRef() string { return fmt.Sprintf("refs/pull/%d/head", pr.Number) }

// A Proposal asks for the branch Head to be merged into the branch Base.
type Proposal struct{ Head, Base, Title, Body string }

// A Status is the verdict of one check on a commit.
type Status struct {
	Context     string
	State       State
	Description string
}

// A State is the outcome that a Status shows.
type State string

// The states. Failure is a check that said no, and Errored one that could not say.
const (
	Pending State = "pending"
	Success State = "success"
	Failure State = "failure"
	Errored State = "error"
)

// Config says where a repository is.
type Config struct {
	// Kind is GitHub, Gitea, or empty to work it out.
	Kind string
	// RepoURL is what git clones: https://, ssh:// or user@host:path.
	RepoURL string
	// APIURL is needed only where RepoURL does not lead to the API, as with an
	// SSH address of a Gitea that is served under a sub-path.
	APIURL string
	Token  string
	// Patience is how long one call may spend waiting to try again. The default
	// is 90 seconds for a rate limit and 10 for an outage. Below zero, no call
	// waits.
	Patience time.Duration
}

// TokenVariables returns the variables that may hold the token. The first that is set counts.
func TokenVariables() []string { return []string{"MUSTER_FORGE_TOKEN", "GITHUB_TOKEN", "GITEA_TOKEN"} }

// Token returns the forge's token from the environment.
func Token(getenv func(string) string) string {
	for _, name := range TokenVariables() {
		if token := strings.TrimSpace(getenv(name)); token != "" {
			return token
		}
	}
	return ""
}

// An api is one forge's dialect. Each method makes one request, and next is
// zero on the last page.
type api interface {
	pullRequest(ctx context.Context, number int) (PullRequest, error)
	openPullRequests(ctx context.Context, page int) (prs []PullRequest, next int, err error)
	createPullRequest(ctx context.Context, p Proposal) (PullRequest, error)
	login(ctx context.Context) (string, error)
	comments(ctx context.Context, number, page int) (comments []comment, next int, err error)
	createComment(ctx context.Context, number int, body string) (comment, error)
	editComment(ctx context.Context, id int64, body string) error
	deleteComment(ctx context.Context, id int64) error
	createStatus(ctx context.Context, commit string, s Status) error
}

type client struct {
	place    location
	http     *http.Client
	patience time.Duration

	// dialect is nil until the kind is known, and self until the login is.
	dialect atomic.Pointer[api]
	self    atomic.Pointer[string]
}

// New returns the repository that c describes. It calls the forge only if the
// addresses do not show its kind. Should the forge be down then, the first call
// that reaches it settles the matter, so that a daemon can start in an outage.
//
// The error is ErrNoForge for a local path, and for a host that is neither kind.
func New(ctx context.Context, c Config) (Forge, error) {
	place, err := locate(c)
	if err != nil {
		return nil, err
	}
	token := strings.TrimSpace(c.Token)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the forge's token holds a space, a line break or a character that is not ASCII; set it to the token alone")
	}
	if err := cleartext.Check(place.origin()); err != nil && token != "" {
		return nil, err
	}
	f := &client{place: place, http: newHTTPClient(place.origin(), token), patience: c.Patience}
	if _, err := f.api(ctx); errors.Is(err, ErrNoForge) {
		return nil, err
	}
	return f, nil
}

func (f *client) api(ctx context.Context) (api, error) {
	if known := f.dialect.Load(); known != nil {
		return *known, nil
	}
	place, err := f.place.probe(ctx, f.http)
	if err != nil {
		return nil, err
	}
	var dialect api
	if place.kind == Gitea {
		dialect = &giteaAPI{place, f.http}
	} else if dialect, err = newGitHub(place, f.http); err != nil {
		return nil, err
	}
	f.dialect.Store(&dialect)
	return dialect, nil
}

func (f *client) PullRequest(ctx context.Context, number int) (pr PullRequest, err error) {
	err = f.try(ctx, fmt.Sprintf("read pull request %d", number), func(a api) (err error) {
		pr, err = a.pullRequest(ctx, number)
		return err
	})
	return pr, err
}

func (f *client) OpenPullRequests(ctx context.Context) (prs []PullRequest, err error) {
	err = f.try(ctx, "list the open pull requests", func(a api) (err error) {
		prs, err = openPullRequests(ctx, a)
		return err
	})
	return prs, err
}

func openPullRequests(ctx context.Context, a api) ([]PullRequest, error) {
	listed, err := allPages(func(page int) ([]PullRequest, int, error) { return a.openPullRequests(ctx, page) })
	// One that is opened during the listing pushes another onto a second page.
	var prs []PullRequest
	seen := map[int]bool{}
	for _, pr := range listed {
		if !seen[pr.Number] {
			seen[pr.Number], prs = true, append(prs, pr)
		}
	}
	return prs, err
}

func (f *client) Propose(ctx context.Context, p Proposal) (pr PullRequest, err error) {
	p.Title, p.Body = oneLine(p.Title, maxTitle), cut(p.Body, commentLimit)
	err = f.try(ctx, fmt.Sprintf("open a pull request from %s to %s", p.Head, p.Base), func(a api) (err error) {
		if pr, err = a.createPullRequest(ctx, p); !errors.Is(err, ErrRejected) {
			return err
		}
		// Both forges reject a duplicate, which may be our own whose reply was lost.
		open, listErr := openPullRequests(ctx, a)
		if listErr != nil {
			return listErr
		}
		for _, other := range open {
			if !other.Fork && other.HeadBranch == p.Head && other.BaseBranch == p.Base {
				pr = other
				return nil
			}
		}
		return err
	})
	return pr, err
}

func (f *client) SetStatus(ctx context.Context, commit string, s Status) error {
	if !isCommit(commit) {
		return fmt.Errorf("set the status %s: %q is not a commit's full name", s.Context, commit)
	}
	s.Description = oneLine(s.Description, maxDescription)
	return f.try(ctx, fmt.Sprintf("set the status %s on %.12s", s.Context, commit), func(a api) error {
		return a.createStatus(ctx, commit, s)
	})
}

func allPages[T any](read func(page int) (items []T, next int, err error)) ([]T, error) {
	const maxPages = 1000
	var all []T
	for page := 1; page <= maxPages; {
		items, next, err := read(page)
		if err != nil {
			return nil, err
		}
		if all = append(all, items...); next <= page {
			return all, nil
		}
		page = next
	}
	return nil, fmt.Errorf("the list has more than %d pages", maxPages)
}
