//go:build linux

// Package rotate is the head's side of muster rotate.
//
// The certificate authority goes first, so that no stolen certificate can fetch the
// new munge key, and each machine's return shows that it is in touch. munged knows
// one key at a time, so that key then changes everywhere at once, while the
// controller is stopped. Each step is done once for a task, whenever the agent is killed.
package rotate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// patience is the wait for machines to take a key. The head writes each
	// enrolment to its disk, so each machine adds perMachine.
	patience   = 2 * time.Minute
	perMachine = 50 * time.Millisecond
	// grace is the wait for the machines that a rotation can do without.
	grace = 10 * time.Second
	// longestStop is well within the minute for which commands wait for the controller.
	longestStop = 20 * time.Second
)

// Keys are a cluster's keys. Renewing one again for the same rotation does nothing.
type Keys interface {
	RenewAuthority(rotation string) error
	RenewMunge(rotation string) error
	// MungeFrom names the rotation that made the munge key.
	MungeFrom() string
	// Current returns the machines that are known to use the present keys.
	Current() map[string]bool
}

// Config describes a head to Around.
type Config struct {
	// State names the file that keeps the outcomes.
	State string
	Keys  Keys
	// Interrupt stops the scheduler until its next Converge. It is nil for one
	// that has no munge key.
	Interrupt func(context.Context) error
	Log       *slog.Logger
}

// Around returns a scheduler that carries out the tasks that are rotations, and
// leaves all else to the one within.
func Around(within head.Scheduler, config Config) (head.Scheduler, error) {
	done, err := host.Load[map[string]string](config.State)
	return &rotator{Config: config, within: within, done: done}, err
}

type rotator struct {
	Config
	within head.Scheduler
	// done has, by ID, each finished rotation of the orders, with its failure if any.
	done map[string]string
	// view is the last reading of the scheduler, and nil if that failed.
	view *head.View
	// open is the rotation under way, whose present wait began at since.
	open  string
	since time.Time
	// sound has the workers that had no problem just before the munge key changed.
	sound map[string]bool
}

func isRotation(task wire.Task) bool { return task.Verb == wire.TaskRotate }

func (r *rotator) Converge(ctx context.Context, orders *wire.Orders, agents map[string]head.Status) error {
	done, busy := map[string]string{}, false
	for _, task := range orders.Tasks {
		if failure, finished := r.done[task.ID]; finished {
			done[task.ID] = failure
		} else if isRotation(task) && !busy {
			// The next rotation begins only once this one's outcome is on the disk.
			busy = true
			if finished, err := r.advance(ctx, task, orders.Roster); finished && ctx.Err() == nil {
				done[task.ID] = words(err)
			}
		}
	}
	var saveErr error
	if !maps.Equal(done, r.done) {
		// An outcome that is not on the disk could be followed by a second rotation.
		if saveErr = host.Save(r.State, done); saveErr == nil {
			r.done = done
		}
	}
	if slices.ContainsFunc(orders.Tasks, isRotation) {
		rest := *orders
		rest.Tasks = slices.DeleteFunc(slices.Clone(orders.Tasks), isRotation)
		orders = &rest
	}
	return errors.Join(r.within.Converge(ctx, orders, agents), saveErr)
}

func words(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (r *rotator) Observe(ctx context.Context) (head.View, error) {
	view, err := r.within.Observe(ctx)
	if r.view = nil; err == nil {
		r.view = new(view)
	}
	for _, id := range slices.Sorted(maps.Keys(r.done)) {
		view.Tasks = append(view.Tasks, wire.TaskResult{ID: id, Error: r.done[id]})
	}
	return view, err
}

// advance takes a rotation as far as it can go now. It has an error only when finished.
func (r *rotator) advance(ctx context.Context, task wire.Task, roster []wire.Member) (finished bool, err error) {
	if r.open != task.ID {
		r.Log.Info("rotate the keys", "request", task.ID)
		r.open, r.since, r.sound = task.ID, time.Now(), map[string]bool{}
	}
	if err := r.Keys.RenewAuthority(task.ID); err != nil {
		return true, fmt.Errorf("no key has changed: %w", err)
	}
	overdue := time.Since(r.since) > patience+time.Duration(len(roster))*perMachine
	everyone, obstacle := r.obstacle(roster, task.Force)
	if obstacle == nil && !everyone && time.Since(r.since) < grace {
		return false, nil
	}
	if r.Interrupt == nil || r.Keys.MungeFrom() == task.ID {
		if obstacle != nil && overdue {
			return true, fmt.Errorf("the keys are new, but %w; each takes them when its agent is back", obstacle)
		}
		return obstacle == nil, nil
	}
	if obstacle == nil {
		obstacle = r.switchMunge(ctx, task.ID)
	}
	if obstacle != nil && overdue {
		return true, fmt.Errorf("the TLS keys are new, and the munge key is not, since %w; mend that and rotate again, or use --force", obstacle)
	}
	// The outcome waits for a reading of the controller under the new key.
	return false, nil
}

// obstacle says whether every machine has the present keys, and why the rotation
// must not go on.
func (r *rotator) obstacle(roster []wire.Member, force bool) (everyone bool, _ error) {
	current, needed := r.Keys.Current(), r.needed(roster)
	var behind []string
	everyone = true
	for _, member := range roster {
		// A node's registration shows that it and the controller share a key.
		answers := !r.sound[member.Name] || r.view != nil && r.view.Workers[member.Name].Problem == ""
		if everyone = everyone && current[member.Name]; needed[member.Name] && (!current[member.Name] || !answers) {
			behind = append(behind, member.Name)
		}
	}
	switch {
	case force:
		return everyone, nil
	case r.view == nil:
		return everyone, errors.New("the scheduler cannot be read")
	case len(behind) > 0:
		return everyone, fmt.Errorf("there is no word from %s", abridge.Some(behind))
	}
	return everyone, nil
}

// needed returns the machines on which a key that is out of date would cost a job.
// A large cluster always has others that are dead, and must not wait for them.
func (r *rotator) needed(roster []wire.Member) map[string]bool {
	needed := map[string]bool{}
	if r.view == nil {
		return needed
	}
	for _, member := range roster {
		worker, listed := r.view.Workers[member.Name]
		needed[member.Name] = member.Role == wire.RoleHead || listed && !worker.Drain && worker.State != "down"
	}
	for _, job := range r.view.Jobs {
		if job.State != "pending" {
			for _, name := range append(slices.Clip(job.Nodes), job.From) {
				needed[name] = true
			}
		}
	}
	return needed
}

// switchMunge keeps the controller stopped until the machines have the new key,
// since it would requeue a job that it could not launch.
func (r *rotator) switchMunge(ctx context.Context, rotation string) error {
	before := r.Keys.Current()
	if err := r.Interrupt(ctx); err != nil {
		return err
	}
	if err := r.Keys.RenewMunge(rotation); err != nil {
		return err
	}
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < longestStop; routine.Sleep(ctx, 50*time.Millisecond) {
		current := r.Keys.Current()
		if maps.DeleteFunc(before, func(name string, _ bool) bool { return current[name] }); len(before) == 0 {
			break
		}
	}
	r.Log.Info("change the munge key", "request", rotation, "behind", len(before))
	if r.since = time.Now(); r.view != nil {
		for name, worker := range r.view.Workers {
			r.sound[name] = worker.Problem == ""
		}
	}
	return nil
}
