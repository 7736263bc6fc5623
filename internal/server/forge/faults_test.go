package forge_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/forgetest"
)

func TestRateLimits(t *testing.T) {
	for name, limit := range map[string]func(*forgetest.Server, time.Duration, int){
		"primary":   (*forgetest.Server).RateLimit,
		"secondary": (*forgetest.Server).SecondaryRateLimit,
	} {
		for _, code := range []int{http.StatusForbidden, http.StatusTooManyRequests} {
			t.Run(fmt.Sprint(name, " ", code), func(t *testing.T) {
				t.Parallel()
				s := newStage(t, forgetest.GitHub(t))
				limit(s.Server, 500*time.Millisecond, code)
				s.comment("waited")
				s.wantComments(marker + "waited")

				limit(s.Server, 30*time.Minute, code)
				s.Requests()
				for range 3 {
					err := s.forge.Comment(s.Context(), s.pr, "refused")
					s.is(err, forge.ErrRateLimited)
					if failure, ok := errors.AsType[*forge.Error](err); !ok || time.Until(failure.RetryAt).Round(10*time.Minute) != 30*time.Minute {
						t.Errorf("%v does not say when to come back", err)
					}
				}
				if requests := s.Requests(); len(requests) != 1 {
					t.Errorf("a forge that said to wait was sent %q", requests)
				}
			})
		}
	}
}

func TestHeadThatMovesDuringAWaitKeepsItsComment(t *testing.T) {
	s := newStage(t, forgetest.GitHub(t))
	s.comment("first")
	end, done := s.Outage(), make(chan error)
	go func() { done <- s.forge.Comment(s.Context(), s.pr, "stale") }()
	s.clone.Commit("README", "third")
	s.clone.Push("grow")
	end()
	s.is(<-done, forge.ErrSuperseded)
	s.wantComments(marker + "first")
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestOddReplies(t *testing.T) {
	var strayed atomic.Int32
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { strayed.Add(1) })
	for name, c := range map[string]struct {
		reply http.HandlerFunc
		want  error
	}{
		"a sign-in page": {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in") }, forge.ErrUnavailable},
		"a body that breaks off": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "{")
		}, forge.ErrUnavailable},
		"a redirect to another host": {func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		}, forge.ErrNotFound},
		"a redirect that would turn the write into a read": {func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				fmt.Fprint(w, "{}")
				return
			}
			http.Redirect(w, r, "/moved", http.StatusMovedPermanently)
		}, forge.ErrNotFound},
		"an error that repeats the token": {func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusUnprocessableEntity)
			fmt.Fprintf(w, `{"message": "no\n::error::%s"}`, r.Header.Get("Authorization"))
		}, forge.ErrRejected},
		"a secondary limit with no headers": {func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, `{"message": "You have exceeded a secondary rate limit."}`)
		}, forge.ErrRateLimited},
	} {
		for _, kind := range []string{forge.GitHub, forge.Gitea} {
			t.Run(name+" from "+kind, func(t *testing.T) {
				f, err := forge.New(t.Context(), forge.Config{Kind: kind, RepoURL: serve(t, c.reply) + "/acme/fleet", Token: "s3cret", Patience: -1})
				if err != nil {
					t.Fatal(err)
				}
				err = f.SetStatus(t.Context(), strings.Repeat("a", 40), forge.Status{Context: "c", State: forge.Success})
				if !errors.Is(err, c.want) || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), "\n") {
					t.Errorf("got %q, want one line of %v, without the token", err, c.want)
				}
			})
		}
	}
	if strayed.Load() != 0 {
		t.Error("a redirect to another host was followed")
	}
}

func TestHostThatIsNoForge(t *testing.T) {
	for _, reply := range []http.HandlerFunc{http.NotFound, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }} {
		if _, err := forge.New(t.Context(), forge.Config{RepoURL: serve(t, reply) + "/acme/fleet.git"}); !errors.Is(err, forge.ErrNoForge) {
			t.Errorf("got %v", err)
		}
	}
}

func TestCancellingEndsTheWait(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "80")
		w.WriteHeader(http.StatusTooManyRequests)
		time.AfterFunc(50*time.Millisecond, cancel)
	})
	f, err := forge.New(ctx, forge.Config{Kind: forge.GitHub, RepoURL: address + "/acme/fleet"})
	if err == nil {
		_, err = f.OpenPullRequests(ctx)
	}
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBotsKeepToTheirOwnComments(t *testing.T) {
	s := newStage(t, forgetest.GitHub(t))
	target, err := url.Parse(s.URL)
	s.must(err)
	withoutGraphQL := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/graphql" {
			http.NotFound(w, r)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	})
	say := func(token, site, body string) {
		s.forge = s.connect(func(c *forge.Config) { c.Token, c.APIURL = token, site+"/api/v3" })
		s.comment(body)
	}
	say(s.AppToken, s.URL, "app 1")
	say(s.AppToken, withoutGraphQL, "app 2")
	s.wantComments(marker + "app 2")
	say(s.Token, s.URL, "workflow 1")
	say(s.Token, withoutGraphQL, "workflow 2")
	s.Requests()
	say(s.AppToken, s.URL, "app 3")
	if writes := s.Writes(); len(writes) != 1 {
		t.Errorf("an app's update took %q", writes)
	}
	s.wantComments(marker+"app 3", marker+"workflow 2")
}
