//go:build linux

package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// choose makes the next layout the good one, if Slurm accepts it, and reports
// whether the good one changed. It can do so and still return an error, when
// only the fallback was accepted or accounting is not yet as ordered.
func (c *Controller) choose(ctx context.Context, orders *wire.Orders) (changed bool, err error) {
	orders, accountingErr := c.withAccounting(ctx, orders)
	changed, err = c.advance(ctx, orders)
	return changed, cmp.Or(err, accountingErr)
}

func (c *Controller) advance(ctx context.Context, orders *wire.Orders) (changed bool, err error) {
	var now *snapshot
	if c.state.Good != nil {
		now, _ = c.read(ctx) // Observe reports a failure. Here it means that nothing is removed.
	}
	good := c.state.Good
	toward := func(orders *wire.Orders) *layout {
		next := good.next(orders, now, c.state.Opened)
		next.Fabric = next.fabric(good, orders, now, now.oldest(c.state.Release, c.state.Opened))
		return next
	}
	next := toward(orders)
	if err = c.vet(ctx, next, now); err != nil {
		next = toward(good.fallback(orders))
		refused := c.vet(ctx, next, now)
		if errors.Is(refused, head.ErrRejected) && next.topology(c.Cluster) != "" {
			// Machines do better to join without a topology than not at all.
			next.Fabric.Places, next.Fabric.Domains, next.Fabric.Blocks = nil, nil, false
			refused = c.vet(ctx, next, now)
		}
		if refused != nil {
			return false, err
		}
	}
	if reflect.DeepEqual(next, good) {
		return false, err
	}
	fresh := slices.Concat(c.state.Fresh, next.added(c.Cluster, good))
	if saveErr := c.change(func(s *state) { s.Good, s.Fresh = next, fresh }); saveErr != nil {
		return false, saveErr
	}
	return true, err
}

// vet says why a layout cannot follow the good one.
func (c *Controller) vet(ctx context.Context, next *layout, now *snapshot) error {
	if reflect.DeepEqual(next, c.state.Good) {
		return nil
	}
	extra := parseExtra(next.ExtraConf)
	if err := cmp.Or(extra.check(c.fixed("")), next.checkScripts(extra), next.checkFeatures(), c.checkAccounting(next.Accounting, extra)); err != nil {
		return fmt.Errorf("%w: %w", head.ErrRejected, err)
	}
	if c.state.Good != nil {
		if err := parseExtra(c.state.Good.ExtraConf).strands(extra, now); err != nil {
			return err
		}
		if err := c.keepsState(next); err != nil {
			return fmt.Errorf("%w: %w", head.ErrRejected, err)
		}
	}
	key := host.Digest(c.render(next, "").text(false))
	if verdict := cmp.Or(c.verdicts[key], c.verdicts[next.ExtraConf]); verdict != nil {
		return verdict
	}
	if c.state.Good != nil && key == host.Digest(c.render(c.state.Good, "").text(false)) {
		return nil
	}
	err := c.try(ctx, next)
	if _, refused := errors.AsType[refusal](err); !refused {
		return err
	}
	// A refusal is the layout's fault only if a plain one would have started.
	if err := c.try(ctx, control); err != nil {
		return fmt.Errorf("slurmctld does not start on this head with any configuration: %w", err)
	}
	if len(c.verdicts) > 16 {
		clear(c.verdicts)
	}
	c.verdicts[key] = fmt.Errorf("%w by Slurm: %w", head.ErrRejected, err)
	return c.verdicts[key]
}

var featureList = regexp.MustCompile(`^([a-z][-_.a-z0-9]*(,|$))*$`)

// checkFeatures keeps a label from being read as a setting.
func (l *layout) checkFeatures() error {
	for name, p := range l.Pools {
		all := append(slices.Collect(maps.Values(p.Labelled)), p.Features)
		for _, own := range p.Named {
			all = append(all, own.Features)
		}
		for _, features := range all {
			if !featureList.MatchString(features) {
				return fmt.Errorf("pool %s has features %q; each must be a lower-case letter and then letters, digits, '-', '_' or '.'", name, features)
			}
		}
	}
	return nil
}

// keepsState refuses a change that a trial, which has no saved jobs, would
// pass, and that makes a controller with some discard them (slurm.conf(5)).
func (c *Controller) keepsState(next *layout) error {
	for _, key := range []string{"SelectType", "SwitchType"} {
		if slices.Equal(parseExtra(c.state.Good.ExtraConf).values(key), parseExtra(next.ExtraConf).values(key)) {
			continue // A change of muster's own has waited for an empty queue.
		}
		before := parseExtra(c.render(c.state.Good, "").common).values(key)
		after := parseExtra(c.render(next, "").common).values(key)
		if !slices.EqualFunc(before, after, strings.EqualFold) && (len(c.state.Opened) > 0 || c.seen == nil || len(c.seen.jobs) > 0) {
			return fmt.Errorf("slurm.extraConf changes %s, which can lose jobs; change it only while the cluster has no workers and no jobs", key)
		}
	}
	return nil
}

// retreat goes back to the extra text that last ran, when the controller will
// not start with one that passed its trial, and failing that does without
// accounting for a while. It reports whether it did either.
func (c *Controller) retreat(cause error) bool {
	good := c.state.Good
	if !errors.Is(cause, host.ErrStopping) || good.ExtraConf == c.state.Proven && good.Accounting == nil {
		return false
	}
	if good.ExtraConf == c.state.Proven {
		// With slurmdbd down, the controller needs its saved copy of the accounts.
		c.database.failure, c.database.failedAt = fmt.Errorf("accounting is off for now, since with it %w", cause), time.Now()
		good.Accounting = nil
		return true
	}
	c.verdicts[good.ExtraConf] = fmt.Errorf("%w by Slurm: %w", head.ErrRejected, cause)
	good.ExtraConf = c.state.Proven
	return true
}
