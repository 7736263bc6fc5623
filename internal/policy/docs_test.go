package policy

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema/plan"
)

const (
	docsFile = "../../docs/policies.md"
	marker   = "<!-- The rest is generated: UPDATE_DOCS=1 go test ./internal/policy -->\n"
)

func readDocs(t *testing.T) (written, generated string) {
	t.Helper()
	text, err := os.ReadFile(docsFile)
	if err != nil {
		t.Fatal(err)
	}
	written, generated, ok := strings.Cut(strings.ReplaceAll(string(text), "\r\n", "\n"), marker)
	if !ok {
		t.Fatalf("%s lacks the line %s", docsFile, marker)
	}
	return written, generated
}

func TestDocsAreCurrent(t *testing.T) {
	written, have := readDocs(t)
	want := ruleReference(t) + inputReference(t)
	if os.Getenv("UPDATE_DOCS") == "1" {
		if err := os.WriteFile(docsFile, []byte(written+marker+want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(have, want); diff != "" {
		t.Errorf("docs/policies.md is stale; run UPDATE_DOCS=1 go test ./internal/policy (-have +want):\n%s", diff)
	}
}

func TestPoliciesInTheDocsWork(t *testing.T) {
	written, _ := readDocs(t)
	files := repo{}
	for _, m := range regexp.MustCompile("(?s)```rego\n# (\\S+)\n(.*?)```").FindAllStringSubmatch(written, -1) {
		files[m[1]] = m[2]
	}
	if report, err := RunTests(t.Context(), files.bytes()); err != nil || len(report.Tests) != 1 || report.Failed() {
		t.Errorf("the test in the docs got %+v, %v", report, err)
	}
	in := judging(cluster("big", 17), cluster("small", 16))
	in.Changes = map[string][]plan.Change{"big": {{Kind: plan.Machine, Name: "big-train-018", Action: plan.Delete}}}
	result := check(t, files, in)
	wantLines(t, result.Findings)
	wantLines(t, result.Clusters["small"])
	wantLines(t, result.Clusters["big"],
		"pools.train.size deny muster.limits: 17 machines are 136 GPUs; stay within 128, or use a reservation",
		"policies/releases.rego:3 warn muster.releases: big-train-018: its GPUs may not be available again")
}

func ruleReference(t *testing.T) string {
	var table, sections strings.Builder
	for _, e := range entries(t) {
		var severities []string
		for _, v := range e.verdicts() {
			severities = append(severities, string(v.severity))
		}
		cloud := ""
		if e.needsChanges || e.needsQuotas {
			cloud = "yes"
		}
		waivable := map[bool]string{true: "yes"}[e.describe().Waivable]
		fmt.Fprintf(&table, "| [`%[1]s`](#%[1]s) | %s | %s | %s | %s |\n", e.name, e.title, strings.Join(severities, ", "), cloud, waivable)
		fmt.Fprintf(&sections, "\n### %s\n\n%s\n", e.name, e.why)
		if e.refused == nil {
			continue
		}
		found := e.run(t, e.refused)
		if len(found) != 1 {
			t.Fatalf("the example of %s got %q", e.name, show(found))
		}
		verb := map[plan.Severity]string{plan.Deny: "refused", plan.Warn: "warned about"}[found[0].Severity]
		fmt.Fprintf(&sections, "\n%s\n\n```cue\ncluster: %s\n```\n\n> %s\n\nIt is accepted with this as its last line:\n\n```cue\ncluster: %s\n```\n",
			strings.TrimSpace(e.given+" This is "+verb+":"), strings.Join(e.refused, "\ncluster: "), found[0].Message, e.accepted[len(e.accepted)-1])
	}
	return "\n## Built-in rules\n\n| Rule | What it holds | Severity | Needs a plan | Can be waived |\n| --- | --- | --- | --- | --- |\n" + table.String() + sections.String()
}

func inputReference(t *testing.T) string {
	comments, values := readGo(t)
	queue := []reflect.Type{reflect.TypeFor[document]()}
	title := func(t reflect.Type) string {
		if t == queue[0] {
			return "Input"
		}
		return strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	}
	var describe func(reflect.Type) string
	describe = func(t reflect.Type) string {
		if t == timeType {
			return "time in RFC 3339, or `\"\"`"
		}
		switch t.Kind() {
		case reflect.Pointer:
			return describe(t.Elem()) + ", or absent"
		case reflect.Slice:
			return "list of " + describe(t.Elem())
		case reflect.Map:
			return "map of " + describe(t.Elem())
		case reflect.Struct:
			if !slices.Contains(queue, t) {
				queue = append(queue, t)
			}
			return fmt.Sprintf("[%s](#%s)", title(t), strings.ToLower(title(t)))
		}
		if choices := values[t.String()]; choices != nil {
			return strings.Join(choices, ", ")
		}
		return regoType(t).String()
	}

	var out strings.Builder
	out.WriteString("\n## Input reference\n")
	for i := 0; i < len(queue); i++ { //nolint:intrange // The queue grows as types are described.
		fmt.Fprintf(&out, "\n### %s\n\n| Field | Type | Notes |\n| --- | --- | --- |\n", title(queue[i]))
		for _, m := range members(queue[i]) {
			owner := queue[i]
			if len(m.Index) > 1 {
				owner = owner.FieldByIndex(m.Index[:len(m.Index)-1]).Type
			}
			note := comments[owner.String()+"."+m.Name]
			// The reader knows the fields by their JSON names.
			for _, other := range members(owner) {
				if other.Name != strings.ToUpper(other.Name) || other.Name == m.Name {
					note = regexp.MustCompile(`\b`+other.Name+`\b`).ReplaceAllString(note, "`"+other.key+"`")
				}
			}
			fmt.Fprintf(&out, "| `%s` | %s | %s |\n", m.key, describe(m.Type), note)
		}
	}
	return out.String()
}

// readGo returns the comments of struct fields, by "package.Type.Field", and
// the constants of each named type, by "package.Type".
func readGo(t *testing.T) (comments map[string]string, values map[string][]string) {
	comments, values = map[string]string{}, map[string][]string{}
	for _, pattern := range []string{"document.go", "../../schema/*.go", "../../schema/plan/*.go"} {
		names, err := filepath.Glob(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			prefix := file.Name.Name + "."
			for node := range ast.Preorder(file) {
				switch spec := node.(type) {
				case *ast.TypeSpec:
					if record, ok := spec.Type.(*ast.StructType); ok {
						for _, field := range record.Fields.List {
							for _, id := range field.Names {
								comments[prefix+spec.Name.Name+"."+id.Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
							}
						}
					}
				case *ast.ValueSpec:
					if id, ok := spec.Type.(*ast.Ident); ok && len(spec.Values) == 1 {
						if literal, ok := spec.Values[0].(*ast.BasicLit); ok {
							values[prefix+id.Name] = append(values[prefix+id.Name], "`"+strings.Trim(literal.Value, `"`)+"`")
						}
					}
				}
			}
		}
	}
	return comments, values
}
