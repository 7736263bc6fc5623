package cloud

import (
	"cmp"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// preempted is the type of the system operation that records a preemption.
// https://docs.cloud.google.com/compute/docs/instances/create-use-spot#detect-preemption
const preempted = "compute.instances.preempted"

func (c *Cloud) preempt(q *call) (any, error) {
	var request control.Preemption
	if err := decodeJSON(q.body, &request); err != nil {
		return nil, err
	}
	r, err := c.locate(request)
	if err != nil {
		return nil, err
	}
	inst, err := ready[*computepb.Instance](c, r)
	switch {
	case err != nil:
		return nil, err
	case inst.GetScheduling().GetProvisioningModel() != "SPOT":
		return nil, invalid("only Spot machines are preempted, and this one is %s", cmp.Or(inst.GetScheduling().GetProvisioningModel(), "STANDARD"))
	case inst.GetStatus() != running:
		return nil, invalid("the machine is %s", inst.GetStatus())
	}
	edit(c, r, func(inst *computepb.Instance, _ *resource) { inst.Status = new(stopping) })
	at := c.chore(r, preempted, "Instance was preempted.")
	return c.hurry(at.key(), func() any { return peek[*computepb.Operation](c, at) }), nil
}

// locate finds the one machine that a request can mean.
func (c *Cloud) locate(request control.Preemption) (found ref, err error) {
	for _, key := range c.compute[instances].keys("projects/" + request.Project + "/") {
		if r := refOf(key); r.name == request.Machine && cmp.Or(request.Zone, r.location()) == r.location() {
			if found.name != "" {
				return ref{}, invalid("several zones have a machine of that name; give the zone")
			}
			found = r
		}
	}
	if found.name == "" {
		return ref{}, invalid("project %s has no such machine", request.Project)
	}
	return found, nil
}
