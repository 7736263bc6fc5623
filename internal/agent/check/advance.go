//go:build linux

package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/nccl"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// maxTries is how often a job is submitted that Slurm refuses, or forgets.
	maxTries = 3
	// batch is how many jobs a pass submits, so that a large check can be ended soon.
	batch = 50
	// patience is how long a test that waits holds up the pairing of other nodes.
	// It is two runs of Slurm's backfill.
	patience = time.Minute
	// settle is how far the head's view of the nodes may be behind the queue.
	settle = 3 * time.Second
	// gatherMinutes is the time limit of an all-gather, which a hung one reaches.
	gatherMinutes = 15
)

// diagnosticMinutes has the time limit of each level.
var diagnosticMinutes = map[int]int{1: 5, 2: 15, 3: 60, 4: 180}

// advance takes a check one step on. It decides nothing while Slurm cannot be read.
func (r *Runner) advance(ctx context.Context, c *record, seen scene, now time.Time) error {
	if seen.workers == nil {
		return errors.New("the head cannot read Slurm")
	}
	jobs, err := r.queue.list(ctx)
	if err != nil {
		return err
	}
	c.follow(jobs, now)
	c.excuse(seen)
	over := c.Ended || now.After(c.Deadline)
	c.withdraw(seen, now, over)
	if !over {
		c.pair(seen, now)
	}
	due, err := r.due(ctx, c, seen)
	if err != nil {
		return err
	}
	for _, i := range due {
		c.Tests[i].Tries++
	}
	unwanted, left := c.leftovers(jobs)
	c.Done = !left && (over || c.exhausted())
	// Jobs are cancelled even if the disk is full.
	if err := errors.Join(r.save(c), r.queue.cancel(ctx, unwanted)); err != nil {
		return err
	}
	subjects := c.subjects()
	for _, i := range due {
		t := c.Tests[i]
		if t.Reason, t.since = "", now; ctx.Err() != nil {
			return ctx.Err()
		}
		if err := r.queue.submit(ctx, c.submission(i, subjects[t.Nodes[0]], now)); err != nil {
			t.Reason = err.Error()
		}
	}
	return nil
}

// follow reads the results of the jobs that have ended.
func (c *record) follow(jobs map[string]listed, now time.Time) {
	subjects := c.subjects()
	for i, t := range c.Tests {
		if !t.open() {
			continue
		}
		if t.listed = jobs[c.jobName(i)]; t.since.IsZero() {
			t.since = now
		}
		switch t.Job = cmp.Or(t.listed.id, t.Job); {
		case t.listed.ended():
			s := subjects[t.Nodes[0]]
			t.judge(s.Expected, s.MaxMinutes > 0 && s.MaxMinutes < c.minutes(t))
			t.since = now
		case t.listed.id == "" && t.Tries >= maxTries:
			t.Verdict, t.Reason = wire.VerdictUntestable, cmp.Or(t.Reason, "Slurm forgot its job before the head read the result")
		}
		// Pairing these again would meet the same end, or undo a person's scancel.
		if len(t.Nodes) == 2 && (t.Verdict == wire.VerdictUntestable || t.Verdict == wire.VerdictUnchecked) {
			for _, name := range t.Nodes {
				subjects[name].Out = t.Reason
			}
		}
	}
}

// excuse takes out the nodes that can run no job. Only a person or a repair would
// change that, so they are not waited for.
func (c *record) excuse(seen scene) {
	roster := members(seen.orders)
	for _, s := range c.Nodes {
		switch worker := seen.workers[s.Name]; {
		case roster[s.Name].InstanceID != s.InstanceID:
			s.Out, s.Gone = "its machine has gone since the check began", true
		case s.Out == "" && (worker.Drain || worker.State == "down"):
			s.Out = "it is closed to jobs: " + cmp.Or(worker.Reason, worker.Problem, worker.State)
		}
	}
}

func (s scene) idle(name string) bool { return s.workers[name].State == "idle" }

// withdraw gives up on the tests that will not run, or not in time. A pair that
// has lost a node to another job is parted, so that the other can find a partner.
func (c *record) withdraw(seen scene, now time.Time, over bool) {
	subjects := c.subjects()
	for _, t := range c.Tests {
		waits := t.listed.id == "" || t.listed.state == "PENDING"
		out := slices.IndexFunc(t.Nodes, func(name string) bool { return subjects[name].Out != "" })
		taken := slices.ContainsFunc(t.Nodes, func(name string) bool { return !seen.idle(name) })
		switch {
		case !t.open():
			continue
		case waits && out >= 0:
			t.Reason = subjects[t.Nodes[out]].Out
		case c.Ended:
			t.Reason = "the check was interrupted"
		case over && !waits:
			t.Reason = "its job was still running at the timeout"
		case over && !taken && t.listed.reason != "":
			t.Reason = "its job was still waiting at the timeout (" + t.listed.reason + ")"
		case over:
			t.Reason = "it stayed busy until the timeout"
		case waits && taken && len(t.Nodes) == 2 && now.Sub(t.since) > patience:
			t.Reason = "another job took one of the nodes"
		default:
			continue
		}
		t.Verdict = wire.VerdictUnchecked
	}
}

// pair adds the all-gathers that can start now. It waits for the diagnostics that
// are about to end, so that nodes find partners in their own groups.
func (c *record) pair(seen scene, now time.Time) {
	subjects, soon := c.subjects(), map[string]bool{}
	for name, t := range c.diagnostics() {
		waits := t.listed.id == "" || t.listed.state == "PENDING"
		if t.open() && (!waits || seen.idle(name) && now.Sub(t.since) < patience) {
			soon[subjects[name].Kind] = true
		}
	}
	// The scene may still show a node as busy with a test that has just ended.
	fresh := map[string]bool{}
	for _, t := range c.Tests {
		for _, name := range t.Nodes {
			fresh[name] = fresh[name] || t.listed.ended() && now.Sub(t.since) < settle
		}
	}
	kinds, trials := c.pairable(func(s *subject) bool { return !seen.idle(s.Name) && !fresh[s.Name] }), c.trials()
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		if !soon[kind] {
			for _, pair := range nccl.Next(kinds[kind], trials) {
				c.Tests = append(c.Tests, &test{Nodes: slices.Sorted(slices.Values(pair[:])), since: now})
			}
		}
	}
}

// exhausted reports whether no test is open, and no other would tell anything.
func (c *record) exhausted() bool {
	if slices.ContainsFunc(c.Tests, (*test).open) {
		return false
	}
	for _, nodes := range c.pairable(func(*subject) bool { return false }) {
		if len(nccl.Next(nodes, c.trials())) > 0 {
			return false
		}
	}
	return true
}

// due returns the tests to submit now. Where a job of muster's could preempt
// another, it is submitted only for idle nodes.
func (r *Runner) due(ctx context.Context, c *record, seen scene) (due []int, err error) {
	var asked, preempts bool
	for i, t := range c.Tests {
		if !t.open() || t.listed.id != "" || len(due) == batch {
			continue
		}
		busy := slices.ContainsFunc(t.Nodes, func(name string) bool { return !seen.idle(name) })
		if busy && !asked {
			if preempts, err = r.queue.preempts(ctx); err != nil {
				return nil, err
			}
			asked = true
		}
		if !busy || !preempts {
			due = append(due, i)
		}
	}
	return due, nil
}

// leftovers returns the IDs of the jobs that no open test stands for, and whether
// the check has any job in the queue.
func (c *record) leftovers(jobs map[string]listed) (unwanted []string, left bool) {
	wanted := map[string]bool{}
	for i, t := range c.Tests {
		wanted[c.jobName(i)] = t.open()
	}
	for name, job := range jobs {
		if strings.HasPrefix(name, jobPrefix+c.ID+"-") && !job.ended() {
			if left = true; !wanted[name] && job.state != "COMPLETING" {
				unwanted = append(unwanted, job.id)
			}
		}
	}
	return unwanted, left
}

func (c *record) submission(i int, s *subject, now time.Time) submission {
	job := submission{
		name: c.jobName(i), partition: s.Partition, nodes: c.Tests[i].Nodes, gpus: s.GPUs, patience: c.Deadline.Sub(now),
		minutes: c.minutes(c.Tests[i]), args: []string{"gather", strconv.Itoa(s.GPUs), cmp.Or(s.Plugin, "none")},
	}
	if len(job.nodes) == 1 {
		job.args = []string{"diagnose", strconv.Itoa(s.GPUs), strconv.Itoa(c.Order.Level), fmt.Sprint(c.Order.NCCL)}
	}
	if s.MaxMinutes > 0 {
		job.minutes = min(job.minutes, s.MaxMinutes)
	}
	return job
}

func (c *record) minutes(t *test) int {
	if len(t.Nodes) == 1 {
		return diagnosticMinutes[c.Order.Level]
	}
	return gatherMinutes
}
