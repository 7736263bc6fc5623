package gpu

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
)

// Diagnose reads the GPUs afresh and runs the short diagnostic. It returns the
// fault that then stands, if one does. A diagnostic that cannot be run is no fault.
func (m *Monitor) Diagnose(ctx context.Context) error {
	m.mu.Lock()
	wanted := m.judge.wanted
	m.mu.Unlock()
	if wanted > 0 {
		if err := m.using(ctx, func(p *poller) error { return m.diagnose(ctx, p) }); err != nil {
			return fmt.Errorf("diagnose the GPUs: %w", err)
		}
	}
	if fault := m.Condition().Fault; fault != nil {
		return errors.New(fault.Reason)
	}
	return nil
}

var listedGPU = regexp.MustCompile(`(?m)^GPU (\d{1,4}): .*\(UUID: (\S+)\)`)

func (m *Monitor) diagnose(ctx context.Context, p *poller) error {
	if m.sample(ctx, p) == secondLook {
		routine.Sleep(ctx, secondLook)
		m.sample(ctx, p)
	}
	var result sample
	if reply, err := p.askDCGM(ctx, true); err == nil {
		s, others := fromDCGM(reply)
		for _, failure := range others {
			m.config.Log.Warn("DCGM's diagnostic objects to something other than the hardware", "code", failure.Code, "text", plain(failure.Text))
		}
		result = s
	} else if list, err := p.list(ctx, "-L"); err == nil {
		for _, match := range listedGPU.FindAllStringSubmatch(list, -1) {
			index, _ := strconv.Atoi(match[1])
			result.readings = append(result.readings, Reading{Index: index, UUID: plain(match[2])})
		}
	} else if ctx.Err() == nil {
		m.config.Log.Warn("no GPU diagnostic can be run", "error", err)
	}
	m.update(false, func(j *judge) {
		for _, r := range result.readings {
			j.meet(r)
		}
		for _, verdict := range result.verdicts {
			j.find(time.Now(), verdict)
		}
		if found := len(result.readings); found > 0 && found < j.wanted {
			j.find(time.Now(), j.missing(result.readings))
		}
	})
	return ctx.Err()
}

// Reset resets the GPUs, which no job may be using, and on success forgets the
// fault. What calls for more than a reset, or is logged from the reset on, is a new one.
func (m *Monitor) Reset(ctx context.Context) error {
	err := m.using(ctx, func(p *poller) error {
		err := p.reset(ctx, func() { m.update(false, func(*judge) { m.resetting = true }) })
		m.update(true, func(j *judge) {
			if err == nil {
				left := slices.DeleteFunc(j.Findings, func(f finding) bool { return !worse(j.action(f), wire.ActionReset) })
				j.Findings, j.Reset = nil, time.Now()
				for _, found := range slices.Concat(left, m.meanwhile) {
					j.find(j.Reset, found)
				}
			}
			m.resetting, m.meanwhile = false, nil
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("reset the GPUs: %w", err)
	}
	return nil
}

// reset takes all the GPUs together, as those behind an NVSwitch need. It calls
// begin once nothing of ours uses them, since each use of a hung GPU logs another Xid.
func (p *poller) reset(ctx context.Context, begin func()) (err error) {
	const limit = 3 * time.Minute
	p.stopDCGM()
	p.retry = time.Time{}
	for _, unit := range slices.Backward(p.Services) {
		// A unit that is enabled and not active may be one that an interrupted reset stopped.
		_, inactive := host.Run(ctx, p.patience, "systemctl", "is-active", unit)
		if _, disabled := host.Run(ctx, p.patience, "systemctl", "is-enabled", unit); inactive != nil && disabled != nil {
			continue
		}
		defer func() {
			if _, failed := host.Run(context.WithoutCancel(ctx), limit, "systemctl", "start", unit); inactive == nil {
				err = errors.Join(err, failed)
			}
		}()
		if _, err := host.Run(ctx, limit, "systemctl", "stop", unit); err != nil {
			return err
		}
	}
	begin()
	_, err = host.Run(ctx, limit, p.SMI, "--gpu-reset")
	return err
}
