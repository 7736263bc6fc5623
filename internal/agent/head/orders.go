package head

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// mailboxTimeout leaves time for another attempt within one heartbeat.
const mailboxTimeout = wire.Heartbeat / 2

// readOrders polls the mailbox. A failed read, or a missing object, leaves the
// last orders in force.
func (l *loop) readOrders(ctx context.Context) {
	var (
		seen           objects.Version
		unsaved        []byte
		failed, unkept complaint
	)
	for ctx.Err() == nil {
		began := time.Now()
		call, cancel := context.WithTimeout(ctx, mailboxTimeout)
		object, err := l.Mailbox.Get(call, wire.OrdersKey)
		cancel()
		took := time.Since(began)
		if !errors.Is(err, objects.ErrNotFound) {
			failed.note(ctx, l.Log, "read orders", err)
		}
		if err == nil && object.Version != seen {
			seen = object.Version
			if usable := l.accept(object.Data); usable != nil {
				unsaved = usable
			}
		}
		var keepErr error
		unsaved, keepErr = l.keep(unsaved)
		unkept.note(ctx, l.Log, "keep the orders", keepErr)
		// Large orders are polled less often when Interval is very short.
		wait(ctx, max(l.Interval, min(10*took, time.Second)), nil)
	}
}

// keep saves new orders, and returns them if it could not yet. When the mailbox
// has given none that are usable, it brings back the saved ones.
func (l *loop) keep(unsaved []byte) ([]byte, error) {
	l.mu.Lock()
	open, ordered, unusable := l.agents != nil, l.orders != nil, l.unusable
	l.mu.Unlock()
	switch {
	case l.Keep == nil:
	case !open:
		return unsaved, nil
	case len(unsaved) > 0:
		if err := l.Keep.Save(unsaved); err != nil {
			return unsaved, err
		}
	case !ordered:
		saved, err := l.Keep.Load()
		if len(saved) == 0 {
			return nil, err
		}
		if orders, err := l.parse(saved); err == nil {
			l.adopt(salvage(orders, l.refused), unusable)
		}
	}
	return nil, nil
}

// parse returns the orders also when they can be read and are not valid.
func (l *loop) parse(data []byte) (*wire.Orders, error) {
	orders, err := wire.Decode[wire.Orders](data, wire.Version)
	if err != nil {
		return nil, err
	}
	return &orders, validate(&orders, l.Cluster)
}

// accept adopts what it can of new orders, and returns what is still to be saved:
// nil if it adopted nothing.
func (l *loop) accept(data []byte) (unsaved []byte) {
	orders, err := l.parse(data)
	l.mu.Lock()
	last, open := l.orders, l.agents != nil
	l.mu.Unlock()
	var unusable *wire.Problem
	if l.refused = nil; err != nil {
		var header struct {
			Generation int64 `json:"generation"`
		}
		_ = json.Unmarshal(data, &header) // The generation stays zero if even that is unreadable.
		l.Log.Warn("refuse orders", "generation", header.Generation, "error", err)
		unusable = &wire.Problem{Generation: header.Generation, Message: fmt.Sprintf("the head cannot use these orders: %v", err), Rejected: true}
		l.refused, orders = orders, salvage(last, orders)
		if data, err = json.Marshal(orders); orders == last || err != nil {
			l.update(func() { l.unusable = unusable })
			return nil
		}
	}
	// They are saved first, so that a restart cannot lift a closure that was
	// acknowledged. A failure is met, and logged, again.
	if open && l.Keep != nil && l.Keep.Save(data) == nil {
		data = []byte{}
	}
	l.adopt(orders, unusable)
	return data
}

// salvage returns the last valid orders with the closures and tasks of later
// ones that were refused.
func salvage(last, refused *wire.Orders) *wire.Orders {
	if last == nil || refused == nil || refused.Cluster != last.Cluster || refused.Generation < last.Generation {
		return last
	}
	later := make(map[[2]string]wire.Closure, len(refused.Roster))
	for _, member := range refused.Roster {
		later[[2]string{member.Name, member.InstanceID}] = member.Close
	}
	merged := *last
	merged.Roster, merged.Tasks = slices.Clone(last.Roster), refused.Tasks
	for i, member := range merged.Roster {
		var f faults
		closure, listed := later[[2]string{member.Name, member.InstanceID}]
		if f.closure(member.Name, closure); listed && len(f) == 0 {
			merged.Roster[i].Close = closure
		}
	}
	return &merged
}

func (l *loop) adopt(orders *wire.Orders, unusable *wire.Problem) {
	l.Log.Info("new orders", "generation", orders.Generation, "machines", len(orders.Roster))
	own := *orders
	own.Roster = l.withoutPredecessor(orders.Roster)
	var failed []wire.TaskResult
	own.Tasks, failed = soundTasks(orders.Tasks)
	l.update(func() {
		l.orders, l.unusable, l.unsound = &own, unusable, failed
		if l.agents != nil {
			l.agents.Assign(l.orders)
		}
	})
	l.alert.raise()
	l.act.raise()
}

// withoutPredecessor drops Final and Evict from a closure for the head that this
// one replaces. What is left keeps the daemons patient until the roster catches up.
func (l *loop) withoutPredecessor(roster []wire.Member) []wire.Member {
	if i := slices.IndexFunc(roster, l.isPredecessor); i >= 0 {
		roster = slices.Clone(roster)
		roster[i].Close.Final, roster[i].Close.Evict = false, false
	}
	return roster
}

func (l *loop) isPredecessor(member wire.Member) bool {
	return member.Name == l.Name && member.InstanceID != l.InstanceID
}
