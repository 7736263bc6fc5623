package schema

// How far muster goes when a node has a fault.
const (
	RepairAuto   = "auto"
	RepairClose  = "close"
	RepairReport = "report"
)

// Repair says what is done about faulty nodes. Its durations are as
// time.ParseDuration reads them.
type Repair struct {
	Mode string `json:"mode"`
	// Xids overrides the action for an Xid code: "none", "reset", "reboot" or "replace".
	Xids map[string]string `json:"xids"`
	// RepeatWindow is how long a repair counts against a machine.
	RepeatWindow string `json:"repeatWindow"`
	// BreakerLimit is how many nodes of a pool must fail within BreakerWindow for
	// its repairs to stop: a number, or a share such as "50%".
	BreakerLimit  string `json:"breakerLimit"`
	BreakerWindow string `json:"breakerWindow"`
	// MaintenanceLead is how long before the cloud's maintenance a node closes.
	MaintenanceLead string `json:"maintenanceLead"`
}

// Metrics says how the cluster's metrics are read and kept.
type Metrics struct {
	// Prometheus runs one on the head, and node_exporter on every machine.
	Prometheus bool `json:"prometheus"`
	// Retention is as time.ParseDuration reads it.
	Retention string `json:"retention"`
	// Exporter is the URL, on each worker, of a GPU exporter to read in place of DCGM.
	Exporter    string                 `json:"exporter"`
	RemoteWrite map[string]RemoteWrite `json:"remoteWrite"`
}

// A RemoteWrite is another store that Prometheus sends its samples to.
type RemoteWrite struct {
	URL string `json:"url"`
	// TokenFile is the path, on the head, of a bearer token.
	TokenFile string `json:"tokenFile"`
}
