package edit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/literal"
	"cuelang.org/go/cue/token"
)

// descend visits each node that lies on a path, with the rest of the path. It
// is conditional inside an if or a for.
func descend(n ast.Node, rest []string, conditional bool, visit func(n ast.Node, rest []string, conditional bool)) {
	visit(n, rest, conditional)
	if len(rest) == 0 {
		return
	}
	var inner []ast.Node
	switch n := n.(type) {
	case *ast.File:
		for _, decl := range n.Decls {
			inner = append(inner, decl)
		}
	case *ast.StructLit:
		for _, decl := range n.Elts {
			inner = append(inner, decl)
		}
	case *ast.EmbedDecl:
		inner = append(inner, n.Expr)
	case *ast.Alias:
		inner = append(inner, n.Expr)
	case *ast.ParenExpr:
		inner = append(inner, n.X)
	case *ast.BinaryExpr:
		if n.Op == token.AND {
			inner = append(inner, n.X, n.Y)
		}
	case *ast.Comprehension:
		inner, conditional = append(inner, n.Value), true
	case *ast.Field:
		if name, isIdent, _ := ast.LabelName(n.Label); name == rest[0] && (!isIdent || bareLabel.MatchString(name)) {
			inner, rest, conditional = append(inner, n.Value), rest[1:], conditional || n.Constraint != token.ILLEGAL
		}
	}
	for _, n := range inner {
		descend(n, rest, conditional, visit)
	}
}

func labelOf(n ast.Node) string {
	switch n := n.(type) {
	case *ast.Field:
		name, _, _ := ast.LabelName(n.Label)
		return name
	case *ast.LetClause:
		return n.Ident.Name
	}
	return ""
}

// literals returns the literals that give an expression its value. Bounds and
// lists of choices are left out: changing one would loosen a team's constraint.
func literals(n ast.Node) []ast.Expr {
	switch n := n.(type) {
	case *ast.BasicLit:
		return []ast.Expr{n}
	case *ast.ParenExpr:
		return literals(n.X)
	case *ast.BinaryExpr:
		if n.Op == token.AND {
			return append(literals(n.X), literals(n.Y)...)
		}
		for _, pair := range [][2]ast.Expr{{n.X, n.Y}, {n.Y, n.X}} {
			marked, isUnary := pair[0].(*ast.UnaryExpr)
			kind, isIdent := pair[1].(*ast.Ident)
			if n.Op == token.OR && isUnary && marked.Op == token.MUL && isIdent && slices.Contains([]string{"_", "int", "uint", "number", "string", "bool"}, kind.Name) {
				return literals(marked.X)
			}
		}
	}
	return nil
}

// valueOf returns a literal's value as flatten would.
func valueOf(expr ast.Expr) (any, bool) {
	lit, ok := expr.(*ast.BasicLit)
	if !ok {
		return nil, false
	}
	switch lit.Kind {
	case token.STRING:
		text, err := literal.Unquote(lit.Value)
		return text, err == nil
	case token.INT:
		var info literal.NumInfo
		err := literal.ParseNum(lit.Value, &info)
		return json.Number(info.String()), err == nil
	case token.TRUE, token.FALSE:
		return lit.Kind == token.TRUE, true
	default:
		return nil, false
	}
}

// spell writes a value as CUE. Text is quoted, and so stays text.
func spell(value any) (string, bool) {
	switch value := value.(type) {
	case int, int64, bool, json.Number:
		return fmt.Sprint(value), true
	case string:
		return literal.String.Quote(value), utf8.ValidString(value)
	case []string:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = literal.String.Quote(item)
		}
		return "[" + strings.Join(items, ", ") + "]", utf8.ValidString(strings.Join(value, " "))
	}
	return "", false
}

func typeName(value any) string {
	return strings.TrimSuffix(fmt.Sprintf("%T", value), "64")
}

var bareLabel = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_]*$`)

// spellLabels quotes the labels that need it, and those that a let in the file
// has taken, which a bare label would hide or clash with.
func spellLabels(f *file, path []string) []string {
	taken := map[string]bool{"import": true, "package": true}
	ast.Walk(f.syntax, nil, func(n ast.Node) {
		if let, ok := n.(*ast.LetClause); ok {
			taken[let.Ident.Name] = true
		}
	})
	labels := slices.Clone(path)
	for i, label := range labels {
		if !bareLabel.MatchString(label) || token.Lookup(label) != token.IDENT || taken[label] {
			labels[i] = literal.String.Quote(label)
		}
	}
	return labels
}

// newLabels spells labels for a file that is yet to be written.
func newLabels(path ...string) []string { return spellLabels(&file{syntax: &ast.File{}}, path) }

// declaration returns a: b: value.
func declaration(labels []string, value string) string {
	return strings.Join(labels, ": ") + ": " + value
}

func over(lit ast.Expr, value string) splice {
	return splice{lit.Pos().Offset(), lit.End().Offset(), value}
}

// insertion adds a field at the end of a struct, laid out as the struct is.
func insertion(text []byte, s *ast.StructLit, path []string, value string) splice {
	brace := s.Rbrace.Offset()
	start := lineStart(text, brace)
	if len(bytes.TrimSpace(text[start:brace])) > 0 {
		at := len(bytes.TrimRight(text[:brace], " \t"))
		switch text[at-1] {
		case '{':
			return splice{at, at, declaration(path, value)}
		case ',':
			return splice{at, at, " " + declaration(path, value)}
		}
		return splice{at, at, ", " + declaration(path, value)}
	}
	indent := string(text[start:brace]) + "\t"
	if len(s.Elts) > 0 {
		last := s.Elts[len(s.Elts)-1]
		at := last.Pos().Offset()
		if before := text[lineStart(text, at):at]; len(bytes.TrimSpace(before)) == 0 {
			indent = string(before)
		}
		// cue fmt lines up the values of neighbouring fields.
		if f, ok := last.(*ast.Field); ok && len(path) == 1 && len(literals(f.Value)) > 0 && lineStart(text, start-1) == lineStart(text, at) {
			value = strings.Repeat(" ", max(0, f.Value.Pos().Offset()-at-len(declaration(path, "")))) + value
		}
	}
	return splice{start, start, indent + declaration(path, value) + "\n"}
}

func lineStart(text []byte, at int) int { return bytes.LastIndexByte(text[:at], '\n') + 1 }
