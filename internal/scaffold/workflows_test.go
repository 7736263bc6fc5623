package scaffold

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/muster-hpc/muster/internal/server/forgetest"
)

var workflowFiles = []string{
	".github/workflows/muster-apply.yml", ".github/workflows/muster-preview.yml", ".github/workflows/muster-reconcile.yml",
}

type workflow struct {
	On          map[string]any
	Permissions map[string]string
	Concurrency struct{ Group string }
	Jobs        map[string]struct {
		If          string
		Permissions map[string]string
		Steps       []step
	}
}

type step struct {
	Run       string
	Env, With map[string]string
}

func readWorkflow(t *testing.T, top, name string) (w workflow) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text(t, top, name)), &w); err != nil {
		t.Fatal(err)
	}
	return w
}

// run returns a program's output, and fails unless it succeeds exactly when it should.
func run(t *testing.T, succeeds bool, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull), env...)
	out, err := cmd.CombinedOutput()
	if (err == nil) != succeeds {
		t.Fatalf("%q with %q: %v\n%s", args, env, err, out)
	}
	return string(out)
}

func withWorkflows(t *testing.T, dir string) {
	t.Helper()
	if _, err := Init(dir, Options{CI: "github"}); err != nil {
		t.Fatal(err)
	}
}

func TestWorkflowsPassActionlint(t *testing.T) {
	actionlint := forgetest.Program(t, "actionlint", "1.7.12")
	for _, below := range []string{".", `infra/"GPU" $fleet: #1`} {
		top := t.TempDir()
		run(t, true, top, nil, "git", "init", "--quiet", "--initial-branch=release/1.0")
		withWorkflows(t, filepath.Join(top, below))
		run(t, true, top, nil, append([]string{actionlint}, workflowFiles...)...)

		for _, name := range workflowFiles {
			w := readWorkflow(t, top, name)
			if w.Permissions == nil || len(w.Permissions) > 0 || w.Concurrency.Group == "" || len(w.Jobs) != 1 {
				t.Errorf("%s: %+v", name, w)
			}
			writer := !strings.Contains(name, "preview")
			for _, job := range w.Jobs {
				if job.Permissions["contents"] != "read" || writer != (job.If == "github.ref == 'refs/heads/release/1.0'") {
					t.Errorf("%s runs if %q, with %v", name, job.If, job.Permissions)
				}
				if slices.ContainsFunc(job.Steps, func(s step) bool { return strings.Contains(s.Run, "${{") }) {
					t.Errorf("%s puts an expression in a shell", name)
				}
				if got := job.Steps[len(job.Steps)-1].Env["CONFIG_DIR"]; got != below {
					t.Errorf("%s looks for the config in %q", name, got)
				}
			}
			if writer != strings.Contains(text(t, top, name), "APPLY_ACCOUNT") {
				t.Errorf("%s uses the wrong account", name)
			}
		}
	}
}

func TestWorkflowsJoinAnExistingRepoAndReplaceNothing(t *testing.T) {
	dir := t.TempDir()
	starterRepo(t, dir, Options{})
	write(t, dir, workflowFiles[0], "ours")
	initRepo(t, dir, Options{CI: "github"}, ".github/install-muster.sh", workflowFiles[1], workflowFiles[2])
	initRepo(t, dir, Options{CI: "github", Branch: "other"})
	if got := text(t, dir, workflowFiles[0]); got != "ours" {
		t.Errorf("the team's workflow became %q", got)
	}
}

func TestBadWorkflowOptionsWriteNothing(t *testing.T) {
	for below, o := range map[string]Options{
		"a": {CI: "gitlab"}, "b": {Branch: "main"}, "c": {CI: "github", Branch: "x' || 'y"}, "${{ github.token }}": {CI: "github"},
	} {
		top := t.TempDir()
		run(t, true, top, nil, "git", "init", "--quiet")
		_, err := Init(filepath.Join(top, below), o)
		if entries, _ := os.ReadDir(top); err == nil || len(entries) != 1 {
			t.Errorf("%s with %+v: got %v, and %v", below, o, err, entries)
		}
	}
}

func TestWritingWorkflowFailsUnlessChangesMerelyWait(t *testing.T) {
	dir := t.TempDir()
	withWorkflows(t, dir)
	steps := readWorkflow(t, dir, workflowFiles[0]).Jobs["reconcile"].Steps
	for status, succeeds := range []bool{true, false, true, false} {
		script := fmt.Sprintf("muster() { echo \"got $*\"; return %d; }\n%s", status, steps[len(steps)-1].Run)
		out := run(t, succeeds, dir, []string{"CONFIG_DIR=a b", "TIMEOUT=5m"}, "bash", "-e", "-c", script)
		if !strings.Contains(out, "got -C a b reconcile --timeout 5m") || strings.Contains(out, "::warning::") != (status == 2) {
			t.Errorf("status %d: %s", status, out)
		}
	}
	if out := run(t, false, dir, []string{"PROVIDER=p", "ACCOUNT="}, "bash", "-e", "-c", steps[1].Run); !strings.Contains(out, "MUSTER_APPLY_ACCOUNT") {
		t.Errorf("an unset variable gives: %s", out)
	}
}

func TestInstallScript(t *testing.T) {
	dir, source := t.TempDir(), t.TempDir()
	withWorkflows(t, dir)
	write(t, source, "Makefile", "build:\n\tmkdir bin && echo built > bin/muster && chmod +x bin/muster\n")
	run(t, true, source, nil, "sh", "-ec", `git init -q; git add Makefile; git -c user.name=t -c user.email=t@example.com commit -qm source
		git tag v1; make build; tar -czf muster.tar.gz -C bin .; tar -czf wrong.tar.gz Makefile
		for os in linux darwin; do cp -R bin muster-1.0.0-$os-amd64; tar -czf $os.tar.gz muster-1.0.0-$os-amd64; done`)
	server := httptest.NewTLSServer(http.FileServer(http.Dir(source)))
	defer server.Close()
	write(t, source, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	archive, digest := server.URL+"/muster.tar.gz", fmt.Sprintf("%x", sha256.Sum256([]byte(text(t, source, "muster.tar.gz"))))

	for _, c := range []struct{ source, digest, problem string }{
		{archive, digest, ""},
		{archive, "", ""},
		{server.URL + "/linux.tar.gz", "", ""},
		{server.URL + "/darwin.tar.gz", "", "holds no muster"},
		{source + "#v1", "", ""},
		{"", "", "Set the repository variable MUSTER_SOURCE"},
		{source, "", "GIT-URL#COMMIT"},
		{archive, strings.Repeat("0", 64), "does not match"},
		{server.URL + "/wrong.tar.gz", "", "holds no muster"},
	} {
		temp := t.TempDir()
		out := run(t, c.problem == "", dir, []string{
			"MUSTER_SOURCE=" + c.source, "MUSTER_SHA256=" + c.digest, "RUNNER_TEMP=" + temp, "GITHUB_PATH=" + filepath.Join(temp, "path"),
			"CURL_CA_BUNDLE=" + filepath.Join(source, "ca.pem"), "no_proxy=*",
		}, "bash", ".github/install-muster.sh")
		if !strings.Contains(out, c.problem) || c.problem == "" && text(t, strings.TrimSpace(text(t, temp, "path")), "muster") != "built\n" {
			t.Errorf("%+v: %s", c, out)
		}
	}
}
