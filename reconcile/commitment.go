package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// BuyCommitment buys the commitment that a pool's entry describes, and returns
// its quote as it then stands. No pass ever does: it cannot be cancelled. An
// error from confirm, which is shown the price, stops it. One that is bought
// already is returned without asking.
func (r *Reconciler) BuyCommitment(ctx context.Context, target Target, cluster, pool string, confirm func(plan.Quote) error) (plan.Quote, error) {
	seller, ok := r.Provider.(providers.Committer)
	if !ok {
		return plan.Quote{}, errors.New("this provider sells no commitments")
	}
	target.Only = []string{cluster}
	shown, err := r.quote(ctx, target, pool)
	if err != nil || shown.State == plan.QuoteBought {
		return shown.Quote, err
	}
	if _, err := shown.name(seller); err != nil {
		return shown.Quote, err
	}
	if err := confirm(shown.Quote); err != nil {
		return shown.Quote, err
	}
	// The question may have stood for a long time.
	o, err := r.quote(ctx, target, pool)
	if err != nil || o.State == plan.QuoteBought {
		return o.Quote, err
	}
	name, err := o.name(seller)
	if err != nil {
		return o.Quote, err
	}
	run := r.newRun(target, time.Time{})
	note := fmt.Sprintf("buy commitment %s: %d %s for %s, $%.2f in all", name, o.Machines, o.MachineType, o.Term, *o.Total)
	if err := run.journal(ctx, o.view, store.Entry{Event: store.Requested, Note: note}); err != nil {
		return o.Quote, err
	}
	result, err := r.await(ctx, seller.Commit(ctx, *o.view.described, pool, name))
	if err != nil {
		return o.Quote, fmt.Errorf("%w; the purchase may go through, and running the command again buys nothing twice", err)
	}

	// The cloud's list decides: a call can fail after it has bought, or because a rival has.
	after, err := r.quote(ctx, target, pool)
	if after.State == plan.QuoteBought {
		return after.Quote, run.journal(ctx, o.view, store.Entry{Event: store.Served, Note: note + ": bought"})
	}
	if result.Err != nil {
		err = errors.Join(result.Err, run.journal(ctx, o.view, store.Entry{Event: store.Failed, Note: note + ": " + result.Err.Error()}))
	} else if err == nil {
		err = errors.New("the cloud does not list it yet")
	}
	return o.Quote, fmt.Errorf("buy commitment %s: %w; running the command again buys nothing twice", name, err)
}

// An offer is a quote with the pass that it came from.
type offer struct {
	plan.Quote
	view  *view
	pass  *pass
	fleet []schema.Cluster
}

func (r *Reconciler) quote(ctx context.Context, target Target, pool string) (offer, error) {
	cluster := target.Only[0]
	p, err := r.newRun(target, time.Time{}).pass(ctx)
	if err != nil {
		return offer{}, err
	}
	o := offer{view: p.view(cluster), pass: p, fleet: target.Fleet.Clusters}
	if o.view.described == nil {
		return o, refuse("cluster %s is not described, or has mistakes; see muster validate", cluster)
	}
	if o.view.unknown != nil {
		return o, fmt.Errorf("cluster %s: %w", cluster, o.view.unknown)
	}
	quotes := p.plan.Clusters[slices.Index(p.shown, o.view)].Commitments
	i := slices.IndexFunc(quotes, func(q plan.Quote) bool { return q.Pool == pool })
	if i < 0 {
		return o, refuse("cluster %s has no pool %s with a resource commitment; add one with muster commitment add", cluster, pool)
	}
	if o.Quote = quotes[i]; o.State == plan.QuoteUnknown {
		place := o.view.described.GCP.Project + "/" + o.view.described.GCP.Region()
		return o, fmt.Errorf("list the commitments of %s: %s", place, p.inventory.Facts.CommitmentErrors[place])
	}
	return o, nil
}

// name returns what to buy, or why nothing may be.
func (o offer) name(seller providers.Committer) (string, error) {
	c := *o.view.described
	if i := slices.IndexFunc(o.view.findings, func(f plan.Finding) bool { return f.Severity == plan.Deny }); i >= 0 {
		return "", refuse("nothing was bought, since the config is denied: %s", o.view.findings[i].Message)
	}
	if c.State == schema.StateTerminated {
		return "", refuse("nothing was bought, since cluster %s is %s", c.Name, c.State)
	}
	for _, held := range o.pass.inventory.Reservations {
		named := held.Name == c.Pools[o.Pool].Capacity.Reservation && held.Project == c.GCP.Project && held.Zone == c.GCP.Zone
		if named && held.Exists && held.Count != o.Machines {
			return "", refuse("nothing was bought, since reservation %s holds %d machines and a commitment must cover them all; "+
				"run muster commitment add %s %s --term %s --machines %[2]d", held.Name, held.Count, c.Name, o.Pool, o.Term)
		}
	}
	name, err := seller.CommitmentName(c, o.Pool, o.pass.inventory)
	switch committed, room := o.coverage(); {
	case err != nil:
		return "", refuse("nothing was bought: %w", err)
	case committed > 0 && committed+o.Machines > room:
		return "", refuse("nothing was bought, since the fleet is committed to %d %s in %s already, and its pools there have at most %d; "+
			"a commitment adds to the earlier ones, so give machines only what they leave uncovered", committed, o.MachineType, c.GCP.Region(), room)
	case o.Total == nil:
		return "", refuse("nothing was bought, since the price is unknown; give Google's hourly price as fleet: prices: machines: %q: %q", o.MachineType, o.Term)
	}
	return name, nil
}

// coverage counts the machines of the quote's type that the fleet is committed
// to, and those that it can run on a commitment. One serves its whole project and
// region, whatever has been renamed or edited since it was bought.
func (o offer) coverage() (committed, room int) {
	project, region := o.view.described.GCP.Project, o.view.described.GCP.Region()
	for _, p := range o.pass.inventory.Facts.Commitments {
		if !p.Ended && p.Project == project && p.Region == region && p.MachineType == o.MachineType {
			committed += p.Machines
		}
	}
	for _, c := range o.fleet {
		for _, pool := range c.Pools {
			covered := pool.Capacity.Model == schema.ModelOnDemand || pool.Capacity.Model == schema.ModelReservation
			if covered && c.GCP != nil && pool.MachineType == o.MachineType && c.State != schema.StateTerminated && c.GCP.Project == project && c.GCP.Region() == region {
				room += pool.MaxSize
			}
		}
	}
	return committed, room
}
