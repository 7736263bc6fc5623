// Package mirror keeps a local copy of some refs of a remote Git repository,
// with no git program, and pushes new branches to it.
//
// The copy is an ordinary bare repository that others read while it is being
// fetched into. To make that safe it is never repacked: the first fetch is kept
// as one pack, later ones as loose objects, and the refs are one file that is
// replaced whole after the objects are in place.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// defaultTimeout limits a fetch when Options give no limit.
const defaultTimeout = 5 * time.Minute

var (
	// ErrMissingRef matches every MissingRefError.
	ErrMissingRef = errors.New("no such ref")
	// ErrAuth means that the remote refused the token or the key.
	ErrAuth = errors.New("the remote refused the credentials")
	// ErrNoCommit means that the mirror does not hold a commit.
	ErrNoCommit = errors.New("the mirror has no such commit")
)

// A MissingRefError names refs that the remote does not have.
type MissingRefError struct{ Refs []string }

func (e *MissingRefError) Error() string {
	return "the repository has no " + strings.Join(e.Refs, " or ")
}

// Is makes the error match ErrMissingRef.
func (e *MissingRefError) Is(target error) bool { return target == ErrMissingRef }

// Options say where a mirror fetches from, and as whom.
type Options struct {
	// URL is https://, http://, ssh://, user@host:path, file:// or a path.
	URL string
	// Token, if set, returns the password for HTTP. It is asked at each fetch, so
	// that a replaced token is picked up.
	Token func() string
	// SSH needs both files, and reads them at each fetch.
	SSHKeyFile, KnownHostsFile string
	// Timeout limits one fetch, including its wait for another to finish.
	Timeout time.Duration
}

// A Mirror is safe for concurrent use, and processes may share its directory.
type Mirror struct {
	dir     string
	options Options
	limits  limits
	connect func(context.Context) (remote, error)

	// turn is held during a fetch, and guards the fields below it.
	turn chan struct{}
	// soundPacks identifies the pack files as they were when last checked.
	soundPacks string
	// audited holds the branches whose whole history has been checked.
	audited map[string]bool
	// asked holds the refs last asked for, and recent the commits last handed
	// out, both oldest first.
	asked  []string
	recent []plumbing.Hash
	// untilPrune counts down the fetches that change something.
	untilPrune int
}

// Open returns the mirror in dir, which it creates if need be. It does not
// contact the remote. It refuses a directory that holds anything else.
func Open(dir string, o Options) (*Mirror, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	m := &Mirror{dir: dir, options: o, limits: defaultLimits(), turn: make(chan struct{}, 1), audited: map[string]bool{}}
	if m.connect, err = connector(o); err != nil {
		return nil, m.failure("mirror", err)
	}
	if err := m.claim(); err != nil {
		return nil, m.failure("mirror", err)
	}
	return m, m.failure("mirror", m.layOut())
}

// Dir returns the path of the bare repository. It never changes.
func (m *Mirror) Dir() string { return m.dir }

// Fetch brings full ref names up to date, wherever they have moved, and returns
// the commit of each. Every commit that a branch was ever fetched at stays
// readable. Those of other refs stay until many newer ones have displaced them.
//
// When the remote lacks some of the refs, the others are still fetched and
// returned, together with a *MissingRefError.
func (m *Mirror) Fetch(ctx context.Context, refs ...string) (map[string]string, error) {
	for _, ref := range refs {
		if !strings.HasPrefix(ref, "refs/") || plumbing.ReferenceName(ref).Validate() != nil {
			return nil, m.failure("fetch", fmt.Errorf("%q is not the full name of a ref, such as refs/heads/main", ref))
		}
	}
	ctx, cancel := m.limit(ctx)
	defer cancel()
	unlock, err := m.lock(ctx)
	if err != nil {
		return nil, m.failure("fetch", why(ctx, err))
	}
	defer unlock()

	tips, err := m.update(ctx, refs)
	if errors.Is(err, errDamaged) {
		if err = m.discardDamage(); err == nil {
			tips, err = m.update(ctx, refs)
		}
	}
	if err != nil {
		return nil, m.failure("fetch", why(ctx, err))
	}
	commits := map[string]string{}
	var missing []string
	for _, ref := range refs {
		if tip, ok := tips[ref]; ok {
			commits[ref] = tip.String()
		} else {
			missing = append(missing, ref)
		}
	}
	if missing != nil {
		return commits, m.failure("fetch", &MissingRefError{missing})
	}
	return commits, nil
}

// update fetches those of refs that the remote has, and returns their commits.
func (m *Mirror) update(ctx context.Context, refs []string) (map[string]plumbing.Hash, error) {
	held, err := m.inspect()
	if err != nil {
		return nil, err
	}
	r, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer r.close()
	offered := r.offer().refs

	tips := map[string]plumbing.Hash{}
	known := slices.Collect(maps.Values(held))
	var wants []plumbing.Hash
	for _, ref := range refs {
		if tip, ok := offered[ref]; ok {
			tips[ref] = tip
			if !slices.Contains(known, tip) && !slices.Contains(wants, tip) {
				wants = append(wants, tip)
			}
		}
	}
	if len(wants) > 0 {
		if err := m.download(ctx, r, wants, held); err != nil {
			return nil, err
		}
	}
	if err := m.check(ctx, tips); err != nil {
		return nil, err
	}
	return tips, m.record(ctx, held, tips, offered)
}

// DefaultBranch returns the short name of the branch that the remote's HEAD is on.
func (m *Mirror) DefaultBranch(ctx context.Context) (string, error) {
	const action = "find the default branch of"
	ctx, cancel := m.limit(ctx)
	defer cancel()
	r, err := m.connect(ctx)
	if err != nil {
		return "", m.failure(action, why(ctx, err))
	}
	defer r.close()
	o := r.offer()
	branch, isBranch := strings.CutPrefix(o.head, branchPrefix)
	if _, ok := o.refs[o.head]; !ok || !isBranch {
		return "", m.failure(action, fmt.Errorf("%w; push a commit, or name a branch", &MissingRefError{[]string{"default branch"}}))
	}
	return branch, nil
}

// Parent returns a commit's first parent, or "" if it has none.
func (m *Mirror) Parent(commit string) (string, error) {
	s := m.objects()
	defer s.Close()
	c, err := decodeCommit(s, commit)
	if err != nil {
		return "", err
	}
	if len(c.ParentHashes) == 0 {
		return "", nil
	}
	return c.ParentHashes[0].String(), nil
}

func (m *Mirror) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := cmp.Or(m.options.Timeout, defaultTimeout)
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("not finished after %s: %w", limit, context.DeadlineExceeded))
}

// why prefers the reason that ctx ended to the broken connection that followed.
func why(ctx context.Context, err error) error {
	return cmp.Or(context.Cause(ctx), err)
}
