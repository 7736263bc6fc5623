//go:build linux

package link

import (
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// linger is how long a machine that has left the roster counts as alive after
// its agent was last heard. It is short, since the address will be used again.
const linger = 5 * time.Minute

// A guest is a machine that has been in the roster.
type guest struct {
	InstanceID string `json:"instanceId"`
	Address    string `json:"address"`
	// heard is zero while it is rostered, or until this hub has seen it leave.
	heard time.Time
}

func (h *Hub) guestsPath() string { return filepath.Join(h.config.StateDir, "guests.json") }

// Departed returns the addresses of the machines that have left the roster and
// may still be running, and so have the head's shares mounted. A machine whose
// name has passed to another is gone. It is for one goroutine at a time.
func (h *Hub) Departed() (addresses []string, err error) {
	h.mu.Lock()
	for name, g := range h.guests {
		switch {
		case g.heard.IsZero():
		case time.Since(g.heard) > linger:
			delete(h.guests, name)
		default:
			addresses = append(addresses, g.Address)
		}
	}
	guests := maps.Clone(h.guests)
	h.mu.Unlock()
	slices.Sort(addresses)
	return addresses, host.Save(h.guestsPath(), guests)
}

// noteGuests follows a change of the seats. The caller holds the lock.
func (h *Hub) noteGuests() {
	for name, g := range h.guests {
		if g.heard.IsZero() {
			g.heard = time.Now()
			h.guests[name] = g
		}
	}
	for name, s := range h.seats {
		if s.Address != "" {
			h.guests[name] = guest{InstanceID: s.InstanceID, Address: s.Address}
		}
	}
}

// noteStray records a call from outside the roster. The caller holds the lock.
func (h *Hub) noteStray(who identity) {
	if g := h.guests[who.Name]; g.InstanceID == who.InstanceID && !g.heard.IsZero() {
		g.heard = time.Now()
		h.guests[who.Name] = g
	}
}
