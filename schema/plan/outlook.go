package plan

import "time"

// An Outlook is what a fleet may draw on, and until when.
type Outlook struct {
	Version      int           `json:"version"`
	Quotas       []Quota       `json:"quotas"`
	Reservations []Reservation `json:"reservations"`
	// Expiries has one entry for each pool and time, soonest first.
	Expiries []Expiry `json:"expiries"`
	// Commitments holds those of the fleet that are still billed.
	Commitments []Purchase `json:"commitments,omitempty"`
	// Errors says, by cluster, what could not be read. The lists lack its part.
	Errors map[string]string `json:"errors"`
}

// An Expiry is when the cloud takes some of a pool's machines back.
type Expiry struct {
	Cluster  string    `json:"cluster"`
	Pool     string    `json:"pool"`
	At       time.Time `json:"at"`
	Machines []string  `json:"machines"`
}

// A Topology is where a fleet's workers are.
type Topology struct {
	Version int         `json:"version"`
	Groups  []Neighbors `json:"groups"`
	// Errors says, by cluster, what could not be read. Groups lacks its part.
	Errors map[string]string `json:"errors"`
}

// Neighbors are those of a pool's machines that are as close as the cloud tells.
type Neighbors struct {
	Cluster string `json:"cluster"`
	Pool    string `json:"pool"`
	// These are the cloud's names, and are empty when it gives none.
	PhysicalCluster string   `json:"physicalCluster"`
	Block           string   `json:"block"`
	SubBlock        string   `json:"subBlock"`
	Machines        []string `json:"machines"`
	Ready           int      `json:"ready"`
}
