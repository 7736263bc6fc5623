package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/mailbox"
	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// A headAgent runs the real head loop. It is the loop's Scheduler and Agents, and
// turns what the loop does to either into steps.
type headAgent struct {
	*party
	w       *world
	host    *host
	changed chan struct{}

	orders   atomic.Pointer[wire.Orders]
	statuses atomic.Pointer[map[string]head.Status]
	// skew is that of its site, for its own goroutines to read.
	skew atomic.Int64
}

func (w *world) startAgent(h *host) {
	s := h.site
	if disk := h.Disks[wire.StateDevice]; s.disk != disk {
		s.Scheduler, s.disk = simulated.New(s.now), disk
	}
	a := &headAgent{party: newParty(h.Name), w: w, host: h, changed: make(chan struct{}, 1)}
	a.statuses.Store(&map[string]head.Status{})
	a.skew.Store(int64(s.skew))
	h.agent, s.head = a, a
	s.Start(h.ID)

	store, err := mailbox.Open(a.ctx, a.metadata, line{w: w, from: a.party, deliver: a.deliver}, endpoint, h.Metadata[wire.MetaMailbox])
	w.must(err)
	w.running.Go(func() {
		head.Run(a.ctx, head.Config{
			Cluster: s.name, Name: h.Name, InstanceID: h.ID, Mailbox: skewed{store, a},
			Open: func(ctx context.Context) (head.Scheduler, head.Agents, error) {
				return a, a, w.send(ctx, a.party, "open", func() {})
			},
			Changed: a.changed, Interval: 8 * time.Second, Resync: wire.Heartbeat / 2, Log: slog.New(slog.DiscardHandler),
		})
	})
}

func (w *world) stopAgent(h *host) {
	if h.agent != nil {
		h.agent.kill()
	}
	if h.site.head == h.agent {
		h.site.head = nil
	}
}

func (a *headAgent) metadata(ctx context.Context, path string) (string, error) {
	req, reply := httptest.NewRequestWithContext(ctx, http.MethodGet, endpoint+"/computeMetadata/v1/"+path, nil), httptest.NewRecorder()
	req.Header.Set("Metadata-Flavor", "Google")
	if a.host.API.ServeHTTP(reply, req); reply.Code != http.StatusOK {
		return "", errors.New(reply.Body.String())
	}
	return reply.Body.String(), nil
}

func (a *headAgent) deliver(x *exchange) {
	a.host.API.ServeHTTP(x.reply, x.Request)
	a.w.check.headCalled(a, x)
}

// skewed dates reports by the head's clock, since virtual time is the same for all.
type skewed struct {
	objects.Store
	agent *headAgent
}

func (s skewed) Put(ctx context.Context, key string, data []byte, version objects.Version) (objects.Version, error) {
	if skew := time.Duration(s.agent.skew.Load()); skew != 0 {
		data = rewrite(data, func(r *wire.Report) { r.Time = r.Time.Add(skew) })
	}
	return s.Store.Put(ctx, key, data, version)
}

// rewrite edits a JSON document that muster has written.
func rewrite[T any](data []byte, edit func(*T)) []byte {
	var doc T
	err := json.Unmarshal(data, &doc)
	if edit(&doc); err == nil {
		data, err = json.Marshal(doc)
	}
	if err != nil {
		panic(err)
	}
	return data
}

func (a *headAgent) Assign(orders *wire.Orders)       { a.orders.Store(orders) }
func (a *headAgent) Statuses() map[string]head.Status { return *a.statuses.Load() }

func (a *headAgent) Converge(ctx context.Context, orders *wire.Orders, agents map[string]head.Status) error {
	var failed error
	if err := a.w.send(ctx, a.party, "converge", func() {
		if a.dead() {
			return
		}
		failed = a.host.site.Converge(ctx, orders, agents)
		if tamper := a.w.sabotage.scheduler; tamper != nil {
			tamper(a.host.site)
		}
		a.w.stir(a.host.site)
	}); err != nil {
		return err
	}
	return failed
}

func (a *headAgent) Observe(ctx context.Context) (head.View, error) {
	var (
		view   head.View
		failed error
	)
	if err := a.w.send(ctx, a.party, "observe", func() { view, failed = a.host.site.Observe(ctx) }); err != nil {
		return head.View{}, err
	}
	return view, failed
}

// stir follows whatever may have changed a cluster's jobs or machines. Their
// agents act on the orders, and the head hears of any difference.
func (w *world) stir(s *site) {
	w.check.scheduled(s)
	a := s.head
	if a == nil || a.orders.Load() == nil {
		return
	}
	orders, last := a.orders.Load(), a.Statuses()
	statuses := map[string]head.Status{}
	for _, member := range orders.Roster {
		if h := w.rack.hosts[member.InstanceID]; h != nil && h.Machine != nil {
			statuses[member.Name] = s.Status(h.Machine, orders, member)
		} else if status := last[member.Name]; status.InstanceID == member.InstanceID {
			status.Ready, status.Problem, status.Silent = false, "its agent is out of touch", cmp.Or(status.Silent, s.now())
			statuses[member.Name] = status
		}
	}
	statuses[a.host.Name] = head.Status{InstanceID: a.host.ID, Generation: orders.Generation, Ready: true, Boot: a.host.Boot()}
	if !reflect.DeepEqual(statuses, last) {
		a.statuses.Store(&statuses)
		// The loop hears of it in a step of its own, so that nothing else wakes it then.
		w.after(0, func() {
			select {
			case a.changed <- struct{}{}:
			default:
			}
		})
	}
}
