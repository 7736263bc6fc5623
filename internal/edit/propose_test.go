package edit

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/server/forge"
	"github.com/muster-hpc/muster/internal/server/forgetest"
	"github.com/muster-hpc/muster/schema/plan"
)

func git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// A team has a forge, with the config below the top of the repository, and a clone.
type team struct {
	*testing.T
	server    *forgetest.Server
	top, root string
	// fail, if set, is the answer to the next request for a pull request.
	fail error
}

func newTeam(t *testing.T, server *forgetest.Server, given files) *team {
	top := t.TempDir()
	m := &team{T: t, server: server, top: top, root: filepath.Join(top, "infra")}
	populate(t, m.root, given)
	git(t, top, "init", "-q", "-b", "main")
	git(t, top, "config", "user.name", "Ada")
	git(t, top, "config", "user.email", "ada@example.com")
	git(t, top, "remote", "add", "origin", server.PushURL())
	git(t, top, "add", ".")
	git(t, top, "commit", "-q", "-m", "Describe the fleet")
	git(t, top, "push", "-q", "origin", "main")
	return m
}

type failing struct {
	Forge
	err error
}

func (f failing) Propose(context.Context, forge.Proposal) (forge.PullRequest, error) {
	return forge.PullRequest{}, f.err
}

func (m *team) propose(size int, p Proposal) (Result, error) {
	return m.request(Scale("lab", "gpu", size), p)
}

func (m *team) request(req Request, p Proposal) (Result, error) {
	p.Connect = func(ctx context.Context, url string) (Forge, error) {
		f, err := forge.New(ctx, forge.Config{RepoURL: url, Token: m.server.UserToken})
		if m.fail != nil {
			return failing{f, m.fail}, err
		}
		return f, err
	}
	return Propose(m.Context(), filepath.Join(m.root, "clusters"), req, p)
}

func (m *team) opens(size int, branch string, existing bool) *PullRequest {
	m.Helper()
	result, err := m.propose(size, Proposal{})
	if pr := result.PullRequest; err != nil || pr == nil || pr.Branch != branch || pr.Existing != existing || pr.URL == "" {
		m.Fatalf("got %+v, %v %s; want %s, existing %v", pr, err, report(result), branch, existing)
	}
	return result.PullRequest
}

// state is all that a proposal must leave alone.
func (m *team) state() []any {
	index, err := os.ReadFile(filepath.Join(m.top, ".git", "index"))
	must(m, err)
	return []any{contents(m, m.root), index, git(m, m.top, "symbolic-ref", "HEAD"), git(m, m.top, "show-ref", "--heads", "--tags"), git(m, m.top, "rev-parse", "origin/main")}
}

func TestAnEditBecomesOnePullRequest(t *testing.T) {
	forgetest.Each(t, func(t *testing.T, server *forgetest.Server) {
		const saved = "\ufeffpackage clusters\r\ncluster: pools: gpu: size: 2 // Enough.\r\n"
		m := newTeam(t, server, files{labFile: saved})
		// The remote is ahead, and the user is in the middle of something else.
		git(t, m.top, "commit", "-q", "--allow-empty", "-m", "Go ahead")
		ahead := git(t, m.top, "rev-parse", "HEAD")
		git(t, m.top, "push", "-q", server.PushURL(), "main")
		git(t, m.top, "checkout", "-q", "-b", "mine", "HEAD^")
		populate(t, m.root, files{labFile: "cluster: {", otherFile: plainPool})
		git(t, m.top, "add", "infra/"+otherFile)
		before := m.state()

		pr := m.opens(3, branchName("Scale lab/gpu to 3", ""), false)
		if again := m.opens(3, pr.Branch, true); again.Number != pr.Number {
			t.Errorf("opened %d, and then %d", pr.Number, again.Number)
		}
		pull := server.Pull(pr.Number)
		if pull.Base.Ref != "main" || !strings.Contains(pull.Body, "lab: pools.gpu.size: 2 -> 3") {
			t.Errorf("the pull request is %+v", pull)
		}
		if got, want := git(t, m.top, "show", "--format=%P %an", "--name-only", pull.Head.SHA), ahead+" Ada\n\ninfra/"+labFile; got != want {
			t.Errorf("the commit is %q, want %q", got, want)
		}
		if got, want := git(t, m.top, "show", pull.Head.SHA+":infra/"+labFile), strings.TrimSpace(strings.Replace(saved, "2", "3", 1)); got != want {
			t.Errorf("the file is %q, want %q", got, want)
		}

		server.Merge(pr.Number)
		if result, err := m.propose(3, Proposal{}); err != nil || result.PullRequest != nil || result.Refused() {
			t.Errorf("once merged, got %+v, %v", result, err)
		}
		// A run that pushed and then lost the forge is finished by the next.
		m.fail = errors.New("no answer")
		if _, err := m.propose(2, Proposal{}); !errors.Is(err, m.fail) {
			t.Errorf("got %v", err)
		}
		m.fail = nil
		server.Merge(m.opens(2, branchName("Scale lab/gpu to 2", ""), false).Number)
		// The first branch is still there, and is not overwritten.
		m.opens(3, pr.Branch+".2", false)
		m.opens(3, pr.Branch+".2", true)

		if diff := cmp.Diff(before, m.state()); diff != "" {
			t.Errorf("the clone changed (-before +after):\n%s", diff)
		}
	})
}

func TestWhatCannotBeProposedPushesNothing(t *testing.T) {
	server := forgetest.GitHub(t)
	m := newTeam(t, server, files{labFile: plainPool, otherFile: "-> ../../../infra/" + labFile})
	if result, err := m.propose(3, Proposal{}); err != nil || !strings.Contains(report(result), "would also change cluster other") {
		t.Errorf("got %s, %v", report(result), err)
	}
	for want, p := range map[string]Proposal{`did you mean "main"?`: {Base: "mian"}, `did you mean "origin"?`: {Remote: "orign"}} {
		if _, err := m.propose(3, p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if got := git(t, m.top, "ls-remote", "--heads", "origin"); strings.Contains(got, "muster/") {
		t.Errorf("pushed:\n%s", got)
	}
}

func TestAProposalFromABareCloneIntoAnotherBase(t *testing.T) {
	server := forgetest.GitHub(t)
	m := newTeam(t, server, files{otherFile: "cluster: pools: gpu: size: *2 | int\n", labFile: "-> ../other/cluster.cue"})
	config := git(t, m.top, "commit-tree", "-m", "Move the config to the top", "HEAD:infra")
	git(t, m.top, "push", "-q", "origin", config+":refs/heads/staging")
	bare := t.TempDir()
	git(t, bare, "init", "-q", "--bare")
	git(t, bare, "config", "user.name", "Ada")
	git(t, bare, "config", "user.email", "ada@example.com")
	git(t, bare, "remote", "add", "forge", server.PushURL())
	result, err := Propose(t.Context(), bare, Scale("lab", "gpu", 4), Proposal{Remote: "forge", Base: "staging", Title: "Grow",
		Connect: func(ctx context.Context, _ string) (Forge, error) { return forge.New(ctx, server.Config()) }})
	if err != nil || result.Refused() {
		t.Fatal(err, report(result))
	}
	pull := server.Pull(result.PullRequest.Number)
	if got := git(t, bare, "show", "--format=", "--name-status", pull.Head.SHA); pull.Base.Ref != "staging" || got != "A\tclusters/lab/overrides.cue" {
		t.Errorf("the pull request into %s holds %q", pull.Base.Ref, got)
	}
}

func TestEachTitleHasABranchOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, title := range []string{"Scale a-b/c to 4", "Scale a/b-c to 4", "Set x to ../a.lock\n", "", "é", strings.Repeat("a", 300), strings.Repeat("a", 301)} {
		name := branchName(title, "")
		git(t, t.TempDir(), "check-ref-format", "refs/heads/"+name)
		if seen[name] || strings.Contains(name, attemptMark) {
			t.Errorf("%q gives %s", title, name)
		}
		seen[name] = true
	}
}

func TestADirectoryComesAndGoesByPullRequest(t *testing.T) {
	forgetest.Each(t, func(t *testing.T, server *forgetest.Server) {
		m := newTeam(t, server, files{labFile: plainPool, "clusters/lab/docs/README.md": "Notes.", "clusters/lab-x/cluster.cue": plainPool})
		before := m.state()
		for want, req := range map[string]Request{
			"Clone lab as lab-2\n\nA\tinfra/clusters/lab-2/cluster.cue":                    Clone(built(), CloneOptions{}),
			"Delete lab\n\nD\tinfra/" + labFile + "\nD\tinfra/clusters/lab/docs/README.md": Delete(plan.ClusterStatus{Name: "lab", Phase: plan.PhaseFailed}, false),
		} {
			result, err := m.request(req, Proposal{})
			if err != nil || result.PullRequest == nil {
				t.Fatalf("got %v %s", err, report(result))
			}
			if got := git(t, m.top, "show", "--format=%s", "--name-status", server.Pull(result.PullRequest.Number).Head.SHA); got != want {
				t.Errorf("the commit is %q, want %q", got, want)
			}
		}
		if diff := cmp.Diff(before, m.state()); diff != "" {
			t.Errorf("the clone changed (-before +after):\n%s", diff)
		}
	})
}
