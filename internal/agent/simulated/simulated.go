// Package simulated is a scheduler whose jobs run nothing. It answers orders as
// the Slurm one does, and keeps time by a clock that it is given, so it serves
// both hollow machines and simulations in virtual time.
package simulated

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// A Scheduler is a head.Scheduler. It stands for what is on the head's state
// disk, so it outlives any one head. It is safe for concurrent use.
type Scheduler struct {
	// Log, if set before the first call, gets a line when a job starts or ends.
	Log   io.Writer
	clock func() time.Time

	mu sync.Mutex
	// now is how far the jobs have been run.
	now    time.Time
	orders *wire.Orders
	faults Faults
	worked bool

	// head is the instance ID of the machine that runs the scheduler, if any.
	head  string
	pause pause

	nodes map[string]*node
	// sorted holds the same nodes in the order of their names.
	sorted []*node
	// hosts maps the instance ID of each machine that ever joined to its name.
	hosts map[string]string
	// partitions includes those that left the orders and still hold jobs.
	partitions map[string]wire.Partition

	// jobs has every job by ID less one, and queue those that have not ended.
	jobs, queue []*Job
	// done maps the ID of each task that was carried out to its error.
	done map[string]string
}

// A pause is a stop of the scheduler for one closure of one head.
type pause struct {
	head  string
	order int64
	since time.Time
}

// Faults make a scheduler misbehave, while its jobs run on.
type Faults struct {
	// Unreadable is the error of every attempt to read or change it.
	Unreadable string `json:"unreadable,omitempty"`
	// Omit names nodes that its readings leave out.
	Omit []string `json:"omit,omitempty"`
	// Reject is why it refuses the configuration in the orders.
	Reject string `json:"reject,omitempty"`
}

// New returns a scheduler with no nodes, which runs once Start is called.
func New(clock func() time.Time) *Scheduler {
	return &Scheduler{
		clock: clock, now: clock(), orders: &wire.Orders{},
		nodes: map[string]*node{}, hosts: map[string]string{}, partitions: map[string]wire.Partition{}, done: map[string]string{},
	}
}

// enter takes the lock and runs the jobs up to the present. The function that
// it returns starts whatever can then start, and unlocks.
func (s *Scheduler) enter() (leave func()) {
	s.mu.Lock()
	s.advance(s.clock())
	return func() {
		s.schedule()
		s.mu.Unlock()
	}
}

// look is enter for a caller that leaves nothing to be scheduled.
func (s *Scheduler) look() (leave func()) {
	s.enter()
	return s.mu.Unlock
}

// Start says that a head has booted with the scheduler's state.
func (s *Scheduler) Start(instanceID string) {
	defer s.enter()()
	s.head = instanceID
}

// Lose says that a machine of any role has lost power. The jobs on it are
// requeued, and those that were run from it fail.
func (s *Scheduler) Lose(instanceID string) {
	defer s.enter()()
	if s.head == instanceID {
		s.head = ""
	}
	name, known := s.hosts[instanceID]
	if !known {
		return
	}
	if n := s.nodes[name]; n != nil && n.registered == instanceID {
		s.unregister(n)
	}
	s.endJobsFrom(name)
}

// SetFaults replaces the faults in force.
func (s *Scheduler) SetFaults(faults Faults) {
	defer s.enter()()
	s.faults = faults
}

// stopped reports whether the head has stopped the scheduler for its closure.
func (s *Scheduler) stopped() bool {
	return s.head != "" && s.pause.head == s.head && s.now.Sub(s.pause.since) < wire.HeadPause
}

func (s *Scheduler) unreadable() error {
	switch {
	case s.head == "" || s.stopped():
		return errors.New("the scheduler is stopped")
	case s.faults.Unreadable != "":
		return errors.New(s.faults.Unreadable)
	}
	return nil
}

// Converge implements head.Scheduler. A machine with no status is left as it is.
func (s *Scheduler) Converge(_ context.Context, orders *wire.Orders, agents map[string]head.Status) error {
	defer s.enter()()
	var self wire.Member
	for _, member := range orders.Roster {
		if member.InstanceID == s.head {
			self = member
		}
	}
	if !self.Close.Final || self.Close.Order != s.pause.order {
		s.pause = pause{}
	}
	if s.stopped() {
		return nil
	}
	if err := s.unreadable(); err != nil {
		return err
	}
	if s.orders != orders {
		s.orders = orders
		s.enrol()
	}
	if s.faults.Reject == "" {
		maps.Copy(s.partitions, orders.Partitions)
		s.dropEmptyPartitions()
	}
	s.tendNodes(agents)
	for _, member := range orders.Roster {
		if member.Close.Evict {
			s.evict(member.Name)
		}
	}
	s.doTasks()
	if self.Close.Final && s.pause.head != s.head && s.empty(self.Name) {
		s.pause = pause{head: s.head, order: self.Close.Order, since: s.now}
	}
	if s.faults.Reject != "" {
		return rejection(s.faults.Reject)
	}
	return nil
}

type rejection string

func (r rejection) Error() string { return "the scheduler refuses the configuration: " + string(r) }
func (rejection) Unwrap() error   { return head.ErrRejected }

func (s *Scheduler) closing(partition string) bool {
	_, ordered := s.orders.Partitions[partition]
	return !ordered && s.faults.Reject == ""
}

func (s *Scheduler) dropEmptyPartitions() {
	maps.DeleteFunc(s.partitions, func(name string, _ wire.Partition) bool {
		return s.closing(name) && !slices.ContainsFunc(s.queue, func(j *Job) bool { return j.Partition == name })
	})
}

// Observe implements head.Scheduler.
func (s *Scheduler) Observe(context.Context) (head.View, error) {
	defer s.look()()
	view := head.View{Name: "simulated", Worked: s.worked, Acks: map[string]wire.Ack{}}
	unreadable := s.unreadable()
	for _, member := range s.orders.Roster {
		paused := member.InstanceID == s.pause.head
		stopped := paused && s.stopped()
		if member.Close.Order == 0 || unreadable != nil && !stopped || slices.Contains(s.faults.Omit, member.Name) {
			continue
		}
		view.Acks[member.Name] = wire.Ack{
			Order: member.Close.Order, InstanceID: member.InstanceID, Empty: s.empty(member.Name),
			Stopped: stopped, Lapsed: paused && !stopped,
		}
	}
	if unreadable != nil {
		return view, unreadable
	}
	view.Workers = make(map[string]head.Worker, len(s.sorted))
	for _, n := range s.sorted {
		if !slices.Contains(s.faults.Omit, n.Name) {
			view.Workers[n.Name] = n.worker()
		}
		// Its agent learns of the pardon when it is next asked for its status.
		view.Settling = view.Settling || n.pardon != "" && n.pardon == n.faultID && n.registered != "" && (n.fault == "" || len(n.jobs) == 0)
	}
	s.dropEmptyPartitions()
	for _, name := range slices.Sorted(maps.Keys(s.partitions)) {
		partition := wire.PartitionState{Name: name, Closing: s.closing(name)}
		if partition.Closing {
			partition.Pools = s.partitions[name].Pools
		}
		view.Partitions = append(view.Partitions, partition)
	}
	view.Jobs = make([]wire.Job, 0, len(s.queue))
	for _, job := range s.queue {
		view.Jobs = append(view.Jobs, job.Job)
	}
	for _, task := range s.orders.Tasks {
		if problem, done := s.done[task.ID]; done {
			view.Tasks = append(view.Tasks, wire.TaskResult{ID: task.ID, Error: problem})
		}
	}
	view.Demand = s.demand()
	return view, nil
}

// Next returns when the scheduler will next change by itself, or zero for never.
func (s *Scheduler) Next() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next()
}

func (s *Scheduler) next() (first time.Time) {
	if s.stopped() {
		first = s.pause.since.Add(wire.HeadPause)
	}
	for _, job := range s.queue {
		if !job.due.IsZero() && job.due.Before(cmp.Or(first, never)) {
			first = job.due
		}
	}
	return first
}

// never is later than any job ends.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// advance runs the jobs event by event, so that what happens does not depend
// on how often anybody looks.
func (s *Scheduler) advance(to time.Time) {
	for at := s.next(); !at.IsZero() && !at.After(to); at = s.next() {
		s.now = at
		for _, job := range slices.Clone(s.queue) {
			if job.due.Equal(at) {
				s.expire(job)
			}
		}
		s.schedule()
	}
	if to.After(s.now) {
		s.now = to
	}
}
