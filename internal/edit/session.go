package edit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/muster-hpc/muster/internal/gitrepo"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/load/cuefile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A session is a repo with the edits that have been made so far, in memory.
type session struct {
	repo *gitrepo.Repo
	tree tree
	// files are as the loader sees them, and config is what they last loaded as.
	files  map[string][]byte
	config load.Config
	// pending holds the edited files, by where they are stored.
	pending map[string]File
	// result gathers the changes and the notes.
	result Result
}

// A refusal is an error that denies an edit, with the reasons.
type refusal []plan.Finding

func (r refusal) Error() string { return r[0].Message }

func refuse(at load.Position, format string, args ...any) refusal {
	return refusal{{Rule: ruleEdit, Severity: plan.Deny, File: at.File, Line: at.Line, Message: fmt.Sprintf(format, args...)}}
}

// prepare finds and proves an edit, and writes nothing.
func prepare(ctx context.Context, repo *gitrepo.Repo, snapshot gitrepo.Snapshot, t tree, req Request) (Result, error) {
	blank := Result{Version: Version, Cluster: req.cluster, Title: req.title, Changes: []Change{}, Files: []File{}, Notes: []string{}, Findings: []plan.Finding{}}
	if plan.Denied(snapshot.Findings) {
		blank.Findings = snapshot.Findings
		return blank, nil
	}
	config, err := load.Files(ctx, snapshot.Files)
	if err != nil {
		return blank, err
	}
	start := &session{repo: repo, tree: t, files: snapshot.Files, config: config, pending: map[string]File{}, result: blank}
	s := start.fork()
	err = req.work(ctx, s)
	if reasons, refused := errors.AsType[refusal](err); refused {
		blank.Findings = reasons
		return blank, nil
	} else if err != nil {
		return blank, err
	}
	if len(s.pending) == 0 {
		return s.result, nil
	}
	if err := s.judge(ctx, start, req.urgent); err != nil {
		return blank, err
	}
	if s.result.Refused() {
		s.result.Changes, s.result.Notes = blank.Changes, blank.Notes
		return s.result, nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.pending)) {
		s.result.Files = append(s.result.Files, withDiff(s.pending[name]))
	}
	return s.result, nil
}

func withDiff(f File) File {
	from := "a/" + f.Path
	if f.Removed {
		f.Diff = "--- " + from + "\n+++ /dev/null\n"
		return f
	} else if f.before == nil {
		from = "/dev/null"
	}
	// The first line names a command that nobody ran.
	_, f.Diff, _ = strings.Cut(string(diff.Diff(from, cuefile.Text(f.before), "b/"+f.Path, cuefile.Text(f.after))), "\n")
	return f
}

// fork returns a session that can be edited without touching this one.
func (s *session) fork() *session {
	next := *s
	next.files, next.pending = maps.Clone(s.files), maps.Clone(s.pending)
	next.result.Changes, next.result.Notes = slices.Clone(s.result.Changes), slices.Clone(s.result.Notes)
	return &next
}

// adopt keeps a trial's edit.
func (s *session) adopt(t *trial) {
	*s = *t.next
	s.result.Changes = append(s.result.Changes, t.changes...)
}

func (s *session) note(format string, args ...any) {
	s.result.Notes = append(s.result.Notes, fmt.Sprintf(format, args...))
}

// resolve is the tree's, and knows the files and directories that the session has added.
func (s *session) resolve(name string) (string, bool) {
	if actual, ok := s.tree.resolve(name); ok {
		return actual, true
	}
	slash := strings.LastIndexByte(name, '/')
	if slash < 0 {
		return "", false
	}
	dir, ok := s.resolve(name[:slash])
	actual := dir + "/" + name[slash+1:]
	return actual, ok && slices.ContainsFunc(slices.Collect(maps.Keys(s.pending)), func(added string) bool { return strings.HasPrefix(added+"/", actual+"/") })
}

// rewrite applies a candidate to its files as they are stored. It loads nothing.
func (s *session) rewrite(ctx context.Context, c candidate) error {
	for _, d := range c {
		f, edited := s.pending[d.file.actual]
		switch {
		case edited:
		case d.file.isNew:
			f = File{Path: d.file.actual, after: d.file.text}
		default:
			stored, err := s.tree.read(ctx, d.file.actual)
			if err != nil {
				return err
			}
			if !bytes.Equal(cuefile.Text(stored), d.file.text) {
				return fmt.Errorf("%s: %w", d.file.actual, errChanged)
			}
			f = File{Path: d.file.actual, before: stored, after: stored}
		}
		f.after = apply(f.after, d.splices)
		s.pending[f.Path] = f
		for _, name := range d.file.names {
			s.files[name] = f.after
		}
	}
	return nil
}

// cluster returns a cluster as it now loads, or why it cannot be edited.
func (s *session) cluster(name string) (schema.Cluster, error) {
	if _, ok := s.config.Sources[name]; !ok && !plan.Denied(s.config.Findings) {
		return schema.Cluster{}, Unknown("there is no cluster", name, slices.Collect(maps.Keys(s.config.Sources)))
	}
	c := find(s.config, name)
	if c == nil || plan.Denied(s.config.Findings) {
		return schema.Cluster{}, append(denials(s.config, name), refuse(load.Position{File: "clusters/" + name},
			"the config has mistakes as it stands, so no edit can be proved; correct them first")...)
	}
	return *c, nil
}

// locate returns the place that gives a cluster's field its value.
func (s *session) locate(cluster string, path ...string) load.Position {
	return s.config.Sources[cluster].Locate(strings.Join(path, "."))
}

func find(config load.Config, name string) *schema.Cluster {
	if i := slices.IndexFunc(config.Fleet.Clusters, func(c schema.Cluster) bool { return c.Name == name }); i >= 0 {
		return &config.Fleet.Clusters[i]
	}
	return nil
}

// denials returns what keeps a cluster from loading.
func denials(config load.Config, cluster string) refusal {
	return slices.DeleteFunc(slices.Concat(config.Findings, config.Sources[cluster].Findings),
		func(f plan.Finding) bool { return f.Severity != plan.Deny })
}
