package plan

import "time"

// A Reservation is capacity that the cloud keeps for a team, or one that the
// config names and the cloud lacks.
type Reservation struct {
	// Project owns it. Zone is where it was found, which may not be the cluster's.
	Project string `json:"project"`
	Zone    string `json:"zone"`
	Name    string `json:"name"`
	// Exists is false when it was looked for and not found. Error is set instead
	// when it could not be read.
	Exists      bool   `json:"exists"`
	Error       string `json:"error,omitempty"`
	MachineType string `json:"machineType"`
	Dense       bool   `json:"dense"`
	// Count is how many machines it can hold now, and InUse how many it does,
	// whoever made them.
	Count int `json:"count"`
	InUse int `json:"inUse"`
	// Ends is absent when it has no end.
	Ends time.Time `json:"ends,omitzero"`
	// Commitment names the one that it is attached to.
	Commitment  string       `json:"commitment,omitempty"`
	Maintenance *Maintenance `json:"maintenance,omitempty"`
	// Blocks is read only when a pool names one.
	Blocks []Block `json:"blocks,omitempty"`
	// Users lists the fleet's machines in it, as counts by CLUSTER/POOL.
	Users map[string]int `json:"users"`
}

// A Block is a part of a dense reservation. A sub-block's Name is BLOCK/SUBBLOCK.
type Block struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	InUse int    `json:"inUse"`
	// Users lists the fleet's machines that name it or a part of it, as counts by CLUSTER/POOL.
	Users map[string]int `json:"users,omitempty"`
}

// Maintenance is work on hosts that the cloud has announced. It stops their machines.
type Maintenance struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
	// Early is set when it can be started ahead of time.
	Early   bool   `json:"early"`
	Ongoing bool   `json:"ongoing"`
	Reason  string `json:"reason,omitempty"`
}
