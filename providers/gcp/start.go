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
	bulk := map[[2]string][]int{}
	for i, c := range changes {
		if c.Action == plan.Create && c.Desired != nil && c.Desired.Batched {
			alike := [2]string{c.Pool, c.Desired.Batch}
			bulk[alike] = append(bulk[alike], i)
			continue
		}
		calls.Go(func() error {
			operation, err := p.start(ctx, c)
			results[i] = providers.Result{Operation: operation, Err: explain(err)}
			return nil
		})
	}
	for _, alike := range bulk {
		for batch := range slices.Chunk(alike, bulkLimit) {
			calls.Go(func() error {
				names := make([]string, len(batch))
				for j, i := range batch {
					names[j] = changes[i].Name
				}
				desired := changes[batch[0]].Desired
				operation, err := desired.Native.(machineRecipe).insertMany(ctx, p, desired, names)
				for _, i := range batch {
					results[i] = providers.Result{Operation: operation, Err: explain(err)}
				}
				return nil
			})
		}
	}
	_ = calls.Wait()
	return results
}

func (p *Provider) start(ctx context.Context, c plan.Change) (operation string, err error) {
	switch {
	case c.Desired != nil && c.Desired.Borrowed, c.Actual != nil && c.Actual.Borrowed:
		return "", fmt.Errorf("%w: %s %s is not muster's to %s", providers.ErrRefused, c.Kind, c.Name, c.Action)
	case c.Action != plan.Create && c.Actual == nil:
	case c.Action == plan.Delete || c.Action == plan.Replace:
		return p.remove(ctx, c)
	case c.Action == plan.Update && c.Token != "":
		return p.reset(ctx, c)
	case c.Desired != nil:
		return c.Desired.Native.(recipe).start(ctx, p, c)
	case c.Action == plan.Update && c.Actual.Kind == plan.Volume:
		return p.unprotect(ctx, c)
	}
	return "", fmt.Errorf("%w: the provider cannot %s %s %s", providers.ErrRefused, c.Action, c.Kind, c.Name)
}

func (p *Provider) reset(ctx context.Context, c plan.Change) (string, error) {
	if err := p.sameMachine(ctx, c.Actual); err != nil {
		return "", err
	}
	project, zone := place(c.Actual.Ref)
	return started(p.instances.Reset(ctx, &computepb.ResetInstanceRequest{
		Project: project, Zone: zone, Instance: c.Actual.Name, RequestId: onlyOnce("reset", c.Token, c.Actual.ID),
	}))
}

var errSucceeded = errors.New("another has taken its name since the plan was made")

// sameMachine fails unless a name still belongs to the machine that was
// observed. Google's calls on machines take no such precondition.
func (p *Provider) sameMachine(ctx context.Context, actual *plan.Resource) error {
	project, zone := place(actual.Ref)
	current, err := p.instances.Get(ctx, &computepb.GetInstanceRequest{Project: project, Zone: zone, Instance: actual.Name})
	if err == nil && strconv.FormatUint(current.GetId(), 10) != actual.ID {
		return errSucceeded
	}
	return err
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
