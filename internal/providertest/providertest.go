// Package providertest is the suite that every provider must pass.
package providertest

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/internal/objstore/storetest"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Run builds a new cluster and removes it again through the provider alone, with
// no planner, and checks the contract of providers.Provider on the way.
func Run(t *testing.T, provider providers.Provider, cluster schema.Cluster) {
	s := suite{t, provider, cluster}
	if owned := s.observe(cluster).Owned[cluster.Name]; len(owned) > 0 {
		t.Fatalf("the cluster exists already: %v", owned)
	}
	for i := range s.wanted(s.observe(cluster)) {
		s.create(i)
	}

	inventory := s.observe(cluster)
	wanted, actual := s.wanted(inventory), byRef(inventory.Owned[cluster.Name])
	if len(actual) != len(wanted) || len(inventory.Owned[cluster.Name]) != len(wanted) {
		t.Errorf("%d resources are wanted, and these exist: %v", len(wanted), slices.Collect(maps.Keys(actual)))
	}
	for _, desired := range wanted {
		found := actual[desired.Ref]
		if desired.Kind == plan.Machine && (found.ID == "" || found.Address == "" || found.Pool != desired.Pool) {
			t.Errorf("machine %s has ID %q, address %q and pool %q", desired.Name, found.ID, found.Address, found.Pool)
		}
		// A field may depend on something made later, if it can follow in place.
		for name := range desired.Fields {
			if disruption, _ := desired.Effect(name); disruption == plan.None && found.Fields[name] != desired.Fields[name] {
				s.finish(plan.Change{Action: plan.Update, Desired: &desired, Actual: &found, Fields: []plan.Field{{Name: name}}}, true)
			}
		}
	}
	actual = byRef(s.observe(cluster).Owned[cluster.Name])
	for _, desired := range wanted {
		if diff := cmp.Diff(set(desired.Fields), set(actual[desired.Ref].Fields)); diff != "" {
			t.Errorf("%s %s reads back differently (-desired +actual):\n%s", desired.Kind, desired.Name, diff)
		}
	}

	other := cluster
	other.Fleet += "-other"
	if seen := s.observe(other); len(seen.Owned) > 0 || !seen.Taken[wanted[len(wanted)-1].Ref] {
		t.Errorf("another fleet should own nothing and see the names as taken, but owns %v", seen.Owned)
	}
	mailbox, err := provider.Mailbox(t.Context(), cluster)
	if err != nil {
		t.Fatal(err)
	}
	storetest.Run(t, mailbox)
	s.replaceMachines()
	s.removeAll()
}

type suite struct {
	t        *testing.T
	provider providers.Provider
	cluster  schema.Cluster
}

func (s suite) observe(cluster schema.Cluster) providers.Inventory {
	s.t.Helper()
	inventory := s.provider.Observe(s.t.Context(), []schema.Cluster{cluster})
	if err := inventory.Unknown[cluster.Name]; err != nil {
		s.t.Fatal(err)
	}
	return inventory
}

// wanted gives each pool one machine, unless it has only those that it names.
func (s suite) wanted(inventory providers.Inventory) []plan.Resource {
	resources := slices.DeleteFunc(s.provider.Expand(s.cluster, inventory), func(r plan.Resource) bool { return r.Adopted && r.Name == "" })
	for i, r := range resources {
		if r.Kind == plan.Machine && r.Name == "" {
			resources[i].Name = s.cluster.MachineName(r.Pool, 1)
		}
		resources[i].Agent = "0000"
	}
	return resources
}

// create makes the ith resource, and then asks for it a second time.
func (s suite) create(i int) {
	inventory := s.observe(s.cluster)
	desired, actual := s.wanted(inventory)[i], byRef(inventory.Owned[s.cluster.Name])
	for _, need := range desired.Needs {
		if found, ok := actual[need]; !ok || found.Busy != "" {
			s.t.Fatalf("%s %s comes before %v, which it needs", desired.Kind, desired.Name, need)
		}
	}
	change := plan.Change{Action: plan.Create, Desired: &desired}
	s.finish(change, true)
	made := byRef(s.observe(s.cluster).Owned[s.cluster.Name])[desired.Ref]
	s.finish(change, false)
	if again := byRef(s.observe(s.cluster).Owned[s.cluster.Name])[desired.Ref]; made.Name == "" || again.ID != made.ID {
		s.t.Fatalf("%s %s was %+v, and after a second create is %+v", desired.Kind, desired.Name, made, again)
	}
}

func (s suite) finish(c plan.Change, mustSucceed bool) {
	s.t.Helper()
	if err := s.try(c); mustSucceed && err != nil {
		s.t.Fatalf("%s %v: %v", c.Action, subject(c).Ref, err)
	}
}

func subject(c plan.Change) *plan.Resource {
	if c.Desired != nil {
		return c.Desired
	}
	return c.Actual
}

// try carries a change out to its end.
func (s suite) try(c plan.Change) error {
	return carryOut(s.t.Context(), s.provider, s.cluster, c)
}

func byRef(resources []plan.Resource) map[plan.Ref]plan.Resource {
	index := map[plan.Ref]plan.Resource{}
	for _, r := range resources {
		index[r.Ref] = r
	}
	return index
}

// set returns the fields that have a value.
func set(fields map[string]string) map[string]string {
	kept := map[string]string{}
	for name, value := range fields {
		if value != "" {
			kept[name] = value
		}
	}
	return kept
}
