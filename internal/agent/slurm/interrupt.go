//go:build linux

package slurm

import (
	"context"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
)

// launchTime is left for the steps that the controller has granted to reach their nodes.
const launchTime = time.Second

// Interrupt stops the controller, and the next Converge starts it again. Meanwhile
// no job is launched, and commands wait for it. They sign a request only once they
// have connected, so they use whichever munge key their machine has by then.
func (c *Controller) Interrupt(ctx context.Context) error {
	if _, alive := c.daemon.Find(); !alive || c.state.Good == nil {
		return nil
	}
	if err := c.survivable(ctx, c.render(c.state.Good, c.stateDir()).text(false)); err != nil {
		return err
	}
	c.seen = nil
	if err := c.stop(ctx); err != nil {
		return err
	}
	routine.Sleep(ctx, launchTime)
	return ctx.Err()
}
