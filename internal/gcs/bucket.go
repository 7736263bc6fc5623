// Package gcs implements objects.Store in a Cloud Storage bucket.
package gcs

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"github.com/muster-hpc/muster/objects"
)

// writeToken is the object metadata that tells a write from any other.
const writeToken = "muster-write"

// ErrNoBucket means that the bucket itself is missing.
var ErrNoBucket = errors.New("the bucket does not exist; make it, or correct its name")

// A Bucket is a store whose versions are the objects' generations.
type Bucket struct {
	api          *storage.Service
	name, prefix string
	presence     presence
}

// Open returns the store below prefix in a bucket, without calling it. The
// client brings credentials and retries. An empty endpoint is Google's.
func Open(ctx context.Context, client *http.Client, endpoint, bucket, prefix string) (*Bucket, error) {
	api, err := Service(ctx, client, endpoint)
	if err != nil {
		return nil, err
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	return &Bucket{api: api, name: bucket, prefix: prefix}, nil
}

// Service returns the Storage client for an endpoint, as Open takes it.
func Service(ctx context.Context, client *http.Client, endpoint string) (*storage.Service, error) {
	options := []option.ClientOption{option.WithHTTPClient(client)}
	if endpoint != "" {
		options = append(options, option.WithEndpoint(strings.TrimSuffix(endpoint, "/")+"/storage/v1/"))
	}
	return storage.NewService(ctx, options...)
}

// Get implements objects.Store.
func (b *Bucket) Get(ctx context.Context, key string) (objects.Object, error) {
	proof := b.presence.begin()
	resp, err := b.api.Objects.Get(b.name, b.prefix+key).Context(ctx).Download()
	if others := b.presence.end(err); hasStatus(err, http.StatusNotFound) {
		// A missing bucket answers 404 too, and must not pass for an empty one.
		if err = b.confirm(ctx, proof, others); err == nil {
			err = objects.ErrNotFound
		}
		return objects.Object{}, b.wrap("read", key, err)
	}
	if err != nil {
		return objects.Object{}, b.wrap("read", key, err)
	}
	defer resp.Body.Close()
	data, readErr := io.ReadAll(resp.Body)
	generation, generationErr := strconv.ParseInt(resp.Header.Get("X-Goog-Generation"), 10, 64)
	updated, _ := http.ParseTime(resp.Header.Get("Last-Modified"))
	object := objects.Object{Data: data, Version: objects.Version(generation), Updated: updated}
	return object, b.wrap("read", key, errors.Join(readErr, generationErr))
}

// Put implements objects.Store.
func (b *Bucket) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	token := rand.Text()
	contentType := "application/octet-stream"
	if strings.HasSuffix(key, ".json") {
		contentType = "application/json"
	}
	written, err := b.api.Objects.Insert(b.name, &storage.Object{
		Name:         b.prefix + key,
		CacheControl: "no-store",
		Metadata:     map[string]string{writeToken: token},
	}).IfGenerationMatch(int64(version)).
		Media(bytes.NewReader(data), googleapi.ChunkSize(0), googleapi.ContentType(contentType)).
		Context(ctx).Do()
	if hasStatus(err, http.StatusPreconditionFailed) {
		// The conflict may be with this very write, if its first reply was lost.
		written, err = b.api.Objects.Get(b.name, b.prefix+key).Context(ctx).Do()
		if hasStatus(err, http.StatusNotFound) || err == nil && written.Metadata[writeToken] != token {
			err = objects.ErrConflict
		}
	}
	if err != nil {
		return 0, b.wrap("write", key, err)
	}
	return objects.Version(written.Generation), nil
}

// List implements objects.Store.
func (b *Bucket) List(ctx context.Context, prefix string) ([]string, error) {
	var keys []string
	b.presence.begin()
	err := b.api.Objects.List(b.name).Prefix(b.prefix+prefix).Fields("nextPageToken", "items/name").
		Pages(ctx, func(page *storage.Objects) error {
			for _, object := range page.Items {
				keys = append(keys, strings.TrimPrefix(object.Name, b.prefix))
			}
			return nil
		})
	b.presence.end(err)
	return keys, b.wrap("list", prefix, err)
}

// Delete implements objects.Store.
func (b *Bucket) Delete(ctx context.Context, key string, version objects.Version) error {
	err := b.api.Objects.Delete(b.name, b.prefix+key).IfGenerationMatch(int64(version)).Context(ctx).Do()
	switch {
	case hasStatus(err, http.StatusNotFound):
		err = nil
	case hasStatus(err, http.StatusPreconditionFailed):
		err = objects.ErrConflict
	}
	return b.wrap("delete", key, err)
}

// Versioned reports whether the bucket keeps overwritten objects.
func (b *Bucket) Versioned(ctx context.Context) (bool, error) {
	bucket, err := b.api.Buckets.Get(b.name).Fields("versioning").Context(ctx).Do()
	if err != nil {
		return false, b.wrap("read", "", err)
	}
	return bucket.Versioning != nil && bucket.Versioning.Enabled, nil
}

func (b *Bucket) wrap(action, key string, err error) error {
	if err == nil {
		return nil
	}
	if hasStatus(err, http.StatusNotFound) {
		// A missing object has been told apart by now.
		err = ErrNoBucket
	} else if reply, ok := errors.AsType[*googleapi.Error](err); ok && reply.Message == "" {
		// The client leaves a download's error as it came, and would print all of that.
		var body struct{ Error struct{ Message string } }
		_ = json.Unmarshal([]byte(reply.Body), &body)
		reply.Message = body.Error.Message
	}
	return fmt.Errorf("%s gs://%s/%s%s: %w", action, b.name, b.prefix, key, err)
}

func hasStatus(err error, status int) bool {
	reply, ok := errors.AsType[*googleapi.Error](err)
	return ok && reply.Code == status
}
