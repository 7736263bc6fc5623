// Package schema says what a fleet of clusters may be.
//
// The CUE definitions beside this file are the source of truth and of the
// configuration reference. The Go types hold a configuration after it has been
// checked and muster's defaults have been applied. Their JSON names are the
// CUE field names, and policies read exactly this JSON.
package schema

// A Fleet is everything that one config repo describes.
type Fleet struct {
	Name string `json:"name"`
	// Store is where records are kept: gs://BUCKET[/PREFIX], or a directory,
	// which is relative to the repo unless it is absolute.
	Store string `json:"store"`
	// MachineTypes holds the team's own entries of the catalogue, completed.
	MachineTypes map[string]MachineType `json:"machineTypes"`
	Limits       Limits                 `json:"limits"`
	Waivers      map[string]Waiver      `json:"waivers"`
	// Prices override the list prices.
	Prices Prices `json:"prices"`
	// Firewalls holds groups of rules, by name, that clusters can share.
	Firewalls map[string]map[string]FirewallRule `json:"firewalls"`
	Console   Console                            `json:"console,omitzero"`
	// Clusters is sorted by name.
	Clusters []Cluster `json:"clusters"`
}
