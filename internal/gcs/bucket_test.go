package gcs_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/api/storage/v1"

	"github.com/muster-hpc/muster/internal/gapi"
	"github.com/muster-hpc/muster/internal/gcs"
	"github.com/muster-hpc/muster/internal/objstore/storetest"
	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/discovery"
	"github.com/muster-hpc/muster/objects"
)

// open returns a bucket of a sandbox in which only "records" exists.
func open(t *testing.T, name string) (*gcs.Bucket, *control.Client) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	sandbox, err := cloud.New(cloud.Options{Dir: t.TempDir(), Witness: discovery.Witness(t)})
	must(err)
	server := httptest.NewServer(sandbox)
	t.Cleanup(func() {
		server.Close()
		must(sandbox.Close())
	})
	client := &http.Client{Transport: gapi.Retrying(server.Client().Transport)}
	api, err := gcs.Service(t.Context(), client, server.URL)
	must(err)
	_, err = api.Buckets.Insert("acme-ml", &storage.Bucket{Name: "records", Versioning: &storage.BucketVersioning{Enabled: true}}).Do()
	must(err)
	bucket, err := gcs.Open(t.Context(), client, server.URL, name, "/a/prefix/")
	must(err)
	return bucket, control.New(server.URL)
}

func TestBucket(t *testing.T) {
	bucket, _ := open(t, "records")
	storetest.Run(t, bucket)
	if versioned, err := bucket.Versioned(t.Context()); !versioned || err != nil {
		t.Errorf("versioned: %t, %v", versioned, err)
	}
}

func TestAMissingBucketIsNotAnEmptyOne(t *testing.T) {
	bucket, _ := open(t, "misspelt")
	if _, err := bucket.Get(t.Context(), "key"); err == nil || errors.Is(err, objects.ErrNotFound) {
		t.Errorf("get: %v", err)
	}
	if _, err := bucket.List(t.Context(), ""); err == nil {
		t.Error("list succeeded")
	}
}

func TestAWriteWhoseReplyIsLostSucceeds(t *testing.T) {
	bucket, sandbox := open(t, "records")
	if err := sandbox.Inject(t.Context(), control.Fault{Writes: true, LoseReply: true, Times: 1}); err != nil {
		t.Fatal(err)
	}
	version, err := bucket.Put(t.Context(), "key", []byte("once"), objects.Absent)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := bucket.Get(t.Context(), "key"); err != nil || got.Version != version {
		t.Errorf("got %+v, %v; want version %d", got, err, version)
	}
}
