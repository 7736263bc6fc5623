package simulated

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// A node keeps its name, and a person's drain, from one machine to the next.
type node struct {
	wire.Member
	rostered bool
	gpus     int
	features []string
	// registered is the instance ID of the machine that is up, and boot its
	// boot. A lost machine keeps its boot, so that a late status cannot revive it.
	registered, boot string
	// held is a person's reason for draining it.
	held string
	// fault is the reason of one that closes it, faultID the ID of any, and pardon
	// that of the last one that a person lifted.
	fault, faultID, pardon string

	jobs      []*Job
	used      int
	idleSince time.Time
}

func (n *node) open() bool {
	return n.rostered && n.registered != "" && n.Close.Order == 0 && n.held == "" && n.fault == ""
}

// slots is what jobs share out. A machine without GPUs runs one job at a time.
func (n *node) slots() int { return max(n.gpus, 1) }

func (n *node) worker() head.Worker {
	w := head.Worker{
		InstanceID: n.registered, State: "mixed", Reason: n.held, Drain: n.held != "" || n.Close.Order != 0 || n.fault != "", Cordoned: n.held != "",
		GPUs: n.gpus, GPUsUsed: min(n.used, n.gpus), IdleSince: n.idleSince, Features: n.features,
	}
	if n.held == "" && n.fault != "" {
		w.Reason = "muster: closed (" + n.fault + ")"
	} else if n.held == "" && n.Close.Order != 0 {
		w.Reason = "muster: " + n.Close.Reason
	}
	switch {
	case n.registered == "":
		w.State, w.Problem = "down", "it has not registered"
	case n.used == 0:
		w.State = "idle"
	case n.used >= n.slots():
		w.State = "allocated"
	}
	return w
}

// enrol takes in a new roster. A node that left it takes no more jobs, and
// keeps those that it has.
func (s *Scheduler) enrol() {
	for _, n := range s.sorted {
		n.rostered = false
	}
	for _, member := range s.orders.Roster {
		s.hosts[member.InstanceID] = member.Name
		if member.Role != wire.RoleWorker {
			continue
		}
		n := s.nodes[member.Name]
		if n == nil {
			n = &node{}
			s.nodes[member.Name] = n
		}
		if n.InstanceID != member.InstanceID {
			s.unregister(n)
			n.boot, n.fault, n.faultID, n.idleSince = "", "", "", s.now
		}
		n.Member, n.rostered, n.gpus = member, true, s.orders.Hardware[member.MachineType].GPUs
		if s.faults.Reject == "" {
			var own bool
			if n.features, own = s.orders.Features[n.Name]; !own {
				n.features = s.orders.Pools[n.Pool].Features
			}
		}
	}
	if len(s.sorted) != len(s.nodes) {
		s.sorted = slices.SortedFunc(maps.Values(s.nodes), func(a, b *node) int { return strings.Compare(a.Name, b.Name) })
	}
}

func (s *Scheduler) tendNodes(agents map[string]head.Status) {
	for _, n := range s.sorted {
		status := agents[n.Name]
		if !n.rostered || status.InstanceID != n.InstanceID {
			continue
		}
		n.fault, n.faultID = head.ClosingFault(s.orders, n.Member, status), ""
		if fault := status.Condition.Fault; fault != nil {
			n.faultID = fault.ID
		}
		fresh := status.Boot != n.boot
		if n.registered != "" && (fresh || !status.Ready) {
			s.unregister(n)
		}
		if status.Ready && fresh {
			n.registered, n.boot, n.idleSince = n.InstanceID, status.Boot, s.now
		}
		s.worked = s.worked || n.open()
	}
}

func (s *Scheduler) unregister(n *node) {
	n.registered = ""
	for _, job := range slices.Clone(n.jobs) {
		s.requeue(job, "node_fail")
	}
}

// empty reports whether no job would die with a machine of any role.
func (s *Scheduler) empty(name string) bool {
	if n := s.nodes[name]; n != nil {
		return len(n.jobs) == 0
	}
	return !slices.ContainsFunc(s.queue, func(j *Job) bool { return j.From == name })
}

func (s *Scheduler) evict(name string) {
	if n := s.nodes[name]; n != nil {
		for _, job := range slices.Clone(n.jobs) {
			s.requeue(job, "cancelled")
		}
	}
	s.endJobsFrom(name)
}

func (s *Scheduler) endJobsFrom(name string) {
	for _, job := range slices.Clone(s.queue) {
		if job.From == name {
			s.end(job, "cancelled", 1)
		}
	}
}

// Drain closes a node as a person at the scheduler's own command line would.
// With no reason, it lifts that drain.
func (s *Scheduler) Drain(name, reason string) error {
	defer s.enter()()
	n, err := s.node(name)
	if err == nil {
		n.held = reason
	}
	return err
}

func (s *Scheduler) node(name string) (*node, error) {
	if n := s.nodes[name]; n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("there is no node %q", name)
}

func (s *Scheduler) doTasks() {
	for _, task := range s.orders.Tasks {
		if _, done := s.done[task.ID]; done {
			continue
		}
		s.done[task.ID] = ""
		if err := s.do(task); err != nil {
			s.done[task.ID] = err.Error()
		}
	}
}

func (s *Scheduler) do(task wire.Task) (failed error) {
	switch task.Verb {
	case wire.TaskCancel:
		for _, id := range task.Jobs {
			job, err := s.job(id)
			if failed = errors.Join(failed, err); err == nil && !job.Ended() {
				s.end(job, "cancelled", 0)
			}
		}
	case wire.TaskCordon, wire.TaskDrain, wire.TaskEvict, wire.TaskUncordon, wire.TaskDismiss:
		for _, name := range task.Nodes {
			n, err := s.node(name)
			if failed = errors.Join(failed, err); err != nil {
				continue
			}
			switch task.Verb {
			case wire.TaskDismiss:
				n.pardon = n.faultID
			case wire.TaskUncordon:
				n.held = ""
			default:
				n.held = cmp.Or(n.held, task.Reason, "cordoned")
			}
			if task.Verb == wire.TaskEvict {
				s.evict(name)
			}
		}
	default:
		return fmt.Errorf("the head knows no task %q", task.Verb)
	}
	return failed
}
