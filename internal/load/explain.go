package load

import (
	"fmt"
	"slices"
	"strings"

	"cuelang.org/go/cue/errors"
)

// explain reports the errors of CUE's evaluator in plain words.
func (r *reading) explain(err error, fallback Position) {
	for all := errors.Errors(err); len(all) > 0; {
		// When no alternative fits, a heading is followed by the failure of each.
		n := 1
		if format, _ := all[0].Msg(); strings.Contains(format, "empty disjunction") {
			for head := all[0].Path(); n < len(all) && len(all[n].Path()) >= len(head) && slices.Equal(all[n].Path()[:len(head)], head); {
				n++
			}
		}
		r.explainOne(all[:n], fallback)
		all = all[n:]
	}
}

func (r *reading) explainOne(group []errors.Error, fallback Position) {
	err := group[0]
	format, args := err.Msg()
	if r.partial && unresolved(format) {
		return
	}
	full := strings.ReplaceAll(strings.Join(err.Path(), "."), `"`, "")
	path, inCluster := strings.CutPrefix(full, "cluster.")
	if mentions := r.written[full]; len(mentions) > 0 {
		fallback = mentions[len(mentions)-1].Position
	}
	at := r.place(group, fallback)

	message := plainWords(err, format, args, isKey(path))
	others := slices.DeleteFunc(places(group), func(p Position) bool { return p == at })
	if len(others) > 0 && clashes(format) {
		var names []string
		for _, p := range others[:min(len(others), 3)] {
			names = append(names, p.String())
		}
		message = strings.Replace(message, "; ", " (see "+list(names, "and")+"); ", 1)
	}
	if path != "" && !IsPrivateKey(path) {
		message = shorten(path) + ": " + message
	}
	f := deny(ruleSchema, at, "%s", message)
	if inCluster {
		f.Path = path
	}
	if strings.Contains(format, "field not allowed") {
		r.disallowed = append(r.disallowed, f)
	}
	r.add(f)
}

// unresolved reports whether an error may follow from a missing file or name.
func unresolved(format string) bool {
	return containsAny(format, "undefined field", "non-concrete", "incomplete", "required", "optional field", "cannot range", "unresolved")
}

func clashes(format string) bool {
	return containsAny(format, "conflicting", "incompatible", "out of bound", "does not satisfy", "not allowed", "empty disjunction")
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// plainWords rewords an error by its format, which CUE keeps steadier than the
// text, and falls back on CUE's own words.
func plainWords(err errors.Error, format string, args []any, secret bool) string {
	shown := make([]any, len(args))
	for i, a := range args {
		text := fmt.Sprint(a)
		switch {
		case secret || IsPrivateKey(text):
			text = "(not shown)"
		case strings.HasPrefix(text, "{"):
			text = "{...}"
		}
		shown[i] = shorten(strings.Join(strings.Fields(text), " "))
	}
	arg := func(i int) any {
		if i < len(shown) {
			return shown[i]
		}
		return "it"
	}
	switch has := func(parts ...string) bool { return containsAny(format, parts...) }; {
	case has("empty disjunction"):
		return "fits none of the alternatives that the repo gives for it; choose one of them, or add another"
	case has("conflicting values"):
		return fmt.Sprintf("is set to both %s and %s; keep one, or make the shared value a default, as in *1 | int", arg(0), arg(1))
	case has("incompatible list lengths"):
		return "is set to two lists of different lengths; lists do not merge, so keep one"
	case has("out of bound", "does not satisfy"):
		return fmt.Sprintf("%s breaks the repo's own rule %s; change the value or the rule", arg(0), arg(1))
	case has("field not allowed"):
		return "is not a field of the #definition that it is combined with; correct the name, or add ... to the definition"
	case has("undefined field"):
		return fmt.Sprintf("refers to the field %s, which does not exist; correct the name", arg(0))
	case has("cannot reference optional"):
		return fmt.Sprintf("refers to the optional field %s, which is not set; set it", arg(0))
	case has("required but not present", "required field"):
		return "needs a field that the repo marks as required with !; set it"
	case has("cycle", "cyclic"):
		return "depends on itself; give one of the fields involved a value of its own"
	case has("imported and not used"):
		return fmt.Sprintf("the import %s is not used; remove it", arg(0))
	case has("unreferenced alias"):
		return fmt.Sprintf("%s is declared and never used; remove it, unless it is meant as a field: "+colonAdvice, arg(0))
	case has("invalid operands"):
		return fmt.Sprintf("%s and %s cannot be combined with %s; give both the same kind of value", arg(0), arg(1), arg(2))
	case has("invalid operand"):
		return fmt.Sprintf("%s cannot be used in this calculation; check the kinds of value, and that text is in quotes", arg(0))
	case has("non-concrete", "incomplete", "unresolved disjunction", "invalid interpolation"):
		return "is worked out from something that has no single value; give that a value or a default"
	case has("explicit error"):
		return "is ruled out by _|_ in the repo; remove one or the other"
	}
	text := errors.String(err)
	text = strings.TrimPrefix(text, strings.Join(err.Path(), ".")+": ")
	if secret || IsPrivateKey(text) {
		return "cannot be worked out"
	}
	return "cannot be worked out: " + shorten(text)
}

// places lists the lines of the repo that some errors involve.
func places(group []errors.Error) []Position {
	var found []Position
	for _, err := range group {
		for _, pos := range errors.Positions(err) {
			if usable(pos) && !slices.Contains(found, position(pos)) {
				found = append(found, position(pos))
			}
		}
	}
	return found
}

// place picks the line to report: the error's own, or else the last involved
// in a cluster's directory, which is likelier than a shared one to be at fault.
func (r *reading) place(group []errors.Error, fallback Position) Position {
	err := group[0]
	if format, _ := err.Msg(); usable(err.Position()) && !clashes(format) {
		return position(err.Position())
	}
	found := places(group)
	if len(found) == 0 {
		return fallback
	}
	// A line that spells out the field beats those that only lead to it.
	mentions := r.written[strings.ReplaceAll(strings.Join(err.Path(), "."), `"`, "")]
	rank := func(p Position) (n int) {
		if slices.ContainsFunc(mentions, func(m mention) bool { return m.Position == p }) {
			n++
		}
		if clusterOf(p.File) != "" {
			n += 2
		}
		return n
	}
	best := found[0]
	for _, p := range found {
		if rank(p) > rank(best) || rank(p) == rank(best) && p.File == best.File && p.Line > best.Line {
			best = p
		}
	}
	return best
}
