//go:build linux

package slurm

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// guardLimit bounds how long a hung controller keeps the gate from a pass.
const guardLimit = 5 * time.Second

// CloseFaulty implements head.Guard. It touches nothing of c but the gate and
// what that guards.
func (c *Controller) CloseFaulty(ctx context.Context, reasons map[string]string) error {
	c.gate.Lock()
	defer c.gate.Unlock()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(reasons)), func(name string) bool { return c.faulty[name] != "" })
	c.faulty = reasons
	ctx, cancel := context.WithTimeout(ctx, guardLimit)
	defer cancel()
	open := map[string][]string{}
	for some := range slices.Chunk(names, batch) {
		text, err := command(ctx, guardLimit, "scontrol", "--all", "show", "nodes", strings.Join(some, ","))
		if err != nil {
			return err
		}
		now, err := parseSnapshot(text, "", "", "|")
		if err != nil {
			return err
		}
		for _, n := range now.nodes {
			// Whose a closed node is takes more to tell, and is in no hurry.
			if reason := reasons[n.name]; reason != "" && !n.closed() {
				open[reason] = append(open[reason], n.name)
			}
		}
	}
	var failed error
	for reason, names := range open {
		failed = errors.Join(failed, c.send(ctx, names, "state=drain", "reason="+closureReason(reason)))
	}
	return failed
}

// reopen resumes the nodes, but for those that have had a fault since the pass began.
func (c *Controller) reopen(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	c.gate.Lock()
	defer c.gate.Unlock()
	if names = slices.DeleteFunc(names, func(name string) bool { return c.faulty[name] != "" }); len(names) > 0 {
		c.seen, c.changed = nil, time.Now()
	}
	return c.send(ctx, names, "state=resume")
}

// pardon records the fault that each node has as it is dismissed. Going by its
// ID, a pardon that arrives late or twice lifts no other fault.
func (c *Controller) pardon(task wire.Task) {
	for _, name := range task.Nodes {
		if fault := c.agents[name].Condition.Fault; fault != nil {
			if c.state.Pardons == nil {
				c.state.Pardons = map[string]string{}
			}
			c.state.Pardons[name] = fault.ID
		}
	}
}

// passPardons hands on those whose faults still stand.
func (c *Controller) passPardons() {
	maps.DeleteFunc(c.state.Pardons, func(name, id string) bool {
		fault := c.agents[name].Condition.Fault
		return fault == nil || fault.ID != id
	})
	if c.Pardon != nil {
		c.Pardon(c.state.Pardons)
	}
}
