package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/tester"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/schema/plan"
)

// The outcomes of a test.
const (
	TestPassed  = "pass"
	TestFailed  = "fail"
	TestSkipped = "skip"
)

// A TestReport is what running a team's Rego tests found.
type TestReport struct {
	// Findings are faults of the policy files, tests included.
	Findings []plan.Finding `json:"findings"`
	Tests    []Test         `json:"tests"`
}

// A Test is one rule whose name starts with test_.
type Test struct {
	Name    string `json:"name"`
	Outcome string `json:"outcome"`
	// File and Line are those of the test or, if it failed, of the expression
	// at which it did.
	File string `json:"file"`
	Line int    `json:"line"`
	// Message says why it failed, and Output is what it printed then.
	Message string `json:"message,omitempty"`
	Output  string `json:"output,omitempty"`
}

// Failed reports whether a test failed, or a fault kept one from running.
func (r TestReport) Failed() bool {
	return plan.Denied(r.Findings) || slices.ContainsFunc(r.Tests, func(t Test) bool { return t.Outcome == TestFailed })
}

// RunTests runs the tests among a team's policies, in a child, with the limits
// and the builtins that the rules themselves have.
func RunTests(ctx context.Context, files map[string][]byte) (TestReport, error) {
	sources, faults := teamSources(files)
	var report TestReport
	if len(sources) > 0 {
		err := isolate.Run(ctx, taskName, request{Sources: sources, Test: true}, &report)
		if stopped, ok := errors.AsType[*isolate.Stopped](err); ok {
			faults = append(faults, runaway(stopped, sources))
		} else if err != nil {
			return TestReport{}, fmt.Errorf("test the team's policies: %w", err)
		}
	}
	report.Findings, report.Tests = sorted(append(faults, report.Findings...)), append([]Test{}, report.Tests...)
	return report, nil
}

func testTeam(ctx context.Context, sources map[string]string) (TestReport, error) {
	_, faults := compileTeam(sources)
	report := TestReport{Findings: faults}
	if plan.Denied(faults) {
		return report, nil
	}
	modules := map[string]*ast.Module{}
	for file, text := range sources {
		module, err := ast.ParseModuleWithOpts(file, text, parserOptions())
		if err != nil {
			return report, err
		}
		modules[file] = module
	}

	results, err := runTests(ctx, modules, nil)
	if errs, ok := errors.AsType[ast.Errors](err); ok {
		for _, e := range errs {
			at := cmp.Or(e.Location, &ast.Location{File: teamDir})
			report.Findings = append(report.Findings, fault(faultCompile, at.File, at.Row, "%s", explain(e)))
		}
		return report, nil
	} else if err != nil {
		return report, err
	}
	for _, result := range results {
		report.Tests = append(report.Tests, readResult(ctx, modules, result))
	}
	slices.SortFunc(report.Tests, func(a, b Test) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Name, b.Name))
	})
	return report, nil
}

// runTests runs every test or, with a trace, only the one that gave a result.
func runTests(ctx context.Context, modules map[string]*ast.Module, only *tester.Result) ([]*tester.Result, error) {
	// The input has no type here, since a test gives only the part that it needs.
	compiler := ast.NewCompiler().SetErrorLimit(0).WithCapabilities(capabilities()).WithEnablePrintStatements(true)
	runner := tester.NewRunner().SetCompiler(compiler).SetModules(modules).
		RaiseBuiltinErrors(true).CapturePrintOutput(true).SetTimeout(isolate.StepLimit)
	if only != nil {
		runner.Filter("^" + regexp.QuoteMeta(only.Package+"."+only.Name) + "$").EnableTracing(true)
	}
	// Each test has a time limit of its own, which names it.
	isolate.Step("")
	stream, err := runner.RunTests(ctx, nil)
	if err != nil {
		return nil, err
	}
	var results []*tester.Result
	for result := range stream {
		results = append(results, result)
	}
	return results, nil
}

func readResult(ctx context.Context, modules map[string]*ast.Module, result *tester.Result) Test {
	test := Test{Name: strings.TrimPrefix(result.Package, "data.") + "." + result.Name, Outcome: TestFailed}
	at := result.Location
	failure, located := errors.AsType[*topdown.Error](result.Error)
	switch {
	case result.Skip:
		test.Outcome = TestSkipped
	case result.Pass():
		test.Outcome = TestPassed
	case topdown.IsCancel(result.Error) || errors.Is(result.Error, context.DeadlineExceeded):
		test.Message = fmt.Sprintf("it was stopped after %v; %s", isolate.StepLimit, runawayAdvice)
	case located && failure.Location != nil:
		at, test.Message = failure.Location, clip(failure.Message)
	case result.Error != nil:
		test.Message = clip(result.Error.Error())
	default:
		test.Message = "it is false or undefined"
		if expr := lastFailure(ctx, modules, result); expr != nil {
			at, test.Message = expr, "this does not hold: "+clip(string(expr.Text))
		}
	}
	if test.Outcome == TestFailed {
		const limit = 4096
		test.Output = strings.ToValidUTF8(string(result.Output[:min(len(result.Output), limit)]), "")
	}
	test.File, test.Line = at.File, at.Row
	return test
}

// lastFailure returns the furthest expression of a test's own body that failed.
// Tracing is slow, so the test is run again for it.
func lastFailure(ctx context.Context, modules map[string]*ast.Module, result *tester.Result) *ast.Location {
	traced, err := runTests(ctx, modules, result)
	if err != nil || len(traced) != 1 {
		return nil
	}
	var body ast.Body
	for _, rule := range modules[result.Location.File].Rules {
		if rule.Location.Row == result.Location.Row {
			body = rule.Body
		}
	}
	var furthest *ast.Location
	for _, event := range traced[0].Trace {
		if event.Op != topdown.FailOp || event.Location == nil || event.Location.File != result.Location.File {
			continue
		}
		for _, expr := range body {
			at := expr.Location
			inside := at.Offset <= event.Location.Offset && event.Location.Offset < at.Offset+len(at.Text)
			if inside && (furthest == nil || at.Offset > furthest.Offset) {
				furthest = at
			}
		}
	}
	return furthest
}
