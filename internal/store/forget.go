package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/schema"
)

const placesKey = "places.json"

type places struct {
	Version int          `json:"version"`
	Places  []schema.GCP `json:"places"`
}

// Places returns where deleted clusters have left volumes. No cluster may be
// there any more, and the volumes would then be billed out of sight.
func (s Store) Places(ctx context.Context) ([]schema.GCP, error) {
	doc, _, err := s.places(ctx)
	return doc.Places, err
}

func (s Store) places(ctx context.Context) (places, objects.Version, error) {
	object, err := s.Objects.Get(ctx, placesKey)
	if errors.Is(err, objects.ErrNotFound) {
		return places{}, objects.Absent, nil
	} else if err != nil {
		return places{}, objects.Absent, fmt.Errorf("read the store: %w", err)
	}
	doc, err := wire.Decode[places](object.Data, Version)
	if err != nil {
		err = fmt.Errorf("read %s in the store: %w", placesKey, err)
	}
	return doc, object.Version, err
}

// SetPlace adds a project's zone to the places, or takes it off them.
func (s Store) SetPlace(ctx context.Context, project, zone string, used bool) error {
	place := schema.GCP{Project: project, Zone: zone}
	for {
		doc, version, err := s.places(ctx)
		if err != nil || slices.Contains(doc.Places, place) == used {
			return err
		}
		doc.Version, doc.Places = Version, slices.DeleteFunc(doc.Places, func(other schema.GCP) bool { return other == place })
		if used {
			doc.Places = append(doc.Places, place)
		}
		data, err := json.Marshal(doc)
		if err == nil {
			_, err = s.Objects.Put(ctx, placesKey, data, version)
		}
		if !errors.Is(err, objects.ErrConflict) {
			return err
		}
	}
}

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
