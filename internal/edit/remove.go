package edit

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
)

// An entry is a field in a file, with the labels that lead to it.
type entry struct {
	*ast.Field
	labels []string
	// outermost is the field that goes with it: a, when it is the c of a: b: c: 1.
	outermost *ast.Field
}

func entries(f *file) []entry {
	var found, open []entry
	ast.Walk(f.syntax, func(n ast.Node) bool {
		field, ok := n.(*ast.Field)
		if !ok {
			return true
		}
		e := entry{field, []string{labelOf(field)}, field}
		if len(open) > 0 {
			parent := open[len(open)-1]
			e.labels = slices.Concat(parent.labels, e.labels)
			if s, ok := parent.Value.(*ast.StructLit); ok && !s.Lbrace.IsValid() {
				e.outermost = parent.outermost
			}
		}
		found, open = append(found, e), append(open, e)
		return true
	}, func(n ast.Node) {
		if _, ok := n.(*ast.Field); ok {
			open = open[:len(open)-1]
		}
	})
	return found
}

// erase returns the candidate that removes the chosen entries. With whole set,
// the fields that only lead to one go too. Otherwise they stay, empty, in case
// something refers to them.
func erase(files []*file, whole bool, chosen func(entry) bool) candidate {
	var c candidate
	for _, f := range files {
		var splices []splice
		for _, e := range entries(f) {
			switch {
			case !chosen(e):
			case whole || e.outermost == e.Field:
				splices = append(splices, deletion(f.text, e.outermost))
			default:
				splices = append(splices, splice{e.Pos().Offset(), e.End().Offset(), "{}"})
			}
		}
		if len(splices) > 0 {
			c = append(c, draft{f, merged(splices)})
		}
	}
	return c
}

// deletion removes a field with its comma. If nothing else is on its line, the
// line goes, and so does a comment at the end of it.
func deletion(text []byte, f *ast.Field) splice {
	from, to := f.Pos().Offset(), f.End().Offset()
	rest, comma := bytes.CutPrefix(bytes.TrimLeft(text[to:], " \t"), []byte(","))
	rest = bytes.TrimLeft(rest, " \t")
	start := lineStart(text, from)
	before := bytes.TrimRight(text[start:from], " \t")
	line, following, _ := bytes.Cut(rest, []byte("\n"))
	switch {
	case len(before) == 0 && (len(line) == 0 || bytes.HasPrefix(line, []byte("//"))):
		from, to = start, len(text)-len(following)
	case comma:
		to = len(text) - len(rest)
	case bytes.HasSuffix(before, []byte(",")):
		from = start + len(before) - 1
	}
	return splice{from, to, ""}
}

// merged joins the splices that overlap, as those of two neighbours' commas do.
func merged(splices []splice) []splice {
	slices.SortFunc(splices, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	var apart []splice
	for _, s := range splices {
		if last := len(apart) - 1; last >= 0 && s.from < apart[last].to {
			apart[last].to = max(apart[last].to, s.to)
		} else {
			apart = append(apart, s)
		}
	}
	return apart
}

// removals take out the entry where the cluster's own files give it by its path,
// or else one of the same label, which may be in a template.
func (e *editor) removals(own []*file) []candidate {
	onPath := func(x entry) bool { return slices.Equal(x.labels, e.fullPath()) }
	named := func(x entry) bool { return labelOf(x.Field) == e.Path[len(e.Path)-1] }
	candidates := []candidate{erase(own, true, onPath), erase(own, false, onPath)}
	for _, f := range own {
		for _, guess := range entries(f) {
			if named(guess) && !onPath(guess) && len(candidates) < 2+maxInputs {
				candidates = append(candidates, erase(own, false, func(x entry) bool { return x.Field == guess.Field || onPath(x) }))
			}
		}
	}
	return slices.DeleteFunc(candidates, func(c candidate) bool { return len(c) == 0 })
}

// unremovable says why no removal took the entry away.
func (e *editor) unremovable(failed []*trial) refusal {
	at := e.locate(e.Cluster, e.Path...)
	if len(failed) > 0 {
		if len(failed[0].denials) > 0 {
			return failed[0].denials
		}
		at = failed[0].next.locate(e.Cluster, e.Path...)
	}
	reasons := e.refusal("%s is worked out here, in a way that muster cannot undo; edit this by hand", e.field())
	if actual, _ := e.resolve(at.File); !strings.HasPrefix(actual, "clusters/"+e.Cluster+"/") {
		reasons = e.refusal("%s is set here, outside the directory of cluster %s, so it cannot be removed for that cluster alone", e.field(), e.Cluster)
	}
	reasons[0].File, reasons[0].Line = at.File, at.Line
	return reasons
}
