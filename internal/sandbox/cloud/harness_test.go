package cloud_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/go-cmp/cmp"
	file "google.golang.org/api/file/v1"
	"google.golang.org/api/googleapi"
	iam "google.golang.org/api/iam/v1"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	storage "google.golang.org/api/storage/v1"

	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/discovery"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

const (
	project    = "acme"
	region     = "us-central1"
	zone       = "us-central1-b"
	links      = "https://www.googleapis.com/compute/v1/projects/acme/"
	globalPath = "/compute/v1/projects/acme/global/"
	regionPath = "/compute/v1/projects/acme/regions/us-central1/"
	zonePath   = "/compute/v1/projects/acme/zones/us-central1-b/"
	debian     = "projects/debian-cloud/global/images/family/debian-12"
	subnet     = "regions/us-central1/subnetworks/sub"
)

// A world is a cloud with a network "net" and a subnetwork "sub", and Google's
// own clients for it. Its clock stands still until the test moves it.
type world struct {
	testing.TB
	opts    cloud.Options
	cloud   atomic.Pointer[cloud.Cloud]
	elapsed atomic.Int64
	url     string
	runner  *runner

	control   *control.Client
	instances *compute.InstancesClient
	storage   *storage.Service
	iam       *iam.Service
	file      *file.Service
}

func instant(t testing.TB) *world { return newWorld(t, true) }
func late(t testing.TB) *world    { return newWorld(t, false) }

func newWorld(t testing.TB, instant bool) *world {
	w := &world{TB: t, runner: &runner{running: map[string]machine.Spec{}}}
	w.opts = cloud.Options{Dir: t.TempDir(), Instant: instant, Runner: w.runner, Machines: "recorded", Now: func() time.Time {
		return time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(w.elapsed.Load()))
	}}
	w.opts.Witness = discovery.WitnessReplies(t)
	w.cloud.Store(must(cloud.New(w.opts)))
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { w.cloud.Load().ServeHTTP(rw, r) }))
	t.Cleanup(func() {
		w.ok(w.cloud.Load().Close())
		server.Close()
	})
	w.url, w.control = server.URL, control.New(server.URL)
	w.instances = must(compute.NewInstancesRESTClient(t.Context(), w.at("")...))
	w.storage = must(storage.NewService(t.Context(), w.at("/storage/v1/")...))
	w.iam = must(iam.NewService(t.Context(), w.at("/")...))
	w.file = must(file.NewService(t.Context(), w.at("/")...))
	w.write("POST", globalPath+"networks", `{"name": "net", "autoCreateSubnetworks": false}`)
	w.write("POST", regionPath+"subnetworks", `{"name": "sub", "network": "global/networks/net", "ipCidrRange": "10.0.0.0/16", "privateIpGoogleAccess": true}`)
	return w
}

func (w *world) at(path string) []option.ClientOption {
	return []option.ClientOption{option.WithEndpoint(w.url + path), option.WithoutAuthentication()}
}

func (w *world) pass(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) restart() {
	w.ok(w.cloud.Load().Close())
	w.cloud.Store(must(cloud.New(w.opts)))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("(-want +got):\n%s", diff)
	}
}

// refused checks an error's HTTP status, and that its reason or message holds text.
func (w *world) refused(err error, status int, text string) {
	w.Helper()
	if e, ok := errors.AsType[*googleapi.Error](err); !ok || e.Code != status || !strings.Contains(e.Body, text) {
		w.Errorf("got %v, want a %d with %q", err, status, text)
	}
}

func (w *world) mentions(err error, text string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.Errorf("got %v, want an error with %q", err, text)
	}
}

// A doc is decoded JSON.
type doc map[string]any

// text returns the value at a dotted path, or "<nil>".
func (d doc) text(path string) string {
	var v any = map[string]any(d)
	for name := range strings.SplitSeq(path, ".") {
		switch parent := v.(type) {
		case map[string]any:
			v = parent[name]
		case []any:
			if i := int(name[0] - '0'); i < len(parent) {
				v = parent[i]
			} else {
				v = nil
			}
		}
	}
	return fmt.Sprint(v)
}

func (w *world) call(method, path, body string) (reply doc, err error) {
	resp, err := http.DefaultClient.Do(must(http.NewRequestWithContext(w.Context(), method, w.url+path, strings.NewReader(body))))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if err := googleapi.CheckResponse(resp); err != nil {
		return nil, err
	}
	err = json.NewDecoder(resp.Body).Decode(&reply)
	return reply, err
}

func (w *world) get(path string) doc {
	w.Helper()
	reply, err := w.call("GET", path, "")
	w.ok(err)
	return reply
}

// start makes a Compute write that must be accepted, and returns its operation.
func (w *world) start(method, path, body string) doc {
	w.Helper()
	op, err := w.call(method, path, body)
	w.ok(err)
	return op
}

func pathOf(link string) string { return strings.TrimPrefix(link, "https://www.googleapis.com") }

func (w *world) finish(link string) doc {
	w.Helper()
	if !w.opts.Instant {
		w.pass(2 * time.Second)
	}
	op := w.start("POST", pathOf(link)+"/wait", "")
	w.equal(op.text("status"), "DONE")
	return op
}

// write makes a Compute write that must succeed.
func (w *world) write(method, path, body string) doc {
	w.Helper()
	op := w.finish(w.start(method, path, body).text("selfLink"))
	if op["error"] != nil {
		w.Fatal(op["error"])
	}
	return op
}

// newInstance returns the least that makes a machine of a type on demand.
func newInstance(name, machineType string) *computepb.Instance {
	inst := &computepb.Instance{
		Name: &name, MachineType: new("zones/" + zone + "/machineTypes/" + machineType),
		NetworkInterfaces: []*computepb.NetworkInterface{{Subnetwork: new(subnet)}},
		Disks: []*computepb.AttachedDisk{{
			Boot: new(true), AutoDelete: new(true), InitializeParams: &computepb.AttachedDiskInitializeParams{SourceImage: new(debian)},
		}},
	}
	if !strings.HasPrefix(machineType, "e2-") {
		inst.Scheduling = &computepb.Scheduling{OnHostMaintenance: new("TERMINATE")}
	}
	return inst
}

func (w *world) insert(inst *computepb.Instance) (*compute.Operation, error) {
	return w.instances.Insert(w.Context(), &computepb.InsertInstanceRequest{Project: project, Zone: zone, InstanceResource: inst})
}

// create inserts a machine and returns its operation's error code, or "<nil>".
func (w *world) create(inst *computepb.Instance) string {
	w.Helper()
	op, err := w.insert(inst)
	w.ok(err)
	return w.finish(op.Proto().GetSelfLink()).text("error.errors.0.code")
}

func (w *world) boot(inst *computepb.Instance) machine.Spec {
	w.Helper()
	w.equal(w.create(inst), succeeded)
	return w.runner.spec(w.get(zonePath + "instances/" + inst.GetName()).text("id"))
}

const succeeded = "<nil>"

func newBulk(machineType string, count, least int64) *computepb.BulkInsertInstanceResource {
	inst := newInstance("", machineType)
	return &computepb.BulkInsertInstanceResource{
		NamePattern: new("m-#####"), Count: &count, MinCount: &least,
		InstanceProperties: &computepb.InstanceProperties{
			MachineType: &machineType, Disks: inst.Disks, NetworkInterfaces: inst.NetworkInterfaces, Scheduling: inst.Scheduling,
		},
	}
}

func (w *world) bulk(req *computepb.BulkInsertInstanceResource) (*compute.Operation, error) {
	return w.instances.BulkInsert(w.Context(), &computepb.BulkInsertInstanceRequest{Project: project, Zone: zone, BulkInsertInstanceResourceResource: req})
}

func (w *world) list(ctx context.Context, req *computepb.AggregatedListInstancesRequest) (all []*computepb.Instance, err error) {
	req.Project = project
	for it := w.instances.AggregatedList(ctx, req); ; {
		pair, err := it.Next()
		if errors.Is(err, iterator.Done) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		all = append(all, pair.Value.Instances...)
	}
}

func (w *world) names(filter string) (names []string) {
	w.Helper()
	all, err := w.list(w.Context(), &computepb.AggregatedListInstancesRequest{Filter: &filter})
	w.ok(err)
	for _, inst := range all {
		names = append(names, inst.GetName())
	}
	return names
}

// A runner records what it is asked to do.
type runner struct {
	mu       sync.Mutex
	running  map[string]machine.Spec
	log      []string
	startErr error
	stopErr  error
	listener net.Listener
}

func (r *runner) with(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *runner) Start(spec machine.Spec) (err error) {
	// A call back into the cloud would hang if it held its lock.
	spec.API.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/storage/v1/b/none", nil))
	r.with(func() {
		if err = r.startErr; err == nil {
			r.running[spec.ID], r.log = spec, append(r.log, "start "+spec.Name)
		}
	})
	return err
}

func (r *runner) Stop(id string) (err error) {
	r.with(func() {
		if err = r.stopErr; err == nil && r.running[id].ID != "" {
			r.log = append(r.log, "stop "+r.running[id].Name)
			delete(r.running, id)
		}
	})
	return err
}

func (r *runner) Dial(ctx context.Context, _ string, _ int) (net.Conn, error) {
	if r.listener == nil {
		return nil, io.ErrClosedPipe
	}
	return new(net.Dialer).DialContext(ctx, "tcp", r.listener.Addr().String())
}

func (r *runner) Console(id string) ([]byte, error) { return []byte("booted " + r.spec(id).Name), nil }

func (r *runner) Damage(id string, d control.Defect) error {
	r.with(func() { r.log = append(r.log, d.Kind+" "+r.running[id].Name) })
	return nil
}

func (r *runner) spec(id string) (spec machine.Spec) {
	r.with(func() { spec = r.running[id] })
	return spec
}

func (r *runner) events() (log []string) {
	r.with(func() { log = append(log, r.log...) })
	return log
}
