package schema

// Repair says what is done about faulty nodes. Changes apply in place.
#Repair: {
	// mode is "auto" to close a faulty node and mend it, "close" to close it only,
	// and "report" only to show the fault. Default: "auto".
	mode?: "auto" | "close" | "report"
	// xids overrides what an Xid calls for, by its code in quotes. Default: none.
	xids?: [#Xid]: "none" | "reset" | "reboot" | "replace"
	// repeatWindow is how long a repair counts against a machine. A new fault in
	// that time gets the next remedy up. Default: "7d".
	repeatWindow?: #Duration
	// breakerLimit is how many nodes of a pool must fail within breakerWindow for
	// its repairs to stop until a person resumes them. A share is rounded up, and
	// is at least two nodes. Default: "50%".
	breakerLimit?: #Allowance
	// breakerWindow is the time that breakerLimit counts in. Default: "30m".
	breakerWindow?: #Duration
	// maintenanceLead is how long before the cloud's maintenance of its host a busy
	// node stops taking jobs. Default: "72h".
	maintenanceLead?: #Duration
}

// Metrics says how the cluster's metrics are read and kept. Changes apply in
// place.
#Metrics: {
	// prometheus runs Prometheus on the head, and node_exporter on every machine.
	// GPUs are watched for faults either way. Default: true.
	prometheus?: bool
	// retention is how long samples are kept on the head's state disk, at least
	// "7d". Default: "15d".
	retention?: #Duration
	// exporter is where each worker finds a dcgm-exporter or an AMD
	// device-metrics-exporter of yours. Default: none, and DCGM is read directly.
	exporter?: #URL
	// remoteWrite holds other stores that Prometheus sends its samples to.
	// Default: none.
	remoteWrite?: [#Name]: #RemoteWrite
}

// A RemoteWrite is another store that Prometheus sends its samples to.
#RemoteWrite: {
	// url takes Prometheus's remote-write protocol.
	url!: #URL
	// tokenFile is the path, on the head, of a bearer token. Default: none.
	tokenFile?: =~"^/[-_./A-Za-z0-9]+$" @want("an absolute path on the head, and never the token itself")
}
