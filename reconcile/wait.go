package reconcile

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/patient"
	"github.com/muster-hpc/muster/providers"
)

// pause waits between two passes. The longer nothing has changed, the less
// often muster looks.
func pause(ctx context.Context, changed time.Time, most time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(min(patient.After(time.Since(changed)), most)):
		return nil
	}
}

// await polls a call's operation, if it has one, until that ends. An error says
// that the wait was cut off, and nothing of the operation.
func (r *Reconciler) await(ctx context.Context, result providers.Result) (providers.Result, error) {
	for began := time.Now(); result.Err == nil && result.Operation != ""; result = r.Provider.Poll(ctx, result.Operation) {
		if err := pause(ctx, began, time.Hour); err != nil {
			return result, err
		}
	}
	return result, nil
}
