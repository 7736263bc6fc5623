package hosts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/openssh"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// observed is the Native of an actual resource.
type observed struct {
	head, host openssh.Target
	// lost is set for a host that is to be forgotten without being cleaned.
	lost bool
}

// Observe implements providers.Provider. Of several descriptions of one cluster, a
// later one is tried only if the head of the earlier has no mailbox of it.
func (p *Provider) Observe(ctx context.Context, clusters []schema.Cluster) providers.Inventory {
	inventory := providers.Inventory{Owned: map[string][]plan.Resource{}, Taken: map[plan.Ref]bool{}, Unknown: map[string]error{}}
	descriptions := map[string][]schema.Cluster{}
	for _, c := range clusters {
		descriptions[c.Name] = append(descriptions[c.Name], c)
	}
	var mu sync.Mutex
	var reads sync.WaitGroup
	for name, all := range descriptions {
		reads.Go(func() {
			for _, c := range all {
				found, own, err := p.survey(ctx, c)
				mu.Lock()
				for _, r := range found {
					inventory.Taken[r.Ref] = true
				}
				if err != nil {
					inventory.Unknown[name] = err
				} else if own {
					inventory.Owned[name] = found
				}
				mu.Unlock()
				if own || err != nil {
					return
				}
			}
		})
	}
	reads.Wait()
	return inventory
}

// survey returns what a cluster's head has a record of, and whether that is the cluster's.
func (p *Provider) survey(ctx context.Context, c schema.Cluster) (found []plan.Resource, own bool, err error) {
	head := target(c, c.Hosts.Head.Address)
	// The mark's key starts as the records' do.
	all, err := p.mailbox(head).ReadAll(ctx, strings.TrimSuffix(recordPrefix, "/"))
	if errors.Is(err, objstore.ErrNoStore) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, blame(head, err)
	}
	mark, err := wire.Decode[wire.Mark](all[wire.MailboxMarkKey].Data, wire.Version)
	if err != nil {
		return nil, false, blame(head, fmt.Errorf("read %s/%s: %w", wire.MailboxDir, wire.MailboxMarkKey, err))
	}
	mailbox := mailboxOf(mark.Cluster, mark.Name, mark.Network)
	mailbox.ID, mailbox.Native = mark.ID, observed{head: head}
	found = append(found, mailbox)
	described := map[string]bool{}
	for _, desired := range p.Expand(c, providers.Inventory{}) {
		described[desired.Name] = c.State != schema.StateTerminated
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if !strings.HasPrefix(key, recordPrefix) {
			continue
		}
		r, err := decodeRecord(key, all[key])
		if err != nil {
			return nil, false, blame(head, err)
		}
		// One that left the config between the halves of a replacement must still be cleaned.
		if !r.Spent || !described[r.Name] {
			found = append(found, r.resource(mark.Name, observed{head: head, host: target(c, r.Address), lost: c.Nodes[r.Name].Lost}))
		}
	}
	if mark.Cluster != c.Name {
		return nil, false, nil // Making the mailbox fails, and says whose is there.
	}
	return found, mark.Fleet == c.Fleet, nil
}

func (r record) resource(head string, native observed) plan.Resource {
	afterwards := "cleaned and left running"
	if native.lost {
		afterwards = "forgotten as it is"
	}
	return plan.Resource{
		Ref: plan.Ref{Kind: plan.Machine, Scope: head, Name: r.Name}, Pool: r.Pool, Adopted: true,
		ID: r.InstanceID, Address: r.IP, Created: r.Joined, Hardware: r.machineType(), Native: native,
		Fields: map[string]string{addressField: r.Address, setupField: r.Setup},
		Aliases: map[string]string{
			"afterwards": afterwards,
			"enrolment":  fmt.Sprintf("its agent has not enrolled yet; from %s it must reach the head's TCP port 721", r.IP),
		},
	}
}
