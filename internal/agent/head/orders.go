package head

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// mailboxTimeout leaves time for another attempt within one heartbeat.
const mailboxTimeout = wire.Heartbeat / 2

// readOrders polls the mailbox. A failed read, or a missing object, leaves the
// last orders in force.
func (l *loop) readOrders(ctx context.Context) {
	var (
		seen                  objects.Version
		unsaved               []byte
		failed, unkept, stuck routine.Complaint
	)
	for ctx.Err() == nil {
		began := time.Now()
		call, cancel := context.WithTimeout(ctx, mailboxTimeout)
		object, err := l.Mailbox.Get(call, wire.OrdersKey)
		cancel()
		took := time.Since(began)
		if !errors.Is(err, objects.ErrNotFound) {
			failed.Note(ctx, l.Log, "read orders", err)
		}
		if err == nil && object.Version != seen {
			seen = object.Version
			if usable := l.accept(object.Data); usable != nil {
				unsaved = usable
			}
		}
		var keepErr error
		unsaved, keepErr = l.keep(unsaved)
		unkept.Note(ctx, l.Log, "keep the orders", keepErr)
		stuck.Note(ctx, l.Log, "upgrade the head's agent", l.rescue(ctx))
		// Large orders are polled less often when Interval is very short.
		routine.Sleep(ctx, max(l.Interval, min(10*took, time.Second)))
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

// rescue upgrades a head whose own machine gets no assignment to do that by.
func (l *loop) rescue(ctx context.Context) error {
	l.mu.Lock()
	stranded := l.agents != nil && l.orders == nil || l.agents == nil && l.outdated
	l.mu.Unlock()
	if !stranded || l.Upgrade == nil || len(l.offered) == 0 {
		return nil
	}
	return l.Upgrade(ctx, l.offered)
}

// parse returns the orders also when they are not valid: those that cannot be
// read in full, as their envelope.
func (l *loop) parse(data []byte) (*wire.Orders, error) {
	orders, err := wire.Decode[wire.Orders](data, wire.Version)
	if err != nil {
		var e wire.Envelope
		_ = json.Unmarshal(data, &e) // What cannot be read stays zero.
		return &wire.Orders{Generation: e.Generation, Cluster: e.Cluster, Agents: e.Agents}, err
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
	if l.refused, l.offered = nil, agentsOf(orders, l.Cluster); err != nil {
		l.Log.Warn("refuse orders", "generation", orders.Generation, "error", err)
		unusable = &wire.Problem{Generation: orders.Generation, Message: fmt.Sprintf("the head cannot use these orders: %v", err), Rejected: true}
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

// agentsOf returns the agents of a cluster's orders, if those are well named.
func agentsOf(orders *wire.Orders, cluster string) map[string]string {
	var f faults
	if f.agents(orders); len(f) > 0 || orders.Cluster != cluster || len(orders.Agents) == 0 {
		return nil
	}
	return orders.Agents
}

// salvage returns the last valid orders with the agents, closures and tasks of later
// ones that were refused. The agent that they name may well be able to use them.
func salvage(last, refused *wire.Orders) *wire.Orders {
	if last == nil || refused == nil || refused.Cluster != last.Cluster || refused.Generation < last.Generation {
		return last
	}
	merged := *last
	if agents := agentsOf(refused, last.Cluster); agents != nil {
		merged.Agents = agents
	}
	if refused.Version == 0 {
		return &merged // An envelope says nothing of closures and tasks.
	}
	later := make(map[[2]string]wire.Closure, len(refused.Roster))
	for _, member := range refused.Roster {
		later[[2]string{member.Name, member.InstanceID}] = member.Close
	}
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
	l.alert.Raise()
	l.act.Raise()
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
