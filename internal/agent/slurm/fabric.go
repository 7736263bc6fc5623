//go:build linux

package slurm

import (
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/wire"
)

// A fabric is what the machines' network asks of slurm.conf.
type fabric struct {
	// Places has where each node's last machine was, outermost first. It outlasts
	// the machine, so that a successor in the same place changes nothing.
	Places map[string][]string `json:"places,omitempty"`
	// Domains has, by pool, how many nodes share an NVLink domain.
	Domains map[string]int `json:"domains,omitempty"`
	// Blocks has Slurm keep a job within as few domains as it can fit.
	Blocks bool `json:"blocks,omitempty"`
	// SlowHooks is set when the image's prolog starts a service for each job.
	SlowHooks bool `json:"slowHooks,omitempty"`
	// EarlyProlog runs the prolog on all of a job's nodes before any of the job.
	EarlyProlog bool `json:"earlyProlog,omitempty"`
	// IMEX gives each job a channel of its own between the GPUs of a domain.
	IMEX bool `json:"imex,omitempty"`
}

// nvlinkRelease is the first with switch/nvidia_imex, and with BlockSizes.
const nvlinkRelease release = 2405

// fabric returns that of l, which follows the layout before. Oldest is the
// oldest release that will read it.
func (l *layout) fabric(before *layout, orders *wire.Orders, now *snapshot, oldest release) fabric {
	var old fabric
	if before != nil {
		old = before.Fabric
	}
	f := fabric{Places: map[string][]string{}, Domains: map[string]int{}}
	declared := l.nodes(orders.Cluster)
	maps.Copy(f.Places, old.Places)
	for _, member := range orders.Roster {
		if len(member.Topology) > 0 {
			f.Places[member.Name] = member.Topology
		}
	}
	maps.DeleteFunc(f.Places, func(name string, _ []string) bool { return declared[name].CPUs == 0 })
	for name := range l.Pools {
		ordered, wanted := orders.Pools[name]
		if !wanted {
			ordered.Domain = old.Domains[name]
		}
		if ordered.Domain > 0 {
			f.Domains[name] = ordered.Domain
		}
		f.SlowHooks = f.SlowHooks || ordered.Domain > 0 || ordered.Plugin == "tcpx" || ordered.Plugin == "tcpxo"
	}
	f.Blocks = oldest >= nvlinkRelease && l.allowsBlocks(f.Domains)
	if before != nil && now == nil {
		f.Blocks = f.Blocks && old.Blocks // The nodes' releases are unknown.
	}

	// A job that began under one of these settings may not go on under another.
	f.EarlyProlog, f.IMEX = old.EarlyProlog, old.IMEX
	if before == nil || now != nil && len(now.jobs) == 0 {
		f.EarlyProlog, f.IMEX = f.SlowHooks, len(f.Domains) > 0 && oldest >= nvlinkRelease
	}
	// What is empty is nil, as it is when read from the disk.
	if len(f.Places) == 0 {
		f.Places = nil
	}
	if len(f.Domains) == 0 {
		f.Domains = nil
	}
	return f
}

// allowsBlocks reports whether topology/block would serve every pool. It has one
// size of block, knows nothing of other GPUs' places, and keeps a job that could
// use a block's node from using any other.
func (l *layout) allowsBlocks(domains map[string]int) bool {
	if len(slices.Compact(slices.Sorted(maps.Values(domains)))) != 1 {
		return false
	}
	for name, p := range l.Pools {
		if domains[name] == 0 && p.Hardware.GPUs > 0 {
			return false
		}
	}
	for _, p := range l.Partitions {
		if slices.ContainsFunc(p.Pools, func(name string) bool { return domains[name] != domains[p.Pools[0]] }) {
			return false
		}
	}
	return true
}

// startTimeout leaves the team's prolog two minutes, and the image's hooks three more.
func (f fabric) startTimeout() string {
	if f.SlowHooks {
		return "300"
	}
	return "120"
}

func (f fabric) settings() (settings []setting) {
	if f.EarlyProlog {
		settings = append(settings, setting{"PrologFlags", "Alloc,DeferBatch"})
	}
	if f.IMEX {
		settings = append(settings, setting{"SwitchType", "switch/nvidia_imex"})
	}
	return settings
}
