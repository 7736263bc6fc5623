package cloud

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/sandbox/control"
	"github.com/muster-hpc/muster/internal/sandbox/machine"
)

func machineID(inst *computepb.Instance) string { return strconv.FormatUint(inst.GetId(), 10) }

func (c *Cloud) startInstance(_ *call, r ref) (*change, error) {
	inst, err := ready[*computepb.Instance](c, r)
	if err != nil {
		return nil, err
	}
	ch := &change{target: r, verb: "start"}
	if inst.GetStatus() == terminated {
		ch.begin = func(*pending) *apiError { return c.provision(r) }
	}
	return ch, nil
}

func (c *Cloud) stopInstance(q *call, r ref) (*change, error) {
	inst, err := ready[*computepb.Instance](c, r)
	if err != nil {
		return nil, err
	}
	if _, err := q.flag("discardLocalSsd"); err != nil {
		return nil, err
	}
	if !q.query.Has("discardLocalSsd") && slices.ContainsFunc(inst.Disks, func(d *computepb.AttachedDisk) bool { return d.GetType() == scratch }) {
		return nil, invalid("VM has a Local SSD attached but an undefined value for `discardLocalSsd`.")
	}
	return alteration(c, r, "stop", func(inst *computepb.Instance, _ *resource) {
		if inst.GetStatus() == running || inst.GetStatus() == repairing {
			inst.Status = new(stopping)
		}
	}), nil
}

func (c *Cloud) resetInstance(_ *call, r ref) (*change, error) {
	inst, err := ready[*computepb.Instance](c, r)
	if err != nil {
		return nil, err
	}
	if inst.GetStatus() != running {
		return nil, notReady(r.key())
	}
	return &change{target: r, verb: "reset"}, nil
}

// reboot is a machine's own. Google would list no operation for it.
func (c *Cloud) reboot(r ref, id string) error {
	inst := peek[*computepb.Instance](c, r)
	if inst.GetStatus() != running || machineID(inst) != id || c.busy[r.key()] != "" {
		return notReady(r.key())
	}
	c.chore(r, "reset", "Instance rebooted itself.")
	return nil
}

// powerFor returns the calls to the Runner that finish an operation, or nil.
func (c *Cloud) powerFor(r ref, verb string) func() error {
	inst, runner := peek[*computepb.Instance](c, r), c.opts.Runner
	stop := func() error { return runner.Stop(machineID(inst)) }
	switch status := inst.GetStatus(); {
	case runner == nil:
		return nil
	case status == provisioning || status == staging:
		edit(c, r, func(inst *computepb.Instance, _ *resource) { inst.Status = new(staging) })
		return c.starter(inst)
	case status == stopping, verb == reportFaulty, verb == maintenanceStop:
		return stop
	case verb == "reset":
		start := c.starter(inst)
		return func() error {
			if err := stop(); err != nil {
				return err
			}
			return start()
		}
	}
	return nil
}

// A startError leaves its machine stopped.
type startError struct{ error }

// finishInstance records what the Runner did. A machine that it could not stop
// counts as running still, and keeps its disks.
func (c *Cloud) finishInstance(r ref, verb string, err error) {
	_, notStarted := errors.AsType[startError](err)
	inst := peek[*computepb.Instance](c, r)
	switch status := inst.GetStatus(); {
	case notStarted:
		c.setStopped(r, new(validText(err.Error())))
	case err != nil:
		edit(c, r, func(inst *computepb.Instance, _ *resource) { inst.Status = new(running) })
	case verb == "delete", verb == preempted && inst.GetScheduling().GetInstanceTerminationAction() == "DELETE":
		c.removeInstance(r)
	case verb == reportFaulty, verb == maintenanceStop:
		c.beginRepair(r)
	case status == stopping:
		c.setStopped(r, nil)
	case status == provisioning || status == staging:
		edit(c, r, func(inst *computepb.Instance, _ *resource) {
			inst.Status, inst.LastStartTimestamp = new(running), new(computeTime(c.opts.Now()))
			limitRun(inst, c.opts.Now())
		})
	}
}

func (c *Cloud) setStopped(r ref, message *string) {
	edit(c, r, func(inst *computepb.Instance, res *resource) {
		inst.Status, inst.StatusMessage, inst.LastStopTimestamp = new(terminated), message, new(computeTime(c.opts.Now()))
		inst.ResourceStatus, res.Claims.Holds = nil, idleHolds(r)
	})
}

// starter returns a function that boots a machine, to be called outside the lock.
func (c *Cloud) starter(inst *computepb.Instance) func() error {
	r, nic := refOf(inst.GetSelfLink()), inst.NetworkInterfaces[0]
	network, subnet := refOf(nic.GetNetwork()), peek[*computepb.Subnetwork](c, refOf(nic.GetSubnetwork()))
	spec := machine.Spec{
		ID: machineID(inst), Name: r.name, Project: r.project, Zone: r.location(), Network: network.key(),
		Address:  netip.PrefixFrom(netip.MustParseAddr(nic.GetNetworkIP()), netip.MustParsePrefix(subnet.GetIpCidrRange()).Bits()),
		Metadata: metadataOf(inst), Disks: map[string]string{},
		API:   &guest{cloud: c, at: r, id: inst.GetId()},
		Share: func(addr netip.Addr, export string) (string, error) { return c.share(network, addr, export) },
	}
	spec.Reboot = func() error { return c.locked(func() error { return c.reboot(r, spec.ID) }) }
	spec.GPUs, spec.Accelerator, spec.Defects = c.gpusOf(inst), c.typeOf(inst).Accelerator, c.stored(r).Defects
	if c.flaw(inst) == control.BrokenBoot {
		return func() error { return nil }
	}
	var dirs []string
	for _, attached := range inst.Disks {
		if attached.GetSource() == "" {
			continue
		}
		dir := c.diskDir(peek[*computepb.Disk](c, refOf(attached.GetSource())))
		if dirs = append(dirs, dir); attached.GetBoot() {
			spec.BootDir = dir
		} else {
			spec.Disks[attached.GetDeviceName()] = dir
		}
	}
	c.addVolumes(&spec, inst)
	return func() (err error) {
		for _, dir := range dirs {
			err = errors.Join(err, os.MkdirAll(dir, 0o755))
		}
		if err == nil {
			err = c.opts.Runner.Start(spec)
		}
		if err != nil {
			return startError{fmt.Errorf("the sandbox could not start %s: %w", r.name, err)}
		}
		return nil
	}
}

func metadataOf(inst *computepb.Instance) map[string]string {
	values := map[string]string{}
	for _, item := range inst.GetMetadata().GetItems() {
		values[item.GetKey()] = item.GetValue()
	}
	return values
}

// stepsForRunning returns a step for each running machine.
func (c *Cloud) stepsForRunning(power func(*computepb.Instance) func() error) (steps []*step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.compute[instances].keys("") {
		inst := peek[*computepb.Instance](c, refOf(key))
		if status := inst.GetStatus(); c.opts.Runner != nil && (status == running || status == stopping && c.closed) {
			steps = append(steps, &step{at: refOf(key), power: power(inst)})
		}
	}
	return steps
}

// restartMachines runs before operations go on, and so in order with them.
func (c *Cloud) restartMachines() {
	steps := c.stepsForRunning(c.starter)
	powerAll(steps)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range steps {
		if s.err != nil {
			c.finishInstance(s.at, "start", s.err)
		}
	}
}

func (c *Cloud) stopMachines() (err error) {
	steps := c.stepsForRunning(func(inst *computepb.Instance) func() error {
		return func() error { return c.opts.Runner.Stop(machineID(inst)) }
	})
	powerAll(steps)
	for _, s := range steps {
		if s.err != nil {
			err = errors.Join(err, fmt.Errorf("stop %s: %w", s.at.name, s.err))
		}
	}
	return err
}
