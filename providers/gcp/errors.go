package gcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/api/googleapi"

	"github.com/muster-hpc/muster/internal/gapi"
	"github.com/muster-hpc/muster/providers"
)

// A failure is Google's answer to a call or an operation, in its own words.
type failure struct {
	status int
	// reason is the immediate error's reason, or the operation's error code.
	reason  string
	message string
}

func (f failure) Error() string {
	return fmt.Sprintf("%s (%s)", f.message, cmp.Or(f.reason, http.StatusText(f.status)))
}

// Is tells the reconciler whether trying again can help.
func (f failure) Is(target error) bool {
	// Google gives a full reservation no code of its own, and it may empty again.
	if target != providers.ErrRefused || strings.Contains(f.message, "does not have available resources") {
		return false
	}
	switch f.reason {
	case "quotaExceeded", "QUOTA_EXCEEDED", "RESOURCE_EXHAUSTED", "RATE_LIMIT_EXCEEDED", "RESOURCE_NOT_READY",
		"resourceInUseByAnotherResource", "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE":
		return false
	}
	refusal := f.status == http.StatusBadRequest || f.status == http.StatusUnauthorized ||
		f.status == http.StatusForbidden || f.status == http.StatusNotFound
	return refusal && !gapi.Transient(f.status, f.reason)
}

// explain strips a client library's error down to what an operator can use.
func explain(err error) error {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		f := failure{status: reply.Code, message: cmp.Or(reply.Message, reply.Body)}
		if len(reply.Errors) > 0 {
			f.reason = reply.Errors[0].Reason
		}
		return f
	}
	if call, ok := errors.AsType[*url.Error](err); ok {
		return call.Err
	}
	return err
}

// final is a transport that turns a read's 503 or 504, which has been retried
// already, into a failure. Given the reply, Google's generated clients would
// retry it themselves for ten minutes, and hold up every cluster's pass.
type final struct{ http.RoundTripper }

func (t final) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(req)
	if err != nil || req.Method != http.MethodGet || resp.StatusCode != http.StatusServiceUnavailable && resp.StatusCode != http.StatusGatewayTimeout {
		return resp, err
	}
	defer resp.Body.Close()
	return nil, explain(googleapi.CheckResponse(resp))
}

func hasStatus(err error, status int) bool {
	f, ok := errors.AsType[failure](explain(err))
	return ok && f.status == status
}

// apiDisabled reports whether the project has not enabled the API that was called.
func apiDisabled(err error) bool {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		for _, detail := range reply.Details {
			if info, _ := detail.(map[string]any); info["reason"] == "SERVICE_DISABLED" {
				return true
			}
		}
	}
	f, _ := errors.AsType[failure](explain(err))
	return f.reason == "accessNotConfigured"
}
