package forge

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/google/go-github/v93/github"
)

const githubPage = 100

type githubAPI struct {
	location
	client *github.Client
}

func newGitHub(l location, h *http.Client) (api, error) {
	base := l.api + "/"
	// The transport keeps track of rate limits, for both forges.
	client, err := github.NewClient(github.WithHTTPClient(h), github.WithURLs(&base, &base), github.WithDisableRateLimitCheck())
	return &githubAPI{l, client}, err
}

func fromGitHub(pr *github.PullRequest) PullRequest {
	// The head's repository is null once a fork has been deleted.
	from := pr.GetHead().GetRepo().GetID()
	return PullRequest{
		Number:     pr.GetNumber(),
		URL:        pr.GetHTMLURL(),
		Title:      pr.GetTitle(),
		Head:       pr.GetHead().GetSHA(),
		HeadBranch: pr.GetHead().GetRef(),
		BaseBranch: pr.GetBase().GetRef(),
		Fork:       from == 0 || from != pr.GetBase().GetRepo().GetID(),
		Open:       pr.GetState() == "open",
	}
}

func (g *githubAPI) pullRequest(ctx context.Context, number int) (PullRequest, error) {
	pr, _, err := g.client.PullRequests.Get(ctx, g.owner, g.name, number)
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitHub(pr), nil
}

func (g *githubAPI) openPullRequests(ctx context.Context, page int) (prs []PullRequest, next int, err error) {
	listed, reply, err := g.client.PullRequests.List(ctx, g.owner, g.name, &github.PullRequestListOptions{
		State: "open", ListOptions: github.ListOptions{Page: page, PerPage: githubPage},
	})
	if err != nil {
		return nil, 0, err
	}
	for _, pr := range listed {
		prs = append(prs, fromGitHub(pr))
	}
	return prs, reply.NextPage, nil
}

func (g *githubAPI) createPullRequest(ctx context.Context, p Proposal) (PullRequest, error) {
	pr, _, err := g.client.PullRequests.Create(ctx, g.owner, g.name, github.CreatePullRequest{
		Head: p.Head, Base: p.Base, Title: &p.Title, Body: &p.Body,
	})
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitHub(pr), nil
}

func (g *githubAPI) login(ctx context.Context) (string, error) {
	user, _, err := g.client.Users.Get(ctx, "")
	if !errors.Is(err, ErrForbidden) {
		return user.GetLogin(), err
	}
	// The token of a workflow or an app may not call /user, but GraphQL answers it.
	address := g.api + "/graphql"
	if root, enterprise := strings.CutSuffix(g.api, "/api/v3"); enterprise {
		address = root + "/api/graphql"
	}
	var reply struct {
		Data struct{ Viewer struct{ Login string } }
	}
	request, err := g.client.NewRequest(ctx, http.MethodPost, address, map[string]string{"query": "{viewer{login}}"})
	if err == nil {
		_, err = g.client.Do(request, &reply)
	}
	if errors.Is(err, ErrUnavailable) || errors.Is(err, ErrRateLimited) || ctx.Err() != nil {
		return "", cmp.Or(err, ctx.Err())
	}
	// Where it does not, a workflow is the likeliest.
	return strings.TrimSuffix(cmp.Or(reply.Data.Viewer.Login, "github-actions"), "[bot]") + "[bot]", nil
}

func (g *githubAPI) comments(ctx context.Context, number, page int) (comments []comment, next int, err error) {
	listed, reply, err := g.client.Issues.ListComments(ctx, g.owner, g.name, number, &github.IssueListCommentsOptions{
		ListOptions: github.ListOptions{Page: page, PerPage: githubPage},
	})
	if err != nil {
		return nil, 0, err
	}
	for _, c := range listed {
		comments = append(comments, comment{c.GetID(), c.GetUser().GetLogin(), c.GetBody()})
	}
	return comments, reply.NextPage, nil
}

func (g *githubAPI) createComment(ctx context.Context, number int, body string) (comment, error) {
	c, _, err := g.client.Issues.CreateComment(ctx, g.owner, g.name, number, github.IssueCommentRequest{Body: body})
	return comment{c.GetID(), c.GetUser().GetLogin(), c.GetBody()}, err
}

func (g *githubAPI) editComment(ctx context.Context, id int64, body string) error {
	_, _, err := g.client.Issues.UpdateComment(ctx, g.owner, g.name, id, github.IssueCommentRequest{Body: body})
	return err
}

func (g *githubAPI) deleteComment(ctx context.Context, id int64) error {
	_, err := g.client.Issues.DeleteComment(ctx, g.owner, g.name, id)
	return err
}

func (g *githubAPI) createStatus(ctx context.Context, commit string, s Status) error {
	_, _, err := g.client.Repositories.CreateStatus(ctx, g.owner, g.name, commit, github.RepoStatus{
		Context: &s.Context, State: new(string(s.State)), Description: &s.Description,
	})
	return err
}
