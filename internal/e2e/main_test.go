package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/patient"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/discovery"
	"github.com/muster-hpc/muster/internal/sandbox/metal"
	"github.com/muster-hpc/muster/schema/plan"
)

// bin holds the binaries under test. inertAgents holds small files that stand
// for the agents of hollow machines, which never run one.
var bin, inertAgents string

// builtVariable gives bin to a test that offline runs again in a child.
const builtVariable = "MUSTER_E2E_OFFLINE_BIN"

func TestMain(m *testing.M) {
	metal.Serve() // metal.Check boots a machine from this same binary.
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	if bin = os.Getenv(builtVariable); bin != "" {
		inertAgents = filepath.Join(bin, "inert")
		return m.Run(), nil
	}
	if bin, err = os.MkdirTemp("", "muster-e2e-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(bin)
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin, "../../cmd/...").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("build: %w\n%s", err, out)
	}
	inertAgents = filepath.Join(bin, "inert")
	if err := os.Mkdir(inertAgents, 0o755); err != nil {
		return 0, err
	}
	for _, arch := range []string{"amd64", "arm64"} {
		if err := os.WriteFile(filepath.Join(inertAgents, "muster-agent-linux-"+arch), []byte(arch), 0o644); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}

// A world is a config repo and a sandbox of its own.
type world struct {
	testing.TB
	repo string
	url  string
	// env overrides the environment of each command.
	env     []string
	control *control.Client
}

func newWorld(t testing.TB, sandboxFlags ...string) *world {
	t.Helper()
	// Until the sandbox is up, an empty address keeps every command away from Google.
	w := &world{TB: t, repo: t.TempDir(), env: []string{"MUSTER_SANDBOX=", "MUSTER_ACTOR=tester"}}
	// Recording the calls would slow the sandbox that a benchmark measures against.
	if _, measured := t.(*testing.B); !measured {
		w.env = append(w.env, discovery.Recording(t))
	}
	dir := filepath.Join(t.TempDir(), "sandbox")
	t.Cleanup(func() { w.muster(0, "sandbox", "down", "--dir", dir) })
	w.url = lastLine(w.muster(0, append([]string{"sandbox", "up", "--dir", dir}, sandboxFlags...)...))
	w.env, w.control = append(w.env, "MUSTER_SANDBOX="+w.url), control.New(w.url)
	w.write("clusters/fleet.cue", `fleet: name: "test"`, `cluster: gcp: {project: *"acme-ml" | string, zone: *"us-central1-a" | string}`)
	return w
}

func hollowWorld(t testing.TB, sandboxFlags ...string) *world {
	t.Helper()
	w := newWorld(t, append([]string{"--machines", "hollow"}, sandboxFlags...)...)
	w.env = append(w.env, "MUSTER_AGENT_DIR="+inertAgents)
	return w
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// write replaces a CUE file of the repo.
func (w *world) write(name string, lines ...string) {
	w.Helper()
	name = filepath.Join(w.repo, name)
	w.must(os.MkdirAll(filepath.Dir(name), 0o755))
	w.must(os.WriteFile(name, []byte("package clusters\n"+strings.Join(lines, "\n")+"\n"), 0o644))
}

// lab describes the cluster that most tests use, with further lines of CUE.
func (w *world) lab(size int, more ...string) {
	w.Helper()
	pool := fmt.Sprintf(`cluster: pools: gpu: {machineType: *"g2-standard-24" | string, size: %d}`, size)
	w.write("clusters/lab/cluster.cue", append([]string{pool}, more...)...)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// A process is a run of muster whose output can be read while it runs.
type process struct {
	*exec.Cmd
	stdout, stderr lockedBuffer
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (w *world) command(args ...string) *process {
	p := &process{Cmd: exec.Command(filepath.Join(bin, "muster"), args...)}
	p.Dir, p.Env, p.Stdout, p.Stderr = w.repo, append(os.Environ(), w.env...), &p.stdout, &p.stderr
	return p
}

// start runs a command in the background until the test ends, at the latest.
func (w *world) start(p *process) *process {
	w.Helper()
	w.must(p.Start())
	w.Cleanup(func() { _ = p.Process.Kill() })
	return p
}

// finish waits for a process, checks its exit status, and returns its output.
func (w *world) finish(p *process, status int) string {
	w.Helper()
	_ = p.Wait()
	if got := p.ProcessState.ExitCode(); got != status {
		w.Fatalf("muster %s exited with %d, want %d\n%s%s", strings.Join(p.Args[1:], " "), got, status, &p.stdout, &p.stderr)
	}
	return p.stdout.String()
}

func (w *world) muster(status int, args ...string) string {
	w.Helper()
	p := w.command(args...)
	w.must(p.Start())
	return w.finish(p, status)
}

// converge applies, and checks that the next plan is empty.
func (w *world) converge() {
	w.Helper()
	w.muster(0, "apply", "--yes", "--timeout", "3m")
	w.muster(0, "plan", "--detailed-exitcode")
}

func (w *world) plan(status int) (p plan.Plan) {
	w.Helper()
	w.must(json.Unmarshal([]byte(w.muster(status, "plan", "--json")), &p))
	return p
}

func (w *world) status(cluster string) plan.ClusterStatus {
	w.Helper()
	var status plan.Status
	w.must(json.Unmarshal([]byte(w.muster(0, "status", cluster, "--json")), &status))
	return status.Clusters[0]
}

func (w *world) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline, pause := time.Now().Add(2*time.Minute), patient.New(50*time.Millisecond); !holds(); pause() {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (w *world) git(args ...string) string {
	w.Helper()
	cmd := exec.Command("git", append([]string{"-C", w.repo, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("git %s: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (w *world) commit() string {
	w.Helper()
	w.git("init", "--quiet")
	w.git("add", "clusters")
	w.git("commit", "--quiet", "--message", "Change the fleet")
	return w.git("rev-parse", "HEAD")
}
