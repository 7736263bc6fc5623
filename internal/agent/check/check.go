//go:build linux

// Package check is the head's side of muster check. It tests nodes with ordinary
// jobs, and changes no node's state.
//
// Each check is a file on the state disk, which names a job before that is
// submitted. So an agent that restarts finds its jobs again, and repeats none.
package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// keepFor is how long the result of a check stays on the head.
const keepFor = 30 * 24 * time.Hour

var validID = regexp.MustCompile(`^[a-z0-9]{1,32}$`)

// A Runner carries out a head's checks.
type Runner struct {
	dir   string
	queue queue
	log   *slog.Logger
	// open has the checks that are not done, and is nil until the disk has been
	// read. Only Run uses it.
	open map[string]*record

	mu    sync.Mutex
	scene scene
	// taken has the result of each task of the orders that has been saved.
	taken map[string]wire.TaskResult
	// progress has the latest results of the open checks.
	progress map[string]wire.CheckResult
}

// A scene is the cluster as the head last saw it.
type scene struct {
	orders *wire.Orders
	// workers is nil while the scheduler cannot be read.
	workers map[string]head.Worker
}

// New returns a Runner that keeps its files in dir, which it does not touch
// before the scheduler has had orders. Conf is the path of slurm.conf.
func New(dir, conf string, log *slog.Logger) *Runner {
	return &Runner{dir: dir, queue: slurm{dir, conf}, log: log, progress: map[string]wire.CheckResult{}}
}

// Around returns a scheduler that gives the runner the tasks that are checks,
// and leaves all else to the one within.
func (r *Runner) Around(within head.Scheduler) head.Scheduler { return scheduler{within, r} }

type scheduler struct {
	within head.Scheduler
	runner *Runner
}

func isCheck(task wire.Task) bool {
	return task.Verb == wire.TaskCheck || task.Verb == wire.TaskEndCheck
}

func (s scheduler) Converge(ctx context.Context, orders *wire.Orders, agents map[string]head.Status) error {
	s.runner.mu.Lock()
	s.runner.scene.orders = orders
	s.runner.mu.Unlock()
	if slices.ContainsFunc(orders.Tasks, isCheck) {
		rest := *orders
		rest.Tasks = slices.DeleteFunc(slices.Clone(orders.Tasks), isCheck)
		orders = &rest
	}
	return s.within.Converge(ctx, orders, agents)
}

func (s scheduler) Observe(ctx context.Context) (head.View, error) {
	view, err := s.within.Observe(ctx)
	r := s.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.scene.workers = nil; err != nil || r.scene.orders == nil {
		return view, err
	}
	r.scene.workers = view.Workers
	for _, task := range r.scene.orders.Tasks {
		if result, done := r.taken[task.ID]; done {
			view.Tasks = append(view.Tasks, result)
		}
	}
	return view, nil
}

// Result implements answer.Checks.
func (r *Runner) Result(id string) (wire.CheckResult, error) {
	r.mu.Lock()
	result, open := r.progress[id]
	ordered := r.scene.orders != nil
	r.mu.Unlock()
	switch {
	case open:
		return result, nil
	case !ordered:
		return result, errors.New("the head has not opened its state disk yet")
	case id == "":
		return r.latest()
	}
	c, err := r.load(id)
	if err != nil {
		return result, err
	} else if c == nil {
		return result, fmt.Errorf("the head has no check %q; it keeps each for %.0f days", id, keepFor.Hours()/24)
	}
	return c.result(), nil
}

// Run works on the checks until the context ends.
func (r *Runner) Run(ctx context.Context) {
	var failed routine.Complaint
	for ; ctx.Err() == nil; routine.Sleep(ctx, time.Second) {
		failed.Note(ctx, r.log, "run checks", r.pass(ctx, time.Now()))
	}
}

func (r *Runner) pass(ctx context.Context, now time.Time) error {
	r.mu.Lock()
	seen, before := r.scene, r.taken
	r.mu.Unlock()
	if seen.orders == nil {
		return nil
	}
	var failure error
	if r.open == nil {
		failure = r.recall(now)
	}
	taken := map[string]wire.TaskResult{}
	for _, task := range seen.orders.Tasks {
		if result, done := before[task.ID]; done {
			taken[task.ID] = result
		} else if isCheck(task) {
			result.ID = task.ID
			if err := r.take(task, seen, now); err != nil {
				result.Error = err.Error()
			}
			taken[task.ID] = result
		}
	}
	progress := map[string]wire.CheckResult{}
	for id, c := range r.open {
		err := r.advance(ctx, c, seen, now)
		result := c.result()
		if err != nil {
			result.Problem, failure = err.Error(), errors.Join(failure, err)
		} else if c.Done {
			delete(r.open, id)
			continue
		}
		progress[id] = result
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken, r.progress = taken, progress
	return failure
}

// take saves what a task asks for, unless that has been done.
func (r *Runner) take(task wire.Task, seen scene, now time.Time) error {
	if task.Verb == wire.TaskEndCheck {
		c := r.open[task.Check.Of]
		if c == nil {
			return nil
		}
		c.Ended = true
		return r.save(c)
	}
	if !validID.MatchString(task.ID) {
		return fmt.Errorf("%q is no ID of a check", task.ID)
	}
	if err := task.Check.Check(); err != nil {
		return err
	}
	if c, err := r.load(task.ID); c != nil || err != nil {
		return err
	}
	c := begin(task, seen.orders, now)
	if err := r.save(c); err != nil {
		return err
	}
	r.log.Info("begin a check", "id", c.ID, "nodes", len(c.Nodes))
	r.open[c.ID] = c
	return nil
}

// recall reads the checks that an earlier agent left, and removes old results.
// A file that cannot be read holds up no other.
func (r *Runner) recall(now time.Time) error {
	r.open = map[string]*record{}
	paths, failure := filepath.Glob(filepath.Join(r.dir, "*.json"))
	for _, path := range paths {
		switch c, err := r.load(strings.TrimSuffix(filepath.Base(path), ".json")); {
		case c == nil:
			failure = errors.Join(failure, err)
		case !c.Done:
			r.open[c.ID] = c
		case now.Sub(c.Deadline) > keepFor:
			failure = errors.Join(failure, os.Remove(path))
		}
	}
	return failure
}

// load returns nil if there is no such check.
func (r *Runner) load(id string) (*record, error) {
	if !validID.MatchString(id) {
		return nil, nil
	}
	return host.Load[*record](filepath.Join(r.dir, id+".json"))
}

func (r *Runner) save(c *record) error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	return host.Save(filepath.Join(r.dir, c.ID+".json"), c)
}
