package store

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/objects"
)

const (
	custodyKey = "custody.json"
	// OwnerRefresh is how often a loop renews its claim.
	OwnerRefresh = time.Hour
	// OwnerLapse is how long the claim outlasts a loop that has gone for good.
	OwnerLapse = 72 * time.Hour
)

// Custody says who may change a cluster. It is kept in the mailbox, where every
// writer sees it whichever store they use, and needs no lease.
type Custody struct {
	Version int `json:"version"`
	// Owner is the loop that looks after the cluster, if one does.
	Owner *Owner `json:"owner,omitempty"`
	// Suspended remembers the config's word, for when a later commit is unreadable.
	// SuspendedBy is the commit that began the suspension, which no older one ends.
	Suspended   bool   `json:"suspended,omitempty"`
	SuspendedBy string `json:"suspendedBy,omitempty"`
	Pause       *Pause `json:"pause,omitempty"`
}

// An Owner is a scheduled loop.
type Owner struct {
	Actor string `json:"actor"`
	// Source is the repo and branch that it follows.
	Source string    `json:"source"`
	Seen   time.Time `json:"seen"`
}

// A Pause holds the loop off, and lets a person apply.
type Pause struct {
	Actor  string    `json:"actor"`
	Reason string    `json:"reason,omitempty"`
	Until  time.Time `json:"until"`
}

func (p Pause) String() string {
	text := fmt.Sprintf("paused by %s until %s", p.Actor, p.Until.UTC().Format(time.RFC3339))
	if p.Reason != "" {
		text += ": " + p.Reason
	}
	return text
}

// Paused reports whether a pause is in force.
func (c Custody) Paused(now time.Time) bool { return c.Pause != nil && now.Before(c.Pause.Until) }

// Owned reports whether a loop has a claim that has not lapsed.
func (c Custody) Owned(now time.Time) bool {
	return c.Owner != nil && now.Sub(c.Owner.Seen) < OwnerLapse
}

// ReadCustody returns a cluster's custody, which is zero until it is first set.
func ReadCustody(ctx context.Context, mailbox objects.Store) (Custody, error) {
	custody, _, err := readCustody(ctx, mailbox)
	return custody, err
}

func readCustody(ctx context.Context, mailbox objects.Store) (Custody, objects.Version, error) {
	return readMailbox[Custody](ctx, mailbox, custodyKey, "ends any pause")
}

// EditCustody changes a cluster's custody, keeping what others write meanwhile.
func EditCustody(ctx context.Context, mailbox objects.Store, edit func(*Custody)) error {
	return update(ctx, mailbox, custodyKey, readCustody, func(custody *Custody) bool {
		edit(custody)
		custody.Version = Version
		return true
	})
}
