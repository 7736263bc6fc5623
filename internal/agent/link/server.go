//go:build linux

package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
)

// The routes. Agents of two versions talk during an upgrade, so within v1 a
// message may only gain fields.
const (
	enrolPath      = "/v1/enrol"
	assignmentPath = "/v1/assignment"
	statusPath     = "/v1/status"
	excerptPath    = "/v1/excerpt"
	agentsPath     = "/agents/"
)

// A refusal is an error that the caller has brought on itself.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errNotRostered   refusal = "this machine is not in the head's roster"
	errNoCertificate refusal = "this needs an enrolled machine's certificate"
	errUnprivileged  refusal = "enrolment must come from a privileged port"
	errElsewhere     refusal = "enrolment must come from the machine's rostered address"
	errEnrolled      refusal = "this instance has already enrolled, with another key; replace the machine"
	errRetiredKey    refusal = "the cluster's keys have been rotated; enrol with a new key"
	errBusy          refusal = "too many requests for agents that the orders do not name; try again"
	errMalformed     refusal = "the request is malformed"
)

// Serve answers agents until the context ends.
func (h *Hub) Serve(ctx context.Context, listener net.Listener, log *slog.Logger) error {
	server := &http.Server{
		Handler:           h.routes(),
		TLSConfig:         &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return h.tls.Load(), nil }},
		ConnState:         h.track,
		ReadHeaderTimeout: hold,
		IdleTimeout:       silence,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	frugal(server)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (h *Hub) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+enrolPath, endpoint(requestBytes, h.enrol))
	mux.Handle("POST "+assignmentPath, endpoint(requestBytes, h.assignment))
	mux.Handle("POST "+excerptPath, endpoint(excerptBytes, h.excerpt))
	mux.Handle("POST "+statusPath, endpoint(requestBytes, func(r *http.Request, status Status) (struct{}, error) {
		who, err := caller(r)
		if err == nil {
			err = h.hear(who, status)
		}
		return struct{}{}, err
	}))
	// A binary is no secret, and a machine needs it before it can enrol.
	mux.HandleFunc("GET "+agentsPath+"{sum}", func(w http.ResponseWriter, r *http.Request) {
		path, err := h.agent(r.Context(), r.PathValue("sum"))
		if errors.Is(err, errBusy) {
			http.Error(w, err.Error(), http.StatusTooManyRequests)
			return
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		http.ServeFile(w, r, path)
	})
	return mux
}

const requestBytes = 32 << 10

func endpoint[In, Out any](limit int64, answer func(*http.Request, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		err := decode(http.MaxBytesReader(w, r.Body, limit), &in)
		if _, long := errors.AsType[*http.MaxBytesError](err); long {
			http.Error(w, fmt.Sprintf("the request is over the limit of %d KiB", limit>>10), http.StatusRequestEntityTooLarge)
			return
		} else if err != nil {
			http.Error(w, errMalformed.Error(), http.StatusBadRequest)
			return
		}
		out, err := answer(r, in)
		if errors.Is(err, errRetiredKey) {
			http.Error(w, err.Error(), http.StatusGone)
		} else if _, refused := errors.AsType[refusal](err); refused {
			http.Error(w, err.Error(), http.StatusForbidden)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else {
			_ = encode(w, out) // An agent that has hung up will ask again.
		}
	}
}

func caller(r *http.Request) (identity, error) {
	if r.TLS == nil || len(r.TLS.VerifiedChains) == 0 {
		return identity{}, errNoCertificate
	}
	subject := r.TLS.VerifiedChains[0][0].Subject
	return identity{Name: subject.CommonName, InstanceID: subject.SerialNumber}, nil
}

// assignment answers with an empty delivery when the hold ends with no news.
func (h *Hub) assignment(r *http.Request, p poll) (delivery, error) {
	who, err := caller(r)
	if err != nil {
		return delivery{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), hold)
	defer cancel()
	news, err := h.await(ctx, who, p.Digest)
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	d := news.parts.deliver(news.digest, p.Have)
	d.Errand = news.errand
	return d, err
}
