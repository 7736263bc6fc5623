package control

import (
	"context"
	"net/http"
)

// The kinds of Defect.
const (
	// Xid has the driver log an error. Xid 79 also takes the GPU off the bus.
	Xid = "xid"
	// MissingGPU takes a GPU away, with no word in the kernel's log.
	MissingGPU = "missing-gpu"
	// Hang stops all that runs on a machine, which stays RUNNING.
	Hang = "hang"
	// FrozenTelemetry has every reading of its GPUs keep its value.
	FrozenTelemetry = "frozen-telemetry"
	// SlowLink cuts its bandwidth to other machines to a tenth.
	SlowLink = "slow-link"
)

// A Defect is something wrong with one machine, until it next boots.
type Defect struct {
	Kind string `json:"kind"`
	// Code is the Xid's.
	Code int `json:"code,omitempty"`
	// GPU is the index of the one that has the Xid, or is missing.
	GPU int `json:"gpu,omitempty"`
	// Persist brings it back after each GPU reset and boot, until the machine is
	// deleted or its host has been repaired.
	Persist bool `json:"persist,omitempty"`
}

// A Damage gives a running machine a defect.
type Damage struct {
	Project string `json:"project"`
	// Zone is needed only if several zones have a machine of the name.
	Zone    string `json:"zone,omitempty"`
	Machine string `json:"machine"`
	Defect
}

// Damage returns once the machine shows the defect.
func (c *Client) Damage(ctx context.Context, d Damage) error {
	return c.call(ctx, "give "+d.Machine+" a fault", http.MethodPost, "defects", d, nil)
}
