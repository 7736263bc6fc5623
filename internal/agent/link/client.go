//go:build linux

package link

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// Refresh is how often an agent must repeat an unchanged status.
const Refresh = hold

// A Client is a machine's end of the link. It enrols when it has to. Next is
// for one goroutine at a time; the other methods are safe for concurrent use.
type Client struct {
	// Head is the head's address and port.
	Head             string
	Name, InstanceID string
	// Logs are those that the head may ask for.
	Logs []string
	// Credentials names the file that keeps the key and the certificate.
	Credentials string
	AgentDir    string

	// dialRoot replaces dialPrivileged in tests.
	dialRoot func(ctx context.Context, network, address string) (net.Conn, error)
	// root is put before the logs' paths in tests.
	root  string
	parts parts

	mu      sync.Mutex
	session *http.Client
	// disowned is set when the head is not the one that this machine enrolled with.
	disowned bool
}

type credentials struct {
	InstanceID string             `json:"instanceId"`
	Key        ed25519.PrivateKey `json:"key"`
	Grant      *grant             `json:"grant,omitempty"`
}

// Next waits for an assignment whose digest is not the given one, and runs
// the head's errands meanwhile.
func (c *Client) Next(ctx context.Context, digest string) (*Assignment, error) {
	for {
		var d delivery
		if err := c.call(ctx, 2*hold, assignmentPath, poll{Digest: digest, Have: c.parts.list()}, &d); err != nil {
			return nil, err
		}
		if d.Errand != nil {
			go c.runErrand(ctx, *d.Errand)
		}
		if d.Digest == "" {
			continue
		}
		received := c.parts.receive(d)
		assignment, err := received.assemble(d.Digest)
		if c.parts = nil; err == nil {
			c.parts = received
		}
		return assignment, err
	}
}

// Report gives the head the machine's status.
func (c *Client) Report(ctx context.Context, status Status) error {
	return c.call(ctx, hold, statusPath, status, nil)
}

// Agent returns the path of the agent binary with that checksum.
func (c *Client) Agent(ctx context.Context, sum string) (string, error) {
	return host.KeepAgent(c.AgentDir, sum, func(w io.Writer) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
		defer cancel()
		session, err := c.connect(ctx)
		if err != nil {
			return err
		}
		return c.send(ctx, session, http.MethodGet, agentsPath+sum, nil, func(program io.Reader) error {
			_, err := io.Copy(w, program)
			return err
		})
	})
}

// Close drops the connection to the head.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		c.session.CloseIdleConnections()
	}
}

func (c *Client) call(ctx context.Context, limit time.Duration, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	session, err := c.connect(ctx)
	if err != nil {
		return err
	}
	err = c.post(ctx, session, path, in, out)
	if _, strange := errors.AsType[*tls.CertificateVerificationError](err); strange {
		// The head has rotated its keys, or lost its state disk. Its address and
		// privileged port vouch for it now as they did the first time.
		c.mu.Lock()
		if c.session == session {
			c.session, c.disowned = nil, true
		}
		c.mu.Unlock()
	}
	return err
}

// post reads no reply if out is nil.
func (c *Client) post(ctx context.Context, session *http.Client, path string, in, out any) error {
	request, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return c.send(ctx, session, http.MethodPost, path, request, func(reply io.Reader) error {
		if out == nil {
			return nil
		}
		return decode(reply, out)
	})
}

func (c *Client) send(ctx context.Context, session *http.Client, method, path string, body []byte, read func(io.Reader) error) error {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+c.Head+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := session.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusGone {
		return errRetiredKey
	} else if resp.StatusCode != http.StatusOK {
		words, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
		return fmt.Errorf("the head answers: %s", strings.TrimSpace(string(words)))
	}
	return read(resp.Body)
}

// connect returns a client that presents the machine's certificate.
func (c *Client) connect(ctx context.Context) (*http.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		return c.session, nil
	}
	mine, err := host.Load[credentials](c.Credentials)
	if err != nil {
		return nil, err
	}
	// A disk cloned from another machine brings that one's credentials.
	if mine.InstanceID != c.InstanceID {
		if mine, err = c.rekey(); err != nil {
			return nil, err
		}
	}
	if mine.Grant == nil || c.disowned {
		if mine.Grant, err = c.enrol(ctx, mine.Key); errors.Is(err, errRetiredKey) {
			if mine, err = c.rekey(); err == nil {
				mine.Grant, err = c.enrol(ctx, mine.Key)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("enrol: %w", err)
		}
		if err := host.Save(c.Credentials, mine); err != nil {
			return nil, err
		}
	}
	pool, err := trust(mine.Grant.Authority)
	if err != nil {
		return nil, err
	}
	c.disowned = false
	c.session = &http.Client{Transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout, KeepAliveConfig: probes}).DialContext,
		TLSClientConfig: &tls.Config{
			MinVersion:   tls.VersionTLS13,
			ServerName:   serverName,
			RootCAs:      pool,
			Certificates: []tls.Certificate{{Certificate: [][]byte{mine.Grant.Certificate}, PrivateKey: mine.Key}},
		},
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: hold + time.Second, PingTimeout: 5 * time.Second},
	}}
	return c.session, nil
}

// rekey saves a new key before it is shown, since the head accepts no second one.
func (c *Client) rekey() (credentials, error) {
	mine := credentials{InstanceID: c.InstanceID, Key: newKey()}
	return mine, host.Save(c.Credentials, mine)
}

func (c *Client) enrol(ctx context.Context, key ed25519.PrivateKey) (*grant, error) {
	dial := c.dialRoot
	if dial == nil {
		dial = dialPrivileged
	}
	first := &http.Client{Transport: &http.Transport{
		DialContext:       dial,
		DisableKeepAlives: true,
		// There is no authority to check against yet. What vouches for the head
		// is its reserved address, and a port that only root can listen on.
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true},
	}}
	var g grant
	request := enrolment{identity: identity{c.Name, c.InstanceID}, Key: key.Public().(ed25519.PublicKey)}
	if err := c.post(ctx, first, enrolPath, request, &g); err != nil {
		return nil, err
	}
	return &g, nil
}

const dialTimeout = 3 * time.Second

// probes find a head that lost power and so closed no connection. They are the
// kernel's work, and cost the head's agent nothing.
var probes = net.KeepAliveConfig{Enable: true, Idle: 3 * time.Second, Interval: 2 * time.Second, Count: 10}

func dialPrivileged(ctx context.Context, network, address string) (conn net.Conn, err error) {
	const lowest = 512
	for range 32 {
		dialer := net.Dialer{Timeout: dialTimeout, LocalAddr: &net.TCPAddr{Port: lowest + rand.IntN(firstUnprivilegedPort-lowest)}}
		// SO_REUSEADDR lets a port be used again while its last connection lingers.
		dialer.Control = func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) })
		}
		conn, err = dialer.DialContext(ctx, network, address)
		if !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			break
		}
	}
	return conn, err
}
