// Package agenttest plays the reconciler and the cloud in tests of a head.
package agenttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/patient"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// Bucket is the name of the mailbox that API serves.
const Bucket = "lab-mailbox"

// Orders returns those of cluster lab, with one pool and an empty roster.
func Orders() wire.Orders {
	return wire.Orders{
		Version: wire.Version, Cluster: "lab",
		Pools: map[string]wire.Pool{"gpu": {MachineType: "big", MaxSize: 2}},
		Hardware: map[string]wire.Hardware{
			"small": {CPUs: 4, ThreadsPerCore: 2, MemoryMiB: 16384},
			"big":   {CPUs: 208, ThreadsPerCore: 2, MemoryMiB: 1916928, GPUs: 8, GPUType: "h100"},
		},
		Partitions: map[string]wire.Partition{"main": {Pools: []string{"gpu"}, Default: true, Priority: 1}},
		Users:      map[string]wire.User{},
		Groups:     map[string]int{},
		Mounts:     map[string]wire.Mount{"/home": {FromHead: true}},
	}
}

// A Mailbox is a store with the reconciler's side of it. Its zero value is ready.
type Mailbox struct {
	objstore.Memory
	// Denied makes API refuse the head, as before it has been granted access.
	Denied atomic.Bool
}

// Write overwrites a key that nobody else is writing.
func (m *Mailbox) Write(key string, data []byte) {
	current, _ := m.Get(context.Background(), key)
	if _, err := m.Put(context.Background(), key, data, current.Version); err != nil {
		panic(err)
	}
}

// Send writes the orders with their next generation.
func (m *Mailbox) Send(orders *wire.Orders) {
	orders.Generation++
	slices.SortFunc(orders.Roster, func(a, b wire.Member) int { return strings.Compare(a.Name, b.Name) })
	data, err := json.Marshal(orders)
	if err != nil {
		panic(err)
	}
	m.Write(wire.OrdersKey, data)
}

// Report returns the latest report, or an empty one.
func (m *Mailbox) Report() wire.Report {
	object, _ := m.Get(context.Background(), wire.ReportKey)
	report, _ := wire.Decode[wire.Report](object.Data, wire.Version)
	return report
}

// Await returns the first report that passes the check.
func (m *Mailbox) Await(t testing.TB, what string, check func(wire.Report) bool) wire.Report {
	t.Helper()
	for deadline, pause := time.Now().Add(90*time.Second), patient.New(10*time.Millisecond); ; pause() {
		report := m.Report()
		if report.Version != 0 && check(report) {
			return report
		}
		if time.Now().After(deadline) {
			text, _ := json.Marshal(report)
			t.Fatalf("waited in vain for %s; the report is %.4000s", what, text)
		}
	}
}

// Node returns a report's entry for a machine, or an empty one.
func Node(report wire.Report, name string) wire.Node {
	if i := slices.IndexFunc(report.Nodes, func(n wire.Node) bool { return n.Name == name }); i >= 0 {
		return report.Nodes[i]
	}
	return wire.Node{}
}

// Converged reports whether the orders are in effect on every machine.
func Converged(report wire.Report, orders *wire.Orders) bool {
	return report.Generation == orders.Generation && report.Problem == nil && report.Unknown == "" &&
		slices.EqualFunc(report.Nodes, orders.Roster, func(n wire.Node, m wire.Member) bool {
			return n.InstanceID == m.InstanceID && n.Ready && n.Generation == orders.Generation
		})
}

// API serves a machine its metadata and, if it is a head, the mailbox.
func (m *Mailbox) API(spec machine.Spec) http.Handler {
	const token = "token-of-the-head"
	values := map[string]string{"name": spec.Name, "id": spec.ID}
	for key, value := range spec.Metadata {
		values["attributes/"+key] = value
	}
	if spec.Metadata[wire.MetaRole] == string(wire.RoleHead) {
		values["service-accounts/default/token"] = `{"access_token": "` + token + `", "expires_in": 3600}`
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /computeMetadata/v1/instance/{path...}", func(w http.ResponseWriter, r *http.Request) {
		if value, ok := values[r.PathValue("path")]; ok && r.Header.Get("Metadata-Flavor") == "Google" {
			fmt.Fprint(w, value)
			return
		}
		http.NotFound(w, r)
	})
	storage := func(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if m.Denied.Load() || r.Header.Get("Authorization") != "Bearer "+token {
				http.Error(w, "no access", http.StatusForbidden)
				return
			}
			switch err := serve(w, r); {
			case errors.Is(err, objects.ErrNotFound):
				http.NotFound(w, r)
			case errors.Is(err, objects.ErrConflict):
				http.Error(w, err.Error(), http.StatusPreconditionFailed)
			case err != nil:
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})
	}
	storage("GET /storage/v1/b/"+Bucket+"/o", func(w http.ResponseWriter, _ *http.Request) error {
		_, err := fmt.Fprint(w, "{}")
		return err
	})
	storage("GET /storage/v1/b/"+Bucket+"/o/{key}", func(w http.ResponseWriter, r *http.Request) error {
		object, err := m.Get(r.Context(), r.PathValue("key"))
		if r.URL.Query().Get("alt") != "media" {
			object.Data = fmt.Appendf(nil, `{"generation": "%d"}`, object.Version)
		}
		if err == nil {
			w.Header().Set("X-Goog-Generation", fmt.Sprint(object.Version))
			_, err = w.Write(object.Data)
		}
		return err
	})
	storage("POST /upload/storage/v1/b/"+Bucket+"/o", m.upload)
	return mux
}

func (m *Mailbox) upload(w http.ResponseWriter, r *http.Request) error {
	_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	reader := multipart.NewReader(r.Body, params["boundary"])
	var parts [2][]byte
	for i := range parts {
		part, err := reader.NextPart()
		if err == nil {
			parts[i], err = io.ReadAll(part)
		}
		if err != nil {
			return err
		}
	}
	var object struct{ Name string }
	if err := json.Unmarshal(parts[0], &object); err != nil || !strings.HasPrefix(object.Name, wire.ReportPrefix) {
		return errors.Join(fmt.Errorf("a head may not write %q", object.Name), err)
	}
	version, _ := strconv.ParseInt(r.URL.Query().Get("ifGenerationMatch"), 10, 64)
	next, err := m.Put(r.Context(), object.Name, parts[1], objects.Version(version))
	if err == nil {
		_, err = fmt.Fprintf(w, `{"generation": "%d"}`, next)
	}
	return err
}
