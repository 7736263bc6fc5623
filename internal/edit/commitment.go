package edit

import (
	"cmp"
	"context"
	"fmt"
)

// Commit returns the request that gives a pool a commitment for some machines,
// or with zero for as many as its size.
func Commit(cluster, pool, term string, machines int) Request {
	return Request{cluster: cluster, title: fmt.Sprintf("Commit to %s/%s for %s", cluster, pool, term), work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(cluster)
		if err != nil {
			return err
		}
		if err := hasPool(c, pool); err != nil {
			return err
		}
		if err := s.madeByMuster(c, "there is nothing to commit to"); err != nil {
			return err
		}
		count := cmp.Or(machines, c.Pools[pool].Size)
		if count == 0 {
			return fmt.Errorf("pool %s has a size of 0; say how many machines to commit to with --machines", pool)
		}
		if was := c.Pools[pool].Commitment; was != nil && (was.Term != term || was.Machines != count) {
			s.note("If the commitment for %d machines and %s was bought, it goes on being billed, and this one would be another.", was.Machines, was.Term)
		}
		field := func(name string) []string { return []string{"pools", pool, "commitment", name} }
		defaulted := [][]string{field("kind")}
		return s.set(ctx, cluster, Setting{Path: field("term"), Value: term, Follows: defaulted}, Setting{Path: field("machines"), Value: count, Follows: defaulted})
	}}
}
