package schema

// The ways to obtain a pool's machines.
const (
	ModelOnDemand    = "on-demand"
	ModelSpot        = "spot"
	ModelFlexStart   = "flex-start"
	ModelReservation = "reservation"
)

// Capacity says how a pool's machines are obtained.
type Capacity struct {
	Model string `json:"model"`
	// Reservation is a bare name in the cluster's zone. It is set exactly when
	// Model is ModelReservation.
	Reservation string `json:"reservation"`
	// Project owns a shared reservation. It is empty for the cluster's own project.
	Project string `json:"project,omitempty"`
	// Block and SubBlock keep the machines to one part of a dense reservation.
	Block    string `json:"block,omitempty"`
	SubBlock string `json:"subBlock,omitempty"`
	// RunTime is how long Flex-start machines are asked for, as
	// time.ParseDuration reads it. It is empty with any other model.
	RunTime string `json:"runTime,omitempty"`
}

// A Commitment is a promise to pay for some of a pool's machines for a term.
type Commitment struct {
	// Term is "1y" or "3y".
	Term string `json:"term"`
	// Kind is "resource" or "flexible".
	Kind string `json:"kind"`
	// Machines is how many it covers. It does not follow the pool's size.
	Machines int `json:"machines"`
}
