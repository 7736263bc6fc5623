package gcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Start implements providers.Provider.
func (p *Provider) Start(ctx context.Context, _ schema.Cluster, changes []plan.Change) []providers.Result {
	results := make([]providers.Result, len(changes))
	var calls errgroup.Group
	calls.SetLimit(parallelCalls)
	for _, batch := range batches(changes) {
		calls.Go(func() error {
			var operation string
			var err error
			if first := changes[batch[0]]; inBulk(first) {
				names := make([]string, len(batch))
				for j, i := range batch {
					names[j] = changes[i].Name
				}
				operation, err = first.Desired.Native.(machineRecipe).insertMany(ctx, p, first.Desired, names)
			} else {
				operation, err = p.start(ctx, first)
			}
			for _, i := range batch {
				results[i] = providers.Result{Operation: operation, Err: explain(err)}
			}
			return nil
		})
	}
	_ = calls.Wait()
	return results
}

func inBulk(c plan.Change) bool {
	return c.Action == plan.Create && c.Desired != nil && c.Desired.Batched
}

// batches sorts the changes' indices into those that one call carries out: new
// machines that are alike, the withdrawals from one request, or else one change.
func batches(changes []plan.Change) (all [][]int) {
	type key struct {
		pool, batch, queue string
		domain             int
	}
	alike := map[key][]int{}
	for i, c := range changes {
		var k key
		switch {
		case inBulk(c):
			k.pool, k.batch = c.Pool, c.Desired.Batch
			_, k.domain = c.Desired.Native.(machineRecipe).domain(c.Name)
		case c.Actual != nil && c.Actual.Queued && (c.Action == plan.Delete || c.Action == plan.Replace):
			k.queue = c.Actual.Native.(queued).group
		default:
			all = append(all, []int{i})
			continue
		}
		alike[k] = append(alike[k], i)
	}
	for _, indices := range alike {
		all = slices.AppendSeq(all, slices.Chunk(indices, bulkLimit))
	}
	return all
}

func (p *Provider) start(ctx context.Context, c plan.Change) (operation string, err error) {
	switch {
	case c.Desired != nil && c.Desired.Borrowed, c.Actual != nil && c.Actual.Borrowed:
		return "", fmt.Errorf("%w: %s %s is not muster's to %s", providers.ErrRefused, c.Kind, c.Name, c.Action)
	case c.Action != plan.Create && c.Actual == nil:
	case c.Action == plan.Delete || c.Action == plan.Replace:
		return p.remove(ctx, c)
	case c.Action == plan.Update && c.Token != "":
		return p.remedy(ctx, c)
	case c.Desired != nil:
		return c.Desired.Native.(recipe).start(ctx, p, c)
	case c.Action == plan.Update && c.Actual.Kind == plan.Volume:
		return p.unprotect(ctx, c)
	}
	return "", fmt.Errorf("%w: the provider cannot %s %s %s", providers.ErrRefused, c.Action, c.Kind, c.Name)
}

var errSucceeded = errors.New("another has taken its name since the plan was made")

// sameMachine fails unless a name still belongs to the machine that was
// observed. Google's calls on machines take no such precondition.
func (p *Provider) sameMachine(ctx context.Context, actual *plan.Resource) error {
	_, err := p.currentMachine(ctx, actual)
	return err
}

func (p *Provider) currentMachine(ctx context.Context, actual *plan.Resource) (*computepb.Instance, error) {
	project, zone := place(actual.Ref)
	current, err := p.instances.Get(ctx, &computepb.GetInstanceRequest{Project: project, Zone: zone, Instance: actual.Name})
	if err == nil && strconv.FormatUint(current.GetId(), 10) != actual.ID {
		return nil, errSucceeded
	}
	return current, err
}

// place returns a resource's project, and its zone or region if it has one.
func place(ref plan.Ref) (project, location string) {
	project, location, _ = strings.Cut(ref.Scope, "/")
	return project, location
}

// sets reports whether a change sets a field.
func sets(c plan.Change, field string) bool {
	return slices.ContainsFunc(c.Fields, func(f plan.Field) bool { return f.Name == field })
}
