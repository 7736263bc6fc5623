package providers

import (
	"context"

	"github.com/muster-hpc/muster/schema"
)

// A Committer is a Provider that sells commitments. Those that were bought are
// among an Inventory's Facts.
type Committer interface {
	// CommitmentName returns the name under which a pool's commitment is to be
	// bought. It is pure, and follows from the description and from the
	// commitments that have ended. An error says why it cannot be bought.
	CommitmentName(cluster schema.Cluster, pool string, inventory Inventory) (string, error)

	// Commit buys it, which cannot be undone, and disturbs no machine. The cloud
	// holds one commitment of a name, so a repeat or a rival buys nothing more,
	// and is no error.
	Commit(ctx context.Context, cluster schema.Cluster, pool, name string) Result
}
