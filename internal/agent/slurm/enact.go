//go:build linux

package slurm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/host"
	"github.com/muster-hpc/muster/internal/wire"
)

// nowhere is the address of a node with no machine. Every declared name must
// resolve, or slurmctld stalls after a restart. The kernel refuses TCP to a
// multicast address at once, and in a way that Slurm does not retry.
const nowhere = "224.0.0.0"

// enact has the controller running on the good layout, and reads that back.
func (c *Controller) enact(ctx context.Context, orders *wire.Orders) error {
	err := c.run(ctx, orders)
	if c.retreat(err) {
		return errors.Join(c.verdicts[orders.ExtraConf], c.save(), c.run(ctx, orders))
	}
	return err
}

func (c *Controller) run(ctx context.Context, orders *wire.Orders) error {
	conf := c.render(c.state.Good, c.stateDir())
	addresses := map[string]string{c.Name: c.Address}
	for name := range c.state.Good.nodes(c.Cluster) {
		addresses[name] = nowhere
	}
	for _, member := range orders.Roster {
		addresses[member.Name] = member.Address
	}
	if err := host.WriteHosts(addresses); err != nil {
		return err
	}

	if len(c.state.Fresh) > 0 {
		// A newly declared node looks idle, and a waiting job would be sent to
		// it. So the partitions are held until those nodes are down. No job can
		// be waiting at the very first start.
		if err := c.load(ctx, conf, !c.neverRan()); err != nil {
			return err
		}
		if err := c.downFresh(ctx); err != nil {
			return err
		}
	}
	if err := c.load(ctx, conf, false); err != nil {
		return err
	}
	now, err := c.read(ctx)
	if err != nil {
		return err
	}
	if c.state.Proven != c.state.Good.ExtraConf {
		c.state.Proven = c.state.Good.ExtraConf
		if err := c.save(); err != nil {
			return err
		}
	}
	c.Publish(conf.common)
	err = c.state.Good.matches(c.Cluster, now)
	if err == nil && c.database.stale {
		err = errors.New("its users are not those of the accounting database")
	}
	if err != nil {
		// Someone has changed the controller by hand, or it misread the file.
		if time.Since(c.corrected) > time.Minute && c.survivable(ctx, conf.text(false)) == nil {
			c.Log.Warn("restart slurmctld", "cause", err)
			c.corrected, c.database.stale = time.Now(), false
			return errors.Join(c.stop(ctx), c.run(ctx, orders))
		}
		return unheeded{fmt.Errorf("slurm.conf is not in effect: %w", err)}
	}
	return c.daemon.TrimLog()
}

// unheeded marks a controller that runs, though not as its file says.
type unheeded struct{ error }

func (c *Controller) neverRan() bool {
	saved, err := os.ReadDir(c.stateDir())
	return err == nil && len(saved) == 0
}

// load has the controller running on the file. Every change is a restart,
// which running jobs survive. "scontrol reconfigure" ends slurmctld when the
// nodes differ, behaves differently from release to release, and can hang a
// slurmd that is restarting.
func (c *Controller) load(ctx context.Context, conf conf, held bool) error {
	text := conf.text(held)
	// slurmctld looks up who may use a partition when it starts.
	groups, err := os.ReadFile("/etc/group")
	if err != nil {
		return err
	}
	fingerprint := host.Digest(text, allowedGroups(text, string(groups)))
	running, alive := c.daemon.Find()
	current := alive && running.Fingerprint == fingerprint
	if alive && !current {
		if err := c.survivable(ctx, text); err != nil {
			return err
		}
	}
	if err := errors.Join(WriteConf(ConfPath, text), host.Write(GresPath, []byte(conf.gres), 0o644)); err != nil || current {
		return err
	}
	if err := errors.Join(c.markStarted(true), c.stop(ctx), c.takeDatabasesID()); err != nil {
		return err
	}
	c.Log.Info("start slurmctld", "held", held)
	c.seen, c.changed = nil, time.Now()
	return c.daemon.Ensure(ctx, fingerprint, func() error { return host.Listening(controllerPort) }, "slurmctld", "-D")
}

// stop ends the controller. One that is stopping drops the requests that reach
// it, and srun fails its step for that, so none is let in first.
func (c *Controller) stop(ctx context.Context) error {
	if _, alive := c.daemon.Find(); !alive {
		return nil
	}
	if err := c.daemon.Quiet(ctx, controllerPort); err != nil {
		c.Log.Warn("let slurmctld finish its requests", "error", err)
	}
	return c.daemon.Stop(ctx)
}

// hungAfter is how long a controller that cannot be read is spared a restart,
// which may be its only cure.
const hungAfter = 2 * time.Minute

// survivable names a job that a restart on the file would end, because its
// partition was made by hand.
func (c *Controller) survivable(ctx context.Context, text string) error {
	c.seen = nil
	now, err := c.read(ctx)
	if err != nil {
		if c.unreadable.IsZero() {
			c.unreadable = time.Now()
		}
		if time.Since(c.unreadable) < hungAfter {
			return fmt.Errorf("waiting to see the jobs before a restart: %w", err)
		}
		return ctx.Err()
	}
	defined := parseExtra(text).values("PartitionName")
	for _, p := range now.partitions {
		if !slices.Contains(defined, p.name) && !now.empty(p.name) {
			return unheeded{fmt.Errorf("waiting for the jobs of partition %s, which is in no configuration and would not survive a restart", p.name)}
		}
	}
	return nil
}

var allowGroups = regexp.MustCompile(`(?i)AllowGroups=(\S+)`)

// allowedGroups returns the lines of a group file that slurm.conf refers to.
func allowedGroups(conf, groups string) string {
	var names []string
	for _, match := range allowGroups.FindAllStringSubmatch(conf, -1) {
		names = append(names, strings.Split(match[1], ",")...)
	}
	var lines strings.Builder
	for line := range strings.Lines(groups) {
		if name, _, _ := strings.Cut(line, ":"); slices.Contains(names, name) {
			lines.WriteString(line)
		}
	}
	return lines.String()
}

func (c *Controller) downFresh(ctx context.Context) error {
	now, err := c.read(ctx)
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Clone(c.state.Fresh), func(name string) bool {
		return now.mayHoldJob(name) || now.byName[name] == nil || now.byName[name].closed()
	})
	if err := c.update(ctx, names, "state=down", "reason="+reasonVacant); err != nil {
		return err
	}
	c.state.Fresh = nil
	return c.save()
}

// matches says how the controller differs from the layout. It passes over the
// state of a partition that is not closing, which a person may have set.
func (l *layout) matches(cluster string, now *snapshot) error {
	for _, name := range slices.Sorted(maps.Keys(l.nodes(cluster))) {
		if now.byName[name] == nil {
			return fmt.Errorf("node %s is missing", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Pools)) {
		for p, n := l.Pools[name], 1; n <= p.Count; n++ {
			node := nodeName(cluster, name, n)
			for feature := range strings.SplitSeq(p.features(n), ",") {
				if feature != "" && !slices.Contains(now.byName[node].features, feature) {
					return fmt.Errorf("node %s lacks feature %s", node, feature)
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Partitions)) {
		p, live := l.Partitions[name], now.partition(name)
		if live == nil {
			return fmt.Errorf("partition %s is missing", name)
		}
		for _, s := range p.settings() {
			if live.settings[s.key] != s.value && (s.key != "State" || p.Closing) {
				return fmt.Errorf("partition %s has %s=%s, not %s", name, s.key, live.settings[s.key], s.value)
			}
		}
		var want []string
		for _, pool := range p.Pools {
			want = append(want, l.Pools[pool].names(cluster, pool)...)
		}
		slices.Sort(want)
		if have := slices.Sorted(slices.Values(expand(live.settings["Nodes"]))); !slices.Equal(have, slices.Compact(want)) {
			return fmt.Errorf("partition %s has nodes %s, which are not those of its pools", name, live.settings["Nodes"])
		}
	}
	return nil
}
