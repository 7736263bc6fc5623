//go:build linux

package slurm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// A shelf holds the empty nodes that a pool would need, as jobs are packed on them.
type shelf struct {
	wire.Pool
	hardware wire.Hardware
	// room is how many of the pool's nodes could be empty ones.
	room int
	// used counts the nodes, and free has what is left of those not yet full.
	used int
	free []share
}

// demand packs the waiting jobs, by priority, on empty nodes of the elastic
// pools of their partitions. It stops at a pool's greatest size.
func demand(orders *wire.Orders, l *layout, now *snapshot) map[string]int {
	shelves := map[string]*shelf{}
	for name, p := range orders.Pools {
		if p.Elastic {
			shelves[name] = &shelf{Pool: p, hardware: orders.Hardware[p.MachineType], room: p.MaxSize}
		}
	}
	if len(shelves) == 0 {
		return nil
	}
	for _, member := range orders.Roster {
		if s := shelves[member.Pool]; s != nil && (now.mayHoldJob(member.Name) || now.byName[member.Name].closedByPerson()) {
			s.room--
		}
	}
	for _, n := range now.needs {
		var choices []*shelf
		for name := range strings.SplitSeq(n.jobRecord["Partition"], ",") {
			// Slurm may first give such a job the reason of those ahead of it.
			if n.outlasts(l.Partitions[name].MaxMinutes) {
				continue
			}
			for _, pool := range l.Partitions[name].Pools {
				if s := shelves[pool]; s != nil && !slices.Contains(choices, s) && satisfies(s.Features, n.jobRecord["Feature"]) {
					choices = append(choices, s)
				}
			}
		}
		// GPUs are not started for a job that can do without.
		slices.SortStableFunc(choices, func(a, b *shelf) int { return cmp.Compare(a.hardware.GPUs, b.hardware.GPUs) })
		left := n.copies
		// A job goes to a pool that can still grow, if any can.
		for _, s := range choices {
			left = s.pack(n, left, s.room)
		}
		for _, s := range choices {
			left = s.pack(n, left, s.MaxSize)
		}
	}
	counts := make(map[string]int, len(shelves))
	for name, s := range shelves {
		counts[name] = s.used
	}
	return counts
}

// pack places copies of a job on at most limit nodes, and returns how many are left.
func (s *shelf) pack(n need, copies, limit int) int {
	if copies == 0 || s.used >= limit && len(s.free) == 0 {
		return copies
	}
	nodes, each := n.spread(s.hardware, s.MaxSize)
	for ; nodes > 0 && copies > 0; copies-- {
		var chosen []int
		for i := 0; i < len(s.free) && len(chosen) < nodes; i++ {
			if s.free[i].holds(each) {
				chosen = append(chosen, i)
			}
		}
		more := nodes - len(chosen)
		if more > 0 && s.used+more > limit {
			break
		}
		for _, i := range chosen {
			s.free[i] = s.free[i].less(each)
		}
		s.used += more
		s.free = append(s.free, slices.Repeat([]share{whole(s.hardware).less(each)}, more)...)
		s.free = slices.DeleteFunc(s.free, func(left share) bool { return left.cpus == 0 || left.memoryMiB == 0 })
	}
	return copies
}
