package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// capped is the most that muster, and each of its children, may allocate here, in KiB.
const capped = 1 << 20

func TestPastEachLimitComesARefusalUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	lines := func(format string, n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format+"\n", i)
		}
		return text.String()
	}
	put := func(w *world, name, text string) {
		name = filepath.Join(w.repo, name)
		w.must(os.MkdirAll(filepath.Dir(name), 0o755))
		w.must(os.WriteFile(name, []byte(text), 0o644))
	}
	file := func(name, text string) func(*world) { return func(w *world) { put(w, name, text) } }
	cue := func(text string) func(*world) { return file("clusters/lab/more.cue", "package clusters\n"+text) }
	// sparse makes files that take no room on the disk.
	sparse := func(format string, n int, size int64) func(*world) {
		return func(w *world) {
			for name := range strings.FieldsSeq(lines(format, n)) {
				put(w, name, "")
				w.must(os.Truncate(filepath.Join(w.repo, name), size))
			}
		}
	}
	// tree commits as clusters/ a directory that holds the one below it some times over, to some depth.
	tree := func(width, depth int) func(*world) {
		return func(w *world) {
			w.git("init", "--quiet")
			write := func(input string, args ...string) string {
				cmd := exec.Command("git", append([]string{"-C", w.repo}, args...)...)
				cmd.Stdin = strings.NewReader(input)
				out, err := cmd.Output()
				w.must(err)
				return strings.TrimSpace(string(out))
			}
			id := write("", "mktree")
			for range depth {
				id = write(lines("040000 tree "+id+"\td%d", width), "mktree")
			}
			w.git("tag", "made", w.git("commit-tree", "-m", "Nest", write("040000 tree "+id+"\tclusters\n", "mktree")))
		}
	}
	const (
		pool     = `cluster: pools: p%d: {machineType: "n2-standard-4", size: 50000}`
		toolkit  = "import toolkit d.yaml"
		variable = "vars:\n  deployment_name: a\n"
	)
	for name, c := range map[string]struct {
		make    func(*world)
		command string
		status  int
		says    string
	}{
		"a file":             {sparse("clusters/lab/huge%d.cue", 1, 8<<30), "validate", 3, "larger than 4 MiB"},
		"the repo's size":    {sparse("policies/data%d.json", 400, 4<<20), "validate", 3, "or 32 MiB"},
		"the repo's files":   {tree(100, 5), "--ref made validate", 3, "more than 50000 files"},
		"nested directories": {tree(1, 33), "--ref made validate", 3, "inside more than 31 directories"},
		"a nested import":    {cue(`import "a.b/` + strings.Repeat("a/", 500_000) + `a"`), "validate", 3, "more.cue:2"},
		"nested CUE":         {cue("_x: " + strings.Repeat("[", 1<<20)), "validate", 3, "nesting depth of 10000"},
		"nested Rego":        {file("policies/n.rego", "package muster.n\nx := "+strings.Repeat("[", 1<<18)), "validate", 3, "recursion depth"},
		"nested YAML":        {file("d.yaml", variable+"  x: "+strings.Repeat("[", 1<<20)), toolkit, 3, "depth of 10000"},
		"repeated YAML":      {file("d.yaml", variable+"  m: &m\n"+lines("    k%d: 1", 3000)+"x:\n"+lines("- *m # %d", 9000)), toolkit, 3, "more than 20000 keys"},
		"a pool":             {cue(strings.Replace(lines(pool, 1), "50000", "1000000000", 1)), "validate", 3, "from 0 to 50000"},
		"a cluster":          {cue(lines(pool, 20)), "validate", 3, "a cluster can have 50000"},
		"a fleet": {func(w *world) {
			for _, name := range []string{"a", "b"} {
				w.write("clusters/"+name+"/cluster.cue", `cluster: gcp: cidr: "10.0.0.0/8"`, lines(pool, 1))
			}
		}, "validate", 3, "100001 machines, and a repo can have 100000"},
		"a range of hosts": {file("clusters/own/cluster.cue", "package clusters\n"+`cluster: {hosts: head: "h", pools: a: hosts: ["n[0-65535][0-65535]"]}`), "validate", 3, "over 65536 names"},
		"a saved plan":     {sparse("plan%d", 1, 8<<30), "apply --yes --plan plan0", 1, "larger than 256 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			// No sandbox runs: each refusal comes before any call.
			w := &world{TB: t, repo: t.TempDir(), env: []string{"MUSTER_SANDBOX=" + unserved(t), "GOGC=100"}}
			w.lab(1, `cluster: gcp: {project: "acme-ml", zone: "us-central1-a"}`)
			w.write("clusters/fleet.cue", `cluster: gcp?: {project: "acme-ml", zone: "us-central1-a"}`)
			c.make(w)
			p := w.command(strings.Fields(c.command)...)
			p.Args = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$@"`, capped), "sh"}, p.Args...)
			p.Path = "/bin/sh"
			said := w.finish(w.start(p), c.status) + p.stderr.String()
			if w.contains(said, c.says); len(said) > 4000 {
				t.Errorf("the refusal has %d bytes", len(said))
			}
		})
	}
}

// unserved returns the address of a server that fails the test if it is called.
func unserved(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was called", r.URL) }))
	t.Cleanup(server.Close)
	return server.URL
}
