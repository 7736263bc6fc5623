package edit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// RemoveNodes returns the request that takes named workers out of their pools.
// Each must have a machine, or lowering the size would take another node.
func RemoveNodes(status plan.ClusterStatus, nodes []string) Request {
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	return Request{cluster: status.Name, title: "Remove " + strings.Join(nodes, ", "), work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(status.Name)
		if err != nil {
			return err
		}
		var marks []Setting
		leaving := map[string]int{}
		for _, name := range nodes {
			if c.Nodes[name].Removed {
				s.note("%s is marked as removed already.", name)
				continue
			}
			node, err := worker(c, status, name)
			if err != nil {
				return err
			}
			if len(node.Jobs) > 0 {
				s.note("%s goes when its jobs have ended: %s.", name, abridge.Some(node.Jobs))
			}
			mark := Setting{Path: []string{"nodes", name, "removed"}, Value: true}
			if node.Adopted {
				mark.Follows = listings(node.Pool, name)
			} else {
				leaving[node.Pool]++
			}
			marks = append(marks, mark)
		}
		for _, pool := range slices.Sorted(maps.Keys(leaving)) {
			if err := s.resize(ctx, c, pool, max(0, c.Pools[pool].Size-leaving[pool])); err != nil {
				return err
			}
		}
		err = s.set(ctx, c.Name, marks...)
		// These follow from the marks, and are not in the files.
		s.result.Changes = slices.DeleteFunc(s.result.Changes, func(change Change) bool { return c.Hosts != nil && strings.HasPrefix(change.Path, "pools.") })
		return err
	}}
}

// listings returns the fields that leave out a host or an instance once it is removed.
func listings(pool, name string) [][]string {
	return [][]string{{"pools", pool, "hosts"}, {"pools", pool, "size"}, {"pools", pool, "maxSize"}, {"pools", pool, "adopt", name}}
}

// AddNodes returns the request that has a pool adopt instances, or take back ones
// that were removed.
func AddNodes(cluster, pool string, names []string, deleteOnRemoval bool) Request {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return Request{cluster: cluster, title: fmt.Sprintf("Add %s to %s/%s", abridge.Some(names), cluster, pool), work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(cluster)
		if err != nil {
			return err
		}
		if err := cmp.Or(hasPool(c, pool), s.madeByMuster(c, "add addresses to the pool's hosts, and take away any nodes.NAME.removed")); err != nil {
			return err
		}
		var returns, adoptions []Setting
		for _, name := range names {
			if c.Nodes[name].Removed {
				returns = append(returns, Setting{Path: []string{"nodes", name, "removed"}, Value: false, Follows: listings(pool, name)})
			}
			if _, adopted := c.Pools[pool].Adopt[name]; !adopted || deleteOnRemoval {
				adoptions = append(adoptions, Setting{Path: []string{"pools", pool, "adopt", name, "deleteOnRemoval"}, Value: deleteOnRemoval})
			}
		}
		if err := s.set(ctx, cluster, returns...); err != nil {
			return err
		}
		return s.set(ctx, cluster, adoptions...)
	}}
}

// worker returns the machine of that name, if it belongs to a pool of the config.
func worker(c schema.Cluster, status plan.ClusterStatus, name string) (plan.NodeStatus, error) {
	node := status.Node(name)
	switch _, described := c.Pools[node.Pool]; {
	case node.Name == "":
		return node, fmt.Errorf("%s has no machine; muster nodes %s lists those that do", name, c.Name)
	case node.Pool == "":
		return node, fmt.Errorf("%s is not a worker; name nodes of a pool", name)
	case !described:
		return node, fmt.Errorf("%s is in pool %s, which has left the config; muster apply removes it", name, node.Pool)
	}
	return node, nil
}

// LabelNodes returns the request that changes the labels of named workers. A nil
// value removes a label.
func LabelNodes(status plan.ClusterStatus, nodes []string, labels map[string]*string) Request {
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	keys := slices.Sorted(maps.Keys(labels))
	var spelt []string
	for _, label := range keys {
		if labels[label] == nil {
			spelt = append(spelt, label+"-")
		} else {
			spelt = append(spelt, label+"="+*labels[label])
		}
	}
	title := fmt.Sprintf("Label %s with %s", strings.Join(nodes, ", "), strings.Join(spelt, " "))
	return Request{cluster: status.Name, title: title, work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(status.Name)
		if err != nil {
			return err
		}
		var settings []Setting
		for _, name := range nodes {
			node, err := worker(c, status, name)
			if _, described := c.Nodes[name]; err != nil && !described {
				return err
			}
			for _, label := range keys {
				setting := Setting{Path: []string{"nodes", name, "labels", label}}
				if !c.Nodes[name].Removed {
					// The entry itself may come or go.
					setting.Follows = [][]string{{"nodes", name, "removed"}}
				}
				_, own := c.Nodes[name].Labels[label]
				if value := labels[label]; value != nil {
					setting.Value = *value
				} else if _, shared := c.Pools[node.Pool].Labels[label]; shared && !own {
					return refuse(s.locate(c.Name, "pools", node.Pool, "labels", label),
						"the label %s belongs to pool %s, so it cannot be removed from %s alone; remove it here, for the whole pool", label, node.Pool, name)
				}
				settings = append(settings, setting)
			}
		}
		return s.set(ctx, c.Name, settings...)
	}}
}
