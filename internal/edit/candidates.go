package edit

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/parser"

	"github.com/muster-hpc/muster/internal/load/cuefile"
)

// maxInputs limits the guesses at where a template gets its value from. Each
// costs one load.
const maxInputs = 8

// A file is one that an edit may touch.
type file struct {
	// actual is where it is stored, and names are the paths that lead there.
	actual string
	names  []string
	text   []byte
	syntax *ast.File
	isNew  bool
}

// A candidate is an edit that may have the right effect.
type candidate []draft

type draft struct {
	file    *file
	splices []splice
}

// ownFiles returns the CUE stored in the cluster's directory, with cluster.cue
// first. If all that is there are links, it returns a file to add.
func (e *editor) ownFiles() []*file {
	dir := "clusters/" + e.Cluster
	actualDir, ok := e.resolve(dir)
	if !ok {
		return nil
	}
	for other := range e.config.Sources {
		if actual, _ := e.resolve("clusters/" + other); other != e.Cluster && actual == actualDir {
			return nil
		}
	}
	own := e.parsed(func(actual string) bool { return path.Dir(actual) == actualDir })
	own = slices.DeleteFunc(own, func(f *file) bool { return f.syntax.PackageName() != "clusters" })
	if i := slices.IndexFunc(own, func(f *file) bool { return path.Base(f.actual) == "cluster.cue" }); i > 0 {
		own[0], own[i] = own[i], own[0]
	}
	const added = "/overrides.cue"
	if _, taken := e.files[dir+added]; len(own) == 0 && !taken {
		return []*file{{actual: actualDir + added, names: []string{dir + added}, text: []byte("package clusters\n"), syntax: &ast.File{}, isNew: true}}
	}
	return own
}

// parsed returns the CUE files that are stored at the chosen paths, and can be read.
func (s *session) parsed(chosen func(actual string) bool) []*file {
	names := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		if actual, ok := s.resolve(name); ok && path.Ext(actual) == ".cue" && chosen(actual) {
			names[actual] = append(names[actual], name)
		}
	}
	var files []*file
	for _, actual := range slices.Sorted(maps.Keys(names)) {
		f := &file{actual: actual, names: names[actual], text: cuefile.Text(s.files[names[actual][0]])}
		var err error
		if f.syntax, err = parser.ParseFile(actual, f.text, parser.ParseComments); err == nil {
			files = append(files, f)
		}
	}
	return files
}

func (e *editor) fullPath() []string { return append([]string{"cluster"}, e.Path...) }

// candidates returns the edits to try, the plainest first. They are the same
// ones, in the same order, for any value.
func (e *editor) candidates(own []*file, value string) []candidate {
	if e.Value == nil {
		return e.removals(own)
	}
	return slices.Concat(e.replacements(own, value), e.overrides(own, value), e.inputs(own, value))
}

// replacements change the value wherever the cluster's own files spell it out.
// A different value there is under an if, for another case, and is left alone.
func (e *editor) replacements(own []*file, value string) []candidate {
	return e.overwrite(own, value, func(n ast.Node, _ bool) []ast.Expr {
		return slices.DeleteFunc(literals(n), func(lit ast.Expr) bool { return !e.isOld(lit) })
	})
}

// rewrites replace the field's literal or list, wherever no condition holds it.
func (e *editor) rewrites(own []*file, value string) []candidate {
	return e.overwrite(own, value, func(n ast.Node, conditional bool) []ast.Expr {
		if conditional {
			return nil
		} else if list, isList := n.(*ast.ListLit); isList {
			return []ast.Expr{list}
		}
		return literals(n)
	})
}

// overwrite returns the one candidate that writes value over what pick takes
// from each of the field's values, or none if it takes nothing.
func (e *editor) overwrite(own []*file, value string, pick func(n ast.Node, conditional bool) []ast.Expr) []candidate {
	var c candidate
	for _, f := range own {
		var splices []splice
		descend(f.syntax, e.fullPath(), false, func(n ast.Node, rest []string, conditional bool) {
			if len(rest) > 0 {
				return
			}
			for _, expr := range pick(n, conditional) {
				splices = append(splices, over(expr, value))
			}
		})
		if len(splices) > 0 {
			c = append(c, draft{f, splices})
		}
	}
	if len(c) == 0 {
		return nil
	}
	return []candidate{c}
}

// overrides add the field: inside the closest braces that the cluster's own
// files have on the way to it, or else on a line at the end.
func (e *editor) overrides(own []*file, value string) []candidate {
	if len(own) == 0 {
		return nil
	}
	var inside []candidate
	home, closest, mentioned := own[0], len(e.fullPath()), len(e.fullPath())
	for _, f := range own {
		descend(f.syntax, e.fullPath(), false, func(n ast.Node, rest []string, conditional bool) {
			if len(rest) < mentioned {
				home, mentioned = f, len(rest)
			}
			if s, ok := n.(*ast.StructLit); ok && s.Lbrace.IsValid() && !conditional && len(rest) > 0 && len(rest) < closest {
				inside, closest = []candidate{{{f, []splice{insertion(f.text, s, spellLabels(f, rest), value)}}}}, len(rest)
			}
		})
	}
	line := declaration(spellLabels(home, e.fullPath()), value) + "\n"
	if !strings.HasSuffix(string(home.text), "\n") {
		line = "\n" + line
	}
	end := len(home.text)
	return append(inside, candidate{{home, []splice{{end, end, line}}}})
}

// inputs change one other place in the cluster's own files that has the old
// value: a hidden field, a let, a template's parameter, or a loop's data.
func (e *editor) inputs(own []*file, value string) []candidate {
	type guess struct {
		candidate
		// likeness counts the labels on the way to it that are in the field's path.
		likeness int
	}
	var guesses []guess
	for _, f := range own {
		var labels []string
		ast.Walk(f.syntax, func(n ast.Node) bool {
			labels = append(labels, labelOf(n))
			var held []ast.Node
			switch n := n.(type) {
			case *ast.Field:
				held = []ast.Node{n.Value}
			case *ast.LetClause:
				held = []ast.Node{n.Expr}
			case *ast.ListLit:
				for _, element := range n.Elts {
					held = append(held, element)
				}
			}
			named := slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return label == "" })
			for _, expr := range held {
				for _, lit := range literals(expr) {
					if e.isOld(lit) && !e.isField(named) {
						likeness := len(slices.DeleteFunc(slices.Clone(e.Path), func(part string) bool {
							return !strings.Contains(strings.ToLower(fmt.Sprint(named)), strings.ToLower(part))
						}))
						guesses = append(guesses, guess{candidate{{f, []splice{over(lit, value)}}}, likeness})
					}
				}
			}
			return true
		}, func(ast.Node) { labels = labels[:len(labels)-1] })
	}
	slices.SortStableFunc(guesses, func(a, b guess) int { return cmp.Compare(b.likeness, a.likeness) })
	var candidates []candidate
	for _, g := range guesses[:min(len(guesses), maxInputs)] {
		candidates = append(candidates, g.candidate)
	}
	return candidates
}

// isField reports whether labels lead to one of the cluster's own fields, which
// is either the one asked for or one that must not change.
func (e *editor) isField(labels []string) bool {
	if len(labels) < 2 || labels[0] != "cluster" {
		return false
	}
	_, ok := e.fields[key(labels[1:])]
	return ok
}

func (e *editor) isOld(lit ast.Expr) bool {
	value, ok := valueOf(lit)
	if text, isText := value.(string); isText && e.Respell != nil {
		value = e.Respell(text)
	}
	return ok && value == e.fields[key(e.Path)]
}
