package policy

import (
	"strings"
	"testing"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestABrokenRuleNeverBlocksWindingDown(t *testing.T) {
	files := repo{"policies/team.rego": `package muster.team

deny contains $"{pool.size} machines are too many" if {
	some pool in input.cluster.pools
	pool.size > 2
}

deny contains "prod is never terminated" if {
	input.cluster.name == "prod"
	input.cluster.state == "terminated"
}
`}
	terminate := func(c *schema.Cluster) { c.State = schema.StateTerminated }
	widen := func(c *schema.Cluster) { c.SSH.From["all"] = "0.0.0.0/0" }
	removal := []plan.Change{{Kind: plan.Machine, Name: "lab-train-009", Action: plan.Delete}}
	for name, c := range map[string]struct {
		cluster string
		size    int
		edits   []func(*schema.Cluster)
		changes []plan.Change
		denials int
	}{
		"unchanged":                  {"lab", 8, nil, nil, 2},
		"scaled out":                 {"lab", 9, nil, removal, 2},
		"scaled in":                  {"lab", 4, nil, nil, 0},
		"still draining":             {"lab", 8, nil, removal, 0},
		"scaled in and opened wider": {"lab", 4, []func(*schema.Cluster){widen}, nil, 2},
		"terminated":                 {"lab", 8, []func(*schema.Cluster){terminate}, nil, 0},
		"terminated and opened":      {"lab", 8, []func(*schema.Cluster){terminate, widen}, nil, 2},
		"terminated against a rule":  {"prod", 8, []func(*schema.Cluster){terminate}, nil, 1},
	} {
		before, after := cluster(c.cluster, 8), cluster(c.cluster, c.size)
		before.SSH.From, after.SSH.From = map[string]string{"all": "0.0.0.0/1"}, map[string]string{"all": "0.0.0.0/1"}
		for _, edit := range c.edits {
			edit(&after)
		}
		in := judging(after)
		in.Observed, in.Before = true, map[string]*schema.Cluster{c.cluster: &before}
		in.Changes = map[string][]plan.Change{c.cluster: c.changes}
		// The waiver's note is added to the denial, and must not hide that it is an old one.
		in.Fleet.Waivers = map[string]schema.Waiver{"old": {Rule: "muster.team", Cluster: c.cluster, Expires: "2020-01-01"}}
		got := strings.Join(show(check(t, files, in).Clusters[c.cluster]), "\n")
		if strings.Count(got, " deny ") != c.denials || !strings.Contains(got, "opens SSH") || !strings.Contains(got, "too many") {
			t.Errorf("%s: want %d denials, and both breaches in sight:\n%s", name, c.denials, got)
		}
	}
}

func TestABudgetCountsMaxSize(t *testing.T) {
	for budget, want := range map[int64]string{
		290_000: "pools.train.maxSize deny cluster-budget: pools.train.maxSize: the cluster's cost rises from $65,690 to $517,",
		0:       "pools.train.maxSize warn cluster-budget: pools.train.maxSize: autoscaling can take the cluster's cost from $65,690 to $517,",
	} {
		in := spending(0, sizes{"a": 1}, sizes{"a": 1})
		in.Fleet.Limits.ClusterMonthlyBudget = budget
		pool := in.Fleet.Clusters[0].Pools["train"]
		pool.MaxSize = 8
		in.Fleet.Clusters[0].Pools["train"] = pool
		if got := show(check(t, nil, in).Clusters["a"]); len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("budget %d: got %q", budget, got)
		}
	}
}

func TestAnExistingVolumeIsNotJudged(t *testing.T) {
	c := cluster("lab", 2)
	c.Volumes["home"] = schema.Volume{Kind: "filestore", Existing: "old-home", MountPath: "/home"}
	wantLines(t, check(t, nil, judging(c)).Clusters["lab"])
}
