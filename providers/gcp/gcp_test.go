package gcp

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/providertest"
	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

func lab() schema.Cluster {
	const image = "projects/debian-cloud/global/images/family/debian-12"
	disk := schema.Disk{Type: "pd-balanced", SizeGiB: 50}
	return schema.Cluster{
		Name: "lab", Fleet: "test", State: schema.StateRunning,
		GCP:   &schema.GCP{Project: "acme-ml", Zone: "us-central1-a", CIDR: "10.0.0.0/16", FabricCIDR: "172.16.0.0/12"},
		Head:  schema.Head{MachineType: "n2-standard-4", Image: image, BootDisk: disk, StateDisk: disk},
		Login: schema.Login{MachineType: "n2-standard-4", Image: image, BootDisk: disk},
		Pools: map[string]schema.Pool{"gpu": {
			MachineType: "a3-highgpu-8g", Size: 1, Image: image, BootDisk: disk,
			Labels: map[string]string{"team": "vision", "bare": ""}, Capacity: schema.Capacity{Model: schema.ModelSpot},
		}},
		Volumes: map[string]schema.Volume{
			"home": {Kind: schema.VolumeFilestore, Tier: "BASIC_HDD", SizeGiB: 1024, DeletionProtection: true},
			"data": {Kind: schema.VolumeFilestore, Tier: "REGIONAL", SizeGiB: 1024},
		},
		MachineTypes: schema.Catalogue(),
	}
}

func TestConformance(t *testing.T) {
	cluster := lab()
	cluster.Login.ExternalIP = &schema.ExternalIP{}
	cluster.Firewall.Rules = map[string]schema.FirewallRule{"web": {From: []string{"192.0.2.0/24"}, Allow: []string{"tcp:443"}, To: "login"}}
	providertest.Run(t, sandboxed(t, cloud.Options{Instant: true}), trimmed(cluster))
}

func TestAnotherProcessSeesAnOperationThatItDidNotStart(t *testing.T) {
	frozen := time.Now()
	provider, cluster := sandboxed(t, cloud.Options{Now: func() time.Time { return frozen }}), lab()
	network := func() plan.Resource {
		resources := provider.Expand(cluster, provider.Observe(t.Context(), []schema.Cluster{cluster}))
		return resources[slices.IndexFunc(resources, func(r plan.Resource) bool { return r.Kind == plan.Network })]
	}
	desired := network()
	change := plan.Change{Action: plan.Create, Kind: plan.Network, Name: desired.Name, Disruption: plan.None, Desired: &desired}
	result := provider.Start(t.Context(), cluster, []plan.Change{change})[0]
	if polled := provider.Poll(t.Context(), result.Operation); result.Err != nil || polled.Operation == "" {
		t.Fatalf("started %+v, polled %+v", result, polled)
	}
	if desired.Busy != "" || network().Busy == "" {
		t.Errorf("busy is %q before the insert and %q during it", desired.Busy, network().Busy)
	}
	if forgotten := provider.Poll(t.Context(), result.Operation+"x"); forgotten != (providers.Result{}) {
		t.Errorf("an operation that the cloud has forgotten is %+v", forgotten)
	}
}

func TestOnlyWhatNeedsAPersonIsRefused(t *testing.T) {
	for f, refused := range map[failure]bool{
		{status: 403, reason: "forbidden"}:                    true,
		{status: 404, reason: "RESOURCE_NOT_FOUND"}:           true,
		{status: 400, reason: "invalid"}:                      true,
		{status: 403, reason: "rateLimitExceeded"}:            false,
		{status: 403, reason: "QUOTA_EXCEEDED"}:               false,
		{status: 400, reason: "resourceNotReady"}:             false,
		{status: 503, reason: "ZONE_RESOURCE_POOL_EXHAUSTED"}: false,
		{status: 409, reason: "RESOURCE_ALREADY_EXISTS"}:      false,
		{reason: "INTERNAL_ERROR"}:                            false,
	} {
		if errors.Is(f, providers.ErrRefused) != refused {
			t.Errorf("%+v: refused should be %t", f, refused)
		}
	}
}

func TestRequestIDsShareATagAndNeverRepeat(t *testing.T) {
	s := site{lab()}
	first, second, other := *s.bulkID("gpu"), *s.bulkID("gpu"), *s.bulkID("cpu")
	if first == second || tag(first) != tag(second) || tag(first) == tag(other) {
		t.Errorf("two attempts are %s and %s, and another pool's is %s", first, second, other)
	}
}

func TestNamesFitGoogle(t *testing.T) {
	s := site{lab()}
	s.Name = "google-team-with-a-long-name30"
	if id := s.accountID(); len(id) > 30 {
		t.Errorf("account %s is too long", id)
	}
	if bucket := s.bucket(); len(bucket) > 63 || strings.Contains(bucket, "google") {
		t.Errorf("Google would refuse bucket %s", bucket)
	}
}
