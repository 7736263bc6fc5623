package policy

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// letWindDown turns into warnings the denials that a cluster had before a change
// that terminates it or scales it in. The earlier description is judged with no
// plan, so a rule against the change itself still denies it.
func (r *Result) letWindDown(ctx context.Context, files map[string][]byte, in Input) error {
	earlier := Input{Fleet: in.Fleet, Observed: in.Observed, Offline: in.Offline, Quotas: in.Quotas, Now: in.Now}
	earlier.Reservations, earlier.Facts, earlier.Schedulers = in.Reservations, in.Facts, in.Schedulers
	earlier.Fleet.Clusters = slices.Clone(in.Fleet.Clusters)
	for i, after := range in.Fleet.Clusters {
		before := in.Before[after.Name]
		if before != nil && plan.Denied(r.Clusters[after.Name]) && windsDown(*before, after, in.Changes[after.Name]) {
			earlier.Fleet.Clusters[i] = *before
			earlier.Clusters = append(earlier.Clusters, after.Name)
		}
	}
	if len(earlier.Clusters) == 0 {
		return nil
	}
	had, err := runAll(ctx, files, earlier)
	if err != nil {
		return err
	}
	had.waive(earlier)
	for name, old := range had.Clusters {
		for i := range r.Clusters[name] {
			f := &r.Clusters[name][i]
			if f.Severity == plan.Deny && f.Rule != faultEval && slices.ContainsFunc(old, func(g plan.Finding) bool { return sameDenial(*f, g) }) {
				f.Severity = plan.Warn
				f.Message = "not denied while the cluster only winds down: " + f.Message
			}
		}
	}
	return nil
}

var figures = regexp.MustCompile(`[0-9][0-9,.]*`)

// sameDenial passes over a message's figures, which scaling in changes.
func sameDenial(a, b plan.Finding) bool {
	a.Message, b.Message = figures.ReplaceAllString(a.Message, ""), figures.ReplaceAllString(b.Message, "")
	return a == b
}

func windsDown(before, after schema.Cluster, changes []plan.Change) bool {
	if after.State == schema.StateTerminated {
		// Its machines stay until their jobs end, and its volumes for good.
		lasting := func(c schema.Cluster) any { return []any{c.SSH, c.Firewall, c.Login.ExternalIP, c.Volumes} }
		return sameJSON(lasting(before), lasting(after))
	}
	// A drain outlasts the pass that accepted the smaller description.
	less := slices.ContainsFunc(changes, func(c plan.Change) bool { return c.Kind == plan.Machine && c.Action == plan.Delete })
	less = less || len(after.Pools) < len(before.Pools)

	// With what scaling in may change made equal, nothing else must differ.
	pools := map[string]schema.Pool{}
	for name, now := range after.Pools {
		p, existed := before.Pools[name]
		if !existed || now.Size > p.Size || now.MaxSize > p.MaxSize {
			return false
		}
		less = less || now.Size < p.Size || now.MaxSize < p.MaxSize
		p.Size, p.MaxSize = now.Size, now.MaxSize
		pools[name] = p
	}
	partitions := maps.Clone(after.Partitions)
	for name := range partitions {
		p := before.Partitions[name]
		p.Pools = slices.DeleteFunc(slices.Clone(p.Pools), func(pool string) bool { return !slices.Contains(after.Partitions[name].Pools, pool) })
		partitions[name] = p
	}
	for name, n := range after.Nodes {
		if len(n.Labels) > 0 && !maps.Equal(n.Labels, before.Nodes[name].Labels) {
			return false
		}
	}
	before.Pools, before.Partitions, before.Nodes, before.MachineTypes = pools, partitions, after.Nodes, after.MachineTypes
	return less && sameJSON(before, after)
}

// sameJSON compares values as the store keeps them.
func sameJSON(a, b any) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}
