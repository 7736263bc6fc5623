//go:build linux

package slurm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/muster-hpc/muster/internal/agent/accounting"
	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// An upgrade lasts from a backup until the newer controller answers.
type upgrade struct {
	// From is the release of the backup, and Good and Fresh are as they were then.
	From  release  `json:"from"`
	Good  *layout  `json:"good"`
	Fresh []string `json:"fresh,omitempty"`
	// Started is set from before the newer controller starts until it is seen to
	// have ended without answering. It may meanwhile have started jobs, which the
	// backup knows nothing of.
	Started bool `json:"started,omitempty"`
	// Restoring is set while the backup is being put back.
	Restoring bool `json:"restoring,omitempty"`
}

func (c *Controller) backupDir(of release) string {
	return filepath.Join(c.Dir, "backups", of.String())
}

// adapt hands the saved state to the release that is installed, or says why that
// must not touch it.
func (c *Controller) adapt(ctx context.Context, found release) error {
	if u := c.state.Upgrade; u != nil && !u.Started && (found != c.state.Release || u.Restoring) {
		if err := c.restore(ctx); err != nil {
			return fmt.Errorf("restore the state of Slurm %s: %w", u.From, err)
		}
	}
	owner := c.state.Release
	switch {
	case found == owner:
		return nil
	case owner == 0 || c.state.Good == nil:
		return c.change(func(s *state) { s.Release = found })
	case found < owner:
		return fmt.Errorf("%w: this head has Slurm %s, and Slurm %s has already run the queue, which an older release would lose; "+
			"give the head an image with %[3]s again", head.ErrRejected, found, owner)
	case !found.reads(owner):
		return fmt.Errorf("%w: this head has Slurm %s, which cannot read the state of %s; nothing was changed: "+
			"give the head an image with %[3]s again, and upgrade by way of a release between them", head.ErrRejected, found, owner)
	}
	if err := c.backUp(ctx, owner); err != nil {
		return fmt.Errorf("back up the state of Slurm %s before %s reads it: %w", owner, found, err)
	}
	good := *c.state.Good // A retreat changes the original.
	return c.change(func(s *state) { s.Release, s.Upgrade = found, &upgrade{From: owner, Good: &good, Fresh: s.Fresh} })
}

func (c *Controller) stopAll(ctx context.Context) error {
	c.seen = nil
	return errors.Join(c.stop(ctx), c.database.keeper.Stop(ctx))
}

// backUp copies the database's files, where a dump would need a MariaDB to read
// them first, and this head's may be newer too. Only the latest backup is kept.
func (c *Controller) backUp(ctx context.Context, of release) error {
	dir := c.backupDir(of)
	c.Log.Info("back up Slurm's state", "to", dir)
	if err := c.stopAll(ctx); err != nil {
		return err
	}
	if err := c.copyState(ctx, c.Dir, dir); err != nil {
		// A copy that has filled the disk would stop the older release too.
		return errors.Join(err, os.RemoveAll(dir))
	}
	all, _ := filepath.Glob(filepath.Join(filepath.Dir(dir), "*"))
	for _, other := range all {
		if other != dir {
			_ = os.RemoveAll(other) // It only takes room.
		}
	}
	return nil
}

func (c *Controller) restore(ctx context.Context) error {
	u := *c.state.Upgrade
	dir := c.backupDir(u.From)
	c.Log.Warn("restore Slurm's state", "from", dir)
	if _, err := os.Stat(filepath.Join(dir, controllerDir)); err != nil {
		return err
	}
	u.Restoring = true
	if err := errors.Join(c.stopAll(ctx), c.change(func(s *state) { s.Upgrade = &u })); err != nil {
		return err
	}
	if err := c.copyState(ctx, dir, c.Dir); err != nil {
		return err
	}
	return c.change(func(s *state) { s.Release, s.Upgrade, s.Good, s.Fresh = u.From, nil, u.Good, u.Fresh })
}

// copyState replaces the controller's and the database's files in one directory
// with those of another.
func (c *Controller) copyState(ctx context.Context, from, to string) error {
	for _, name := range []string{controllerDir, accountingDir} {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		if err := errors.Join(os.MkdirAll(to, 0o700), os.RemoveAll(target)); err != nil {
			return err
		}
		if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if _, err := host.Run(ctx, time.Hour, "cp", "-a", "--", source, target); err != nil {
			return err
		}
	}
	return c.sync()
}

// awaitUpgrade says what must come before the newer controller: a head that will
// not have to be undone, and slurmdbd, which may not be older than its controller.
func (c *Controller) awaitUpgrade(ctx context.Context, self head.Status) error {
	if u := c.state.Upgrade; u == nil || u.Started {
		return nil
	}
	if !self.Ready {
		return fmt.Errorf("the upgrade to Slurm %s waits for the head to be ready", c.state.Release)
	}
	if c.state.Good.Accounting == nil {
		return nil
	}
	wish := accounting.Wish{Cluster: c.Cluster, Dir: filepath.Join(c.Dir, accountingDir), Accounting: &wire.Accounting{}, Upgrading: true}
	if err := c.database.keeper.Tend(ctx, wish, c.Log).Err; err != nil {
		return fmt.Errorf("the upgrade to Slurm %s waits for slurmdbd to convert its database: %w", c.state.Release, err)
	}
	return nil
}

// markStarted comes before each start of the controller.
func (c *Controller) markStarted(started bool) error {
	if c.state.Upgrade == nil || c.state.Upgrade.Started == started {
		return nil
	}
	u := *c.state.Upgrade
	u.Started = started
	return c.change(func(s *state) { s.Upgrade = &u })
}

// followUpgrade ends an upgrade when the controller answers, and leaves the way
// back open if it has stopped instead.
func (c *Controller) followUpgrade(ctx context.Context) error {
	if c.state.Upgrade == nil {
		return nil
	}
	if _, err := c.read(ctx); err == nil {
		c.Log.Info("Slurm is upgraded", "from", c.state.Upgrade.From, "to", c.state.Release)
		return c.change(func(s *state) { s.Upgrade = nil })
	}
	if _, alive := c.daemon.Find(); alive || ctx.Err() != nil {
		return nil
	}
	return c.markStarted(false)
}
