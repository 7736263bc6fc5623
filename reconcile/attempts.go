package reconcile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// settle polls the operations in a cluster's record, and leaves in v.attempts
// those that still run and the failures that still count.
func (r *run) settle(ctx context.Context, v *view, running map[string]bool) {
	if v.record == nil {
		return
	}
	var mu sync.Mutex
	each(slices.Collect(maps.Keys(v.record.Attempts)), func(key string) {
		attempt := v.record.Attempts[key]
		if attempt.Failed.Before(r.began) {
			attempt = store.Attempt{Operations: attempt.Operations}
		}
		results := make([]providers.Result, len(attempt.Operations))
		for i, operation := range attempt.Operations {
			if results[i].Operation = operation; !running[operation] {
				results[i] = r.Provider.Poll(ctx, operation)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if v.attempts[key] = attempt; len(results) > 0 {
			v.note(key, results)
		}
	})
}

// relevantAttempts leaves out the failures of another description than the
// goal, since the edit between them may be the cure.
func (v *view) relevantAttempts() store.Attempts {
	if v.record == nil || len(v.attempts) == 0 || same(v.goal.Spec, v.record.Accepted.Spec) {
		return v.attempts
	}
	running := store.Attempts{}
	for key, attempt := range v.attempts {
		running[key] = store.Attempt{Operations: attempt.Operations}
	}
	return running
}

// note records the latest results of one attempt.
func (v *view) note(key string, results []providers.Result) {
	attempt := v.attempts[key]
	attempt.Operations = nil
	var failure error
	for _, result := range results {
		if result.Err != nil {
			failure = result.Err
		} else if result.Operation != "" && !slices.Contains(attempt.Operations, result.Operation) {
			attempt.Operations = append(attempt.Operations, result.Operation)
		}
	}
	if failure != nil {
		if failure.Error() != attempt.Error {
			v.failures = append(v.failures, key+": "+failure.Error())
		}
		attempt.Error, attempt.Refused = failure.Error(), errors.Is(failure, providers.ErrRefused)
		attempt.Failures, attempt.Failed = attempt.Failures+1, time.Now()
	}
	v.attempts[key] = attempt
	switch {
	case failure != nil || len(attempt.Operations) > 0:
	case strings.HasPrefix(key, string(plan.Image)+"/") && attempt.Failures > 0:
		// A build fails long after its builder has started well, so the count lasts until there is an image.
		v.attempts[key] = store.Attempt{Failures: attempt.Failures, Failed: attempt.Failed}
	default:
		delete(v.attempts, key)
	}
}

// forgetSettled drops the failures of changes that are no longer needed.
func (v *view) forgetSettled(changes []plan.Change) {
	if v.goal.Spec.Name != "" {
		v.attempts = v.relevantAttempts()
	}
	needed := map[string]bool{}
	for _, c := range changes {
		needed[planner.Key(c)] = true
	}
	maps.DeleteFunc(v.attempts, func(key string, attempt store.Attempt) bool {
		return len(changes) == 0 || len(attempt.Operations) == 0 && (!needed[key] || attempt.Failures == 0)
	})
}

// same compares two values as they would be stored.
func same(a, b any) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}
