package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// reached reports whether the cluster is as the target describes it, but for the
// mending of single machines, which can take weeks and is no part of any commit.
func (v *view) reached() bool {
	return !v.repairing && v.unknown == nil && v.ledger.Phase != plan.PhaseFailed &&
		!slices.ContainsFunc(v.work.Changes, func(c plan.Change) bool { return c.Remedy == "" || c.Pool == "" })
}

// nextRecord returns the record as it should now be, and whether that differs
// from the stored one.
func (r *run) nextRecord(v *view) (*store.Record, bool) {
	next := store.Record{Creator: r.Actor, Created: time.Now().UTC().Truncate(time.Second)}
	if r.looping && r.target.Author != "" {
		next.Creator = r.target.Author // The loop only did as the commit said.
	}
	if v.record != nil {
		next = *v.record
	}
	next.Accepted, next.Attempts = v.goal, maps.Clone(v.attempts)
	if v.reached() {
		next.Applied = &v.goal
	}
	return &next, v.record == nil || !same(next, v.record)
}

// act starts a cluster's steps. The intent is stored before them and their
// operations after, and a process killed in between loses only the operations'
// names: the next pass finds their work by listing.
func (r *run) act(ctx context.Context, v *view) error {
	if v.mailbox == nil && !v.forgetting {
		// The lease lives in the mailbox, so that alone is made without it.
		v.work.Changes = slices.DeleteFunc(slices.Clone(v.work.Changes), func(c plan.Change) bool { return c.Kind != plan.Mailbox })
	}
	steps := v.steps()
	if err := v.checkSteps(steps); err != nil {
		return err
	}
	if v.forgetting && (len(steps) == 0 || v.mailbox == nil || slices.ContainsFunc(steps, func(c plan.Change) bool { return c.Kind == plan.Mailbox })) {
		return r.forget(ctx, v, steps)
	}
	if !v.repairing && !v.forgetting && (v.record == nil || !same(v.record.Accepted.Spec, v.goal.Spec)) {
		if err := r.journal(ctx, v, store.Entry{Event: store.Accepted, Findings: v.findings}); err != nil {
			return err
		}
	}
	if v.reached() && (v.record == nil || v.record.Applied == nil || !same(v.record.Applied.Spec, v.goal.Spec)) {
		if err := r.journal(ctx, v, store.Entry{Event: store.Applied}); err != nil {
			return err
		}
	}
	if len(steps) > 0 {
		if err := r.announce(ctx, v, steps); err != nil {
			return err
		}
		if err := r.sendOrders(ctx, v); err != nil {
			return err
		}
		r.start(ctx, v, slices.DeleteFunc(steps, planner.Ordered))
	}
	for _, failure := range v.failures {
		if err := r.journal(ctx, v, store.Entry{Event: store.Failed, Note: failure}); err != nil {
			return err
		}
	}
	return r.save(ctx, v)
}

func (r *run) announce(ctx context.Context, v *view, steps []plan.Change) error {
	if v.record == nil || !same(v.record.Accepted, v.goal) {
		if err := r.save(ctx, v); err != nil {
			return err
		}
	}
	entry := store.Entry{Event: store.Started}
	for _, c := range steps {
		// A week without capacity would otherwise fill the journal with retries.
		if v.attempts[planner.Key(c)].Error == "" && !bookkeeping(c) {
			entry.Steps = append(entry.Steps, store.Step{
				Action: c.Action, Kind: c.Kind, Name: c.Name, Pool: c.Pool, Cause: c.Cause, Remedy: c.Remedy, FlexStart: c.FlexStart(), Adopted: c.Adopted,
			})
		}
	}
	if len(entry.Steps) == 0 {
		return nil
	}
	return r.journal(ctx, v, entry)
}

// bookkeeping reports whether a change only brings the planner's notes up to date.
func bookkeeping(c plan.Change) bool {
	return c.Kind == plan.Scheduler && len(c.Fields) == 1 && c.Fields[0].Name == "progress"
}

func (r *run) sendOrders(ctx context.Context, v *view) error {
	orders := v.work.Orders
	if orders == nil && v.orders != nil && !v.repairing && !v.forgetting && v.orders.Digest != digest(&v.goal.Spec) {
		// The edit is nothing to the head, so the generation stays. But only the
		// orders tell a writer with another store that it has been applied.
		orders = new(*v.orders)
	}
	if orders == nil {
		return nil
	}
	// A repair applies no commit, and must not make an old one look current.
	if v.repairing && v.orders != nil {
		orders.Commit, orders.Committed, orders.Digest = v.orders.Commit, v.orders.Committed, v.orders.Digest
	} else {
		orders.Commit, orders.Committed, orders.Digest = v.goal.Commit, v.goal.Committed, digest(&v.goal.Spec)
	}
	next, err := planner.ReadLedger(orders)
	if err != nil {
		return err
	}
	if next.Ended() && len(orders.Agents) == 0 {
		// The agents are all of a mailbox that costs anything.
		err = store.DeleteAll(ctx, v.mailbox, wire.AgentPrefix)
	} else {
		err = r.agents.deliver(ctx, v.mailbox, orders.Agents)
	}
	if err != nil {
		return err
	}
	data, err := json.Marshal(orders)
	if err == nil {
		_, err = v.mailbox.Put(ctx, wire.OrdersKey, data, v.ordersVersion)
	}
	if err != nil {
		return err
	}
	return r.journalProgress(ctx, v, next)
}

// journalProgress records the phase and the outcomes that new orders bring.
func (r *run) journalProgress(ctx context.Context, v *view, next planner.Ledger) error {
	var entries []store.Entry
	if next.Phase != v.ledger.Phase {
		entries = append(entries, store.Entry{Event: store.Entered, Note: string(next.Phase)})
		if next.Phase == plan.PhaseFailed {
			entries[0].Note += ": " + next.Cause
		}
	}
	for _, request := range v.requests {
		if progress := next.Requests[request.ID]; progress.Done && !v.ledger.Requests[request.ID].Done {
			outcome := "done"
			if request.Verb == plan.VerbDrain {
				outcome = "closed to new jobs"
			}
			entries = append(entries, store.Entry{Event: store.Served, Note: planner.Summary(request.Request) + ": " + cmp.Or(progress.Error, outcome)})
		}
	}
	for _, note := range planner.RepairNews(v.ledger, next) {
		entries = append(entries, store.Entry{Event: store.Repaired, Note: note})
	}
	for _, entry := range entries {
		if err := r.journal(ctx, v, entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) start(ctx context.Context, v *view, changes []plan.Change) {
	if len(changes) == 0 {
		return
	}
	results := map[string][]providers.Result{}
	for i, result := range r.Provider.Start(ctx, v.goal.Spec, changes) {
		key := planner.Key(changes[i])
		results[key] = append(results[key], result)
	}
	for _, key := range slices.Sorted(maps.Keys(results)) {
		v.note(key, results[key])
	}
}

func (r *run) save(ctx context.Context, v *view) error {
	next, changed := r.nextRecord(v)
	if !changed || v.record == nil && (v.forgetting || r.serving && plan.Denied(v.findings)) {
		return nil
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := (store.Store{Objects: r.Store}).Save(ctx, next); err != nil {
		return err
	}
	v.record = next
	return nil
}

func (r *run) journal(ctx context.Context, v *view, entry store.Entry) error {
	entry.Time, entry.Actor, entry.Commit, entry.Edited = time.Now(), r.Actor, v.goal.Commit, v.goal.Edited
	if entry.Commit == r.target.Commit {
		entry.Author = r.target.Author
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return store.Store{Objects: r.Store}.Append(ctx, v.name, entry)
}

// missingAgent refuses to begin a cluster whose machines would have no agent.
func (v *view) missingAgent() error {
	for _, c := range v.work.Changes {
		if c.Kind == plan.Agent && len(c.Fields) == 0 && c.Action == plan.Create {
			return errors.New("no agent for " + c.Name + " machines was found; keep muster-agent-linux-" + c.Name +
				" in the same directory as muster, where make build leaves it")
		}
	}
	return nil
}
