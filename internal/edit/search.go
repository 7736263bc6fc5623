package edit

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
)

// A Setting gives one field of a cluster a value.
type Setting struct {
	// Path leads from the cluster to the field, as in pools, train, size.
	Path []string
	// Value is an int, a string or a bool, spelt as it loads. Nil removes an
	// entry from a map of such values.
	Value any
	// Respell, if set, returns what a text loads as, for a field such as an image
	// that may be written in several ways.
	Respell func(string) string
	// Follows lists the fields that may change with it, and all below them.
	Follows [][]string
}

func (s Setting) holds(fields map[string]any) bool {
	return fields[key(s.Path)] == flatten(s.Value)[""]
}

// set edits a cluster's own files. The likeliest edits are tried together, for
// the price of one load. If that fails, each is searched for in its turn, so the
// cluster must be valid after each. An error leaves the session as it was.
func (s *session) set(ctx context.Context, cluster string, settings ...Setting) error {
	c, err := s.cluster(cluster)
	if err != nil {
		return err
	}
	for _, setting := range settings {
		if _, ok := spell(setting.Value); !ok && setting.Value != nil || len(setting.Path) == 0 {
			return errors.New("an edit needs a field, and a whole number, a bool or valid text to set it to")
		}
	}
	fields := flatten(c)
	settings = slices.DeleteFunc(slices.Clone(settings), func(setting Setting) bool { return setting.holds(fields) })
	if len(settings) > 1 {
		if done, err := s.setTogether(ctx, cluster, fields, settings); done || err != nil {
			return err
		}
	}
	next := s.fork()
	for i, setting := range settings {
		e := &editor{Setting: setting, session: next, Cluster: cluster, fields: flatten(find(next.config, cluster))}
		if setting.holds(e.fields) {
			continue
		}
		// One value in the CUE may serve several of the settings.
		for _, later := range settings[i+1:] {
			e.Follows = append(slices.Clip(e.Follows), later.Path)
		}
		t, err := e.search(ctx)
		if err != nil {
			return err
		}
		next.adopt(t)
	}
	*s = *next
	return nil
}

func (s *session) setTogether(ctx context.Context, cluster string, fields map[string]any, settings []Setting) (bool, error) {
	next := s.fork()
	for _, setting := range settings {
		e := &editor{Setting: setting, session: next, Cluster: cluster, fields: fields}
		value, _ := spell(setting.Value)
		candidates := e.candidates(e.ownFiles(), value)
		if len(candidates) == 0 {
			return false, nil
		}
		if err := next.rewrite(ctx, candidates[0]); err != nil {
			return false, err
		}
	}
	t, err := s.prove(ctx, next, goal{cluster: settings})
	if err != nil || !t.exact() {
		return false, err
	}
	s.adopt(t)
	return true, nil
}

// An editor works on one setting.
type editor struct {
	Setting
	*session
	Cluster string
	// fields holds the cluster's values before the edit.
	fields map[string]any
}

func (e *editor) field() string { return strings.Join(e.Path, ".") }

func (e *editor) goal() goal { return goal{e.Cluster: {e.Setting}} }

// search returns the first candidate that is exact, or else why none is.
func (e *editor) search(ctx context.Context) (*trial, error) {
	value, _ := spell(e.Value)
	own := e.ownFiles()
	var reasons refusal
	var failed []*trial
	for _, c := range e.candidates(own, value) {
		t, err := e.try(ctx, c, e.goal())
		if err != nil || t.exact() {
			return t, err
		}
		failed = append(failed, t)
		if t.reached && reasons == nil {
			reasons = e.refusal("setting %s would also change %s; give each a value of its own, or edit this by hand", e.field(), abridge.Some(t.strays))
		}
	}
	switch {
	case reasons != nil:
		return nil, reasons
	case len(own) == 0:
		return nil, e.refusal("clusters/%s is not checked out, is in a submodule, or is a link that leads out of the config "+
			"or that another cluster shares; make it a directory of its own, or edit this by hand", e.Cluster)
	case e.Value == nil:
		return nil, e.unremovable(failed)
	}
	reasons, err := e.explain(ctx, own, value, failed)
	if err != nil {
		return nil, err
	}
	return nil, reasons
}

// refusal returns a denial at the place that gives the field its value.
func (e *editor) refusal(format string, args ...any) refusal {
	reasons := refuse(e.locate(e.Cluster, e.Path...), format, args...)
	reasons[0].Path = e.field()
	return reasons
}
