package cloud

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

var loginNamePattern = regexp.MustCompile(`^[a-z_][-a-z0-9_.]{0,31}$`)

func (c *Cloud) addLoginUser(u control.LoginUser) error {
	u.Name = cmp.Or(u.Name, fmt.Sprintf("%.32s", strings.NewReplacer("@", "_", ".", "_").Replace(strings.ToLower(u.Email))))
	u.UID = cmp.Or(u.UID, int64(1e9+stableID(u.Email)%1e9))
	switch {
	case checkProject(u.Project) != nil:
		return checkProject(u.Project)
	case !strings.Contains(u.Email, "@"):
		return invalid("%q is no email address", u.Email)
	case !loginNamePattern.MatchString(u.Name):
		return invalid("%q is no user name", u.Name)
	case u.UID <= 1000 || u.UID >= 1<<32-1:
		return invalid("the UID %d is not above 1000 and below 4294967295", u.UID)
	}
	c.logins.put(u.Project+"/"+u.Name, &u)
	return nil
}

// serveOSLogin answers the calls of Google's NSS and PAM modules.
// https://github.com/GoogleCloudPlatform/guest-oslogin
func (g *guest) serveOSLogin(w http.ResponseWriter, r *http.Request, endpoint string) {
	query := r.URL.Query()
	var users []*control.LoginUser
	g.cloud.mu.Lock()
	inst, _ := g.self()
	for _, key := range g.cloud.logins.keys(g.at.project + "/") {
		u := g.cloud.logins.get(key)
		uid := strconv.FormatInt(u.UID, 10)
		if cmp.Or(query.Get("username"), u.Name) == u.Name && cmp.Or(query.Get("uid"), uid) == uid && cmp.Or(query.Get("email"), u.Email) == u.Email {
			users = append(users, u)
		}
	}
	g.cloud.mu.Unlock()

	var reply map[string]any
	switch {
	case !strings.EqualFold(metadataOf(inst)["enable-oslogin"], "true"):
	case endpoint == "authorize" && query.Get("email") != "":
		reply = map[string]any{"success": len(users) > 0 && (query.Get("policy") == "login" || query.Get("policy") == "adminLogin" && users[0].Admin)}
	case endpoint == "users" && len(users) > 0:
		var profiles []any
		for _, u := range users {
			profiles = append(profiles, loginProfile(u))
		}
		// The token "0" marks the last page.
		reply = map[string]any{"loginProfiles": profiles, "nextPageToken": "0"}
	}
	if reply == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}

func loginProfile(u *control.LoginUser) map[string]any {
	keys, id := map[string]any{}, strconv.FormatInt(u.UID, 10)
	for _, key := range u.Keys {
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte(key)))
		keys[sum] = map[string]string{"key": key, "fingerprint": sum}
	}
	return map[string]any{"name": u.Email, "sshPublicKeys": keys, "posixAccounts": []any{map[string]any{
		"primary": true, "username": u.Name, "uid": id, "gid": id, "homeDirectory": "/home/" + u.Name, "operatingSystemType": "LINUX",
	}}}
}
