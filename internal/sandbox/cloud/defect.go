package cloud

import (
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// highestXid is well above any code that a driver has yet.
const highestXid = 999

func (c *Cloud) damage(q *call) (any, error) {
	var request control.Damage
	if err := decodeJSON(q.body, &request); err != nil {
		return nil, err
	}
	r, err := c.locate(control.Preemption{Project: request.Project, Zone: request.Zone, Machine: request.Machine})
	if err != nil {
		return nil, err
	}
	inst, err := ready[*computepb.Instance](c, r)
	if err != nil {
		return nil, err
	}
	d, gpus := request.Defect, c.gpusOf(inst)
	switch {
	case !slices.Contains([]string{control.Xid, control.MissingGPU, control.Hang, control.FrozenTelemetry, control.SlowLink}, d.Kind):
		return nil, invalid("%q is no kind of defect", d.Kind)
	case inst.GetStatus() != running:
		return nil, invalid("the machine is %s", inst.GetStatus())
	case c.opts.Runner == nil || c.flaw(inst) == control.BrokenBoot:
		return nil, invalid("nothing runs on the machine")
	case d.Kind == control.Hang:
	case gpus == 0:
		return nil, invalid("the machine has no GPUs")
	case d.GPU < 0 || d.GPU >= gpus:
		return nil, invalid("the machine has no GPU %d; choose from 0 to %d", d.GPU, gpus-1)
	case d.Kind == control.Xid && (d.Code < 1 || d.Code > highestXid):
		return nil, invalid("%d is no Xid; choose from 1 to %d", d.Code, highestXid)
	}
	if d.Persist && !slices.Contains(c.stored(r).Defects, d) {
		edit(c, r, func(_ *computepb.Instance, res *resource) { res.Defects = append(slices.Clip(res.Defects), d) })
	}
	return later(func() (any, error) { return nil, c.opts.Runner.Damage(machineID(inst), d) }), nil
}

// gpusOf returns how many GPUs a machine finds when it boots.
func (c *Cloud) gpusOf(inst *computepb.Instance) (gpus int) {
	for _, a := range inst.GuestAccelerators {
		gpus += int(a.GetAcceleratorCount())
	}
	if c.flaw(inst) == control.BrokenGPU {
		return max(gpus-1, 0)
	}
	return gpus
}
