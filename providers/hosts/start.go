package hosts

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// parallelHosts stays below the ten unfinished logins that a jump host's sshd allows.
const parallelHosts = 8

// Start implements providers.Provider. Only a reboot outlasts the call.
func (p *Provider) Start(ctx context.Context, cluster schema.Cluster, changes []plan.Change) []providers.Result {
	results := make([]providers.Result, len(changes))
	var work errgroup.Group
	work.SetLimit(parallelHosts)
	for i, c := range changes {
		work.Go(func() error {
			results[i].Operation, results[i].Err = p.start(ctx, cluster, c)
			return nil
		})
	}
	_ = work.Wait()
	return results
}

func (p *Provider) start(ctx context.Context, cluster schema.Cluster, c plan.Change) (operation string, err error) {
	switch {
	case c.Action == plan.Create && c.Kind == plan.Mailbox:
		return "", p.found(ctx, cluster)
	case c.Action == plan.Create && c.Kind == plan.Machine:
		return "", p.join(ctx, cluster, c.Desired)
	case c.Actual == nil:
	case c.Action == plan.Delete && c.Kind == plan.Mailbox:
		_, err := p.errand(ctx, c.Actual.Native.(observed).head, about(c.Actual), withAny, wire.ErrandDissolve)
		return "", err
	case c.Kind != plan.Machine:
	case c.Action == plan.Update && c.Token != "":
		return p.reboot(ctx, c)
	default:
		return "", p.alter(ctx, c)
	}
	return "", fmt.Errorf("%w: the provider cannot %s %s %s", providers.ErrRefused, c.Action, c.Kind, c.Name)
}

// about returns an errand that does nothing if the resource has had a successor.
func about(actual *plan.Resource) wire.Errand {
	return wire.Errand{Identity: wire.Identity{InstanceID: actual.ID}}
}

func newID() string {
	var id [8]byte
	_, _ = rand.Read(id[:])
	return strconv.FormatUint(binary.BigEndian.Uint64(id[:])>>1|1<<62, 10)
}

// found makes the mailbox on the head.
func (p *Provider) found(ctx context.Context, c schema.Cluster) error {
	head := target(c, c.Hosts.Head.Address)
	agent, _, err := p.equip(ctx, head)
	if err != nil {
		return err
	}
	e := wire.Errand{Identity: identity(c, c.HeadName(), "", ""), TakeOver: c.Hosts.TakeOver, Address: head.Address, Network: c.Hosts.Network}
	e.InstanceID = newID()
	_, err = p.errand(ctx, head, e, withUpload, wire.ErrandFound, agent)
	return err
}

// join takes a host in, and then records it. If it is cut off in between, a repeat
// finds the same ID on the host.
func (p *Provider) join(ctx context.Context, c schema.Cluster, desired *plan.Resource) error {
	head, host := target(c, c.Hosts.Head.Address), target(c, desired.Fields[addressField])
	mailbox := p.mailbox(head)
	earlier, err := readRecord(ctx, mailbox, desired.Name)
	if err != nil || earlier.Name != "" && !earlier.Spent {
		return blame(head, err)
	}
	object, err := mailbox.Get(ctx, wire.MailboxMarkKey)
	if err != nil {
		return blame(head, err)
	}
	mark, err := wire.Decode[wire.Mark](object.Data, wire.Version)
	if err != nil {
		return blame(head, err)
	}
	agent, arch, err := p.equip(ctx, host)
	if err != nil {
		return err
	}
	e := wire.Errand{Identity: identity(c, desired.Name, desired.Pool, mark.Head), TakeOver: c.Hosts.TakeOver, Spent: earlier.InstanceID}
	e.InstanceID = newID()
	outcome, err := p.errand(ctx, host, e, withUpload, wire.ErrandJoin, agent)
	if err != nil {
		return err
	}
	if _, err := netip.ParseAddr(outcome.Address); err != nil || outcome.InstanceID == "" || outcome.Hardware.CPUs < 1 {
		return blame(host, fmt.Errorf("its agent describes it as %+v", outcome))
	}
	return blame(head, record{
		Name: desired.Name, Pool: outcome.Pool, InstanceID: outcome.InstanceID, Joined: time.Now().UTC().Truncate(time.Second),
		Address: host.Address, IP: outcome.Address, Arch: arch, Hardware: outcome.Hardware, Setup: digest(outcome.Setup), stored: earlier.stored,
	}.write(ctx, mailbox))
}

// alter releases a host, begins its replacement or follows it to another address.
// One that has gone, or has been taken in again, is left alone.
func (p *Provider) alter(ctx context.Context, c plan.Change) error {
	found := c.Actual.Native.(observed)
	mailbox := p.mailbox(found.head)
	r, err := readRecord(ctx, mailbox, c.Name)
	if errors.Is(err, objstore.ErrNoStore) || err == nil && r.InstanceID != c.Actual.ID {
		return nil
	} else if err != nil {
		return blame(found.head, err)
	}
	switch host := found.host; c.Action {
	case plan.Delete:
		if !found.lost {
			_, err = p.errand(ctx, host, about(c.Actual), withAny, wire.ErrandLeave)
		}
		if err != nil {
			return fmt.Errorf("%w; it stays closed until it has been cleaned, so if it is gone for good, set nodes: %q: lost: true", err, c.Name)
		}
		return blame(found.head, mailbox.Delete(ctx, recordKey(r.Name), r.stored))
	case plan.Replace:
		r.Spent = true
	default:
		host.Address = c.Desired.Fields[addressField]
		_, err := p.run(ctx, host, nil, fmt.Sprintf(`grep -qsF "$1" %s || { echo "$2" >&2; exit %d; }`, wire.IdentityPath, wire.RefusedStatus), strconv.Quote(r.InstanceID),
			fmt.Sprintf("it is not the host that joined as %s from %s; remove that one and apply, and then add this one", r.Name, r.Address))
		if r.Address = host.Address; err != nil {
			return err
		}
	}
	return blame(found.head, r.write(ctx, mailbox))
}
