package openssh

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// ConfigVariable names the environment variable that holds a config file for ssh
// to read in place of the user's.
const ConfigVariable = "MUSTER_SSH_CONFIG"

// A Target is a host as ssh is given it. What is zero is left to ssh's config.
type Target struct {
	Address, User string
	Port          int
}

func (t Target) arguments(config string) (args []string) {
	if config != "" {
		args = append(args, "-F", config)
	}
	if t.User != "" {
		args = append(args, "-l", t.User)
	}
	if t.Port != 0 {
		args = append(args, "-p", strconv.Itoa(t.Port))
	}
	return args
}

// A Client runs commands as root on hosts, unattended. Commands for one host
// share a connection, which is made again when it breaks, and ends soon after the
// last of them or when this process does. It is safe for concurrent use.
type Client struct {
	// Config is ssh's config file, or empty for the user's own.
	Config string

	mu          sync.Mutex
	connections map[Target]*connection
}

const (
	// loginLimit covers jump hosts and a slow PAM too, which ConnectTimeout does not.
	loginLimit = 45 * time.Second
	linger     = 5 * time.Second
)

// A connection is an ssh process that others use through its socket. Its remote
// command reads a pipe that only this process holds, so no crash leaves it behind.
type connection struct {
	// ready is closed once socket and root, or err, are set, and ended once ssh has gone.
	ready, ended chan struct{}
	socket       string
	root         bool
	err          error
	stop         context.CancelFunc
	// users is guarded by the client's mu.
	users int
}

// greeting says how the login becomes root. What a shell's start-up files print
// comes before it.
const greeting = `echo; if [ "$(id -u)" = 0 ]; then echo muster-login root; ` +
	`elif sudo -n -- sh -c : </dev/null; then echo muster-login sudo; ` +
	`else echo muster-login denied "$(id -un)"; exit; fi; exec cat >/dev/null`

// acquire returns the host's connection, which lasts until release is called.
func (c *Client) acquire(ctx context.Context, t Target) (conn *connection, release func(), err error) {
	c.mu.Lock()
	if conn = c.connections[t]; conn == nil {
		life, stop := context.WithCancel(context.Background())
		conn = &connection{ready: make(chan struct{}), ended: make(chan struct{}), stop: stop}
		if c.connections == nil {
			c.connections = map[Target]*connection{}
		}
		c.connections[t] = conn
		go c.keep(life, t, conn)
	}
	conn.users++
	c.mu.Unlock()
	release = sync.OnceFunc(func() {
		time.AfterFunc(linger, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if conn.users--; conn.users == 0 {
				c.drop(t, conn)
			}
		})
	})
	select {
	case <-conn.ready:
		err = conn.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		release()
	}
	return conn, release, err
}

// drop needs c.mu.
func (c *Client) drop(t Target, conn *connection) {
	if conn.stop(); c.connections[t] == conn {
		delete(c.connections, t)
	}
}

// keep runs a connection's ssh until it ends.
func (c *Client) keep(ctx context.Context, t Target, conn *connection) {
	defer close(conn.ended)
	err := c.serve(ctx, t, conn)
	c.mu.Lock()
	c.drop(t, conn)
	c.mu.Unlock()
	if err != nil {
		conn.err = err
		close(conn.ready)
	}
}

// serve returns an error only if the connection never became ready.
func (c *Client) serve(ctx context.Context, t Target, conn *connection) (err error) {
	if conn.socket, err = socketName(); err != nil {
		return err
	}
	cmd, complaints := c.command(ctx, t, conn.socket, "yes", "sh -c "+quote(greeting))
	_, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return notInstalled(err)
	}
	defer os.Remove(conn.socket)
	late := time.AfterFunc(loginLimit, func() { stdout.Close() })
	var words []string
	for lines := bufio.NewScanner(stdout); words == nil && lines.Scan(); {
		if rest, ok := strings.CutPrefix(lines.Text(), "muster-login "); ok {
			words = strings.Fields(rest)
		}
	}
	inTime := late.Stop()
	if len(words) == 1 {
		conn.root = words[0] == "root"
		close(conn.ready)
		_ = cmd.Wait() // Each command reports its own loss.
		return nil
	}
	if !inTime {
		conn.stop()
	}
	_ = cmd.Wait() // Its complaints say more than its status.
	switch {
	case len(words) > 1:
		return noSudo(words[1], complaints.String())
	case !inTime:
		return unreachable(t, fmt.Sprint("no login within ", loginLimit))
	}
	return diagnose(t, complaints.String())
}

// command returns an ssh that asks nothing and forwards nothing, whatever the
// user's config has for their own logins.
func (c *Client) command(ctx context.Context, t Target, socket, master, remote string) (*exec.Cmd, *tail) {
	args := append(t.arguments(c.Config), "-T", "-a", "-x")
	for _, option := range []string{
		"BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=4", "LogLevel=ERROR",
		"ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no", "ControlPersist=no",
		"ControlMaster=" + master, `ControlPath="` + strings.ReplaceAll(socket, "%", "%%") + `"`,
	} {
		args = append(args, "-o", option)
	}
	cmd := exec.CommandContext(ctx, "ssh", append(args, "--", t.Address, remote)...)
	complaints := &tail{}
	cmd.Stderr, cmd.WaitDelay = complaints, 2*time.Second
	// With no terminal a jump host's ssh cannot ask either, and Ctrl-C leaves the
	// connection up for giving back the lease.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd, complaints
}

// socketName returns an unused name in a directory that only this user can enter.
func socketName() (string, error) {
	parent := os.TempDir()
	if len(parent) > 50 {
		parent = "/tmp" // A socket's whole path has about 100 bytes, of which ssh takes 17.
	}
	dir := filepath.Join(parent, fmt.Sprint("muster-ssh-", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Getuid() || info.Mode() != os.ModeDir|0o700 && info.Mode() != os.ModeDir|os.ModeSetgid|0o700 {
		return "", fmt.Errorf("%s, where ssh's sockets go, is not a directory that only you can enter; remove it, or set TMPDIR", dir)
	}
	return filepath.Join(dir, rand.Text()[:10]), nil
}

// Close ends every connection. The client can still be used.
func (c *Client) Close() {
	c.mu.Lock()
	all := c.connections
	c.connections = nil
	c.mu.Unlock()
	for _, conn := range all {
		conn.stop()
		<-conn.ended
	}
}
