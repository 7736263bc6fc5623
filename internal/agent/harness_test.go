//go:build linux

package agent_test

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/patient"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/sandbox/metal"
	"github.com/muster-hpc/muster/internal/sandbox/programs"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestMain(m *testing.M) {
	metal.Serve()
	os.Exit(m.Run())
}

const (
	headName    = "lab-head"
	loginName   = "lab-login-001"
	headAddress = "10.0.0.2"
)

// A cluster is real machines that run the startup script, the agent and Slurm.
// The test stands in for the reconciler.
type cluster struct {
	testing.TB
	*agenttest.Mailbox
	dir      string
	runner   *metal.Runner
	agent    []byte
	first    string
	orders   wire.Orders
	machines map[string]*box
	booted   int
}

// A box is a machine that the test can run commands on, as root.
type box struct {
	spec     machine.Spec
	commands chan string
	results  chan result
}

type result struct {
	status int
	output string
}

// obey runs beside the startup script, and takes the test's commands.
const obey = `(while curl -fsS "$MUSTER_SANDBOX/command" -o /run/command; do
	bash -e /run/command >/run/output 2>&1 </dev/null
	curl -fsS "$MUSTER_SANDBOX/result?status=$?" --data-binary @/run/output
done) &
`

var builtAgent = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "muster-agent-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir, "../../cmd/muster-agent").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the agent: %w\n%s", err, output)
	}
	return os.ReadFile(filepath.Join(dir, "muster-agent"))
})

func newCluster(t testing.TB) *cluster {
	t.Helper()
	err := metal.Check()
	var found string
	if err == nil {
		found, err = programs.Ensure(context.Background(), os.Stderr)
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("real machines cannot run here: %v", err)
	}
	c := &cluster{TB: t, Mailbox: &agenttest.Mailbox{}, dir: t.TempDir(), machines: map[string]*box{}}
	c.must(err)
	c.agent, err = builtAgent()
	c.must(err)
	// A root with another release of Slurm runs the same scenarios on that.
	c.runner, err = metal.New(metal.Options{Programs: found, Root: os.Getenv("MUSTER_TEST_ROOT")})
	c.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			c.dump()
		}
		c.must(c.runner.Close())
		c.must(metal.Release(c.dir))
	})
	c.orders = agenttest.Orders()
	c.first = c.offer(c.agent)
	return c
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// step runs part of a scenario, and ends the scenario if it fails.
func (c *cluster) step(name string, do func()) {
	whole := c.TB.(*testing.T)
	ok := whole.Run(name, func(t *testing.T) {
		c.TB = t
		do()
	})
	if c.TB = whole; !ok {
		whole.FailNow()
	}
}

func (c *cluster) dump() {
	for name, b := range c.machines {
		console, _ := c.runner.Console(b.spec.ID)
		logs := c.try(name, "tail -n 15 /var/log/muster/slurm*.log")
		c.Logf("===== %s\n%s\n%s", name, console[max(len(console)-2000, 0):], logs.output)
	}
	c.Log(c.try(headName, "timeout 3 sinfo -N -o '%N %P %T %E' | grep -v 'no machine'; timeout 3 squeue").output)
}

// offer uploads an agent and names it in the next orders.
func (c *cluster) offer(binary []byte) string {
	sum := fmt.Sprintf("%x", sha256.Sum256(binary))
	c.Write(wire.AgentPrefix+sum, binary)
	c.orders.Agents = map[string]string{runtime.GOARCH: sum}
	return sum
}

func (c *cluster) mkdir(name string) string {
	dir := filepath.Join(c.dir, name)
	c.must(os.MkdirAll(dir, 0o755))
	return dir
}

// create makes a machine, or replaces the one of that name, and puts it in the
// next orders. Each but the head gets a new address.
func (c *cluster) create(name string, edits ...func(*machine.Spec)) {
	c.Helper()
	c.destroy(name)
	c.booted++
	member := wire.Member{Name: name, InstanceID: strconv.Itoa(7000 + c.booted), Address: fmt.Sprint("10.0.0.", 10+c.booted), MachineType: "small"}
	startup, err := os.ReadFile("../../providers/gcp/startup.sh")
	c.must(err)
	spec := machine.Spec{ID: member.InstanceID, Name: name, Network: "net", BootDir: c.mkdir(member.InstanceID)}
	switch name {
	case headName:
		member.Role, member.Address = wire.RoleHead, headAddress
		spec.Disks = map[string]string{wire.StateDevice: c.mkdir("state")}
	case loginName:
		member.Role = wire.RoleLogin
	default:
		member.Role, member.Pool = wire.RoleWorker, strings.Split(name, "-")[1]
		member.MachineType = c.orders.Pools[member.Pool].MachineType
	}
	spec.Address, spec.GPUs = netip.MustParsePrefix(member.Address+"/24"), c.orders.Hardware[member.MachineType].GPUs
	spec.Metadata = map[string]string{
		"startup-script": obey + string(startup), wire.MetaCluster: "lab", wire.MetaRole: string(member.Role),
		wire.MetaHead: headAddress, wire.MetaMailbox: agenttest.Bucket, wire.MetaAgent: c.first,
	}
	spec.Share = func(address netip.Addr, export string) (string, error) {
		if address.String() != "10.9.0.2" {
			return "", fmt.Errorf("no file server at %s", address)
		}
		dir := filepath.Join(c.dir, "filestore", export)
		return dir, os.MkdirAll(dir, 0o755)
	}
	for _, edit := range edits {
		edit(&spec)
	}
	c.orders.Roster = append(c.orders.Roster, member)
	c.boot(spec)
}

func (c *cluster) boot(spec machine.Spec) {
	c.Helper()
	b := &box{commands: make(chan string), results: make(chan result, 1)}
	api := http.NewServeMux()
	api.Handle("/", c.API(spec))
	api.HandleFunc("/command", func(w http.ResponseWriter, req *http.Request) {
		select {
		case command := <-b.commands:
			fmt.Fprint(w, command)
		case <-req.Context().Done():
		}
	})
	api.HandleFunc("/result", func(_ http.ResponseWriter, req *http.Request) {
		output, _ := io.ReadAll(req.Body)
		status, _ := strconv.Atoi(req.URL.Query().Get("status"))
		b.results <- result{status, strings.TrimSpace(string(output))}
	})
	spec.API = api
	b.spec, c.machines[spec.Name] = spec, b
	c.must(c.runner.Start(spec))
}

func (c *cluster) destroy(name string) {
	if b := c.machines[name]; b != nil {
		c.must(c.runner.Stop(b.spec.ID))
		delete(c.machines, name)
	}
	c.orders.Roster = slices.DeleteFunc(c.orders.Roster, func(m wire.Member) bool { return m.Name == name })
}

func (c *cluster) reboot(name string) {
	c.must(c.runner.Stop(c.machines[name].spec.ID))
	c.boot(c.machines[name].spec)
}

const patience = 45 * time.Second

func (c *cluster) try(name, command string) result {
	timeout := time.After(patience)
	select {
	case c.machines[name].commands <- command:
		select {
		case r := <-c.machines[name].results:
			return r
		case <-timeout:
		}
	case <-timeout:
	}
	return result{-1, "no answer"}
}

// root runs a script that must succeed, and returns its output.
func (c *cluster) root(name, command string) string {
	c.Helper()
	r := c.try(name, command)
	if r.status != 0 {
		c.Fatalf("on %s: %s\nexit %d: %s", name, command, r.status, r.output)
	}
	return r.output
}

func (c *cluster) send() { c.Send(&c.orders) }

// await returns the first report of the running head that passes the check.
func (c *cluster) await(what string, check func(wire.Report) bool) wire.Report {
	c.Helper()
	return c.Await(c.TB, what, func(r wire.Report) bool { return r.InstanceID == c.machines[headName].spec.ID && check(r) })
}

// apply sends the orders, and waits as the reconciler does.
func (c *cluster) apply() wire.Report {
	c.Helper()
	c.send()
	return c.await("convergence", func(r wire.Report) bool { return agenttest.Converged(r, &c.orders) })
}

func (c *cluster) eventually(name, command string) {
	c.Helper()
	for deadline, pause := time.Now().Add(patience), patient.New(100*time.Millisecond); c.try(name, command).status != 0; pause() {
		if time.Now().After(deadline) {
			c.root(name, command)
		}
	}
}

func (c *cluster) expect(got, want string) {
	c.Helper()
	if got != want {
		c.Fatalf("got %q, want %q", got, want)
	}
}

func (c *cluster) expectIn(got, want string) {
	c.Helper()
	if !strings.Contains(got, want) {
		c.Fatalf("got %q, want it to hold %q", got, want)
	}
}

// A login is a user's name and one of their keys.
type login struct {
	user string
	key  ssh.Signer
}

func (c *cluster) newLogin(user string) login {
	_, private, err := ed25519.GenerateKey(nil)
	c.must(err)
	key, err := ssh.NewSignerFromKey(private)
	c.must(err)
	return login{user, key}
}

func (l login) public() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(l.key.PublicKey())))
}

// ssh runs a command over SSH, trusting only the host key in the report.
func (c *cluster) ssh(l login, name, command string) (string, error) {
	conn, err := c.runner.Dial(c.Context(), c.machines[name].spec.ID, 22)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer time.AfterFunc(patience, func() { conn.Close() }).Stop()
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(agenttest.Node(c.Report(), name).HostKey))
	if err != nil {
		return "", err
	}
	client, channels, requests, err := ssh.NewClientConn(conn, name, &ssh.ClientConfig{
		User: l.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(l.key)}, HostKeyCallback: ssh.FixedHostKey(hostKey),
	})
	if err != nil {
		return "", err
	}
	session, err := ssh.NewClient(client, channels, requests).NewSession()
	if err != nil {
		return "", err
	}
	output, err := session.CombinedOutput(command)
	return strings.TrimSpace(string(output)), err
}

// as runs a command that must succeed on the login node.
func (c *cluster) as(l login, command string) string {
	c.Helper()
	output, err := c.ssh(l, loginName, command)
	if err != nil {
		c.Fatalf("as %s: %s\n%v: %s", l.user, command, err, output)
	}
	return output
}

// hold starts a job with a step that runs until it is released. If that step
// succeeds, the job then runs last.
func (c *cluster) hold(l login, options, last string) (job string) {
	c.Helper()
	job = c.as(l, "sbatch --parsable "+options+` --wrap 'srun -Q sh -c "touch began-$SLURM_JOB_ID; until [ -e release-$SLURM_JOB_ID ]; do sleep 0.5; done" && `+last+"'")
	c.as(l, "until [ -e began-"+job+" ]; do sleep 0.1; done")
	c.await("job "+job+" to run", func(r wire.Report) bool {
		return slices.ContainsFunc(r.Jobs, func(j wire.Job) bool { return j.ID == job && j.State == "running" })
	})
	return job
}

// release ends a held job, which must have run once and without a break, and
// returns its output.
func (c *cluster) release(l login, job string) string {
	c.Helper()
	c.expectIn(c.as(l, "scontrol -o show job "+job), "JobState=RUNNING")
	c.as(l, "touch release-"+job+"; while squeue -h -o %i | grep -qx "+job+"; do sleep 0.3; done")
	record := c.as(l, "scontrol -o show job "+job)
	c.expectIn(record, "JobState=COMPLETED")
	c.expectIn(record, " Restarts=0 ")
	return c.as(l, "cat slurm-"+job+".out")
}
