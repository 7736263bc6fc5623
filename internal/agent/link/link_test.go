//go:build linux

package link

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/agent/agenttest"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// A rig is a hub on the loopback network. Binding a privileged port takes root,
// so its listener makes the connections that a test vouches for look as if
// they came from one. The tests on real machines use real ports.
type rig struct {
	*testing.T
	net.Listener
	mailbox    agenttest.Mailbox
	orders     wire.Orders
	hub        *Hub
	stop       func()
	privileged sync.Map
}

type vouched struct {
	net.Conn
	rig *rig
}

func (r *rig) Accept() (net.Conn, error) {
	conn, err := r.Listener.Accept()
	return &vouched{conn, r}, err
}

func (c *vouched) RemoteAddr() net.Addr {
	address := *c.Conn.RemoteAddr().(*net.TCPAddr)
	if _, ok := c.rig.privileged.Load(address.IP.String()); ok {
		address.Port = 700
	}
	return &address
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, orders: agenttest.Orders()}
	r.orders.Roster = []wire.Member{
		{Name: "lab-gpu-001", InstanceID: "1", Address: "127.0.0.11", Role: wire.RoleWorker, Pool: "gpu", MachineType: "big"},
		{Name: "lab-login-001", InstanceID: "2", Address: "127.0.0.12", Role: wire.RoleLogin, MachineType: "small"},
	}
	r.serve(t.TempDir(), "127.0.0.1:0")
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) serve(state, address string) {
	var err error
	r.hub, err = NewHub(HubConfig{Name: "lab-head", InstanceID: "0", StateDir: state, AgentDir: r.TempDir(), Mailbox: &r.mailbox})
	r.must(err)
	r.Listener, err = net.Listen("tcp", address)
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.hub.Serve(ctx, r, slog.New(slog.DiscardHandler)) }()
	r.stop = func() {
		cancel()
		r.must(<-done)
	}
	r.assign()
}

func (r *rig) restart(state string) {
	r.stop()
	r.serve(state, r.Addr().String())
}

func (r *rig) assign() {
	r.orders.Generation++
	orders := r.orders
	r.hub.Assign(&orders)
}

// client is root's agent on the machine with that address.
func (r *rig) client(name, id, address string) *Client {
	r.privileged.Store(address, true)
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(address)}}
	c := &Client{
		Head: r.Addr().String(), Name: name, InstanceID: id, dialRoot: dialer.DialContext,
		Credentials: filepath.Join(r.TempDir(), "credentials.json"), AgentDir: r.TempDir(),
	}
	r.Cleanup(c.Close)
	return c
}

func (r *rig) worker() *Client { return r.client("lab-gpu-001", "1", "127.0.0.11") }

// next allows for the failed calls that follow a restart of the hub.
func (r *rig) next(c *Client, digest string) (a *Assignment) {
	r.Helper()
	r.must(host.Await(r.Context(), 5*time.Second, func() (err error) {
		a, err = c.Next(r.Context(), digest)
		return err
	}))
	return a
}

func (r *rig) refuses(c *Client, want refusal) {
	r.Helper()
	if _, err := c.Next(r.Context(), ""); err == nil || !strings.Contains(err.Error(), string(want)) {
		r.Errorf("got %v, want %q", err, want)
	}
}

func TestOnlyRootOnTheRosteredMachineEnrolsAndOnlyOnce(t *testing.T) {
	r := newRig(t)
	user := r.worker()
	r.privileged.Clear()
	r.refuses(user, errUnprivileged)
	r.refuses(r.client("lab-gpu-001", "1", "127.0.0.12"), errElsewhere)
	r.refuses(r.client("lab-gpu-001", "9", "127.0.0.11"), errNotRostered)
	r.refuses(r.client("lab-head", "0", "127.0.0.11"), errElsewhere)
	if a := r.next(r.worker(), ""); len(a.MungeKey) == 0 || a.HostKey != nil {
		t.Errorf("a worker was assigned %+v", a)
	}
	r.restart(r.hub.config.StateDir)
	r.refuses(r.worker(), errEnrolled)
}

func TestOfKeysThatEnrolTogetherOneIsTaken(t *testing.T) {
	r := newRig(t)
	c := r.worker()
	var attempts sync.WaitGroup
	var granted atomic.Int32
	for range 8 {
		attempts.Go(func() {
			if _, err := c.enrol(t.Context(), newKey()); err == nil {
				granted.Add(1)
			}
		})
	}
	if attempts.Wait(); granted.Load() != 1 {
		t.Errorf("%d keys were granted a certificate", granted.Load())
	}
}

func TestEnrolmentSurvivesALostReply(t *testing.T) {
	r := newRig(t)
	c := r.worker()
	key := newKey()
	r.must(host.Save(c.Credentials, credentials{InstanceID: "1", Key: key}))
	_, err := c.enrol(t.Context(), key)
	r.must(err)
	r.next(c, "")
}

func TestCertificateEndsWithItsInstance(t *testing.T) {
	r := newRig(t)
	old := r.worker()
	r.next(old, "")
	r.must(old.Report(t.Context(), Status{Fit: true}))
	r.orders.Roster[0].InstanceID = "3"
	r.assign()
	r.refuses(old, errNotRostered)
	if status, ok := r.hub.Statuses()["lab-gpu-001"]; ok {
		t.Errorf("the replacement inherited %+v", status)
	}

	// The replacement's disk is a clone, with the old credentials on it.
	clone := r.client("lab-gpu-001", "3", "127.0.0.11")
	before, err := host.Load[credentials](old.Credentials)
	r.must(errors.Join(err, host.Save(clone.Credentials, before)))
	r.next(clone, "")
	if after, _ := host.Load[credentials](clone.Credentials); ed25519.PrivateKey.Equal(after.Key, before.Key) {
		t.Error("the clone kept the old key")
	}
}

func TestSecretsLastAsLongAsTheStateDisk(t *testing.T) {
	r := newRig(t)
	c := r.client("lab-login-001", "2", "127.0.0.12")
	first := r.next(c, "")
	r.restart(r.hub.config.StateDir)
	if again := r.next(c, ""); first.HostKey == nil || again.Digest != first.Digest {
		t.Error("a restart changed the login node's assignment")
	}
	r.restart(t.TempDir())
	if bytes.Equal(r.next(c, "").MungeKey, first.MungeKey) {
		t.Error("a new state disk has the old munge key")
	}

	path := filepath.Join(t.TempDir(), "secrets.json")
	r.must(os.WriteFile(path, []byte(`{"version": 2}`), 0o600))
	if _, err := NewHub(HubConfig{StateDir: filepath.Dir(path)}); !errors.Is(err, wire.ErrNewer) {
		t.Errorf("newer secrets gave %v", err)
	}
}

func TestGenerationIsCreditedOnlyForWhatWasApplied(t *testing.T) {
	r := newRig(t)
	c := r.worker()
	want := func(generation int64) {
		t.Helper()
		if got := r.hub.Statuses()["lab-gpu-001"].Generation; got != generation {
			t.Errorf("credited with generation %d, want %d", got, generation)
		}
	}
	first := r.next(c, "")
	r.must(c.Report(t.Context(), Status{Applied: first.Digest}))
	want(1)
	r.orders.Partitions = nil
	r.assign()
	want(2)
	r.orders.Users = map[string]wire.User{"ada": {UID: 2001, Email: "ada@example.com"}}
	r.assign()
	want(2)
	second := r.next(c, first.Digest)
	if ada := second.Users["ada"]; ada.UID != 2001 || ada.Email != "" || len(second.Hosts) != 2 {
		t.Errorf("got %+v", second)
	}
	r.must(c.Report(t.Context(), Status{Applied: second.Digest}))
	want(3)
	r.hub.Publish("ClusterName=lab")
	want(2)
}

func TestAgentIsServedOnlyUnderItsChecksum(t *testing.T) {
	const sum = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824" // of "hello"
	r := newRig(t)
	c := r.worker()
	r.mailbox.Write(wire.AgentPrefix+sum, []byte("hell"))
	for _, bad := range []string{sum, "../orders.json"} {
		if _, err := c.Agent(t.Context(), bad); err == nil || !strings.Contains(err.Error(), "checksum") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
	r.mailbox.Write(wire.AgentPrefix+sum, []byte("hello"))
	path, err := c.Agent(t.Context(), sum)
	r.must(err)
	if content, _ := os.ReadFile(path); string(content) != "hello" {
		t.Errorf("got %q", content)
	}
}

func bigOrders() *wire.Orders {
	orders := agenttest.Orders()
	for n := range 5000 {
		orders.Roster = append(orders.Roster, wire.Member{
			Name: fmt.Sprintf("lab-gpu-%03d", n+1), InstanceID: fmt.Sprint(n), Address: fmt.Sprintf("10.0.%d.%d", n/250, n%250),
			Role: wire.RoleWorker, MachineType: "big",
		})
	}
	return &orders
}

func TestOneReplacementAmongThousandsSendsLittle(t *testing.T) {
	orders := bigOrders()
	have := sharedParts(orders, nil)
	orders.Roster[17].Address = "10.1.0.1"
	d := sharedParts(orders, nil).deliver("new", have.list())
	if sent, _ := json.Marshal(d); len(sent) > 5000 {
		t.Errorf("%d bytes were sent", len(sent))
	}
	a, err := have.receive(d).assemble(d.Digest)
	if err != nil || len(a.Hosts) != 5000 || a.Hosts["lab-gpu-018"] != "10.1.0.1" {
		t.Errorf("got %d hosts, with %s, and %v", len(a.Hosts), a.Hosts["lab-gpu-018"], err)
	}
}

func BenchmarkAssign5000(b *testing.B) {
	hub, err := NewHub(HubConfig{Name: "lab-head", StateDir: b.TempDir()})
	if err != nil {
		b.Fatal(err)
	}
	orders := bigOrders()
	for b.Loop() {
		hub.Assign(orders)
	}
}
