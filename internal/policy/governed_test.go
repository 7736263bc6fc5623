package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	sharedFile = "clusters/fleet.cue"
	ownFile    = "clusters/limits.cue"
)

var today = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// pool is the file of a cluster whose pool is on line 4.
func pool(machineType string, size int) string {
	return clusterFile(`gcp: zone: "us-central1-a"`, fmt.Sprintf("pools: train: {machineType: %q, size: %d}", machineType, size))
}

// governing makes a shared file of fleet fields. The first of them is on line 3.
func governing(fields ...string) string {
	return "package clusters\n\nfleet: " + strings.Join(fields, "\nfleet: ") + "\n"
}

// with returns a repo with files laid over it. An empty one is removed.
func (r repo) with(edits repo) repo {
	edited := maps.Clone(r)
	maps.Copy(edited, edits)
	maps.DeleteFunc(edited, func(_, text string) bool { return text == "" })
	return edited
}

func side(t *testing.T, files repo) Side {
	t.Helper()
	config, err := load.Files(t.Context(), files.bytes())
	if err != nil {
		t.Fatal(err)
	}
	return Side{files.bytes(), config}
}

// preview judges head as a pull request into base is judged.
func preview(t *testing.T, base, head Side) Result {
	t.Helper()
	in := judging(head.Config.Fleet.Clusters...)
	in.Fleet, in.Now, in.Offline = Governed(base.Config.Fleet, head.Config.Fleet), today, true
	in.Before = map[string]*schema.Cluster{}
	for _, c := range base.Config.Fleet.Clusters {
		in.Before[c.Name] = &c
	}
	result, err := Check(t.Context(), base.Files, in)
	if err != nil {
		t.Fatal(err)
	}
	result.Findings = append(result.Findings, Changes(base, head)...)
	return result
}

// denials lists "cluster rule" for each denial.
func denials(r Result) []string {
	var list []string
	add := func(cluster string, findings []plan.Finding) {
		for _, f := range findings {
			if f.Severity == plan.Deny {
				list = append(list, strings.TrimSpace(cluster+" "+f.Rule))
			}
		}
	}
	add("", r.Findings)
	for name, findings := range r.Clusters {
		add(name, findings)
	}
	slices.Sort(list)
	return slices.Compact(list)
}

const gpuCap = `package muster.gpus

deny contains "too many GPUs" if {
	input.fleet.name == "research"
	input.cluster.fleet == "research"
	some pool in input.cluster.pools
	pool.size * input.cluster.machineTypes[pool.machineType].gpus > 16
}
`

func TestAPullRequestCannotSwitchARuleOff(t *testing.T) {
	const lab, rule = "clusters/lab/cluster.cue", "policies/gpus.rego"
	const limits = `limits: {monthlyBudget: 150_000, clusterMonthlyBudget: 150_000, machineTypes: ["A3 High"]}`
	files := repo{sharedFile: fleetFile, ownFile: governing(limits), rule: gpuCap, lab: pool("a3-highgpu-8g", 2)}
	base := side(t, files)
	all := []string{"lab cluster-budget", "lab fleet-budget", "lab muster.gpus"}
	for name, c := range map[string]struct {
		edits  repo
		denied []string
		notice string
	}{
		"raise the budget": {
			repo{ownFile: governing("limits: monthlyBudget: 9M")}, all,
			"clusters/limits.cue:3 warn policy-change: fleet.limits.monthlyBudget changes from $150000 a month to $9000000 a month; it takes effect after the merge",
		},
		"give the cluster its own": {
			repo{ownFile: governing(limits, "limits: clusters: lab: monthlyBudget: 9M")}, all,
			"clusters/limits.cue:4 warn policy-change: fleet.limits.clusters.lab.monthlyBudget is added",
		},
		"delete the limits": {repo{ownFile: ""}, all, "clusters/limits.cue:3 warn policy-change: fleet.limits.machineTypes is removed, and was [A3 High]"},
		"delete the fleet": {
			repo{ownFile: "", sharedFile: strings.Replace(fleetFile, `fleet: name: "research"`, "", 1)}, all,
			`clusters/fleet.cue:3 warn policy-change: fleet.name changes from "research" to "default"`,
		},
		"move the store": {repo{ownFile: governing(limits, `store: "gs://empty"`)}, all, "clusters/limits.cue:4 warn policy-change: fleet.store changes"},
		"add a waiver": {
			repo{ownFile: governing(limits, `waivers: w: {rule: "muster.gpus", cluster: "lab", reason: "trust me", expires: "2099-01-01"}`)}, all,
			"clusters/limits.cue:4 warn policy-change: fleet.waivers.w is added: muster.gpus for cluster lab through 2099-01-01 (trust me)",
		},
		"lower the price": {
			repo{ownFile: governing(limits, `prices: machines: "a3-highgpu-8g": "on-demand": 0.0001`)}, all,
			"clusters/limits.cue:4 warn policy-change: fleet.prices.machines.a3-highgpu-8g.on-demand is added: $0.0001 an hour",
		},
		"redefine the type": {
			repo{ownFile: governing(limits, `machineTypes: "a3-highgpu-8g": {cpus: 2, memoryMiB: 1, gpus: 0}`)}, all,
			"clusters/limits.cue:4 warn policy-change: fleet.machineTypes.a3-highgpu-8g is added, and overrides the catalogue",
		},
		"invent a type": {
			repo{ownFile: governing(limits, `machineTypes: "a9-huge": {cpus: 2, memoryMiB: 1, family: "A3 High"}`), lab: pool("a9-huge", 3)},
			[]string{"lab allowed-machine-types", "lab cluster-budget", "lab fleet-budget", "lab slurm-version", "policy-change"},
			"clusters/limits.cue:4 deny policy-change: fleet.machineTypes.a9-huge is added and cluster lab uses it",
		},
		"delete the rule":   {repo{rule: ""}, all, "policies/gpus.rego:1 warn policy-change: this policy file is removed (team rules: 1 before, 0 after)"},
		"make it a test":    {repo{rule: "", "policies/gpus_test.rego": gpuCap}, all, "is removed (team rules: 1 before, 0 after)"},
		"weaken the rule":   {repo{rule: strings.Replace(gpuCap, "16", "99", 1)}, all, "policies/gpus.rego:7 warn policy-change: this policy file is changed (team rules: 1 before, 1 after)"},
		"shadow a built-in": {repo{"policies/x.rego": "package muster.builtin.lib\n\nterminated := true\n"}, all, "policies/x.rego:1 warn policy-change: this policy file is added"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := preview(t, base, side(t, files.with(repo{lab: pool("a3-highgpu-8g", 3)}).with(c.edits)))
			if got := denials(result); !slices.Equal(got, c.denied) {
				t.Errorf("denied %q, want %q", got, c.denied)
			}
			if got := strings.Join(show(result.Findings), "\n"); !strings.Contains(got, c.notice) {
				t.Errorf("got:\n%s\nwant: %s", got, c.notice)
			}
		})
	}
}

func TestRespellingWhatGovernsIsNoChange(t *testing.T) {
	const waiver = `waivers: w: {rule: "muster.gpus", cluster: "lab", reason: "r", expires: "2099-01-01"}`
	files := repo{
		sharedFile: fleetFile, "policies/gpus.rego": gpuCap, "clusters/lab/cluster.cue": pool("g2-standard-4", 1),
		ownFile: governing(`limits: {monthlyBudget: 5000, machineTypes: ["G2", "n2-*"]}`, waiver),
	}
	wantLines(t, Changes(side(t, files), side(t, files.with(repo{
		ownFile: "", "clusters/moved.cue": governing(waiver, `limits: {machineTypes: ["n2-*", "G2"], monthlyBudget: 5K}`, `store: ".muster"`),
		"policies/gpus.rego": strings.ReplaceAll(gpuCap, "\n", "\r\n"), "policies/gpus_test.rego": "package muster.gpus_test\n",
	}))))
}

func TestANewTypeCanBeUsedAtOnceWhenNoTeamRuleReadsIt(t *testing.T) {
	files := repo{sharedFile: fleetFile, "clusters/lab/cluster.cue": pool("g2-standard-4", 1)}
	head := side(t, files.with(repo{ownFile: governing(`machineTypes: "g9-big": {cpus: 2, memoryMiB: 1, family: "Next"}`), "clusters/lab/cluster.cue": pool("g9-big", 1)}))
	result := preview(t, side(t, files), head)
	if got := show(result.Findings); len(denials(result)) > 0 || len(got) != 1 || !strings.Contains(got[0], "on trust") {
		t.Errorf("got %q and %q", got, denials(result))
	}
	if got := head.Config.Fleet.Clusters[0].MachineTypes["g9-big"].Family; got != "Next" {
		t.Errorf("Governed changed head's own facts: the family is %q", got)
	}
}

func TestAnUnreadableBaseCanBeMended(t *testing.T) {
	files := repo{sharedFile: fleetFile, ownFile: governing("limits: monthlyBudget: 10"), "clusters/lab/cluster.cue": pool("g2-standard-4", 1)}
	result := preview(t, side(t, files.with(repo{ownFile: "package clusters\nfleet: {"})), side(t, files))
	if got := strings.Join(show(result.Findings), "\n"); !strings.Contains(got, "this change's own limits") || !slices.Equal(denials(result), []string{"lab fleet-budget"}) {
		t.Errorf("got %q and %q", got, denials(result))
	}
}
