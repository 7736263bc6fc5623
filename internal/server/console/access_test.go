package console

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/schema"
)

func TestEachRoleIsRefusedWhatItMayNotDo(t *testing.T) {
	o := newOIDC()
	r := newRig(t, o)
	// This is the manual's table. Whatever else changes something is an operator's.
	ofAdmins := strings.Fields("create clone commit buy-commitment terminate delete")
	ofViewers := strings.Fields("delete-jobs refresh")
	people := []person{{Email: "nobody@example.com"}, {Email: "viewer@Example.com"}, {Subject: "7", Groups: []string{"ops"}}, {Email: "admin@example.com"}}
	synctest.Test(t, func(t *testing.T) {
		for route, item := range r.routeAPI(http.NewServeMux()).OpenAPI().Paths {
			method, least := http.MethodGet, 1
			if item.Post != nil {
				name := strings.TrimPrefix(item.Post.OperationID, "preview-")
				if method = http.MethodPost; slices.Contains(ofAdmins, name) {
					least = 3
				} else if !slices.Contains(ofViewers, name) {
					least = 2
				}
			} else if route == "/session" {
				least = 0
			}
			target := apiRoot + strings.NewReplacer("{cluster}", "lab", "{node}", "lab-head", "{job}", "7").Replace(route)
			if got := r.call(method, target).Code; got != http.StatusUnauthorized {
				t.Errorf("%s answers a stranger with %d", route, got)
			}
			for rank, p := range people {
				time.Sleep(time.Second)
				if got := r.call(method, target, "Cookie", sessionOf(t, o, p)).Code; (got == http.StatusForbidden) != (rank < least) || got == http.StatusUnauthorized {
					t.Errorf("%s answers %s with %d", route, p, got)
				}
			}
		}
	})
}

func TestRolesComeFromVerifiedAddressesAndGroups(t *testing.T) {
	given := schema.Console{People: map[string]string{"kim@example.com": "admin", "ada@example.com": "viewer"}, Groups: map[string]string{"ops": "operator"}}
	for text, want := range map[string]role{
		`{"email": "KIM@example.com", "email_verified": true}`:                         admin,
		`{"email": "kim@example.com", "email_verified": "true"}`:                       admin,
		`{"email": "kim@example.com", "email_verified": false}`:                        nobody,
		`{"email": "kim@example.com", "name": "kim@example.com"}`:                      nobody,
		`{"email": "\u212aim@example.com", "email_verified": true}`:                    nobody,
		`{"email": "ada@example.com", "email_verified": true, "groups": ["x", "ops"]}`: operator,
		`{"groups": "ops"}`:         operator,
		`{"groups": [7, {"a": 1}]}`: nobody,
	} {
		var said claims
		if err := json.Unmarshal([]byte(text), &said); err != nil {
			t.Fatal(err)
		}
		if got := said.person("1").role(given); got != want {
			t.Errorf("%s gives the role %q, want %q", text, got, want)
		}
	}
	if given.Everyone = "viewer"; (person{}).role(given) != viewer {
		t.Error("everyone's role was not given")
	}
}

func TestASessionEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOIDC()
		r, cookie := newRig(t, o), sessionOf(t, o, person{Email: "admin@example.com"})
		expect := func(when, cookie string, want int) {
			t.Helper()
			if got := r.call(http.MethodGet, apiRoot+"/fleet", "Cookie", cookie).Code; got != want {
				t.Errorf("%s: got %d, want %d", when, got, want)
			}
		}
		expect("at first", cookie, http.StatusOK)
		expect("when it is altered", cookie[:40]+"AAAA"+cookie[44:], http.StatusUnauthorized)
		o.ClientSecret = fixed("another-secret-of-some-length")
		expect("under a new secret", cookie, http.StatusUnauthorized)
		o.ClientSecret = fixed(clientSecret)
		r.Fetched(Branch{Fleet: schema.Fleet{Name: "test"}})
		expect("once its role is merged away", cookie, http.StatusForbidden)
		time.Sleep(sessionLife + time.Minute)
		expect("after its life", cookie, http.StatusUnauthorized)
	})
}

func TestOtherSitesAreRefused(t *testing.T) {
	r := tokenRig(t)
	for want, cases := range map[int][][]string{
		http.StatusOK:                 {{}, {"Sec-Fetch-Site", "same-origin"}, {"Origin", home}, {"Host", "localhost:9"}, {"Host", "[::1]:8080"}},
		http.StatusForbidden:          {{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://127.0.0.1:9"}, {"Origin", "null"}},
		http.StatusMisdirectedRequest: {{"Host", "example.com"}, {"Host", "127.0.0.1.example.com:8080"}},
		http.StatusUnauthorized:       {{"Authorization", "Bearer "}, {"Authorization", "Bearer " + token + "x"}, {"Authorization", "Basic " + token}},
	} {
		for _, headers := range cases {
			w := r.call(http.MethodGet, apiRoot+"/fleet", append([]string{"Authorization", "Bearer " + token}, headers...)...)
			if w.Code != want || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
				t.Errorf("%v: got %d with %v, want %d", headers, w.Code, w.Header(), want)
			}
		}
	}
}

func TestASignInThatCannotFinishSaysWhy(t *testing.T) {
	r := newRig(t, newOIDC())
	for target, want := range map[string]string{"/auth/sign-in": "/?failed=provider", callbackPath + "?state=&code=x": "/?failed=expired"} {
		if w := r.call(http.MethodGet, target); w.Header().Get("Location") != want || w.Header().Get("Set-Cookie") != "" {
			t.Errorf("%s answered %v", target, w.Header())
		}
	}
}

func TestOIDCSettingsAreChecked(t *testing.T) {
	for want, change := range map[string]func(*OIDC){
		"takes all of":              func(o *OIDC) { o.ClientID = "" },
		"must start with https://":  func(o *OIDC) { o.URL = "http://muster.example.com" },
		"give only https://example": func(o *OIDC) { o.URL = "https://example.com/muster/" },
		"16 characters or more":     func(o *OIDC) { o.ClientSecret = fixed("short") },
	} {
		o := newOIDC()
		if change(o); o.Check() == nil || !strings.Contains(o.Check().Error(), want) {
			t.Errorf("got %v, want %q", o.Check(), want)
		}
	}
}

func TestActionsAreLimitedInRateAndSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := tokenRig(t)
		for i := range actionBurst + 1 {
			got := r.call(http.MethodPost, apiRoot+"/clusters/lab/actions/scale", "Authorization", "Bearer "+token).Code
			if (got == http.StatusTooManyRequests) != (i == actionBurst) {
				t.Fatalf("action %d got %d", i, got)
			}
		}
		time.Sleep(time.Second)
		r.body = `{"pool": "` + strings.Repeat("x", 1<<20) + `"}`
		if got := r.call(http.MethodPost, apiRoot+"/clusters/lab/actions/scale", "Authorization", "Bearer "+token).Code; got != http.StatusRequestEntityTooLarge {
			t.Errorf("a large body got %d", got)
		}
	})
}
