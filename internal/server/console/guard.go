package console

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

// policy lets a page run only the console's own files. Trusted Types, with no
// policy, leave scripts no way to turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// actionTimeout bounds an action, which outlasts a caller that hangs up.
const actionTimeout = 5 * time.Minute

// guard refuses other sites' requests, and finds out who is calling the API.
func (c *Console) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	if own := c.SignIn.origin(); own != "" {
		_ = origins.AddTrustedOrigin(own) // It was checked with the options.
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		api := strings.HasPrefix(r.URL.Path, apiRoot+"/") && r.URL.Path != apiRoot+specPath+".json"
		judged := r
		if api {
			// Even a read can make a head work, so none is taken as safe.
			judged = &http.Request{Method: http.MethodPost, Host: r.Host, Header: r.Header, URL: r.URL}
		}
		switch {
		case !c.SignIn.admits(r.Host):
			problem(w, http.StatusMisdirectedRequest, "without OIDC the console answers only at a loopback address, such as http://127.0.0.1")
		case origins.Check(judged) != nil:
			problem(w, http.StatusForbidden, "requests from other sites are refused")
		case !api:
			next.ServeHTTP(w, r)
		default:
			p, known := c.SignIn.identify(r)
			if !known {
				w.Header().Set("WWW-Authenticate", `Bearer realm="`+c.SignIn.method()+`"`)
				problem(w, http.StatusUnauthorized, "sign in first")
				return
			}
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(actionTimeout + time.Minute))
			v := visitor{p, p.role(c.board.Load().Fleet.Console)}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitorKey{}, v)))
		}
	})
}

// problem answers as the API's own errors do.
func problem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail))
}
