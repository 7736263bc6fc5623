//go:build linux

package host

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAQuietDaemonKeepsItsConnectionsAndGetsNoMore(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
			t.Skip(err)
		} else if err != nil {
			t.Fatal(err)
		}
	}
	// The test's own process plays the daemon.
	d := Daemon{Name: "self", Root: t.TempDir()}
	stat, err := os.ReadFile("/proc/self/stat")
	must(err)
	must(Write(d.recordPath(), append([]byte("\n"), stat...), 0o600))
	var plain net.ListenConfig
	plain.SetMultipathTCP(false)
	listener, err := plain.Listen(t.Context(), "tcp4", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	address := listener.Addr().(*net.TCPAddr)
	client, err := net.DialTCP("tcp4", nil, address)
	must(err)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.CopyN(conn, conn, 2)
			conn.Close()
		}
	}()

	if err := d.Quiet(t.Context(), address.Port); err == nil || err.Error() != idle(address.Port).Error() {
		must(err)
		t.Error("an open connection was not waited for")
	}
	_, err = client.Write([]byte("hi"))
	must(err)
	if echo, err := io.ReadAll(client); string(echo) != "hi" {
		t.Errorf("the open connection gave %q and %v", echo, err)
	}
	client.Close()
	if _, err := net.DialTimeout("tcp4", address.String(), 50*time.Millisecond); err == nil {
		t.Error("a new connection was let in")
	}
	must(errors.Join(d.Unquiet(address.Port), d.Unquiet(address.Port)))
	later, err := net.DialTimeout("tcp4", address.String(), time.Minute)
	must(err)
	later.Close()
}
