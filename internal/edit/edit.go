// Package edit changes what the CUE says of a cluster, and leaves every other
// byte as it was.
//
// Reading CUE cannot tell what an edit will do, so none is trusted. A few likely
// ones are tried in memory, and the first that loads to exactly the change that
// was asked for is kept.
package edit

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/render"
	"github.com/muster-hpc/muster/schema/plan"
)

// Version is the version of a Result's JSON.
const Version = 1

// ruleEdit files the findings that say why a field cannot be edited.
const ruleEdit = "edit"

// A Request is an edit that is still to be worked out, by Write or Propose.
type Request struct {
	// Confirm, if set, is shown a result that is not refused, before anything is
	// written. An error from it ends the request.
	Confirm func(Result) error

	cluster string
	// title heads a pull request. The work may make it more exact.
	title string
	// urgent lets the edit past the denials that policy had before it.
	urgent bool
	// work makes the edit in memory. It returns a refusal to deny it.
	work func(context.Context, *session) error
}

// A Result is an edit that has been proved, or the reasons that there is none.
type Result struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	// Title says in one line what was asked for.
	Title string `json:"title"`
	// Changes has the fields that were asked for, and then those that followed.
	// It is empty if they already had their values, or the edit was refused.
	Changes []Change `json:"changes"`
	Files   []File   `json:"files"`
	// Notes say what the diff does not show.
	Notes []string `json:"notes"`
	// Findings hold a denial if the edit was refused.
	Findings []plan.Finding `json:"findings"`
	// Rules counts the rules that judged the edit, and Unchecked names those that need the cloud.
	Rules       int          `json:"rules"`
	Unchecked   []string     `json:"unchecked,omitempty"`
	PullRequest *PullRequest `json:"pullRequest,omitempty"`
}

// Refused reports whether schema, policy or the way the CUE is written stands in the way.
func (r Result) Refused() bool { return plan.Denied(r.Findings) }

// A Change is a field's value before and after. A value that is not set is nil.
type Change struct {
	Cluster string `json:"cluster"`
	Path    string `json:"path"`
	From    any    `json:"from"`
	To      any    `json:"to"`
}

// String returns one line of printable text.
func (c Change) String() string {
	show := func(value any) string {
		if text, ok := value.(string); ok {
			return strconv.Quote(text)
		}
		return fmt.Sprint(cmp.Or(value, any("not set")))
	}
	return render.Inert(strings.ReplaceAll(c.Path+": "+show(c.From)+" -> "+show(c.To), "\n", `\n`))
}

// A File is a file that an edit changes, adds or removes.
type File struct {
	// Path is below the config root, and passes through no link.
	Path string `json:"path"`
	// Diff leaves out the text of a file that is removed, which may be anything.
	Diff    string `json:"diff"`
	Removed bool   `json:"removed,omitempty"`
	// before is nil for a new file.
	before, after []byte
}

// A tree gives the files behind a snapshot as they are stored.
type tree interface {
	// resolve follows the links in a path. It fails for one that leads to
	// nothing, or out of the config root.
	resolve(name string) (actual string, ok bool)
	read(ctx context.Context, actual string) ([]byte, error)
	// list returns the files and links at or below a path, following no link. It
	// fails if there is a repository among them.
	list(actual string) ([]string, error)
	// unsaved returns those of list that differ from what Git has.
	unsaved(ctx context.Context, actual string) ([]string, error)
}
