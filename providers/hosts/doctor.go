package hosts

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
)

// Diagnose logs in to each of a cluster's hosts, and returns how many there are and
// what keeps muster from managing some. It changes nothing.
func (p *Provider) Diagnose(ctx context.Context, c schema.Cluster) (hosts int, problems []error) {
	var addresses []string
	for _, r := range p.Expand(c, providers.Inventory{}) {
		if address := r.Fields[addressField]; address != "" {
			addresses = append(addresses, address)
		}
	}
	problems = make([]error, len(addresses))
	var work errgroup.Group
	work.SetLimit(parallelHosts)
	for i, address := range addresses {
		work.Go(func() error {
			_, _, problems[i] = p.inspect(ctx, target(c, address))
			return nil
		})
	}
	_ = work.Wait()
	return len(addresses), slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}
