package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

const (
	// Term is how long a lease lasts without being renewed.
	Term = time.Minute
	// abandonedAfter is the age at which a lease is taken without watching it
	// for a term. It is far beyond any plausible disagreement between clocks.
	abandonedAfter = 10 * Term
)

// ErrLeaseLost is the cause with which a lease's context ends.
var ErrLeaseLost = errors.New("the lease could not be renewed")

// A HeldError says who has the lease.
type HeldError struct {
	Holder Holder
	// own is set if it is the claim's earlier lease, which was lost or could not be given back.
	own bool
}

func (e *HeldError) Error() string {
	if e.own {
		return "this process lost touch with its own lease, which takes a minute to expire"
	}
	return fmt.Sprintf("the lease is held by %s (process %d) since %s", e.Holder.Actor, e.Holder.PID, e.Holder.Since.UTC().Format(time.RFC3339))
}

type leaseFile struct {
	Version int `json:"version"`
	Holder
}

// A Claim is one writer's effort to get a cluster's lease.
//
// It judges expiry on its own clock, by watching the lease go unrenewed for a
// whole term, so it does not depend on the holder's clock.
type Claim struct {
	Mailbox objects.Store
	Actor   string

	seen   objects.Version
	seenAt time.Time
	// written is the last lease that the claim sent.
	written []byte
}

// Try takes the lease, or returns a *HeldError. Call it again to keep waiting.
func (c *Claim) Try(ctx context.Context) (*Lease, error) {
	current, err := c.Mailbox.Get(ctx, wire.LeaseKey)
	if err != nil && !errors.Is(err, objects.ErrNotFound) {
		return nil, fmt.Errorf("take the lease: %w", err)
	}
	if err == nil {
		if current.Version != c.seen {
			c.seen, c.seenAt = current.Version, time.Now()
		}
		// A lease that cannot be decoded expires like any other.
		file, _ := wire.Decode[leaseFile](current.Data, Version)
		abandoned := !current.Updated.IsZero() && time.Since(current.Updated) > abandonedAfter
		if time.Since(c.seenAt) < Term && !abandoned && !file.dead() {
			return nil, &HeldError{Holder: file.Holder, own: c.written != nil && bytes.Equal(current.Data, c.written)}
		}
	}
	data, err := json.Marshal(leaseFile{Version, self(c.Actor)})
	if err != nil {
		return nil, err
	}
	c.written = data
	sent := time.Now()
	version, err := c.Mailbox.Put(ctx, wire.LeaseKey, data, current.Version)
	if errors.Is(err, objects.ErrConflict) {
		return c.Try(ctx)
	} else if err != nil {
		return nil, fmt.Errorf("take the lease: %w", err)
	}
	lease := &Lease{mailbox: c.Mailbox, data: data, version: version, release: make(chan struct{}), done: make(chan struct{})}
	lease.ctx, lease.cancel = context.WithCancelCause(ctx)
	go lease.renew(sent)
	return lease, nil
}

// A Lease is the right to write to a cluster. It renews itself until released.
type Lease struct {
	mailbox       objects.Store
	data          []byte
	version       objects.Version
	ctx           context.Context
	cancel        context.CancelCauseFunc
	release, done chan struct{}
}

// Context ends half a term after the last renewal was sent, which leaves the
// other half for calls in flight to land. Every write must use it.
func (l *Lease) Context() context.Context { return l.ctx }

func (l *Lease) renew(sent time.Time) {
	defer close(l.done)
	expiry := time.AfterFunc(Term/2-time.Since(sent), func() { l.cancel(ErrLeaseLost) })
	defer expiry.Stop()
	for {
		select {
		case <-l.release:
			return
		case <-l.ctx.Done():
			return
		case <-time.After(Term / 6):
		}
		sent = time.Now()
		version, err := l.mailbox.Put(l.ctx, wire.LeaseKey, l.data, l.version)
		switch {
		case err == nil:
			l.version = version
			expiry.Reset(Term/2 - time.Since(sent))
		case errors.Is(err, objects.ErrConflict):
			l.cancel(ErrLeaseLost)
		}
	}
}

// Release gives the lease up, even after the work was cancelled. If that
// fails, the lease expires instead. So does one that was lost, since calls that
// were cut off with it may still be on their way.
func (l *Lease) Release() {
	close(l.release)
	<-l.done
	if l.cancel(nil); errors.Is(context.Cause(l.ctx), ErrLeaseLost) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), 5*time.Second)
	defer cancel()
	_ = l.mailbox.Delete(ctx, wire.LeaseKey, l.version)
}
