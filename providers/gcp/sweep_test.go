package gcp

import (
	"testing"

	"github.com/muster-hpc/muster/internal/providertest"
	"github.com/muster-hpc/muster/schema"
)

// smallCluster is what make test-live builds: three small machines and no Filestore.
func smallCluster(project, zone string) schema.Cluster {
	const machineType = "n2-standard-2"
	c := withPool(func(p *schema.Pool) { p.MachineType, p.Capacity.Model = machineType, schema.ModelOnDemand })
	c.Name, c.Fleet, c.Volumes, c.Pools = "livetest", "muster-live-test", nil, map[string]schema.Pool{"cpu": c.Pools["gpu"]}
	c.GCP.Project, c.GCP.Zone, c.Head.MachineType, c.Login.MachineType = project, zone, machineType, machineType
	return trimmed(c)
}

func TestASweepRemovesOneClusterAndNoOther(t *testing.T) {
	w, small := newWorld(t), smallCluster("acme-ml", "us-central1-a")
	w.converge(small)
	w.converge(lab())
	before := len(w.observe(lab()).Owned["lab"])
	w.ok(providertest.Sweep(t.Context(), w.Provider, small))
	if left, others := w.observe(small).Owned, w.observe(lab()).Owned["lab"]; len(left) > 0 || len(others) != before {
		t.Errorf("%v are left, and %d of the other cluster's %d resources", left, len(others), before)
	}
}
