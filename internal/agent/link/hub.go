//go:build linux

package link

import (
	"context"
	"crypto/tls"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// HubConfig describes the head's end of the link.
type HubConfig struct {
	// Name and InstanceID are the head's own.
	Name, InstanceID string
	// StateDir keeps secrets and enrolments, and AgentDir agent binaries.
	StateDir, AgentDir string
	Mailbox            objects.Store
	// Changed is sent to, without blocking, when a status changes.
	Changed chan<- struct{}
}

// A Hub turns orders into assignments and collects statuses. It implements
// head.Agents.
type Hub struct {
	config  HubConfig
	secrets atomic.Pointer[secrets]
	tls     atomic.Pointer[tls.Config]
	// conns has the open connections as keys.
	conns     sync.Map
	downloads singleflight.Group
	// searches paces the requests for agents that the orders do not name.
	searches *rate.Limiter
	// rotating keeps the secrets as they are during an enrolment. One of enrolling,
	// chosen by the machine's name, covers the check and the write of its record.
	rotating  sync.RWMutex
	enrolling [enrolmentLanes]sync.Mutex

	mu         sync.Mutex
	orders     *wire.Orders
	generation int64
	seats      map[string]*seat
	guests     map[string]guest
	shared     parts
	slurmConf  part
	// pardons has fault IDs by node, and pardonParts the parts that carry them.
	pardons     map[string]string
	pardonParts map[string]part
	// joins and joinParts are likewise, by instance ID, where kubernetes is set.
	kubernetes bool
	joins      map[string]wire.Join
	joinParts  map[string]part
	// sharedDigest covers shared.
	sharedDigest string
	// news is closed and replaced when any assignment may have changed.
	news chan struct{}
}

// A seat is one rostered machine.
type seat struct {
	wire.Member
	own    part
	digest string

	// expected is since when this hub has known that it has enrolled.
	expected, heard time.Time
	status          Status
	// renewed is set once it has been heard under the present authority.
	renewed bool
	// charging guards charged, the fault that is on the state disk.
	charging sync.Mutex
	charged  wire.Fault
	// credited is the latest generation that it was seen to have in effect.
	credited int64

	// errands is nil for the head, which reads its own logs. awaited takes the
	// replies, by ID.
	errands chan errand
	awaited map[string]chan excerpt
}

func newSeat(member wire.Member) *seat {
	s := &seat{Member: member, awaited: map[string]chan excerpt{}}
	if member.Role != wire.RoleHead {
		s.errands = make(chan errand)
	}
	return s
}

// NewHub returns a hub with no roster, making the cluster's secrets if there
// are none.
func NewHub(config HubConfig) (*Hub, error) {
	h := &Hub{config: config, searches: rate.NewLimiter(searchRate, searchRate), slurmConf: newPart(Assignment{}), news: make(chan struct{})}
	secrets, err := loadSecrets(h.secretsPath())
	if err == nil {
		err = h.use(secrets)
	}
	if err != nil {
		return nil, err
	}
	h.seats = map[string]*seat{config.Name: newSeat(h.self())}
	if h.guests, err = host.Load[map[string]guest](h.guestsPath()); err != nil {
		return nil, err
	}
	if h.guests == nil {
		h.guests = map[string]guest{}
	}
	return h, nil
}

// self has no address, so nobody can enrol in the head's name.
func (h *Hub) self() wire.Member {
	return wire.Member{Name: h.config.Name, InstanceID: h.config.InstanceID, Role: wire.RoleHead}
}

// Assign implements head.Agents.
func (h *Hub) Assign(orders *wire.Orders) {
	h.mu.Lock()
	defer h.mu.Unlock()
	seats := make(map[string]*seat, len(orders.Roster)+1)
	self := h.self()
	if i := slices.IndexFunc(orders.Roster, func(m wire.Member) bool { return m.InstanceID == self.InstanceID }); i >= 0 && orders.Roster[i].Name == self.Name {
		self = orders.Roster[i]
		self.Role, self.Address = wire.RoleHead, ""
	}
	for _, member := range append(slices.Clip(orders.Roster), self) {
		s := h.seats[member.Name]
		if s == nil || s.InstanceID != member.InstanceID {
			s = newSeat(member)
			h.recall(s)
		}
		s.Member = member
		s.own = ownPart(orders, member, h.secrets.Load().HostKeys[member.Role])
		seats[member.Name] = s
	}
	for name, s := range h.seats {
		if s.Adopted && seats[name] == nil {
			// If it returns with its ID, it is not silent before its agent has started.
			_ = os.Remove(h.enrolmentPath(name))
		}
	}
	h.orders, h.generation, h.seats, h.kubernetes = orders, orders.Generation, seats, orders.Kubernetes != nil
	h.noteGuests()
	h.share()
}

// share renews what every machine gets. The caller holds the lock.
func (h *Hub) share() {
	h.shared = sharedParts(h.orders, h.secrets.Load().MungeKey)
	h.sharedDigest = host.Digest(h.shared.list())
	h.announce()
}

// Publish gives the login node and the workers their slurm.conf.
func (h *Hub) Publish(slurmConf string) {
	conf := newPart(Assignment{SlurmConf: slurmConf})
	h.mu.Lock()
	defer h.mu.Unlock()
	if conf.digest != h.slurmConf.digest {
		h.slurmConf = conf
		h.announce()
	}
}

// Admit gives Kubernetes workers, by instance ID, what they need to join.
func (h *Hub) Admit(joins map[string]wire.Join) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if reflect.DeepEqual(joins, h.joins) {
		return
	}
	h.joins, h.joinParts = joins, map[string]part{}
	for id, join := range joins {
		h.joinParts[id] = newPart(Assignment{Join: &join})
	}
	h.announce()
}

// announce wakes the polls. The caller holds the lock.
func (h *Hub) announce() {
	if h.shared == nil {
		return
	}
	for _, s := range h.seats {
		s.digest = host.Digest(h.ownParts(s).list(), h.sharedDigest)
		h.credit(s)
	}
	close(h.news)
	h.news = make(chan struct{})
}

func (h *Hub) ownParts(s *seat) parts {
	if s.Role == wire.RoleHead && !s.Works() {
		return parts{s.own}
	}
	own := parts{s.own, h.slurmConf}
	if pardon, ok := h.pardonParts[s.Name]; ok {
		own = append(own, pardon)
	}
	if join, ok := h.joinParts[s.InstanceID]; ok {
		own = append(own, join)
	}
	return own
}

// credit lets orders that change nothing for a machine count as in effect
// there, without a word from it.
func (h *Hub) credit(s *seat) {
	if s.digest != "" && s.status.Applied == s.digest {
		s.credited = h.generation
	} else {
		s.credited = max(min(s.credited, h.generation-1), 0)
	}
}

// Statuses implements head.Agents.
func (h *Hub) Statuses() map[string]head.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	statuses := make(map[string]head.Status, len(h.seats))
	for name, s := range h.seats {
		if s.heard.IsZero() {
			if status, known := s.unheard(); known {
				statuses[name] = status
			}
			continue
		}
		status := head.Status{
			InstanceID: s.InstanceID,
			Generation: s.credited,
			Ready:      s.status.Fit,
			Problem:    s.status.Problem,
			HostKey:    s.status.HostKey,
			Started:    time.Unix(s.status.Started, 0),
			Broken:     s.status.Failed != "" && s.status.Failed == s.digest,
			Boot:       s.status.Boot,
			Withdrawn:  s.status.Withdrawn,
			SlurmConf:  s.status.SlurmConf,
			Condition:  s.status.Condition,
			Devices:    s.status.Devices,
			Hostname:   s.status.Hostname,
			Joined:     s.status.Joined,
		}
		if time.Since(s.heard) > silence {
			status = silenced(status, s.heard)
		}
		statuses[name] = status
	}
	return statuses
}

// An identity is one incarnation of a machine.
type identity struct {
	Name       string `json:"name"`
	InstanceID string `json:"instanceId"`
}

// seat finds a machine in the roster. The caller holds the lock.
func (h *Hub) seat(who identity) (*seat, error) {
	s := h.seats[who.Name]
	if s == nil || s.InstanceID != who.InstanceID {
		return nil, errNotRostered
	}
	return s, nil
}

// A dispatch is an assignment with its digest, or else an errand.
type dispatch struct {
	parts  parts
	digest string
	errand *errand
}

// await returns a machine's assignment once its digest is not the given one, or
// an errand if that comes first.
func (h *Hub) await(ctx context.Context, who identity, digest string) (dispatch, error) {
	for {
		h.mu.Lock()
		s, err := h.seat(who)
		if err == nil && s.digest != "" && s.digest != digest {
			defer h.mu.Unlock()
			return dispatch{parts: append(h.ownParts(s), h.shared...), digest: s.digest}, nil
		}
		news := h.news
		h.mu.Unlock()
		if err != nil {
			return dispatch{}, err
		}
		select {
		case <-news:
		case e := <-s.errands:
			return dispatch{errand: &e}, nil
		case <-ctx.Done():
			return dispatch{}, ctx.Err()
		}
	}
}

func (h *Hub) hear(who identity, status Status) error {
	// The loop is told before the disk is written.
	s, err := h.take(who, status)
	if err == nil {
		h.keepFault(s, who, status)
	}
	return err
}

func (h *Hub) take(who identity, status Status) (*seat, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, err := h.seat(who)
	if err != nil {
		h.noteStray(who)
		return nil, err
	}
	changed := !status.Equal(s.status) || time.Since(s.heard) > silence
	s.status, s.heard, s.renewed = status, time.Now(), true
	h.credit(s)
	if changed {
		select {
		case h.config.Changed <- struct{}{}:
		default:
		}
	}
	return s, nil
}
