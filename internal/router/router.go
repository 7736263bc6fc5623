// Package router joins the providers into one, so that a fleet can have clusters of each.
package router

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/providers/gcp"
	"github.com/muster-hpc/muster/providers/hosts"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Router hands each cluster to its provider. The optional interfaces are Google Cloud's.
type Router struct {
	*gcp.Provider
	Hosts *hosts.Provider
}

// Offline returns a router that can only Expand, which needs no client.
func Offline() Router { return Router{&gcp.Provider{}, &hosts.Provider{}} }

func (r Router) of(c schema.Cluster) providers.Provider {
	if c.Hosts != nil {
		return r.Hosts
	}
	return r.Provider
}

// OnGoogle returns those of the clusters that are on Google Cloud.
func OnGoogle(clusters []schema.Cluster) []schema.Cluster {
	return slices.DeleteFunc(slices.Clone(clusters), func(c schema.Cluster) bool { return c.GCP == nil })
}

// Observe implements providers.Provider.
func (r Router) Observe(ctx context.Context, clusters []schema.Cluster) providers.Inventory {
	var hosted providers.Inventory
	var beside sync.WaitGroup
	beside.Go(func() {
		hosted = r.Hosts.Observe(ctx, slices.DeleteFunc(slices.Clone(clusters), func(c schema.Cluster) bool { return c.Hosts == nil }))
	})
	inventory := r.Provider.Observe(ctx, OnGoogle(clusters))
	beside.Wait()
	for cluster, resources := range hosted.Owned {
		inventory.Owned[cluster] = append(inventory.Owned[cluster], resources...)
	}
	maps.Copy(inventory.Taken, hosted.Taken)
	maps.Copy(inventory.Unknown, hosted.Unknown)
	return inventory
}

// Expand implements providers.Provider.
func (r Router) Expand(c schema.Cluster, inventory providers.Inventory) []plan.Resource {
	return r.of(c).Expand(c, inventory)
}

// Start implements providers.Provider.
func (r Router) Start(ctx context.Context, c schema.Cluster, changes []plan.Change) []providers.Result {
	return r.of(c).Start(ctx, c, changes)
}

// Poll implements providers.Provider.
func (r Router) Poll(ctx context.Context, operation string) providers.Result {
	if strings.HasPrefix(operation, schema.ProviderHosts+":") {
		return r.Hosts.Poll(ctx, operation)
	}
	return r.Provider.Poll(ctx, operation)
}

// Mailbox implements providers.Provider.
func (r Router) Mailbox(ctx context.Context, c schema.Cluster) (objects.Store, error) {
	return r.of(c).Mailbox(ctx, c)
}

// BuiltImages implements providers.ImageKeeper.
func (r Router) BuiltImages(ctx context.Context, fleet string, clusters []schema.Cluster) ([]plan.ImageStatus, error) {
	return r.Provider.BuiltImages(ctx, fleet, OnGoogle(clusters))
}

// Diagnose checks what Google Cloud must allow, if the fleet uses it, and the
// logins to existing hosts.
func (r Router) Diagnose(ctx context.Context, fleet schema.Fleet) (checks []gcp.Check) {
	all := fleet.Clusters
	if fleet.Clusters = OnGoogle(all); len(fleet.Clusters) > 0 || len(all) == 0 || strings.HasPrefix(fleet.Store, "gs://") {
		checks = r.Provider.Diagnose(ctx, fleet)
	}
	for _, c := range all {
		if c.Hosts == nil || c.State == schema.StateTerminated {
			continue
		}
		count, problems := r.Hosts.Diagnose(ctx, c)
		for _, problem := range problems {
			checks = append(checks, gcp.Check{Name: "hosts", Subject: c.Name, Message: problem.Error(), Mend: []string{}})
		}
		if sound := count - len(problems); sound > 0 {
			message := fmt.Sprintf("%d of %d let muster in as root, and run a system that it can set up", sound, count)
			checks = append(checks, gcp.Check{Name: "hosts", Subject: c.Name, OK: true, Message: message, Mend: []string{}})
		}
	}
	return checks
}
