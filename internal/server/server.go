// Package server runs the scheduled loop: it follows a branch, moves the fleet
// toward it, previews the pull requests into it, and reports on all three.
//
// Fetching, reconciling, previewing, posting statuses and notifying each have a
// goroutine of their own, so that none waits for a service that only another
// needs. Each works from what is true now, and a webhook only makes it look
// sooner, so a lost or repeated webhook costs nothing but time.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/muster-hpc/muster/internal/server/console"
	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/internal/server/notify"
	"github.com/muster-hpc/muster/internal/server/secret"
	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/reconcile"
)

// NoForge is the kind of forge of a plain Git server.
const NoForge = "none"

// A Connector wires a usable source to its cloud and its store.
type Connector func(context.Context, *source.Source) (*reconcile.Reconciler, error)

// Options configure Serve.
type Options struct {
	// Repo is a URL or an absolute path. An empty Branch is the repo's default.
	Repo, Branch string
	// Path is the directory of the repo that holds clusters/, with slashes.
	Path                       string
	SSHKeyFile, KnownHostsFile string
	// AllowedSigners, if set, is the file of the keys whose commits may apply.
	AllowedSigners string
	// Forge is "github", "gitea", NoForge, or empty to work it out.
	Forge, ForgeAPI string

	// StateDir holds the mirrors. Losing it loses nothing but time.
	StateDir             string
	Interval, StuckAfter time.Duration

	Token, WebhookSecret, NotifyURL secret.Value
	// Hide removes secrets from a text that is about to be posted.
	Hide func(string) string

	// SignIn is nil for no console. That answers on ConsoleListener if it is set, and
	// otherwise beside the other routes.
	SignIn          console.SignIn
	ConsoleListener net.Listener
	ConsoleRefresh  time.Duration
	Sandbox         bool

	Connect Connector
	Log     *slog.Logger
}

type server struct {
	Options
	metrics  *metrics
	notifier *notify.Notifier
	forge    *forgeClient
	branch   *follower
	previews *previewer
	console  *console.Console

	// revision is the newest that was read, or nil before the first.
	revision atomic.Pointer[revision]
	role     atomic.Pointer[role]
	// term counts the times that this process has begun to lead.
	term atomic.Int64

	fetchNow, passNow, notifyNow alarm
	// passAfterFetch asks for a pass even if the next fetch brings nothing new.
	passAfterFetch atomic.Bool

	signedHooks, unsignedHooks *rate.Limiter
}

// Serve runs the loop, and answers on listener, until ctx ends. It returns once
// its leases are released. Only a mistake in the options is an error: whatever
// else goes wrong is logged, reported and tried again.
func Serve(ctx context.Context, listener net.Listener, o Options) error {
	if err := o.check(); err != nil {
		return err
	}
	space, err := claimWorkspace(o.StateDir)
	if err != nil {
		return err
	}
	defer space.release()
	s := &server{
		Options: o, metrics: newMetrics(), forge: &forgeClient{Options: o},
		notifier: &notify.Notifier{URL: o.NotifyURL, Hide: o.Hide, StuckAfter: o.StuckAfter},
		fetchNow: newAlarm(), passNow: newAlarm(), notifyNow: newAlarm(),
		signedHooks: newWebhookLimit(), unsignedHooks: newWebhookLimit(),
	}
	s.role.Store(&starting)
	s.branch = &follower{server: s, clone: space.clone("branch", o), memo: space.file("fetched.json")}
	s.previews = newPreviewer(s, space.clone("previews", o))
	desk := newDesk(s, space.clone("edits", o))
	s.console = console.New(desk, console.Options{
		SignIn: o.SignIn, Refresh: o.ConsoleRefresh, Interval: o.Interval, Sandbox: o.Sandbox, Forge: s.forge.wanted(), Hide: o.Hide, Log: o.Log,
	})
	// Opening a mirror checks the URL and the key files, and calls no one.
	if err := s.branch.clone.open(); err != nil {
		return err
	}

	o.Log.Info("serving", "listen", listener.Addr().String(), "repo", mirror.Redact(o.Repo), "state", o.StateDir, "interval", o.Interval.String())
	// A listener that fails ends everything.
	workers, ctx := errgroup.WithContext(ctx)
	workers.Go(func() error { return s.listen(ctx, listener, s.routes()) })
	if o.ConsoleListener != nil {
		workers.Go(func() error { return s.listen(ctx, o.ConsoleListener, s.console) })
	}
	for _, work := range []func(context.Context){s.branch.run, s.contend, s.deliver, desk.run} {
		workers.Go(func() error {
			work(ctx)
			return nil
		})
	}
	err = workers.Wait()
	o.Log.Info("stopped")
	return err
}

// shutdownGrace is how long requests and last messages get at shutdown.
const shutdownGrace = 3 * time.Second

func (o Options) check() error {
	var errs []error
	for _, value := range []secret.Value{o.Token, o.WebhookSecret, o.NotifyURL} {
		_, err := value()
		errs = append(errs, err)
	}
	if o.AllowedSigners != "" {
		_, err := mirror.LoadSigners(o.AllowedSigners)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// deliver sends notifications as they are queued, and again after a failure.
func (s *server) deliver(ctx context.Context) {
	for failures, wake := 0, s.notifyNow; wake.sleep(ctx, retryAfter(failures, s.Interval)); {
		if s.deliverOnce(ctx) == nil {
			failures, wake = 0, s.notifyNow
		} else {
			// Every pass rings, and must not cut the back-off short.
			failures, wake = failures+1, nil
		}
	}
}

func (s *server) deliverOnce(ctx context.Context) error {
	sent, err := s.notifier.Deliver(ctx, s.role.Load().store)
	s.metrics.notifications.Add(float64(sent))
	if err != nil && ctx.Err() == nil {
		s.metrics.notifyErrors.Inc()
		s.Log.Warn("cannot notify", "error", err)
	}
	return err
}

// trouble tells of a failure of the loop itself. A nil error ends its episode.
func (s *server) trouble(topic string, err error) {
	s.notifier.Fleet(time.Now(), notify.Failed, topic, s.revision.Load().fleet(), "", errorText(err))
	if err != nil {
		s.notifyNow.ring()
	}
}
