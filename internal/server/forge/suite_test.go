package forge_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/forgetest"
)

const marker = "<!-- muster:plan -->\n"

// A stage is a forge with a main branch, and one open pull request.
type stage struct {
	*testing.T
	*forgetest.Server
	clone *forgetest.Clone
	forge forge.Forge
	pr    forge.PullRequest
}

func newStage(t *testing.T, server *forgetest.Server) *stage {
	s := &stage{T: t, Server: server, clone: server.Clone()}
	s.clone.Commit("README", "first")
	s.clone.Git("branch", "start")
	head := s.clone.Commit("README", "second")
	s.Push(s.clone.Dir, "start:refs/heads/main", "HEAD:refs/heads/grow")
	s.forge = s.connect(func(*forge.Config) {})
	s.pr = forge.PullRequest{Number: s.Open("grow", "main", "Grow"), Title: "Grow", Head: head, HeadBranch: "grow", BaseBranch: "main", Open: true}
	return s
}

func (s *stage) connect(change func(*forge.Config)) forge.Forge {
	s.Helper()
	config := s.Config()
	change(&config)
	f, err := forge.New(s.Context(), config)
	s.must(err)
	return f
}

func (s *stage) impatient() forge.Forge { return s.connect(func(c *forge.Config) { c.Patience = -1 }) }

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *stage) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("got %v, want %v", err, want)
	}
}

func (s *stage) comment(body string) {
	s.Helper()
	s.must(s.forge.Comment(s.Context(), s.pr, body))
}

func (s *stage) wantComments(want ...string) {
	s.Helper()
	var got []string
	for _, c := range s.Comments(s.pr.Number) {
		got = append(got, c.Body)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("comments (-want +got):\n%s", diff)
	}
}

// TestBothForges shares one server among the scenarios, since Gitea takes
// seconds to start. Its Gitea is under a sub-path; other packages use one that is not.
func TestBothForges(t *testing.T) {
	for kind, start := range map[string]func(testing.TB) *forgetest.Server{
		forge.GitHub: forgetest.GitHub,
		forge.Gitea:  func(t testing.TB) *forgetest.Server { return forgetest.GiteaUnder(t, "/code/git") },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			shared := newStage(t, start(t))
			for _, scenario := range scenarios {
				t.Run(scenario.name, func(t *testing.T) {
					s := *shared
					s.T = t
					for _, c := range s.Comments(s.pr.Number) {
						s.DeleteComment(c.ID)
					}
					s.Requests()
					scenario.run(&s)
				})
			}
		})
	}
}

var scenarios = []struct {
	name string
	run  func(*stage)
}{
	{"a pull request is read", func(s *stage) {
		got, err := s.forge.PullRequest(s.Context(), s.pr.Number)
		s.must(err)
		if !strings.HasPrefix(got.URL, s.URL+"/"+forgetest.Repo+"/pull") {
			s.Errorf("its page is %s", got.URL)
		}
		if got.URL = ""; got != s.pr {
			s.Errorf("got %+v, want %+v", got, s.pr)
		}
		_, err = s.forge.PullRequest(s.Context(), 999)
		s.is(err, forge.ErrNotFound)
	}},
	{"one comment is kept, and not rewritten when unchanged", func(s *stage) {
		for _, token := range slices.Compact([]string{s.Token, s.UserToken}) {
			for i, body := range []string{"one", "two", "two"} {
				s.forge = s.connect(func(c *forge.Config) { c.Token = token })
				s.comment(body)
				s.wantComments(marker + body)
				if writes := s.Writes(); len(writes) != []int{1, 1, 0}[i] {
					s.Errorf("comment %d took the writes %q", i, writes)
				}
			}
			s.DeleteComment(s.Comments(s.pr.Number)[0].ID)
		}
	}},
	{"a person's comment with the marker is left alone", func(s *stage) {
		s.Say(s.pr.Number, marker+"pasted")
		s.Say(s.pr.Number, "> "+marker+"> quoted")
		s.comment("one")
		s.comment("two")
		s.wantComments(marker+"pasted", "> "+marker+"> quoted", marker+"two")
	}},
	{"the comment is found on a later page", func(s *stage) {
		var want []string
		for i := range map[string]int{forge.GitHub: 205, forge.Gitea: 7}[s.Kind] {
			want = append(want, fmt.Sprint("remark ", i))
			s.Say(s.pr.Number, want[i])
		}
		s.comment("one")
		s.comment("two")
		s.wantComments(append(want, marker+"two")...)
	}},
	{"a lost reply makes no second comment", func(s *stage) {
		s.LoseReply()
		s.comment("one")
		if writes := s.Writes(); len(writes) != 1 {
			s.Errorf("writes: %q", writes)
		}
		s.wantComments(marker + "one")
	}},
	{"runs that race leave one comment", func(s *stage) {
		var runs sync.WaitGroup
		for range 4 {
			runs.Go(func() { s.is(s.forge.Comment(s.Context(), s.pr, "same"), nil) })
		}
		runs.Wait()
		s.wantComments(marker + "same")
	}},
	{"an older head does not overwrite the comment", func(s *stage) {
		s.must(s.forge.Comment(s.Context(), s.pr, "new"))
		old := s.pr
		old.Head = s.clone.Git("rev-parse", "start")
		s.is(s.forge.Comment(s.Context(), old, "old"), forge.ErrSuperseded)
		s.wantComments(marker + "new")
	}},
	{"a comment fits the limit", func(s *stage) {
		whole := strings.Repeat("x", forge.MaxComment)
		s.comment(whole)
		s.wantComments(marker + whole)
		s.comment(strings.Repeat("é", 70000))
		if body := s.Comments(s.pr.Number)[0].Body; len(body) > 65536 || !strings.HasSuffix(body, "é\n\n… (cut to fit)") {
			s.Errorf("the comment has %d bytes, and ends %q", len(body), body[len(body)-30:])
		}
	}},
	{"long text that is not ASCII arrives whole", func(s *stage) {
		// Each shift puts other bytes at the edges of the forge's reads.
		for shift := range 6 {
			body := strings.Repeat("x", shift) + strings.Repeat("é…🔥", 7000)
			s.comment(body)
			if got := s.Comments(s.pr.Number)[0].Body; got != marker+body {
				s.Errorf("shifted by %d, %d bytes came back as %d", shift, len(marker+body), len(got))
			}
		}
	}},
	{"a status is set, and its description fits", func(s *stage) {
		for _, state := range []forge.State{forge.Pending, forge.Failure, forge.Errored, forge.Success} {
			want := forge.Status{Context: "muster/plan", State: state, Description: "3 changes"}
			s.must(s.forge.SetStatus(s.Context(), s.pr.Head, want))
			if got := s.Status(s.pr.Head, want.Context); got != want {
				s.Errorf("got %+v, want %+v", got, want)
			}
		}
		long := forge.Status{Context: "long", State: forge.Success, Description: "a\r\nb 🔥 " + strings.Repeat("é", 200)}
		s.must(s.forge.SetStatus(s.Context(), s.pr.Head, long))
		if got := s.Status(s.pr.Head, "long").Description; utf8.RuneCountInString(got) != 140 || !strings.HasPrefix(got, "a b ") {
			s.Errorf("the description is %q", got)
		}
	}},
	{"a short outage is waited out", func(s *stage) {
		s.FailNext(2)
		s.comment("one")
		s.wantComments(marker + "one")
	}},
	{"a long outage is reported, and clears by itself", func(s *stage) {
		end := s.Outage()
		f := s.impatient()
		s.is(f.Comment(s.Context(), s.pr, "one"), forge.ErrUnavailable)
		end()
		s.must(f.Comment(s.Context(), s.pr, "one"))
		s.wantComments(marker + "one")
	}},
	{"an expired token is reported, and clears by itself", func(s *stage) {
		renew := s.ExpireToken()
		f := s.impatient()
		s.is(f.Comment(s.Context(), s.pr, "one"), forge.ErrUnauthorized)
		renew()
		s.must(f.Comment(s.Context(), s.pr, "one"))
	}},
	{"a wrong token is not repeated in the error", func(s *stage) {
		token := strings.Repeat("5ec2e7", 7)[:40]
		_, err := s.connect(func(c *forge.Config) { c.Token = token }).OpenPullRequests(s.Context())
		if s.is(err, forge.ErrUnauthorized); strings.Contains(fmt.Sprintf("%v %#v", err, err), token) {
			s.Errorf("the token is in %v", err)
		}
	}},
	{"a read-only token may read and not write", func(s *stage) {
		f := s.connect(func(c *forge.Config) { c.Token = s.ReadOnlyToken })
		_, err := f.PullRequest(s.Context(), s.pr.Number)
		s.must(err)
		s.is(f.Comment(s.Context(), s.pr, "one"), forge.ErrForbidden)
		s.is(f.SetStatus(s.Context(), s.pr.Head, forge.Status{Context: "c", State: forge.Success}), forge.ErrForbidden)
	}},
	{"an SSH address works with the API's", func(s *stage) {
		f := s.connect(func(c *forge.Config) { c.RepoURL, c.APIURL = "git@127.0.0.1:"+forgetest.Repo+".git", s.APIURL })
		_, err := f.PullRequest(s.Context(), s.pr.Number)
		s.must(err)
	}},
	{"proposals are opened once, and listed across pages", func(s *stage) {
		count := map[string]int{forge.GitHub: 101, forge.Gitea: 4}[s.Kind]
		var refspecs []string
		for i := range count {
			refspecs = append(refspecs, fmt.Sprintf("%s:refs/heads/scale/%d", s.pr.Head, i))
		}
		s.Push(s.clone.Dir, refspecs...)
		s.LoseReply()
		var last forge.PullRequest
		for i := range count + 1 {
			pr, err := s.forge.Propose(s.Context(), forge.Proposal{Head: fmt.Sprint("scale/", min(i, count-1)), Base: "main", Title: "Scale", Body: "Why."})
			s.must(err)
			if (pr.Number == last.Number) != (i == count) || pr.Head != s.pr.Head {
				s.Fatalf("proposal %d is %+v, after %+v", i, pr, last)
			}
			last = pr
		}
		if got := s.Pull(last.Number); got.Title != "Scale" || got.Body != "Why." {
			s.Errorf("got %+v", got)
		}
		s.Close(last.Number)
		open, err := s.forge.OpenPullRequests(s.Context())
		if s.must(err); len(open) != count || slices.ContainsFunc(open, func(pr forge.PullRequest) bool { return pr.Number == last.Number }) {
			s.Errorf("%d are open, want %d without the closed one", len(open), count)
		}
		if _, err := s.forge.Propose(s.Context(), forge.Proposal{Head: "unpushed", Base: "main", Title: "Scale"}); err == nil {
			s.Error("a branch that does not exist was proposed")
		}
	}},
	{"a pull request that a mere reader could push counts as a fork", func(s *stage) {
		if s.Kind != forge.Gitea {
			s.Skip("only Gitea takes pull requests by AGit")
		}
		s.Push(s.clone.Dir, "HEAD:refs/for/main/topic")
		open, err := s.forge.OpenPullRequests(s.Context())
		s.must(err)
		pr := slices.MaxFunc(open, func(a, b forge.PullRequest) int { return a.Number - b.Number })
		event, err := forge.ParseEvent("pull_request", s.Event(pr.Number))
		if s.must(err); !pr.Fork || !event.PullRequest.Fork {
			s.Errorf("the API gives %+v, and the event %+v", pr, event.PullRequest)
		}
	}},
	{"a fork is told apart, and its head can be fetched", func(s *stage) {
		head := s.clone.Commit("README", "from a fork")
		number := s.OpenFromFork(s.clone.Dir, "grow", "main", "Grow more")
		pr, err := s.forge.PullRequest(s.Context(), number)
		s.must(err)
		event, err := forge.ParseEvent("pull_request_target", s.Event(number))
		if s.must(err); !pr.Fork || pr.Head != head || event.PullRequest != pr {
			s.Errorf("the API gives %+v, and the event %+v", pr, event.PullRequest)
		}
		if got := s.clone.Git("ls-remote", "origin", pr.HeadRef()); !strings.HasPrefix(got, head) {
			s.Errorf("%s is %q", pr.HeadRef(), got)
		}
	}},
	{"webhooks tell of a pull request's life", func(s *stage) {
		events := make(chan forge.Event, 100)
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			event, err := forge.ParseWebhook(r, []byte("hush"))
			s.is(err, nil)
			events <- event
		}))
		defer receiver.Close()
		var seen []forge.Event
		await := func(what string, matches func(forge.Event) bool) {
			ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
			defer cancel()
			for !slices.ContainsFunc(seen, matches) {
				select {
				case event := <-events:
					seen = append(seen, event)
				case <-ctx.Done():
					s.Fatalf("no webhook for %s among %+v", what, seen)
				}
			}
		}
		s.AddWebhook(receiver.URL, "hush")
		head := s.clone.Commit("README", "third")
		s.clone.Push("grow")
		await("the new head", func(e forge.Event) bool {
			pr := e.PullRequest
			return e.Kind == forge.EventPullRequest && e.Action == "synchronize" && pr.Number == s.pr.Number && pr.Head == head && pr.Open && !pr.Fork
		})
		merge := s.Merge(s.pr.Number)
		await("the merge", func(e forge.Event) bool {
			return e == forge.Event{Kind: forge.EventPush, Repo: forgetest.Repo, Ref: "refs/heads/main", Commit: merge}
		})
		await("the close", func(e forge.Event) bool { return e.Action == "closed" && !e.PullRequest.Open })
	}},
}
