package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
	"github.com/muster-hpc/muster/schema/plan"
)

const requestsKey = "requests.json"

// A Request is one that has been filed. Requests are kept in the mailbox, where
// every writer sees them, and filing one needs no lease.
type Request struct {
	plan.Request
	// Instances holds the instance ID that each node had then, so that the
	// request never reaches a later machine of the same name.
	Instances map[string]string `json:"instances,omitempty"`
}

type requests struct {
	Version  int       `json:"version"`
	Requests []Request `json:"requests"`
}

// ReadRequests returns a cluster's requests, oldest first.
func ReadRequests(ctx context.Context, mailbox objects.Store) ([]Request, error) {
	filed, _, err := readRequests(ctx, mailbox)
	return filed, err
}

func readRequests(ctx context.Context, mailbox objects.Store) ([]Request, objects.Version, error) {
	object, err := mailbox.Get(ctx, requestsKey)
	if errors.Is(err, objects.ErrNotFound) {
		return nil, objects.Absent, nil
	} else if err != nil {
		return nil, objects.Absent, err
	}
	doc, err := wire.Decode[requests](object.Data, Version)
	if errors.Is(err, wire.ErrNewer) {
		err = fmt.Errorf("read %s in the mailbox: %w", requestsKey, err)
	} else if err != nil {
		err = fmt.Errorf("%s in the mailbox is damaged (%w); delete it, which withdraws the requests that are still open", requestsKey, err)
	}
	return doc.Requests, object.Version, err
}

// FileRequest adds a request, once however often it is called, and drops those
// that are spent.
func FileRequest(ctx context.Context, mailbox objects.Store, request Request, spent func(Request) bool) error {
	for {
		filed, version, err := readRequests(ctx, mailbox)
		if err != nil {
			return err
		}
		doc := requests{Version: Version}
		for _, earlier := range filed {
			if earlier.ID == request.ID {
				return nil
			} else if !spent(earlier) {
				doc.Requests = append(doc.Requests, earlier)
			}
		}
		doc.Requests = append(doc.Requests, request)
		data, err := json.Marshal(doc)
		if err == nil {
			_, err = mailbox.Put(ctx, requestsKey, data, version)
		}
		if !errors.Is(err, objects.ErrConflict) {
			return err
		}
	}
}
