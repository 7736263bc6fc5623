package policy

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// changeRule is the name under which changes to what governs are reported.
const changeRule = "policy-change"

const afterMerge = "it takes effect after the merge, and this preview uses the base branch's"

// A Side is one commit of a pull request.
type Side struct {
	Files  map[string][]byte
	Config load.Config
}

// Changes returns a warning for each difference between two commits in what
// judges clusters: rules, limits, waivers, prices, machine facts, and the
// fleet's name and store. What was removed is placed in base's files. It
// evaluates nothing.
//
// One case is a denial: using a machine type in the change that describes it,
// when the base's rules would have to trust that description.
func Changes(base, head Side) []plan.Finding {
	before, _ := teamSources(base.Files)
	after, _ := teamSources(head.Files)
	findings := ruleChanges(before, after)
	switch {
	case plan.Denied(head.Config.Findings):
		// Its mistakes are denials already, and what they hide would seem removed.
	case unreadable(base.Config.Fleet):
		if len(base.Config.Sources) > 0 {
			findings = append(findings, notice(head.Config.Locate(""),
				"the base branch's fleet settings cannot be read, so this preview uses this change's own limits, waivers and prices; check them"))
		}
	default:
		findings = slices.Concat(findings, settingChanges(base.Config, head.Config), typeChanges(base.Config, head.Config, before))
	}
	return sorted(findings)
}

func notice(at load.Position, format string, args ...any) plan.Finding {
	f := fault(changeRule, at.File, at.Line, format, args...)
	f.Severity = plan.Warn
	return f
}

func ruleChanges(before, after map[string]string) []plan.Finding {
	var findings []plan.Finding
	counts := [2]int{len(teamRules(before)), len(teamRules(after))}
	for _, file := range keysOf(before, after) {
		old, was := before[file]
		text, is := after[file]
		at, what := load.Position{File: file, Line: 1}, "changed"
		switch {
		case was && is && old == text, isTestFile(file):
			continue
		case !was:
			what = "added"
		case !is:
			what = "removed"
		default:
			at.Line = firstDifference(old, text)
		}
		findings = append(findings, notice(at, "this policy file is %s (team rules: %d before, %d after); %s rules",
			what, counts[0], counts[1], afterMerge))
	}
	return findings
}

// teamRules names the packages that define deny or warn. It goes by the text,
// since a team's Rego is parsed only in the child.
func teamRules(sources map[string]string) []string {
	packages := map[string]bool{}
	for file, text := range sources {
		if !isTestFile(file) && looksLikeRego(text) {
			packages[packageOf(text)] = true
		}
	}
	return keysOf(packages, nil)
}

// firstDifference returns the first line of text that old does not have there.
func firstDifference(old, text string) int {
	a, b := strings.Split(old, "\n"), strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	i := 0
	for i < len(a) && i < len(b)-1 && a[i] == b[i] {
		i++
	}
	return i + 1
}

func settingChanges(base, head load.Config) []plan.Finding {
	before, after := settings(base.Fleet), settings(head.Fleet)
	var findings []plan.Finding
	for _, path := range keysOf(before, after) {
		at, what := head.Locate(path), fmt.Sprintf("changes from %s to %s", before[path], after[path])
		switch {
		case before[path] == after[path], before[path] == `""`: // The base's could not be read.
			continue
		case before[path] == "":
			what = "is added: " + after[path]
		case after[path] == "":
			what = "is removed, and was " + before[path]
		}
		if _, written := head.Positions[path]; !written {
			at = base.Locate(path)
		}
		group, _, _ := strings.Cut(path, ".")
		findings = append(findings, notice(at, "fleet.%s %s; %s %s%s", path, what, afterMerge, group, consequences[path]))
	}
	return findings
}

var consequences = map[string]string{
	"name":  ". Under a new name, muster will not recognise the clusters that exist",
	"store": ". The records are not moved",
}

// settings words each setting that is made, by its path below the fleet.
func settings(f schema.Fleet) map[string]string {
	all := map[string]string{
		"name": strconv.Quote(f.Name), "store": strconv.Quote(f.Store), "prices.asOf": f.Prices.AsOf,
	}
	if len(f.Limits.MachineTypes) > 0 {
		all["limits.machineTypes"] = "[" + strings.Join(f.Limits.MachineTypes, ", ") + "]"
	}
	dollars := func(path string, amount float64, unit string) {
		if amount > 0 {
			all[path] = "$" + strconv.FormatFloat(amount, 'f', -1, 64) + " " + unit
		}
	}
	dollars("limits.monthlyBudget", float64(f.Limits.MonthlyBudget), "a month")
	dollars("limits.clusterMonthlyBudget", float64(f.Limits.ClusterMonthlyBudget), "a month")
	for name, limits := range f.Limits.Clusters {
		dollars("limits.clusters."+name+".monthlyBudget", float64(limits.MonthlyBudget), "a month")
	}
	for name, w := range f.Waivers {
		all["waivers."+name] = fmt.Sprintf("%s for cluster %s through %s (%s)", w.Rule, w.Cluster, w.Expires, w.Reason)
	}
	for name, models := range f.Prices.Machines {
		for model, amount := range models {
			dollars("prices.machines."+name+"."+model, amount, "an hour")
		}
	}
	for name, amount := range f.Prices.Disks {
		dollars("prices.disks."+name, amount, "per GiB a month")
	}
	for name, amount := range f.Prices.Lustre {
		dollars("prices.lustre."+name, amount, "per GiB a month")
	}
	for name, amount := range f.Prices.Filestore {
		dollars("prices.filestore."+name, amount, "per GiB a month")
	}
	return all
}

func typeChanges(base, head load.Config, rules map[string]string) []plan.Finding {
	var findings []plan.Finding
	for _, name := range keysOf(base.Fleet.MachineTypes, head.Fleet.MachineTypes) {
		path := "machineTypes." + name
		old, was := base.Fleet.MachineTypes[name]
		facts, is := head.Fleet.MachineTypes[name]
		_, builtIn := schema.Catalogue()[name]
		switch {
		case !is:
			findings = append(findings, notice(base.Locate(path), "fleet.%s is removed; %s facts", path, afterMerge))
		case !was && !builtIn:
			findings = append(findings, newType(head, name, rules))
		case !was:
			findings = append(findings, notice(head.Locate(path), "fleet.%s is added, and overrides the catalogue; %s facts", path, afterMerge))
		case !reflect.DeepEqual(old, facts):
			findings = append(findings, notice(head.Locate(path), "fleet.%s is changed; %s facts", path, afterMerge))
		}
	}
	return findings
}

// newType reports a machine type of which the base has no facts to use instead.
func newType(head load.Config, name string, rules map[string]string) plan.Finding {
	at := head.Locate("machineTypes." + name)
	user := slices.IndexFunc(head.Fleet.Clusters, func(c schema.Cluster) bool {
		_, used := c.MachineTypes[name]
		return used
	})
	if user < 0 {
		return notice(at, "fleet.machineTypes.%s is added; it takes effect after the merge", name)
	}
	for _, file := range keysOf(rules, nil) {
		if !isTestFile(file) && strings.Contains(rules[file], "machineTypes") {
			return fault(changeRule, at.File, at.Line,
				"fleet.machineTypes.%s is added and cluster %s uses it, so %s would judge this change by facts that the change itself gives; merge the entry first",
				name, head.Fleet.Clusters[user].Name, file)
		}
	}
	return notice(at, "fleet.machineTypes.%s is added; its family takes effect after the merge, and this preview takes its other facts on trust, so check them", name)
}

// keysOf returns the keys of two maps, sorted and without repeats.
func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
