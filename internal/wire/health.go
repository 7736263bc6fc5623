package wire

import "time"

// Health says how workers watch their GPUs.
type Health struct {
	// ReportOnly leaves a faulty node open.
	ReportOnly bool `json:"reportOnly,omitempty"`
	// Xids overrides the Action for an Xid code.
	Xids map[string]Action `json:"xids,omitempty"`
	// Exporter is the URL, on each worker, of a GPU exporter to read in place of DCGM.
	Exporter string `json:"exporter,omitempty"`
}

// Metrics has the head run Prometheus, and every machine node_exporter.
type Metrics struct {
	RetentionMinutes int                    `json:"retentionMinutes"`
	RemoteWrite      map[string]RemoteWrite `json:"remoteWrite,omitempty"`
}

// A RemoteWrite is another store that Prometheus sends its samples to.
type RemoteWrite struct {
	URL string `json:"url"`
	// TokenFile is the path, on the head, of a bearer token.
	TokenFile string `json:"tokenFile,omitempty"`
}

// An Action is the least that a fault calls for.
type Action string

// The actions, mildest first.
const (
	ActionNone    Action = "none"
	ActionReset   Action = "reset"
	ActionReboot  Action = "reboot"
	ActionReplace Action = "replace"
)

// A Condition is what a worker's agent makes of its machine.
type Condition struct {
	// Fault is the worst that stands. Unless the orders say ReportOnly, the head
	// has closed the node, which is then not Ready.
	Fault *Fault `json:"fault,omitempty"`
	// Unknown says why the GPUs cannot be judged: no source, or one that is stale
	// or frozen. It is never a fault.
	Unknown string `json:"unknown,omitempty"`
	// Checked is when the checks that open a node last passed on this boot.
	Checked time.Time `json:"checked,omitzero"`
	// Events holds the latest few since the boot, oldest first, harmless ones too.
	Events []Event `json:"events,omitempty"`
}

// A Fault is a reason why a machine should take no jobs. It stands until the
// machine has booted again, its GPUs have been reset or a person has dismissed
// it, and the checks have then passed.
type Fault struct {
	// ID is the same for as long as the fault stands, even if it gets worse, and
	// differs for one that is found again after a boot.
	ID     string    `json:"id"`
	Since  time.Time `json:"since"`
	Action Action    `json:"action"`
	// Reason is one plain line, such as "Xid 79 on GPU 3: it has fallen off the bus".
	Reason string `json:"reason"`
	Xid    int    `json:"xid,omitempty"`
	// GPU is a UUID. It is empty for a fault that is charged to the node.
	GPU string `json:"gpu,omitempty"`
	// ResetFailed says why the reset that the Closure asked for did not mend it.
	ResetFailed string `json:"resetFailed,omitempty"`
}

// An Event is one Xid.
type Event struct {
	Time   time.Time `json:"time"`
	Xid    int       `json:"xid"`
	GPU    string    `json:"gpu,omitempty"`
	Action Action    `json:"action"`
}
