package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// marker opens muster's comment, and is not displayed.
const marker = "<!-- muster:plan -->"

// MaxComment is the length in bytes up to which a comment's body is posted whole.
const MaxComment = commentLimit - len(marker+"\n")

type comment struct {
	id int64
	// author is a login. A bot's is one that no person can have.
	author, body string
}

// whoami returns the login that the token's comments appear under.
func (f *client) whoami(ctx context.Context, a api) (string, error) {
	if known := f.self.Load(); known != nil {
		return *known, nil
	}
	login, err := a.login(ctx)
	if err == nil {
		f.self.CompareAndSwap(nil, &login)
	}
	return login, err
}

func (f *client) Comment(ctx context.Context, pr PullRequest, body string) error {
	body = marker + "\n" + cut(body, MaxComment)
	// Each attempt starts by looking, so it finds what a lost reply left behind.
	return f.try(ctx, fmt.Sprintf("comment on pull request %d", pr.Number), func(a api) error {
		own, err := f.ownComments(ctx, a, pr.Number)
		if err != nil {
			return err
		}
		// This comes last before the write, and again after any wait.
		if now, err := a.pullRequest(ctx, pr.Number); err != nil {
			return err
		} else if now.Head != pr.Head {
			return ErrSuperseded
		}
		if len(own) > 0 {
			return keepOldest(ctx, a, own, body)
		}
		created, err := a.createComment(ctx, pr.Number, body)
		if err != nil {
			return err
		}
		// This settles who we are, should the login have been a guess or have changed.
		f.self.Store(&created.author)
		// Two runs may each have found none. The later comment gives way, and if
		// this look fails, the next update sees to it.
		if own, err := f.ownComments(ctx, a, pr.Number); err == nil && len(own) > 1 && own[0].id != created.id {
			return errRaced
		}
		return nil
	})
}

// errRaced asks for another attempt at once.
var errRaced = errors.New("the comments changed meanwhile")

// ownComments returns muster's comments, oldest first. The marker alone proves
// nothing: anyone can paste it, and a token that may write can edit anyone's comment.
func (f *client) ownComments(ctx context.Context, a api, number int) ([]comment, error) {
	self, err := f.whoami(ctx, a)
	if err != nil {
		return nil, err
	}
	own, err := allPages(func(page int) ([]comment, int, error) {
		comments, next, err := a.comments(ctx, number, page)
		return slices.DeleteFunc(comments, func(c comment) bool {
			return c.author != self || !strings.HasPrefix(c.body, marker)
		}), next, err
	})
	slices.SortFunc(own, func(x, y comment) int { return cmp.Compare(x.id, y.id) })
	return slices.CompactFunc(own, func(x, y comment) bool { return x.id == y.id }), err
}

func keepOldest(ctx context.Context, a api, own []comment, body string) error {
	if asStored(own[0].body) != asStored(body) {
		if err := a.editComment(ctx, own[0].id, body); errors.Is(err, ErrNotFound) {
			return errRaced
		} else if err != nil {
			return err
		}
	}
	for _, extra := range own[1:] {
		if err := a.deleteComment(ctx, extra.id); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// asStored ignores what a forge may change in a body that it keeps.
func asStored(body string) string {
	return strings.TrimSpace(strings.ReplaceAll(body, "\r\n", "\n"))
}
