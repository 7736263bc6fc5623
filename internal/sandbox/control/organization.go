package control

import (
	"context"
	"net/http"
)

// A SharedVPC is a subnetwork of a host project that a service project may use.
type SharedVPC struct {
	Host       string `json:"host"`
	Service    string `json:"service"`
	Region     string `json:"region"`
	Network    string `json:"network"`
	Subnetwork string `json:"subnetwork"`
	// Range is 10.200.0.0/16 by default, and MTU 8896.
	Range string `json:"range,omitempty"`
	MTU   int    `json:"mtu,omitempty"`
	// DualStack adds internal IPv6.
	DualStack bool `json:"dualStack,omitempty"`
	// ServiceAccess adds private service access.
	ServiceAccess bool `json:"serviceAccess,omitempty"`
}

// ShareVPC attaches the service project, and makes what the host project lacks:
// the network, the subnetwork with Private Google Access, and firewall rules
// that admit the subnetwork and Identity-Aware Proxy.
func (c *Client) ShareVPC(ctx context.Context, v SharedVPC) error {
	return c.call(ctx, "share subnetwork "+v.Subnetwork, http.MethodPost, "sharedVPCs", v, nil)
}

// An Account is a service account of the user's.
type Account struct {
	Project string `json:"project"`
	// ID is the part of its email before the @.
	ID string `json:"id"`
}

// Email returns the account's address.
func (a Account) Email() string { return a.ID + "@" + a.Project + ".iam.gserviceaccount.com" }

// AddAccount makes a service account that is usable at once, unless it exists.
func (c *Client) AddAccount(ctx context.Context, a Account) error {
	return c.call(ctx, "add service account "+a.ID, http.MethodPost, "accounts", a, nil)
}

// A LoginUser may log in to a project's machines that have OS Login enabled.
type LoginUser struct {
	Project string `json:"project"`
	Email   string `json:"email"`
	// Name and UID follow from Email by default.
	Name string `json:"name,omitempty"`
	UID  int64  `json:"uid,omitempty"`
	// Keys are SSH public keys.
	Keys  []string `json:"keys,omitempty"`
	Admin bool     `json:"admin,omitempty"`
}

// AddLoginUser adds or replaces a user that the metadata server tells of.
func (c *Client) AddLoginUser(ctx context.Context, u LoginUser) error {
	return c.call(ctx, "add OS Login user "+u.Email, http.MethodPost, "loginUsers", u, nil)
}

// A Secret is a version of one in Secret Manager, which the project's own service
// accounts may read.
type Secret struct {
	Project string `json:"project"`
	Name    string `json:"name"`
	Text    string `json:"text"`
}

// AddSecret adds a version to a secret, which it makes if need be.
func (c *Client) AddSecret(ctx context.Context, s Secret) error {
	return c.call(ctx, "add secret "+s.Name, http.MethodPost, "secrets", s, nil)
}
