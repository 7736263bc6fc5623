package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/objstore"
	"github.com/muster-hpc/muster/internal/sandbox/cloud"
	"github.com/muster-hpc/muster/internal/sandbox/control"
)

const (
	project     = "acme-ml"
	zone        = "us-central1-a"
	fleetName   = "research"
	computePath = "/compute/v1/projects/" + project
	zonePath    = computePath + "/zones/" + zone
	// endpoint is never resolved: every call goes to the cloud's handler.
	endpoint = "http://sandbox.invalid"
)

// A world is one run: a cloud, its machines, a repo, and the processes that work
// on them. Only the agenda's steps touch it.
type world struct {
	agenda
	*rand.Rand
	t     *testing.T
	seed  uint64
	began time.Time
	// running counts the goroutines of all parties.
	running sync.WaitGroup

	cloud *cloud.Cloud
	// cloudSkew is how far the cloud's clock is ahead, and cloudDue when it is next advanced.
	cloudSkew time.Duration
	cloudDue  time.Time
	// lists holds Compute's replies since it last changed. It is nil while the
	// cloud may have a fault, which must see each call.
	lists   map[string][]byte
	rack    rack
	weather weather
	// openDelay is how long a head takes to open its state.
	openDelay time.Duration
	// listsLag is set once a list may have left out the newest machines.
	listsLag  bool
	strangers []string

	commits   []*commit
	stores    [2]*objstore.Memory
	processes []*process

	check    checker
	sabotage sabotage
	trace    []string
}

// A result is what a run leaves.
type result struct {
	// breach is the first, or nil.
	breach *breach
	trace  []string
	// tally counts what the checker has judged.
	tally map[string]int
}

// simulate plays a story in a new world.
func simulate(t *testing.T, seed uint64, story func(*world)) (r result) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, seed: seed, Rand: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), stores: [2]*objstore.Memory{{}, {}}}
		w.ring, w.rack, w.check = make(chan struct{}, 1), newRack(), newChecker(w)
		var err error
		w.cloud, err = cloud.New(cloud.Options{
			Dir: dir, Runner: &w.rack, Terse: true,
			Now:   func() time.Time { return time.Now().Add(w.cloudSkew) },
			Delay: func() time.Duration { return w.between(time.Second, 12*time.Second) },
		})
		w.must(err)
		defer w.close()
		w.clearFaults()
		w.furnish()
		story(w)
		r = result{w.check.breach, w.trace, w.check.tally}
	})
	return r
}

func (w *world) close() {
	w.killAll()
	for _, h := range w.rack.hosts {
		if h.agent != nil {
			h.agent.kill()
		}
	}
	w.running.Wait()
	w.must(w.cloud.Close())
	time.Sleep(time.Minute) // Leases stop renewing.
}

// furnish gives the project what the repo names, and what is not the fleet's.
func (w *world) furnish() {
	for _, name := range images {
		w.control("images", control.Image{Project: project, Name: name, Broken: brokenImages[name]})
	}
	w.control("reservations", control.Reservation{Project: project, Zone: zone, Name: reservation, MachineType: gpuType, Count: 16})
	w.control("secrets", control.Secret{Project: project, Name: secretName, Text: secretText})
	w.call(http.MethodPost, computePath+"/global/networks", object{"name": "theirs", "autoCreateSubnetworks": false})
	w.run(13 * time.Second)
	w.call(http.MethodPost, computePath+"/regions/us-central1/subnetworks", object{"name": "theirs", "network": "global/networks/theirs", "ipCidrRange": "10.9.0.0/24"})
	w.run(13 * time.Second)
}

// run takes the steps of a span of time. After a breach, nothing more happens.
func (w *world) run(span time.Duration) { w.runUntil(span, func() bool { return false }) }

func (w *world) runUntil(span time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(span); w.check.breach == nil && !done(); {
		if !w.next(deadline, w.latency) {
			return false
		}
	}
	return w.check.breach == nil
}

// advanceCloud ends the operations that are due, and sees to the next.
func (w *world) advanceCloud() {
	next, err := w.cloud.Advance()
	w.must(err)
	clear(w.lists)
	w.check.census()
	w.switchMachines()
	if next.IsZero() {
		return
	}
	wait := next.Sub(time.Now().Add(w.cloudSkew))
	if wait <= 0 {
		wait = 8 * time.Second // An instance group is always due.
	}
	wait = max(wait, 2*time.Second)
	if due := time.Now().Add(wait); w.cloudDue.IsZero() || due.Before(w.cloudDue) {
		w.cloudDue = due
		w.after(wait, func() {
			if w.cloudDue.Equal(due) {
				w.cloudDue = time.Time{}
				w.advanceCloud()
			}
		})
	}
}

// read answers a muster's read. Most are the same as the last, and rendering
// them is much of what a seed costs.
func (w *world) read(x *exchange) {
	key := x.URL.RequestURI() + x.Header.Get("X-Goog-Fieldmask")
	if reply, ok := w.lists[key]; ok {
		x.reply.Body.Write(reply)
		return
	}
	if w.cloud.ServeHTTP(x.reply, x.Request); w.lists != nil && x.accepted() && strings.HasPrefix(key, computePath) {
		w.lists[key] = bytes.Clone(x.reply.Body.Bytes())
	}
}

func (w *world) inject(fault control.Fault) {
	w.lists, w.listsLag = nil, w.listsLag || fault.HideNewMachines
	w.control("faults", fault)
}

func (w *world) clearFaults() {
	w.lists = map[string][]byte{}
	w.call(http.MethodDelete, "/sandbox/v1/faults", nil)
}

type object = map[string]any

// call is a person's, and meets no fault. It reports whether the cloud accepted it.
func (w *world) call(method, path string, body any) bool {
	var data []byte
	if body != nil {
		var err error
		data, err = json.Marshal(body)
		w.must(err)
	}
	reply := w.serve(method, path, data)
	w.advanceCloud()
	return reply.Code < http.StatusMultipleChoices
}

func (w *world) control(route string, body any) bool {
	return w.call(http.MethodPost, "/sandbox/v1/"+route, body)
}

// get returns what the cloud has at a path, or nil.
func (w *world) get(path string) []byte {
	reply := w.serve(http.MethodGet, path, nil)
	if reply.Code == http.StatusNotFound {
		return nil
	} else if reply.Code != http.StatusOK {
		w.t.Fatalf("GET %s: %s", path, reply.Body)
	}
	return reply.Body.Bytes()
}

func (w *world) serve(method, path string, body []byte) *httptest.ResponseRecorder {
	req, err := http.NewRequest(method, endpoint+path, bytes.NewReader(body))
	w.must(err)
	reply := httptest.NewRecorder()
	w.cloud.ServeHTTP(reply, req)
	return reply
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// note adds a line to the trace. It must hold nothing that a replay would change,
// such as an instance ID.
func (w *world) note(format string, args ...any) {
	if w.check.breach == nil {
		w.trace = append(w.trace, fmt.Sprintf("%9.3f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.Int64N(int64(most-least)))
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func pick[T any](w *world, items ...T) (item T) {
	if len(items) == 0 {
		return item
	}
	return items[w.IntN(len(items))]
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
