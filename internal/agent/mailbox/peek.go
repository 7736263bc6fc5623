package mailbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"github.com/muster-hpc/muster/objects"
)

type peeking struct {
	objects.Store
	api    *storage.Service
	bucket string
}

// Peek is Get for a key that is polled and often missing. Get would list the
// bucket each time, at over ten times the price of a read, to see that it exists.
// Peek does not set Updated.
func (p peeking) Peek(ctx context.Context, key string) (objects.Object, error) {
	resp, err := p.api.Objects.Get(p.bucket, key).Context(ctx).Download()
	if reply, ok := errors.AsType[*googleapi.Error](err); ok && reply.Code == http.StatusNotFound {
		err = objects.ErrNotFound
	}
	if err != nil {
		return objects.Object{}, fmt.Errorf("read gs://%s/%s: %w", p.bucket, key, err)
	}
	defer resp.Body.Close()
	data, readErr := io.ReadAll(resp.Body)
	generation, err := strconv.ParseInt(resp.Header.Get("X-Goog-Generation"), 10, 64)
	return objects.Object{Data: data, Version: objects.Version(generation)}, errors.Join(readErr, err)
}
