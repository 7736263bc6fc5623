//go:build linux

package slurm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster-hpc/muster/internal/wire"
)

// claim keeps a new cluster from running the queue of a deleted one whose state
// disk it was given. It takes two signs, since a mistake would end every job: the
// orders were founded at another time, and none of their machines is known here.
// A cluster that has lost its orders still has its machines, and one with a new
// head still has its orders.
func (c *Controller) claim(ctx context.Context) error {
	founded, roster := c.orders.Founded, c.orders.Roster
	if founded.IsZero() {
		return nil
	}
	if !c.state.Founded.IsZero() && !c.state.Founded.Equal(founded) && !slices.ContainsFunc(roster, c.knows) {
		if len(roster) == 0 {
			return errors.New("waiting for a roster, to tell whether the state disk is this cluster's")
		}
		if err := c.setAside(ctx); err != nil {
			return fmt.Errorf("set aside the queue of the earlier cluster %s: %w", c.Cluster, err)
		}
	}
	services := map[string]string{}
	maps.Copy(services, c.state.Services)
	for _, member := range roster {
		if member.Role != wire.RoleWorker {
			services[member.Name] = member.InstanceID
		}
	}
	if c.state.Founded.Equal(founded) && maps.Equal(services, c.state.Services) {
		return nil
	}
	c.state.Founded, c.state.Services = founded, services
	return c.save()
}

func (c *Controller) knows(member wire.Member) bool {
	return member.InstanceID == c.state.Services[member.Name] || member.InstanceID == c.state.Boots[member.Name].InstanceID
}

// setAside deletes nothing. The state is replaced last, so that it is all done
// again after a crash.
func (c *Controller) setAside(ctx context.Context) error {
	dir := filepath.Join(c.Dir, "earlier", c.state.Founded.UTC().Format("2006-01-02T15.04.05"))
	c.Log.Warn("set aside an earlier cluster's queue and accounting", "in", dir)
	if err := errors.Join(c.stopAll(ctx), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	for _, name := range []string{controllerDir, accountingDir, "backups"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			continue
		}
		if err := os.Rename(filepath.Join(c.Dir, name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := errors.Join(os.MkdirAll(c.stateDir(), 0o700), c.sync()); err != nil {
		return err
	}
	c.Publish("")
	clear(c.busyAt)
	return c.change(func(s *state) { *s = state{Opened: map[string]string{}} })
}
