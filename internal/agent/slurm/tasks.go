//go:build linux

package slurm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
)

// A deed is a task that has been carried out.
type deed struct {
	Error string `json:"error,omitempty"`
	// Controller is when the slurmctld that took the change started, and At when
	// it was made, in nanoseconds since 1970. Both are zero once Slurm has saved
	// it. If that controller ends first, the task is done again.
	Controller int64 `json:"controller,omitempty"`
	At         int64 `json:"at,omitempty"`
	// Found has the jobs that a cancellation has seen in the queue. It is saved
	// first, since one that is done again cannot tell why they have gone.
	Found string `json:"found,omitempty"`
}

// unfinished, as a deed's At with no Controller, has the task done again.
const unfinished = -1

// saveDelay is longer than slurmctld puts off saving a change.
const saveDelay = 7 * time.Second

// doTasks carries out the new tasks in order, and forgets those that have left
// the orders.
func (c *Controller) doTasks(ctx context.Context) (err error) {
	running, alive := c.daemon.Find()
	if !alive {
		return nil
	}
	deeds := map[string]deed{}
	for _, task := range c.orders.Tasks {
		d, done := c.state.Tasks[task.ID]
		done = done && (d.At == 0 || d.Controller == running.Started.UnixNano())
		if !done && err == nil {
			before := c.changed
			var refused string
			refused, err = c.doTask(ctx, task)
			d = deed{Error: refused, Found: c.state.Tasks[task.ID].Found}
			if done = err == nil; !c.changed.Equal(before) {
				d.Controller, d.At = running.Started.UnixNano(), c.changed.UnixNano()
			}
			if err != nil {
				err = fmt.Errorf("%s, for request %s: %w", task.Verb, task.ID, err)
			}
		}
		if done && d.At != 0 && c.savedSince(task.Verb, time.Unix(0, d.At)) {
			d = deed{Error: d.Error}
		}
		if done {
			deeds[task.ID] = d
		} else if d.Found != "" {
			deeds[task.ID] = deed{At: unfinished, Found: d.Found}
		}
	}
	if maps.Equal(deeds, c.state.Tasks) {
		return err
	}
	c.state.Tasks = deeds
	return errors.Join(err, c.save())
}

func (c *Controller) savedSince(verb wire.TaskVerb, at time.Time) bool {
	file := "node_state"
	if verb == wire.TaskCancel {
		file = "job_state"
	}
	info, err := os.Stat(filepath.Join(c.stateDir(), file))
	return err == nil && info.ModTime().After(at) || time.Since(at) > saveDelay
}

func (c *Controller) results() (results []wire.TaskResult) {
	for _, task := range c.orders.Tasks {
		if d, done := c.state.Tasks[task.ID]; done && d.At == 0 {
			results = append(results, wire.TaskResult{ID: task.ID, Error: d.Error})
		}
	}
	return results
}

// doTask does what it can of a task, and says what it could not. With an error,
// the task is tried again.
func (c *Controller) doTask(ctx context.Context, task wire.Task) (refused string, err error) {
	declared := c.state.Good.nodes(c.Cluster)
	now, err := c.keepReasons(ctx, declared)
	if err != nil {
		return "", err
	}
	switch task.Verb {
	case wire.TaskCancel:
		return c.cancelNamed(ctx, now, task)
	case wire.TaskDismiss:
		c.pardon(task)
	case wire.TaskCordon, wire.TaskDrain, wire.TaskEvict, wire.TaskUncordon:
	default:
		return fmt.Sprintf("this head's agent cannot %q", task.Verb), nil
	}
	moves := map[move][]string{}
	var unknown []string
	for _, name := range task.Nodes {
		n := now.byName[name]
		if _, ours := declared[name]; !ours || n == nil {
			unknown = append(unknown, name)
			continue
		}
		for _, m := range taskMoves(task, n) {
			moves[m] = append(moves[m], name)
		}
	}
	if len(unknown) > 0 {
		refused = printable("Slurm has no node of muster's named " + strings.Join(unknown, ", "))
	}
	return refused, c.closeNodes(ctx, moves)
}

func taskMoves(task wire.Task, n *node) (moves []move) {
	if task.Verb == wire.TaskDismiss {
		return nil
	}
	if task.Verb == wire.TaskUncordon {
		// The node becomes muster's, which opens it unless it has cause not to.
		if n.closed() && !n.closedByMuster() {
			moves = append(moves, move{drain, reasonVacant})
		}
		return moves
	}
	reason := n.rawReason
	if !n.closedByPerson() {
		reason = personsReason(task.Reason)
		moves = append(moves, move{drain, reason})
	}
	// An idle node is downed too, since a job may arrive before the drain does.
	if task.Verb == wire.TaskEvict {
		moves = append(moves, move{down, reason})
	}
	return moves
}

// personsReason returns one that cannot be taken for muster's or Slurm's.
func personsReason(text string) string {
	text = strings.TrimSpace(printable(text))
	// scontrol drops a quotation mark at either end.
	if strings.HasPrefix(text, `"`) || strings.HasSuffix(text, `"`) {
		text = strings.ReplaceAll(text, `"`, "'")
	}
	if !(&node{drain: true, reason: text}).closedByPerson() {
		text = strings.TrimSuffix("cordoned: "+text, ": ")
	}
	return text
}

// cancelNamed cancels those of the jobs that are in the queue, and names the rest.
func (c *Controller) cancelNamed(ctx context.Context, now *snapshot, task wire.Task) (refused string, err error) {
	queued := map[string]bool{}
	for _, job := range now.jobs {
		queued[wholeJob(job.ID)] = true
	}
	var found, missing []string
	earlier := strings.Fields(c.state.Tasks[task.ID].Found)
	for _, id := range task.Jobs {
		if queued[wholeJob(id)] {
			found = append(found, id)
		} else if !slices.Contains(earlier, id) {
			missing = append(missing, id)
		}
	}
	if len(earlier) == 0 && len(found) > 0 {
		if c.state.Tasks == nil {
			c.state.Tasks = map[string]deed{}
		}
		c.state.Tasks[task.ID] = deed{At: unfinished, Found: strings.Join(found, " ")}
		if err := c.save(); err != nil {
			// Cancelling a job may be how a full disk is to be mended.
			c.Log.Warn("record a cancellation", "error", err)
		}
	}
	if len(missing) > 0 {
		refused = printable("the queue has no job " + strings.Join(missing, ", "))
	}
	if err = c.cancel(ctx, found); err == nil {
		return refused, nil
	}
	// If the controller answers, it has refused, and would again.
	if _, readErr := c.read(ctx); readErr != nil {
		return "", err
	}
	return printable(err.Error()), nil
}

// wholeJob returns the ID of the array or heterogeneous job that an ID is part of.
func wholeJob(id string) string {
	if i := strings.IndexAny(id, "_+"); i >= 0 {
		return id[:i]
	}
	return id
}

// throttle is in the ID that squeue gives an array, and scancel refuses it.
var throttle = regexp.MustCompile(`%(\d+)`)

func (c *Controller) cancel(ctx context.Context, ids []string) error {
	for some := range slices.Chunk(ids, batch) {
		c.seen, c.changed = nil, time.Now()
		c.Log.Info("cancel jobs", "first", some[0], "count", len(some))
		argv := []string{"scancel", "--quiet"}
		for _, id := range some {
			argv = append(argv, throttle.ReplaceAllString(id, ""))
		}
		if _, err := command(ctx, time.Minute, argv...); err != nil {
			return err
		}
	}
	return nil
}
