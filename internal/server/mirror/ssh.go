package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
)

// ErrHostKey means that the known hosts do not vouch for the server.
var ErrHostKey = errors.New("the server's host key is not trusted")

func sshAddress(at *transport.Endpoint) string {
	return net.JoinHostPort(strings.Trim(at.Host, "[]"), strconv.Itoa(cmp.Or(at.Port, 22)))
}

func sshConfig(at *transport.Endpoint, o Options) (*ssh.ClientConfig, error) {
	if o.SSHKeyFile == "" || o.KnownHostsFile == "" {
		return nil, errors.New("SSH needs both a private key and a known hosts file, since muster trusts no host on first use")
	}
	text, err := os.ReadFile(o.SSHKeyFile)
	if err != nil {
		return nil, fmt.Errorf("read the SSH key: %w", err)
	}
	key, err := ssh.ParsePrivateKey(plainText(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give a private key that has no passphrase", o.SSHKeyFile, err)
	}
	hosts, err := knownhosts.NewDB(o.KnownHostsFile)
	if err != nil {
		return nil, fmt.Errorf("read the known hosts: %w", err)
	}
	return &ssh.ClientConfig{
		User: cmp.Or(at.User, "git"),
		Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
		// Otherwise a server with several keys may show one that is not listed.
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(sshAddress(at)),
		HostKeyCallback: func(host string, from net.Addr, shown ssh.PublicKey) error {
			if hosts.HostKeyCallback()(host, from, shown) != nil {
				return fmt.Errorf("%w: %s does not list %s for %s; check it with the forge's owner before adding it",
					ErrHostKey, o.KnownHostsFile, ssh.FingerprintSHA256(shown), host)
			}
			return nil
		},
	}, nil
}

func connectSSH(ctx context.Context, at *transport.Endpoint, o Options) (remote, error) {
	c, advertised, err := converse(ctx, at, o, "git-upload-pack")
	if err != nil {
		return nil, err
	}
	return &uploadPack{advertised, c.request, c}, nil
}

// converse starts one of Git's programs on the server. The connection ends with
// ctx. go-git's own SSH transport is not used, since nothing limits its
// handshake and it reads the user's SSH configuration.
func converse(ctx context.Context, at *transport.Endpoint, o Options, program string) (*sshConversation, *packp.AdvRefs, error) {
	config, err := sshConfig(at, o)
	if err != nil {
		return nil, nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", sshAddress(at))
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	trusted, vouch := false, config.HostKeyCallback
	config.HostKeyCallback = func(host string, from net.Addr, shown ssh.PublicKey) error {
		err := vouch(host, from, shown)
		trusted = err == nil
		return err
	}
	secured, channels, requests, err := ssh.NewClientConn(conn, sshAddress(at), config)
	if err != nil && trusted {
		return nil, nil, fmt.Errorf("%w; let the key in %s read the repository: %w", ErrAuth, o.SSHKeyFile, err)
	} else if err != nil {
		return nil, nil, err
	}
	client := ssh.NewClient(secured, channels, requests)
	session, err := client.NewSession()
	if err != nil {
		return nil, nil, err
	}
	in, inErr := session.StdinPipe()
	out, outErr := session.StdoutPipe()
	complaints, errErr := session.StderrPipe()
	path := at.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	if err := errors.Join(inErr, outErr, errErr, session.Start(program+" '"+strings.ReplaceAll(path, "'", `'\''`)+"'")); err != nil {
		return nil, nil, err
	}

	advertised := packp.NewAdvRefs()
	if err := advertised.Decode(out); errors.Is(err, packp.ErrEmptyInput) {
		text, _ := io.ReadAll(io.LimitReader(complaints, 1024))
		return nil, nil, fmt.Errorf("the server said: %s", text)
	} else if err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, nil, err
	}
	transport.FilterUnsupportedCapabilities(advertised.Capabilities)
	return &sshConversation{client, in, out}, advertised, nil
}

type sshConversation struct {
	client *ssh.Client
	in     io.WriteCloser
	out    io.Reader
}

func (c *sshConversation) request(_ context.Context, req *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	err := errors.Join(req.UploadRequest.Encode(c.in), req.UploadHaves.Encode(c.in, false), pktline.NewEncoder(c.in).EncodeString("done\n"), c.in.Close())
	if err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(req)
	return response, response.Decode(io.NopCloser(c.out))
}

// Close says that nothing is wanted, if nothing was, so that the server logs no error.
func (c *sshConversation) Close() error {
	_, _ = c.in.Write(pktline.FlushPkt)
	return c.client.Close()
}
