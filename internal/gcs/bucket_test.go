package gcs_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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

func TestReadsAtOnceShareTheProofThatTheBucketExists(t *testing.T) {
	for _, tc := range []struct {
		name, bucket string
		keys         []string
		calls        int
		want         error
	}{
		{"one is there", "records", []string{"a", "b", "there"}, 3, objects.ErrNotFound},
		{"none is there", "records", []string{"a", "b", "c"}, 4, objects.ErrNotFound},
		{"the bucket is missing", "misspelt", []string{"a", "b", "c"}, 6, gcs.ErrNoBucket},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int64
				client := &http.Client{Transport: answering(func(w http.ResponseWriter, r *http.Request) {
					time.Sleep(time.Duration(calls.Add(1)) * time.Millisecond)
					switch r.URL.Path {
					case "/storage/v1/b/records/o", "/storage/v1/b/records/o/there":
						w.Header().Set("X-Goog-Generation", "1")
						fmt.Fprint(w, "{}")
					default:
						http.NotFound(w, r)
					}
				})}
				bucket, err := gcs.Open(t.Context(), client, "http://storage.invalid", tc.bucket, "")
				if err != nil {
					t.Fatal(err)
				}
				var reads sync.WaitGroup
				for _, key := range tc.keys {
					reads.Go(func() {
						if _, err := bucket.Get(t.Context(), key); key != "there" && !errors.Is(err, tc.want) {
							t.Errorf("%s: got %v, want %v", key, err, tc.want)
						}
					})
				}
				if reads.Wait(); int(calls.Load()) != tc.calls {
					t.Errorf("made %d calls, want %d", calls.Load(), tc.calls)
				}
			})
		})
	}
}

// answering is a transport that needs no network.
type answering http.HandlerFunc

func (answer answering) RoundTrip(req *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	answer(reply, req)
	return reply.Result(), nil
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
