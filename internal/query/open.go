package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// abandoned is the age at which another asker's query is removed. It leaves
// room for clocks that differ, and a follower puts its own back anyway.
const abandoned = 5 * wire.QueryLife

// edit replaces the open query of that ID, or removes it if q is nil.
func (c Client) edit(ctx context.Context, id string, q *wire.Query) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		object, err := c.Mailbox.Get(ctx, wire.QueriesKey)
		if err != nil && !errors.Is(err, objects.ErrNotFound) {
			return err
		}
		// A list that is missing or damaged holds nothing that will not be asked again.
		queries, err := wire.Decode[wire.Queries](object.Data, wire.Version)
		if errors.Is(err, wire.ErrNewer) {
			return fmt.Errorf("read %s: %w", wire.QueriesKey, err)
		}
		mine := func(other wire.Query) bool { return other.ID == id }
		if q == nil && !slices.ContainsFunc(queries.Open, mine) {
			return nil
		}
		open := slices.DeleteFunc(queries.Open, func(other wire.Query) bool {
			return mine(other) || time.Since(other.Renewed).Abs() > abandoned
		})
		if q != nil {
			if len(open) >= wire.MaxQueries {
				return fmt.Errorf("%d queries are open already; end a muster logs --follow, or try again later", len(open))
			}
			open = append(open, *q)
		}
		data, err := json.Marshal(wire.Queries{Version: wire.Version, Open: open})
		if err != nil {
			return err
		}
		if _, err = c.Mailbox.Put(ctx, wire.QueriesKey, data, object.Version); !errors.Is(err, objects.ErrConflict) {
			return err
		}
		if err := sleep(ctx, rand.N(2*c.Interval)); err != nil {
			return err
		}
	}
}

// withdraw has the head delete the answer. If it fails, the query lapses.
func (c Client) withdraw(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = c.edit(ctx, id, nil)
}
