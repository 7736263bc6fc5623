package simulation

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A sabotage makes muster break a rule, by lying to it or by acting in its name.
// Its zero value does nothing.
type sabotage struct {
	// process may replace the parts of a muster that is about to start.
	process func(*process)
	// target stands between a commit and the muster that loads it.
	target func(*commit) reconcile.Target
	// call and reply stand between a muster and the cloud.
	call, reply func(*exchange)
	// preview stands between a plan and the person who reads it.
	preview func(plan.Plan) plan.Plan
	// scheduler acts after each pass of a head.
	scheduler func(*site)
}

// A crooked provider changes what it has seen, what it starts or where its mailboxes are.
type crooked struct {
	providers.Provider
	observed func(*providers.Inventory)
	starting func([]plan.Change)
	mailbox  func(objects.Store) objects.Store
}

func (c crooked) install(p *process) { c.Provider = p.Provider; p.Provider = c }

func (c crooked) Observe(ctx context.Context, clusters []schema.Cluster) providers.Inventory {
	inventory := c.Provider.Observe(ctx, clusters)
	if c.observed != nil {
		c.observed(&inventory)
	}
	return inventory
}

func (c crooked) Start(ctx context.Context, cluster schema.Cluster, changes []plan.Change) []providers.Result {
	if changes = slices.Clone(changes); c.starting != nil {
		c.starting(changes)
	}
	return c.Provider.Start(ctx, cluster, changes)
}

func (c crooked) Mailbox(ctx context.Context, cluster schema.Cluster) (objects.Store, error) {
	mailbox, err := c.Provider.Mailbox(ctx, cluster)
	if c.mailbox != nil {
		mailbox = c.mailbox(mailbox)
	}
	return mailbox, err
}

// misread returns a sabotage that edits each design as muster loads it.
func misread(edit func(*design)) sabotage {
	return sabotage{target: func(c *commit) reconcile.Target {
		forged := commit{number: c.number, made: c.made, designs: map[string]design{}}
		for name, d := range c.sound().designs {
			if own, ok := c.designs[name]; ok {
				d = own
			} else {
				d.terminated = true
			}
			d = d.clone()
			edit(&d)
			forged.designs[name] = d
		}
		return forged.target()
	}}
}

// forge returns a sabotage that edits the replies to reads of a path.
func forge(suffix string, edit func([]byte) []byte) sabotage {
	return sabotage{reply: func(x *exchange) {
		if strings.HasSuffix(x.URL.Path, suffix) && x.Method == http.MethodGet && x.accepted() {
			x.reply.Body = bytes.NewBuffer(edit(x.reply.Body.Bytes()))
		}
	}}
}

func replacing(from, to string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(from), []byte(to)) }
}

// leaseless is a mailbox in which every writer gets the lease.
type leaseless struct{ objects.Store }

func (l leaseless) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	if key == wire.LeaseKey {
		return 1, nil
	}
	return l.Store.Put(ctx, key, data, version)
}
