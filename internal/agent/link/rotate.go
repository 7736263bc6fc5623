//go:build linux

package link

import (
	"crypto/tls"
	"net"
	"net/http"
	"path/filepath"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// MungeDigest names a munge key without giving it away.
func MungeDigest(key []byte) string { return host.Digest(string(key)) }

func (h *Hub) secretsPath() string { return filepath.Join(h.config.StateDir, "secrets.json") }

// use has new connections and enrolments go by the secrets.
func (h *Hub) use(s *secrets) error {
	config, err := s.serverTLS()
	if err == nil {
		h.secrets.Store(s)
		h.tls.Store(config)
	}
	return err
}

func (h *Hub) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		h.conns.Store(conn, nil)
	case http.StateClosed, http.StateHijacked:
		h.conns.Delete(conn)
	default:
	}
}

// RenewAuthority replaces the certificate authority, once for a rotation. Every
// certificate and connection ends with the old one, and each machine enrols once
// more, with a new key.
func (h *Hub) RenewAuthority(rotation string) error {
	h.rotating.Lock()
	defer h.rotating.Unlock()
	next := *h.secrets.Load()
	if next.AuthorityFrom == rotation {
		return nil
	}
	next.AuthorityFrom = rotation
	if err := next.makeAuthority(); err != nil {
		return err
	}
	if err := host.Save(h.secretsPath(), next); err != nil {
		return err
	}
	if err := h.use(&next); err != nil {
		return err
	}
	for conn := range h.conns.Range {
		// Closing the TLS layer would wait for a peer that does not read.
		conn.(*tls.Conn).NetConn().Close()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.seats {
		s.renewed = s.renewed && s.Role == wire.RoleHead
	}
	return nil
}

// RenewMunge replaces the munge key, once for a rotation, and sends it to every machine.
func (h *Hub) RenewMunge(rotation string) error {
	h.rotating.Lock()
	defer h.rotating.Unlock()
	next := *h.secrets.Load()
	if next.MungeFrom == rotation {
		return nil
	}
	next.MungeFrom, next.MungeKey = rotation, newMungeKey()
	if err := host.Save(h.secretsPath(), next); err != nil {
		return err
	}
	h.secrets.Store(&next)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.orders != nil {
		h.share()
	}
	return nil
}

// MungeFrom names the rotation that made the munge key.
func (h *Hub) MungeFrom() string { return h.secrets.Load().MungeFrom }

// Current returns the machines that have been heard under the present authority
// and, with Slurm, run munged with the present key.
func (h *Hub) Current() map[string]bool {
	munge := MungeDigest(h.secrets.Load().MungeKey)
	h.mu.Lock()
	defer h.mu.Unlock()
	current := make(map[string]bool, len(h.seats))
	for name, s := range h.seats {
		if s.renewed && (h.kubernetes || s.status.Munge == munge) {
			current[name] = true
		}
	}
	return current
}
