//go:build linux

package slurm

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// A boot is one run of one machine.
type boot struct {
	InstanceID string `json:"instanceId"`
	// ID is empty until the machine's agent has been in touch.
	ID string `json:"id,omitempty"`
	// Since is when it joined the roster or, once Ready, first became ready.
	Since time.Time `json:"since"`
	Ready bool      `json:"ready,omitempty"`
}

// next returns what is now known, and whether the earlier boot is over.
func (b boot) next(member wire.Member, agent head.Status, now time.Time) (next boot, over bool) {
	if b.InstanceID != member.InstanceID {
		b, over = boot{InstanceID: member.InstanceID, Since: now}, b.InstanceID != ""
	}
	if agent.InstanceID != member.InstanceID {
		return b, over
	}
	if agent.Boot != "" {
		b.ID, over = agent.Boot, over || b.ID != "" && b.ID != agent.Boot
	}
	if agent.Ready && !b.Ready {
		b.Since, b.Ready = now, true
	}
	return b, over
}

// noteBoots downs each node whose machine was replaced or reset under its jobs.
// They are dead, and downing requeues them at once, where Slurm would wait for
// SlurmdTimeout. It also clears what Slurm held against the earlier boot.
func (c *Controller) noteBoots(ctx context.Context, orders *wire.Orders, agents map[string]head.Status, declared map[string]wire.Hardware) error {
	now, err := c.keepReasons(ctx, declared)
	if err != nil {
		return err
	}
	// A machine may leave the roster some time before its replacement joins.
	boots := map[string]boot{}
	for name, b := range c.state.Boots {
		if _, ours := declared[name]; ours {
			boots[name] = b
		}
	}
	moves := map[move][]string{}
	var renewed []string
	for _, member := range orders.Roster {
		n := now.byName[member.Name]
		if _, ours := declared[member.Name]; !ours || n == nil {
			continue
		}
		s := standing{member: member}
		if agents[n.name].InstanceID == member.InstanceID {
			s.agent, s.fault = agents[n.name], head.ClosingFault(orders, member, agents[n.name])
		}
		var over bool
		boots[n.name], over = boots[n.name].next(member, s.agent, time.Now().UTC().Truncate(time.Second))
		if !over || now.onlyNewJobs(n.name, s.agent.Started) {
			continue
		}
		renewed = append(renewed, n.name)
		if now.mayHoldJob(n.name) || n.closedBySlurm() && (s.agent.Started.Unix() <= 0 || n.reasonTime <= s.agent.Started.Unix()) {
			m := moveFor(n, down, s)
			moves[m] = append(moves[m], n.name)
		}
	}
	if err := c.closeNodes(ctx, moves); err != nil || maps.Equal(boots, c.state.Boots) {
		return err
	}
	for _, name := range renewed {
		delete(c.state.Opened, name)
	}
	c.state.Boots = boots
	return c.save()
}

// onlyNewJobs reports whether the node has jobs, and all began after its slurmd.
// Slurm has then dealt with the boot itself, while no agent ran on the head.
func (s *snapshot) onlyNewJobs(name string, slurmd time.Time) bool {
	return s.busy[name] && slurmd.Unix() > 0 && !slices.ContainsFunc(s.jobs, func(job wire.Job) bool {
		return slices.Contains(job.Nodes, name) && !job.Started.After(slurmd)
	})
}

// idleSince is zero for a node that has a job, or has never had a machine.
// Slurm's own record catches the jobs that come and go between two readings.
func (c *Controller) idleSince(n *node, busy bool) time.Time {
	b, known := c.state.Boots[n.name]
	if !known {
		return time.Time{}
	}
	if busy {
		c.busyAt[n.name] = time.Now().UTC().Truncate(time.Second)
		return time.Time{}
	}
	c.busyAt[n.name] = slices.MaxFunc([]time.Time{b.Since, c.busyAt[n.name], instant(n.lastBusy)}, time.Time.Compare)
	return c.busyAt[n.name]
}
