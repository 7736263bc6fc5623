// Package gapi is the HTTP layer below Google's API clients.
//
// Those clients retry few calls, and never a list or an insert. Every write
// that muster makes is safe to repeat, by its name, its request ID or its
// precondition, so one layer can retry them all.
package gapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// attemptTimeout bounds one try. The Compute client's lists ignore their
	// context once they are in flight, so nothing else would.
	attemptTimeout = 2 * time.Minute
	// patience is how long a call is retried. Longer outages are for the caller,
	// which can say what it is waiting for.
	patience = 10 * time.Second
	// maxReply has room for an agent, which is the largest thing that muster reads.
	// A cluster's head writes some of the others.
	maxReply = 256 << 20
)

var errTooLarge = fmt.Errorf("the reply is larger than %d MiB; if it is an object's, delete that", maxReply>>20)

// Retrying returns a transport that repeats a call after a broken connection,
// throttling or a server error. When its patience runs out, the caller gets
// the last reply as Google sent it.
func Retrying(base http.RoundTripper) http.RoundTripper {
	return retrying{base: base, firstPause: 100 * time.Millisecond, patience: patience}
}

type retrying struct {
	base                 http.RoundTripper
	firstPause, patience time.Duration
}

func (t retrying) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		var err error
		body, err = io.ReadAll(req.Body)
		if err := errors.Join(err, req.Body.Close()); err != nil {
			return nil, err
		}
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.MaxInterval = t.firstPause, 2, 4*time.Second
	deadline := time.Now().Add(t.patience)
	for {
		resp, again, err := t.try(req, body)
		pause := max(pauses.NextBackOff(), retryAfter(resp))
		if !again || time.Now().Add(pause).After(deadline) {
			return resp, err
		}
		select {
		case <-req.Context().Done():
			return nil, context.Cause(req.Context())
		case <-time.After(pause):
		}
	}
}

// try reads the whole reply, so that one cut off halfway is retried too.
func (t retrying) try(req *http.Request, body []byte) (resp *http.Response, again bool, err error) {
	ctx, cancel := context.WithTimeout(req.Context(), attemptTimeout)
	defer cancel()
	req = req.Clone(ctx)
	req.Body, req.GetBody, req.ContentLength = http.NoBody, nil, int64(len(body))
	if len(body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	if resp, err = t.base.RoundTrip(req); err != nil {
		return nil, true, err
	}
	if resp.ContentLength > maxReply {
		return nil, false, errors.Join(errTooLarge, resp.Body.Close())
	}
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return nil, true, err
	} else if len(reply) > maxReply {
		return nil, false, errTooLarge
	}
	resp.Body = io.NopCloser(bytes.NewReader(reply))
	return resp, resp.StatusCode >= 400 && Transient(resp.StatusCode, reason(reply)), nil
}

// Transient reports whether the same call may succeed within seconds, given
// the reply's status and the reason in its first error.
func Transient(status int, reason string) bool {
	switch reason {
	case "rateLimitExceeded", "userRateLimitExceeded", "resourceNotReady":
		// Compute throttles with 403, and says "busy" with 400.
		return true
	case "insufficientCapacity":
		return false
	}
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= 500 && status != http.StatusNotImplemented
}

func reason(reply []byte) string {
	var body struct {
		Error struct{ Errors []struct{ Reason string } }
	}
	if json.Unmarshal(reply, &body) != nil || len(body.Error.Errors) == 0 {
		return ""
	}
	return body.Error.Errors[0].Reason
}

func retryAfter(resp *http.Response) time.Duration {
	if resp == nil {
		return 0
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return time.Duration(seconds) * time.Second
}
