//go:build live

package gcp

import (
	"cmp"
	"context"
	"os"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/providertest"
	"github.com/muster-hpc/muster/schema"
)

// live returns a provider for the project that make test-live was given.
func live(t *testing.T) (*Provider, schema.Cluster) {
	project := os.Getenv("MUSTER_LIVE_PROJECT")
	if project == "" {
		t.Fatal("no project is named; run make test-live PROJECT=ID")
	}
	provider, err := New(t.Context(), Options{Sandbox: os.Getenv("MUSTER_SANDBOX")})
	if err != nil {
		t.Fatal(err)
	}
	return provider, smallCluster(project, cmp.Or(os.Getenv("MUSTER_LIVE_ZONE"), "us-central1-a"))
}

func TestLiveSuite(t *testing.T) {
	provider, cluster := live(t)
	providertest.Run(t, provider, cluster)
}

func TestLiveCleanUp(t *testing.T) {
	provider, cluster := live(t)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	if err := providertest.Sweep(ctx, provider, cluster); err != nil {
		t.Fatalf("%v\nlook in project %s for what is marked %s=%s", err, cluster.GCP.Project, labelFleet, cluster.Fleet)
	}
}
