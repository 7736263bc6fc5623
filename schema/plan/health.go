package plan

import "time"

// A Health is what is known of a worker's hardware.
type Health struct {
	// State is "healthy", "faulty", "dead" or "unknown", and Reason says why it is
	// not healthy.
	State  string `json:"state"`
	Reason string `json:"reason,omitempty"`
	// Since, Xid and GPU, a UUID, are those of a fault.
	Since time.Time `json:"since,omitzero"`
	Xid   int       `json:"xid,omitempty"`
	GPU   string    `json:"gpu,omitempty"`
	// Remedy is the one that is under way, or waits for the node to be empty.
	Remedy Remedy `json:"remedy,omitempty"`
	// Checked is when the checks that open a node last passed.
	Checked time.Time `json:"checked,omitzero"`
	// Xids holds the latest since the boot, oldest first, harmless ones too.
	Xids []Xid `json:"xids,omitempty"`
}

// The states of Health.
const (
	Healthy       = "healthy"
	Faulty        = "faulty"
	Dead          = "dead"
	HealthUnknown = "unknown"
)

// An Xid is an error that NVIDIA's driver has logged.
type Xid struct {
	Time time.Time `json:"time"`
	Code int       `json:"code"`
	GPU  string    `json:"gpu,omitempty"`
}
