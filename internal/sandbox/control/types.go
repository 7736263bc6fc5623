package control

import "time"

// Info describes a running sandbox.
type Info struct {
	// Machines is the kind of machines that it runs, such as "real" or "hollow".
	Machines string `json:"machines"`
	// Instant is set when operations finish at once.
	Instant bool `json:"instant"`
}

// A Quota is one limit of a project.
type Quota struct {
	Project string `json:"project"`
	// Region is ignored for a global quota.
	Region string `json:"region"`
	// ID is a Cloud Quotas ID, such as "HighScaleSSDStorageGibPerRegion", or a
	// Compute metric, such as "CPUS". A GPU family's quota is written
	// "GPUS_PER_GPU_FAMILY:NVIDIA_H100".
	ID    string `json:"id"`
	Limit int64  `json:"limit"`
}

// A Reservation holds machines for those who name it.
type Reservation struct {
	Project     string `json:"project"`
	Zone        string `json:"zone"`
	Name        string `json:"name"`
	MachineType string `json:"machineType"`
	Count       int    `json:"count"`
	// Dense makes it one that only reservation-bound machines can use.
	// A type that only Google can reserve has no other kind.
	Dense bool `json:"dense"`
	// Automatic lets machines that name no reservation use an ordinary one.
	Automatic bool `json:"automatic,omitempty"`
	// SharedWith lists the other projects that may use it.
	SharedWith []string `json:"sharedWith,omitempty"`
	// Blocks is how many blocks a dense one is split into. The default is one.
	Blocks int `json:"blocks,omitempty"`
	// End is when Google deletes it. The default is never.
	End time.Time `json:"end,omitzero"`
}

// Stock is how many unreserved machines of a type can run in a zone at once.
type Stock struct {
	Zone        string `json:"zone"`
	MachineType string `json:"machineType"`
	// Count includes the machines already running. Negative means no limit.
	Count int `json:"count"`
}

// A MachineType is the hardware behind a machine type's name.
type MachineType struct {
	Name string `json:"name"`
	// Arch is "amd64", the default, or "arm64".
	Arch      string `json:"arch"`
	CPUs      int    `json:"cpus"`
	MemoryMiB int64  `json:"memoryMiB"`
	GPUs      int    `json:"gpus"`
	// Accelerator is Google's name for the GPU, such as "nvidia-h100-80gb".
	Accelerator string `json:"accelerator"`
	LocalSSDGiB int    `json:"localSSDGiB"`
}

// An Image is a boot image.
type Image struct {
	Project string `json:"project"`
	Name    string `json:"name"`
	// Family, if set, makes this the family's newest image.
	Family string `json:"family"`
	// Arch is "amd64" or "arm64". The default is the family's, or else "amd64".
	Arch string `json:"arch"`
	// Broken is BrokenGPU, BrokenBoot, BrokenBuild, or empty for an image that works.
	Broken string `json:"broken,omitempty"`
}

// The ways in which an image can be broken.
const (
	// BrokenGPU brings machines up with one GPU too few.
	BrokenGPU = "gpu"
	// BrokenBoot leaves machines RUNNING with nothing running on them.
	BrokenBoot = "boot"
	// BrokenBuild fails a hollow machine that builds another image from it.
	BrokenBuild = "build"
)

// A Preemption takes a Spot machine back.
type Preemption struct {
	Project string `json:"project"`
	// Zone is needed only if several zones have a machine of the name.
	Zone    string `json:"zone"`
	Machine string `json:"machine"`
}

// A Fault makes matching calls to Google's APIs go wrong. It has exactly one
// effect, to which Latency may be added. Faults last until they are used up,
// cleared, or the sandbox restarts.
type Fault struct {
	// Method is the HTTP method to match. Empty matches any.
	Method string `json:"method,omitempty"`
	// Path is a substring of the URL path to match. Empty matches any.
	Path string `json:"path,omitempty"`
	// Writes matches only calls that change something.
	Writes bool `json:"writes,omitempty"`
	// FromMachines matches the calls that machines make, instead of all others.
	FromMachines bool `json:"fromMachines,omitempty"`
	// Skip is how many matching calls go through unharmed first.
	Skip int `json:"skip,omitempty"`
	// Times is how many calls are affected. Zero means all of them.
	Times int `json:"times,omitempty"`

	// Status answers with this HTTP error and does none of the work.
	Status int `json:"status,omitempty"`
	// Reason is Google's reason for Status, such as "rateLimitExceeded". The
	// default is the status's usual one.
	Reason string `json:"reason,omitempty"`
	// LoseReply does the work and then cuts the connection.
	LoseReply bool `json:"loseReply,omitempty"`
	// OperationError accepts the call and fails its operation with this code,
	// such as "ZONE_RESOURCE_POOL_EXHAUSTED". It matches only calls that return
	// an operation.
	OperationError string `json:"operationError,omitempty"`
	// UnreachableZone leaves a zone out of aggregated lists, which name it as
	// unreachable, and answers 503 to calls addressed to it. It matches only
	// those two kinds of call.
	UnreachableZone string `json:"unreachableZone,omitempty"`
	// HideNewMachines leaves machines made since the injection out of lists. It
	// matches only lists of machines, and only while there is one to hide.
	HideNewMachines bool `json:"hideNewMachines,omitempty"`
	// Latency delays the call.
	Latency time.Duration `json:"latency,omitempty"`
}

// A Count is a number of calls. Waiting for an operation is a read.
type Count struct {
	Reads  int `json:"reads"`
	Writes int `json:"writes"`
}

// Counts holds a Count for each service that was called, such as "compute".
type Counts map[string]Count

// Total adds up all services.
func (c Counts) Total() Count {
	var total Count
	for _, n := range c {
		total.Reads += n.Reads
		total.Writes += n.Writes
	}
	return total
}

// Calls counts the calls to Google's APIs, refused ones included, since the
// sandbox started or the counts were reset.
type Calls struct {
	// Clients are callers outside the sandbox.
	Clients Counts `json:"clients"`
	// Machines are the sandbox's own machines.
	Machines Counts `json:"machines"`
}

// A Bucket is a Cloud Storage bucket that keeps the versions of its objects.
type Bucket struct {
	Project string `json:"project"`
	Name    string `json:"name"`
}
