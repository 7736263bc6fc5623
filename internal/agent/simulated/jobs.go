package simulated

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// A Submission describes a job. Its zero value takes one whole node of the
// default partition until it is told to finish.
type Submission struct {
	Name      string `json:"name,omitempty"`
	User      string `json:"user,omitempty"`
	Partition string `json:"partition,omitempty"`
	// Nodes is how many it needs, and On names nodes that it must have, in place of that.
	Nodes int      `json:"nodes,omitempty"`
	On    []string `json:"on,omitempty"`
	// GPUsPerNode is zero for whole nodes.
	GPUsPerNode int `json:"gpusPerNode,omitempty"`
	// Feature is a label that its nodes must have.
	Feature string `json:"feature,omitempty"`
	// Length is how long it really runs, and Limit its time limit, which is the
	// partition's by default. Zero is for ever.
	Length time.Duration `json:"length,omitempty"`
	Limit  time.Duration `json:"limit,omitempty"`
	// From makes it an interactive job, which dies with that machine.
	From      string `json:"from,omitempty"`
	NoRequeue bool   `json:"noRequeue,omitempty"`
}

// A Job is what a report says of a job, and what became of it. It ends as
// completed, timeout, cancelled or node_fail.
type Job struct {
	wire.Job
	// Runs holds, for each time that it started, the instance IDs that it ran on.
	Runs     [][]string `json:"runs,omitempty"`
	Requeues int        `json:"requeues,omitempty"`
	// Held is the Devices of its last run, and outlasts that.
	Held map[string][]int `json:"held,omitempty"`

	asked Submission
	on    []*node
	// due is when it will end by itself.
	due time.Time
}

// Ended reports whether the job has left the queue.
func (j *Job) Ended() bool { return j.ExitCode != nil }

// Submit queues a job, starts it if it can, and returns it.
func (s *Scheduler) Submit(asked Submission) (Job, error) {
	defer s.look()()
	if s.head == "" || s.stopped() {
		return Job{}, s.unreadable()
	}
	for name, partition := range s.partitions {
		if asked.Partition == "" && partition.Default && !s.closing(name) {
			asked.Partition = name
		}
	}
	partition, exists := s.partitions[asked.Partition]
	longest := time.Duration(partition.MaxMinutes) * time.Minute
	switch {
	case asked.Nodes < 0 || asked.GPUsPerNode < 0 || asked.Length < 0 || asked.Limit < 0:
		return Job{}, errors.New("a job's nodes, GPUs and times cannot be negative")
	case asked.Partition == "":
		return Job{}, errors.New("there is no default partition; name one")
	case !exists:
		return Job{}, fmt.Errorf("there is no partition %q", asked.Partition)
	case s.closing(asked.Partition):
		return Job{}, fmt.Errorf("partition %s is closing, and takes no new job", asked.Partition)
	case longest > 0 && asked.Limit > longest:
		return Job{}, fmt.Errorf("partition %s allows at most %s", asked.Partition, longest)
	}
	for _, name := range asked.On {
		if n := s.nodes[name]; n == nil || !slices.Contains(partition.Pools, n.Pool) {
			return Job{}, fmt.Errorf("partition %s has no node %q", asked.Partition, name)
		}
	}
	asked.On = slices.Compact(slices.Sorted(slices.Values(asked.On)))
	asked.Nodes, asked.Limit = cmp.Or(len(asked.On), asked.Nodes, 1), cmp.Or(asked.Limit, longest)
	job := &Job{asked: asked, Job: wire.Job{
		ID: strconv.Itoa(len(s.jobs) + 1), Name: cmp.Or(asked.Name, "job"), User: cmp.Or(asked.User, "root"), Partition: asked.Partition,
		State: "pending", Submitted: s.now, NodeCount: asked.Nodes, GPUs: asked.Nodes * asked.GPUsPerNode, From: asked.From,
	}}
	s.jobs, s.queue = append(s.jobs, job), append(s.queue, job)
	s.schedule()
	return *job, nil
}

// Finish completes a running job.
func (s *Scheduler) Finish(id string) error {
	defer s.enter()()
	job, err := s.job(id)
	if err != nil {
		return err
	}
	if job.State != "running" {
		return fmt.Errorf("job %s is not running: its state is %s", id, job.State)
	}
	s.end(job, "completed", 0)
	return nil
}

// Jobs returns every job that was ever submitted, oldest first.
func (s *Scheduler) Jobs() []Job {
	defer s.look()()
	jobs := make([]Job, len(s.jobs))
	for i, job := range s.jobs {
		jobs[i] = *job
	}
	return jobs
}

func (s *Scheduler) job(id string) (*Job, error) {
	if n, err := strconv.Atoi(id); err == nil && n >= 1 && n <= len(s.jobs) {
		return s.jobs[n-1], nil
	}
	return nil, fmt.Errorf("there is no job %q", id)
}

// share is how many of a node's slots the job takes.
func (j *Job) share(n *node) int { return cmp.Or(j.asked.GPUsPerNode, n.slots()) }

// freeGPUs returns up to that many of the lowest indexes that no job has.
func (n *node) freeGPUs(count int) (free []int) {
	for i := 0; i < n.gpus && len(free) < count; i++ {
		if !slices.ContainsFunc(n.jobs, func(j *Job) bool { return slices.Contains(j.Devices[n.Name], i) }) {
			free = append(free, i)
		}
	}
	return free
}

// start replaces the job's slices and never changes them, since copies of the
// job have been handed out.
func (s *Scheduler) start(job *Job, nodes []*node) {
	job.State, job.Reason, job.Started, job.on, job.Nodes, job.GPUs = "running", "", s.now, nodes, nil, 0
	var machines []string
	job.Devices = nil
	for _, n := range nodes {
		if n.gpus > 0 {
			if job.Devices == nil {
				job.Devices = make(map[string][]int, len(nodes))
			}
			job.Devices[n.Name] = n.freeGPUs(job.share(n))
		}
		n.jobs, n.used, n.idleSince = append(n.jobs, job), n.used+job.share(n), time.Time{}
		job.Nodes, machines = append(job.Nodes, n.Name), append(machines, n.registered)
		job.GPUs += min(job.share(n), n.gpus)
	}
	job.Runs, job.Held = append(slices.Clip(job.Runs), machines), job.Devices
	s.note(job, "started on "+strings.Join(job.Nodes, ","))
	if job.asked.Limit > 0 {
		job.End = s.now.Add(job.asked.Limit)
	}
	job.due = job.End
	if end := s.now.Add(job.asked.Length); job.asked.Length > 0 && end.Before(cmp.Or(job.End, never)) {
		job.due = end
	}
}

func (s *Scheduler) release(job *Job) {
	for _, n := range job.on {
		n.jobs, n.used = slices.DeleteFunc(n.jobs, func(j *Job) bool { return j == job }), n.used-job.share(n)
		if len(n.jobs) == 0 {
			n.used, n.idleSince = 0, s.now
		}
	}
	job.on, job.Devices, job.due = nil, nil, time.Time{}
}

func (s *Scheduler) end(job *Job, state string, exitCode int) {
	s.release(job)
	job.State, job.Reason, job.End, job.ExitCode = state, "", s.now, &exitCode
	s.note(job, "ended: "+state)
	s.queue = slices.DeleteFunc(s.queue, func(j *Job) bool { return j == job })
}

func (s *Scheduler) expire(job *Job) {
	if job.asked.Length > 0 && job.asked.Length <= s.now.Sub(job.Started) {
		s.end(job, "completed", 0)
	} else {
		s.end(job, "timeout", 1)
	}
}

// requeue ends a job in the given state if it cannot be requeued.
func (s *Scheduler) requeue(job *Job, otherwise string) {
	if job.asked.NoRequeue || job.From != "" {
		s.end(job, otherwise, 1)
		return
	}
	s.release(job)
	job.State, job.Nodes, job.Started, job.End = "pending", nil, time.Time{}, time.Time{}
	job.Requeues++
	s.note(job, "requeued")
}

func (s *Scheduler) note(job *Job, event string) {
	if s.Log != nil {
		fmt.Fprintf(s.Log, "[%s] job %s %s\n", s.now.Format(time.RFC3339), job.ID, event)
	}
}
