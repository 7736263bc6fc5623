package policy

import (
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/open-policy-agent/opa/v1/ast"
	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/policies"
	"github.com/muster-hpc/muster/schema/plan"
)

// builtinPackage holds the built-in rules and their helpers. Keeping it to
// ourselves means that a new built-in rule never collides with a team's.
const builtinPackage = "muster.builtin"

// builtinRules are the compiled built-in rules. They are safe for concurrent use.
type builtinRules struct {
	compiler *ast.Compiler
	rules    []rule
}

var builtins = sync.OnceValues(compileBuiltins)

// Prepare starts to compile the built-in rules, so that a command which is sure
// to call Check can meanwhile read its repo.
func Prepare() {
	go func() { _, _ = builtins() }() // Check reports the error.
}

// needlessStages are those of the compiler that only check, or that rewrite
// what no built-in rule has. Every command would pay for them, so they are left
// to the tests, which also see that the rules come out the same without them.
var needlessStages = []ast.StageID{
	ast.StageCheckUnusedImports, ast.StageCheckKeywordOverrides, ast.StageCheckDuplicateImports, ast.StageCheckVoidCalls,
	ast.StageCheckRuleConflicts, ast.StageCheckUndefinedFuncs, ast.StageCheckSafetyRuleHeads, ast.StageCheckRecursion,
	ast.StageCheckTypes, ast.StageCheckUnsafeBuiltins, ast.StageCheckDeprecatedBuiltins, ast.StageBuildRequiredCapabilities,
	ast.StageRewriteTemplateStrings, ast.StageRewritePrintCalls, ast.StageRewriteWithValues, ast.StageRewriteTestRulesForTracing,
	ast.StageParseMetadataBlocks, ast.StageSetAnnotationSet, ast.StageRewriteRegoMetadataCalls, ast.StageSetGraph,
}

func compileBuiltins() (*builtinRules, error) {
	return compileBuiltinsWith(ast.NewCompiler().WithCapabilities(capabilities()).WithSkipStages(needlessStages...))
}

func compileBuiltinsWith(compiler *ast.Compiler) (*builtinRules, error) {
	names, err := fs.Glob(policies.Files(), "*/*.rego")
	if err != nil {
		return nil, err
	}
	modules := map[string]*ast.Module{}
	options := parserOptions()
	options.ProcessAnnotation = true
	for _, name := range names {
		if isTestFile(name) {
			continue
		}
		text, err := fs.ReadFile(policies.Files(), name)
		if err != nil {
			return nil, err
		}
		if modules[name], err = ast.ParseModuleWithOpts(name, string(text), options); err != nil {
			return nil, err
		}
	}
	if compiler.Compile(modules); compiler.Failed() {
		return nil, compiler.Errors
	}
	rules := findRules(compiler)
	for i := range rules {
		r := &rules[i]
		// A rule that does not say is a hard limit, so that it cannot be waived.
		r.name, r.builtIn, r.hardLimit = builtinName(r.name), true, true
		for _, meta := range modules[r.bodies[0].Location.File].Annotations {
			r.title, r.hardLimit = meta.Title, meta.Custom["hardLimit"] != false
		}
	}
	return &builtinRules{compiler, rules}, nil
}

// builtinName turns "muster.builtin.no_windows" into "no-windows".
func builtinName(pkg string) string {
	return strings.ReplaceAll(strings.TrimPrefix(pkg, builtinPackage+"."), "_", "-")
}

// judge runs every rule on every cluster.
func (b *builtinRules) judge(ctx context.Context, docs *documents) (Result, error) {
	var verdicts []verdict
	for _, r := range b.rules {
		verdicts = append(verdicts, r.verdicts()...)
	}
	found := make([][]plan.Finding, len(docs.Clusters))
	var taken atomic.Int64
	// A worker takes cluster after cluster, since OPA recurses so deeply that
	// growing a new goroutine's stack for each would cost a third as much again.
	workers, running := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), len(docs.Clusters)) {
		workers.Go(func() (err error) {
			for i := int(taken.Add(1)) - 1; i < len(found); i = int(taken.Add(1)) - 1 {
				name := docs.Clusters[i]
				if found[i], err = b.findings(running, verdicts, docs.input(name)); err != nil {
					return fmt.Errorf("cluster %s: %w", name, err)
				}
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return Result{}, err
	}
	result := summarize(b.rules, docs)
	for i, name := range docs.Clusters {
		result.Clusters[name] = found[i]
	}
	return result, nil
}

// findings judges one cluster. Its rules share a query, so that what they have in
// common is worked out once.
func (b *builtinRules) findings(ctx context.Context, verdicts []verdict, input ast.Value) ([]plan.Finding, error) {
	sets, err := evaluate(ctx, b.compiler, verdicts, input, nil)
	if err != nil {
		return nil, err
	}
	var findings []plan.Finding
	for i, set := range sets {
		for _, member := range set {
			finding, err := verdicts[i].finding(member)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", verdicts[i].rule, err)
			}
			findings = append(findings, finding)
		}
	}
	return findings, nil
}
