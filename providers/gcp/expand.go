package gcp

import (
	"context"
	"slices"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A recipe is the Native of a desired resource. It knows the calls that make
// the resource, or change it in place.
type recipe interface {
	// target is the resource's partial URL in Compute, or empty elsewhere.
	target(plan.Ref) string
	start(ctx context.Context, p *Provider, c plan.Change) (operation string, err error)
}

// An expansion is a cluster's description beside what exists of it.
type expansion struct {
	site
	survey *survey
	actual []plan.Resource
}

// Expand implements providers.Provider.
func (p *Provider) Expand(c schema.Cluster, inventory providers.Inventory) []plan.Resource {
	e := expansion{site: site{c}, survey: &survey{project: c.GCP.Project}, actual: inventory.Owned[c.Name]}
	if all, _ := inventory.Native.(surveys); all[c.GCP.Project] != nil {
		e.survey = all[c.GCP.Project]
	}
	resources := slices.Concat(e.expandMailbox(), e.missingAccounts(), e.expandNetwork(), e.borrowPoolSubnets(), e.expandFabric(), e.expandVolumes(), e.expandBuilds(), e.expandMachines())
	for i, r := range resources {
		resources[i].Uses = append(resources[i].Uses, e.uses(r)...)
		if r.Busy == "" {
			resources[i].Busy = e.survey.running[r.Native.(recipe).target(r.Ref)]
		}
	}
	return resources
}

// find returns the cluster's actual resource of that kind and name, or a zero one.
func (e expansion) find(ref plan.Ref) plan.Resource {
	for _, r := range e.actual {
		if r.Kind == ref.Kind && r.Name == ref.Name {
			return r
		}
	}
	return plan.Resource{}
}
