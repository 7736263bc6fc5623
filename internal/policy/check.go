// Package policy judges clusters and their plans with Rego.
//
// The built-in rules run in this process. A team's own rules are compiled
// apart from them, so that they cannot alter one, and in a child process, so
// that they cannot run away. Policy fails closed: a rule that could never run,
// or that fails while running, is a denial.
package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// An Input is what the rules judge.
type Input struct {
	Fleet schema.Fleet
	// Clusters names the clusters of Fleet to judge. With none, only the policy
	// files themselves are checked.
	Clusters []string
	// Observed is set when the cloud was read, so that Changes and Quotas are
	// the plan's. Changes is by cluster.
	Observed bool
	Changes  map[string][]plan.Change
	Quotas   []plan.Quota
	// Reservations, Facts and Schedulers are the plan's too. Schedulers holds the
	// name and version that each cluster's head reports.
	Reservations []plan.Reservation
	Facts        plan.Facts
	Schedulers   map[string]string
	// Offline is set when Changes come from comparing two commits, and there are
	// no quotas. It overrides Observed.
	Offline bool
	// Before holds the descriptions that the changes start from, by cluster. A
	// judged cluster that has none is new. One that Fleet lacks, being removed or
	// mistaken, is taken to cost what it did. There is nothing to compare with
	// when the map is nil, or is empty and there is no plan, as under validate.
	Before map[string]*schema.Cluster
	// Now decides which waivers and reservations have expired. Zero stands for the present.
	Now time.Time
}

// A Result is what the rules found.
type Result struct {
	// Findings are faults of the policy files themselves, with their file and
	// line, and warnings about waivers. A denial among them stops every cluster.
	Findings []plan.Finding
	// Clusters has an entry for each cluster that was judged. A finding has
	// either a Path, for the caller to locate, or a policy's File and Line.
	Clusters map[string][]plan.Finding
	// Rules counts the rules that were loaded. A package is one rule.
	Rules int
	// Unchecked names the rules that need the cloud, when it was not observed.
	Unchecked []string
	// Loaded describes the rules, the built-in ones first.
	Loaded []Rule
}

// A Rule is one package that defines deny or warn.
type Rule struct {
	Name       string          `json:"name"`
	Title      string          `json:"title"`
	Severities []plan.Severity `json:"severities"`
	BuiltIn    bool            `json:"builtIn"`
	// HardLimit is set when the cloud would refuse what the rule denies.
	HardLimit bool `json:"hardLimit"`
	// Waivable is set for a rule that can deny and is no hard limit.
	Waivable bool `json:"waivable"`
	// File and Line are those of a team's rule.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// The names under which faults of the team's policies are reported.
const (
	faultFile     = "policy-file"
	faultSyntax   = "policy-syntax"
	faultReserved = "policy-reserved"
	faultCompile  = "policy-compile"
	faultUnused   = "policy-unused"
	faultEval     = "policy-evaluation"
	faultLimit    = "policy-limit"
)

// Check runs the built-in rules and the team's, which it takes from policies/
// in files, a snapshot of the repo by slash-separated path. Whatever is wrong
// with a team's policy is a finding; an error means that nothing was judged.
// A program that calls Check must serve Task.
func Check(ctx context.Context, files map[string][]byte, in Input) (Result, error) {
	result, err := runAll(ctx, files, in)
	if err != nil {
		return Result{}, err
	}
	result.waive(in)
	if err := result.letWindDown(ctx, files, in); err != nil {
		return Result{}, err
	}
	result.Findings = sorted(result.Findings)
	for name, findings := range result.Clusters {
		result.Clusters[name] = sorted(findings)
	}
	slices.Sort(result.Unchecked)
	return result, nil
}

// runAll returns the verdicts of the built-in rules and the team's, as they give them.
func runAll(ctx context.Context, files map[string][]byte, in Input) (Result, error) {
	rules, err := builtins()
	if err != nil {
		return Result{}, fmt.Errorf("load the built-in policies: %w", err)
	}
	docs, err := newDocuments(in)
	if err != nil {
		return Result{}, fmt.Errorf("check policies: %w", err)
	}
	result, err := rules.judge(ctx, docs)
	if err != nil {
		return Result{}, fmt.Errorf("run the built-in policies: %w", err)
	}

	sources, faults := teamSources(files)
	result.Findings = faults
	if len(sources) > 0 {
		team, err := runTeam(ctx, sources, in)
		if err != nil {
			return Result{}, fmt.Errorf("run the team's policies: %w", err)
		}
		result.add(team)
	}
	return result, nil
}

func newResult() Result {
	return Result{Clusters: map[string][]plan.Finding{}, Unchecked: []string{}}
}

func (r *Result) add(other Result) {
	r.Findings = append(r.Findings, other.Findings...)
	for name, findings := range other.Clusters {
		r.Clusters[name] = append(r.Clusters[name], findings...)
	}
	r.Rules += other.Rules
	r.Loaded = append(r.Loaded, other.Loaded...)
	r.Unchecked = append(r.Unchecked, other.Unchecked...)
}

// sorted puts denials first and drops repeats. It never returns nil.
func sorted(findings []plan.Finding) []plan.Finding {
	slices.SortFunc(findings, func(a, b plan.Finding) int {
		return cmp.Or(
			cmp.Compare(a.Severity, b.Severity),
			cmp.Compare(a.File, b.File),
			cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Rule, b.Rule),
			cmp.Compare(a.Message, b.Message),
		)
	})
	return append([]plan.Finding{}, slices.Compact(findings)...)
}

// fault returns a denial at a line of a policy file.
func fault(rule, file string, line int, format string, args ...any) plan.Finding {
	return plan.Finding{
		Rule:     rule,
		Severity: plan.Deny,
		Message:  oneLine(fmt.Sprintf(format, args...)),
		File:     file,
		Line:     max(line, 1),
	}
}
