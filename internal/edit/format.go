package edit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/literal"
	cuejson "cuelang.org/go/encoding/json"
)

// text returns the chosen fields as a file, in the schema's order and laid out
// as cue fmt would.
func (d *description) text() ([]byte, error) {
	data, err := json.Marshal(d.clone)
	if err != nil {
		return nil, err
	}
	ordered, err := cuejson.Extract("", data)
	if err != nil {
		return nil, err
	}
	return format.Source(fmt.Appendf(nil, "// Cloned from %s. What is not here is inherited, or is a default.\npackage clusters\n\ncluster: {\n%s\n}\n",
		d.source.Name, strings.Join(d.declarations(ordered, nil), "\n\n")))
}

// declarations returns those of the chosen fields that are in the record at a path.
func (d *description) declarations(record ast.Expr, path []string) []string {
	var lines []string
	for _, decl := range record.(*ast.StructLit).Elts {
		field := decl.(*ast.Field)
		inner := append(slices.Clip(path), labelOf(field))
		k := key(inner)
		if !slices.ContainsFunc(slices.Collect(maps.Keys(d.chosen)), func(chosen string) bool { return strings.HasPrefix(chosen, k) }) {
			continue
		}
		var value string
		switch leaf := d.want[k].(type) {
		case nil:
			value = braces(d.declarations(field.Value, inner))
		case opaque:
			var items []string
			_ = json.Unmarshal([]byte(leaf), &items) // Every list of a cluster is of strings.
			value, _ = spell(items)
		case string:
			value = literal.String.WithOptionalTabIndent(len(inner) + 1).Quote(leaf)
		default:
			value = fmt.Sprint(leaf)
		}
		lines = append(lines, declaration(newLabels(labelOf(field)), value))
	}
	return lines
}

func braces(lines []string) string {
	switch {
	case len(lines) == 0:
		return "{}"
	case len(lines) == 1 && !strings.HasSuffix(lines[0], `"""`):
		return lines[0]
	}
	return "{\n" + strings.Join(lines, "\n") + "\n}"
}
