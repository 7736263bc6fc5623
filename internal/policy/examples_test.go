package policy

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/muster-hpc/muster/internal/gitrepo"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/policies"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const fleetFile = "package clusters\n\nfleet: name: \"research\"\ncluster: gcp?: project: \"acme-ml\"\n"

// validate goes from CUE to located findings, as the commands do. If observe is
// not nil, it stands in for the planner.
func validate(t *testing.T, files repo, observe func(*Input)) Result {
	t.Helper()
	config, err := load.Files(t.Context(), files.bytes())
	if err != nil {
		t.Fatal(err)
	}
	wantLines(t, config.Findings)
	for _, source := range config.Sources {
		wantLines(t, source.Findings)
	}
	if t.Failed() {
		t.FailNow()
	}
	in := judging(config.Fleet.Clusters...)
	in.Fleet = config.Fleet
	if observe != nil {
		in.Observed = true
		observe(&in)
	}
	result := check(t, files, in)
	wantLines(t, result.Findings)
	for name, findings := range result.Clusters {
		for i, f := range findings {
			if f.File == "" {
				at := config.Sources[name].Locate(f.Path)
				findings[i].File, findings[i].Line = at.File, at.Line
			}
		}
	}
	return result
}

// clusterFile makes a file of fields. The first of them is on line 3.
func clusterFile(fields ...string) string {
	return "package clusters\n\ncluster: " + strings.Join(fields, "\ncluster: ") + "\n"
}

// An entry is the METADATA of a built-in rule. Its accepted example is the
// refused one with the last line replaced.
type entry struct {
	rule
	why, given, fleet string
	refused, accepted []string
}

func entries(t *testing.T) []entry {
	t.Helper()
	compiled, err := builtins()
	if err != nil {
		t.Fatal(err)
	}
	var list []entry
	for _, r := range compiled.rules {
		file := r.bodies[0].Location.File
		text, err := fs.ReadFile(policies.Files(), file)
		if err != nil {
			t.Fatal(err)
		}
		module, err := ast.ParseModuleWithOpts(file, string(text), ast.ParserOptions{ProcessAnnotation: true})
		if err != nil || len(module.Annotations) == 0 || module.Annotations[0].Title == "" {
			t.Fatalf("%s needs METADATA with a title (%v)", file, err)
		}
		meta := module.Annotations[0]
		custom := func(key string) string {
			value, _ := meta.Custom[key].(string)
			return strings.TrimSpace(value)
		}
		e := entry{rule: r, why: strings.TrimSpace(meta.Description), given: custom("given"), fleet: custom("fleet")}
		if _, marked := meta.Custom["hardLimit"].(bool); !marked {
			t.Fatalf("%s must say in its METADATA whether it is a hardLimit", file)
		}
		if e.fleet != "" {
			e.given = strings.TrimSpace("The fleet has `" + e.fleet + "`. " + e.given)
		}
		if custom("refused") != "" {
			e.refused = strings.Split(custom("refused"), "\n")
			e.accepted = append(slices.Clone(e.refused[:len(e.refused)-1]), custom("accepted"))
		} else if r.name != "known-machine-type" { // No CUE gets that far.
			t.Fatalf("%s has no examples in its METADATA", file)
		}
		list = append(list, e)
	}
	return list
}

var basicSSD = plan.QuotaKey{Project: "acme-ml", Region: "us-central1", Service: "file.googleapis.com", ID: "PremiumStorageGbPerRegion"}

func b200(name string, ends time.Time) plan.Reservation {
	return plan.Reservation{Project: "acme-ml", Zone: "us-central1-b", Name: name, Exists: true, MachineType: "a4-highgpu-8g", Count: 16, InUse: 4, Ends: ends}
}

// givens makes the plans that the rules' "given" sentences describe.
var givens = map[string]func(*Input){
	"cluster-budget": func(in *Input) { in.Before = map[string]*schema.Cluster{} },
	"fleet-budget":   func(in *Input) { in.Before = map[string]*schema.Cluster{} },
	"filestore-quota": func(in *Input) {
		size := in.Fleet.Clusters[0].Volumes["home"].SizeGiB
		in.Quotas = []plan.Quota{{QuotaKey: basicSSD, Known: true, Limit: 10240, Used: 2560, Planned: 2560 + size}}
		in.Changes = map[string][]plan.Change{"lab": {{
			Action: plan.Create, Kind: plan.Volume, Path: "volumes.home", Uses: []plan.Use{{QuotaKey: basicSSD, Amount: size}},
		}}}
	},
	"compute-quota": func(in *Input) {
		h100 := plan.QuotaKey{Project: "acme-ml", Region: "us-central1", Service: "compute.googleapis.com", ID: "GPUS_PER_GPU_FAMILY:NVIDIA_H100"}
		size := in.Fleet.Clusters[0].Pools["train"].Size
		in.Quotas = []plan.Quota{{QuotaKey: h100, Known: true, Limit: 32, Used: 8, Planned: int64(8 + 8*size)}}
		in.Changes = map[string][]plan.Change{"lab": slices.Repeat([]plan.Change{{Path: "pools.train", Uses: []plan.Use{{QuotaKey: h100, Amount: 8}}}}, size)}
	},
	"reservation": func(in *Input) { in.Reservations = []plan.Reservation{b200("b200", time.Time{})} },
	"reservation-end": func(in *Input) {
		in.Now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		in.Reservations = []plan.Reservation{b200("b200", in.Now.AddDate(0, 0, 5)), b200("b200-next", in.Now.AddDate(1, 0, 5))}
	},
	"machine-type-offered": func(in *Input) {
		in.Facts.Offerings = []plan.Offering{{Project: "acme-ml", Zone: "us-central1-a", MachineType: "g2-standard-96"}}
	},
	"hyperdisk-ml-age": func(in *Input) {
		for i, name := range []string{"weights", "weights-2"} {
			in.Facts.Disks = append(in.Facts.Disks, plan.DatedDisk{Project: "acme-ml", Zone: "us-central1-b", Name: name, Created: time.Date(2026, 2, 3+i, 12, 0, 0, 0, time.UTC)})
		}
	},
	"slurm-version": func(in *Input) {
		before := in.Fleet.Clusters[0]
		before.Head.SlurmVersion = "23.11.10"
		in.Before, in.Schedulers = map[string]*schema.Cluster{"lab": &before}, map[string]string{"lab": "slurm 23.11.10"}
	},
	"commitment-status": func(in *Input) {
		in.Facts.Commitments = []plan.Purchase{{
			Name: "lab-train-3y-5e1f09c2", Project: "acme-ml", Region: "us-central1", Cluster: "lab", Pool: "train",
			MachineType: "a3-highgpu-8g", Machines: 2, Term: "3y", Ends: time.Date(2030, 1, 1, 8, 0, 0, 0, time.UTC),
		}}
	},
	"fixed-machine-type": func(in *Input) {
		const from = "a3-highgpu-8g"
		if to := in.Fleet.Clusters[0].Pools["train"].MachineType; to != from {
			change := plan.Change{
				Action: plan.Replace, Kind: plan.Machine, Pool: "train",
				Fields: []plan.Field{{Name: "machineType", From: from, To: to, ForcesReplacement: true}},
			}
			in.Changes = map[string][]plan.Change{"lab": {change, change}}
		}
	},
}

// run returns what the entry's rule finds in an example. No other rule may deny it.
func (e entry) run(t *testing.T, fields []string) []plan.Finding {
	t.Helper()
	files := repo{"clusters/fleet.cue": fleetFile, "clusters/lab/cluster.cue": clusterFile(fields...)}
	if e.fleet != "" {
		files["clusters/fleet.cue"] += "fleet: " + e.fleet + "\n"
	}
	return slices.DeleteFunc(validate(t, files, givens[e.name]).Clusters["lab"], func(f plan.Finding) bool {
		if f.Rule != e.name && f.Severity == plan.Deny {
			t.Errorf("the example of %s is also denied by %s: %s", e.name, f.Rule, f.Message)
		}
		return f.Rule != e.name
	})
}

func TestEachRuleRefusesItsExampleAtTheLineAndAcceptsTheNeighbour(t *testing.T) {
	for _, e := range entries(t) {
		if e.refused == nil {
			continue
		}
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			got, line := e.run(t, e.refused), 2+len(e.refused)
			if len(got) != 1 || got[0].File != "clusters/lab/cluster.cue" || got[0].Line != line {
				t.Errorf("got %q, want one finding at line %d", show(got), line)
			}
			wantLines(t, e.run(t, e.accepted))
		})
	}
}

func TestExampleClustersHaveNoFindings(t *testing.T) {
	checkout, err := gitrepo.Open("../..")
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := checkout.Read("")
	if err != nil {
		t.Fatal(err)
	}
	wantLines(t, snapshot.Findings)
	files := repo{}
	for name, text := range snapshot.Files {
		files[name] = string(text)
	}
	result := validate(t, files, nil)
	for _, name := range []string{"quickstart", "a4x-max", "a4x", "a4", "a3-ultra", "a3-mega", "a3-high"} {
		if _, ok := result.Clusters[name]; !ok {
			t.Errorf("cluster %s was not judged", name)
		}
	}
	for _, findings := range result.Clusters {
		wantLines(t, findings)
	}
}

func TestQuotaDeniesOnlyTheClustersThatAddToTheExcess(t *testing.T) {
	in := judging(cluster("a", 2), cluster("b", 2), cluster("exists", 2), cluster("elsewhere", 2))
	east := basicSSD
	east.Region = "us-east4"
	adds := func(key plan.QuotaKey) []plan.Change {
		return []plan.Change{{Kind: plan.Volume, Path: "volumes.home", Uses: []plan.Use{{QuotaKey: key, Amount: 2560}}}}
	}
	in.Observed = true
	in.Changes = map[string][]plan.Change{"a": adds(basicSSD), "b": adds(basicSSD), "elsewhere": adds(east)}
	in.Quotas = []plan.Quota{
		{QuotaKey: basicSSD, Known: true, Limit: 7679, Used: 2560, Planned: 5120},
		{QuotaKey: east, Known: true, Limit: 2560, Planned: 2560},
	}
	var denied []string
	for name, findings := range check(t, nil, in).Clusters {
		if plan.Denied(findings) {
			denied = append(denied, name)
		}
	}
	slices.Sort(denied)
	if diff := cmp.Diff([]string{"a", "b"}, denied); diff != "" {
		t.Errorf("denied (-want +got):\n%s", diff)
	}
}

func TestFormerTypeIsJudgedByTheCatalogue(t *testing.T) {
	for from, denied := range map[string]bool{"a4-highgpu-8g": true, "e2-standard-4": false} {
		in := judging(cluster("lab", 2))
		in.Changes = map[string][]plan.Change{"lab": {{
			Action: plan.Update, Kind: plan.Machine, Name: "lab-login-001",
			Fields: []plan.Field{{Name: "machineType", From: from, To: "n2-standard-4"}},
		}}}
		if got := check(t, nil, in).Clusters["lab"]; plan.Denied(got) != denied {
			t.Errorf("an update from %s got %q", from, show(got))
		}
	}
}

// The built-in rules are the largest body of sound Rego at hand, so the checks
// on a team's files must find nothing wrong with them.
func TestBuiltinsWorkAsATeamsRules(t *testing.T) {
	names, err := fs.Glob(policies.Files(), "*/*.rego")
	if err != nil {
		t.Fatal(err)
	}
	files := repo{}
	for _, name := range names {
		text, err := fs.ReadFile(policies.Files(), name)
		if err != nil {
			t.Fatal(err)
		}
		files["policies/"+name] = strings.ReplaceAll(string(text), builtinPackage, "acme")
	}
	c := cluster("lab", 2)
	c.Volumes["home"] = schema.Volume{Kind: "filestore", Tier: "BASIC_SSD", SizeGiB: 65434, MountPath: "/home"}
	result := check(t, files, judging(c))
	wantLines(t, result.Findings)
	got := result.Clusters["lab"]
	if len(got) != 2 || got[0].Rule != "acme.filestore_size" || got[0].Message != got[1].Message {
		t.Errorf("got %q, want the same finding from the copy and the original", show(got))
	}
}
