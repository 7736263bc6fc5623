//go:build linux

package link

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// headVariable names the directory of a process that is the benchmark's head.
const headVariable = "LINK_TEST_HEAD"

func TestMain(m *testing.M) {
	if dir := os.Getenv(headVariable); dir != "" {
		fmt.Fprintln(os.Stderr, actAsHead(dir))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// actAsHead runs the head's loop and its hub as the agent does, but over a simulated
// scheduler. It is a process of its own so that its memory can be measured.
func actAsHead(dir string) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	ctx, log := context.Background(), slog.New(slog.DiscardHandler)
	mailbox, changed := objstore.Dir(filepath.Join(dir, "mailbox")), make(chan struct{}, 1)
	hub, err := NewHub(HubConfig{Name: "lab-head", InstanceID: "head", StateDir: dir, AgentDir: dir, Mailbox: mailbox, Changed: changed})
	if err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	scheduler := simulated.New(time.Now)
	scheduler.Start("head")
	go head.Run(ctx, head.Config{
		Cluster: "lab", Name: "lab-head", InstanceID: "head", Mailbox: mailbox,
		Open:    func(context.Context) (head.Scheduler, head.Agents, error) { return scheduler, hub, nil },
		Changed: changed, Interval: time.Second, Resync: time.Second, Log: log,
	})
	go func() {
		for own, digest := (Local{hub}), ""; ; {
			wait, cancel := context.WithTimeout(ctx, Refresh)
			if assignment, err := own.Next(wait, digest); err == nil {
				digest = assignment.Digest
			}
			cancel()
			_ = own.Report(ctx, Status{Applied: digest, Fit: true})
		}
	}()
	return hub.Serve(ctx, allPrivileged{listener}, log)
}

// allPrivileged makes every connection look as if it came from a privileged port.
type allPrivileged struct{ net.Listener }

type privilegedConn struct{ net.Conn }

func (l allPrivileged) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return privilegedConn{conn}, err
}

func (c privilegedConn) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: c.Conn.RemoteAddr().(*net.TCPAddr).IP, Port: 700}
}

// patience bounds each wait of the benchmark.
const patience = 2 * time.Minute

// A crowd is a head, and simulated agents that each enrol and keep a connection.
type crowd struct {
	*testing.B
	head    *exec.Cmd
	mailbox objects.Store
	orders  wire.Orders
	version objects.Version
	// reached counts the agents that have been sent the latest key.
	reached atomic.Int64
	key     atomic.Pointer[string]
}

func (c *crowd) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func newCrowd(b *testing.B, size int) *crowd {
	dir := b.TempDir()
	c := &crowd{B: b, mailbox: objstore.Dir(filepath.Join(dir, "mailbox")), orders: agenttest.Orders()}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	c.must(err)
	defer listener.Close()
	socket, err := listener.File()
	c.must(err)
	defer socket.Close()
	c.head = exec.CommandContext(b.Context(), os.Args[0])
	c.head.Env, c.head.ExtraFiles, c.head.Stderr = []string{headVariable + "=" + dir}, []*os.File{socket}, os.Stderr
	_, err = c.head.StdinPipe()
	c.must(errors.Join(err, c.head.Start()))
	var agents sync.WaitGroup
	b.Cleanup(func() {
		_ = c.head.Wait()
		agents.Wait()
	})

	c.orders.Pools["gpu"] = wire.Pool{MachineType: "big", MaxSize: size}
	c.orders.Roster = []wire.Member{{Name: "lab-head", InstanceID: "head", Address: "127.0.0.1", Role: wire.RoleHead, MachineType: "small"}}
	for n := range size {
		c.orders.Roster = append(c.orders.Roster, wire.Member{
			Name: fmt.Sprintf("lab-gpu-%03d", n+1), InstanceID: fmt.Sprint(n + 1), Address: fmt.Sprintf("127.1.%d.%d", n/250, n%250+1),
			Role: wire.RoleWorker, Pool: "gpu", MachineType: "big",
		})
	}
	slices.SortFunc(c.orders.Roster, func(a, b wire.Member) int { return strings.Compare(a.Name, b.Name) })
	c.send()
	// Machines do not all boot in one instant, and these share the head's processors.
	booting := make(chan struct{}, 50)
	for _, m := range c.orders.Roster {
		if m.Role == wire.RoleWorker {
			dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(m.Address)}}
			client := &Client{Head: listener.Addr().String(), Name: m.Name, InstanceID: m.InstanceID, dialRoot: dialer.DialContext, Credentials: filepath.Join(dir, m.Name)}
			select {
			case booting <- struct{}{}:
			case <-time.After(patience):
				b.Fatal("the agents do not get their first assignments")
			}
			agents.Go(func() { c.agent(b.Context(), client, sync.OnceFunc(func() { <-booting })) })
		}
	}
	c.awaitReport()
	return c
}

// agent speaks as a real one does, and takes each assignment to be in effect at
// once. It keeps the digests of the parts, since thousands of copies would not fit.
func (c *crowd) agent(ctx context.Context, client *Client, booted func()) {
	defer booted()
	defer client.Close()
	for have := (poll{}); ctx.Err() == nil; {
		var d delivery
		if client.call(ctx, 2*hold, assignmentPath, have, &d) != nil {
			time.Sleep(time.Second)
			continue
		}
		if d.Digest != "" {
			have = poll{Digest: d.Digest, Have: d.Parts}
		}
		for _, body := range d.Bodies {
			if bytes.Contains(body, []byte(*c.key.Load())) {
				c.reached.Add(1)
			}
		}
		_ = client.Report(ctx, Status{Applied: have.Digest, Fit: true, Boot: "first"})
		booted()
	}
}

// send writes orders that give a user a new key, which every machine must learn.
func (c *crowd) send() {
	c.orders.Generation++
	public, err := ssh.NewPublicKey(newKey().Public())
	c.must(err)
	key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))
	c.orders.Users["ada"] = wire.User{UID: 2001, SSHKeys: map[string]string{"laptop": key}}
	c.key.Store(&key)
	c.reached.Store(0)
	data, err := json.Marshal(c.orders)
	c.must(err)
	c.version, err = c.mailbox.Put(c.Context(), wire.OrdersKey, data, c.version)
	c.must(err)
}

func (c *crowd) await(what string, pause time.Duration, holds func() bool) {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(pause) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c *crowd) awaitReport() {
	c.await("the report shows the orders in effect", 300*time.Millisecond, func() bool {
		object, _ := c.mailbox.Get(c.Context(), wire.ReportKey)
		report, _ := wire.Decode[wire.Report](object.Data, wire.Version)
		if report.Problem != nil && report.Problem.Rejected {
			c.Fatal(report.Problem.Message)
		}
		return agenttest.Converged(report, &c.orders)
	})
}

func (c *crowd) peakMiB() float64 {
	process, err := procfs.NewProc(c.head.Process.Pid)
	c.must(err)
	status, err := process.NewStatus()
	c.must(err)
	return float64(status.VmHWM) / (1 << 20)
}

func (c *crowd) processorSeconds(pid int) float64 {
	process, err := procfs.NewProc(pid)
	c.must(err)
	stat, err := process.Stat()
	c.must(err)
	return stat.CPUTime()
}

// BenchmarkOrderToEveryNode measures from the writing of orders until the last
// agent has them, and the head's peak memory since it started. An order's processor
// time runs on until the report shows it. Most of a run goes on the boot, in which each
// agent makes two TLS handshakes, has three files synced and is sent every machine's address.
func BenchmarkOrderToEveryNode(b *testing.B) {
	const maxMiB, maxGrowth = 500, 12
	var tenth struct{ seconds, peakMiB float64 }
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			started := time.Now()
			c := newCrowd(b, size)
			boot, headBefore, agentsBefore := time.Since(started), c.processorSeconds(c.head.Process.Pid), c.processorSeconds(os.Getpid())
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				c.send()
				c.await("every agent has the orders", 5*time.Millisecond, func() bool { return c.reached.Load() >= int64(size) })
				slowest = max(slowest, time.Since(began))
				b.StopTimer()
				c.awaitReport()
				b.StartTimer()
			}
			b.ReportMetric(slowest.Seconds(), "slowest-s")
			b.ReportMetric(boot.Seconds(), "boot-s")
			b.ReportMetric((c.processorSeconds(c.head.Process.Pid)-headBefore)/float64(b.N), "head-cpu-s/op")
			b.ReportMetric((c.processorSeconds(os.Getpid())-agentsBefore)/float64(b.N), "agents-cpu-s/op")
			seconds, peakMiB := b.Elapsed().Seconds()/float64(b.N), c.peakMiB()
			b.ReportMetric(peakMiB, "head-peak-MiB")
			limit := float64(maxMiB)
			if tenth.seconds > 0 {
				b.ReportMetric(seconds/tenth.seconds, "x-time-of-tenth")
				b.ReportMetric(peakMiB/tenth.peakMiB, "x-memory-of-tenth")
				limit = min(limit, maxGrowth*tenth.peakMiB)
			}
			if tenth.seconds, tenth.peakMiB = seconds, peakMiB; peakMiB > limit {
				b.Errorf("the head took %.0f MiB; the limit is %.0f", peakMiB, limit)
			}
		})
	}
}
