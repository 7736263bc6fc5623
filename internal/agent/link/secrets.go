//go:build linux

package link

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// serverName is in the head's certificate, and in no other.
const serverName = "head.muster.invalid"

// secrets last as long as a cluster's state disk, or until they are rotated. A
// value is never changed once a hub has it.
type secrets struct {
	AuthorityKey ed25519.PrivateKey `json:"authorityKey"`
	Authority    []byte             `json:"authority"`
	MungeKey     []byte             `json:"mungeKey"`
	// HostKeys has sshd's keys for the head and the login node, so that
	// people's known_hosts stay true when those machines are replaced.
	HostKeys map[wire.Role][]byte `json:"hostKeys"`
	// AuthorityFrom and MungeFrom name the rotations that made those, if any did.
	AuthorityFrom string `json:"authorityFrom,omitempty"`
	MungeFrom     string `json:"mungeFrom,omitempty"`
}

func loadSecrets(path string) (*secrets, error) {
	if s, err := host.Load[*secrets](path); s != nil || err != nil {
		return s, err
	}
	s := &secrets{MungeKey: newMungeKey(), HostKeys: map[wire.Role][]byte{}}
	err := s.makeAuthority()
	if err != nil {
		return nil, err
	}
	for _, role := range []wire.Role{wire.RoleHead, wire.RoleLogin} {
		if s.HostKeys[role], err = NewHostKey(); err != nil {
			return nil, err
		}
	}
	return s, host.Save(path, s)
}

func (s *secrets) makeAuthority() (err error) {
	authority := lasting(x509.Certificate{
		Subject: pkix.Name{CommonName: "muster"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	s.AuthorityKey = newKey()
	if s.Authority, err = x509.CreateCertificate(rand.Reader, authority, authority, s.AuthorityKey.Public(), s.AuthorityKey); err != nil {
		return fmt.Errorf("make the cluster's certificate authority: %w", err)
	}
	return nil
}

func newMungeKey() []byte {
	key := make([]byte, 128)
	rand.Read(key)
	return key
}

// NewHostKey returns a private key in the form that sshd reads.
func NewHostKey() ([]byte, error) {
	block, err := ssh.MarshalPrivateKey(newKey(), "")
	if err != nil {
		return nil, fmt.Errorf("make a host key: %w", err)
	}
	return pem.EncodeToMemory(block), nil
}

func newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
}

// lasting makes a certificate independent of the clock. The roster, not time,
// ends a machine's access.
func lasting(template x509.Certificate) *x509.Certificate {
	template.NotBefore = time.Unix(0, 0)
	template.NotAfter = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	return &template
}

func (s *secrets) sign(template x509.Certificate, key ed25519.PublicKey) ([]byte, error) {
	authority, err := x509.ParseCertificate(s.Authority)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's certificate authority: %w", err)
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	return x509.CreateCertificate(rand.Reader, lasting(template), authority, key, s.AuthorityKey)
}

// certify names one incarnation of a machine. Its certificate cannot serve.
func (s *secrets) certify(e enrolment) ([]byte, error) {
	return s.sign(x509.Certificate{
		Subject:     pkix.Name{CommonName: e.Name, SerialNumber: e.InstanceID},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, e.Key)
}

func (s *secrets) serverTLS() (*tls.Config, error) {
	key := newKey()
	certificate, err := s.sign(x509.Certificate{
		DNSNames:    []string{serverName},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, key.Public().(ed25519.PublicKey))
	if err != nil {
		return nil, err
	}
	pool, err := trust(s.Authority)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:   tls.VerifyClientCertIfGiven,
		ClientCAs:    pool,
		NextProtos:   []string{"h2", "http/1.1"},
		// A resumed session would outlast its authority.
		SessionTicketsDisabled: true,
	}, err
}

func trust(authority []byte) (*x509.CertPool, error) {
	certificate, err := x509.ParseCertificate(authority)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's certificate authority: %w", err)
	}
	pool := x509.NewCertPool()
	pool.AddCert(certificate)
	return pool, nil
}
