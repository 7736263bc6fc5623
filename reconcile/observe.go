package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// parallelClusters bounds how many clusters are read or written at once.
const parallelClusters = 64

// An observation is everything that one pass read.
type observation struct {
	// views is sorted by name, and includes clusters that were not selected.
	views     []*view
	inventory providers.Inventory
	// offline is set when all this was imagined from a description.
	offline bool
}

// observe reads the store, then the cloud, then each selected cluster's
// operations and mailbox.
func (r *run) observe(ctx context.Context) (observation, error) {
	var places []schema.GCP
	var reads errgroup.Group
	reads.Go(func() (err error) {
		places, err = store.Store{Objects: r.Store}.Places(ctx)
		return err
	})
	records, unreadable, err := store.Store{Objects: r.Store}.Records(ctx)
	if err = cmp.Or(err, reads.Wait()); err != nil {
		return observation{}, err
	}
	views := r.describedViews()
	for name, record := range records {
		views.of(name).record = record
	}
	for name, err := range unreadable {
		views.of(name).unknown = err
	}
	o := observation{inventory: r.Provider.Observe(ctx, r.neighbourhood(views, append(places, r.target.Places...)))}
	for name := range o.inventory.Owned {
		views.of(name)
	}
	for _, name := range r.target.Only {
		if r.seen {
			views.of(name)
		}
	}
	if o.views, err = views.sorted(r.target.Only); err != nil {
		return o, err
	}
	r.seen = true
	each(o.views, func(v *view) {
		v.actual, v.unknown = o.inventory.Owned[v.name], cmp.Or(v.unknown, o.inventory.Unknown[v.name])
		if v.removed() && v.record == nil {
			v.found = r.surmise(v)
			// Whether a cluster that was not asked about was read in full is not known.
			for _, err := range o.inventory.Unknown {
				v.unknown = cmp.Or(v.unknown, err)
			}
		}
		if v.unknown == nil && v.spec() != nil && r.target.selects(v.name) {
			var polls sync.WaitGroup
			polls.Go(func() { r.settle(ctx, v, o.inventory.Running) })
			v.unknown = r.readMailbox(ctx, v)
			polls.Wait()
		}
	})
	return o, context.Cause(ctx)
}

// neighbourhood returns what must be observed: the selected clusters, where
// they are described and where they were last put, and the clusters that share
// a project, and so a quota, with them. Places are where deleted clusters have
// left volumes.
func (r *run) neighbourhood(views views, places []schema.GCP) []schema.Cluster {
	var all []schema.Cluster
	for _, name := range slices.Sorted(maps.Keys(views)) {
		v := views[name]
		if v.described != nil {
			all = append(all, *v.described)
		}
		if v.record != nil && (v.described == nil || !samePlace(*v.described, v.record.Accepted.Spec)) {
			earlier := v.record.Accepted.Spec
			earlier.Fleet = r.target.Fleet.Name
			all = append(all, earlier)
		}
	}
	projects := map[string]bool{}
	for _, c := range all {
		if c.GCP != nil && r.target.selects(c.Name) {
			projects[c.GCP.Project] = true
		}
	}
	all = slices.DeleteFunc(all, func(c schema.Cluster) bool {
		return !r.target.selects(c.Name) && (c.GCP == nil || !projects[c.GCP.Project])
	})
	unnamed := len(r.target.Only) == 0 || slices.ContainsFunc(r.target.Only, func(name string) bool { return views[name] == nil })
	for _, place := range places {
		if unnamed && !slices.ContainsFunc(all, func(c schema.Cluster) bool {
			return c.GCP != nil && c.GCP.Project == place.Project && c.GCP.Zone == place.Zone
		}) {
			all = append(all, schema.Cluster{Fleet: r.target.Fleet.Name, GCP: &place})
		}
	}
	return all
}

func samePlace(a, b schema.Cluster) bool {
	if a.Hosts != nil && b.Hosts != nil {
		return a.Hosts.Head == b.Hosts.Head
	}
	return a.GCP != nil && b.GCP != nil && *a.GCP == *b.GCP
}

func (r *run) readMailbox(ctx context.Context, v *view) error {
	spec := *v.spec()
	if !v.has(plan.Mailbox) || spec.Fleet != r.target.Fleet.Name {
		return nil
	}
	if v.record != nil && v.record.Accepted.Spec.Fleet == spec.Fleet &&
		slices.ContainsFunc(v.actual, func(r plan.Resource) bool { return r.Kind == plan.Mailbox && r.Scope != spec.Place() }) {
		// The cluster is still where it was, whatever the config now says.
		spec = v.record.Accepted.Spec
	}
	mailbox, err := r.Provider.Mailbox(ctx, spec)
	if err != nil {
		return err
	}
	v.mailbox = mailbox
	var reads errgroup.Group
	reads.Go(func() (err error) {
		var object objects.Object
		if v.orders, object, err = read[wire.Orders](ctx, mailbox, wire.OrdersKey); err == nil {
			v.ordersVersion = object.Version
			v.ledger, err = planner.ReadLedger(v.orders)
		}
		return err
	})
	reads.Go(func() (err error) {
		v.requests, err = store.ReadRequests(ctx, mailbox)
		return err
	})
	reads.Go(func() (err error) {
		v.report, err = readReport(ctx, mailbox)
		return err
	})
	reads.Go(func() (err error) {
		v.custody, err = store.ReadCustody(ctx, mailbox)
		return err
	})
	return reads.Wait()
}

// clockSlack is how far a head's clock may be ahead of the mailbox's.
const clockSlack = 2 * time.Minute

func readReport(ctx context.Context, mailbox objects.Store) (*wire.Report, error) {
	report, object, err := read[wire.Report](ctx, mailbox, wire.ReportKey)
	if errors.Is(err, errDamaged) {
		return nil, nil // Only a head can mend its report, and bringing one back must not need it.
	}
	// A fast clock would keep a report current for long after its head fell silent.
	if latest := object.Updated.Add(clockSlack).UTC(); report != nil && !object.Updated.IsZero() && report.Time.After(latest) {
		report.Time = latest
	}
	return report, err
}

var errDamaged = errors.New("is damaged")

// read returns nil for a document that is not there.
func read[T any](ctx context.Context, mailbox objects.Store, key string) (*T, objects.Object, error) {
	object, err := mailbox.Get(ctx, key)
	if errors.Is(err, objects.ErrNotFound) {
		return nil, objects.Object{}, nil
	} else if err != nil {
		return nil, objects.Object{}, err
	}
	doc, err := wire.Decode[T](object.Data, wire.Version)
	if errors.Is(err, wire.ErrNewer) {
		return nil, objects.Object{}, fmt.Errorf("read %s in the mailbox: %w", key, err)
	} else if err != nil {
		return nil, objects.Object{}, fmt.Errorf("%s in the mailbox %w (%w); delete it, and apply will write it again", key, errDamaged, err)
	}
	return &doc, object, nil
}

// each calls work for every item, several at a time.
func each[T any](items []T, work func(T)) {
	var workers errgroup.Group
	workers.SetLimit(parallelClusters)
	for _, item := range items {
		workers.Go(func() error {
			work(item)
			return nil
		})
	}
	_ = workers.Wait()
}

// view returns the view of a cluster that the observation has.
func (o observation) view(cluster string) *view {
	return o.views[slices.IndexFunc(o.views, func(v *view) bool { return v.name == cluster })]
}
