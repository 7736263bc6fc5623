package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/muster-hpc/muster/internal/server/forge/cleartext"
)

var errShallow = errors.New("the repository is a shallow clone; run git fetch --unshallow in it, or name the repository it came from")

// A remote is one connection to the repository being mirrored.
type remote interface {
	offer() offer
	// pack returns a packfile of what wants lead to, less some of what haves
	// lead to. It may be called once.
	pack(ctx context.Context, wants, haves []plumbing.Hash) (io.ReadCloser, error)
	close()
}

// An offer is the refs that a remote has, and the one that its HEAD is on.
type offer struct {
	refs map[string]plumbing.Hash
	head string
}

// connector checks the options, and returns the way to connect with them.
func connector(o Options) (func(context.Context) (remote, error), error) {
	// go-git takes what does not parse for a path, and its errors quote the URL.
	at, err := transport.NewEndpoint(o.URL)
	if err != nil || o.URL == "" || strings.Contains(o.URL, "://") && at.Protocol == "file" && !strings.HasPrefix(o.URL, "file://") {
		return nil, errors.New("this is not a repository's address; give https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or a directory")
	}
	switch at.Protocol {
	case "https", "http":
		if _, err := httpAuth(*at, o.token()); err != nil {
			return nil, err
		}
		return func(ctx context.Context) (remote, error) { return connectHTTP(ctx, *at, o.token()) }, nil
	case "ssh":
		if _, err := sshConfig(at, o); err != nil {
			return nil, err
		}
		return func(ctx context.Context) (remote, error) { return connectSSH(ctx, at, o) }, nil
	case "file":
		return func(context.Context) (remote, error) { return openLocal(at.Path) }, nil
	}
	return nil, fmt.Errorf("%s:// is not supported; use https://, ssh:// or a directory", at.Protocol)
}

func (o Options) token() string {
	if o.Token == nil {
		return ""
	}
	return strings.TrimSpace(o.Token())
}

// httpAuth returns the credentials for an address, which are nil if there are none.
func httpAuth(at transport.Endpoint, token string) (transport.AuthMethod, error) {
	password := cmp.Or(token, at.Password)
	if password == "" && at.User == "" {
		return nil, nil
	}
	return &githttp.BasicAuth{Username: cmp.Or(at.User, "x-access-token"), Password: password}, cleartext.Check(at.String())
}

func httpTransport() transport.Transport {
	return githttp.NewClient(&http.Client{Transport: http.DefaultTransport})
}

func withoutCredentials(at transport.Endpoint) *transport.Endpoint {
	at.User, at.Password, at.Path = "", "", strings.TrimRight(at.Path, "/")
	return &at
}

func connectHTTP(ctx context.Context, at transport.Endpoint, token string) (remote, error) {
	auth, err := httpAuth(at, token)
	if err != nil {
		return nil, err
	}
	session, err := httpTransport().NewUploadPackSession(withoutCredentials(at), auth)
	if err != nil {
		return nil, err
	}
	advertised, err := session.AdvertisedReferencesContext(ctx)
	switch {
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		advertised = packp.NewAdvRefs()
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return nil, fmt.Errorf("%w; give a token that has not expired and may read the repository", ErrAuth)
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return nil, errors.New("there is no such repository, or the token may not read it")
	case err != nil:
		return nil, err
	}
	return &uploadPack{advertised, session.UploadPack, session}, nil
}

// An uploadPack is a remote that speaks Git's protocol.
type uploadPack struct {
	advertised *packp.AdvRefs
	request    func(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	connection io.Closer
}

func (u *uploadPack) close() { _ = u.connection.Close() }

func (u *uploadPack) offer() offer {
	o := offer{refs: u.advertised.References}
	for _, symref := range u.advertised.Capabilities.Get(capability.SymRef) {
		if target, ok := strings.CutPrefix(symref, "HEAD:"); ok {
			o.head = target
		}
	}
	return o
}

func (u *uploadPack) pack(ctx context.Context, wants, haves []plumbing.Hash) (io.ReadCloser, error) {
	if len(u.advertised.Shallows) > 0 {
		return nil, errShallow
	}
	req := packp.NewUploadPackRequestFromCapabilities(u.advertised.Capabilities)
	req.Wants, req.Haves = wants, haves
	response, err := u.request(ctx, req)
	if err != nil {
		return nil, err
	}
	content := io.Reader(response)
	if req.Capabilities.Supports(capability.Sideband64k) {
		content = sideband.NewDemuxer(sideband.Sideband64k, response)
	} else if req.Capabilities.Supports(capability.Sideband) {
		content = sideband.NewDemuxer(sideband.Sideband, response)
	}
	return struct {
		io.Reader
		io.Closer
	}{content, response}, nil
}
