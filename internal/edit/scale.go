package edit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/schema"
)

// Scale returns the request that sets a pool's size.
func Scale(cluster, pool string, size int) Request {
	return Request{cluster: cluster, title: fmt.Sprintf("Scale %s/%s to %d", cluster, pool, size), work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(cluster)
		if err != nil {
			return err
		}
		if err := hasPool(c, pool); err != nil {
			return err
		}
		if err := s.madeByMuster(c, "add to the pool's hosts, or take some out with muster node remove"); err != nil {
			return err
		}
		if c.State == schema.StateTerminated {
			s.note("Cluster %s is terminated, so this makes no machines; it counts only for a clone.", cluster)
		} else if most := c.Pools[pool].MaxSize; most > c.Pools[pool].Size && most > size {
			s.note("Pool %s follows its queue, and may still grow to its maxSize of %d.", pool, most)
		}
		return s.resize(ctx, c, pool, size)
	}}
}

func hasPool(c schema.Cluster, pool string) error {
	if _, ok := c.Pools[pool]; !ok {
		return Unknown("cluster "+c.Name+" has no pool", pool, slices.Collect(maps.Keys(c.Pools)))
	}
	return nil
}

// resize sets a pool's size. A maxSize that equals the size moves with it: left
// behind, it would turn autoscaling on.
func (s *session) resize(ctx context.Context, c schema.Cluster, pool string, n int) error {
	was := c.Pools[pool]
	most := Setting{Path: []string{"pools", pool, "maxSize"}, Value: n}
	size := Setting{Path: []string{"pools", pool, "size"}, Value: n, Follows: [][]string{most.Path}}
	_, written := s.config.Sources[c.Name].Positions[dotted(key(most.Path))]
	err := s.set(ctx, c.Name, size)
	switch _, refused := errors.AsType[refusal](err); {
	case was.MaxSize != was.Size || !written:
		return err
	case err == nil:
		return s.set(ctx, c.Name, most)
	case refused && n > was.Size && s.set(ctx, c.Name, most, size) == nil:
		return nil
	}
	return err
}
