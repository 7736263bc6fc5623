package mirror

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestADraftIsPushedOnceAndMovesNoBranch(t *testing.T) {
	for name, serve := range map[string]func(*origin) Options{
		"directory": func(o *origin) Options { return Options{URL: o.dir} },
		"HTTP":      func(o *origin) Options { return Options{URL: o.serveHTTP(nil)} },
		"SSH":       (*origin).serveSSH,
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t)
			o.git("config", "http.receivepack", "true")
			o.git("config", "receive.fsckObjects", "true")
			must(t, os.MkdirAll(filepath.Join(o.dir, "clusters", "old"), 0o700))
			must(t, os.WriteFile(filepath.Join(o.dir, "clusters", "old", "x.cue"), nil, 0o600))
			must(t, os.WriteFile(filepath.Join(o.dir, "run"), nil, 0o700))
			base := o.commit("one")
			m := open(t, serve(o))
			fetches(t, m, mainRef, base)
			push := func(content, want string) {
				t.Helper()
				// The directory a sorts after the file a.cue, though its name is shorter.
				d, err := m.Commit(base, map[string][]byte{"clusters/a/b.cue": []byte(content), "clusters/old/x.cue": nil, "run": []byte("x")},
					Author{"Ada <x>\nparent 0", "ada@example.com"}, "Edit\n\nWhy.\n")
				must(t, err)
				if got, err := m.Push(t.Context(), d, "muster/edit"); got != want || err != nil {
					t.Fatalf("pushed %q, %v; want %s", got, err, want)
				}
			}
			push("first", "muster/edit")
			push("first", "muster/edit")
			push("second", "muster/edit.2")
			o.git("fsck", "--strict")
			for args, want := range map[string]string{
				"show muster/edit:clusters/a/b.cue":                      "first",
				"show muster/edit.2:clusters/a/b.cue":                    "second",
				"ls-tree -rt --format=%(objectmode):%(path) muster/edit": "040000:clusters\n100644:clusters/a.cue\n040000:clusters/a\n100644:clusters/a/b.cue\n100755:run",
				"log -1 --format=%an|%ae|%s|%P muster/edit":              "Ada xparent 0|ada@example.com|Edit|" + base,
				"rev-parse main": base,
			} {
				if got := o.git(strings.Fields(args)...); got != want {
					t.Errorf("git %s gives %q, want %q", args, got, want)
				}
			}
		})
	}
}

func TestAPushThatIsRefusedSaysSo(t *testing.T) {
	o := newOrigin(t)
	o.git("config", "http.receivepack", "true")
	base, readOnly := o.commit("one"), true
	m := open(t, Options{URL: o.serveHTTP(func(w http.ResponseWriter, r *http.Request) bool {
		if readOnly && strings.HasSuffix(r.URL.Path, "receive-pack") {
			w.WriteHeader(http.StatusForbidden)
			return false
		}
		return true
	})})
	fetches(t, m, mainRef, base)
	d, err := m.Commit(base, map[string][]byte{"b": []byte("b")}, Author{}, "Edit")
	must(t, err)
	if _, err := m.Push(t.Context(), d, "edit"); !errors.Is(err, ErrAuth) {
		t.Errorf("a token that only reads gave %v", err)
	}
	readOnly = false
	must(t, os.WriteFile(filepath.Join(o.dir, ".git", "hooks", "pre-receive"), []byte("#!/bin/sh\nexit 1\n"), 0o700))
	if _, err := m.Push(t.Context(), d, "edit"); err == nil || !strings.Contains(err.Error(), "hook declined") {
		t.Errorf("a hook's refusal gave %v", err)
	}
}
