package cloud

import (
	"context"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const scopePrefix = "https://www.googleapis.com/auth/"

// An identity is how a machine proves its service account.
type identity struct {
	// AccountID tells the account from a later one of the same name.
	AccountID string
	Token     string
}

// A guest is the cloud as one machine sees it.
type guest struct {
	cloud *Cloud
	at    ref
	id    uint64
}

type guestKey struct{}

func guestOf(ctx context.Context) *guest {
	g, _ := ctx.Value(guestKey{}).(*guest)
	return g
}

func (g *guest) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/" || strings.HasPrefix(r.URL.Path, "/computeMetadata/"):
		g.serveMetadata(w, r)
	case strings.HasPrefix(r.URL.Path, "/sandbox/"):
		g.cloud.serveUnknown(w, r)
	default:
		g.cloud.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), guestKey{}, g)))
	}
}

// self returns the machine, or nils once it is gone. The lock must be held.
func (g *guest) self() (*computepb.Instance, *identity) {
	inst := peek[*computepb.Instance](g.cloud, g.at)
	if inst.GetId() != g.id {
		return nil, nil
	}
	return inst, g.cloud.stored(g.at).Identity
}

// authenticate checks a machine's call as far as no resource is concerned.
func (c *Cloud) authenticate(q *call) error {
	inst, id := q.guest.self()
	token, _ := strings.CutPrefix(q.Header.Get("Authorization"), "Bearer ")
	if token == "" {
		return refuse(http.StatusUnauthorized, "required", "Login Required: the request has no access token.")
	}
	if id == nil || subtle.ConstantTimeCompare([]byte(token), []byte(id.Token)) != 1 {
		return refuse(http.StatusUnauthorized, "authError", "Invalid Credentials")
	}
	account := inst.ServiceAccounts[0]
	if current, _ := c.usableAccount(account.GetEmail()); current != id.AccountID {
		return refuse(http.StatusUnauthorized, "authError", "Invalid Credentials: the service account was deleted.")
	}
	if !c.reachesGoogle(inst.NetworkInterfaces[0]) {
		return refuse(http.StatusForbidden, "forbidden", "%s has no route to Google's APIs: it has no external address, and its subnetwork has neither privateIpGoogleAccess nor a NAT.", inst.GetName())
	}
	if q.route.service == secretService && slices.Contains(account.Scopes, scopePrefix+"cloud-platform") {
		return nil
	}
	if q.route.service != storageService {
		return refuse(http.StatusForbidden, "forbidden", "%s has no role on the project.", account.GetEmail())
	}
	enough := []string{"cloud-platform", "devstorage.full_control", "devstorage.read_write"}
	if !q.writes() {
		enough = append(enough, "devstorage.read_only", "cloud-platform.read-only")
	}
	if !slices.ContainsFunc(enough, func(scope string) bool { return slices.Contains(account.Scopes, scopePrefix+scope) }) {
		return refuse(http.StatusForbidden, "insufficientPermissions", "Provided scope(s) are not authorized")
	}
	return nil
}

func (c *Cloud) reachesGoogle(nic *computepb.NetworkInterface) bool {
	subnet := refOf(nic.GetSubnetwork())
	return len(nic.AccessConfigs) > 0 || peek[*computepb.Subnetwork](c, subnet).GetPrivateIpGoogleAccess() ||
		slices.ContainsFunc(c.natsIn(refOf(nic.GetNetwork()), subnet.region(), ref{}), func(nat *computepb.RouterNat) bool {
			return len(nat.Subnetworks) == 0 || slices.ContainsFunc(nat.Subnetworks, func(s *computepb.RouterNatSubnetworkToNat) bool {
				return s.GetName() == subnet.link()
			})
		})
}
