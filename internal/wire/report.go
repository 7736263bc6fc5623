package wire

import "time"

// Heartbeat is the longest that a working head goes without writing a report.
const Heartbeat = 20 * time.Second

// A Report is what a head last saw of its cluster.
type Report struct {
	Version int `json:"version"`
	// InstanceID identifies the head that wrote it.
	InstanceID string    `json:"instanceId"`
	Time       time.Time `json:"time"`
	// Generation names the latest orders that the head has put into effect on
	// itself and the scheduler, and has read back.
	Generation int64 `json:"generation"`
	// Problem says why later orders are not in effect.
	Problem *Problem `json:"problem,omitempty"`
	// Unknown says why the scheduler could not be read. Node states, partitions
	// and jobs are then unknown, not absent.
	Unknown string `json:"unknown,omitempty"`
	// Scheduler is its name and version, such as "slurm 22.05.8" or "simulated".
	Scheduler string `json:"scheduler"`

	// Nodes has an entry for every member of the roster, the head and the
	// login node included, sorted by name.
	Nodes      []Node           `json:"nodes"`
	Partitions []PartitionState `json:"partitions"`
	// Jobs lists those that are running, completing, suspended or pending.
	Jobs []Job `json:"jobs"`
	// Foreign names the scheduler's nodes that muster did not declare.
	Foreign []string `json:"foreign,omitempty"`

	// Worked is set once any worker has been opened, and stays set. The head
	// opens its first worker only after it has written a report.
	Worked bool `json:"worked,omitempty"`
	// Starting is set from the start of the head's agent until it has looked at its
	// state, or has failed to. Meanwhile an unset Worked says nothing.
	Starting bool `json:"starting,omitempty"`
	// Demand says, for each elastic pool, how many empty nodes of it the jobs
	// that wait only for nodes could use. Each job counts for one pool.
	Demand map[string]int `json:"demand,omitempty"`
	Tasks  []TaskResult   `json:"tasks,omitempty"`
	// Registered counts the nodes that the head has put in a scheduler that will
	// outlast it, and so must take out again before it goes.
	Registered int `json:"registered,omitempty"`
	// MetricsProblem says why Prometheus or an exporter is failing. It holds nothing up.
	MetricsProblem string `json:"metricsProblem,omitempty"`
}

// A Problem is a failure to carry out orders.
type Problem struct {
	Generation int64  `json:"generation"`
	Message    string `json:"message"`
	// Rejected is set when trying the same orders again cannot help, as when
	// the scheduler refuses the configuration. The last good one keeps running.
	Rejected bool `json:"rejected,omitempty"`
}

// A Node is one machine as its agent and the scheduler see it.
type Node struct {
	Name string `json:"name"`
	// Hostname is the scheduler's name for it, if that is not Name.
	Hostname string `json:"hostname,omitempty"`
	// InstanceID is that of the machine that enrolled, or empty.
	InstanceID string `json:"instanceId,omitempty"`
	// Generation names the orders whose users, keys, mounts and agent are in
	// effect on the machine.
	Generation int64 `json:"generation"`
	// Ready is set while the agent is in touch, has converged, and, on a
	// worker, the scheduler has it registered with the right GPUs, and open,
	// drained by a person or closed only by its Closure.
	Ready bool `json:"ready"`
	// Problem says why it is not ready, or is behind.
	Problem string `json:"problem,omitempty"`
	// State is a worker's state in the scheduler, in lower case: idle, mixed,
	// allocated, completing, down or unknown.
	State    string `json:"state,omitempty"`
	Drain    bool   `json:"drain,omitempty"`
	Reason   string `json:"reason,omitempty"`
	GPUs     int    `json:"gpus,omitempty"`
	GPUsUsed int    `json:"gpusUsed,omitempty"`
	// HostKey is sshd's public key: type and base64, with no comment.
	HostKey string `json:"hostKey,omitempty"`
	// Broken is set when waiting will not mend Problem, as when a script has failed.
	Broken bool `json:"broken,omitempty"`
	// Boot differs after each boot of the machine.
	Boot string `json:"boot,omitempty"`
	// Ack answers the member's Closure.
	Ack Ack `json:"ack,omitzero"`
	// Cordoned is set when a person has drained the node.
	Cordoned bool `json:"cordoned,omitempty"`
	// IdleSince is when a worker with no job last had one or, if it never has,
	// when it became ready or else joined the roster. It is zero while it has one.
	IdleSince time.Time `json:"idleSince,omitzero"`
	Condition Condition `json:"condition,omitzero"`
	// Silent is since when the agent of a machine that has enrolled has been out of
	// touch with this run of the head's agent.
	Silent time.Time `json:"silent,omitzero"`
	// Features are its labels, as the scheduler has them.
	Features []string `json:"features,omitempty"`
}

// A PartitionState is a partition as the scheduler has it.
type PartitionState struct {
	Name string `json:"name"`
	// Closing is set when it left the orders and still holds jobs.
	Closing bool `json:"closing,omitempty"`
	// Pools are those of a closing partition, which the orders no longer name.
	Pools []string `json:"pools,omitempty"`
}

// A Job is one entry of the scheduler's queue. On Kubernetes it is a pod that is no
// DaemonSet's: ID is NAMESPACE/POD, User the namespace, Name the workload, such as
// "job/train", and Partition the pool.
type Job struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	User string `json:"user"`
	// Partition is comma-separated for a job that waits in several.
	Partition string `json:"partition"`
	// State is in lower case, such as "running" or "pending".
	State string   `json:"state"`
	Nodes []string `json:"nodes,omitempty"`
	// End is when its time limit ends it; zero if it has none or is pending. For
	// a finished job, it is when it ended.
	End       time.Time `json:"end,omitzero"`
	Submitted time.Time `json:"submitted,omitzero"`
	Started   time.Time `json:"started,omitzero"`
	Account   string    `json:"account,omitempty"`
	// Reason says why it is pending.
	Reason string `json:"reason,omitempty"`
	// NodeCount and GPUs are what it has or, while pending, what it asks for.
	NodeCount int `json:"nodeCount,omitempty"`
	GPUs      int `json:"gpus,omitempty"`
	// Devices holds, by node, the indexes of the GPUs that a running job has.
	Devices map[string][]int `json:"devices,omitempty"`
	// From is the machine whose process an interactive job would die with.
	From string `json:"from,omitempty"`
	// Movable is set on one that its controller starts elsewhere if it is evicted,
	// so that a Closure's Vacate loses no work. Blocker says what refuses that.
	Movable bool   `json:"movable,omitempty"`
	Blocker string `json:"blocker,omitempty"`
	// Selects holds the keys of the node labels that it requires.
	Selects []string `json:"selects,omitempty"`
	// ExitCode is set for a finished job.
	ExitCode *int `json:"exitCode,omitempty"`
}
