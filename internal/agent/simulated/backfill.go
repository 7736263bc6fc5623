package simulated

import (
	"cmp"
	"slices"
	"time"
)

// suits reports whether a node could run a job, once it had room.
func (s *Scheduler) suits(job *Job, n *node) bool {
	return job.asked.GPUsPerNode <= n.gpus &&
		slices.Contains(s.partitions[job.Partition].Pools, n.Pool) &&
		(job.asked.Feature == "" || slices.Contains(n.features, job.asked.Feature)) &&
		(len(job.asked.On) == 0 || slices.Contains(job.asked.On, n.Name))
}

// freeAt is when the time limits of a node's jobs have all passed.
func (n *node) freeAt() (at time.Time) {
	for _, job := range n.jobs {
		if end := cmp.Or(job.End, never); end.After(at) {
			at = end
		}
	}
	return at
}

// schedule starts jobs in the order of their submission, with backfill: the
// first that must wait is promised the nodes whose time limits pass soonest,
// and a later job may have those only if its own limit passes before then. A
// job that is too large for the open nodes is promised nothing.
func (s *Scheduler) schedule() {
	if s.head == "" || s.stopped() || !slices.ContainsFunc(s.queue, func(j *Job) bool { return j.State == "pending" }) {
		return
	}
	var open, roomy []*node
	for _, n := range s.sorted {
		if n.open() {
			if open = append(open, n); n.used < n.slots() {
				roomy = append(roomy, n)
			}
		}
	}
	var (
		promised map[*node]bool
		until    time.Time
	)
	for _, job := range s.queue {
		if job.State != "pending" {
			continue
		}
		brief := job.asked.Limit > 0 && !s.now.Add(job.asked.Limit).After(until)
		var found []*node
		for _, n := range roomy {
			if len(found) < job.NodeCount && n.used+job.share(n) <= n.slots() && (brief || !promised[n]) && s.suits(job, n) {
				found = append(found, n)
			}
		}
		if len(found) == job.NodeCount {
			s.start(job, found)
			continue
		}
		if job.Reason = "Priority"; promised == nil {
			job.Reason = "Resources"
			promised, until = s.promise(job, open)
		}
	}
}

func (s *Scheduler) promise(job *Job, open []*node) (map[*node]bool, time.Time) {
	type offer struct {
		node *node
		at   time.Time
	}
	var offers []offer
	for _, n := range open {
		if s.suits(job, n) {
			offers = append(offers, offer{n, n.freeAt()})
		}
	}
	if len(offers) < job.NodeCount {
		return nil, time.Time{}
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return a.at.Compare(b.at) })
	promised := make(map[*node]bool, job.NodeCount)
	for _, o := range offers[:job.NodeCount] {
		promised[o.node] = true
	}
	return promised, offers[job.NodeCount-1].at
}

// demand counts each waiting job for the first elastic pool that could run it,
// packing those that ask for part of a node.
func (s *Scheduler) demand() map[string]int {
	var demand map[string]int
	for name, pool := range s.orders.Pools {
		if pool.Elastic {
			if demand == nil {
				demand = map[string]int{}
			}
			demand[name] = 0
		}
	}
	spare := map[string]int{}
	for _, job := range s.queue {
		if job.State != "pending" || len(job.asked.On) > 0 {
			continue
		}
		for _, name := range s.partitions[job.Partition].Pools {
			pool := s.orders.Pools[name]
			empty := &node{gpus: s.orders.Hardware[pool.MachineType].GPUs, features: pool.Features}
			if empty.Pool = name; !pool.Elastic || job.NodeCount > pool.MaxSize || !s.suits(job, empty) {
				continue
			}
			if job.NodeCount > 1 || spare[name] < job.share(empty) {
				demand[name] += job.NodeCount
				spare[name] = empty.slots()
			}
			spare[name] -= job.share(empty)
			break
		}
	}
	return demand
}
