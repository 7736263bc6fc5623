package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/agent/simulated"
)

// poweredOff checks, whatever any report said, that muster has ended no job.
func (c *checker) poweredOff(h *host) {
	m := c.byID(h.ID)
	if m == nil {
		return // It was never the fleet's.
	}
	c.w.note("%s loses power", m.name)
	for _, job := range h.site.Jobs() {
		if m.unexcused && job.State == "running" && slices.Contains(job.Runs[len(job.Runs)-1], m.id) {
			c.fail(retirement, "job %s ran on %s when muster's call took effect", job.ID, m.name)
		}
	}
	m.unexcused, m.lost = false, true
}

func (c *checker) hung(h *host) { c.byID(h.ID).hung = true }

// scheduled looks at a scheduler's jobs and nodes.
func (c *checker) scheduled(s *site) {
	k := c.cluster(s.name)
	for _, job := range s.Jobs() {
		harms := job.Requeues
		if job.State == "cancelled" || job.State == "node_fail" {
			harms++
		}
		if harms > k.harms[job.ID] && job.From == "" && !k.cancelled[job.ID] {
			c.interrupted(k, job, job.Runs[harms-1])
		}
		k.harms[job.ID] = harms
	}
	for _, m := range c.machines {
		m.lost = m.lost && m.cluster != k
	}

	view, err := s.Observe(context.Background())
	if err != nil {
		return
	}
	for _, name := range sortedKeys(view.Workers) {
		node := view.Workers[name]
		k.opened = k.opened || k.ordered && node.InstanceID != "" && !node.Drain
		if reason := k.drained[name]; reason != "" && !k.uncordoned[name] && (!node.Drain || node.Reason != reason) {
			c.fail(drains, "a person drained %s for %q; now its drain is %t, for %q", name, reason, node.Drain, node.Reason)
		}
	}
}

// interrupted judges a job that was requeued or ended on some machines. A loss of
// power has been judged already. On a status that was read just before one, the
// simulated scheduler can even start a job there, which Slurm could not.
func (c *checker) interrupted(k *cluster, job simulated.Job, machines []string) {
	c.tally["jobs interrupted"]++
	if !slices.ContainsFunc(machines, func(id string) bool {
		m := c.byID(id)
		return m.lost || c.w.rack.hosts[id] == nil || m.hung || m.force || k.evicted[m.name] || k.phase != "" && c.forced(k) || c.overdue(m)
	}) {
		c.fail(retirement, "job %s of %s was interrupted on %s, with no leave from anyone", job.ID, k.name, c.byID(machines[0]).name)
	}
}

// overdue reports whether a machine has been closed for a drain deadline, counted
// from the pass that closed it.
func (c *checker) overdue(m *instance) bool {
	return slices.ContainsFunc(c.designs(m.cluster, 0), func(d design) bool {
		deadline := d.pools[m.pool].deadline
		return deadline > 0 && time.Since(m.closed)+leaseTerm >= deadline
	})
}
