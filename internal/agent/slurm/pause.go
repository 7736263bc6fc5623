//go:build linux

package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// A pause is a stop of the controller for one closure of one head.
type pause struct {
	Order      int64     `json:"order"`
	InstanceID string    `json:"instanceId"`
	Since      time.Time `json:"since"`
	// Synced is set once the controller's state is on the disk.
	Synced bool `json:"-"`
}

func (p pause) covers(member wire.Member) bool {
	return !p.Since.IsZero() && p.Order == member.Close.Order && p.InstanceID == member.InstanceID
}

// A warning follows the configuration that waits out a head's absence, from the
// controller to the other machines.
type warning struct {
	order  int64
	since  time.Time
	spread bool
}

func (w warning) covers(member wire.Member) bool { return w.spread && w.order == member.Close.Order }

// laggardWait is the longest that other machines hold up the head's closure.
const laggardWait = time.Minute

func (c *Controller) self() wire.Member {
	if i := slices.IndexFunc(c.orders.Roster, func(m wire.Member) bool { return m.Name == c.Name }); i >= 0 {
		return c.orders.Roster[i]
	}
	return wire.Member{}
}

// paused reports whether the controller must stay stopped. A replacement head
// is never given its predecessor's Final.
func (c *Controller) paused() bool {
	self := c.self()
	return self.Close.Final && c.state.Pause.covers(self) && time.Since(c.state.Pause.Since).Abs() < wire.HeadPause
}

func (c *Controller) pauseAck() map[string]wire.Ack {
	p := c.state.Pause
	if !p.Synced {
		return nil
	}
	return map[string]wire.Ack{c.Name: {Order: p.Order, InstanceID: p.InstanceID, Empty: true, Stopped: true}}
}

// tendHosts carries out what closures ask for beyond closing nodes: it ends the
// interactive jobs of evicted machines, and stops the controller of a head that
// is about to be deleted.
func (c *Controller) tendHosts(ctx context.Context, agents map[string]head.Status) error {
	evicted := map[string]bool{}
	for _, member := range c.orders.Roster {
		if member.Close.Evict {
			evicted[member.Name] = true
		}
	}
	self := c.self()
	c.followWarning(self, agents)
	due := self.Close.Final && c.warned.covers(self) && !c.state.Pause.covers(self)
	if !due && len(evicted) == 0 {
		return nil
	}
	c.seen = nil
	now, err := c.read(ctx)
	if err != nil {
		return err
	}
	var doomed []string
	for _, job := range c.placed(now.jobs) {
		if evicted[job.From] && job.State != "completing" {
			doomed = append(doomed, job.ID)
		}
		due = due && job.From != c.Name
	}
	if err := c.cancel(ctx, doomed); err != nil || !due {
		return err
	}
	begun := pause{Order: self.Close.Order, InstanceID: self.InstanceID, Since: time.Now().UTC()}
	if err := c.change(func(s *state) { s.Pause = begun }); err != nil {
		return err
	}
	return c.halt(ctx)
}

func (c *Controller) followWarning(self wire.Member, agents map[string]head.Status) {
	if self.Close == (wire.Closure{}) || self.Close.Order != c.warned.order {
		c.warned = warning{order: self.Close.Order}
	}
	if self.Close == (wire.Closure{}) || c.warned.spread {
		return
	}
	conf := c.render(c.state.Good, c.stateDir())
	// The file is written only when the controller is started on it.
	if text, err := os.ReadFile(ConfPath); err != nil || string(text) != conf.text(false) || !c.state.Good.HeadLeaving {
		return
	}
	if c.warned.since.IsZero() {
		c.warned.since = time.Now()
	}
	c.warned.spread = time.Since(c.warned.since) > laggardWait || !lagging(c.orders.Roster, agents, c.state.Opened, host.Digest(conf.common))
}

// lagging reports whether a machine that may run Slurm has another slurm.conf.
func lagging(roster []wire.Member, agents map[string]head.Status, opened map[string]string, digest string) bool {
	return slices.ContainsFunc(roster, func(m wire.Member) bool {
		has := agents[m.Name].SlurmConf
		return m.Role != wire.RoleHead && has != digest && (has != "" || opened[m.Name] == m.InstanceID)
	})
}

// halt stops the controller, which saves its state as it ends.
func (c *Controller) halt(ctx context.Context) error {
	c.seen = nil
	if _, alive := c.daemon.Find(); !alive && c.state.Pause.Synced {
		return nil
	}
	c.Log.Info("stop slurmctld", "until", c.state.Pause.Since.Add(wire.HeadPause))
	if err := c.stop(ctx); err != nil {
		return err
	}
	// A newer MariaDB may not be able to recover an older one's crash.
	if err := c.database.keeper.Stop(ctx); err != nil {
		c.Log.Warn("stop the accounting database", "error", err)
	}
	if err := c.sync(); err != nil {
		return err
	}
	c.state.Pause.Synced = true
	return nil
}

func (c *Controller) sync() error {
	disk, err := os.Open(c.Dir)
	if err != nil {
		return err
	}
	if err := errors.Join(unix.Syncfs(int(disk.Fd())), disk.Close()); err != nil {
		return fmt.Errorf("sync the state disk: %w", err)
	}
	return nil
}
