package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/schema/plan"
)

// An Entry is one thing that happened to a cluster.
type Entry struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Event   Event     `json:"event"`
	Actor   string    `json:"actor"`
	Commit  string    `json:"commit,omitempty"`
	Edited  bool      `json:"edited,omitempty"`
	Author  string    `json:"author,omitempty"`
	Steps   []Step    `json:"steps,omitempty"`
	// Findings are those of the verdict on a commit.
	Findings []plan.Finding `json:"findings,omitempty"`
	// Note is a failure's reason, the terms of a pause or a request, or a phase.
	Note string `json:"note,omitempty"`
}

// An Event is what an entry records.
type Event string

// The events.
const (
	// Accepted and Refused are the verdicts on a new description.
	Accepted Event = "accepted"
	Refused  Event = "refused"
	// Started is written before its steps are.
	Started Event = "started"
	Failed  Event = "failed"
	// Applied means that the description was reached in full.
	Applied Event = "applied"
	Paused  Event = "paused"
	Resumed Event = "resumed"
	// Overridden is a manual apply that a pause let through.
	Overridden Event = "overridden"
	// Requested is a person's request, and Served its outcome.
	Requested Event = "requested"
	Served    Event = "served"
	// Proposed is an edit that a person has put up for review from the console.
	Proposed Event = "proposed"
	// Repaired is a step in mending a machine.
	Repaired Event = "repair"
	// Entered is a step to another phase of the cluster's life.
	Entered Event = "phase"
)

// A Step is a change, without its values.
type Step struct {
	Action plan.Action `json:"action"`
	Kind   plan.Kind   `json:"kind"`
	Name   string      `json:"name"`
	Pool   string      `json:"pool,omitempty"`
	Cause  plan.Cause  `json:"cause"`
	Remedy plan.Remedy `json:"remedy,omitempty"`
	// FlexStart is set on each of the steps that ask for such a machine.
	FlexStart bool `json:"flexStart,omitempty"`
	// Adopted is as in plan.Change.
	Adopted bool `json:"adopted,omitempty"`
}

// Append adds an entry to a cluster's journal. Each entry is an object of its
// own, named so that a listing is in order of time.
func (s Store) Append(ctx context.Context, cluster string, entry Entry) error {
	entry.Version = Version
	data, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("journal/%s/%s-%s.json", cluster, entry.Time.UTC().Format("20060102T150405.000000000Z"), rand.Text()[:6])
	if _, err := s.Objects.Put(ctx, key, append(data, '\n'), objects.Absent); err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

// Journal returns a cluster's latest entries, oldest first. A limit of zero
// returns them all.
func (s Store) Journal(ctx context.Context, cluster string, limit int) ([]Entry, error) {
	keys, err := s.Objects.List(ctx, "journal/"+cluster+"/")
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	if limit > 0 {
		keys = keys[max(len(keys)-limit, 0):]
	}
	entries := make([]Entry, len(keys))
	var readers errgroup.Group
	readers.SetLimit(parallelReads)
	for i, key := range keys {
		readers.Go(func() error {
			object, err := s.Objects.Get(ctx, key)
			if err == nil {
				entries[i], err = wire.Decode[Entry](object.Data, Version)
			}
			if err != nil {
				return fmt.Errorf("read %s in the store: %w", key, err)
			}
			return nil
		})
	}
	return entries, readers.Wait()
}

// AppendRefusal adds a Refused entry, unless the journal's last refusal is of the
// same commit. Each run of a cron job meets that commit again.
func (s Store) AppendRefusal(ctx context.Context, cluster string, entry Entry) error {
	key := refusalKey(cluster)
	marker, err := s.Objects.Get(ctx, key)
	if err != nil && !errors.Is(err, objects.ErrNotFound) {
		return fmt.Errorf("write the journal: %w", err)
	}
	if last, err := wire.Decode[Entry](marker.Data, Version); errors.Is(err, wire.ErrNewer) || err == nil && last.Commit == entry.Commit {
		return nil
	}
	if err := s.Append(ctx, cluster, entry); err != nil {
		return err
	}
	data, err := json.Marshal(Entry{Version: Version, Time: entry.Time, Event: Refused, Actor: entry.Actor, Commit: entry.Commit})
	if err == nil {
		_, err = s.Objects.Put(ctx, key, data, marker.Version)
	}
	return err
}

func refusalKey(cluster string) string { return "refusals/" + cluster + ".json" }
