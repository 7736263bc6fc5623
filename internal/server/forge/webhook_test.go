package forge_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/server/forge"
)

func sign(secret, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return hex.EncodeToString(mac.Sum(nil))
}

func TestWebhooks(t *testing.T) {
	commit := strings.Repeat("a", 40)
	push := `{"ref": "refs/heads/main", "after": "` + commit + `", "repository": {"full_name": "acme/fleet"}}`
	pushed := forge.Event{Kind: forge.EventPush, Repo: "acme/fleet", Ref: "refs/heads/main", Commit: commit}
	form := url.Values{"payload": {push}}.Encode()
	huge := push + strings.Repeat(" ", forge.MaxWebhook)
	long := push + strings.Repeat(" é\n", 100_000)
	longForm := url.Values{"payload": {long}}.Encode()
	const hub, formType = "X-Hub-Signature-256", "application/x-www-form-urlencoded"

	for name, c := range map[string]struct {
		event, body string
		// headers replace a correct signature.
		headers map[string]string
		want    forge.Event
		err     error
	}{
		"a push":            {event: "push", body: push, want: pushed},
		"a deleted ref":     {event: "push", body: strings.ReplaceAll(push, commit, strings.Repeat("0", 40)), want: forge.Event{Kind: forge.EventPush, Repo: "acme/fleet", Ref: "refs/heads/main"}},
		"a ping":            {event: "ping", body: `{"zen": "."}`, want: forge.Event{Kind: forge.EventPing}},
		"another event":     {event: "issues", body: `[]`, want: forge.Event{Kind: forge.EventIgnored}},
		"Gitea's header":    {event: "push", body: push, headers: map[string]string{"X-Gitea-Signature": sign("hush", push)}, want: pushed},
		"GitHub's form":     {event: "push", body: form, headers: map[string]string{hub: "sha256=" + sign("hush", form), "Content-Type": formType}, want: pushed},
		"Gitea's form":      {event: "push", body: form, headers: map[string]string{hub: "sha256=" + sign("hush", push), "Content-Type": formType}, want: pushed},
		"a long push":       {event: "push", body: long, want: forge.Event{Kind: forge.EventPush}},
		"Gitea's long form": {event: "push", body: longForm, headers: map[string]string{hub: "sha256=" + sign("hush", long), "Content-Type": formType}, want: forge.Event{Kind: forge.EventPush}},
		"a deleted fork": {
			event: "pull_request",
			body:  `{"action": "reopened", "pull_request": {"number": 7, "state": "open", "head": {"sha": "` + commit + `", "repo": null}, "base": {"ref": "main", "repo": {"id": 1}}}}`,
			want:  forge.Event{Kind: forge.EventPullRequest, Action: "reopened", PullRequest: forge.PullRequest{Number: 7, Head: commit, BaseBranch: "main", Fork: true, Open: true}},
		},

		"no signature":                  {event: "push", body: push, headers: map[string]string{}, err: forge.ErrUnsigned},
		"no signature on another event": {event: "issues", body: push, headers: map[string]string{}, err: forge.ErrUnsigned},
		"another secret":                {event: "push", body: push, headers: map[string]string{hub: "sha256=" + sign("other", push)}, err: forge.ErrUnsigned},
		"a changed body":                {event: "push", body: push + " ", headers: map[string]string{hub: "sha256=" + sign("hush", push)}, err: forge.ErrUnsigned},
		"a changed end":                 {event: "push", body: long + " ", headers: map[string]string{hub: "sha256=" + sign("hush", long)}, err: forge.ErrUnsigned},
		"a form's changed end":          {event: "push", body: longForm + "+", headers: map[string]string{hub: "sha256=" + sign("hush", long)}, err: forge.ErrUnsigned},
		"the signature of nothing":      {event: "push", body: push, headers: map[string]string{hub: "sha256=" + sign("hush", "")}, err: forge.ErrUnsigned},
		"half a signature":              {event: "push", body: push, headers: map[string]string{hub: "sha256=" + sign("hush", push)[:32]}, err: forge.ErrUnsigned},
		"too large":                     {event: "push", body: huge, err: forge.ErrOversized},
		"not JSON":                      {event: "push", body: "{", err: forge.ErrMalformed},
		"an option for a commit":        {event: "push", body: strings.ReplaceAll(push, commit, "--all"), err: forge.ErrMalformed},
		"no pull request":               {event: "pull_request", body: "{}", err: forge.ErrMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			// The wrapper hides the length, as a chunked request does.
			for _, body := range []io.Reader{strings.NewReader(c.body), io.MultiReader(strings.NewReader(c.body))} {
				r := httptest.NewRequest(http.MethodPost, "/", body)
				r.Header.Set("X-GitHub-Event", c.event)
				if c.headers == nil {
					r.Header.Set(hub, "sha256="+sign("hush", c.body))
				}
				for name, value := range c.headers {
					r.Header.Set(name, value)
				}
				if got, err := forge.ParseWebhook(r, []byte("hush")); got != c.want || !errors.Is(err, c.err) {
					t.Errorf("got %+v, %v; want %+v, %v", got, err, c.want, c.err)
				}
			}
		})
	}
}

func TestEmptySecretAcceptsNothing(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("{}"))
	r.Header.Set("X-Hub-Signature-256", "sha256="+sign("", "{}"))
	if _, err := forge.ParseWebhook(r, nil); !errors.Is(err, forge.ErrUnsigned) {
		t.Errorf("got %v", err)
	}
}

func TestAForgedWebhookIsNotHeldInMemory(t *testing.T) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat(" ", forge.MaxWebhook)))
	r.Header.Set("X-Hub-Signature-256", "sha256="+sign("other", ""))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := forge.ParseWebhook(r, []byte("hush"))
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, forge.ErrUnsigned) || took > forge.MaxWebhook/2 {
		t.Errorf("got %v, having allocated %d bytes", err, took)
	}
}
