package providers

import (
	"context"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// An ImageKeeper is a Provider that builds images from recipes, and keeps them
// until a person deletes them.
type ImageKeeper interface {
	// BuiltImages returns a fleet's images in the clusters' projects, oldest first.
	// It fails unless it has read everything there that could use them.
	BuiltImages(ctx context.Context, fleet string, clusters []schema.Cluster) ([]plan.ImageStatus, error)
	// DeleteImage starts to delete one of them. One that is gone, or has been built
	// again since it was listed, is left alone and is no error.
	DeleteImage(ctx context.Context, image plan.ImageStatus) Result
}
