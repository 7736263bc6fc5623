package store

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/objects"
)

// Forget removes a cluster's journal and then its record, which is what makes a
// later pass finish the job.
func (s Store) Forget(ctx context.Context, cluster string) error {
	for _, prefix := range []string{"journal/" + cluster + "/", refusalKey(cluster), recordKey(cluster)} {
		if err := DeleteAll(ctx, s.Objects, prefix); err != nil {
			return fmt.Errorf("remove the records of %s: %w", cluster, err)
		}
	}
	return nil
}

// DeleteAll removes every object whose key has a prefix.
func DeleteAll(ctx context.Context, from objects.Store, prefix string) error {
	keys, err := from.List(ctx, prefix)
	if err != nil {
		return err
	}
	var deletes errgroup.Group
	deletes.SetLimit(parallelReads)
	for _, key := range keys {
		deletes.Go(func() error {
			object, err := from.Get(ctx, key)
			if errors.Is(err, objects.ErrNotFound) {
				return nil
			} else if err != nil {
				return err
			}
			return from.Delete(ctx, key, object.Version)
		})
	}
	return deletes.Wait()
}
