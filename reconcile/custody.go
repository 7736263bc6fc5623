package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// Pause holds the loop off a cluster until a time, and lets a manual apply
// through. A time that has passed ends a pause. It needs no lease and no forge.
func (r *Reconciler) Pause(ctx context.Context, target Target, cluster string, until time.Time, reason string) error {
	target.Only = []string{cluster}
	run := r.newRun(target, time.Time{})
	o, err := run.observe(ctx)
	if err != nil {
		return err
	}
	v := o.view(cluster)
	// An emergency is when a listing is most likely to fail, and only the
	// mailbox is needed.
	if v.mailbox == nil && v.unknown != nil && v.spec() != nil {
		if v.mailbox, err = r.Provider.Mailbox(ctx, *v.spec()); err != nil {
			return err
		}
	}
	if v.mailbox == nil {
		return fmt.Errorf("cluster %s does not exist yet, or its config cannot be read; see muster status %[1]s", cluster)
	}
	pause := &store.Pause{Actor: r.Actor, Reason: reason, Until: until.UTC().Truncate(time.Second)}
	entry := store.Entry{Event: store.Paused, Note: pause.String()}
	if !until.After(time.Now()) {
		if v.unknown == nil && !v.custody.Paused(time.Now()) {
			return fmt.Errorf("cluster %s is not paused", cluster)
		}
		pause, entry = nil, store.Entry{Event: store.Resumed}
	}
	if err := store.EditCustody(ctx, v.mailbox, func(c *store.Custody) { c.Pause = pause }); err != nil {
		return err
	}
	if err := run.journal(ctx, v, entry); err != nil {
		return fmt.Errorf("the request is in force, but is not in the journal: %w", err)
	}
	return nil
}

// yields reports whether this loop must leave a cluster to the one that owns it.
func (r *run) yields(v *view, now time.Time) bool {
	return r.loop.Yields && v.custody.Owned(now) && (v.custody.Owner.Source != r.loop.Source || r.target.Edited)
}

// yieldToLoop refuses a manual apply that the loop would only undo.
func (v *view) yieldToLoop(now time.Time) []plan.Finding {
	if !v.custody.Owned(now) || v.custody.Paused(now) {
		return nil
	}
	v.work, v.repairing, v.forgetting = planner.Output{}, true, false
	finding := deny("loop-owned", "cluster %s is %s; merge the change there, or in an emergency run muster pause %[1]s --for 2h first",
		v.name, v.custodyNote(now))
	finding.File = "clusters/" + v.name
	return []plan.Finding{finding}
}

// noteOverride journals a manual apply that a pause lets through.
func (r *run) noteOverride(ctx context.Context, v *view) error {
	if now := time.Now(); !v.custody.Owned(now) || !v.custody.Paused(now) {
		return nil
	}
	return r.journal(ctx, v, store.Entry{Event: store.Overridden, Note: v.custody.Pause.String()})
}

func (v *view) custodyNote(now time.Time) string {
	switch c := v.custody; {
	case c.Paused(now):
		return c.Pause.String()
	case c.Suspended:
		return "suspended by its config"
	case c.Owned(now):
		return fmt.Sprintf("kept by the loop that follows %s (%s, which renews its claim hourly, last at %s)", c.Owner.Source, c.Owner.Actor, c.Owner.Seen.UTC().Format(time.RFC3339))
	}
	return ""
}

// claimCustody marks a cluster as this loop's, or lets go of a suspended one.
func (l *Loop) claimCustody(ctx context.Context, v *view, commit string, now time.Time) error {
	if v.mailbox == nil || v.unknown != nil || v.removed() {
		return nil
	}
	suspended, owner := v.suspended(), v.custody.Owner
	fresh := owner != nil && owner.Source == l.options.Source && now.Sub(owner.Seen) < store.OwnerRefresh
	if suspended == v.custody.Suspended && (suspended || fresh) {
		return nil
	}
	return store.EditCustody(ctx, v.mailbox, func(c *store.Custody) {
		c.Suspended, c.SuspendedBy, c.Owner = suspended, commit, nil
		if !suspended {
			c.SuspendedBy = ""
			c.Owner = &store.Owner{Actor: l.Actor, Source: l.options.Source, Seen: now.UTC().Truncate(time.Second)}
		}
	})
}

// suspended believes only a description that was not refused, so that a bad
// commit cannot end a suspension. Any readable one can begin it.
func (v *view) suspended() bool {
	if v.described != nil && (v.described.Loop.Suspend || !plan.Denied(v.findings)) {
		return v.described.Loop.Suspend
	}
	return v.custody.Suspended
}
