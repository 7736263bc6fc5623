package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	doc, _, err := readPlaces(ctx, s.Objects)
	return doc.Places, err
}

func readPlaces(ctx context.Context, from objects.Store) (places, objects.Version, error) {
	object, err := from.Get(ctx, placesKey)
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
	return update(ctx, s.Objects, placesKey, readPlaces, func(doc *places) bool {
		if slices.Contains(doc.Places, place) == used {
			return false
		}
		doc.Version, doc.Places = Version, slices.DeleteFunc(doc.Places, func(other schema.GCP) bool { return other == place })
		if used {
			doc.Places = append(doc.Places, place)
		}
		return true
	})
}
