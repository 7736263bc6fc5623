package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// RequestOptions say how a request deals with its user.
type RequestOptions struct {
	// Confirm is shown what the request touches before anything is written. An
	// error from it ends the request.
	Confirm func(plan.Receipt) error
	// Progress is told of the cluster's state after each pass.
	Progress func(Progress)
	// Timeout is how long to work on it. With zero it is only filed.
	Timeout time.Duration
}

// Request files a request, and works on it until it is done or the timeout passes.
func (r *Reconciler) Request(context.Context, Target, string, plan.Request, RequestOptions) (plan.Receipt, error) {
	return plan.Receipt{}, errors.ErrUnsupported
}

// Volumes lists the fleet's volumes, without prices.
func (r *Reconciler) Volumes(context.Context, Target) ([]plan.VolumeStatus, error) {
	return nil, errors.ErrUnsupported
}

// UnprotectVolume turns off the protection of a kept volume.
func (r *Reconciler) UnprotectVolume(_ context.Context, _ Target, _ string, _ func(plan.VolumeStatus) error) error {
	return errors.ErrUnsupported
}

// DeleteVolume destroys a kept volume whose protection is off.
func (r *Reconciler) DeleteVolume(_ context.Context, _ Target, _ string, _ func(plan.VolumeStatus) error) error {
	return errors.ErrUnsupported
}
