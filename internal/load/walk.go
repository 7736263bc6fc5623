package load

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue"

	"github.com/muster-hpc/muster/schema/plan"
)

// decode checks v against its shape, and stores the sound parts in into.
func (r *reading) decode(v cue.Value, s *shape, into any) {
	if !v.Exists() {
		r.checkNeeded("", s, nil)
		return
	}
	data, err := json.Marshal(r.read("", v, s))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		r.deny("", "%v", err)
	}
	r.findings = slices.DeleteFunc(r.findings, func(f plan.Finding) bool {
		return r.unknown[f.Path] && slices.Contains(r.disallowed, f)
	})
}

// read returns a field as plain data, or nil if it is bad.
func (r *reading) read(path string, v cue.Value, s *shape) any {
	m := r.locate(path, v)
	// The cluster as a whole is in its own directory, whoever opens it.
	if path != "" || clusterOf(m.File) == clusterOf(r.positions[""].File) {
		r.positions[path] = m.Position
	}
	if m.block {
		r.blocks[path] = true
	}
	data := r.readValue(path, v, s)
	if data == nil {
		r.bad[path] = true
	}
	return data
}

func (r *reading) readValue(path string, v cue.Value, s *shape) any {
	v, _ = v.Default()
	broken := v.Err()
	r.explain(broken, r.at(path))
	record := s.fields != nil || s.key != nil
	switch kind := v.Kind(); {
	case record && (kind == cue.StructKind || broken != nil):
		return r.readFields(path, v, s, broken != nil)
	case broken != nil:
	case !v.IsConcrete():
		if !r.partial {
			r.deny(path, "has no single value, which happens when only a type is given or two defaults differ; "+
				"set it to %s", s.describe())
		}
	case kind == cue.ListKind && s.element != nil && !record:
		return r.readList(path, v, s)
	default:
		return r.readSingle(path, v, s)
	}
	return nil
}

func (r *reading) readFields(path string, v cue.Value, s *shape, broken bool) any {
	// Asking for hidden fields too is what lists those of a broken value.
	fields, err := v.Fields(cue.Hidden(true))
	if err != nil {
		return nil
	}
	data, present := map[string]any{}, map[string]bool{}
	for fields.Next() {
		if fields.Selector().LabelType() != cue.StringLabel {
			continue
		}
		name, value := fields.Selector().Unquoted(), fields.Value()
		child, inner := join(path, name), s.fields[name]
		broken = broken && value.Err() == nil
		present[name] = true
		switch {
		case s.key != nil && !s.key.allows(name):
			r.report(plan.Deny, r.locate(child, value).Position, path, "%s cannot be a name here; %s", quote(name),
				suggest(name, s.key.choices, "use "+s.key.want))
			if r.refusedKeys[child] = true; len(name) > 100 || IsPrivateKey(name) {
				continue
			}
			inner = s.element
		case s.key != nil:
			inner = s.element
		case inner == nil:
			guess, advice := r.unknownField(path, name, s)
			r.report(plan.Deny, r.locate(child, value).Position, path, "there is no field %s; %s", quote(name), advice)
			present[guess], r.unknown[child] = true, true
			if guess != "" && !v.LookupPath(cue.MakePath(cue.Str(guess))).Exists() {
				r.bad[join(path, guess)] = true
			}
			continue
		}
		if x := r.read(child, value, inner.open()); x != nil {
			data[name] = x
		} else if inner.fields != nil {
			data[name] = struct{}{}
		}
	}
	// With no broken field to blame, the value is broken as a whole.
	if broken {
		r.bad[path] = true
	} else {
		r.checkNeeded(path, s, present)
	}
	return data
}

func (r *reading) checkNeeded(path string, s *shape, present map[string]bool) {
	for _, name := range s.needed {
		if present[name] || r.onHosts && cloudsOwn(join(path, name)) {
			continue
		}
		r.bad[join(path, name)] = true
		if r.partial {
			continue
		}
		// A shared file may open the record, but it is this cluster that lacks the field.
		at := r.at(path)
		if start := r.positions[""]; clusterOf(at.File) == "" && strings.Count(path, ".") == 0 {
			at = start
		}
		r.report(plan.Deny, at, join(path, name), "is missing; set it to %s", s.fields[name].open().describe())
	}
}

// unknownField guesses which field of s was meant, and words the way out.
func (r *reading) unknownField(path, name string, s *shape) (guess, advice string) {
	if path == "" && name == "name" && r.top == "cluster" {
		return "", "the directory names the cluster, so remove it"
	}
	if elsewhere := s.find(name); len(elsewhere) > 0 && closest(name, s.order) == "" {
		return "", fmt.Sprintf("did you mean %s?", list(elsewhere, "or"))
	}
	return closest(name, s.order), suggest(name, s.order, "the fields here are "+list(s.order, "and"))
}

func (r *reading) readList(path string, v cue.Value, s *shape) any {
	items, err := v.List()
	if err != nil {
		r.deny(path, "must be %s", s.describe())
		return nil
	}
	data, sound := []any{}, true
	for items.Next() {
		x := r.readValue(path, items.Value(), s.element)
		data, sound = append(data, x), sound && x != nil
	}
	if !sound {
		return nil
	}
	return data
}

func (r *reading) readSingle(path string, v cue.Value, s *shape) any {
	var x any
	switch v.Kind() {
	case cue.StringKind:
		x, _ = v.String()
	case cue.BoolKind:
		x, _ = v.Bool()
	case cue.IntKind:
		if n, err := v.Int64(); err == nil {
			x = n
		}
	case cue.FloatKind:
		if n, err := v.Float64(); err == nil && s.value.IncompleteKind()&cue.FloatKind != 0 {
			x = n
		}
	}
	single := s.verdict != nil
	if single && x != nil && s.allows(x) {
		// Go holds a field that may be a number or text as text.
		if s.value.IncompleteKind() == cue.IntKind|cue.StringKind {
			return fmt.Sprint(x)
		}
		return x
	}
	advice := "it must be " + s.describe()
	if text, ok := x.(string); ok && single {
		n, err := strconv.ParseInt(text, 10, 64)
		fraction, notNumber := strconv.ParseFloat(text, 64)
		price := notNumber == nil && s.value.IncompleteKind() == cue.NumberKind && decimal.MatchString(text) && s.allows(fraction)
		if err == nil && s.allows(n) || price || (text == "true" || text == "false") && s.allows(true) {
			advice = "remove the quotes"
		}
		advice = suggest(text, s.choices, advice)
	}
	if v.Kind() == cue.BytesKind {
		advice = "text goes in double quotes"
	}
	r.deny(path, "cannot be %s; %s", show(v, isKey(path)), advice)
	return nil
}

var decimal = regexp.MustCompile(`^[0-9]+\.[0-9]+$`)

// isKey reports whether a path leads to where a private key, a password or a
// token may have been put by mistake. Such values are never shown.
func isKey(path string) bool {
	return containsAny(path, "sshKeys", ".secrets", "remoteWrite", "kubeconfig")
}

func show(v cue.Value, secret bool) string {
	switch v.Kind() {
	case cue.StructKind:
		return "fields in braces"
	case cue.ListKind:
		return "a list"
	case cue.BytesKind:
		return "in single quotes"
	case cue.StringKind:
		if text, _ := v.String(); !secret {
			return quote(text)
		}
		return "text"
	}
	return shorten(fmt.Sprint(v))
}
