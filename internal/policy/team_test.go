package policy

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/policies"
	"github.com/muster-hpc/muster/schema/plan"
)

const limits = `# Größe: 八 at most.
package muster.limits

deny contains "too large" if {
	some pool in input.cluster.pools
	pool.size > 8
}
`

func wantLines(t *testing.T, got []plan.Finding, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, show(got)); diff != "" {
		t.Errorf("findings (-want +got):\n%s", diff)
	}
}

func TestTeamRuleJudgesEachCluster(t *testing.T) {
	in := judging(cluster("big", 9), cluster("small", 8))
	result := check(t, repo{"policies/limits.rego": limits}, in)
	wantLines(t, result.Findings)
	wantLines(t, result.Clusters["big"], "policies/limits.rego:4 deny muster.limits: too large")
	wantLines(t, result.Clusters["small"])
	if want := check(t, nil, in).Rules + 1; result.Rules != want {
		t.Errorf("counted %d rules, want %d", result.Rules, want)
	}
}

func TestFindingPointsAtItsPathOrItsOwnDefinition(t *testing.T) {
	result := check(t, repo{
		"policies/a.rego": `package muster.team
deny contains "never" if input.cluster.name == "other"
deny contains {"message": "located", "path": "cluster.pools.train.size"}
warn contains {"message": "rename it", "subject": input.cluster.name}`,
		"policies/deep/b.rego": `package muster.team

deny contains message if {
	some name, _ in input.cluster.machineTypes
	message := $"uses {name}"
}`,
	}, judging(cluster("lab", 2)))
	wantLines(t, result.Findings)
	wantLines(t, result.Clusters["lab"],
		"pools.train.size deny muster.team: located",
		"policies/deep/b.rego:3 deny muster.team: uses a3-highgpu-8g",
		"policies/deep/b.rego:3 deny muster.team: uses n2-standard-4",
		"policies/a.rego:4 warn muster.team: lab: rename it")
}

func TestMessageStaysOneLineOfText(t *testing.T) {
	result := check(t, repo{"policies/x.rego": `package muster.x
warn contains "a\nb\u001b[2J 100%d é"`}, judging(cluster("lab", 2)))
	wantLines(t, result.Clusters["lab"], "policies/x.rego:2 warn muster.x: a b [2J 100%d é")
}

func TestTeamRulesSeeTheWholeInput(t *testing.T) {
	in := judging(cluster("a", 2), cluster("b", 3))
	in.Clusters, in.Observed = []string{"a"}, true
	in.Changes = map[string][]plan.Change{"a": {{Name: "a-net"}}, "b": {{Name: "b-net"}}}
	in.Quotas = []plan.Quota{{QuotaKey: plan.QuotaKey{ID: "Q"}, Limit: 1 << 60}}
	result := check(t, repo{"policies/see.rego": `package muster.see
warn contains json.marshal([
	input.version, input.observed, input.fleet.name,
	sum([c.pools.train.size | some c in input.fleet.clusters]),
	[[c.name, c.pool, c.fields, c.uses] | some c in input.changes],
	input.quotas[0].id, input.quotas[0].limit, input.cluster.pools.train.labels,
])`}, in)
	wantLines(t, result.Clusters["a"],
		`policies/see.rego:2 warn muster.see: [1,true,"research",5,[["a-net","",[],[]]],"Q",1152921504606846976,{}]`)
	if len(result.Clusters) != 1 {
		t.Errorf("judged %d clusters, want only the one that was named", len(result.Clusters))
	}
}

func TestRulesThatNeedTheCloudAreListedUntilItIsObserved(t *testing.T) {
	files := repo{
		"policies/limits.rego": limits,
		"policies/lib.rego":    "package lib\ndeletions := [c | some c in input.changes; c.action == `delete`]",
		"policies/keep.rego":   "package muster.keep\ndeny contains c.name if some c in data.lib.deletions",
		"policies/whole.rego":  "package muster.whole\ndeny contains `x` if count(object.get(input, `changes`, [])) > 0",
	}
	in := judging(cluster("lab", 2))
	want := append([]string{"fixed-machine-type", "muster.keep", "muster.whole", "slurm-version"}, cloudRules...)
	slices.Sort(want)
	if diff := cmp.Diff(want, check(t, files, in).Unchecked); diff != "" {
		t.Errorf("unchecked (-want +got):\n%s", diff)
	}
	in.Observed = true
	if got := check(t, files, in).Unchecked; len(got) > 0 {
		t.Errorf("unchecked with the cloud: %v", got)
	}
}

func TestPoliciesWorkAsPeopleWriteAndSaveThem(t *testing.T) {
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(limits)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	const file = "policies/limits.rego"
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(limits) }
	for name, files := range map[string]repo{
		"CRLF":             {file: edit("\n", "\r\n")},
		"CR":               {file: edit("\n", "\r")},
		"BOM":              {file: "\ufeff" + limits},
		"UTF-16":           {file: wide},
		"Latin-1 comment":  {file: edit("Größe: 八", "Gr\xf6\xdfe")},
		"no final newline": {file: strings.TrimSpace(limits)},
		"package main":     {file: edit("muster.limits", "main")},
		"package muster":   {file: edit("muster.limits", "muster")},
		"package cluster":  {file: edit("muster.limits", "cluster.limits")},
		"bracketed name":   {file: edit("muster.limits", `muster["pool-size"]`)},
		"built-in's name":  {file: edit("muster.limits", "muster.no_windows")},
		"rego.v1":          {file: edit("limits\n\n", "limits\nimport rego.v1\n")},
		"imported input":   {file: edit("limits\n\n", "limits\nimport input.cluster\n", "input.cluster.", "cluster.")},
		"print":            {file: edit("pool.size > 8", "pool.size > 8; print(pool)")},
		"a label":          {file: edit("pool.size > 8", "not pool.labels.team")},
		"metadata": {file: `# METADATA
# title: too large
package muster.limits
deny contains rego.metadata.chain()[1].annotations.title`},
		"library": {
			file:                 edit("limits\n\n", "limits\nimport data.lib.sizes\n", "pool.size > 8", "sizes.large(pool)"),
			"policies/lib.rego":  "package lib.sizes\nlarge(pool) if pool.size > most.gpu\nspare(x) := x\nothers contains 1",
			"policies/most.rego": "package lib.sizes\nmost := {`gpu`: 8}",
		},
		"idle import": {file: edit("limits\n\n", "limits\nimport data.lib\n"), "policies/lib.rego": "package lib\nx := 1"},
		"own keys":    {file: edit("pool.size > 8", `over({"sizes": pool.size})`) + "over(x) if x.sizes > 8"},
		"map as argument": {file: edit("pool.size > 8", "over(input.cluster.pools); not owned(pool.labels)") +
			"over(pools) if pools.train.size > 8\nowned(labels) if labels.user"},
		"mixed arguments": {file: edit("pool.size > 8", "over(pool); not over(input.cluster.head)") + "over(m) if m.size > 8"},
		"tests": {
			file:                        limits + `test_inline if count(deny) == 0 with input as {}`,
			"policies/limits_test.rego": "package muster.limits_test\ntest_x if data.muster.limits.deny with input as {}",
		},
		"other files": {
			file: limits, file + "~": "x", file + ".orig": "x", "policies/.limits.rego.swp": "\x00", "policies/._limits.rego": "\x00",
			"policies/README.md": limits, "policies/.gitkeep": "", "policies/.regal/config.yaml": "rules: {}",
			"policy/other.rego": "package main", "docs/x.rego": limits,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := check(t, files, judging(cluster("big", 9)))
			wantLines(t, result.Findings)
			got := result.Clusters["big"]
			if len(got) != 1 || got[0].Message != "too large" || got[0].File != file || got[0].Line != 4 {
				t.Errorf("got %q, want one denial at line 4", show(got))
			}
		})
	}
}

func TestFailureWhileRunningDeniesThatClusterAlone(t *testing.T) {
	for name, c := range map[string]struct{ rule, want string }{
		"builtin error": {"deny contains `x` if {\n big\n to_number(input.cluster.name) > 1\n}", ":5 deny policy-evaluation: muster.x failed on this cluster"},
		"under not":     {"deny contains `x` if {\n big\n not 1 / (input.version - 1)\n}", "divide by zero"},
		"in a warning":  {"warn contains `x` if {\n big\n regex.match(`(`, `a`)\n}", ":5 deny policy-evaluation"},
		"conflict":      {"v := 1\nv := 2 if big\ndeny contains `x` if v == 3", "conflicting values"},
		"number":        {"deny contains 7 if big", ":3 deny policy-evaluation: deny holds 7, which is neither"},
		"empty":         {"deny contains `` if big", "has no message"},
		"misspelt key":  {"warn contains {`mesage`: `x`} if big", `deny policy-evaluation: warn holds {"mesage": "x"}, which has the unknown key "mesage"; did you mean "message"?`},
		"path as list":  {"deny contains {`message`: `x`, `path`: [`pools`]} if big", `has a "path" that is not a string`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := repo{"policies/x.rego": "package muster.x\nbig if input.cluster.pools.train.size > 8\n" + c.rule}
			result := check(t, files, judging(cluster("big", 9), cluster("small", 1)))
			wantLines(t, result.Findings)
			wantLines(t, result.Clusters["small"])
			if got := show(result.Clusters["big"]); len(got) != 1 || !strings.Contains(got[0], c.want) {
				t.Errorf("got %q, want one finding with %q", got, c.want)
			}
		})
	}
}

func TestRunawayRegoIsAFindingAtItsRule(t *testing.T) {
	for name, body := range map[string]string{
		"time":   "r := numbers.range(1, 3000); some a in r; some b in r; some c in r; a + b + c < 0",
		"memory": "count(numbers.range(1, 1000000000)) < 0",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster("lab", 2)
			c.GCP.Zone = "nowhere1-a"
			result := check(t, repo{
				"policies/limits.rego": limits,
				"policies/slow.rego":   "package muster.slow\n\ndeny contains `x` if { " + body + " }",
			}, judging(c))
			const want = "policies/slow.rego:3 deny policy-limit: judging cluster lab by muster.slow was stopped"
			if got := show(result.Findings); len(got) != 1 || !strings.HasPrefix(got[0], want) {
				t.Errorf("got %q, want %q", got, want)
			}
			if got := result.Clusters["lab"]; len(got) != 1 || got[0].Rule != "known-zone" {
				t.Errorf("the built-in rules found %q, want the unknown zone", show(got))
			}
		})
	}
}

func TestCopiesOfTheBuiltinsStartNoChild(t *testing.T) {
	names, err := fs.Glob(policies.Files(), "*/*")
	if err != nil {
		t.Fatal(err)
	}
	files := repo{"policies/policies.go": "package policies"}
	for _, name := range names {
		text, err := fs.ReadFile(policies.Files(), name)
		if err != nil {
			t.Fatal(err)
		}
		files["policies/"+name] = strings.ReplaceAll(string(text), "\n", "\r\n")
	}
	if sources, faults := teamSources(files.bytes()); len(sources)+len(faults) > 0 {
		t.Errorf("%d files are taken as the team's, with faults %q", len(sources), show(faults))
	}

	const edited = "policies/no_windows/no_windows.rego"
	files[edited] = strings.Replace(files[edited], "machine.facts.noWindows", "false", 1)
	got := check(t, files, judging(cluster("lab", 2))).Findings
	if !slices.ContainsFunc(got, func(f plan.Finding) bool { return f.Rule == faultReserved && f.File == edited }) {
		t.Errorf("an edited copy got %q", show(got))
	}
}

func TestCheckFailsRatherThanJudgeNothing(t *testing.T) {
	in := judging(cluster("lab", 2))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Check(ctx, nil, in); !errors.Is(err, context.Canceled) {
		t.Errorf("with a cancelled context: %v", err)
	}
	in.Clusters = []string{"other"}
	if _, err := Check(t.Context(), nil, in); err == nil {
		t.Error("a cluster that the fleet lacks was passed")
	}
}
