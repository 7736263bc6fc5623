package edit

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/parser"
	"cuelang.org/go/cue/token"

	"github.com/muster-hpc/muster/internal/load/cuefile"
	"github.com/muster-hpc/muster/schema/plan"
)

// explain says why each candidate failed. It tells a value that the schema
// denies from one that the team's CUE leaves no room for.
func (e *editor) explain(ctx context.Context, own []*file, value string, failed []*trial) (refusal, error) {
	first := slices.IndexFunc(failed, func(t *trial) bool { return len(t.denials) > 0 })
	old, wasSet := spell(e.fields[key(e.Path)])
	switch {
	case first < 0:
		return e.refusal("%s does not load as %s once it is set; edit this by hand", e.field(), value), nil
	case !wasSet || len(e.replacements(own, value)) > 0:
		// The field itself was there to edit, so the loader's words are the best.
		return failed[first].denials, nil
	}
	// Offered both values, CUE takes the old one only if it rules out the new.
	for i, c := range e.candidates(own, "(*"+value+" | "+old+")") {
		if !slices.ContainsFunc(failed[i].denials, e.concerns) {
			continue
		}
		probe, err := e.try(ctx, c, e.goal())
		if err != nil {
			return nil, err
		}
		if len(probe.denials) > 0 {
			return failed[i].denials, nil
		}
	}
	return e.fixed(old, value, failed[first].denials[0]), nil
}

// concerns reports whether a finding is about the field, or one beside it.
func (e *editor) concerns(f plan.Finding) bool {
	return strings.HasPrefix(f.Path+".", strings.Join(e.Path[:max(len(e.Path)-1, 1)], ".")+".")
}

// fixed explains a field that the team's CUE holds at its old value.
func (e *editor) fixed(old, value string, conflict plan.Finding) refusal {
	at := e.config.Sources[e.Cluster].Locate(e.field())
	asDefault := fmt.Sprintf("*%s | %s", old, typeName(e.Value))
	var written ast.Expr
	e.eachField(at.File, func(f *ast.Field) {
		if f.Pos().Line() == at.Line && labelOf(f) == e.Path[len(e.Path)-1] {
			written = f.Value
		}
	})
	switch choice, _ := written.(*ast.BinaryExpr); {
	case choice != nil && choice.Op == token.OR:
		return e.refusal("%s defaults to %s here, but the config does not allow %s: %s", e.field(), old, value, conflict.Message)
	case written == nil || len(literals(written)) > 0:
		return e.refusal("%s is fixed at %s here, in a way that cluster %s cannot override; make it a default by writing %s, "+
			"or set it in each cluster's own file", e.field(), old, e.Cluster, asDefault)
	}
	expression := strings.Join(strings.Fields(string(cuefile.Text(e.files[at.File])[written.Pos().Offset():written.End().Offset()])), " ")
	if place := e.definition(written); place != "" {
		return e.refusal("%s is worked out here from %s, which is set at %s; write the value here in its place, or make it a default by writing *%s | %s",
			e.field(), expression, place, expression, typeName(e.Value))
	}
	return e.refusal("%s is worked out here from %s; change what that refers to, or make it a default by writing *(%s) | %s",
		e.field(), expression, expression, typeName(e.Value))
}

// definition returns the file and line that give a reference its value, if just
// one field that the cluster can see has that name and that value.
func (e *editor) definition(reference ast.Expr) string {
	var name string
	switch r := reference.(type) {
	case *ast.Ident:
		name = r.Name
	case *ast.SelectorExpr:
		name, _, _ = ast.LabelName(r.Sel)
	default:
		return ""
	}
	var places []string
	for _, file := range slices.Sorted(maps.Keys(e.files)) {
		dir := path.Dir(file)
		if _, isCluster := e.config.Sources[strings.TrimPrefix(dir, "clusters/")]; isCluster && dir != "clusters/"+e.Cluster || path.Ext(file) != ".cue" {
			continue
		}
		e.eachField(file, func(f *ast.Field) {
			if labelOf(f) == name && slices.ContainsFunc(literals(f.Value), e.isOld) {
				places = append(places, fmt.Sprintf("%s:%d", file, f.Pos().Line()))
			}
		})
	}
	if len(places) != 1 {
		return ""
	}
	return places[0]
}

func (e *editor) eachField(file string, visit func(*ast.Field)) {
	syntax, err := parser.ParseFile(file, cuefile.Text(e.files[file]))
	if err != nil {
		return
	}
	ast.Walk(syntax, nil, func(n ast.Node) {
		if f, ok := n.(*ast.Field); ok {
			visit(f)
		}
	})
}
