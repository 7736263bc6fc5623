// Package dcgm holds what the agent and its DCGM reader say to each other.
//
// The reader is a program of its own, since go-dcgm needs cgo and a missing
// symbol ends the process. It takes one Request a line on standard input,
// writes one Reply to descriptor 3, and exits at the end of its input. The
// agent carries it, so both are always of one build.
package dcgm

// A Request asks for the latest values and health of every GPU.
type Request struct {
	// Fields holds groups of field IDs, the same in every request. The first is
	// required, and a later one is left out if DCGM refuses it.
	Fields [][]uint16 `json:"fields"`
	// Diagnose runs the level 1 diagnostic in place of the health check.
	Diagnose bool `json:"diagnose,omitempty"`
}

// A Reply holds an error, after which the reader exits, or the GPUs.
type Reply struct {
	Error string `json:"error,omitempty"`
	GPUs  []GPU  `json:"gpus,omitempty"`
	// Failures holds those of entities that are not GPUs, such as switches.
	Failures []Failure `json:"failures,omitempty"`
}

// A GPU holds the fields that have a good status, blanks included.
type GPU struct {
	ID       uint             `json:"id"`
	Values   map[uint16]Value `json:"values,omitempty"`
	Failures []Failure        `json:"failures,omitempty"`
}

// A Value is a number or a text, and how many seconds ago DCGM sampled it.
type Value struct {
	Number float64 `json:"number,omitempty"`
	Text   string  `json:"text,omitempty"`
	Age    float64 `json:"age,omitempty"`
}

// A Failure is one verdict of a health watch or of the diagnostic.
type Failure struct {
	// Code is DCGM's dcgmError_t.
	Code int    `json:"code"`
	Text string `json:"text"`
}
