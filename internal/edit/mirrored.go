package edit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"

	"github.com/muster-hpc/muster/internal/gitrepo"
	"github.com/muster-hpc/muster/internal/server/mirror"
)

// A Staged edit is a commit in a mirror, which no one else has yet.
type Staged struct {
	Result
	// Commit is nil if the edit is refused or changes nothing.
	Commit *mirror.Draft
	// Digest is the same for two edits that make the same change.
	Digest string

	mirror *mirror.Mirror
	credit string
}

// Stage makes an edit on top of a mirror's commit, with no git program. Dir is the
// config's directory in a working tree of the mirror, and prefix its path from the top.
func Stage(ctx context.Context, m *mirror.Mirror, dir, prefix, commit string, req Request, by mirror.Author) (Staged, error) {
	repo, err := gitrepo.Open(dir)
	if err != nil {
		return Staged{}, err
	}
	snapshot, err := repo.Read(commit)
	if err != nil {
		return Staged{}, err
	}
	entries, err := m.Entries(commit)
	if err != nil {
		return Staged{}, err
	}
	base := &listing{entries: entries, blob: func(_ context.Context, id string) ([]byte, error) { return m.Blob(id) }}
	base.findRoot(prefix)
	s := Staged{mirror: m, credit: fmt.Sprintf("Proposed in the console by %s\n", printable(by.Name+" <"+by.Email+">"))}
	if s.Result, err = prepare(ctx, repo, snapshot, base, req); err != nil || len(s.Files) == 0 {
		return s, err
	}
	files := map[string][]byte{}
	for _, f := range s.Files {
		files[path.Join(base.root, f.Path)] = f.after
	}
	s.Digest = fmt.Sprintf("%x", sha256.Sum256([]byte(s.Patch())))[:16]
	s.Commit, err = m.Commit(commit, files, by, printable(s.Title)+"\n\n"+describe(s.Result)+s.credit)
	return s, err
}

// Propose pushes the commit, and opens a pull request into base unless one with the
// same change is open. With no forge, the result has only the branch.
func (s Staged) Propose(ctx context.Context, host Forge, base string) (*PullRequest, error) {
	// One title may stand for several edits, as of a firewall rule.
	stem := branchName(s.Title, s.Digest)
	push := func() (string, error) { return s.mirror.Push(ctx, s.Commit, stem) }
	if host == nil {
		branch, err := push()
		return &PullRequest{Branch: branch, Base: base}, err
	}
	return Proposal{Base: base, Title: s.Title}.open(ctx, host, stem, describe(s.Result)+s.credit, push)
}
