package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// sizes holds the machines of each cluster. One costs about $65,000 a month.
type sizes map[string]int

func spending(budget int64, before, after sizes) Input {
	var clusters []schema.Cluster
	for _, name := range keysOf(after, nil) {
		clusters = append(clusters, cluster(name, after[name]))
	}
	in := judging(clusters...)
	in.Fleet.Limits.MonthlyBudget, in.Now = budget, today
	if before != nil {
		in.Observed, in.Before = true, map[string]*schema.Cluster{}
	}
	for name, size := range before {
		in.Before[name] = new(cluster(name, size))
	}
	return in
}

func TestTheFleetsBudgetDeniesOnlyWhatAddsToAnExcess(t *testing.T) {
	const fourMachines = 290_000
	for name, c := range map[string]struct {
		before, after sizes
		only          []string
		denied        string
	}{
		"within it":              {sizes{"a": 1, "b": 1}, sizes{"a": 3, "b": 1}, nil, ""},
		"one grows past it":      {sizes{"a": 2, "b": 2}, sizes{"a": 3, "b": 2}, nil, "a"},
		"two do together":        {sizes{"a": 1, "b": 1, "c": 1}, sizes{"a": 2, "b": 2, "c": 1}, nil, "a b"},
		"a new one":              {sizes{"a": 4}, sizes{"a": 4, "b": 1}, nil, "b"},
		"the first one":          {sizes{}, sizes{"a": 5}, nil, "a"},
		"over, and unchanged":    {sizes{"a": 9}, sizes{"a": 9}, nil, ""},
		"over, and lower":        {sizes{"a": 9}, sizes{"a": 8}, nil, ""},
		"over, and moved":        {sizes{"a": 9, "b": 1}, sizes{"a": 1, "b": 9}, nil, ""},
		"another's files broken": {sizes{"a": 1, "b": 3}, sizes{"a": 2}, nil, "a"},
		"another not judged":     {sizes{"a": 1}, sizes{"a": 2, "b": 3}, []string{"a"}, "a"},
		"nothing to compare":     {nil, sizes{"a": 9}, nil, ""},
	} {
		in := spending(fourMachines, c.before, c.after)
		if c.only != nil {
			in.Clusters = c.only
		}
		if got := strings.ReplaceAll(strings.Join(denials(check(t, nil, in)), " "), " fleet-budget", ""); got != c.denied {
			t.Errorf("%s: denied %q, want %q", name, got, c.denied)
		}
	}
}

func TestWithNothingToCompareAnExcessIsOneWarning(t *testing.T) {
	in := spending(1000, nil, sizes{"a": 1, "b": 2})
	for _, in.Before = range []map[string]*schema.Cluster{nil, {}} {
		result := check(t, nil, in)
		wantLines(t, result.Clusters["a"])
		if got := result.Clusters["b"]; len(got) != 1 || got[0].Severity != plan.Warn || got[0].Path != "pools.train.size" {
			t.Errorf("got %q", show(got))
		}
	}
}

func TestAnUnknownPriceNeverPassesABudgetInSilence(t *testing.T) {
	unpriced := func(c *schema.Cluster) { c.Head.StateDisk.Type = "hyperdisk-extreme" }
	in := spending(9_000_000, sizes{"lab": 1}, sizes{"lab": 1})
	unpriced(&in.Fleet.Clusters[0])
	wantLines(t, check(t, nil, in).Clusters["lab"], "head.stateDisk deny fleet-budget: head.stateDisk: hyperdisk-extreme disk has no price, "+
		"so more of it may not fit the fleet's budget of $9,000,000 a month; first merge its price under fleet.prices")
	unpriced(in.Before["lab"])
	if got := check(t, nil, in).Clusters["lab"]; len(got) != 1 || plan.Denied(got) {
		t.Errorf("with no more of it, got %q", show(got))
	}
	in.Fleet.Prices.Disks = map[string]float64{"hyperdisk-extreme": 0.125}
	wantLines(t, check(t, nil, in).Clusters["lab"])
}

func TestATeamsRuleCanReadCost(t *testing.T) {
	files := repo{"policies/jump.rego": `package muster.jump

deny contains "it more than doubles" if input.cost.after.monthly > 2 * input.cost.before.monthly
`}
	if got := denials(check(t, files, spending(0, sizes{"a": 1, "b": 2}, sizes{"a": 3, "b": 3}))); !slices.Equal(got, []string{"a muster.jump"}) {
		t.Errorf("denied %q", got)
	}
}

var cloudRules = []string{"commitment-status", "compute-quota", "filestore-quota", "hyperdisk-ml-age", "machine-type-offered", "reservation", "reservation-end"}

func TestOfflineLeavesOnlyTheCloudsRulesUnchecked(t *testing.T) {
	in := judging(cluster("lab", 1))
	in.Offline = true
	in.Changes = map[string][]plan.Change{"lab": {{
		Action: plan.Update, Kind: plan.Machine, Name: "lab-login-001",
		Fields: []plan.Field{{Name: "machineType", From: "a4-highgpu-8g", To: "n2-standard-4"}},
	}, {Action: plan.Create, Kind: plan.Volume, Path: "volumes.home", Uses: []plan.Use{{QuotaKey: basicSSD, Amount: 2560}}}}}
	result := check(t, nil, in)
	if got := result.Clusters["lab"]; len(got) != 1 || got[0].Rule != "fixed-machine-type" || !slices.Equal(result.Unchecked, cloudRules) {
		t.Errorf("got %q, with %q unchecked", show(got), result.Unchecked)
	}
}

// The rule repeats the default types, since the input cannot tell a default from a choice.
func TestDefaultHeadsAndLoginsAreAlwaysAllowed(t *testing.T) {
	result := validate(t, repo{
		sharedFile: fleetFile, ownFile: governing(`limits: machineTypes: ["G2", "t2a-*"]`),
		"clusters/x86/cluster.cue": pool("g2-standard-4", 1), "clusters/arm/cluster.cue": pool("t2a-standard-4", 1),
	}, nil)
	if got := denials(result); len(result.Clusters) != 2 || len(got) > 0 {
		t.Errorf("denied %q", got)
	}
}
