package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// Push returns a branch of the remote that holds just a draft's change: stem or,
// if that holds anything else, stem.2 and so on. It never moves a branch, and
// called again it finds the same one.
func (m *Mirror) Push(ctx context.Context, d *Draft, stem string) (string, error) {
	// The fetches below may prune the draft.
	var pack bytes.Buffer
	s := m.objects()
	_, err := packfile.NewEncoder(&pack, s, false).Encode(d.objects, 0)
	if _ = s.Close(); err != nil {
		return "", m.failure("push to", err)
	}
	for attempt, branch := 2, stem; ; attempt++ {
		ref := branchPrefix + branch
		tips, err := m.Fetch(ctx, ref)
		if errors.Is(err, ErrMissingRef) {
			limited, cancel := m.limit(ctx)
			defer cancel()
			if err := m.create(limited, ref, plumbing.NewHash(d.ID), &pack); err != nil {
				return "", m.failure("push to", why(limited, err))
			}
			return branch, nil
		} else if err != nil {
			return "", err
		}
		if m.holds(tips[ref], d) {
			return branch, nil
		}
		branch = stem + "." + strconv.Itoa(attempt)
	}
}

func (m *Mirror) holds(commit string, d *Draft) bool {
	s := m.objects()
	defer s.Close()
	c, err := decodeCommit(s, commit)
	return err == nil && c.TreeHash == d.tree && slices.Equal(c.ParentHashes, []plumbing.Hash{d.parent})
}

// create makes a ref that the remote does not have.
func (m *Mirror) create(ctx context.Context, ref string, commit plumbing.Hash, pack io.Reader) error {
	at, err := transport.NewEndpoint(m.options.URL)
	if err != nil {
		return err
	}
	req := packp.NewReferenceUpdateRequest()
	req.Commands, req.Packfile = []*packp.Command{{Name: plumbing.ReferenceName(ref), New: commit}}, io.NopCloser(pack)
	if err := req.Capabilities.Set(capability.ReportStatus); err != nil {
		return err
	}
	switch at.Protocol {
	case "file":
		return pushLocal(at.Path, req)
	case "ssh":
		return pushSSH(ctx, at, m.options, req)
	}
	return pushHTTP(ctx, *at, m.options.token(), req)
}

func pushHTTP(ctx context.Context, at transport.Endpoint, token string, req *packp.ReferenceUpdateRequest) error {
	auth, err := httpAuth(at, token)
	if err != nil {
		return err
	}
	session, err := httpTransport().NewReceivePackSession(withoutCredentials(at), auth)
	if err != nil {
		return err
	}
	defer session.Close()
	_, err = session.ReceivePack(ctx, req)
	if errors.Is(err, transport.ErrAuthenticationRequired) || errors.Is(err, transport.ErrAuthorizationFailed) {
		return fmt.Errorf("%w; give a token that may write to the repository", ErrAuth)
	}
	return err
}

func pushSSH(ctx context.Context, at *transport.Endpoint, o Options, req *packp.ReferenceUpdateRequest) error {
	c, _, err := converse(ctx, at, o, "git-receive-pack")
	if err != nil {
		return err
	}
	defer c.Close()
	if err := errors.Join(req.Encode(c.in), c.in.Close()); err != nil {
		return err
	}
	report := packp.NewReportStatus()
	if err := report.Decode(c.out); err != nil {
		return err
	}
	return report.Error()
}

func pushLocal(dir string, req *packp.ReferenceUpdateRequest) error {
	l, err := openLocal(dir)
	if err != nil {
		return err
	}
	defer l.close()
	if err := packfile.UpdateObjectStorage(l.storage, req.Packfile); err != nil {
		return err
	}
	return l.storage.SetReference(plumbing.NewHashReference(req.Commands[0].Name, req.Commands[0].New))
}
