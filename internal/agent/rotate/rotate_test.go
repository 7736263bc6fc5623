//go:build linux

package rotate_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/rotate"
	"github.com/muster-hpc/muster/internal/wire"
)

// A cluster is a scheduler and keys, whose machines take a key at once unless they are mute.
type cluster struct {
	view       head.View
	unreadable error
	mute       map[string]bool
	// fallsMute goes out of touch as the munge key changes.
	fallsMute string
	// strays does not register again.
	strays           string
	authority, munge string
	steps            []string
}

func (c *cluster) Converge(_ context.Context, orders *wire.Orders, _ map[string]head.Status) error {
	if len(orders.Tasks) > 0 {
		return errors.New("the scheduler was given a rotation")
	}
	return nil
}

func (c *cluster) Observe(context.Context) (head.View, error) { return c.view, c.unreadable }

func (c *cluster) renew(what string, from *string, rotation string) error {
	if *from != rotation {
		*from, c.steps = rotation, append(c.steps, what)
	}
	return nil
}

func (c *cluster) RenewAuthority(id string) error { return c.renew("authority", &c.authority, id) }
func (c *cluster) MungeFrom() string              { return c.munge }

func (c *cluster) RenewMunge(id string) error {
	c.mute[c.fallsMute] = true
	c.view.Workers = maps.Clone(c.view.Workers)
	c.view.Workers[c.strays] = head.Worker{Problem: "slurmd has not registered"}
	return c.renew("munge", &c.munge, id)
}

func (c *cluster) Current() map[string]bool {
	current := map[string]bool{"head": true, "login": true, "busy": true, "idle": true, "dead": true}
	maps.DeleteFunc(current, func(name string, _ bool) bool { return c.mute[name] })
	return current
}

// run makes passes until every task has its result, and returns the last one's. With
// crash set, each pass is a new agent's second.
func (c *cluster) run(t *testing.T, crash, kubernetes bool, tasks ...wire.Task) string {
	t.Helper()
	orders := &wire.Orders{Tasks: tasks, Roster: []wire.Member{{Name: "head", Role: wire.RoleHead}, {Name: "login"}, {Name: "busy"}, {Name: "idle"}, {Name: "dead"}}}
	config := rotate.Config{State: filepath.Join(t.TempDir(), "rotations.json"), Keys: c, Log: slog.New(slog.DiscardHandler)}
	if !kubernetes {
		config.Interrupt = func(context.Context) error {
			c.steps = append(c.steps, "stop")
			return nil
		}
	}
	var scheduler head.Scheduler
	for range 300 {
		var view head.View
		var err error
		if scheduler == nil || crash {
			scheduler, err = rotate.Around(c, config)
		}
		for range 2 {
			if err = errors.Join(err, scheduler.Converge(t.Context(), orders, nil)); err != nil {
				t.Fatal(err)
			}
			view, _ = scheduler.Observe(t.Context())
			time.Sleep(time.Second)
		}
		if len(view.Tasks) == len(tasks) {
			return view.Tasks[len(tasks)-1].Error
		}
	}
	t.Fatalf("no result, after %q", c.steps)
	return ""
}

func TestTheMungeKeyChangesOnlyWhenNoJobWouldBeCutOff(t *testing.T) {
	const whole, half = "authority stop munge", "authority"
	for name, tc := range map[string]struct {
		mute, fallsMute, strays              string
		force, unreadable, crash, kubernetes bool
		twice                                bool
		steps, says                          string
	}{
		"all in touch":                        {steps: whole},
		"a node that is down is left behind":  {mute: "dead", steps: whole},
		"a drained node with a job is needed": {mute: "busy", steps: half, says: "munge key is not, since there is no word from busy"},
		"an open node is needed":              {mute: "idle", steps: half, says: "no word from idle"},
		"the source of an srun is needed":     {mute: "login", steps: half, says: "no word from login"},
		"unknown jobs are not absent":         {unreadable: true, steps: half, says: "cannot be read"},
		"force needs nobody":                  {mute: "busy", unreadable: true, force: true, steps: whole},
		"a node that misses the key is named": {fallsMute: "busy", steps: whole, says: "the keys are new, but there is no word from busy"},
		"so is one that Slurm has lost":       {strays: "idle", steps: whole, says: "no word from idle"},
		"Kubernetes has no munge":             {kubernetes: true, steps: half},
		"crashes repeat nothing":              {crash: true, twice: true, steps: whole + " " + whole},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := &cluster{mute: map[string]bool{tc.mute: true}, fallsMute: tc.fallsMute, strays: tc.strays, view: head.View{
					Workers: map[string]head.Worker{"busy": {State: "mixed", Drain: true}, "idle": {State: "idle"}, "dead": {State: "down"}},
					Jobs:    []wire.Job{{State: "running", Nodes: []string{"busy"}, From: "login"}},
				}}
				if tc.unreadable {
					c.unreadable = errors.New("timed out")
				}
				tasks := []wire.Task{{ID: "a", Verb: wire.TaskRotate, Force: tc.force}}
				if tc.twice {
					tasks = append(tasks, wire.Task{ID: "b", Verb: wire.TaskRotate})
				}
				said := c.run(t, tc.crash, tc.kubernetes, tasks...)
				if steps := strings.Join(c.steps, " "); steps != tc.steps || !strings.Contains(said, tc.says) || tc.says == "" && said != "" {
					t.Errorf("did %q and said %q, want %q and %q", steps, said, tc.steps, tc.says)
				}
			})
		})
	}
}
