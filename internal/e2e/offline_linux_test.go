package e2e

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/muster-hpc/muster/internal/sandbox"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/discovery"
	"github.com/muster-hpc/muster/internal/server/forgetest"
)

// condaPrefix returns the directory in which a package of conda-forge is installed.
func condaPrefix(t testing.TB, name, version string) string {
	t.Helper()
	// Compiling all of gcloud's Python takes a minute, and a test runs little of it.
	if err := os.Setenv("MAMBA_COMPILE_PYC", "false"); err != nil {
		t.Fatal(err)
	}
	return filepath.Dir(filepath.Dir(forgetest.Program(t, name, version)))
}

// offline runs the rest of a test in a network namespace that has only loopback,
// since outside tools call Google whatever their endpoints say. It runs the test
// again in a child, and calls body only there, with a hollow sandbox.
func offline(t *testing.T, options sandbox.Options, body func(*world)) {
	t.Helper()
	if inNamespace() {
		body(offlineWorld(t, options))
		return
	}
	output, err := againInNamespace(t, "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=15m")
	t.Logf("in the namespace:\n%s", output)
	if err != nil || !strings.Contains(output, "--- PASS: "+t.Name()+" ") {
		t.Fatalf("the test did not pass there: %v", err)
	}
}

func inNamespace() bool { return os.Getenv(builtVariable) != "" }

// againInNamespace runs this program in a new network namespace, and returns its output.
func againInNamespace(t testing.TB, args ...string) (string, error) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var output bytes.Buffer
	child := exec.CommandContext(t.Context(), self, args...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), builtVariable+"="+bin), &output, &output
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		child.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := child.Start(); err != nil && os.Getenv("CI") != "" {
		t.Fatalf("make a network namespace: %v", err)
	} else if err != nil {
		t.Skipf("make a network namespace: %v", err)
	}
	err = child.Wait()
	return output.String(), err
}

// raiseLoopback fails unless this process is in a new network namespace.
func raiseLoopback(t testing.TB) {
	t.Helper()
	w := &world{TB: t}
	// Only in a new namespace is every interface down, loopback included.
	interfaces, err := net.Interfaces()
	w.must(err)
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }) {
		t.Fatalf("%s is set outside a new network namespace; unset it", builtVariable)
	}
	loopback, err := netlink.LinkByName("lo")
	w.must(err)
	w.must(netlink.LinkSetUp(loopback))
}

func offlineWorld(t *testing.T, options sandbox.Options) *world {
	raiseLoopback(t)
	w := &world{TB: t, repo: t.TempDir()}
	// Other clients' requests are their own affair, and Google accepts them.
	options.Dir, options.Machines, options.Witness = t.TempDir(), sandbox.Hollow, discovery.WitnessReplies(t)
	server, err := sandbox.Start(options)
	w.must(err)
	t.Cleanup(func() { w.must(server.Close()) })
	w.url, w.control = server.URL, control.New(server.URL)
	w.env = []string{"MUSTER_SANDBOX=" + w.url, "MUSTER_ACTOR=tester", "MUSTER_AGENT_DIR=" + inertAgents}
	return w
}

// toolCommand returns a function that makes a command of an outside program in
// dir. The program has an empty home and none of the user's environment. Its
// stray calls go to the sandbox, which refuses them.
func (w *world) toolCommand(program, dir string, env ...string) func(line string) *exec.Cmd {
	host := strings.TrimPrefix(w.url, "http://")
	env = append(env, "PATH=/usr/bin:/bin", "HOME="+w.TempDir(), "HTTP_PROXY="+w.url, "HTTPS_PROXY="+w.url, "NO_PROXY=127.0.0.1",
		"GCE_METADATA_HOST="+host, "GCE_METADATA_ROOT="+host, "GCE_METADATA_IP="+host)
	return func(line string) *exec.Cmd {
		cmd := exec.CommandContext(w.Context(), program, strings.Fields(line)...)
		cmd.Dir, cmd.Env = dir, slices.Clip(env)
		return cmd
	}
}

// tool returns a function that runs such a command, and returns its output.
func (w *world) tool(program, dir string, env ...string) func(line string) string {
	command := w.toolCommand(program, dir, env...)
	return func(line string) string {
		w.Helper()
		var stdout, stderr bytes.Buffer
		cmd := command(line)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		if err := cmd.Run(); err != nil {
			w.Fatalf("%s %s: %v\n%s%s", filepath.Base(program), line, err, &stdout, &stderr)
		}
		w.Logf("%s %s", filepath.Base(program), line)
		return strings.TrimSpace(stdout.String())
	}
}
