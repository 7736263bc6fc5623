package gapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func refuse(status int, reason string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error":{"code":%d,"errors":[{"reason":%q}]}}`, status, reason)
	}
}

func TestOnlyPassingFaultsAreRetried(t *testing.T) {
	for name, tc := range map[string]struct {
		first http.HandlerFunc
		want  int
	}{
		"throttled by Compute": {refuse(403, "rateLimitExceeded"), 200},
		"throttled by Storage": {refuse(429, ""), 200},
		"busy":                 {refuse(400, "resourceNotReady"), 200},
		"server error":         {refuse(502, ""), 200},
		"no reply":             {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 200},
		"half a reply": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "{")
		}, 200},
		"forbidden":   {refuse(403, "forbidden"), 403},
		"over quota":  {refuse(403, "quotaExceeded"), 403},
		"no capacity": {refuse(503, "insufficientCapacity"), 503},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); string(body) != "payload" {
					t.Errorf("server got body %q", body)
				}
				if calls.Add(1) == 1 {
					tc.first(w, r)
				}
			}))
			defer server.Close()
			client := http.Client{Transport: retrying{server.Client().Transport, time.Millisecond, time.Minute}}
			resp, err := client.Post(server.URL, "text/plain", strings.NewReader("payload"))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if resp.StatusCode != tc.want {
				t.Errorf("status %d after %d calls, want %d", resp.StatusCode, calls.Load(), tc.want)
			}
		})
	}
}

func TestTheLastReplyIsKeptWhenPatienceRunsOut(t *testing.T) {
	server := httptest.NewServer(refuse(403, "rateLimitExceeded"))
	defer server.Close()
	client := http.Client{Transport: retrying{server.Client().Transport, time.Millisecond, 20 * time.Millisecond}}
	resp, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); reason(body) != "rateLimitExceeded" {
		t.Errorf("reply is %q", body)
	}
}

func TestAReplyThatWouldFillTheMemoryIsRefusedUnread(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.Header().Set("Content-Length", fmt.Sprint(maxReply+1))
	}))
	defer server.Close()
	client := http.Client{Transport: retrying{server.Client().Transport, time.Millisecond, time.Second}}
	resp, err := client.Get(server.URL)
	if err == nil {
		resp.Body.Close()
	}
	if !errors.Is(err, errTooLarge) || calls.Load() != 1 {
		t.Errorf("got %v after %d calls", err, calls.Load())
	}
}
