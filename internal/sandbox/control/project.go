package control

import (
	"context"
	"net/http"
)

// Access is what a project lacks. A project starts with every API enabled, and
// its callers with every permission.
type Access struct {
	Project string `json:"project"`
	// Disabled lists APIs, such as "file.googleapis.com", whose calls are refused.
	Disabled []string `json:"disabled"`
	// Withheld lists permissions that testIamPermissions leaves out. No call needs them.
	Withheld []string `json:"withheld"`
}

// SetAccess replaces what a project lacks.
func (c *Client) SetAccess(ctx context.Context, a Access) error {
	return c.call(ctx, "set a project's access", http.MethodPost, "access", a, nil)
}
