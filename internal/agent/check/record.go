//go:build linux

package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/nccl"
	"github.com/muster-hpc/muster/internal/wire"
)

// jobPrefix starts the name of every job.
const jobPrefix = "muster-check-"

// A record is all that is known of one check.
type record struct {
	ID       string          `json:"id"`
	Order    wire.CheckOrder `json:"order"`
	Began    time.Time       `json:"began"`
	Deadline time.Time       `json:"deadline"`
	// Ended is set when a person has ended it, and Done once it has no job left.
	Ended bool       `json:"ended,omitempty"`
	Done  bool       `json:"done,omitempty"`
	Nodes []*subject `json:"nodes"`
	Tests []*test    `json:"tests"`
}

// A subject is one machine that is being checked.
type subject struct {
	Name       string `json:"name"`
	InstanceID string `json:"instanceId"`
	// Kind is shared by the nodes that can be paired, and Group by those that had best be.
	Kind      string  `json:"kind"`
	Group     string  `json:"group,omitempty"`
	GPUs      int     `json:"gpus"`
	Plugin    string  `json:"plugin,omitempty"`
	Expected  float64 `json:"expected,omitempty"`
	Partition string  `json:"partition"`
	// MaxMinutes is the partition's limit, or zero.
	MaxMinutes int `json:"maxMinutes,omitempty"`
	// Out says why it gets no more tests. With Gone, those it has had no longer count.
	Out  string `json:"out,omitempty"`
	Gone bool   `json:"gone,omitempty"`
}

// A test is one job: a diagnostic of one node, or an all-gather over two.
type test struct {
	Nodes []string `json:"nodes"`
	// Tries counts its submissions, and Job is the ID that the last was given.
	Tries int    `json:"tries,omitempty"`
	Job   string `json:"job,omitempty"`
	// Verdict is empty until it has ended.
	Verdict wire.Verdict `json:"verdict,omitempty"`
	Reason  string       `json:"reason,omitempty"`
	// Unpairable is set by a diagnostic that finds no program for NCCL tests.
	Unpairable   bool    `json:"unpairable,omitempty"`
	BusBandwidth float64 `json:"busBandwidth,omitempty"`

	// listed is what the queue last said, and since is when it began to wait, or ended.
	listed listed
	since  time.Time
}

func (t *test) open() bool { return t.Verdict == "" }

// jobName returns that of a test's latest try.
func (c *record) jobName(i int) string {
	return fmt.Sprintf("%s%s-%d.%d", jobPrefix, c.ID, i+1, c.Tests[i].Tries)
}

// begin returns a check that has a diagnostic for each node that can have one.
func begin(task wire.Task, orders *wire.Orders, now time.Time) *record {
	c := &record{ID: task.ID, Order: task.Check, Began: now.UTC(), Deadline: now.UTC().Add(time.Duration(task.Check.Seconds) * time.Second)}
	roster := members(orders)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(task.Nodes))) {
		member := roster[name]
		pool := orders.Pools[member.Pool]
		s := &subject{
			Name: name, InstanceID: member.InstanceID, Kind: member.Pool + " " + member.MachineType, Group: groupOf(member, pool),
			GPUs: orders.Hardware[member.MachineType].GPUs, Plugin: pool.Plugin, Expected: task.Check.Expected[member.MachineType],
			Partition: humblest(orders.Partitions, member.Pool),
		}
		s.MaxMinutes = orders.Partitions[s.Partition].MaxMinutes
		switch {
		case !member.Works():
			s.Out = "the head knows no such worker"
		case s.GPUs == 0:
			s.Out = "it has no GPUs"
		case s.Partition == "":
			s.Out = "its pool is in no partition, so it can run no job"
		default:
			c.Tests = append(c.Tests, &test{Nodes: []string{name}})
		}
		c.Nodes = append(c.Nodes, s)
	}
	return c
}

func members(orders *wire.Orders) map[string]wire.Member {
	roster := make(map[string]wire.Member, len(orders.Roster))
	for _, member := range orders.Roster {
		roster[member.Name] = member
	}
	return roster
}

// groupOf names a node's NVLink domain or, without one, its innermost block.
func groupOf(member wire.Member, pool wire.Pool) string {
	if n, err := strconv.Atoi(member.Name[strings.LastIndexByte(member.Name, '-')+1:]); err == nil && pool.Domain > 0 {
		return fmt.Sprint("NVLink domain ", (n-1)/pool.Domain+1)
	}
	if len(member.Topology) == 0 {
		return ""
	}
	return "block " + strings.Join(member.Topology, "/")
}

// humblest returns the partition of the lowest priority that has a pool.
func humblest(partitions map[string]wire.Partition, pool string) (chosen string) {
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		if p := partitions[name]; slices.Contains(p.Pools, pool) && (chosen == "" || p.Priority < partitions[chosen].Priority) {
			chosen = name
		}
	}
	return chosen
}

func (c *record) subjects() map[string]*subject {
	byName := make(map[string]*subject, len(c.Nodes))
	for _, s := range c.Nodes {
		byName[s.Name] = s
	}
	return byName
}

// diagnostics returns each node's, by its name.
func (c *record) diagnostics() map[string]*test {
	byName := map[string]*test{}
	for _, t := range c.Tests {
		if len(t.Nodes) == 1 {
			byName[t.Nodes[0]] = t
		}
	}
	return byName
}

// pairable returns, by kind, the nodes whose diagnostic lets them be paired.
func (c *record) pairable(busy func(*subject) bool) map[string][]nccl.Node {
	kinds, diagnostics := map[string][]nccl.Node{}, c.diagnostics()
	for _, s := range c.Nodes {
		if t := diagnostics[s.Name]; c.Order.NCCL && t != nil && !t.Unpairable && (t.Verdict == wire.VerdictPassed || t.Verdict == wire.VerdictUntestable) {
			kinds[s.Kind] = append(kinds[s.Kind], nccl.Node{Name: s.Name, Group: s.Group, Busy: s.Out != "" || busy(s)})
		}
	}
	return kinds
}

// trials returns the pairs that are under way or have told something.
func (c *record) trials() (trials []nccl.Trial) {
	for _, t := range c.Tests {
		if len(t.Nodes) == 2 && t.Verdict != wire.VerdictUnchecked && t.Verdict != wire.VerdictUntestable {
			trials = append(trials, nccl.Trial{Pair: nccl.Pair(t.Nodes), Ended: !t.open(), Passed: t.Verdict == wire.VerdictPassed})
		}
	}
	return trials
}
