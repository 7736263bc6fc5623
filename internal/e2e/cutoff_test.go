package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
)

// The digests in these names are part of the stored format: changing them
// would orphan every existing cluster's mailbox.
var labResources = []string{
	"account/muster-lab-131a4952@acme-ml.iam.gserviceaccount.com",
	"address/lab-head", "address/lab-login-001",
	"bucket/muster-lab-131a4952ea28", "bucket/records",
	"disk/lab-gpu-001", "disk/lab-gpu-002", "disk/lab-head", "disk/lab-login-001", "disk/lab-state",
	"filestore/lab-home",
	"firewall/lab-internal", "firewall/lab-ssh",
	"instance/lab-gpu-001", "instance/lab-gpu-002", "instance/lab-head", "instance/lab-login-001",
	"network/lab-net", "router/lab-nat", "subnet/lab-subnet",
}

func (w *world) hasExactlyLab() {
	w.Helper()
	if diff := cmp.Diff(labResources, slices.Sorted(maps.Keys(w.census()))); diff != "" {
		w.Errorf("resources (-want +got):\n%s", diff)
	}
}

const homeVolume = `cluster: volumes: home: {kind: "filestore", tier: *"BASIC_SSD" | string, sizeGiB: *2560 | int, mountPath: "/home"}`

// bucketWorld keeps its store in a bucket, so that the store's writes are calls
// too. Its operations finish late, so some are running when an apply dies.
func bucketWorld(t *testing.T) *world {
	w := hollowWorld(t)
	w.api("POST", "/storage/v1/b?project=acme-ml", `{"name": "records", "versioning": {"enabled": true}}`)
	w.write("clusters/store.cue", `fleet: store: "gs://records/fleet"`)
	w.lab(2, homeVolume)
	return w
}

// applyUntil kills an apply at its nth writing call, either before or after the
// reply reaches it. It returns how many such calls were let through.
func (w *world) applyUntil(n int, deliver bool) int {
	upstream, err := url.Parse(w.url)
	w.must(err)
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream) }}
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	apply := w.command("apply", "--yes", "--timeout", "3m")
	var writes atomic.Int32
	var started sync.WaitGroup
	started.Add(1)
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, req *http.Request) {
		started.Wait()
		// After the cut, the next call of any kind shows that the reply has arrived.
		call := int(writes.Load()) + 1
		if req.Method != http.MethodGet {
			call = int(writes.Add(1))
		}
		switch {
		case call > n:
			_ = apply.Process.Kill()
			panic(http.ErrAbortHandler)
		case call == n && req.Method != http.MethodGet && !deliver:
			forward.ServeHTTP(httptest.NewRecorder(), req)
			_ = apply.Process.Kill()
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(reply, req)
	}))
	defer proxy.Close()
	apply.Env = append(apply.Env, "MUSTER_SANDBOX="+proxy.URL)
	w.start(apply)
	started.Done()
	if _ = apply.Wait(); apply.ProcessState.ExitCode() > 0 {
		w.Fatalf("the apply failed before it was cut off\n%s%s", &apply.stdout, &apply.stderr)
	}
	return min(int(writes.Load()), n)
}

func TestApplyCutOffAfterEachWrite(t *testing.T) {
	whole := bucketWorld(t)
	writes := whole.applyUntil(1000, true)
	t.Logf("an apply makes %d writing calls", writes)
	if writes < len(labResources) {
		t.Fatalf("only %d writing calls were seen", writes)
	}
	var cases errgroup.Group
	cases.SetLimit(6)
	for n := 1; n <= writes; n++ {
		for reply, deliver := range map[string]bool{"delivered": true, "lost": false} {
			// With the store in a bucket, the two cuts leave the same behind.
			if testing.Short() && deliver == (n%2 == 0) {
				continue
			}
			cases.Go(func() error {
				t.Run(fmt.Sprintf("write %d %s", n, reply), func(t *testing.T) {
					w := bucketWorld(t)
					w.applyUntil(n, deliver)
					halfway := w.census()
					w.converge()
					w.undisturbed(halfway)
					w.hasExactlyLab()
				})
				return nil
			})
		}
	}
	_ = cases.Wait()
}
