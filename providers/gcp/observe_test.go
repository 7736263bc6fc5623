package gcp

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func TestAProjectWhoseOperationsCannotBeListedShowsNothing(t *testing.T) {
	w, c := newWorld(t), trimmed(lab())
	w.ok(w.do(plan.Change{Action: plan.Create, Desired: new(w.desired(c, plan.Mailbox, site{c}.bucket()))}))
	for _, path := range []string{"/operations", "/iam"} {
		w.ok(w.control.Inject(t.Context(), control.Fault{Path: path, Status: http.StatusForbidden}))
	}
	inventory := w.Observe(t.Context(), []schema.Cluster{c})
	if w.says(fmt.Sprint(inventory.Unknown[c.Name]), "list the operations"); len(inventory.Owned) > 0 {
		t.Errorf("it shows %v", inventory.Owned)
	}
}

func TestAZoneIsAskedForAMachineTypeUntilItOffersIt(t *testing.T) {
	w, c := newWorld(t), trimmed(lab())
	lacks := func(faulty bool) bool {
		if w.ok(w.control.ClearFaults(t.Context())); faulty {
			w.ok(w.control.Inject(t.Context(), control.Fault{Path: "/machineTypes/", Status: http.StatusNotFound}))
		}
		return slices.ContainsFunc(w.observe(c).Facts.Offerings, func(o plan.Offering) bool { return !o.Offered })
	}
	if first, second, third := lacks(true), lacks(false), lacks(true); !first || second || third {
		t.Errorf("a type is lacking: %t, then %t, then %t", first, second, third)
	}
	if c.GCP.Zone = "us-central1-b"; !lacks(true) {
		t.Error("one zone's answer was taken for another's")
	}
}

// BenchmarkObserve reads 100 clusters of 100 machines, with no latency. The
// sandbox's own time is in it.
func BenchmarkObserve(b *testing.B) {
	sandbox, err := cloud.New(cloud.Options{Dir: b.TempDir(), Instant: true})
	if err != nil {
		b.Fatal(err)
	}
	defer sandbox.Close()
	server := httptest.NewServer(sandbox)
	defer server.Close()
	p, err := New(b.Context(), Options{Sandbox: server.URL})
	if err != nil {
		b.Fatal(err)
	}
	clusters := make([]schema.Cluster, 100)
	for i := range clusters {
		c := lab()
		pool := c.Pools["gpu"]
		pool.MachineType = "g2-standard-24"
		c.Name, c.Pools["gpu"], c.Volumes = fmt.Sprint("lab", i), pool, nil
		clusters[i] = trimmed(c)
		for _, r := range p.Expand(clusters[i], p.Observe(b.Context(), nil)) {
			var changes []plan.Change
			if r.Batched {
				for n := range 100 {
					changes = append(changes, plan.Change{Action: plan.Create, Kind: r.Kind, Name: c.MachineName(r.Pool, n+1), Pool: r.Pool, Desired: &r})
				}
			} else {
				changes = []plan.Change{{Action: plan.Create, Kind: r.Kind, Name: r.Name, Desired: &r}}
			}
			if err := p.Start(b.Context(), c, changes)[0].Err; err != nil {
				b.Fatal(err)
			}
		}
	}
	for b.Loop() {
		if inventory := p.Observe(b.Context(), clusters); len(inventory.Unknown) > 0 || len(inventory.Owned["lab99"]) < 100 {
			b.Fatalf("%d resources, and %v", len(inventory.Owned["lab99"]), inventory.Unknown)
		}
	}
}
