package server

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func hookedServer() *server {
	s := &server{metrics: newMetrics(), fetchNow: newAlarm(), signedHooks: newWebhookLimit(), unsignedHooks: newWebhookLimit()}
	s.WebhookSecret = func() (string, error) { return "hush", nil }
	s.revision.Store(&revision{branch: "main"})
	return s
}

func pushTo(branch string) string {
	return `{"ref": "refs/heads/` + branch + `", "after": "` + strings.Repeat("1", 40) + `"}`
}

func deliverPush(s *server, payload, key string) *httptest.ResponseRecorder {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(payload))
	r, w := httptest.NewRequest(http.MethodPost, "/webhook", strings.NewReader(payload)), httptest.NewRecorder()
	r.Header.Set("X-GitHub-Event", "push")
	r.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	s.webhook(w, r)
	return w
}

func TestUnsignedWebhooksDoNotUseUpTheRateOfSignedOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := hookedServer()
		flood := func(key string, allowed, want int) {
			t.Helper()
			for i := range allowed {
				if got := deliverPush(s, pushTo("main"), key).Code; got != want {
					t.Fatalf("webhook %d signed with %q got %d, want %d", i, key, got, want)
				}
			}
			w := deliverPush(s, pushTo("main"), key)
			if w.Code != http.StatusTooManyRequests || w.Header().Get("Retry-After") == "" || !strings.Contains(w.Body.String(), "50 webhooks a second") {
				t.Errorf("one more signed with %q got %d: %s", key, w.Code, w.Body)
			}
		}
		flood("guess", webhookBurst, http.StatusUnauthorized)
		flood("hush", webhookBurst, http.StatusAccepted)
		time.Sleep(time.Second)
		flood("hush", webhooksPerSecond, http.StatusAccepted)
	})
}

func TestAPushThatMayBeToTheBranchWakesTheFollower(t *testing.T) {
	for name, c := range map[string]struct {
		payload string
		wakes   bool
	}{
		"the branch":        {pushTo("main"), true},
		"another branch":    {pushTo("other"), false},
		"too long to parse": {pushTo("main") + strings.Repeat(" ", 1<<20), true},
	} {
		s := hookedServer()
		if w := deliverPush(s, c.payload, "hush"); w.Code != http.StatusAccepted || (len(s.fetchNow) > 0) != c.wakes {
			t.Errorf("%s: got %d, and %d rings", name, w.Code, len(s.fetchNow))
		}
	}
}
