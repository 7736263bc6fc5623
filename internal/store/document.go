package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// A reader returns a document that writers share with no lease. One that does not
// exist is zero.
type reader[T any] func(context.Context, objects.Store) (T, objects.Version, error)

// update writes a document if edit reports a change, and starts again when
// another writer got there first.
func update[T any](ctx context.Context, in objects.Store, key string, read reader[T], edit func(*T) (changed bool)) error {
	for {
		doc, version, err := read(ctx, in)
		if err != nil || !edit(&doc) {
			return err
		}
		data, err := json.Marshal(doc)
		if err == nil {
			_, err = in.Put(ctx, key, data, version)
		}
		if !errors.Is(err, objects.ErrConflict) {
			return err
		}
	}
}

// readMailbox reads a document of a mailbox. loss says what deleting it does.
func readMailbox[T any](ctx context.Context, mailbox objects.Store, key, loss string) (doc T, _ objects.Version, _ error) {
	object, err := mailbox.Get(ctx, key)
	if errors.Is(err, objects.ErrNotFound) {
		return doc, objects.Absent, nil
	} else if err != nil {
		return doc, objects.Absent, err
	}
	if doc, err = wire.Decode[T](object.Data, Version); errors.Is(err, wire.ErrNewer) {
		err = fmt.Errorf("read %s in the mailbox: %w", key, err)
	} else if err != nil {
		err = fmt.Errorf("%s in the mailbox is damaged (%w); delete it, which %s", key, err, loss)
	}
	return doc, object.Version, err
}
