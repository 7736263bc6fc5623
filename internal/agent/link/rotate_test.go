//go:build linux

package link

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/agent/host"
)

func TestRotationEndsEveryOldKey(t *testing.T) {
	r := newRig(t)
	c := r.worker()
	first := r.next(c, "")
	r.must(c.Report(t.Context(), Status{Munge: MungeDigest(first.MungeKey)}))
	old, err := host.Load[credentials](c.Credentials)
	r.must(err)
	// A copy of the machine's credentials, in hands that trust any head.
	copied := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{
		InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1),
		Certificates: []tls.Certificate{{Certificate: [][]byte{old.Grant.Certificate}, PrivateKey: old.Key}},
	}}}
	defer copied.CloseIdleConnections()
	fetch := func() error { return c.post(t.Context(), copied, assignmentPath, poll{}, &delivery{}) }
	r.must(fetch())
	current := func(want bool) {
		t.Helper()
		if got := r.hub.Current()["lab-gpu-001"]; got != want {
			t.Fatalf("the worker passes for current: %v, want %v", got, want)
		}
	}
	current(true)

	r.must(r.hub.RenewAuthority("one"))
	current(false)
	// The first call meets the closed connection, and the second makes another.
	for range 2 {
		if fetch() == nil {
			t.Error("the old certificate still gets the assignment")
		}
	}
	if _, err := c.enrol(t.Context(), old.Key); !errors.Is(err, errRetiredKey) {
		t.Errorf("enrolling the old key: %v", err)
	}
	r.next(c, "")
	r.must(c.Report(t.Context(), Status{Munge: MungeDigest(first.MungeKey)}))
	current(true)
	renewed, err := host.Load[credentials](c.Credentials)
	if r.must(err); renewed.Key.Equal(old.Key) || bytes.Equal(renewed.Grant.Authority, old.Grant.Authority) {
		t.Error("the machine kept its key or its authority")
	}
	if _, err := c.enrol(t.Context(), old.Key); err == nil || !strings.Contains(err.Error(), string(errEnrolled)) {
		t.Errorf("enrolling a second time after one rotation: %v", err)
	}

	r.must(r.hub.RenewMunge("one"))
	current(false)
	second := r.next(c, first.Digest)
	if len(second.MungeKey) != len(first.MungeKey) || bytes.Equal(second.MungeKey, first.MungeKey) {
		t.Error("the munge key is not a new one")
	}

	// A head that is killed does the same rotation again.
	r.restart(r.hub.config.StateDir)
	r.must(r.hub.RenewAuthority("one"))
	r.must(r.hub.RenewMunge("one"))
	again := r.next(c, "")
	if last, _ := host.Load[credentials](c.Credentials); !last.Key.Equal(renewed.Key) || again.Digest != second.Digest {
		t.Error("the keys changed twice for one rotation")
	}
}

func TestAMachineThatMissedRotationsComesBack(t *testing.T) {
	r := newRig(t)
	c := r.client("lab-login-001", "2", "127.0.0.12")
	before := r.next(c, "")
	for _, id := range []string{"one", "two"} {
		r.must(r.hub.RenewAuthority(id))
		r.must(r.hub.RenewMunge(id))
	}
	if after := r.next(c, ""); bytes.Equal(after.MungeKey, before.MungeKey) || !bytes.Equal(after.HostKey, before.HostKey) {
		t.Error("it should have another munge key, and the host key that people know")
	}
}
