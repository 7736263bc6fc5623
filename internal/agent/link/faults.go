//go:build linux

package link

import (
	"maps"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// A charge is the fault that a machine last reported. The head keeps it, so that
// its own restart does not look like a cure.
type charge struct {
	InstanceID string      `json:"instanceId"`
	Boot       string      `json:"boot,omitempty"`
	Fault      *wire.Fault `json:"fault,omitempty"`
}

// The names are the roster's, so they are safe in a path.
func (h *Hub) chargePath(name string) string {
	return filepath.Join(h.config.StateDir, "faults", name+".json")
}

// recall gives a new seat what earlier runs of the head knew of its machine. A
// record that cannot be read is as none: the machine's next status replaces it.
func (h *Hub) recall(s *seat) {
	if earlier, _ := host.Load[enrolment](h.enrolmentPath(s.Name)); earlier.InstanceID != s.InstanceID {
		return
	}
	s.expected = time.Now()
	if kept, _ := host.Load[charge](h.chargePath(s.Name)); kept.InstanceID == s.InstanceID && kept.Fault != nil {
		s.status.Boot, s.status.Condition.Fault, s.charged = kept.Boot, kept.Fault, *kept.Fault
	}
}

// keepFault saves a machine's fault, or that it has none, if that is news. A
// failure is tried again at its next status, and fails no report.
func (h *Hub) keepFault(s *seat, who identity, status Status) {
	var fault wire.Fault
	if status.Condition.Fault != nil {
		fault = *status.Condition.Fault
	}
	s.charging.Lock()
	defer s.charging.Unlock()
	if fault != s.charged && host.Save(h.chargePath(who.Name), charge{who.InstanceID, status.Boot, status.Condition.Fault}) == nil {
		s.charged = fault
	}
}

// unheard describes a machine that has sent this hub no status, if there is
// anything to say of it.
func (s *seat) unheard() (head.Status, bool) {
	status := head.Status{InstanceID: s.InstanceID, Problem: "its agent has not been in touch yet", Boot: s.status.Boot, Condition: s.status.Condition}
	if !s.expected.IsZero() && time.Since(s.expected) > silence {
		status = silenced(status, s.expected)
	}
	return status, status.Condition.Fault != nil || !status.Silent.IsZero()
}

func silenced(status head.Status, since time.Time) head.Status {
	status.Silent = since.UTC().Truncate(time.Second)
	status.Ready, status.Problem = false, "its agent has been silent since "+status.Silent.Format(time.RFC3339)
	return status
}

// Pardon gives, by node, the ID of a fault that it is to forget.
func (h *Hub) Pardon(faults map[string]string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if maps.Equal(faults, h.pardons) {
		return
	}
	h.pardons, h.pardonParts = maps.Clone(faults), map[string]part{}
	for name, id := range faults {
		h.pardonParts[name] = newPart(Assignment{Pardon: id})
	}
	h.announce()
}
