// Package review tells a pull request what its preview found, in one comment
// and one commit status. Workflows and the loop both say it through here.
package review

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/schema/plan"
)

// Context names the status, which is what a branch's protection can require.
const Context = "muster/plan"

// An Outcome says what became of the comment.
type Outcome struct {
	// Commented is set once the comment is current, even if the status then failed.
	Commented bool
	// Superseded is set when the comment was left to a newer head.
	Superseded bool
}

// Post posts the outcome of previewing pr.Head, which is p unless previewErr is
// set. It returns an error if the comment or the status is missing, and may then
// be called again. A head that is no longer the newest gets only its status.
func Post(ctx context.Context, f forge.Forge, pr forge.PullRequest, p plan.Plan, previewErr error) (Outcome, error) {
	status := Status(p, previewErr)
	err := f.Comment(ctx, pr, Markdown(pr, p, previewErr, forge.MaxComment))
	outcome := Outcome{Commented: err == nil, Superseded: errors.Is(err, forge.ErrSuperseded)}
	if outcome.Superseded {
		err = nil
	}
	// A change must not look approved when nobody was shown what it does.
	if err != nil && status.State == forge.Success {
		status.State, status.Description = forge.Errored, "The preview could not be posted: "+err.Error()
	}
	return outcome, errors.Join(err, f.SetStatus(ctx, pr.Head, status))
}

// Status returns the verdict: failure for a denial, and error when all or part
// of the preview could not be made.
func Status(p plan.Plan, previewErr error) forge.Status {
	if previewErr != nil {
		return forge.Status{Context: Context, State: forge.Errored, Description: "No preview: " + previewErr.Error()}
	}
	state := forge.Success
	if p.Denied() {
		state = forge.Failure
	} else if slices.ContainsFunc(p.Clusters, func(c plan.Cluster) bool { return c.Error != "" }) {
		state = forge.Errored
	}
	return forge.Status{Context: Context, State: state, Description: render.Headline(p)}
}

// Markdown returns the comment, in at most limit bytes.
func Markdown(pr forge.PullRequest, p plan.Plan, previewErr error, limit int) string {
	if previewErr == nil {
		return render.Markdown(p, limit)
	}
	const maxReason = 4000
	text := "### muster: the preview could not be made\n\n" +
		"Nothing is known about what commit `" + pr.Head[:min(len(pr.Head), 12)] + "` would change.\n\n" +
		codeBlock(previewErr.Error(), maxReason)
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// codeBlock shows text as it is. It is indented, not fenced, so that nothing in
// the text can end the block.
func codeBlock(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	text = strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, strings.TrimSpace(text))
	return "    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n"
}
