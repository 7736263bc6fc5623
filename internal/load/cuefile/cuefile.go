// Package cuefile reads what can be known of a CUE file without evaluating it:
// its text, its package and its imports.
package cuefile

import (
	"bytes"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/parser"
	"golang.org/x/text/encoding/unicode"
)

// Text returns a file as UTF-8 with LF line endings and no byte order mark,
// on the same lines as an editor shows it. Bytes of any other encoding become
// Undecodable, which does no harm in a comment.
func Text(data []byte) []byte {
	data = fromUTF16(data)
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte(Undecodable))
	}
	// Joining files leaves a mark in the middle, and old tools end with Ctrl-Z.
	data = bytes.ReplaceAll(data, []byte("\n\uFEFF"), []byte("\n"))
	data = bytes.TrimRight(bytes.TrimLeft(data, "\uFEFF"), "\x1a")
	newline := []byte("\n")
	data = bytes.ReplaceAll(data, []byte("\r\r\n"), newline) // Converted twice.
	data = bytes.ReplaceAll(data, []byte("\r\n"), newline)
	// CUE would read past a lone CR as part of a comment, and lose the next line.
	data = bytes.ReplaceAll(data, []byte("\r"), newline)
	return spaceAfterQuotes.ReplaceAll(data, []byte("\"\"\"\n"))
}

// spaceAfterQuotes is invisible in an editor, and an error to CUE.
var spaceAfterQuotes = regexp.MustCompile(`"""[ \t]+\n`)

// Undecodable stands in Text for bytes that are not UTF-8.
const Undecodable = "\uFFFD"

func fromUTF16(data []byte) []byte {
	var order unicode.Endianness
	switch {
	case len(data) < 2 || len(data)%2 != 0:
		return data
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		order = unicode.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		order = unicode.BigEndian
	default:
		return data
	}
	text, _ := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data) // What it cannot read becomes Undecodable.
	return text
}

// Header returns the package and the imports of a file's Text, as far as they
// can be read.
func Header(text []byte) (pkg string, imports []string) {
	f, _ := parser.ParseFile("", text, parser.ImportsOnly)
	if f == nil {
		return "", nil
	}
	for spec := range f.ImportSpecs() {
		if p, err := strconv.Unquote(spec.Path.Value); err == nil {
			imports = append(imports, p)
		}
	}
	return f.PackageName(), imports
}

// Standard reports whether an import is left to CUE's standard library.
func Standard(importPath string) bool {
	return !strings.Contains(importPath, ".")
}

// Dirs lists the directories of a repo that an import could mean, whatever the
// module is called: each tail of the path, longest first, then the root, ".".
func Dirs(importPath string) []string {
	const deepest = 64
	p := ast.ParseImportPath(importPath).Path
	if Standard(importPath) || strings.Count(p, "/") >= deepest || p != path.Clean(p) || strings.HasPrefix(p, ".") || path.IsAbs(p) {
		return nil
	}
	var dirs []string
	for {
		_, tail, ok := strings.Cut(p, "/")
		if !ok {
			return append(dirs, ".")
		}
		dirs, p = append(dirs, tail), tail
	}
}

// Vendored lists the directories under cue.mod that could hold an import.
func Vendored(importPath string) []string {
	if Dirs(importPath) == nil {
		return nil
	}
	p := ast.ParseImportPath(importPath).Path
	return []string{"cue.mod/gen/" + p, "cue.mod/pkg/" + p, "cue.mod/usr/" + p}
}
