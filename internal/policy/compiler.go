package policy

import (
	"reflect"
	"slices"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"
)

// capabilities leaves out the network, the clock and randomness, so that one
// commit and one plan always get one verdict.
var capabilities = sync.OnceValue(func() *ast.Capabilities {
	caps := ast.CapabilitiesForThisVersion()
	caps.Builtins = slices.DeleteFunc(slices.Clone(caps.Builtins), func(b *ast.Builtin) bool {
		return b.Nondeterministic
	})
	caps.AllowNet = []string{}
	return caps
})

func parserOptions() ast.ParserOptions {
	return ast.ParserOptions{RegoVersion: ast.RegoV1, Capabilities: capabilities()}
}

// newCompiler returns a compiler that reports every error and knows the type
// of the input.
func newCompiler() *ast.Compiler {
	// The compiler accepts the input's type only as a JSON Schema, which it
	// reads too coarsely (see regoType). It is given an empty one, and the type
	// that it makes of that is filled in before anything is checked.
	schemas := ast.NewSchemaSet()
	schemas.Put(ast.SchemaRootRef, map[string]any{"type": "object"})
	fill := func(c *ast.Compiler) *ast.Error {
		input, ok := c.TypeEnv.GetByRef(ast.InputRootRef).(*types.Object)
		if !ok {
			return ast.NewError(ast.TypeErr, nil, "the type of the input could not be set")
		}
		*input = *regoType(reflect.TypeFor[document]()).(*types.Object)
		return nil
	}
	return ast.NewCompiler().
		SetErrorLimit(0).
		WithCapabilities(capabilities()).
		WithSchemas(schemas).
		WithStageAfterID(ast.StageResolveRefs, ast.CompilerStageDefinition{
			Name: "TypeInput", MetricName: "compile_stage_type_input", Stage: fill,
		})
}

// ruleName returns the first word of a rule's head.
func ruleName(rule *ast.Rule) string { return rule.Head.Ref()[0].Value.String() }

// isVerdict reports whether a rule is one of those that muster evaluates.
func isVerdict(rule *ast.Rule) bool {
	name := ruleName(rule)
	return name == "deny" || name == "warn"
}

// walkRefs visits every reference that a rule reads, in its else branches too.
func walkRefs(rule *ast.Rule, visit func(ast.Ref)) {
	each := func(ref ast.Ref) bool {
		visit(ref)
		return false
	}
	for ; rule != nil; rule = rule.Else {
		ast.WalkRefs(rule.Body, each)
		for _, term := range append([]*ast.Term{rule.Head.Key, rule.Head.Value}, rule.Head.Ref()[1:]...) {
			if term != nil {
				ast.WalkRefs(term, each)
			}
		}
	}
}

// targets returns the rules that a reference may stand for.
func targets(c *ast.Compiler, ref ast.Ref) []*ast.Rule {
	if !ref.HasPrefix(ast.DefaultRootRef) {
		return nil
	}
	return c.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})
}

// reachable returns roots and every rule that they depend on.
func reachable(c *ast.Compiler, roots []*ast.Rule) map[*ast.Rule]bool {
	seen := map[*ast.Rule]bool{}
	for queue := slices.Clone(roots); len(queue) > 0; {
		rule := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		if !seen[rule] {
			seen[rule] = true
			walkRefs(rule, func(ref ast.Ref) { queue = append(queue, targets(c, ref)...) })
		}
	}
	return seen
}

// planNeeds reports whether any of the rules reads what only a plan knows: its
// changes, and the quotas or other facts of the cloud.
func planNeeds(c *ast.Compiler, rules []*ast.Rule) (changes, quotas bool) {
	for rule := range reachable(c, rules) {
		walkRefs(rule, func(ref ast.Ref) {
			if !ref.HasPrefix(ast.InputRootRef) {
				return
			}
			// A rule that takes the input whole might read any of it.
			if len(ref) == 1 || !ref[1].IsGround() {
				changes, quotas = true, true
				return
			}
			field, _ := ref[1].Value.(ast.String)
			changes = changes || field == "changes" || field == "formerMachineTypes"
			quotas = quotas || field == "quotas" || field == "reservations" || field == "facts"
		})
	}
	return changes, quotas
}
