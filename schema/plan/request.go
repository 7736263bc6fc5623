package plan

import "time"

// A Verb is what a request asks for.
type Verb string

// The verbs.
const (
	// VerbCordon closes nodes to new jobs, as a person's drain. VerbDrain does the
	// same, and is done once they are empty. VerbUncordon lifts either.
	VerbCordon   Verb = "cordon"
	VerbDrain    Verb = "drain"
	VerbUncordon Verb = "uncordon"
	// VerbReplace gives nodes new machines, each once it is empty.
	VerbReplace Verb = "replace"
	// VerbRestart resets machines all at once, whatever runs on them.
	VerbRestart Verb = "restart"
	// VerbCancel ends jobs.
	VerbCancel Verb = "cancel"
	// VerbDismiss has nodes forget their faults, and run their checks again.
	VerbDismiss Verb = "dismiss"
	// VerbResume lets repairs go on in the pools whose breaker has tripped.
	VerbResume Verb = "resume-repairs"
	// VerbCheck has the head test nodes with jobs of its own, and VerbEndCheck has
	// it stop. Each is done once the head has taken it on.
	VerbCheck    Verb = "check"
	VerbEndCheck Verb = "end-check"
	// VerbRotate replaces the cluster's munge key and its agents' TLS keys.
	VerbRotate Verb = "rotate"
)

// A Check says how nodes are to be tested.
type Check struct {
	// Of is the ID of the request that VerbEndCheck ends.
	Of string `json:"of,omitempty"`
	// Level is that of DCGM's diagnostic, from 1 to 4.
	Level int  `json:"level,omitempty"`
	NCCL  bool `json:"nccl,omitempty"`
	// Expected has, by machine type, the least bus bandwidth that passes, in GB/s.
	Expected map[string]float64 `json:"expected,omitempty"`
	// Seconds is how long the head works on it.
	Seconds int `json:"seconds,omitempty"`
}

// A Request is something momentary that a person asks of a cluster.
type Request struct {
	// ID, Actor and Time are set when the request is filed.
	ID    string    `json:"id"`
	Actor string    `json:"actor"`
	Time  time.Time `json:"time"`

	Verb Verb `json:"verb"`
	// Nodes are full names. A restart that names none is of every worker or,
	// with All, of every machine.
	Nodes []string `json:"nodes,omitempty"`
	All   bool     `json:"all,omitempty"`
	// Jobs are the IDs of those to cancel.
	Jobs []string `json:"jobs,omitempty"`
	// Force lets a drain or a replacement end the nodes' jobs, and a rotation go
	// ahead without the machines that are out of touch.
	Force  bool   `json:"force,omitempty"`
	Reason string `json:"reason,omitempty"`
	Check  Check  `json:"check,omitzero"`
}

// A Receipt says what a request touches, and how far it has got.
type Receipt struct {
	Version int     `json:"version"`
	Cluster string  `json:"cluster"`
	Request Request `json:"request"`
	// Jobs are those that it touched when it was filed. It waits for the ones
	// that are Awaited, and ends the others, unless it only cordons or uncordons.
	Jobs []Job `json:"jobs"`
	// JobsUnknown says why the jobs are not known.
	JobsUnknown string `json:"jobsUnknown,omitempty"`
	// Warnings say what else is at stake, such as unreserved GPUs.
	Warnings []string `json:"warnings"`
	// Done is set once it has been carried out, or has failed with Error.
	Done  bool   `json:"done"`
	Error string `json:"error,omitempty"`
	// Waiting says what it still waits for.
	Waiting string `json:"waiting,omitempty"`
}
