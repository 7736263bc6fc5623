// Package console serves the web console, and the JSON API that it is built on.
//
// Pages are drawn from what the loop last saw, so looking costs no cloud call. An
// action is either an edit, which becomes a pull request, or a request, which is
// journalled; the commands of the same names share their implementations.
package console

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/edit"
	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Backend is the loop that a console belongs to.
type Backend interface {
	// Look asks for a new look at the clusters and, with everything, at the branch and
	// its pull requests too. It does not wait.
	Look(everything bool)
	// Connect returns the fleet's reconciler, and what the loop works toward.
	Connect(ctx context.Context) (*reconcile.Reconciler, reconcile.Target, error)
	// Stage works an edit out on the branch's newest commit, and hands it to use.
	// An error that is the edit's own is a BadEdit.
	Stage(ctx context.Context, req edit.Request, by mirror.Author, use func(Stage) error) error
	// Subject returns the first line of a commit's message, or "".
	Subject(commit string) string
}

// A Stage is an edit that can be planned or proposed, until its use is over.
type Stage struct {
	edit.Staged
	Plan func(context.Context) (plan.Plan, error)
	Open func(context.Context) (*edit.PullRequest, error)
}

// A BadEdit is an edit that cannot be made as it was asked for.
type BadEdit struct{ Err error }

func (e BadEdit) Error() string { return e.Err.Error() }

// Options configure a console.
type Options struct {
	// SignIn is how people get in. With none, the console must not be served.
	SignIn SignIn
	// Refresh is how old what is shown may get while someone is looking, and Interval
	// while no one is.
	Refresh, Interval time.Duration
	// Sandbox is set when the cloud is the sandbox, and Forge when there is one.
	Sandbox, Forge bool
	// Hide removes secrets from a text.
	Hide func(string) string
	Log  *slog.Logger
}

// A Console is an http.Handler. It is safe for concurrent use.
type Console struct {
	Options
	backend Backend
	handler http.Handler
	// actions is by name.
	actions map[string]action
	limits  limits
	answers answers

	// posting orders the writers of board.
	posting sync.Mutex
	board   atomic.Pointer[board]
	// asked is when a look was last asked for, and forced when a person last did so.
	// fetched is when that last took in the branch.
	asked, forced, fetched atomic.Pointer[time.Time]
}

// New returns a console that has seen nothing yet.
func New(backend Backend, o Options) *Console {
	c := &Console{Options: o, backend: backend, actions: map[string]action{}}
	c.board.Store(&board{})
	c.asked.Store(&time.Time{})
	c.forced.Store(&time.Time{})
	c.fetched.Store(&time.Time{})
	if o.SignIn == nil {
		return c
	}
	mux := http.NewServeMux()
	c.routeAPI(mux)
	o.SignIn.route(mux, c)
	routePages(mux)
	c.handler = c.guard(mux)
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.handler.ServeHTTP(w, r) }
