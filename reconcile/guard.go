package reconcile

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// guard refuses what only the cluster's history shows to be wrong.
func (r *run) guard(v *view) ([]plan.Finding, error) {
	switch {
	case v.unknown != nil || v.invalid:
		return nil, nil
	case v.forgetting:
		return r.guardRollback(v)
	case v.removed() && v.has(plan.Machine):
		return []plan.Finding{deny("cluster-removed",
			"cluster %s still has machines, but clusters/%[1]s is gone; nothing was deleted; restore the directory, under its old name, and run muster terminate %[1]s first if it should go", v.name)}, nil
	case v.removed():
		return []plan.Finding{{Rule: "cluster-kept", Severity: plan.Warn, Message: fmt.Sprintf(
			"cluster %s is no longer in the config and was never terminated, so what it has is kept; restore clusters/%[1]s, and run muster terminate %[1]s first if it should go", v.name)}}, nil
	case v.record != nil && v.record.Accepted.Spec.Provider() != v.described.Provider() && len(v.actual) > 0:
		v.work.Findings = nil // Everything differs, for this one reason.
		return []plan.Finding{deny("cluster-moved",
			"cluster %s was made with %s, and cannot move; restore that, or describe a new cluster beside this one", v.name, v.record.Accepted.Spec.Provider())}, nil
	case v.record != nil && v.record.Accepted.Spec.Fleet != v.described.Fleet &&
		slices.ContainsFunc(v.work.Changes, func(c plan.Change) bool { return c.WaitingFor == plan.WaitName }):
		v.work.Findings = nil // Every name is taken, for this one reason.
		return []plan.Finding{deny("fleet-renamed",
			"cluster %s was made by fleet %q, and its resources carry that mark; set fleet.name back to it", v.name, v.record.Accepted.Spec.Fleet)}, nil
	}
	return r.guardRollback(v)
}

// guardRollback stops a stale checkout from undoing later commits. The orders
// name a commit too, so it holds when the store is lost or is someone else's.
func (r *run) guardRollback(v *view) ([]plan.Finding, error) {
	if r.target.Precedes == nil || len(v.actual) == 0 {
		return nil, nil
	}
	// An older commit is harmless if it says the same as each later one.
	type revision struct {
		store.Revision
		harmless func() bool
	}
	var later []revision
	if v.record != nil {
		later = append(later, revision{v.record.Accepted, func() bool { return same(v.record.Accepted.Spec, v.described) }})
	}
	if v.orders != nil {
		later = append(later, revision{store.Revision{Commit: v.orders.Commit, Committed: v.orders.Committed}, v.saysWhatWasOrdered})
	}
	if r.looping && v.custody.Suspended && v.described != nil && !v.described.Loop.Suspend {
		// A suspension is in neither the record nor the orders.
		later = append(later, revision{store.Revision{Commit: v.custody.SuspendedBy}, func() bool { return false }})
	}
	for _, applied := range later {
		if applied.Commit == "" || applied.Commit == r.target.Commit {
			continue
		}
		stale, err := r.target.Precedes(applied.Commit)
		if err != nil {
			return nil, fmt.Errorf("compare with the applied commit: %w", err)
		}
		if !stale && (r.target.Unfetched == nil || !r.target.Unfetched(applied.Commit, applied.Committed)) {
			continue
		}
		if !applied.harmless() {
			wayOut := "pull, or git revert what should be undone, or pass --allow-rollback"
			if r.looping {
				wayOut = "push that commit to the branch, or any new commit to move on from here"
			}
			return []plan.Finding{deny("rollback", "commit %.12s is older than %.12s, which was applied to %s; %s",
				r.target.Commit, applied.Commit, v.name, wayOut)}, nil
		}
		if v.goal.Commit == r.target.Commit || !applied.Committed.Before(v.goal.Committed) {
			v.goal.Commit, v.goal.Committed = applied.Commit, applied.Committed
		}
	}
	return nil, nil
}

// saysWhatWasOrdered reports whether the description is the one behind the orders.
// Without a description or a digest, the lack of any edit in the plan must do, though
// an edit that is under way may not show as one.
func (v *view) saysWhatWasOrdered() bool {
	if v.orders.Digest != "" && v.described != nil {
		return v.orders.Digest == digest(v.described)
	}
	return !slices.ContainsFunc(v.work.Changes, func(c plan.Change) bool {
		return c.Kind != plan.Agent && (c.Cause.Edit() || c.Cause == plan.Drift)
	})
}

func digest(description *schema.Cluster) string {
	data, _ := json.Marshal(description) // It is plain data.
	return fmt.Sprintf("%.16x", sha256.Sum256(data))
}

func deny(rule, format string, args ...any) plan.Finding {
	return plan.Finding{Rule: rule, Severity: plan.Deny, Message: fmt.Sprintf(format, args...)}
}
