// Package providers defines what the reconciler needs from a cloud.
package providers

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Provider observes and changes one kind of infrastructure. It makes no
// choices: names, counts and order are the planner's. The interface grows only
// by optional interfaces beside it.
type Provider interface {
	// Observe reads what exists where the clusters live, listing each project
	// once. What it cannot read goes in Inventory.Unknown.
	Observe(ctx context.Context, clusters []schema.Cluster) Inventory

	// Expand returns the resources that a cluster needs, each after those that
	// it needs in turn. It is pure.
	Expand(cluster schema.Cluster, inventory Inventory) []plan.Resource

	// Start begins one cluster's changes without waiting for them, and returns
	// a Result for each. Starting a change twice makes nothing twice. A Create may
	// take only a first step, such as making something Ancillary; it is then
	// planned and started again.
	//
	// A Delete removes Actual, and so does a Replace, whose second half comes as
	// a Create in a later pass. What is already gone is no error, and a machine
	// that has taken Actual's name is left alone. A volume whose
	// "deletionProtection" field is not "false" is refused.
	//
	// An Update that has a Token resets the machine, or applies its Remedy. One of
	// a volume that has no Desired turns its protection off. For a change with no
	// Desired, only the cluster's name and fleet count.
	Start(ctx context.Context, cluster schema.Cluster, changes []plan.Change) []Result

	// Poll says how an operation that Start returned is going. One that cannot
	// be read is still running; one that the cloud has forgotten is finished.
	Poll(ctx context.Context, operation string) Result

	// Mailbox opens a cluster's mailbox, without calling the cloud.
	Mailbox(ctx context.Context, cluster schema.Cluster) (objects.Store, error)
}

// An ImageResolver is a Provider whose images come in families.
type ImageResolver interface {
	// ResolveImage returns the one image that a path stands for now.
	ResolveImage(ctx context.Context, image string) (string, error)
}

// An Inventory is what a provider found.
type Inventory struct {
	// Owned holds what carries the fleet's mark, by cluster. It includes
	// clusters that were not asked about.
	Owned map[string][]plan.Resource
	// Taken holds every name in use, whoever uses it.
	Taken map[plan.Ref]bool
	// Unknown gives the reason for each cluster that was not read in full.
	Unknown map[string]error
	// Quotas holds the limits that the clusters draw on. Planned is left zero.
	Quotas []plan.Quota
	// Reservations holds those that the clusters name.
	Reservations []plan.Reservation
	// Facts holds what else policy needs to know.
	Facts plan.Facts
	// Running holds operations that are known to be unfinished, and so need no
	// Poll. Those that it lacks ended before the resources were listed, or are of
	// a kind that cannot be listed.
	Running map[string]bool
	// Native is the provider's own, for Expand.
	Native any
}

// A Result is the state of a started change. The zero Result is success.
type Result struct {
	// Operation is set while the change is under way. Changes that were sent
	// together share one. It can be stored, and polled by another process.
	Operation string
	// Err gives the cloud's reason for a failure.
	Err error
}

// ErrRefused marks a failure that only a person can mend, such as a missing
// permission or image. Any other failure may clear by itself.
var ErrRefused = errors.New("refused")
