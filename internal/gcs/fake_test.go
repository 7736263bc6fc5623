package gcs_test

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"google.golang.org/api/storage/v1"

	"github.com/muster-hpc/muster/internal/gcs"
	"github.com/muster-hpc/muster/internal/objstore/storetest"
	"github.com/muster-hpc/muster/objects"
)

// The sandbox is our own reading of Cloud Storage. This is someone else's.
func TestBucketOnFakeGCSServer(t *testing.T) {
	client := &http.Client{Transport: &http.Transport{}}
	url := startFake(t, client)
	api, err := gcs.Service(t.Context(), client, url)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := api.Buckets.Insert("acme-ml", &storage.Bucket{Name: "records", Versioning: &storage.BucketVersioning{Enabled: true}}).Do(); err != nil {
		t.Fatal(err)
	}
	bucket, err := gcs.Open(t.Context(), client, url, "records", "a/prefix")
	if err != nil {
		t.Fatal(err)
	}
	storetest.Run(t, checkedDeletes{bucket})
	if versioned, err := bucket.Versioned(t.Context()); !versioned || err != nil {
		t.Errorf("versioned: %t, %v", versioned, err)
	}

	version, err := bucket.Put(t.Context(), "probe", nil, objects.Absent)
	if err != nil {
		t.Fatal(err)
	}
	if err := bucket.Delete(t.Context(), "probe", version+1); err != nil {
		t.Errorf("fake-gcs-server now refuses a stale delete, so remove checkedDeletes: %v", err)
	}
}

// checkedDeletes supplies the one rule that fake-gcs-server lacks: it ignores
// ifGenerationMatch on a delete. Only the sandbox tests that precondition.
type checkedDeletes struct{ *gcs.Bucket }

func (b checkedDeletes) Delete(ctx context.Context, key string, version objects.Version) error {
	if current, err := b.Get(ctx, key); err == nil && current.Version != version {
		return objects.ErrConflict
	}
	return b.Bucket.Delete(ctx, key, version)
}

// startFake runs the version that go.mod pins. As a tool and not an import, its
// hundreds of packages are spared go vet and the linter.
func startFake(t *testing.T, client *http.Client) (url string) {
	t.Helper()
	var output bytes.Buffer
	program := filepath.Join(t.TempDir(), "fake-gcs-server")
	// The tag leaves out the Storage client's xDS support, which is most of the build.
	build := exec.Command("go", "build", "-tags=disable_grpc_modules", "-ldflags=-s -w", "-o", program, "github.com/fsouza/fake-gcs-server")
	if text, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build fake-gcs-server: %v\n%s", err, text)
	}
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	url, port := "http://"+free.Addr().String(), strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	free.Close()

	server := exec.CommandContext(t.Context(), program,
		"-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory", "-data", t.TempDir())
	server.Env, server.Stdout, server.Stderr = []string{}, &output, &output
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = server.Wait(); t.Failed() {
			t.Logf("fake-gcs-server printed:\n%s", &output)
		}
	})
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		reply, err := client.Get(url + "/_internal/healthcheck")
		if err == nil {
			reply.Body.Close()
			return url
		}
		if time.Now().After(deadline) {
			t.Fatalf("wait for fake-gcs-server: %v", err)
		}
	}
}
