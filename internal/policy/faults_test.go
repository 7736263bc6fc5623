package policy

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema/plan"
)

func TestFaultyPolicyFileIsRefused(t *testing.T) {
	const head = "package muster.x\n"
	const sound = "deny contains `no` if input.version == 0\n"
	for name, c := range map[string]struct{ file, text, at, says string }{
		"syntax":           {"x.rego", head + "deny contains `x` if {\n1 +* 2\n}", "3 deny policy-syntax", "in `1 +* 2`"},
		"old syntax":       {"x.rego", head + "\ndeny[msg] {\n msg := `x`\n}", "3 deny policy-syntax", "opa fmt --write --v0-v1"},
		"empty":            {"x.rego", "", "1 deny policy-syntax", "no package line"},
		"no package":       {"x.rego", sound, "1 deny policy-syntax", "no package line"},
		"conflict markers": {"x.rego", head + "<<<<<<< HEAD\n" + sound, "2 deny policy-syntax", "not valid Rego"},
		"not UTF-8":        {"x.rego", head + "deny contains `gr\xf6\xdfe`", "2 deny policy-file", "save the file as UTF-8"},
		"broken test":      {"x_test.rego", head + "test_x if {", "2 deny policy-syntax", "not valid Rego"},

		"misspelt deny":       {"x.rego", head + "denny contains `x`", "2 deny policy-unused", "did you mean `deny contains"},
		"beside a sound one":  {"x.rego", head + sound + "wran contains `x`", "3 deny policy-unused", "did you mean `warn contains"},
		"another tool's name": {"x.rego", head + "violation contains `x`", "2 deny policy-unused", "only deny and warn"},
		"allow":               {"x.rego", head + sound + "default allow := false", "3 deny policy-unused", "only deny and warn"},
		"unused set":          {"x.rego", head + sound + "reject contains `x`", "3 deny policy-unused", "reject would never run"},
		"nested deny":         {"x.rego", head + sound + "sizes.deny contains `x`", "3 deny policy-unused", "sizes.deny would never run"},
		"unused helper":       {"x.rego", head + sound + "most := 8", "3 warn policy-unused", "most is not used"},
		"unused package":      {"x.rego", "\npackage lib\nmost := 8", "2 deny policy-unused", "no rule uses it"},
		"no rules":            {"x.rego", head + "# " + sound, "1 deny policy-unused", "would never run"},
		"misspelt package":    {"x.rego", "package mustr.x\n" + sound, "1 deny policy-unused", "did you mean muster.x?"},
		"deny in a test":      {"load_test.rego", head + sound, "2 deny policy-unused", "rename the file"},

		"boolean deny":  {"x.rego", head + "deny if input.version == 1", "2 deny policy-compile", "must be a set"},
		"object deny":   {"x.rego", head + "deny[msg] if msg := `x`", "2 deny policy-compile", "must be a set"},
		"list deny":     {"x.rego", head + "deny := [`x`]", "2 deny policy-compile", "must be a set"},
		"function warn": {"x.rego", head + "warn(x) := x", "2 deny policy-compile", "must be a set"},
		"deeper deny":   {"x.rego", head + "deny.size contains `x`", "2 deny policy-compile", "must be a set"},

		"input field":        {"x.rego", head + "deny contains `x` if {\ninput.clustr.name == `a`\n}", "3 deny policy-compile", `input has no field "clustr"; did you mean "cluster"?`},
		"pool's field":       {"x.rego", head + "deny contains `x` if {\nsome pool in input.cluster.pools\npool.machine_type == `a`\n}", "4 deny policy-compile", `pool has no field "machine_type"; did you mean "machineType"?`},
		"under every":        {"x.rego", head + "deny contains `x` if {\nevery c in input.changes {\nc.acton == `a`\n}\n}", "4 deny policy-compile", `did you mean "action"?`},
		"under not":          {"x.rego", head + "deny contains `x` if not input.release.a", "2 deny policy-compile", "its fields are before, changes, cluster,"},
		"in the message":     {"x.rego", head + "deny contains input.cluster.nmae if true", "2 deny policy-compile", `did you mean "name"?`},
		"in a bare head":     {"x.rego", head + "deny contains {`message`: input.cluster.nmae}", "2 deny policy-compile", `did you mean "name"?`},
		"argument":           {"x.rego", head + "deny contains `x` if big(input.cluster.pools[_])\nbig(pool) if {\npool.sizee > 8\n}", "4 deny policy-compile", `did you mean "size"?`},
		"passed on":          {"x.rego", head + "deny contains `x` if f(input.cluster)\nf(c) if { some p in c.pools; g(p.bootDisk) }\ng(disk) if disk.size > 8", "4 deny policy-compile", `disk has no field "size"`},
		"after else":         {"x.rego", head + "deny contains f(input.cluster)\nf(c) := `a` if {\nc.name == `a`\n} else := c.nmae", "5 deny policy-compile", `did you mean "name"?`},
		"in a comprehension": {"x.rego", head + "deny contains `x` if sum([p.sise | some p in input.cluster.pools]) > 8", "2 deny policy-compile", `did you mean "size"?`},
		"through a rule":     {"x.rego", head + "pools contains p if some p in input.cluster.pools\ndeny contains `x` if { some p in pools; f(p) }\nf(p) if p.sise > 8", "4 deny policy-compile", `did you mean "size"?`},
		"list as map":        {"x.rego", head + "deny contains `x` if input.changes.action == `delete`", "2 deny policy-compile", "could never match"},
		"string's field":     {"x.rego", head + "deny contains `x` if input.cluster.name.first == `a`", "2 deny policy-compile", "input.cluster.name is of type string"},
		"wrong type":         {"x.rego", head + "deny contains `x` if input.cluster.pools[_].size == `8`", "2 deny policy-compile", "number and string"},
		"wrong argument":     {"x.rego", head + "deny contains `x` if startswith(input.cluster.pools, `a`)", "2 deny policy-compile", "it takes (string, string), and is given (object, string)"},
		"misspelt input":     {"x.rego", head + "deny contains `x` if inptu.version == 1", "2 deny policy-compile", `did you mean "input"?`},
		"missing data":       {"x.rego", head + "deny contains `x` if {\ninput.version > data.limits.most\n}", "3 deny policy-compile", "no policy file defines data.limits.most"},
		"missing import":     {"x.rego", head + "import data.limits\ndeny contains `x` if {\ninput.version > limits.most\n}", "4 deny policy-compile", "no policy file defines data.limits.most"},
		"function":           {"x.rego", head + "deny contains `x` if startwith(`a`, `b`)", "2 deny policy-compile", `did you mean "startswith"?`},
		"recursion":          {"x.rego", head + "deny contains `x` if count(deny) > 0", "2 deny policy-compile", "recursive"},
		"network":            {"x.rego", head + "deny contains `x` if http.send({})", "2 deny policy-compile", "http.send is not available"},
		"name lookup":        {"x.rego", head + "deny contains `x` if net.lookup_ip_addr(``)", "2 deny policy-compile", "is not available"},
		"clock":              {"x.rego", head + "deny contains `x` if time.now_ns() > 0", "2 deny policy-compile", "is not available"},
		"environment":        {"x.rego", head + "deny contains `x` if opa.runtime().env", "2 deny policy-compile", "is not available"},

		"built-in rule":   {"x.rego", "package muster.builtin.no_windows\n" + sound, "1 deny policy-reserved", "belongs to muster"},
		"built-in helper": {"x.rego", "package muster.builtin.lib\nterminated := true", "1 deny policy-reserved", "belongs to muster"},
		"by a rule head":  {"x.rego", "package muster\nbuiltin.lib.terminated := true", "2 deny policy-reserved", "belongs to muster"},
		"reading one":     {"x.rego", head + "deny contains `x` if data.muster.builtin.lib.terminated", "2 deny policy-reserved", "read input instead"},

		"upper case":   {"x.REGO", limits, "1 deny policy-file", "rename it to x.rego"},
		"text suffix":  {"x.rego.txt", limits, "1 deny policy-file", "rename it to x.rego"},
		"lone backup":  {"x.rego.bak", limits, "1 deny policy-file", "rename it to x.rego"},
		"other suffix": {"x.rgo", limits, "1 deny policy-file", "rename it to x.rego"},
		"no suffix":    {"x", limits, "1 deny policy-file", "rename it to x.rego"},
		"data":         {"data.json", "{}", "1 deny policy-file", "data files are not loaded"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := "policies/" + c.file
			got := show(check(t, repo{file: c.text}, judging(cluster("lab", 2))).Findings)
			t.Log(got)
			if len(got) != 1 || !strings.HasPrefix(got[0], file+":"+c.at) || !strings.Contains(got[0], c.says) {
				t.Errorf("got %q, want one finding at %s with %q", got, c.at, c.says)
			}
		})
	}
}

func TestPolicyInAMisnamedDirectoryIsRefused(t *testing.T) {
	for _, file := range []string{"policy/x.rego", "Policies/x.rego"} {
		wantLines(t, check(t, repo{file: limits}, Input{}).Findings,
			file+":1 deny policy-file: this file would never run, since policies are read from policies/ only; move it to policies/x.rego")
	}
}

func TestOneRunReportsEveryFileAndBlamesNoBystander(t *testing.T) {
	result := check(t, repo{
		"policies/a.rego":      "package lib.a\nf(x) if {",
		"policies/user.rego":   "package muster.user\ndeny contains `x` if not data.lib.a.f(data.lib.sound.most)",
		"policies/sound.rego":  "package lib.sound\nmost := 1",
		"policies/b.rego":      "package muster.b\ndeny contains x",
		"policies/c.rego":      "package muster.c\ndeny contains `x` if input.clustr\nwarn contains `x` if input.chnges",
		"policies/d.rego":      "package muster.d\ndenny contains `x`",
		"policies/limits.rego": limits,
	}, judging(cluster("big", 9)))
	var places []string
	for _, line := range show(result.Findings) {
		places = append(places, strings.TrimPrefix(strings.Fields(line)[0], "policies/"))
	}
	if got, want := strings.Join(places, " "), "a.rego:2 b.rego:2 c.rego:2 c.rego:3 d.rego:2"; got != want {
		t.Errorf("got %q, want findings at %s", show(result.Findings), want)
	}
	wantLines(t, result.Clusters["big"], "policies/limits.rego:4 deny muster.limits: too large")
}

// A slip of one letter in any name must not turn a denial into a pass.
func TestNoTypoLetsAClusterThrough(t *testing.T) {
	files := repo{
		"policies/lib.rego": "package lib\nmost := 8\nlarge(pool) if pool.size > most\n",
		"policies/x.rego": `package muster.x
import data.lib
deny contains {"message": name} if {
	some name, pool in input.cluster.pools
	lib.large(pool)
	startswith(pool.capacity.model, "")
}`,
	}
	in := judging(cluster("big", 9))
	random := rand.New(rand.NewPCG(1, 2))
	for file, text := range files {
		for i := range len(text) {
			if text[i] < 'a' || text[i] > 'z' {
				continue
			}
			edited := repo{"policies/lib.rego": files["policies/lib.rego"], "policies/x.rego": files["policies/x.rego"]}
			edited[file] = text[:i] + []string{"", "q", text[i:i+1] + text[i:i+1]}[random.IntN(3)] + text[i+1:]
			result, err := judgeTeam(t.Context(), request{Sources: edited, Input: in})
			if err != nil || !plan.Denied(result.Findings) && !plan.Denied(result.Clusters["big"]) {
				t.Errorf("passed, with error %v:\n%s", err, edited[file])
			}
		}
	}
}
