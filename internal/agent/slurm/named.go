//go:build linux

package slurm

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
)

// A named node is an adopted machine's. Its name cannot be known ahead, so it is
// declared when it joins the roster.
type named struct {
	Hardware wire.Hardware `json:"hardware"`
	Features string        `json:"features,omitempty"`
}

// placeholder lets a controller start that has no node yet. Nothing lists it.
const placeholder = "NodeName=muster-placeholder State=FUTURE\n"

// name gives the pools of l, which follows the layout before, their named nodes.
// One that may hold a job keeps its pool and its hardware, whatever the orders say.
func (l *layout) name(before *layout, orders *wire.Orders, now *snapshot, opened map[string]string) {
	type declared struct {
		pool string
		named
	}
	all := map[string]declared{}
	for name, p := range before.Pools {
		for node, own := range p.Named {
			if !now.unused(node) {
				all[node] = declared{name, own}
			}
		}
	}
	for _, member := range orders.Roster {
		if _, ordered := orders.Pools[member.Pool]; !member.Adopted || !ordered {
			continue
		}
		features, labelled := orders.Features[member.Name]
		if !labelled {
			features = orders.Pools[member.Pool].Features
		}
		next := declared{member.Pool, named{orders.Hardware[member.MachineType], strings.Join(features, ",")}}
		if kept, used := all[member.Name]; used && (opened[member.Name] == member.InstanceID || now.mayHoldJob(member.Name)) {
			next.pool, next.Hardware = kept.pool, kept.Hardware
		}
		all[member.Name] = next
	}
	for name, p := range l.Pools {
		p.Named = nil
		for node, own := range all {
			if own.pool != name {
				continue
			}
			if p.Named == nil {
				p.Named = map[string]named{}
			}
			p.Named[node] = own.named
		}
		l.Pools[name] = p
	}
}

// names returns those of all of a pool's nodes.
func (p pool) names(cluster, name string) []string {
	names := slices.Sorted(maps.Keys(p.Named))
	for n := 1; n <= p.Count; n++ {
		names = append(names, nodeName(cluster, name, n))
	}
	return names
}

// spell returns a pool's nodes as items of a host list, and the memory that each
// item has for a CPU.
func (p pool) spell(cluster, name string) (items []string, perCPU []int64) {
	share := func(h wire.Hardware) int64 { return usableMemory(h) / int64(h.CPUs) }
	if p.Count > 0 {
		items, perCPU = append(items, nodeRange(cluster, name, 1, p.Count)), append(perCPU, share(p.Hardware))
	}
	for _, node := range slices.Sorted(maps.Keys(p.Named)) {
		items, perCPU = append(items, node), append(perCPU, share(p.Named[node].Hardware))
	}
	return items, perCPU
}
