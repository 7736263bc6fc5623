package wire

import "time"

// A Closure orders the head to take one machine out of service. It holds even
// while the rest of the orders are rejected. When it is lifted, the machine
// takes work again.
//
// A closed worker takes no new job, and one that is closed when it joins the
// roster is never opened meanwhile. A closed login node or head goes on
// working, and is empty when no job would die with it, as one under an
// interactive srun would. While the head is closed, the scheduler's daemons are
// set to wait out its absence.
type Closure struct {
	// Order is the generation in which the closure was first written.
	Order int64 `json:"order"`
	// Reason is a few plain words, such as "rollout".
	Reason string `json:"reason"`
	// Evict ends the machine's jobs, requeueing those that allow it. Only a
	// person's force or drain deadline sets it.
	Evict bool `json:"evict,omitempty"`
	// Vacate moves the machine's Movable jobs elsewhere, as far as their own budgets
	// allow, and ends no other. The planner sets it when only those are left and the
	// pool's budget allows, since a rollout closes every old node at once.
	Vacate bool `json:"vacate,omitempty"`
	// Reset is the ID of a Fault for which the machine is to reset its GPUs, once.
	// It is set only when the machine is empty.
	Reset string `json:"reset,omitempty"`
	// Final means that the machine is about to be deleted. An empty head then
	// saves the scheduler's state and stops it, for at most HeadPause.
	Final bool `json:"final,omitempty"`
}

// HeadPause is the longest that a head keeps its scheduler stopped for one
// closure, so that a muster that was killed does not leave a cluster without one.
const HeadPause = 3 * time.Minute

// An Ack says that a closure is in effect, in a way that survives a crash. It
// is absent while the scheduler cannot be read, except on a head that has
// stopped the scheduler itself.
type Ack struct {
	// Order and InstanceID are those of the roster's member, whether or not that
	// machine has enrolled.
	Order      int64  `json:"order"`
	InstanceID string `json:"instanceId"`
	// Empty is set when a job list that was read after the machine closed has
	// nothing on it, running, suspended or completing. It is then retired.
	Empty bool `json:"empty,omitempty"`
	// Stopped is set while a head has its scheduler stopped, and Lapsed once
	// HeadPause has passed and the scheduler runs again.
	Stopped bool `json:"stopped,omitempty"`
	Lapsed  bool `json:"lapsed,omitempty"`
}

// A Task is a person's request that the head carries out, once for each ID,
// also across a crash and while the rest of the orders are rejected.
type Task struct {
	ID   string   `json:"id"`
	Verb TaskVerb `json:"verb"`
	// Nodes is for every verb but TaskCancel, which takes Jobs.
	Nodes []string `json:"nodes,omitempty"`
	Jobs  []string `json:"jobs,omitempty"`
	// Reason is a person's text, with their name, for a cordon.
	Reason string `json:"reason,omitempty"`
	// Check is for TaskCheck and TaskEndCheck.
	Check CheckOrder `json:"check,omitzero"`
	// Force lets TaskRotate leave behind the machines that are out of touch.
	Force bool `json:"force,omitempty"`
}

// A TaskVerb is what a task does.
type TaskVerb string

// The verbs of tasks.
const (
	// TaskCordon drains nodes as a person would. It keeps the reason of a node
	// that a person has drained already.
	TaskCordon TaskVerb = "cordon"
	// TaskDrain is TaskCordon that then, until the nodes are uncordoned, moves their
	// Movable jobs elsewhere.
	TaskDrain TaskVerb = "drain"
	// TaskEvict is TaskCordon that then ends the nodes' jobs, requeueing those
	// that allow it.
	TaskEvict TaskVerb = "evict"
	// TaskDismiss has a faulty node forget its Fault, and run its checks again.
	TaskDismiss TaskVerb = "dismiss"
	// TaskUncordon lifts a person's drain, or the scheduler's own. A node that
	// has a Closure or a Fault, or no ready machine, stays closed for that reason.
	TaskUncordon TaskVerb = "uncordon"
	TaskCancel   TaskVerb = "cancel"
	// TaskCheck tests nodes with jobs. It has its result once the head has saved
	// it, and QueryCheck tells the rest. TaskEndCheck cancels what is left of one.
	TaskCheck    TaskVerb = "check"
	TaskEndCheck TaskVerb = "end-check"
	// TaskRotate replaces the certificate authority, every machine's TLS key and
	// then the munge key. It names no nodes.
	TaskRotate TaskVerb = "rotate"
)

// A TaskResult is the outcome of a task that is still in the orders. A report
// that has it shows the nodes and jobs as they were after the task.
type TaskResult struct {
	ID    string `json:"id"`
	Error string `json:"error,omitempty"`
}
