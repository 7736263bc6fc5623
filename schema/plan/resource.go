package plan

import (
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema"
)

// A Ref identifies a resource in the cloud.
type Ref struct {
	Kind Kind
	// Scope is where the name must be unique, such as "acme/us-central1-b".
	Scope string
	Name  string
}

// A Resource is one thing in the cloud, either as a provider wants it or as
// the provider found it.
//
// A desired machine that has a Pool and no Name is that pool's template. The
// planner names its copies. One that has both is Adopted.
type Resource struct {
	Ref
	Pool string
	// Fields holds the settings that muster manages and no others, so that a
	// default added by the cloud is never a difference. Unset equals empty.
	Fields map[string]string
	// Uses is the quota that it takes.
	Uses []Use
	// Busy says what the cloud is still doing to it, if anything.
	Busy string
	// Native is the provider's own, and is handed back to it in each Change.
	Native any

	// Path is the config entry that asks for a desired resource.
	Path string
	// Needs lists what must be ready before a desired resource is created.
	Needs []Ref
	// InPlace maps the fields that a desired resource can change without being
	// replaced to what that disturbs. A name also covers the fields below it,
	// as "labels" covers "labels.team".
	InPlace map[string]Disruption
	// Batched is set when a pool's new machines are asked for in one call, and so
	// succeed, fail and back off together.
	Batched bool
	// Batch is set by the planner. A pool's new machines are alike, and go in one
	// call, only if it is the same.
	Batch string
	// Domain is set on a template whose machines are placed that many together:
	// numbers 1 to Domain form the first. Each domain is a batch of its own.
	Domain int
	// Together is set on a template whose missing machines the cloud grants all at
	// once or not at all, and later takes back together.
	Together bool
	// Reportable is set on a desired machine whose host can be reported as faulty.
	Reportable bool
	// Scarce is set on a desired machine that the cloud may not grant again once
	// it is handed back: one with GPUs and no reservation.
	Scarce bool
	// Pinned is set by the planner on a desired machine. It holds Aliases of
	// earlier machines, which this one must be made with.
	Pinned map[string]string
	// Borrowed is set on a desired resource that the config names and does not
	// own. It is never made, changed or removed. The provider gives its Address,
	// and says in Busy why it cannot be used, and in Absent that it is not there.
	// Aliases["refused"] says why it never can be.
	//
	// Absent is also set on a desired machine that cannot be made, for the reason
	// in Aliases["absent"].
	Borrowed, Absent bool
	// Adopted is set on a machine, desired or actual, that muster did not make. A
	// Create takes it in, and a Delete releases it and leaves it running. A repair
	// never replaces it.
	//
	// On a template, it says that the pool has only such machines, and no copies.
	// They roll as others do: a Replace releases one, and a Create takes it in
	// again under a new ID. In any other pool they take no part in a rollout.
	Adopted bool
	// Agent is the checksum of the agent that a new machine starts with.
	Agent string

	// ID tells an actual resource from an earlier one of the same name. A desired
	// machine has it only if it is Adopted, and will keep that ID when taken in.
	ID string
	// Address is an actual machine's IP address, or a volume's ADDRESS:/EXPORT.
	Address string
	// Hardware is what was found on an actual machine whose type no catalogue has.
	// Its Family is a name that only such hardware has.
	Hardware *schema.MachineType
	// External is an actual machine's external IP address, if it has one.
	External string
	// Created is when the cloud made an actual machine or volume.
	Created time.Time
	// UsedBy names something of another owner that an actual network must stay
	// for, such as a subnet.
	UsedBy string
	// Ancillary is set on an actual resource that the provider made on the way to
	// a machine or an image, and that Expand never returns. The planner deletes it
	// when UsedBy is empty and its Pool, if it has one, lacks no machine.
	Ancillary bool
	// Queued is set, with Busy, on an actual machine that has only been asked for.
	// Deleting it withdraws the request, and every machine that waits in that.
	Queued bool
	// Expires is when the cloud will take an actual machine back, if it is to.
	Expires time.Time
	// Topology is where a running machine is, outermost first: the cloud's names
	// for its cluster, block and sub-block.
	Topology []string
	// Maintenance is what the cloud has announced for an actual machine.
	Maintenance *Maintenance
	// Repairing is set, with Busy, while the cloud mends or maintains its host.
	Repairing bool
	// Stopped is set on an actual machine that is switched off.
	Stopped bool
	// Aliases holds a second value that an actual resource's field also has,
	// such as the image that an image family stood for.
	Aliases map[string]string
}

// MachineType returns the name of a machine's type.
func (r Resource) MachineType() string {
	if r.Hardware != nil {
		return r.Hardware.Family
	}
	return r.Fields["machineType"]
}

// Effect returns what changing a field in place disturbs, and false if the
// field can only change by replacement.
func (r Resource) Effect(field string) (Disruption, bool) {
	if disruption, ok := r.InPlace[field]; ok {
		return disruption, true
	}
	parent, _, _ := strings.Cut(field, ".")
	disruption, ok := r.InPlace[parent]
	return disruption, ok
}
