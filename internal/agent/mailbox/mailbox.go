// Package mailbox opens a cluster's bucket with the identity of its head.
package mailbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/gapi"
	"github.com/muster-hpc/muster/internal/gcs"
	"github.com/muster-hpc/muster/objects"
)

// Metadata reads a path below the metadata server's /computeMetadata/v1/.
type Metadata func(ctx context.Context, path string) (string, error)

// Open returns the bucket, which need not exist yet. The endpoint is empty for
// Google. The only credential ever used is the metadata server's token.
func Open(ctx context.Context, metadata Metadata, base http.RoundTripper, endpoint, bucket string) (objects.Store, error) {
	client := &http.Client{Transport: gapi.Retrying(&bearer{metadata: metadata, base: base})}
	store, err := gcs.Open(ctx, client, endpoint, bucket, "")
	if err != nil {
		return nil, err
	}
	api, err := gcs.Service(ctx, client, endpoint)
	if err != nil {
		return nil, err
	}
	return peeking{Store: store, api: api, bucket: bucket}, nil
}

// A bearer adds the machine's token to each request.
type bearer struct {
	metadata Metadata
	base     http.RoundTripper

	mu     sync.Mutex
	token  string
	expiry time.Time
}

func (b *bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	token, err := b.current(req.Context())
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, fmt.Errorf("get the machine's token: %w", err)
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := b.base.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		b.mu.Lock()
		b.expiry = time.Time{}
		b.mu.Unlock()
	}
	return resp, err
}

func (b *bearer) current(ctx context.Context) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Until(b.expiry) > time.Minute {
		return b.token, nil
	}
	text, err := b.metadata(ctx, "instance/service-accounts/default/token")
	if err != nil {
		return "", err
	}
	var reply struct {
		Token   string `json:"access_token"`
		Seconds int    `json:"expires_in"`
	}
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		return "", err
	}
	b.token, b.expiry = reply.Token, time.Now().Add(time.Duration(reply.Seconds)*time.Second)
	return b.token, nil
}
