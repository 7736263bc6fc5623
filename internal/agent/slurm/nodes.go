//go:build linux

package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// reasonVacant, and those of closureReason, mark the nodes that muster closed.
// It opens no others, apart from those that Slurm itself closed. sinfo -R shows
// 20 characters of a reason.
const reasonVacant = "muster: no machine"

const closurePrefix = "muster: closed ("

// closureReason returns one that reads back unchanged, however long the cause.
func closureReason(cause string) string {
	return printable(fmt.Sprintf("%s%.100s)", closurePrefix, cause))
}

const reasonSilent = "Not responding"

// slurmReason matches the whole of a reason that Slurm gives when it closes a
// node. Any other is a person's, even one that starts with the same words.
var slurmReason = regexp.MustCompile(`^(` + reasonSilent + `|Node unexpectedly rebooted|Kill task failed|(Prolog|Epilog) (error|failure)|` +
	`batch job complete failure|Duplicate jobid|SlurmdSpoolDir is full|gres/gpu count [^(]*\(\d.*|` +
	`(Low (RealMemory|CPUs|TmpDisk|socket\*core\S* count)( \(.*\))?(, )?)+)( \(JobId=.*\)| \(job .*\))?$`)

func (n *node) closed() bool { return n != nil && (n.state == "down" || n.drain) }

// closedByMuster allows for Slurm dropping the reason when a node that never
// booted first registers. A person cannot close a node without giving one, and
// keepReasons puts theirs back.
func (n *node) closedByMuster() bool {
	return n.closed() && (n.reason == reasonVacant || strings.HasPrefix(n.reason, closurePrefix) || n.reason == "")
}

func (n *node) closedBySlurm() bool { return n.closed() && slurmReason.MatchString(n.reason) }

func (n *node) closedByPerson() bool { return n.closed() && !n.closedByMuster() && !n.closedBySlurm() }

// lostReason reports whether Slurm may have taken the reason of an earlier drain
// away, as it does for a task that cannot be killed. A prolog fails only on a node
// that was open.
func (n *node) lostReason() bool {
	return n.closed() && n.reason == "" || n.drain && n.closedBySlurm() && !strings.HasPrefix(n.reason, "Prolog")
}

// barred reports whether the node stays closed whatever its machine does. One
// that is only down can return to service when it registers.
func (n *node) barred() bool { return n.closed() && n.drain || n.closedByPerson() }

// worker describes a node. Withheld is set when only a closure keeps it closed.
func (n *node) worker(withheld bool) head.Worker {
	w := head.Worker{
		State: n.state, Drain: n.drain, Reason: n.reason, GPUs: n.gpus, GPUsUsed: n.gpusUsed,
		Cordoned: n.closedByPerson(), Features: n.features,
	}
	switch {
	case n.started == 0:
		w.Problem = "slurmd has not registered"
	case n.invalid || n.closedBySlurm():
		w.Problem = "Slurm has closed it: " + n.reason
	case n.closedByMuster() && !withheld:
		w.Problem = "it has not been opened yet"
	case n.silent || n.state == "unknown":
		w.Problem = "slurmd is not responding"
	case n.state == "down" && n.drain:
		// Slurm cannot bring a node up without opening it, and itself calls this
		// one drained.
		w.State = "idle"
	}
	return w
}

// A step is what to do with one node.
type step int

const (
	leave step = iota
	// A node is drained, and downed only once it has then been seen empty, since
	// downing it would end a job that arrived in between.
	drain
	down
	resume
)

// A standing is what is known of a declared node outside Slurm.
type standing struct {
	// member is zero if the roster has none.
	member wire.Member
	agent  head.Status
	// opened is the instance ID that the node was last found fit for.
	opened string
	// fault is the reason of one that closes the node.
	fault string
}

// closure returns the reason with which the node must be closed, if it must.
func (s standing) closure() string {
	switch {
	case s.fault != "":
		return closureReason(s.fault)
	case s.member.Close != wire.Closure{}:
		return closureReason(s.member.Close.Reason)
	case s.agent.InstanceID == s.member.InstanceID && s.agent.Withdrawn != "":
		return closureReason(s.agent.Withdrawn)
	}
	return ""
}

// decide returns the step for a declared node, and the instance ID that it is
// fit for from now on.
func decide(n *node, busy bool, s standing) (step, string) {
	// slurmd reports its start by the clock that the agent used.
	ready := s.member.Name != "" && s.agent.InstanceID == s.member.InstanceID && s.agent.Ready &&
		n.started != 0 && n.started >= s.agent.Started.Unix() && !n.invalid
	opened := s.opened
	if ready {
		opened = s.member.InstanceID
	}
	if opened != s.member.InstanceID {
		opened = ""
	}
	// What Slurm held against a node ends with the boot that it happened in.
	forgiven := ready && n.closedBySlurm() && (n.booted > n.reasonTime || !n.drain && n.reason != reasonSilent)
	closure := s.closure()
	switch {
	case closure != "" && (!n.barred() || forgiven || n.closedByMuster() && n.reason != closure):
		return drain, opened
	case closure != "" && busy && s.member.Close.Evict:
		return down, opened
	case closure != "":
		return leave, opened
	case ready && n.closedByMuster() || forgiven:
		return resume, opened
	case opened != "":
		return leave, opened
	case !n.closed():
		return drain, ""
	case n.closedByMuster() && (n.state != "down" || n.reason != reasonVacant && n.reason != "") && !busy:
		return down, ""
	}
	return leave, ""
}

// A move is a step, with the reason that the node then has.
type move struct {
	step   step
	reason string
}

// moveFor never replaces a person's reason.
func moveFor(n *node, next step, s standing) move {
	switch {
	case next == leave || next == resume:
		return move{step: next}
	case n.closedByPerson():
		return move{next, n.rawReason}
	}
	return move{next, cmp.Or(s.closure(), reasonVacant)}
}

// tendNodes opens each node whose machine is ready, and closes each that has a
// closure, or whose machine is gone or new.
func (c *Controller) tendNodes(ctx context.Context, orders *wire.Orders, agents map[string]head.Status) error {
	declared := c.state.Good.nodes(c.Cluster)
	if err := c.noteBoots(ctx, orders, agents, declared); err != nil {
		return err
	}
	now, err := c.keepReasons(ctx, declared)
	if err != nil {
		return err
	}
	members := make(map[string]wire.Member, len(orders.Roster))
	for _, member := range orders.Roster {
		members[member.Name] = member
	}
	opened, moves, worked := map[string]string{}, map[move][]string{}, c.state.Worked
	c.withheld = map[string]bool{}
	var moved []wire.Member
	for _, n := range now.nodes {
		if _, ours := declared[n.name]; !ours {
			continue
		}
		s := standing{members[n.name], agents[n.name], c.state.Opened[n.name], head.ClosingFault(orders, members[n.name], agents[n.name])}
		if hardware, described := orders.Hardware[s.member.MachineType]; described && hardware != declared[n.name] && s.opened != s.member.InstanceID {
			// Once it is open, its description can no longer be corrected.
			s.agent.Ready = false
		}
		next, id := decide(n, now.mayHoldJob(n.name), s)
		m := moveFor(n, next, s)
		moves[m] = append(moves[m], n.name)
		if !n.barred() || next == resume {
			delete(c.lasting, n.name)
		}
		if id == "" {
			continue
		}
		opened[n.name], c.withheld[n.name] = id, s.closure() != ""
		worked = worked || next == resume || !n.closed()
		if n.address != s.member.Address {
			moved = append(moved, s.member)
		}
	}
	var saveErr error
	if !maps.Equal(opened, c.state.Opened) || worked != c.state.Worked {
		c.state.Opened, c.state.Worked, c.changed = opened, worked, time.Now()
		saveErr = c.save()
	}
	// Nothing opens until all else has closed, so that no job starts on a mix of
	// old machines and new.
	if err := errors.Join(c.closeNodes(ctx, moves), c.setAddresses(ctx, moved)); err != nil {
		return errors.Join(saveErr, err)
	}
	return errors.Join(saveErr, c.reopen(ctx, moves[move{step: resume}]))
}

func (c *Controller) closeNodes(ctx context.Context, moves map[move][]string) (err error) {
	// Draining comes first, so that a requeued job finds no node about to close.
	for _, next := range []step{drain, down} {
		state := map[step]string{drain: "state=drain", down: "state=down"}[next]
		for m, names := range moves {
			if m.step == next {
				err = errors.Join(err, c.update(ctx, names, state, "reason="+m.reason))
			}
		}
	}
	return err
}

// setAddresses gives Slurm those of the roster. It can learn them at
// registration, but by a setting that later releases complain of.
func (c *Controller) setAddresses(ctx context.Context, members []wire.Member) error {
	for some := range slices.Chunk(members, batch) {
		var names, addresses []string
		for _, member := range some {
			names, addresses = append(names, member.Name), append(addresses, member.Address)
		}
		if err := c.update(ctx, names, "nodeaddr="+strings.Join(addresses, ",")); err != nil {
			return err
		}
	}
	return nil
}

// keepReasons remembers why people closed nodes, and gives back a reason that
// Slurm has dropped or replaced. It returns a reading in which each has its reason.
func (c *Controller) keepReasons(ctx context.Context, declared map[string]wire.Hardware) (*snapshot, error) {
	now, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	held := map[string]string{}
	for _, n := range now.nodes {
		if reason := c.state.Held[n.name]; reason != "" && n.lostReason() {
			if err := c.update(ctx, []string{n.name}, "reason="+reason); err != nil {
				return nil, err
			}
			n.reason, n.rawReason = printable(reason), reason
		}
		if _, ours := declared[n.name]; ours && n.closedByPerson() {
			held[n.name] = n.rawReason
		}
	}
	if maps.Equal(held, c.state.Held) {
		return now, nil
	}
	c.state.Held = held
	return now, c.save()
}

// batch is how many nodes one command names.
const batch = 1000

func (c *Controller) update(ctx context.Context, names []string, settings ...string) error {
	if len(names) == 0 {
		return nil
	}
	c.gate.Lock()
	defer c.gate.Unlock()
	c.seen, c.changed = nil, time.Now()
	return c.send(ctx, names, settings...)
}

// send changes nodes. The caller holds the gate.
func (c *Controller) send(ctx context.Context, names []string, settings ...string) error {
	for some := range slices.Chunk(names, batch) {
		c.Log.Info("update nodes", "first", some[0], "count", len(some), "to", settings[0][:min(len(settings[0]), 40)])
		argv := append([]string{"scontrol", "update", "nodename=" + strings.Join(some, ",")}, settings...)
		if _, err := command(ctx, time.Minute, argv...); err != nil {
			return err
		}
	}
	return nil
}
