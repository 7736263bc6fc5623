// Package preview says what merging one revision into another would do to a
// fleet, and holds an apply to a plan that was saved.
package preview

import (
	"context"
	"errors"

	"github.com/muster-hpc/muster/internal/gcs"
	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/router"
	"github.com/muster-hpc/muster/internal/source"
	"github.com/muster-hpc/muster/reconcile"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Request says what to preview.
type Request struct {
	// Dir is in the config repo, which may be bare.
	Dir string
	// Base and Head are revisions. An empty Head is the working tree. With an
	// empty Base nothing is merged, and Head is planned under its own rules.
	Base, Head string
	// Only limits the plan to these clusters, unless it is empty.
	Only []string
	// Offline compares the base with the merge, and reads neither cloud nor store.
	Offline bool
	// AllowRollback accepts a commit that is older than the applied one.
	AllowRollback bool
	// Connect wires a usable source to its cloud and its store. It is not called
	// for an offline preview.
	Connect func(context.Context, *source.Source) (*reconcile.Reconciler, error)
}

// Run returns the plan of the merge. It writes nothing. Conflicts and mistakes
// in the config are findings; an error means that there is no preview.
func Run(ctx context.Context, req Request) (plan.Plan, error) {
	_, p, err := run(ctx, req)
	return p, err
}

// Save is Run, with a result that a later apply can be held to.
func Save(ctx context.Context, req Request) (Saved, error) {
	src, p, err := run(ctx, req)
	if err != nil {
		return Saved{}, err
	}
	return save(src, p), nil
}

func run(ctx context.Context, req Request) (src *source.Source, p plan.Plan, err error) {
	switch {
	case req.Base != "":
		src, err = source.ReadMerge(ctx, req.Dir, req.Base, req.Head)
	case req.Offline:
		err = errors.New("an offline preview compares two commits; name the other with --base, such as --base origin/main")
	default:
		src, err = source.Read(ctx, req.Dir, req.Head)
	}
	if err != nil {
		return nil, p, err
	}
	if src.Usable() {
		p, err = req.plan(ctx, src)
	} else {
		p, err = src.Validate(ctx, req.Only)
	}
	p.Offline = req.Offline
	return src, p, err
}

func (req Request) plan(ctx context.Context, src *source.Source) (plan.Plan, error) {
	target := src.Target(req.Only)
	if req.AllowRollback {
		target.Precedes = nil
	}
	if req.Offline {
		return (&reconcile.Reconciler{Provider: router.Offline()}).PlanOffline(ctx, target)
	}
	connected, err := req.Connect(ctx, src)
	if err != nil {
		return plan.Plan{}, err
	}
	// The caller may use its reconciler for other work.
	reconciler := *connected
	if src.Storeless() {
		reconciler.Store = &objstore.Memory{}
	}
	p, err := reconciler.Plan(ctx, target)
	if req.Base == "" || !errors.Is(err, gcs.ErrNoBucket) {
		return p, err
	}
	// The change may be the one that mends the base's store.
	missing := plan.Finding{Rule: "base-broken", Severity: plan.Warn, Message: "the base's store was not read: " + err.Error()}
	reconciler.Store = &objstore.Memory{}
	p, err = reconciler.Plan(ctx, target)
	p.Findings = append(p.Findings, missing)
	return p, err
}
