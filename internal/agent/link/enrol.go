//go:build linux

package link

import (
	"crypto/ed25519"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/netip"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
)

// firstUnprivilegedPort is the lowest port that any user can bind.
const firstUnprivilegedPort = 1024

// enrolmentLanes is how many enrolments can wait for the disk at once.
const enrolmentLanes = 32

// An enrolment binds a key to an instance. It is both the request and the
// head's record of it.
type enrolment struct {
	identity
	Key ed25519.PublicKey `json:"key"`
	// Under is the head's note of the last rotation before it.
	Under string `json:"under,omitempty"`
}

// A grant is the reply to an enrolment. It is useless without the private key.
type grant struct {
	Authority   []byte `json:"authority"`
	Certificate []byte `json:"certificate"`
}

func (h *Hub) enrolmentPath(name string) string {
	return filepath.Join(h.config.StateDir, "enrolments", name+".json")
}

func (h *Hub) enrol(r *http.Request, e enrolment) (grant, error) {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || len(e.Key) != ed25519.PublicKeySize {
		return grant{}, errMalformed
	}
	if from.Port() >= firstUnprivilegedPort {
		return grant{}, errUnprivileged
	}
	h.rotating.RLock()
	defer h.rotating.RUnlock()
	lane := &h.enrolling[crc32.ChecksumIEEE([]byte(e.Name))%enrolmentLanes]
	lane.Lock()
	defer lane.Unlock()
	h.mu.Lock()
	s, err := h.seat(e.identity)
	adopted := err == nil && s.Adopted
	if err == nil && s.Address != from.Addr().Unmap().String() {
		err = errElsewhere
	}
	h.mu.Unlock()
	if err != nil {
		return grant{}, err
	}

	// The record is written before the reply, and the same key may ask again.
	path := h.enrolmentPath(e.Name)
	earlier, err := host.Load[enrolment](path)
	if err != nil {
		return grant{}, err
	}
	secrets := h.secrets.Load()
	e.Under = secrets.AuthorityFrom
	switch same := earlier.Key.Equal(e.Key); {
	case earlier.InstanceID != e.InstanceID:
	case earlier.Under != e.Under && same:
		return grant{}, errRetiredKey
	// One that was adopted gives up its key when it is released, and may return with its ID.
	case earlier.Under == e.Under && !same && !adopted:
		return grant{}, errEnrolled
	}
	if err := host.Save(path, e); err != nil {
		return grant{}, err
	}
	h.mu.Lock()
	s.expected = time.Now()
	h.mu.Unlock()
	certificate, err := secrets.certify(e)
	if err != nil {
		return grant{}, fmt.Errorf("certify %s: %w", e.Name, err)
	}
	return grant{Authority: secrets.Authority, Certificate: certificate}, nil
}
