package policy

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-hpc/muster/schema"
)

func TestAFilestoresClientsAreSummedOverItsProject(t *testing.T) {
	mounting := func(name, project, state string, size int, volumes map[string]schema.Volume) schema.Cluster {
		return schema.Cluster{Name: name, State: state, GCP: &schema.GCP{Project: project}, Pools: map[string]schema.Pool{"gpu": {MaxSize: size}}, Volumes: volumes}
	}
	borrowed := schema.Volume{Kind: schema.VolumeFilestore, Existing: "lab-home"}
	got := filestores([]schema.Cluster{
		mounting("guest", "acme", schema.StateRunning, 10, map[string]schema.Volume{"once": borrowed, "twice": borrowed}),
		mounting("lab", "acme", schema.StateRunning, 100, map[string]schema.Volume{
			"home": {Kind: schema.VolumeFilestore, Tier: "BASIC_SSD"}, "data": {Kind: schema.VolumeBucket, Existing: "lab-home"},
		}),
		mounting("ended", "acme", schema.StateTerminated, 1000, map[string]schema.Volume{"home": borrowed}),
		mounting("stranger", "other", schema.StateRunning, 5, map[string]schema.Volume{"home": borrowed}),
	})
	want := map[string]filestore{"acme/lab-home": {Tier: "BASIC_SSD", Clients: 114}, "other/lab-home": {Clients: 7}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFilestoresClientsAreTheMachinesThatExist(t *testing.T) {
	c := cluster("lab", 10)
	c.Kubernetes = &schema.Kubernetes{}
	c.Pools["old"] = schema.Pool{Adopt: map[string]schema.Adoption{"a": {}, "b": {}, "c": {}}}
	if got := filestores([]schema.Cluster{c})["acme/lab-home"].Clients; got != 14 {
		t.Errorf("a head with no login node, 10 workers and 3 adopted instances are %d clients", got)
	}
}
