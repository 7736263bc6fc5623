package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/muster-hpc/muster/internal/isolate"
	"github.com/muster-hpc/muster/schema/plan"
)

const taskName = "policy"

// A request asks the child to run the team's policies.
type request struct {
	Sources map[string]string
	Input   Input
	// Test asks for their tests to be run instead.
	Test bool
}

// Task returns the work that Check and RunTests do in a child, for isolate.Serve.
func Task() isolate.Task {
	return isolate.Task{Name: taskName, Run: func(input []byte) (any, error) {
		var req request
		if err := json.Unmarshal(input, &req); err != nil {
			return nil, err
		}
		if req.Test {
			return testTeam(context.Background(), req.Sources)
		}
		return judgeTeam(context.Background(), req)
	}}
}

// A step is what the child is working on, so that the parent can say where it
// was when it had to be stopped.
type step struct {
	File  string
	Line  int
	Doing string
}

func (s step) begin() {
	label, _ := json.Marshal(s) // Strings and numbers always encode.
	isolate.Step(string(label))
}

// runTeam runs judgeTeam in a child, and turns its being stopped into a finding.
func runTeam(ctx context.Context, sources map[string]string, in Input) (Result, error) {
	var result Result
	err := isolate.Run(ctx, taskName, request{Sources: sources, Input: in}, &result)
	stopped, ok := errors.AsType[*isolate.Stopped](err)
	if !ok {
		return result, err
	}
	return Result{Findings: []plan.Finding{runaway(stopped, sources)}}, nil
}

const runawayAdvice = "look for a huge range, or for loops within loops"

// runaway reports a child that was stopped, at the place where it was.
func runaway(stopped *isolate.Stopped, sources map[string]string) plan.Finding {
	var at step
	if json.Unmarshal([]byte(stopped.Step), &at) != nil {
		at = step{File: slices.Min(slices.Collect(maps.Keys(sources))), Doing: "work on the team's policies"}
	}
	return fault(faultLimit, at.File, at.Line, "%s was stopped because %v; %s", at.Doing, stopped.Cause, runawayAdvice)
}

// judgeTeam runs whichever of the team's rules are sound, so that one run
// reports as much as it can.
func judgeTeam(ctx context.Context, req request) (Result, error) {
	docs, err := newDocuments(req.Input)
	if err != nil {
		return Result{}, err
	}
	compiler, faults := compileTeam(req.Sources)
	rules := findRules(compiler)
	for i := range rules {
		rules[i].title = titleOf(req.Sources[rules[i].bodies[0].Location.File])
	}
	result := summarize(rules, docs)
	result.Findings = faults
	for _, name := range docs.Clusters {
		input := docs.input(name)
		for _, r := range rules {
			at := r.bodies[0].Location
			step{at.File, at.Row, fmt.Sprintf("judging cluster %s by %s", name, r.name)}.begin()
			result.Clusters[name] = append(result.Clusters[name], r.judge(ctx, compiler, input)...)
		}
	}
	return result, nil
}

// titleOf returns the title in a file's METADATA. That is only for show, so
// METADATA that cannot be read is no fault.
func titleOf(text string) string {
	options := parserOptions()
	options.ProcessAnnotation = true
	module, err := ast.ParseModuleWithOpts("", text, options)
	if err != nil || module == nil || len(module.Annotations) == 0 {
		return ""
	}
	return oneLine(clip(module.Annotations[0].Title))
}

// judge runs a team's rule on one cluster. A failure denies that cluster alone,
// since the rule gave its verdict on the others.
func (r rule) judge(ctx context.Context, c *ast.Compiler, input ast.Value) []plan.Finding {
	verdicts := r.verdicts()
	sets, err := evaluate(ctx, c, verdicts, input, nil)
	// Tracing is slow, so it is left until there is something to trace.
	from := origins{rule: r, places: map[origin]*ast.Location{}}
	if err == nil && slices.ContainsFunc(sets, func(set []*ast.Term) bool { return len(set) > 0 }) {
		sets, err = evaluate(ctx, c, verdicts, input, from)
	}
	if err != nil {
		at, cause := r.bodies[0].Location, err.Error()
		if failure, ok := errors.AsType[*topdown.Error](err); ok && failure.Location != nil {
			at, cause = failure.Location, failure.Message
		}
		return []plan.Finding{fault(faultEval, at.File, at.Row,
			"%s failed on this cluster, which counts as a denial: %s; mend the rule so that it handles this input", r.name, clip(cause))}
	}

	var findings []plan.Finding
	for i, set := range sets {
		for _, member := range set {
			at := from.place(verdicts[i].severity, member)
			finding, err := verdicts[i].finding(member)
			if err != nil {
				finding = fault(faultEval, at.File, at.Row,
					`%s holds %s, which %s; give a string, or an object such as {"message": "...", "path": "pools.train.size"}`,
					verdicts[i].severity, clip(member.String()), err)
			} else if finding.Path == "" {
				finding.File, finding.Line = at.File, at.Row
			}
			findings = append(findings, finding)
		}
	}
	return findings
}

// origins is a tracer that notes which definition of deny or warn yields each
// member, since a package may have many, in many files.
type origins struct {
	rule   rule
	places map[origin]*ast.Location
}

type origin struct{ set, member string }

func (origins) Enabled() bool               { return true }
func (origins) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (o origins) TraceEvent(event topdown.Event) {
	body, ok := event.Node.(*ast.Rule)
	if ok && event.Op == topdown.ExitOp && slices.Contains(o.rule.bodies, body) {
		o.places[origin{ruleName(body), event.Plug(body.Head.Key).String()}] = body.Location
	}
}

func (o origins) place(severity plan.Severity, member *ast.Term) *ast.Location {
	if at, ok := o.places[origin{string(severity), member.String()}]; ok {
		return at
	}
	return o.rule.bodies[0].Location
}
