package store

import (
	"context"
	"slices"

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
	doc, _, err := readRequests(ctx, mailbox)
	return doc.Requests, err
}

func readRequests(ctx context.Context, mailbox objects.Store) (requests, objects.Version, error) {
	return readMailbox[requests](ctx, mailbox, requestsKey, "withdraws the requests that are still open")
}

// FileRequest adds a request, once however often it is called, and drops those
// that are spent.
func FileRequest(ctx context.Context, mailbox objects.Store, request Request, spent func(Request) bool) error {
	return update(ctx, mailbox, requestsKey, readRequests, func(doc *requests) bool {
		if slices.ContainsFunc(doc.Requests, func(earlier Request) bool { return earlier.ID == request.ID }) {
			return false
		}
		*doc = requests{Version, append(slices.DeleteFunc(doc.Requests, spent), request)}
		return true
	})
}
