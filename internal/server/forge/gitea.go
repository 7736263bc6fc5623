package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"code.gitea.io/sdk/gitea"
)

// giteaPage is the most that Gitea gives, unless it is set up otherwise.
const giteaPage = 50

type giteaAPI struct {
	location
	http *http.Client
}

// with returns a client for one call, since the library keeps the context in
// the client. Told not to ask for the version, it makes no request and cannot fail.
func (g *giteaAPI) with(ctx context.Context) *gitea.Client {
	client, _ := gitea.NewClient(g.site, gitea.SetHTTPClient(g.http), gitea.SetContext(ctx), gitea.SetGiteaVersion(""))
	return client
}

func fromGitea(pr *gitea.PullRequest) PullRequest {
	result := PullRequest{Number: int(pr.Index), URL: pr.HTMLURL, Title: pr.Title, Open: pr.State == gitea.StateOpen, Fork: true}
	if pr.Head != nil && pr.Base != nil {
		result.Head, result.HeadBranch, result.BaseBranch = pr.Head.Sha, pr.Head.Ref, pr.Base.Ref
		// A pull request made by AGit has no branch, and anyone who may read the
		// repository can push one.
		result.Fork = pr.Head.RepoID <= 0 || pr.Head.RepoID != pr.Base.RepoID || pr.Head.Name == ""
	}
	return result
}

func (g *giteaAPI) pullRequest(ctx context.Context, number int) (PullRequest, error) {
	pr, _, err := g.with(ctx).GetPullRequest(g.owner, g.name, int64(number))
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitea(pr), nil
}

func (g *giteaAPI) openPullRequests(ctx context.Context, page int) (prs []PullRequest, next int, err error) {
	listed, reply, err := g.with(ctx).ListRepoPullRequests(g.owner, g.name, gitea.ListPullRequestsOptions{
		State: gitea.StateOpen, ListOptions: gitea.ListOptions{Page: page, PageSize: giteaPage},
	})
	if err != nil {
		return nil, 0, err
	}
	for _, pr := range listed {
		if pr != nil {
			prs = append(prs, fromGitea(pr))
		}
	}
	return prs, reply.NextPage, nil
}

func (g *giteaAPI) createPullRequest(ctx context.Context, p Proposal) (PullRequest, error) {
	pr, _, err := g.with(ctx).CreatePullRequest(g.owner, g.name, gitea.CreatePullRequestOption{
		Head: p.Head, Base: p.Base, Title: p.Title, Body: p.Body,
	})
	if err != nil {
		return PullRequest{}, err
	}
	return fromGitea(pr), nil
}

func (g *giteaAPI) login(ctx context.Context) (string, error) {
	user, _, err := g.with(ctx).GetMyUserInfo()
	if failure, ok := errors.AsType[*Error](err); ok && errors.Is(err, ErrForbidden) {
		// Without knowing whose comments are its own, muster would add one each time.
		hinted := *failure
		hinted.Message = fmt.Sprintf("muster needs the scope read:user to tell which comment is its own; %s", failure.Message)
		return "", &hinted
	} else if err != nil {
		return "", err
	}
	return user.UserName, nil
}

// comments gets them all at once from a Gitea that does not page this route,
// and then there is no link to a next page.
func (g *giteaAPI) comments(ctx context.Context, number, page int) (comments []comment, next int, err error) {
	listed, reply, err := g.with(ctx).ListIssueComments(g.owner, g.name, int64(number), gitea.ListIssueCommentOptions{
		ListOptions: gitea.ListOptions{Page: page, PageSize: giteaPage},
	})
	if err != nil {
		return nil, 0, err
	}
	for _, c := range listed {
		comments = append(comments, giteaComment(c))
	}
	return comments, reply.NextPage, nil
}

func (g *giteaAPI) createComment(ctx context.Context, number int, body string) (comment, error) {
	c, _, err := g.with(ctx).CreateIssueComment(g.owner, g.name, int64(number), gitea.CreateIssueCommentOption{Body: body})
	return giteaComment(c), err
}

func giteaComment(c *gitea.Comment) comment {
	if c == nil || c.Poster == nil {
		return comment{}
	}
	return comment{c.ID, c.Poster.UserName, c.Body}
}

func (g *giteaAPI) editComment(ctx context.Context, id int64, body string) error {
	_, _, err := g.with(ctx).EditIssueComment(g.owner, g.name, id, gitea.EditIssueCommentOption{Body: body})
	return err
}

func (g *giteaAPI) deleteComment(ctx context.Context, id int64) error {
	_, err := g.with(ctx).DeleteIssueComment(g.owner, g.name, id)
	return err
}

func (g *giteaAPI) createStatus(ctx context.Context, commit string, s Status) error {
	_, _, err := g.with(ctx).CreateStatus(g.owner, g.name, commit, gitea.CreateStatusOption{
		Context: s.Context, State: gitea.StatusState(s.State), Description: s.Description,
	})
	return err
}
