package edit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/gitrepo"
	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/server/forge"
)

// A Forge is the part of forge.Forge that proposing needs.
type Forge interface {
	OpenPullRequests(ctx context.Context) ([]forge.PullRequest, error)
	Propose(ctx context.Context, p forge.Proposal) (forge.PullRequest, error)
}

// A Proposal says where an edit is to be reviewed.
type Proposal struct {
	// Remote is one of the clone's remotes, and Base the branch there to merge
	// into. They default to origin and its default branch.
	Remote, Base string
	// Title heads the commit and the pull request, and names the branch. Two
	// proposals with one title are taken for the same. It defaults to the
	// result's.
	Title string
	// Connect returns the forge that hosts the remote's URL.
	Connect func(ctx context.Context, repoURL string) (Forge, error)
}

// A PullRequest holds an edit.
type PullRequest struct {
	Number int    `json:"number"`
	URL    string `json:"url"`
	Branch string `json:"branch"`
	Base   string `json:"base"`
	// Existing is set if it was open already.
	Existing bool `json:"existing"`
}

// Propose makes an edit on top of a remote's branch, and opens a pull request
// for it. The clone around dir, which may be bare, gains objects and a
// remote-tracking ref: its files, index and branches are left alone.
//
// Called again, it returns the pull request that is open, or finishes what an
// earlier call left half done. It never overwrites a branch.
func Propose(ctx context.Context, dir string, req Request, p Proposal) (Result, error) {
	repo, err := gitrepo.Open(dir)
	if err != nil {
		return Result{}, err
	}
	c := checkout{dir: dir}
	p.Remote = cmp.Or(p.Remote, "origin")
	url, err := c.remoteURL(ctx, p.Remote)
	if err != nil {
		return Result{}, err
	}
	host, err := p.Connect(ctx, url)
	if err != nil {
		return Result{}, err
	}
	tips, head, err := c.branches(ctx, p.Remote)
	if err != nil {
		return Result{}, err
	}
	if p.Base = cmp.Or(p.Base, head); p.Base == "" {
		return Result{}, fmt.Errorf("the remote %s has no default branch; push one, or name a branch with --base", p.Remote)
	} else if tips[p.Base] == "" {
		return Result{}, Unknown("the remote "+p.Remote+" has no branch", p.Base, slices.Collect(maps.Keys(tips)))
	}
	if err := c.fetch(ctx, p.Remote, p.Base); err != nil {
		return Result{}, err
	}
	snapshot, err := repo.Read(tips[p.Base])
	if err != nil {
		return Result{}, err
	}
	base, err := c.tree(ctx, tips[p.Base])
	if err != nil {
		return Result{}, err
	}
	result, err := prepare(ctx, repo, snapshot, base, req)
	if err == nil && req.Confirm != nil && len(result.Files) > 0 {
		err = req.Confirm(result)
	}
	if err != nil || len(result.Files) == 0 {
		return result, err
	}
	p.Title = cmp.Or(p.Title, result.Title)
	result.PullRequest, err = p.open(ctx, host, branchName(p.Title, ""), describe(result), func() (string, error) { return p.push(ctx, base, tips, result) })
	return result, err
}

// open returns the pull request from a branch named after stem, which push makes if need be.
func (p Proposal) open(ctx context.Context, host Forge, stem, body string, push func() (string, error)) (*PullRequest, error) {
	// Asking first also finds a bad token before anything is pushed.
	open, err := host.OpenPullRequests(ctx)
	if err != nil {
		return nil, err
	}
	for _, pr := range open {
		if name, _, _ := strings.Cut(pr.HeadBranch, attemptMark); name == stem && pr.BaseBranch == p.Base && !pr.Fork {
			return &PullRequest{Number: pr.Number, URL: pr.URL, Branch: pr.HeadBranch, Base: p.Base, Existing: true}, nil
		}
	}
	branch, err := push()
	if err != nil {
		return nil, err
	}
	pr, err := host.Propose(ctx, forge.Proposal{Head: branch, Base: p.Base, Title: p.Title, Body: "```\n" + body + "```\n"})
	if err != nil {
		return nil, fmt.Errorf("%w; the branch %s was pushed, so run the command again, or open the pull request by hand", err, branch)
	}
	return &PullRequest{Number: pr.Number, URL: pr.URL, Branch: branch, Base: p.Base}, nil
}

// push returns a branch of the remote that holds just the edit.
func (p Proposal) push(ctx context.Context, base *commitTree, tips map[string]string, result Result) (string, error) {
	tree, err := base.with(ctx, result.Files)
	if err != nil {
		return "", err
	}
	stem := branchName(p.Title, "")
	branch := stem
	for attempt := 2; tips[branch] != ""; attempt++ {
		if err := base.fetch(ctx, p.Remote, branch); err != nil {
			return "", err
		}
		if has, _ := base.git(ctx, "rev-parse", tips[branch]+"^{tree}", tips[branch]+"^@"); has == tree+"\n"+base.commit {
			return branch, nil
		}
		branch = stem + attemptMark + strconv.Itoa(attempt)
	}
	commit, err := base.commitOn(ctx, base.commit, tree, p.Title+"\n\n"+describe(result))
	if err != nil {
		return "", err
	}
	_, err = base.git(ctx, "push", "--quiet", "--no-follow-tags", "--no-recurse-submodules", "--", p.Remote, commit+":refs/heads/"+branch)
	return branch, err
}

// attemptMark comes before the number that tells apart branches for one title.
// branchName never writes it.
const attemptMark = "."

var notInBranch = regexp.MustCompile(`[^a-zA-Z0-9_-]+`)

// branchName ends in a hash, since titles that differ may read the same once tidied.
func branchName(title, content string) string {
	const longest = 80
	name := strings.Trim(notInBranch.ReplaceAllString(strings.ToLower(title), "-"), "-")
	sum := sha256.Sum256([]byte(title + content))
	return fmt.Sprintf("muster/%s-%x", cmp.Or(name[:min(len(name), longest)], "edit"), sum[:3])
}

// describe gives each change and note one line, whatever its values hold.
func describe(result Result) string {
	var text strings.Builder
	for _, c := range result.Changes {
		fmt.Fprintf(&text, "%s: %s\n", c.Cluster, c)
	}
	for _, note := range result.Notes {
		fmt.Fprintln(&text, printable(note))
	}
	return text.String()
}

func printable(text string) string { return render.Inert(strings.ReplaceAll(text, "\n", " ")) }

func (c checkout) remoteURL(ctx context.Context, remote string) (string, error) {
	names, err := c.git(ctx, "remote")
	if err != nil {
		return "", err
	}
	if names == "" {
		return "", errors.New("this clone has no remote to open a pull request on; add one with git remote add")
	}
	if !slices.Contains(strings.Fields(names), remote) {
		return "", Unknown("there is no remote", remote, strings.Fields(names))
	}
	return c.git(ctx, "remote", "get-url", "--", remote)
}

// fetch gets a branch's objects, and moves no ref.
func (c checkout) fetch(ctx context.Context, remote, branch string) error {
	_, err := c.git(ctx, "fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head", "--refmap=", "--", remote, "refs/heads/"+branch)
	return err
}
