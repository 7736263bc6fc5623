package simulated

import (
	"cmp"
	"slices"
)

// suits reports whether a node could run a job, once it had room.
func (s *Scheduler) suits(job *Job, n *node) bool {
	return job.asked.GPUsPerNode <= n.gpus &&
		slices.Contains(s.partitions[job.Partition].Pools, n.Pool) &&
		(job.asked.Feature == "" || slices.Contains(n.features, job.asked.Feature)) &&
		(len(job.asked.On) == 0 || slices.Contains(job.asked.On, n.Name))
}

// freeAt is when the time limits of a node's jobs have all passed, in Unix time.
func (n *node) freeAt() (at int64) {
	for _, job := range n.jobs {
		at = max(at, cmp.Or(job.End, never).Unix())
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
	var roomy []*node
	open := 0
	for _, n := range s.sorted {
		if n.open() {
			if open++; n.used < n.slots() {
				roomy = append(roomy, n)
			}
		}
	}
	// A promise costs a sort, so it waits until some later job could start.
	var (
		waiting  []*Job
		promised map[*node]bool
		until    int64
	)
	for _, job := range s.queue {
		if job.State != "pending" {
			continue
		}
		found := s.find(job, roomy, nil)
		for ; found != nil && promised == nil && len(waiting) > 0; waiting = waiting[1:] {
			promised, until = s.promise(waiting[0])
		}
		if found != nil && (job.asked.Limit == 0 || s.now.Add(job.asked.Limit).Unix() > until) {
			found = s.find(job, roomy, promised)
		}
		if found != nil {
			s.start(job, found)
		} else if job.Reason = "Resources"; job.NodeCount <= open {
			waiting = append(waiting, job)
		}
	}
}

// find returns nodes that have room for a job, or nil if there are too few.
func (s *Scheduler) find(job *Job, among []*node, except map[*node]bool) (found []*node) {
	if len(among) < job.NodeCount {
		return nil
	}
	for _, n := range among {
		if n.used+job.share(n) <= n.slots() && !except[n] && s.suits(job, n) {
			if found = append(found, n); len(found) == job.NodeCount {
				return found
			}
		}
	}
	return nil
}

func (s *Scheduler) promise(job *Job) (map[*node]bool, int64) {
	type offer struct {
		node int
		at   int64
	}
	offers := make([]offer, 0, len(s.sorted))
	for i, n := range s.sorted {
		if n.open() && s.suits(job, n) {
			offers = append(offers, offer{i, n.freeAt()})
		}
	}
	if len(offers) < job.NodeCount {
		return nil, 0
	}
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Or(cmp.Compare(a.at, b.at), a.node-b.node) })
	promised := make(map[*node]bool, job.NodeCount)
	for _, o := range offers[:job.NodeCount] {
		promised[s.sorted[o.node]] = true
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
