//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

const (
	// setupLimit allows for building a driver's modules.
	setupLimit  = 2 * time.Hour
	setupRecord = host.LibDir + "/setup.json"
	// rebootAgain is how long a reboot has to end this process.
	rebootAgain = 5 * time.Minute
)

// A setupRun is the text that last succeeded, and the boot in which it did.
type setupRun struct {
	Digest string `json:"digest"`
	Boot   string `json:"boot"`
}

func newSetup() *lifecycle {
	return &lifecycle{process: host.Daemon{Name: wire.LogSetup}, limit: setupLimit, grace: lifecycleGrace, retry: firstRetry}
}

// setUp returns nil once the host's setup script has succeeded and the host has
// rebooted. The text changes only with the instance ID, so no job is on it meanwhile.
func (m *machine) setUp(ctx context.Context) error {
	if blank(m.Setup) {
		return nil
	}
	boot, bootErr := bootID()
	last, err := host.Load[setupRun](setupRecord)
	if err := errors.Join(bootErr, err); err != nil {
		return err
	}
	if digest := host.Digest(m.Setup); last.Digest != digest {
		env := []string{"MUSTER_POOL=" + m.Pool, "MUSTER_NODE=" + m.Name, "HOME=/root", "DEBIAN_FRONTEND=noninteractive"}
		if err := m.setup.converge(ctx, m.Setup, true, env); err != nil {
			// A text that has begun may have undone the last one's work.
			return errors.Join(err, host.Save(setupRecord, setupRun{}))
		}
		last = setupRun{digest, boot}
		if err := host.Save(setupRecord, last); err != nil {
			return err
		}
	}
	if last.Boot != boot {
		return nil
	}
	if time.Since(m.rebooted) > rebootAgain {
		if err := host.Reboot(); err != nil {
			return fmt.Errorf("reboot after the setup script: %w", err)
		}
		m.rebooted = time.Now()
	}
	return errors.New("rebooting after the setup script")
}
