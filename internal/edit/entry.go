package edit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
)

// A field is one of a record's, with a value that spell can write.
type field struct {
	name  string
	value any
}

// written leaves out the fields that are at their zero value, and so at muster's default.
func written(fields ...field) []field {
	return slices.DeleteFunc(fields, func(f field) bool {
		list, isList := f.value.([]string)
		return isList && len(list) == 0 || !isList && slices.Contains([]any{"", 0, int64(0), nil}, f.value)
	})
}

// record spells fields as a struct on one line.
func record(fields []field) (string, error) {
	for _, f := range fields {
		if _, ok := spell(f.value); !ok {
			return "", fmt.Errorf("%s is not valid text", f.name)
		}
	}
	return "{" + strings.Join(spellFields(fields), ", ") + "}", nil
}

func spellFields(fields []field) (spelt []string) {
	for _, f := range fields {
		value, _ := spell(f.value)
		spelt = append(spelt, f.name+": "+value)
	}
	return spelt
}

func holdsEntry(fields map[string]any, path []string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(fields)), func(k string) bool { return strings.HasPrefix(k, key(path)) })
}

// addEntry writes a record that the cluster does not have.
func (s *session) addEntry(ctx context.Context, cluster string, path []string, fields []field) error {
	text, err := record(fields)
	if err != nil {
		return err
	}
	return s.changeEntry(ctx, cluster, path, true, func(e *editor) []candidate { return e.overrides(e.ownFiles(), text) })
}

// replaceEntry gives a record's fields new values, each where it is written, so that
// comments stay. Unlike set, it takes lists, and values that the loader respells.
func (s *session) replaceEntry(ctx context.Context, cluster string, path []string, fields []field) error {
	if _, err := record(fields); err != nil {
		return err
	}
	for _, f := range fields {
		at := append(slices.Clone(path), f.name)
		if (Setting{Path: at, Value: f.value}).holds(flatten(find(s.config, cluster))) {
			continue
		}
		value, _ := spell(f.value)
		err := s.changeEntry(ctx, cluster, at, true, func(e *editor) []candidate {
			own := e.ownFiles()
			return append(e.rewrites(own, value), e.overrides(own, value)...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// removeEntry takes a record out of the cluster's own files.
func (s *session) removeEntry(ctx context.Context, cluster string, path []string) error {
	return s.changeEntry(ctx, cluster, path, false, func(e *editor) []candidate { return e.removals(e.ownFiles()) })
}

// changeEntry keeps the first candidate after which the record is there, or is
// not, and nothing else has changed.
func (s *session) changeEntry(ctx context.Context, cluster string, path []string, wanted bool, candidates func(*editor) []candidate) error {
	c, err := s.cluster(cluster)
	if err != nil {
		return err
	}
	e := &editor{Setting: Setting{Path: path, Follows: [][]string{path}}, session: s, Cluster: cluster, fields: flatten(c)}
	var failed []*trial
	for _, candidate := range candidates(e) {
		t, err := s.try(ctx, candidate, e.goal())
		if err != nil {
			return err
		}
		if len(t.denials)+len(t.strays) == 0 && holdsEntry(flatten(find(t.next.config, cluster)), path) == wanted {
			t.changes = slices.DeleteFunc(t.changes, func(c Change) bool { return isBlank(c.From) && isBlank(c.To) })
			s.adopt(t)
			return nil
		}
		failed = append(failed, t)
	}
	switch {
	case len(failed) > 0 && len(failed[0].denials) > 0:
		return refusal(failed[0].denials)
	case len(failed) > 0 && len(failed[0].strays) > 0:
		return e.refusal("changing %s would also change %s; edit this by hand", e.field(), abridge.Some(failed[0].strays))
	case !wanted:
		return e.unremovable(failed)
	}
	return e.refusal("clusters/%s has no file of its own that %s could go in; edit this by hand", cluster, e.field())
}

func isBlank(value any) bool { return slices.Contains([]string{"<nil>", "", "0"}, fmt.Sprint(value)) }

// checkKey refuses a name that no map of the schema takes, before it reaches a title.
func checkKey(what, name string) error {
	if name == "" || strings.Trim(name, "-0123456789abcdefghijklmnopqrstuvwxyz") != "" {
		return fmt.Errorf("%q cannot name %s; use lowercase letters, digits and hyphens", name, what)
	}
	return nil
}
