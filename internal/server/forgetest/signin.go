package forgetest

import (
	"crypto/rand"
	"net/http"
)

// Application registers an OpenID Connect client with Gitea, whose issuer is URL.
func (s *Server) Application(redirect string) (id, secret string) {
	s.t.Helper()
	var app struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	s.call(s.ownerToken, http.MethodPost, "/user/applications/oauth2", object{"name": "muster", "confidential_client": true, "redirect_uris": []string{redirect}}, &app)
	return app.ID, app.Secret
}

// Account makes one on Gitea, with the address LOGIN@example.com, and returns its
// password. Each group becomes an organisation that it owns.
func (s *Server) Account(login string, groups ...string) (password string) {
	s.t.Helper()
	password = rand.Text()
	s.call(s.ownerToken, http.MethodPost, "/admin/users", object{"username": login, "password": password, "email": login + "@example.com", "must_change_password": false}, nil)
	for _, group := range groups {
		s.call(s.ownerToken, http.MethodPost, "/admin/users/"+login+"/orgs", object{"username": group}, nil)
	}
	return password
}
