package load

import (
	"cmp"
	"slices"

	"github.com/muster-hpc/muster/schema"
)

const (
	// maxClusterMachines leaves room for spare names among Slurm's 65,534 nodes.
	maxClusterMachines = 50_000
	// maxFleetMachines bounds a plan, which names each one.
	maxFleetMachines = 100_000
)

// checkCensus refuses the clusters that are too large, and then the largest of the
// others until the fleet is not. A terminated cluster must be free to go.
func checkCensus(drafts []*draft) {
	sizes, total := map[*draft]int{}, 0
	for _, d := range drafts {
		size, most := 0, 0
		for _, pool := range d.Pools {
			size, most = size+pool.Size, most+pool.MaxSize
		}
		switch {
		case d.State == schema.StateTerminated:
		case most > maxClusterMachines:
			d.deny("pools", "may have %d machines together, and a cluster can have %d; lower their sizes, or move some to another cluster", most, maxClusterMachines)
		default:
			sizes[d], total = size, total+size
		}
	}
	left := total
	for _, d := range slices.SortedStableFunc(slices.Values(drafts), func(a, b *draft) int { return cmp.Compare(sizes[b], sizes[a]) }) {
		if left <= maxFleetMachines {
			break
		}
		left -= sizes[d]
		d.deny("pools", "have %d of the repo's %d machines, and a repo can have %d; lower their sizes, or move clusters to another repo", sizes[d], total, maxFleetMachines)
	}
}
