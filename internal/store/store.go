// Package store keeps what cannot be read back from the cloud: who made each
// cluster, what was last applied, and what was done. Losing it disturbs nothing.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/schema"
)

// Version is the format of records, journal entries and leases.
const Version = 1

const (
	recordPrefix  = "records/"
	parallelReads = 64
)

// A Record is what is remembered of one cluster.
type Record struct {
	Version int       `json:"version"`
	Creator string    `json:"creator"`
	Created time.Time `json:"created"`
	// Accepted is the last description that passed policy. It is stored before
	// the first step toward it.
	Accepted Revision `json:"accepted"`
	// Applied is the last description that was reached in full, if any.
	Applied  *Revision `json:"applied,omitempty"`
	Attempts Attempts  `json:"attempts,omitempty"`

	stored objects.Version
}

// A Revision is a cluster's description and where it came from.
type Revision struct {
	// Commit is empty for a directory that is not in Git.
	Commit    string    `json:"commit"`
	Committed time.Time `json:"committed,omitzero"`
	// Edited is set when Spec came from a working tree that differed from Commit.
	Edited bool           `json:"edited,omitempty"`
	Spec   schema.Cluster `json:"spec"`
}

// Attempts holds the changes that are under way or last failed, by their key.
type Attempts map[string]Attempt

// An Attempt is the progress of one change.
type Attempt struct {
	// Operations are those of the cloud that have not been seen to finish.
	Operations []string `json:"operations,omitempty"`
	// Error is the cloud's reason for the last of Failures failures in a row.
	Error    string    `json:"error,omitempty"`
	Failures int       `json:"failures,omitempty"`
	Failed   time.Time `json:"failed,omitzero"`
	// Refused is set when only a person can mend the failure.
	Refused bool `json:"refused,omitempty"`
}

// A Store holds a fleet's records and journals.
type Store struct{ Objects objects.Store }

// Records returns every cluster's record by name, and the reason for each that
// cannot be read.
func (s Store) Records(ctx context.Context) (records map[string]*Record, unreadable map[string]error, err error) {
	keys, err := s.Objects.List(ctx, recordPrefix)
	if err != nil {
		return nil, nil, fmt.Errorf("read the store: %w", err)
	}
	records, unreadable = map[string]*Record{}, map[string]error{}
	var mu sync.Mutex
	var readers errgroup.Group
	readers.SetLimit(parallelReads)
	for _, key := range keys {
		name, isRecord := strings.CutSuffix(strings.TrimPrefix(key, recordPrefix), ".json")
		if !isRecord {
			continue
		}
		readers.Go(func() error {
			record, err := s.record(ctx, key)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				unreadable[name] = err
			} else {
				records[name] = record
			}
			return nil
		})
	}
	return records, unreadable, readers.Wait()
}

func (s Store) record(ctx context.Context, key string) (*Record, error) {
	object, err := s.Objects.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("read the store: %w", err)
	}
	record, err := wire.Decode[Record](object.Data, Version)
	if err == nil && key != recordKey(record.Accepted.Spec.Name) {
		err = errors.New("it is not this cluster's record")
	}
	if err == nil && (record.Accepted.Spec.Place() == "" || record.Applied != nil && record.Applied.Spec.Place() == "") {
		err = errors.New("it does not say where the cluster is")
	}
	switch {
	case errors.Is(err, wire.ErrNewer):
		return nil, fmt.Errorf("read %s in the store: %w", key, err)
	case err != nil:
		return nil, fmt.Errorf("read %s in the store: %w; restore an earlier version of it, or move it away and muster will write a new one", key, err)
	}
	record.stored = object.Version
	return &record, nil
}

// Save writes a record, unless someone else has written it since it was read.
func (s Store) Save(ctx context.Context, record *Record) error {
	record.Version = Version
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	version, err := s.Objects.Put(ctx, recordKey(record.Accepted.Spec.Name), append(data, '\n'), record.stored)
	if err != nil {
		return fmt.Errorf("save the record: %w", err)
	}
	record.stored = version
	return nil
}

func recordKey(cluster string) string { return recordPrefix + cluster + ".json" }
