package load

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/build"
	"cuelang.org/go/cue/errors"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"

	"github.com/muster-hpc/muster/internal/load/cuefile"
	"github.com/muster-hpc/muster/schema/plan"
)

// parse returns a file's syntax, or else why it cannot be used. Building a
// package alters the syntax, so each build parses afresh.
func (r *repo) parse(f *file) (*ast.File, []plan.Finding) {
	var options []parser.Option
	if r.module.language != "" {
		options = append(options, parser.Version(r.module.language))
	}
	syntax, err := parser.ParseFile(f.path, f.text, options...)
	if err != nil {
		return nil, []plan.Finding{explainSyntax(f, err)}
	}
	for spec := range syntax.ImportSpecs() {
		if p, _ := strconv.Unquote(spec.Path.Value); build.IsLocalImport(p) {
			return nil, []plan.Finding{deny(ruleSyntax, position(spec.Pos()),
				"an import cannot be relative; name the directory from the top of the repo, as in %q", r.moduleName()+"/lib")}
		}
	}
	if !bytes.Contains(f.text, []byte("@")) && !bytes.Contains(f.text, []byte(cuefile.Undecodable)) {
		return syntax, nil
	}
	var findings []plan.Finding
	ast.Walk(syntax, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.Attribute:
			switch key, _ := n.Split(); key {
			case "if", "ignore":
				findings = append(findings, deny(ruleLayout, position(n.Pos()),
					"@%s can make CUE skip this file, and muster skips none; remove the attribute, or the file", key))
			case "extern", "embed":
				findings = append(findings, deny(ruleLayout, position(n.Pos()),
					"@%s reads other files, and muster reads only CUE; write the value in CUE instead", key))
			}
		case *ast.BasicLit:
			if strings.Contains(n.Value, cuefile.Undecodable) {
				findings = append(findings, deny(ruleSyntax, position(n.Pos()), notUTF8))
			}
		}
		return true
	}, nil)
	if len(findings) > 0 {
		return nil, findings
	}
	return syntax, nil
}

const notUTF8 = "this line has a character that is not UTF-8; save the file as UTF-8"

func position(pos token.Pos) Position { return Position{pos.Filename(), pos.Line()} }

func packageLine(f *ast.File) int {
	for _, decl := range f.Decls {
		if pkg, ok := decl.(*ast.Package); ok {
			return pkg.Pos().Line()
		}
	}
	return 1
}

var (
	conflictMarker = regexp.MustCompile(`(?m)^<{7} `)
	hyphenatedName = regexp.MustCompile(`(?:^|[\s{,])([A-Za-z]\w*(?:[-.]\w+)+)[?!]?:`)
	bareValue      = regexp.MustCompile(`:\s+(\d+[A-Za-z][\w.]*|/[\w/.-]+)\s*(?:$|[,}])`)
	assignment     = regexp.MustCompile(`^\s*\w+\s*=[^=~]`)
	foundToken     = regexp.MustCompile(`found '(IDENT|STRING|INT|FLOAT|ATTRIBUTE)'.*`)
)

// explainSyntax words a file's first syntax error. The later ones are mostly
// its echoes.
func explainSyntax(f *file, err error) plan.Finding {
	first := firstError(err)
	if at := conflictMarker.FindIndex(f.text); at != nil {
		return deny(ruleSyntax, Position{f.path, 1 + bytes.Count(f.text[:at[0]], []byte("\n"))},
			"this file has an unfinished Git merge; keep one side and remove the markers")
	}
	if line := equalsForColon(f, first.Position().Offset()); line > 0 {
		return deny(ruleSyntax, Position{f.path, line}, colonAdvice)
	}
	at := Position{f.path, max(first.Position().Line(), 1)}
	var line string
	if lines := strings.Split(string(f.text), "\n"); at.Line <= len(lines) {
		line = lines[at.Line-1]
	}
	format, args := first.Msg()
	return deny(ruleSyntax, at, "%s", syntaxAdvice(fmt.Sprintf(format, args...), line))
}

func firstError(err error) errors.Error {
	return slices.MinFunc(errors.Errors(err), func(a, b errors.Error) int { return a.Position().Offset() - b.Position().Offset() })
}

const colonAdvice = "a field is set with a colon, as in size: 2, and not with ="

var equalsSign = regexp.MustCompile(`[\w"][ \t]*(=)[^=~]`)

// equalsForColon returns the line of an = that caused the error at an offset, or
// zero. "name = value" starts an alias, which fails only after the value, so each
// = before the error is tried as a colon, the nearest first.
func equalsForColon(f *file, offset int) int {
	const tries = 20
	signs := equalsSign.FindAllSubmatchIndex(f.text[:min(offset+2, len(f.text))], -1)
	for _, sign := range slices.Backward(signs[max(len(signs)-tries, 0):]) {
		text := slices.Clone(f.text)
		text[sign[2]] = ':'
		if _, err := parser.ParseFile(f.path, text); err == nil || firstError(err).Position().Offset() > offset {
			return 1 + bytes.Count(text[:sign[2]], []byte("\n"))
		}
	}
	return 0
}

func syntaxAdvice(message, line string) string {
	code, _, _ := strings.Cut(line, " //")
	odd := strings.IndexFunc(code, func(r rune) bool {
		return r > unicode.MaxASCII && !unicode.IsLetter(r) || unicode.IsControl(r) && r != '\t'
	})
	trimmed := strings.TrimSpace(code)
	switch {
	case IsPrivateKey(line):
		return "this looks like a private key; remove it, treat it as exposed, and use the line in the .pub file"
	case strings.Contains(line, "\x00"):
		return "this is not a text file; save it as UTF-8"
	case strings.Contains(code, cuefile.Undecodable):
		return notUTF8
	case strings.ContainsAny(code, "“”‘’"):
		return `this line has curly quotes; write straight ones: "like this"`
	case odd >= 0 && strings.Contains(message, "illegal character"):
		return fmt.Sprintf("this line has the character %#U, which CUE does not allow here; retype it", []rune(code[odd:])[0])
	case strings.Contains(message, "string literal not terminated"):
		return `the quotes on this line are not closed; close them, or put text of several lines between """ and """`
	case strings.Contains(message, "'EOF'"), strings.Contains(message, "found EOF"):
		return "the file ends too early; look for a { or [ that is not closed, or a field with no value"
	case strings.HasPrefix(trimmed, "# "), strings.HasPrefix(trimmed, "/*"):
		return "a comment in CUE starts with //"
	case assignment.MatchString(code):
		return colonAdvice
	}
	if m := hyphenatedName.FindStringSubmatch(code); m != nil {
		return fmt.Sprintf("a name with a hyphen or a dot needs quotes: write %s", quote(m[1]))
	}
	if m := bareValue.FindStringSubmatch(code); m != nil {
		return fmt.Sprintf("%s is not a number, and text needs quotes: write %s", shorten(m[1]), quote(m[1]))
	}
	// The token that was found may be part of a secret.
	message = foundToken.ReplaceAllString(message, "found something else")
	message = strings.NewReplacer("operand", "a value", "'EOF'", "the end of the file", "struct literal", "{...}",
		"list literal", "[...]", "label or ':'", "a field name and a colon", "'IDENT'", "a name").Replace(message)
	return "this is not valid CUE: " + shorten(message)
}
