package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/time/rate"

	"github.com/muster-hpc/muster/internal/server/mirror"
	"github.com/muster-hpc/muster/schema"
)

// A role allows all that the ones before it do.
type role string

const (
	nobody   role = ""
	viewer   role = "viewer"
	operator role = "operator"
	admin    role = "admin"
)

func (r role) rank() int { return slices.Index([]role{nobody, viewer, operator, admin}, r) }

// A person is whoever has signed in.
type person struct {
	Name string
	// Email is empty unless the provider has verified it.
	Email  string
	Groups []string
	// Subject is the provider's ID for them.
	Subject string
	// owner is set for the holder of the console's token.
	owner bool
}

// String names them in the journal and the log.
func (p person) String() string {
	if p.Email != "" {
		return p.Email
	}
	// Anyone may choose any name.
	return fmt.Sprintf("%q (subject %q)", p.Name, p.Subject)
}

func (p person) author() mirror.Author {
	if p.Email == "" {
		return mirror.Author{Name: p.String()}
	}
	return mirror.Author{Name: p.Name, Email: p.Email}
}

// role is worked out at each request, so no session outlives it.
func (p person) role(given schema.Console) role {
	if p.owner {
		return admin
	}
	roles := []role{role(given.Everyone)}
	for email, r := range given.People {
		if p.is(email) {
			roles = append(roles, role(r))
		}
	}
	for _, group := range p.Groups {
		roles = append(roles, role(given.Groups[group]))
	}
	return slices.MaxFunc(roles, func(a, b role) int { return a.rank() - b.rank() })
}

// is ignores the case of ASCII letters only. Unicode would fold a Kelvin sign into a k.
func (p person) is(email string) bool {
	lower := func(text string) string {
		return strings.Map(func(r rune) rune {
			if 'A' <= r && r <= 'Z' {
				return r + 'a' - 'A'
			}
			return r
		}, text)
	}
	return p.Email != "" && lower(p.Email) == lower(email)
}

// owns reports whether a scheduler's user is the person's account. On Kubernetes a
// job's user is a namespace, which is no one's.
func (p person) owns(c *schema.Cluster, user string) bool {
	return c != nil && c.Kubernetes == nil && p.is(c.Users[user].Email)
}

// A visitor is the person behind a request, with their role at that moment.
type visitor struct {
	person
	role role
}

type visitorKey struct{}

func visitorOf(ctx context.Context) visitor {
	v, _ := ctx.Value(visitorKey{}).(visitor)
	return v
}

// lacks says why the visitor may not do what needs a role, or returns "".
func (v visitor) lacks(needed role) string {
	switch {
	case v.role.rank() >= needed.rank():
		return ""
	case v.role == nobody:
		return fmt.Sprintf("%s has no role in this fleet; someone who can merge gives one under fleet.console", v.person)
	}
	return fmt.Sprintf("this needs the role %s, and yours is %s", needed, v.role)
}

// A SignIn is a way for people to prove who they are: a Token or an OIDC.
type SignIn interface {
	// identify returns false for a request that proves nothing.
	identify(*http.Request) (person, bool)
	// admits reports whether the console answers to a request's Host.
	admits(host string) bool
	// origin is where browsers find the console, if that is known.
	origin() string
	route(*http.ServeMux, *Console)
	method() string
}

// Each person may take actions at this rate, previews included.
const (
	actionsPerSecond = 5
	actionBurst      = 60
)

type limits struct{ byPerson sync.Map }

func (l *limits) allow(p person) bool {
	limiter, _ := l.byPerson.LoadOrStore(p.String(), rate.NewLimiter(actionsPerSecond, actionBurst))
	return limiter.(*rate.Limiter).Allow()
}
