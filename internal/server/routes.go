package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-hpc/muster/internal/server/forge"
)

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if role := s.role.Load(); role.ready {
			answer(w, http.StatusOK, role.name)
		} else {
			answer(w, http.StatusServiceUnavailable, role.name)
		}
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("POST /webhook", s.webhook)
	if s.SignIn == nil || s.ConsoleListener != nil {
		return mux
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.Contains([]string{"/healthz", "/readyz", "/metrics", "/webhook"}, r.URL.Path) {
			mux.ServeHTTP(w, r)
		} else {
			s.console.ServeHTTP(w, r)
		}
	})
}

// listen answers until ctx ends, and then gives the last requests a moment.
func (s *server) listen(ctx context.Context, listener net.Listener, handler http.Handler) error {
	web := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("listen: %w", err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close()
	}
	return nil
}

func answer(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(code)
	fmt.Fprintln(w, text)
}

// webhook takes a delivery only as a reason to look. Nothing in it is acted on,
// so one that is replayed, late or about another repo does no harm.
func (s *server) webhook(w http.ResponseWriter, r *http.Request) {
	reply := func(result string, code int, text string) {
		s.metrics.webhooks.WithLabelValues(result).Inc()
		answer(w, code, text)
	}
	key, err := s.WebhookSecret()
	if key == "" {
		if err != nil {
			s.Log.Error("cannot check a webhook", "error", err)
		}
		reply("disabled", http.StatusForbidden, "webhooks are refused until muster is given MUSTER_WEBHOOK_SECRET")
		return
	}
	event, err := forge.ParseWebhook(r, []byte(key))
	switch {
	case errors.Is(err, forge.ErrOversized):
		reply("oversized", http.StatusRequestEntityTooLarge, forge.ErrOversized.Error())
	case errors.Is(err, forge.ErrUnsigned):
		reply("unsigned", http.StatusUnauthorized, forge.ErrUnsigned.Error())
	case err != nil:
		reply("malformed", http.StatusBadRequest, forge.ErrMalformed.Error())
	default:
		rev := s.revision.Load()
		if event.Kind == forge.EventPush && (rev == nil || event.Ref == "refs/heads/"+rev.branch) {
			s.passAfterFetch.Store(true)
			s.fetchNow.ring()
		} else if event.Kind == forge.EventPullRequest {
			s.previews.wake.ring()
		}
		reply("accepted", http.StatusAccepted, "accepted")
	}
}
