package providertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// sweepOrder puts each kind before those that it keeps from being deleted.
var sweepOrder = []plan.Kind{
	plan.Builder, plan.Machine, plan.Queue, plan.Template, plan.Placement, plan.Volume, plan.Image, plan.Peering,
	plan.Address, plan.NAT, plan.Firewall, plan.Subnet, plan.Network, plan.Access, plan.Account, plan.Mailbox,
}

// Sweep deletes all that carries a cluster's mark, protected volumes included,
// wherever Run was cut off. It tries until nothing is left or ctx ends.
func Sweep(ctx context.Context, provider providers.Provider, cluster schema.Cluster) error {
	for delay := time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
		inventory := provider.Observe(ctx, []schema.Cluster{cluster})
		left, err := inventory.Owned[cluster.Name], inventory.Unknown[cluster.Name]
		if err == nil && len(left) == 0 && !slices.ContainsFunc(provider.Expand(cluster, inventory), beingMade) || errors.Is(err, providers.ErrRefused) {
			return err
		}
		slices.SortFunc(left, func(a, b plan.Resource) int {
			return slices.Index(sweepOrder, a.Kind) - slices.Index(sweepOrder, b.Kind)
		})
		var names []string
		for _, r := range left {
			names = append(names, string(r.Kind)+" "+r.Name)
			if r.Kind != left[0].Kind {
				continue
			}
			c := plan.Change{Action: plan.Delete, Actual: &r}
			if r.Kind == plan.Volume && r.Fields["deletionProtection"] != "false" {
				c.Action = plan.Update
			}
			if failure := carryOut(ctx, provider, cluster, c); failure != nil {
				err = failure
			} else {
				delay = time.Millisecond
			}
		}
		select {
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("these may be left of cluster %s: %q", cluster.Name, names), err)
		case <-time.After(delay):
		}
	}
}

func beingMade(desired plan.Resource) bool { return desired.Busy != "" && !desired.Borrowed }

// carryOut starts a change and waits for its end.
func carryOut(ctx context.Context, provider providers.Provider, cluster schema.Cluster, c plan.Change) error {
	c.Kind, c.Name, c.Pool = subject(c).Kind, subject(c).Name, subject(c).Pool
	if c.Desired == nil {
		cluster = schema.Cluster{Name: cluster.Name, Fleet: cluster.Fleet}
	}
	result := provider.Start(ctx, cluster, []plan.Change{c})[0]
	for delay := time.Millisecond; result.Operation != ""; delay = min(2*delay, 2*time.Second) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(delay):
			result = provider.Poll(ctx, result.Operation)
		}
	}
	return result.Err
}
