package plan

import (
	"slices"

	"github.com/muster-hpc/muster/schema"
)

// An Action is what a change does to its subject.
type Action string

// The actions.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
)

// A Kind is a sort of thing that muster manages.
type Kind string

// The kinds that live in the cloud.
const (
	Mailbox  Kind = "mailbox"
	Account  Kind = "account"
	Access   Kind = "access"
	Network  Kind = "network"
	Subnet   Kind = "subnet"
	NAT      Kind = "nat"
	Firewall Kind = "firewall"
	Address  Kind = "address"
	Volume   Kind = "volume"
	Machine  Kind = "machine"
	// Peering lets a network reach the volumes that Google runs in its own.
	Peering Kind = "peering"
	Image   Kind = "image"
	// Placement, Template, Queue and Builder are Ancillary: an NVLink domain's
	// policy, what a Flex-start request is made from and in, and the machine that
	// builds an image.
	Placement Kind = "placement"
	Template  Kind = "template"
	Queue     Kind = "queue"
	Builder   Kind = "builder"
)

// The kinds that live on a cluster's machines, and change through orders.
const (
	Scheduler  Kind = "scheduler"
	Partition  Kind = "partition"
	User       Kind = "user"
	Group      Kind = "group"
	Mount      Kind = "mount"
	Agent      Kind = "agent"
	Node       Kind = "node"
	Script     Kind = "script"
	Accounting Kind = "accounting"
	// Task is a request that the head carries out, such as cancelling a job.
	Task Kind = "task"
)

// The kinds that are about the cluster as a whole.
const (
	// Lifecycle is a step from one phase to another.
	Lifecycle Kind = "lifecycle"
	// Records are the cluster's record and journal in the store.
	Records Kind = "records"
)

// A Cause says why a change is needed.
type Cause string

// The causes.
const (
	// Added, Changed and Removed follow an edit to the config.
	Added   Cause = "added"
	Changed Cause = "changed"
	Removed Cause = "removed"
	// Missing and Drift follow something that happened outside muster.
	Missing Cause = "missing"
	Drift   Cause = "drift"
	// Pending marks a change that was started and has not yet taken effect.
	Pending Cause = "pending"
	// Requested follows a person's request, and Demand the scheduler's queue.
	Requested Cause = "requested"
	Demand    Cause = "demand"
	// Faulted mends a machine, and Announced follows the cloud's maintenance.
	Faulted   Cause = "fault"
	Announced Cause = "maintenance"
	// Abandoned releases what a cluster that has failed still holds.
	Abandoned Cause = "abandoned"
)

// Edit reports whether the cause lies in the config.
func (c Cause) Edit() bool { return c == Added || c == Changed || c == Removed }

// Outside reports whether the cause is something that happened outside muster.
func (c Cause) Outside() bool { return c == Missing || c == Drift }

// A Disruption is the worst that a change does to what is running.
type Disruption string

// The disruptions, mildest first.
const (
	// None leaves every job, machine and file as it is.
	None Disruption = "none"
	// Restart interrupts what runs on a machine, and keeps the machine.
	Restart Disruption = "restart"
	// Release gives a machine or a network back to the cloud.
	Release Disruption = "release"
	// Destroy loses stored data.
	Destroy Disruption = "destroy"
)

// A Wait is a reason why a change cannot start or finish now.
type Wait string

// The reasons for waiting. Each has an entry in docs/waiting.md.
const (
	WaitDependency Wait = "dependency"
	WaitOperation  Wait = "operation"
	WaitRetry      Wait = "retry"
	WaitHead       Wait = "head"
	WaitNode       Wait = "node"
	WaitJobs       Wait = "jobs"
	WaitName       Wait = "name"
	WaitDisruptive Wait = "disruptive"
	WaitRejected   Wait = "rejected"
	WaitFreeze     Wait = "freeze"
	WaitReported   Wait = "reported"
	WaitClosing    Wait = "closing"
	WaitCanary     Wait = "canary"
	WaitBudget     Wait = "budget"
	WaitWindow     Wait = "window"
	WaitStalled    Wait = "stalled"
	WaitHost       Wait = "host"
	WaitBreaker    Wait = "breaker"
)

// A Change is one difference between the config and what exists.
type Change struct {
	Action  Action `json:"action"`
	Kind    Kind   `json:"kind"`
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	// Pool is set for the machines and nodes of a pool.
	Pool string `json:"pool,omitempty"`
	// Location is where a cloud resource is: PROJECT, PROJECT/REGION or PROJECT/ZONE.
	Location string `json:"location,omitempty"`
	// Path is the config entry behind the change, such as "volumes.home".
	Path       string     `json:"path,omitempty"`
	Fields     []Field    `json:"fields"`
	Cause      Cause      `json:"cause"`
	Disruption Disruption `json:"disruption"`
	// Waiting says in words what the change waits for, and WaitingFor is the
	// same reason as a code. Both are empty when it can start now.
	Waiting    string `json:"waiting"`
	WaitingFor Wait   `json:"waitingFor,omitempty"`
	// Existing is set, in a preview, on a change that the base needs as well:
	// drift, or an earlier commit that is not yet applied.
	Existing bool `json:"existing,omitempty"`
	// Adopted is set where the machine is neither made nor deleted, since it is not
	// muster's: it is taken in, set up again or released.
	Adopted bool `json:"adopted,omitempty"`
	// Uses is the quota that the change takes beyond what is taken already.
	Uses []Use `json:"uses,omitempty"`

	// Desired and Actual are the two sides, for the provider. Either is nil
	// when there is no such side.
	Desired *Resource `json:"-"`
	Actual  *Resource `json:"-"`
	// Token is set on a restart. The provider carries out one restart of one
	// machine for each token, however often it is started.
	Token string `json:"-"`
	// Remedy, if set, says how it is restarted, and Fault why.
	Remedy Remedy `json:"remedy,omitempty"`
	Fault  string `json:"fault,omitempty"`
}

// FlexStart reports whether the change creates a Flex-start machine.
func (c Change) FlexStart() bool {
	return c.Action == Create && c.Desired != nil && c.Desired.Fields["capacity.model"] == schema.ModelFlexStart
}

// DeletesAdopted reports whether a machine that muster did not make is to be
// deleted, and not only released.
func (c Change) DeletesAdopted() bool {
	return c.Action == Delete && slices.ContainsFunc(c.Fields, func(f Field) bool { return f.Name == "afterwards" && f.To == "deleted" })
}

// A Remedy is a way to mend a machine.
type Remedy string

// The remedies. The first four are the ladder of repair, mildest first.
const (
	// ResetGPU is carried out by the machine's agent.
	ResetGPU Remedy = "reset"
	Reboot   Remedy = "reboot"
	// ReportHost has the cloud mend or exchange the host, and keeps the machine.
	ReportHost     Remedy = "report"
	ReplaceMachine Remedy = "replace"
	// Quarantine ends the ladder for a machine that muster cannot replace. It stays
	// closed until a person has mended it.
	Quarantine Remedy = "quarantine"
	// Maintain starts the maintenance that the cloud has announced.
	Maintain Remedy = "maintain"
)

// A Field is one value that a change sets. An empty side is an unset one.
type Field struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
	// ForcesReplacement is set when the subject cannot take the value in place.
	ForcesReplacement bool `json:"forcesReplacement,omitempty"`
}
