package schema

// Head is the machine that runs the scheduler's controller.
type Head struct {
	MachineType string `json:"machineType"`
	Image       string `json:"image"`
	Software
	BootDisk Disk `json:"bootDisk"`
	// StateDisk outlives the head. It holds the controller's state, and /home
	// when no volume provides it.
	StateDisk Disk `json:"stateDisk"`
}

// Login is the machine that users reach by SSH.
type Login struct {
	MachineType string `json:"machineType"`
	Image       string `json:"image"`
	Software
	BootDisk Disk `json:"bootDisk"`
	// ExternalIP is nil when the login node has no external address.
	ExternalIP *ExternalIP `json:"externalIP,omitempty"`
}

// An ExternalIP is a reserved external address.
type ExternalIP struct {
	// Name is that of an existing address in the cluster's project and region,
	// which is used and never released. When it is empty, muster reserves one.
	Name string `json:"name"`
}

// A Disk is a block device of a machine.
type Disk struct {
	Type    string `json:"type"`
	SizeGiB int64  `json:"sizeGiB"`
	// ReplicaZones makes the disk regional.
	ReplicaZones []string `json:"replicaZones,omitempty"`
}

// A Pool is a set of identical machines that run jobs.
type Pool struct {
	MachineType string `json:"machineType"`
	Size        int    `json:"size"`
	// MaxSize is never less than Size. Between the two, the pool follows the queue.
	MaxSize int `json:"maxSize"`
	// Image is projects/P/global/images/NAME or
	// projects/P/global/images/family/NAME, however the user spelt it. For a
	// recipe it is the image that the recipe builds.
	Image string `json:"image"`
	Software
	MinCPUPlatform string            `json:"minCpuPlatform"`
	SoleTenant     bool              `json:"soleTenant"`
	Confidential   bool              `json:"confidential"`
	Labels         map[string]string `json:"labels"`
	BootDisk       Disk              `json:"bootDisk"`
	Capacity       Capacity          `json:"capacity"`
	// IdleTimeout is how long a machine beyond Size may go without a job, as
	// time.ParseDuration reads it.
	IdleTimeout string  `json:"idleTimeout"`
	Rollout     Rollout `json:"rollout"`
	// Commitment is nil when the pool has none.
	Commitment *Commitment `json:"commitment,omitempty"`

	// Hosts are the machines of a pool on existing hosts, with ranges written out,
	// sorted by name. Size and MaxSize then count them, and MachineType is empty.
	Hosts []Host `json:"hosts,omitempty"`
	// Setup is the script that gives such hosts their driver or kernel.
	Setup string `json:"setup,omitempty"`
	// Adopt holds existing cloud instances, by name. Size does not count them.
	// Like Hosts, it leaves out those that are marked as removed.
	Adopt map[string]Adoption `json:"adopt,omitempty"`
	// Subnet names an existing subnet of the cluster's network, or is empty for
	// the cluster's own.
	Subnet string `json:"subnet,omitempty"`
	// Taints, by key, and GPUDriver are for Kubernetes. Image has the driver.
	Taints    map[string]Taint `json:"taints,omitempty"`
	GPUDriver *GPUDriver       `json:"gpuDriver,omitempty"`
}

// Least returns how many machines the pool has when it lacks none and no job
// waits: its size, and those that it adopts.
func (p Pool) Least() int { return p.Size + len(p.Adopt) }

// A Rollout paces the changes that take a pool's machines out of service. Its
// durations are as time.ParseDuration reads them.
type Rollout struct {
	// MaxUnavailable is the disruption budget: a number of machines, such as
	// "3", or a share of the pool that is rounded up, such as "10%".
	MaxUnavailable string `json:"maxUnavailable"`
	// MaxAtRisk is how many unreserved GPU machines may have been handed back,
	// and not yet granted again, at once.
	MaxAtRisk int `json:"maxAtRisk"`
	// ReadyTimeout is how long a replacement has to become ready.
	ReadyTimeout string `json:"readyTimeout"`
	// DrainDeadline is how long a closed node's jobs may go on. It is empty when
	// they are never ended.
	DrainDeadline string `json:"drainDeadline"`
}

// A Node holds what is said of one worker.
type Node struct {
	// Removed keeps the name from having a machine. The pool's size does not count it.
	Removed bool `json:"removed"`
	// Lost lets a host that has left its pool be forgotten without being cleaned.
	Lost bool `json:"lost,omitempty"`
	// Labels are added to the pool's in the scheduler, and not in the cloud.
	Labels map[string]string `json:"labels"`
}
