package console

import (
	"cmp"
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/gorilla/securecookie"
	"golang.org/x/oauth2"

	"github.com/muster-hpc/muster/internal/server/secret"
)

const (
	callbackPath = "/auth/callback"
	sessionLife  = 12 * time.Hour
	attemptLife  = 10 * time.Minute
	// MinSecret is the length of the shortest client secret or token that is taken.
	MinSecret = 16
)

// An OIDC signs people in at an OpenID Connect provider. A session is a sealed
// cookie, whose keys come from the client's secret, so that every replica honours
// it and a new secret ends them all.
type OIDC struct {
	Issuer, ClientID string
	ClientSecret     secret.Value
	// URL is where browsers reach the console.
	URL string

	// provider is nil until it has answered, so that muster can start while it is down.
	provider atomic.Pointer[oidc.Provider]
}

// Check reports a mistake in the settings. It calls no one.
func (o *OIDC) Check() error {
	o.URL = strings.TrimSuffix(o.URL, "/")
	if o.Issuer == "" || o.ClientID == "" || o.URL == "" {
		return errors.New("signing in by OIDC takes all of --oidc-issuer, --oidc-client-id and --console-url")
	}
	for _, flag := range [][2]string{{"--oidc-issuer", o.Issuer}, {"--console-url", o.URL}} {
		u, err := url.Parse(flag[1])
		if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !IsLoopback(u.Hostname())) {
			return fmt.Errorf("%s is %q; it must start with https://, or be on loopback", flag[0], flag[1])
		} else if flag[0] == "--console-url" && u.Scheme+"://"+u.Host != o.URL {
			return fmt.Errorf("--console-url is %q; the console needs a host to itself, so give only %s://%s", o.URL, u.Scheme, u.Host)
		}
	}
	_, err := o.sealer(sessionLife)
	return err
}

func (o *OIDC) sealer(life time.Duration) (*securecookie.SecureCookie, error) {
	clientSecret, err := o.ClientSecret()
	if err != nil {
		return nil, err
	} else if len(clientSecret) < MinSecret {
		return nil, fmt.Errorf("MUSTER_OIDC_CLIENT_SECRET must hold the client's secret, of %d characters or more, since it seals the sessions too", MinSecret)
	}
	keys, err := hkdf.Key(sha256.New, []byte(clientSecret), nil, "muster console 1 "+o.Issuer+" "+o.ClientID+" "+o.URL, 64)
	if err != nil {
		return nil, err
	}
	return securecookie.New(keys[:32], keys[32:]).MaxAge(int(life.Seconds())).SetSerializer(securecookie.JSONEncoder{}), nil
}

func (o *OIDC) cookie(name string, life time.Duration) *http.Cookie {
	c := &http.Cookie{Name: "muster-" + name, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if c.Secure = strings.HasPrefix(o.URL, "https:"); c.Secure {
		c.Name = "__Host-" + c.Name // No sibling domain can then set it.
	}
	return c
}

func (o *OIDC) seal(w http.ResponseWriter, name string, life time.Duration, value any) error {
	sealer, err := o.sealer(life)
	if err != nil {
		return err
	}
	c := o.cookie(name, life)
	if c.Value, err = sealer.Encode(name, value); err == nil {
		http.SetCookie(w, c)
	}
	return err
}

func (o *OIDC) unseal(r *http.Request, name string, life time.Duration, into any) bool {
	sealer, err := o.sealer(life)
	c, missing := r.Cookie(o.cookie(name, life).Name)
	return err == nil && missing == nil && sealer.Decode(name, c.Value, into) == nil
}

func providerContext(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: 15 * time.Second})
}

func (o *OIDC) discover(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	provider := o.provider.Load()
	if provider == nil {
		var err error
		provider, err = oidc.NewProvider(providerContext(ctx), o.Issuer)
		// Providers differ over a final slash, and people rarely know which theirs has.
		if other, differs := errors.AsType[*oidc.IssuerMismatchError](err); differs && strings.TrimSuffix(other.Discovered, "/") == strings.TrimSuffix(o.Issuer, "/") {
			provider, err = oidc.NewProvider(providerContext(ctx), other.Discovered)
		}
		if err != nil {
			return nil, nil, err
		}
		o.provider.Store(provider)
	}
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	clientSecret, err := o.ClientSecret()
	config := &oauth2.Config{
		ClientID: o.ClientID, ClientSecret: clientSecret, Endpoint: provider.Endpoint(), RedirectURL: o.URL + callbackPath,
		Scopes: []string{oidc.ScopeOpenID, "email", "profile"},
	}
	// Some providers refuse a scope that they do not know.
	if provider.Claims(&offered) == nil && slices.Contains(offered.Scopes, "groups") {
		config.Scopes = append(config.Scopes, "groups")
	}
	return provider, config, err
}

// claims are read leniently: providers send a boolean as text, and one group bare.
type claims struct {
	Name     string `json:"name"`
	Username string `json:"preferred_username"`
	Email    string `json:"email"`
	Verified any    `json:"email_verified"`
	Groups   any    `json:"groups"`
}

func (c claims) person(subject string) person {
	p := person{Name: cmp.Or(c.Name, c.Username, subject), Subject: subject}
	if c.Verified == true || c.Verified == "true" {
		p.Email = c.Email
	}
	groups, isList := c.Groups.([]any)
	if !isList {
		groups = []any{c.Groups}
	}
	for _, group := range groups {
		if name, ok := group.(string); ok {
			p.Groups = append(p.Groups, name)
		}
	}
	return p
}

func (o *OIDC) verify(ctx context.Context, raw string) (*oidc.IDToken, claims, error) {
	var said claims
	provider, _, err := o.discover(ctx)
	if err != nil {
		return nil, said, err
	}
	token, err := provider.Verifier(&oidc.Config{ClientID: o.ClientID}).Verify(ctx, raw)
	if err == nil {
		err = token.Claims(&said)
	}
	return token, said, err
}

// identify takes a session or, from a script, an ID token for this client.
func (o *OIDC) identify(r *http.Request) (p person, known bool) {
	raw, given := bearer(r)
	if !given {
		return p, o.unseal(r, "session", sessionLife, &p)
	}
	token, said, err := o.verify(r.Context(), raw)
	if err != nil {
		return p, false
	}
	return said.person(token.Subject), true
}

// An attempt is a sign-in that has left for the provider.
type attempt struct{ State, Nonce, Verifier, Next string }

func (o *OIDC) route(mux *http.ServeMux, c *Console) {
	// The page words these, so that no provider's text is shown.
	fail := func(w http.ResponseWriter, r *http.Request, why string, err error) {
		c.Log.Warn("cannot sign someone in", "error", err)
		http.Redirect(w, r, "/?failed="+why, http.StatusSeeOther)
	}
	mux.HandleFunc("GET /auth/sign-in", func(w http.ResponseWriter, r *http.Request) {
		a := attempt{rand.Text(), rand.Text(), oauth2.GenerateVerifier(), r.FormValue("next")}
		if !strings.HasPrefix(a.Next, "/") || len(a.Next) > 1000 {
			a.Next = "/"
		}
		_, config, err := o.discover(r.Context())
		if err == nil {
			err = o.seal(w, "attempt", attemptLife, a)
		}
		if err != nil {
			fail(w, r, "provider", err)
			return
		}
		http.Redirect(w, r, config.AuthCodeURL(a.State, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), http.StatusSeeOther)
	})
	mux.HandleFunc("GET "+callbackPath, func(w http.ResponseWriter, r *http.Request) {
		var a attempt
		if !o.unseal(r, "attempt", attemptLife, &a) || a.State != r.FormValue("state") {
			fail(w, r, "expired", errors.New("the attempt is too old, or was not begun in this browser at --console-url"))
			return
		}
		http.SetCookie(w, o.cookie("attempt", -time.Second))
		p, err := o.finish(r, a)
		if err == nil {
			p.Groups = fitting(p.Groups, c.board.Load().Fleet.Console.Groups)
			err = o.seal(w, "session", sessionLife, p)
		}
		if err != nil {
			fail(w, r, "refused", err)
			return
		}
		c.Log.Info("signed in", "person", p.String())
		// With the origin in front, no path can lead to another site.
		http.Redirect(w, r, o.URL+a.Next, http.StatusSeeOther)
	})
	mux.HandleFunc("POST /auth/sign-out", func(w http.ResponseWriter, _ *http.Request) {
		http.SetCookie(w, o.cookie("session", -time.Second))
		w.WriteHeader(http.StatusNoContent)
	})
}

func (o *OIDC) finish(r *http.Request, a attempt) (person, error) {
	if refusal := r.FormValue("error"); refusal != "" {
		return person{}, fmt.Errorf("the provider answered %.100q", refusal)
	}
	ctx := providerContext(r.Context())
	provider, config, err := o.discover(ctx)
	if err != nil {
		return person{}, err
	}
	granted, err := config.Exchange(ctx, r.FormValue("code"), oauth2.VerifierOption(a.Verifier))
	if err != nil {
		return person{}, err
	}
	raw, _ := granted.Extra("id_token").(string)
	token, said, err := o.verify(ctx, raw)
	if err != nil {
		return person{}, err
	} else if token.Nonce != a.Nonce {
		return person{}, errors.New("the ID token is from another attempt")
	}
	// A provider may keep the profile out of the token.
	if said.Email == "" || said.Verified == nil {
		if info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(granted)); err == nil && info.Subject == token.Subject {
			_ = info.Claims(&said) // What cannot be read gives no role.
		}
	}
	return said.person(token.Subject), nil
}

// fitting returns the groups if a cookie can hold them all, and otherwise those
// that have a role now.
func fitting(groups []string, roles map[string]string) []string {
	const room = 1200
	if len(strings.Join(groups, `","`)) <= room {
		return groups
	}
	return slices.DeleteFunc(groups, func(name string) bool { return roles[name] == "" })
}

func (*OIDC) admits(string) bool { return true }
func (o *OIDC) origin() string   { return o.URL }
func (*OIDC) method() string     { return "oidc" }
