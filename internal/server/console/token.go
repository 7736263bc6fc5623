package console

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/muster-hpc/muster/internal/server/secret"
)

// A Token makes whoever holds it an admin, on loopback only. Pages keep it in their
// origin's storage, since a cookie would go to every port of the computer.
type Token struct {
	Value secret.Value
	// Owner names its holder in the journal.
	Owner string
}

func bearer(r *http.Request) (string, bool) {
	scheme, token, found := strings.Cut(r.Header.Get("Authorization"), " ")
	return token, found && strings.EqualFold(scheme, "Bearer")
}

func (t Token) identify(r *http.Request) (person, bool) {
	given, sent := bearer(r)
	want, _ := t.Value()
	name, _, _ := strings.Cut(t.Owner, "@")
	return person{Name: name, Email: t.Owner, owner: true}, sent && want != "" && subtle.ConstantTimeCompare([]byte(given), []byte(want)) == 1
}

// admits keeps out a site whose own name has been pointed at this computer.
func (Token) admits(host string) bool { return IsLoopback((&url.URL{Host: host}).Hostname()) }

// IsLoopback reports whether a host's name or address can only be this computer's.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}

func (Token) origin() string                 { return "" }
func (Token) route(*http.ServeMux, *Console) {}
func (Token) method() string                 { return "token" }
