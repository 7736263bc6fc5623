package planner

import (
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// home is the path that the head shares when no volume is mounted there.
const home = "/home"

var mountTypes = map[string]wire.MountType{
	schema.VolumeLustre: wire.MountLustre, schema.VolumeBucket: wire.MountBucket,
	schema.VolumeHyperdiskML: wire.MountDisk, schema.VolumeScratch: wire.MountScratch,
}

// desiredMounts leaves the source empty for a volume that has no address yet.
func (p *planner) desiredMounts() map[string]wire.Mount {
	mounts := map[string]wire.Mount{}
	// The head shares a home from its state disk, if it has one, with those who log in.
	if p.Cluster.Hosts == nil && p.Cluster.LoginName() != "" {
		mounts[home] = wire.Mount{FromHead: true}
	}
	for key, volume := range p.Cluster.Volumes {
		mount := wire.Mount{Type: mountTypes[volume.Kind], Source: volume.Source, ReadOnly: volume.ReadOnly, Pools: volume.Pools}
		if actual := p.volume(key); actual != nil && (actual.Busy == "" || p.orders.Mounts[volume.MountPath].Source == actual.Address) {
			mount.Source = actual.Address
		}
		mounts[volume.MountPath] = mount
	}
	return mounts
}

// volume returns what exists of an entry of the cluster's volumes.
func (p *planner) volume(key string) *plan.Resource {
	for _, desired := range p.Desired {
		if desired.Kind == plan.Volume && desired.Path == "volumes."+key {
			return p.actual[identify(desired.Ref)]
		}
	}
	return nil
}

// planMounts returns the mounts that can be ordered now. Each machine keeps one
// that is removed or changed for as long as its jobs may be using it.
func (p *planner) planMounts(desired map[string]wire.Mount) map[string]wire.Mount {
	mounts := map[string]wire.Mount{}
	for _, path := range keysOf(p.orders.Mounts, desired) {
		before, had := p.orders.Mounts[path]
		after, has := desired[path]
		c := plan.Change{Kind: plan.Mount, Name: path, Action: plan.Create, Cause: plan.Added}
		switch {
		case had && has && before.Equal(after):
			mounts[path] = before
			continue
		case !has:
			c.Action, c.Cause = plan.Delete, plan.Removed
		case had:
			c.Action, c.Cause = plan.Replace, plan.Changed
			c.Fields = []plan.Field{{Name: "source", From: mountSource(before), To: mountSource(after), ForcesReplacement: true}}
		default:
			c.Fields = []plan.Field{{Name: "source", To: mountSource(after)}}
		}
		if c.Action == plan.Replace && p.worked {
			c.Disruption = plan.Restart
			p.find(plan.Warn, "mount-changed", "volumes",
				"%s changes from %s to %s on each machine as its jobs end; no file is copied or deleted", path, mountSource(before), mountSource(after))
		}
		switch {
		case has && sourceless(after):
			wait(&c, plan.WaitDependency, "needs its volume")
			if had {
				mounts[path] = before
			}
		case has:
			mounts[path] = after
		}
		p.add(c)
	}
	return mounts
}

func sourceless(m wire.Mount) bool {
	return m.Source == "" && !m.FromHead && m.Type != wire.MountScratch
}

func mountSource(m wire.Mount) string {
	source := m.Source
	switch {
	case m.FromHead:
		return "the head's state disk"
	case m.Type == wire.MountScratch:
		source = "Local SSD"
	case m.Source == "":
		source = "(known after apply)"
	}
	if m.ReadOnly {
		source += ", read-only"
	}
	if len(m.Pools) > 0 {
		source += ", on " + strings.Join(m.Pools, " and ")
	}
	return source
}
