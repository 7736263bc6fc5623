package plan

import (
	"time"

	"github.com/muster-hpc/muster/schema"
)

// A Status is what a fleet's clusters are doing.
type Status struct {
	Version int `json:"version"`
	// Findings are those of the config that belong to no one cluster.
	Findings []Finding       `json:"findings"`
	Clusters []ClusterStatus `json:"clusters"`
}

// A Phase is where a cluster is in its life.
type Phase string

// The phases.
const (
	// PhaseUnknown means that the cloud or the description could not be read.
	PhaseUnknown  Phase = "Unknown"
	PhaseAbsent   Phase = "Absent"
	PhaseCreating Phase = "Creating"
	PhaseRunning  Phase = "Running"
	// PhaseDegraded means that some of a cluster that has worked is not ready.
	PhaseDegraded Phase = "Degraded"
	// PhaseUpdating is only a pool's.
	PhaseUpdating    Phase = "Updating"
	PhaseTerminating Phase = "Terminating"
	PhaseTerminated  Phase = "Terminated"
	// PhaseFailed means that a new cluster did not come up by its deadline.
	PhaseFailed Phase = "Failed"
)

// A ClusterStatus is what one cluster is doing.
type ClusterStatus struct {
	Name  string `json:"name"`
	Phase Phase  `json:"phase"`
	// Cause says why a cluster has Failed.
	Cause string `json:"cause,omitempty"`
	// Commit is the last that was applied in full, and Edited is set if that was
	// from a working tree with uncommitted edits.
	Edited  bool      `json:"edited,omitempty"`
	Commit  string    `json:"commit,omitempty"`
	Creator string    `json:"creator,omitempty"`
	Created time.Time `json:"created,omitzero"`
	// Loop says which loop owns the cluster, and whether it is held off.
	Loop string `json:"loop,omitempty"`
	// Scheduler is its name and version, or "simulated" on hollow machines.
	Scheduler string    `json:"scheduler,omitempty"`
	Reported  time.Time `json:"reported,omitzero"`

	Pools      []PoolStatus `json:"pools"`
	Nodes      []NodeStatus `json:"nodes"`
	Partitions []string     `json:"partitions"`
	// Jobs is null when the scheduler's state is unknown.
	Jobs *JobCounts `json:"jobs"`
	// Volumes are those that the cluster made.
	Volumes []VolumeStatus `json:"volumes"`
	// Images holds the one image that each pool's is pinned to, and those of
	// "head" and "login". An image that has never been resolved has no entry.
	Images map[string]string `json:"images,omitempty"`

	// Queue and Queues are the unfinished jobs and the partitions in full, for
	// the commands that list them.
	Queue  []JobStatus       `json:"-"`
	Queues []PartitionStatus `json:"-"`

	// Changes counts those in the current plan.
	Changes  int       `json:"changes"`
	Findings []Finding `json:"findings"`
	// Problems holds the cloud's and the head's own reasons.
	Problems []string `json:"problems"`
	// Error says what could not be read.
	Error string `json:"error,omitempty"`

	// Spec is the description that the machines were last moved toward, if known.
	Spec *schema.Cluster `json:"-"`
}

// Node returns the status of a machine, or a zero one if it does not exist.
func (c ClusterStatus) Node(name string) NodeStatus {
	for _, node := range c.Nodes {
		if node.Name == name {
			return node
		}
	}
	return NodeStatus{}
}

// A PoolStatus counts a pool's machines: wanted, existing and ready for jobs.
// MachineType lists the types that they have, or the pool's when it has none.
type PoolStatus struct {
	Name        string `json:"name"`
	MachineType string `json:"machineType"`
	Size        int    `json:"size"`
	Machines    int    `json:"machines"`
	Ready       int    `json:"ready"`
	GPUs        int    `json:"gpus"`
	GPUsUsed    int    `json:"gpusUsed"`
	// Queued counts those that the cloud has yet to grant, which Machines leaves out.
	Queued int `json:"queued,omitempty"`
	// Phase is Running once it is as described, and until then Creating, Updating
	// or Degraded. One that has left the config is Terminating.
	Phase Phase `json:"phase"`
	// Waiting says what the first of its changes waits for.
	Waiting string `json:"waiting,omitempty"`
}

// A NodeStatus is one machine, and what the head says of it.
type NodeStatus struct {
	Name string `json:"name"`
	// Pool is empty for the head and the login node.
	Pool        string `json:"pool,omitempty"`
	MachineType string `json:"machineType"`
	InstanceID  string `json:"instanceId"`
	Address     string `json:"address"`
	Ready       bool   `json:"ready"`
	// Queued is set while it is only asked for, and does not exist.
	Queued bool `json:"queued,omitempty"`
	// Problem says why it is not ready, or is behind.
	Problem string `json:"problem,omitempty"`
	// State, Drain and Reason are the scheduler's.
	State    string `json:"state,omitempty"`
	Drain    bool   `json:"drain,omitempty"`
	Reason   string `json:"reason,omitempty"`
	GPUs     int    `json:"gpus"`
	GPUsUsed int    `json:"gpusUsed"`
	HostKey  string `json:"hostKey,omitempty"`
	// Hostname is the scheduler's name for it, if that is not Name.
	Hostname string `json:"hostname,omitempty"`
	// Adopted is set if muster did not make it.
	Adopted bool `json:"adopted,omitempty"`
	// Role is "head", "login" or "worker". A host with several has the first.
	Role            string `json:"role"`
	Image           string `json:"image"`
	ExternalAddress string `json:"externalAddress,omitempty"`
	// Closed says why muster keeps new jobs off it.
	Closed string `json:"closed,omitempty"`
	// Jobs holds the IDs of those that run on it.
	Jobs []string `json:"jobs,omitempty"`
	// Features are its labels as the scheduler has them.
	Features []string `json:"features,omitempty"`
	// Health is set for a worker.
	Health *Health `json:"health,omitempty"`
	// Topology holds the cloud's names for its cluster, block and sub-block.
	Topology []string `json:"topology,omitempty"`
	// Expires is when the cloud will take the machine back.
	Expires     time.Time    `json:"expires,omitzero"`
	Maintenance *Maintenance `json:"maintenance,omitempty"`
}

// A JobStatus is one job, waiting, running or finished.
type JobStatus struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	User      string `json:"user"`
	Account   string `json:"account,omitempty"`
	Partition string `json:"partition"`
	// State is in lower case, such as "pending", "running" or "completed".
	State string `json:"state"`
	// Reason says why it waits, or why it cannot be moved off a node that drains.
	Reason string   `json:"reason,omitempty"`
	Nodes  []string `json:"nodes"`
	// NodeCount and GPUs are what it has or, while it waits, what it asks for.
	NodeCount int       `json:"nodeCount"`
	GPUs      int       `json:"gpus"`
	Submitted time.Time `json:"submitted,omitzero"`
	Started   time.Time `json:"started,omitzero"`
	// End is when it ended or, while it runs, when its time limit ends it.
	End time.Time `json:"end,omitzero"`
	// Devices holds, by node, the indexes of the GPUs that it has.
	Devices map[string][]int `json:"devices,omitempty"`
	// ExitCode is set for a finished job.
	ExitCode *int `json:"exitCode,omitempty"`
}

// A PartitionStatus is one of the scheduler's queues.
type PartitionStatus struct {
	Name    string   `json:"name"`
	Pools   []string `json:"pools"`
	Default bool     `json:"default"`
	// MaxMinutes is zero for no limit.
	MaxMinutes int `json:"maxMinutes"`
	// Closing is set when it has left the config and still holds jobs.
	Closing bool `json:"closing"`
	// Nodes counts its machines, and Open those that take jobs.
	Nodes    int       `json:"nodes"`
	Open     int       `json:"open"`
	GPUs     int       `json:"gpus"`
	GPUsUsed int       `json:"gpusUsed"`
	Jobs     JobCounts `json:"jobs"`
}

// JobCounts counts a scheduler's unfinished jobs.
type JobCounts struct {
	Running int `json:"running"`
	Pending int `json:"pending"`
}
