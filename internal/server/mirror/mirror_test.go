package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func transports() map[string]func(*origin) Options {
	return map[string]func(*origin) Options{
		"path": func(o *origin) Options { return Options{URL: o.dir} },
		"http": func(o *origin) Options { return Options{URL: o.serveHTTP(nil)} },
		"ssh":  (*origin).serveSSH,
	}
}

func TestFollowsABranchWhereverItMoves(t *testing.T) {
	for name, serve := range transports() {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t)
			m := open(t, serve(o))
			if _, err := m.Fetch(t.Context(), mainRef); !errors.Is(err, ErrMissingRef) {
				t.Fatalf("an empty repository gave %v", err)
			}
			if _, err := m.DefaultBranch(t.Context()); !errors.Is(err, ErrMissingRef) {
				t.Fatalf("an empty repository's default branch gave %v", err)
			}
			first := o.commit("one")
			fetches(t, m, mainRef, first)
			fetches(t, m, mainRef, first)
			o.commit("two")
			third := o.commit("three")
			fetches(t, m, mainRef, third)
			holds(t, m, "main", "three")

			o.git("reset", "-q", "--hard", first)
			fetches(t, m, mainRef, first)
			holds(t, m, "main", "one")
			rewritten := o.commit("another root", "--amend")
			o.git("reflog", "expire", "--expire=now", "--all")
			o.git("gc", "-q", "--prune=now")
			m.untilPrune, m.recent = 0, nil
			fetches(t, m, mainRef, rewritten)
			holds(t, m, third, "three")
			run(t, m.Dir(), "git", "fsck", "--strict")

			if got, err := m.Parent(o.git("-C", m.Dir(), "rev-parse", third+"^")); got != first || err != nil {
				t.Errorf("Parent = %q, %v; want %s", got, err, first)
			}
			if got, err := m.Parent(first); got != "" || err != nil {
				t.Errorf("the first commit's parent = %q, %v", got, err)
			}
			o.git("branch", "-m", "release/1")
			if got, err := m.DefaultBranch(t.Context()); got != "release/1" || err != nil {
				t.Errorf("DefaultBranch = %q, %v", got, err)
			}
			got, err := m.Fetch(t.Context(), mainRef, "refs/heads/release/1")
			var missing *MissingRefError
			if !errors.As(err, &missing) || missing.Refs[0] != mainRef || len(got) != 1 || got["refs/heads/release/1"] != rewritten {
				t.Errorf("with one ref gone, Fetch = %v, %v", got, err)
			}
		})
	}
}

func TestALocalRepositoryNeedsNoGitProgram(t *testing.T) {
	o := newOrigin(t)
	o.commit("one")
	tip := o.commit("two")
	elsewhere := t.TempDir()
	o.git("clone", "-q", "--bare", ".", elsewhere+"/bare")
	o.git("clone", "-q", "--shared", ".", elsewhere+"/borrower")
	o.git("clone", "-q", "--depth=1", "file://"+o.dir, elsewhere+"/shallow")
	o.git("worktree", "add", "-q", elsewhere+"/linked")
	must(t, os.WriteFile(filepath.Join(o.dir, ".git", mainRef+".lock"), nil, 0o600))
	t.Setenv("PATH", "")
	for _, url := range []string{"file://" + o.dir, elsewhere + "/bare", elsewhere + "/borrower", elsewhere + "/linked"} {
		fetches(t, open(t, Options{URL: url}), mainRef, tip)
	}
	for url, want := range map[string]string{elsewhere + "/shallow": "--unshallow", elsewhere: "no Git repository"} {
		if _, err := open(t, Options{URL: url}).Fetch(t.Context(), mainRef); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", url, err, want)
		}
	}
}

func TestAReplacedTokenIsPickedUpAndNoneIsKept(t *testing.T) {
	o := newOrigin(t)
	tip := o.commit("one")
	const good, expired = "s3cret-good", "s3cret-expired"
	echo := false
	url := o.serveHTTP(func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		if echo {
			http.Error(w, password+"\n\x1b[2J"+r.Header.Get("Authorization")+strings.Repeat(" page", 9000), http.StatusBadGateway)
		} else if password != good {
			http.Error(w, "who is "+password+"?", http.StatusUnauthorized)
		}
		return !echo && password == good
	})
	token := expired
	byFunc := open(t, Options{URL: url, Token: func() string { return token }})
	if _, err := byFunc.Fetch(t.Context(), mainRef); !errors.Is(err, ErrAuth) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("an expired token gave %v", err)
	}
	token = good + "\n"
	for _, m := range []*Mirror{byFunc, open(t, Options{URL: url + "/", Token: func() string { return good }}), open(t, Options{URL: strings.Replace(url, "//", "//ada:"+good+"@", 1)})} {
		echo = false
		fetches(t, m, mainRef, tip)
		echo = true
		_, err := m.Fetch(t.Context(), mainRef)
		if text := fmt.Sprintf("%+v", err); !strings.Contains(text, "502") || strings.Contains(text, "s3cret") || strings.ContainsAny(text, "\n\x1b") || len(text) > 1000 {
			t.Errorf("a server that echoes gave %q", text)
		}
		must(t, filepath.WalkDir(m.Dir(), func(name string, _ fs.DirEntry, err error) error {
			if data, _ := os.ReadFile(name); strings.Contains(string(data), "s3cret") {
				t.Errorf("%s holds the token", name)
			}
			return err
		}))
	}
}

func TestHTTPSNeedsATrustedCertificate(t *testing.T) {
	o := newOrigin(t)
	tip := o.commit("one")
	plain, err := url.Parse(o.serveHTTP(nil))
	must(t, err)
	server := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: plain.Host}))
	defer server.Close()
	m := open(t, Options{URL: server.URL + plain.Path, Token: func() string { return "s3cret" }})
	if _, err := m.Fetch(t.Context(), mainRef); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority gave %v", err)
	}
	defer func(usual http.RoundTripper) { http.DefaultTransport = usual }(http.DefaultTransport)
	http.DefaultTransport = server.Client().Transport
	fetches(t, m, mainRef, tip)
}

func TestRedact(t *testing.T) {
	for url, want := range map[string]string{
		"https://ada:s3cret@git.test/a/b.git": "https://git.test/a/b.git",
		"https://s3cret@git.test/a":           "https://git.test/a",
		"https://ada:s3/cr@t%zz@git.test/a":   "https://git.test/a",
		"https://git.test/a?token=s3cret":     "https://git.test/a",
		"ssh://git:s3cret@git.test:2222/a":    "ssh://git@git.test:2222/a",
		"git:s3cret@git.test:a":               "git@git.test:a",
		"git@git.test:a/b@2.git":              "git@git.test:a/b@2.git",
		"/srv/a:b@c":                          "/srv/a:b@c",
	} {
		if got := Redact(url); got != want {
			t.Errorf("Redact(%q) = %q, want %q", url, got, want)
		}
	}
}

func TestOpenRefusesWhatItCannotUse(t *testing.T) {
	o := newOrigin(t)
	newer := t.TempDir()
	must(t, os.WriteFile(filepath.Join(newer, MarkerFile), []byte("2\n"), 0o600))
	for _, c := range []struct{ dir, url, want string }{
		{filepath.Join(o.dir, ".git"), o.dir, "not a mirror that muster made"},
		{newer, o.dir, "newer muster"},
		{t.TempDir(), "", "not a repository's address"},
		{t.TempDir(), "https://ada:s3cret%zz@127.0.0.1/a", "not a repository's address"},
		{t.TempDir(), "git://127.0.0.1/a", "not supported"},
		{t.TempDir(), "git@127.0.0.1:a", "known hosts"},
	} {
		if _, err := Open(c.dir, Options{URL: c.url}); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave %v, want %q", c.url, err, c.want)
		}
	}
	for _, ref := range []string{"main", "refs/heads/a\nb", "refs/../config", "refs/heads/*"} {
		if _, err := open(t, Options{URL: o.dir}).Fetch(t.Context(), ref); err == nil || errors.Is(err, ErrMissingRef) {
			t.Errorf("%q gave %v", ref, err)
		}
	}
}

func TestASilentServerIsGivenUpOn(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	dir := t.TempDir()
	o := Options{SSHKeyFile: newKey(t, dir, "ed25519"), KnownHostsFile: os.DevNull, Timeout: 50 * time.Millisecond}
	for _, scheme := range []string{"http", "ssh"} {
		o.URL = scheme + "://" + silent.Addr().String() + "/a"
		m := open(t, o)
		_, fetchErr := m.Fetch(t.Context(), mainRef)
		_, branchErr := m.DefaultBranch(t.Context())
		if !errors.Is(fetchErr, context.DeadlineExceeded) || !errors.Is(branchErr, context.DeadlineExceeded) {
			t.Errorf("%s gave %v and %v", scheme, fetchErr, branchErr)
		}
	}
}

// Open contacts nothing.
func TestCredentialsAreNotSentInTheClear(t *testing.T) {
	t.Setenv("MUSTER_INSECURE_HOSTS", "")
	for _, o := range []Options{
		{URL: "http://git.example/acme/fleet", Token: func() string { return "s3cret" }},
		{URL: "http://ada:s3cret@git.example/acme/fleet"},
		{URL: "http://s3cret@git.example/acme/fleet"},
	} {
		if _, err := Open(t.TempDir(), o); err == nil || !strings.Contains(err.Error(), "in the clear") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v: got %v", o, err)
		}
	}
	open(t, Options{URL: "http://git.example/acme/fleet"})
}
