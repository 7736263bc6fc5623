package schema

// Console gives the console's roles: "viewer", "operator" or "admin".
type Console struct {
	// People is by email address, as written, and Groups by the provider's names.
	People map[string]string `json:"people,omitempty"`
	Groups map[string]string `json:"groups,omitempty"`
	// Everyone is empty when only those who are listed may look.
	Everyone string `json:"everyone,omitempty"`
}
