//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/link"
	"github.com/muster-hpc/muster/internal/agent/slurm"
	"github.com/muster-hpc/muster/internal/wire"
)

// driverPatience is how long a machine may show no GPU at all before that is a
// fault. Some images load their driver well after the boot.
const driverPatience = 5 * time.Minute

// A monitor is what a worker needs of gpu.Monitor.
type monitor interface {
	Configure(health wire.Health, gpus int)
	Condition() wire.Condition
	Diagnose(context.Context) error
	Reset(context.Context) error
	Raise(action wire.Action, reason string)
	Forget(id string)
}

// A chart is what has been done for a worker's health in this boot.
type chart struct {
	Checked time.Time `json:"checked,omitzero"`
	// GPUs is the count that the machine was last judged by.
	GPUs int `json:"gpus,omitempty"`
	// Pending is a fault that the monitor has forgotten, or is about to. It
	// stands until the checks have passed again.
	Pending *wire.Fault `json:"pending,omitempty"`
	// Reset is the ID of the last fault for which a reset was begun.
	Reset       string `json:"reset,omitempty"`
	Resetting   bool   `json:"resetting,omitempty"`
	ResetFailed string `json:"resetFailed,omitempty"`
}

// health runs a worker's checks and resets. Finding faults is the monitor's
// work, and waits for nothing here.
type health struct {
	node    string
	monitor monitor
	// path keeps the chart, and proven is provenConf.
	path, proven string
	// devices is countDevices, and vacant says why a job may be on the machine.
	devices func(ctx context.Context, want int) ([]string, error)
	vacant  func(context.Context) error
	changed func()
	log     *slog.Logger

	work task
	// driverless is since when there has been no GPU device. Only tend uses it.
	driverless time.Time

	mu    sync.Mutex
	chart chart
	// want is how many GPUs slurm.conf gives the node, once declared is set.
	want     int
	declared bool
}

// load takes over from the boot's last agent.
func (h *health) load() {
	saved, err := host.Load[*chart](h.path)
	if err != nil {
		h.log.Warn("read the record of the checks", "error", err)
	}
	if saved != nil {
		h.chart = *saved
	} else if info, err := os.Stat(h.proven); err == nil {
		// The chart was lost or never saved, but the node was found fit, and it may have jobs.
		h.chart.Checked = info.ModTime().UTC().Truncate(time.Second)
	}
	if h.chart.Resetting {
		h.chart.Resetting, h.chart.ResetFailed = false, "the agent stopped during the reset"
	}
}

// joined reports whether slurmd, or the kubelet, has run in this boot. Before that there is no job.
func (h *health) joined() bool {
	_, err := os.Stat(h.proven)
	return err == nil
}

// configure goes by slurm.conf, not by the catalogue, in which a mistaken count
// would otherwise fault every running machine of a type at once.
func (h *health) configure(a *link.Assignment) {
	proven, _ := os.ReadFile(h.proven)
	_, want, err := slurm.DeclaredGPUs(cmp.Or(a.SlurmConf, string(proven)), h.node)
	if a.Join != nil {
		want = a.Join.GPUs
	} else if err != nil {
		return // Starting slurmd reports it.
	}
	h.monitor.Configure(a.Health, want)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.want, h.declared = want, true
}

func (h *health) read() (c chart, want int, declared bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.chart, h.want, h.declared
}

// write changes the chart. Only tend calls it. The change holds for this
// process even if it cannot be saved.
func (h *health) write(change func(*chart)) {
	h.mu.Lock()
	change(&h.chart)
	next := h.chart
	h.mu.Unlock()
	if err := host.Save(h.path, next); err != nil {
		h.log.Warn("record the checks", "error", err)
	}
	h.changed()
}

// condition never waits for a check or a reset.
func (h *health) condition() wire.Condition {
	// A fault is pending before the monitor forgets it, so it is in one of the
	// two if they are read in this order.
	condition := h.monitor.Condition()
	c, _, _ := h.read()
	if fault := cmp.Or(condition.Fault, c.Pending); fault != nil {
		own := *fault
		if own.ID == c.Reset {
			own.ResetFailed = c.ResetFailed
		}
		condition.Fault = &own
	}
	condition.Checked = c.Checked
	return condition
}

// converge returns an error that is not harmless while slurmd must not start.
// Sound says that the rest of the machine, with its mounts, is in order.
func (h *health) converge(ctx context.Context, a *link.Assignment, sound bool) error {
	if _, _, declared := h.read(); !declared {
		return nil
	}
	err := h.work.run(ctx, a.Digest, "checking its GPUs", func() error { return h.tend(ctx, a, sound) })
	switch now := h.condition(); {
	case h.joined(), now.Fault != nil && a.Health.ReportOnly, now.Fault == nil && !now.Checked.IsZero():
		if err != nil {
			return harmless{err}
		}
		return nil
	case now.Fault != nil:
		return errors.New(now.Fault.Reason)
	case err == nil && sound:
		return errors.New("its checks have not run yet")
	}
	return err
}

func (h *health) tend(ctx context.Context, a *link.Assignment, sound bool) error {
	c, want, _ := h.read()
	// A fault that was found under another count may have been the catalogue's.
	if fault := h.monitor.Condition().Fault; fault != nil && (fault.ID == a.Pardon || c.GPUs != 0 && c.GPUs != want && fault.Xid == 0 && fault.GPU == "") {
		h.log.Info("forget the fault", "reason", fault.Reason)
		h.write(func(c *chart) { c.Pending = fault })
		h.monitor.Forget(fault.ID)
	}
	if c.GPUs != want {
		h.write(func(c *chart) { c.GPUs = want })
	}
	if fault := h.condition().Fault; fault != nil && fault.ID == a.Reset && fault.ID != c.Reset {
		if err := h.vacant(ctx); err != nil {
			return fmt.Errorf("the reset of its GPUs waits: %w", err)
		}
		h.reset(ctx, fault)
	}
	switch c, _, _ = h.read(); {
	case c.Pending == nil && (!c.Checked.IsZero() || h.joined()), h.monitor.Condition().Fault != nil:
	case a.Health.ReportOnly && h.joined():
		// The node is open, so there is no time at which it is sure to have no job.
		h.write(func(c *chart) { c.Pending = nil })
	case sound:
		if err := h.vacant(ctx); err != nil {
			return fmt.Errorf("its checks wait: %w", err)
		}
		return h.check(ctx, want)
	}
	return nil
}

func (h *health) reset(ctx context.Context, fault *wire.Fault) {
	h.log.Info("reset the GPUs", "reason", fault.Reason)
	h.write(func(c *chart) { c.Pending, c.Reset, c.Resetting, c.ResetFailed = fault, fault.ID, true, "" })
	err := h.monitor.Reset(ctx)
	if ctx.Err() == nil {
		h.write(func(c *chart) { c.Resetting, c.ResetFailed = false, summary(err) })
	}
}

// check returns an error only if it came to no verdict.
func (h *health) check(ctx context.Context, want int) error {
	devices, err := h.devices(ctx, want)
	if len(devices) == 0 && h.driverless.IsZero() {
		h.driverless = time.Now()
	}
	switch {
	case len(devices) > want, err != nil && len(devices) == 0 && time.Since(h.driverless) < driverPatience:
		// No repair mends a catalogue that gives too few.
		return err
	case err != nil:
		h.monitor.Raise(wire.ActionReboot, err.Error())
	case want > 0:
		err = h.monitor.Diagnose(ctx)
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		h.write(func(c *chart) { c.Pending, c.Checked = nil, time.Now().UTC().Truncate(time.Second) })
	} else if h.monitor.Condition().Fault == nil {
		return err
	}
	return nil
}
