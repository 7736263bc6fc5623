package simulation

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
	"github.com/muster-hpc/muster/internal/wire"
)

// A rack is the cloud's machine.Runner. The cloud calls it from many goroutines,
// so it only notes what is asked, for switchMachines to carry out in order.
type rack struct {
	// hosts holds the machines that have power, by instance ID.
	hosts map[string]*host
	// sites is keyed by cluster.
	sites map[string]*site

	mu      sync.Mutex
	stops   []string
	starts  []machine.Spec
	defects []damage
}

type damage struct {
	id string
	control.Defect
}

// A host is one boot of a machine.
type host struct {
	machine.Spec
	// Machine is nil until it has booted.
	*simulated.Machine
	site *site
	// agent is set on a head.
	agent *headAgent
}

// A site is what a cluster keeps on its state disk.
type site struct {
	*simulated.Scheduler
	name, disk string
	// head is nil while none runs.
	head *headAgent
	// skew is how far the clocks of its machines are ahead.
	skew time.Duration
}

func (s *site) now() time.Time { return time.Now().Add(s.skew).UTC() }

func newRack() rack { return rack{hosts: map[string]*host{}, sites: map[string]*site{}} }

func (r *rack) Start(spec machine.Spec) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.starts = append(r.starts, spec)
	return nil
}

func (r *rack) Stop(id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.starts = slices.DeleteFunc(r.starts, func(spec machine.Spec) bool { return spec.ID == id })
	r.stops = append(r.stops, id)
	return nil
}

func (r *rack) Damage(id string, d control.Defect) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.defects = append(r.defects, damage{id, d})
	return nil
}

func (*rack) Dial(context.Context, string, int) (net.Conn, error) { return nil, errors.ErrUnsupported }
func (*rack) Console(string) ([]byte, error)                      { return nil, nil }

func (w *world) site(cluster string) *site {
	if w.rack.sites[cluster] == nil {
		s := &site{name: cluster}
		s.Scheduler, w.rack.sites[cluster] = simulated.New(s.now), s
	}
	return w.rack.sites[cluster]
}

// switchMachines carries out what the cloud has asked of the rack.
func (w *world) switchMachines() {
	r := &w.rack
	var stopped []*host
	for _, id := range r.stops {
		if h := r.hosts[id]; h != nil {
			stopped = append(stopped, h)
			delete(r.hosts, id)
		}
	}
	slices.SortFunc(stopped, func(a, b *host) int { return cmp.Compare(a.Name, b.Name) })
	for _, h := range stopped {
		w.check.poweredOff(h)
		w.stopAgent(h)
		h.site.Lose(h.ID)
		w.stir(h.site)
	}
	slices.SortFunc(r.starts, func(a, b machine.Spec) int { return cmp.Compare(a.Name, b.Name) })
	for _, spec := range r.starts {
		cluster := spec.Metadata[wire.MetaCluster]
		if spec.Name == guest {
			cluster = "lab"
		}
		if cluster != "" {
			h := &host{Spec: spec, site: w.site(cluster)}
			r.hosts[spec.ID] = h
			w.after(w.between(2*time.Second, 15*time.Second), func() { w.boot(h) })
		}
	}
	for _, d := range r.defects {
		if h := r.hosts[d.id]; h != nil && h.Machine != nil {
			w.afflict(h, d.Defect)
			w.stir(h.site)
		}
	}
	r.stops, r.starts, r.defects = nil, nil, nil
}

func (w *world) boot(h *host) {
	if w.rack.hosts[h.ID] != h {
		return
	}
	h.Machine = simulated.NewMachine(h.GPUs, h.site.now)
	if wire.Role(h.Metadata[wire.MetaRole]) == wire.RoleHead {
		w.startAgent(h)
	}
	for _, d := range h.Defects {
		w.afflict(h, d)
	}
	w.stir(h.site)
}

// afflict ignores a defect of a GPU that the machine does not have.
func (w *world) afflict(h *host, d control.Defect) {
	switch d.Kind {
	case control.Xid:
		if d.Persist {
			h.FailResets("it has logged the Xid again")
		}
		_ = h.Xid(d.Code, d.GPU)
	case control.MissingGPU:
		_ = h.LoseGPU(d.GPU)
	case control.Hang:
		w.check.hung(h)
		h.Hang(h.site.now())
		w.stopAgent(h)
	}
}
