package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema/plan"
)

// Status prints what each cluster is doing, naming only the nodes that need a look.
// reservations are those that the clusters name.
func (p Printer) Status(status plan.Status, reservations []plan.Reservation) {
	for _, f := range status.Findings {
		p.finding("", f)
	}
	for i, c := range status.Clusters {
		if i > 0 {
			p.line(plain, "")
		}
		p.line(bold, "%s: %s", c.Name, c.Phase)
		if c.Cause != "" {
			p.row(red, "cause", "%s", c.Cause)
		}
		if c.Phase != plan.PhaseAbsent && c.Phase != plan.PhaseUnknown {
			p.clusterStatus(c)
			p.reservationMaintenance(c.Name, reservations)
		}
		for _, v := range c.Volumes {
			if v.Kept {
				p.row(yellow, "kept", "%s: %s, %d GiB, monthly cost %s; see muster volumes", v.Name, v.Kind, v.SizeGiB, monthlyPrice(v))
			}
		}
		if c.Changes > 0 {
			p.row(yellow, "plan", "%s; see muster plan %s", count(c.Changes, "change"), c.Name)
		}
		for _, f := range c.Findings {
			p.finding("  ", f)
		}
		if c.Error != "" {
			p.row(red, "error", "%s", c.Error)
		}
	}
}

func (p Printer) row(color, label, format string, args ...any) {
	p.line(color, "  %-11s %s", label, fmt.Sprintf(format, args...))
}

func (p Printer) clusterStatus(c plan.ClusterStatus) {
	if c.Creator != "" {
		p.row(plain, "created", "%s by %s", c.Created.UTC().Format(time.RFC3339), c.Creator)
	}
	if c.Edited {
		p.row(yellow, "applied", "commit %.12s, with uncommitted edits", c.Commit)
	} else if c.Commit != "" {
		p.row(plain, "applied", "commit %.12s", c.Commit)
	}
	if c.Loop != "" {
		p.row(plain, "loop", "%s", c.Loop)
	}
	if c.Jobs != nil {
		p.row(plain, "scheduler", "%s, with %s running and %d pending", c.Scheduler, count(c.Jobs.Running, "job"), c.Jobs.Pending)
	}
	if c.Jobs != nil && len(c.Partitions) > 0 {
		p.row(plain, "partitions", "%s", strings.Join(c.Partitions, ", "))
	}
	ended := c.Phase == plan.PhaseTerminating || c.Phase == plan.PhaseTerminated || c.Phase == plan.PhaseFailed
	for _, pool := range c.Pools {
		if ended {
			if left := pool.Machines + pool.Queued; left > 0 {
				p.row(yellow, "pool", "%s: %s still to release", pool.Name, count(left, pool.MachineType+" machine"))
			}
			continue
		}
		gpus, queued := "", ""
		if pool.Queued > 0 {
			queued = fmt.Sprintf(", %d queued", pool.Queued)
		}
		if pool.GPUs > 0 {
			gpus = fmt.Sprintf(", %d/%d GPUs in use", pool.GPUsUsed, pool.GPUs)
		}
		p.row(plain, "pool", "%s: %d/%d %s machines, %d ready%s%s", pool.Name, pool.Machines, pool.Size, pool.MachineType, pool.Ready, queued, gpus)
	}
	if !ended {
		p.healthCensus(c.Nodes)
	}
	for _, node := range c.Nodes {
		if node.ExternalAddress != "" && node.Pool == "" {
			p.row(plain, "external", "%s: %s", node.Name, node.ExternalAddress)
		}
	}
	p.troubles("closed", c.Nodes, func(n plan.NodeStatus) string { return n.Closed })
	p.troubles("drained", c.Nodes, func(n plan.NodeStatus) string {
		if !n.Drain || !n.Ready || n.Closed != "" && restraint(n) == "closed: "+n.Closed {
			return ""
		}
		return cmp.Or(n.Reason, "no reason given")
	})
	p.nodeProblems(c.Nodes, c.Jobs != nil)
	p.troubles("maintenance", c.Nodes, func(n plan.NodeStatus) string { return announcement(n.Maintenance) })
	for _, problem := range c.Problems {
		p.row(red, "problem", "%s", problem)
	}
}

// nodeProblems says why nodes are not ready, and what keeps ready ones behind
// their orders, and when they expire. Only a head that is heard can tell that one
// has not enrolled.
func (p Printer) nodeProblems(nodes []plan.NodeStatus, heard bool) {
	p.ailments(nodes)
	p.troubles("queued", nodes, func(n plan.NodeStatus) string {
		if !n.Queued {
			return ""
		}
		return n.Problem
	})
	p.troubles("not ready", nodes, func(n plan.NodeStatus) string {
		if n.Ready || n.Queued || !heard && n.Problem == "" || ailing(n) && (n.Problem == "" || strings.Contains(n.Problem, n.Health.Reason)) {
			return ""
		}
		return cmp.Or(n.Problem, "its agent has not enrolled")
	})
	p.troubles("behind", nodes, func(n plan.NodeStatus) string {
		if !n.Ready {
			return ""
		}
		return n.Problem
	})
	p.troubles("expires", nodes, func(n plan.NodeStatus) string {
		if n.Expires.IsZero() {
			return ""
		}
		return minuteOf(n.Expires) + ", when the cloud ends whatever runs there"
	})
}

// maxTroubles bounds the reasons given under one label. A script that fails on
// every node may say something different on each.
const maxTroubles = 8

// troubles prints each reason once, with the nodes that have it.
func (p Printer) troubles(label string, nodes []plan.NodeStatus, reasonOf func(plan.NodeStatus) string) {
	var reasons, rest []string
	names := map[string][]string{}
	for _, node := range nodes {
		switch reason := reasonOf(node); {
		case reason == "":
		case names[reason] != nil:
			names[reason] = append(names[reason], node.Name)
		case len(reasons) < maxTroubles:
			reasons, names[reason] = append(reasons, reason), []string{node.Name}
		default:
			rest = append(rest, node.Name)
		}
	}
	for _, reason := range reasons {
		p.row(yellow, label, "%s: %s", hostlist(names[reason]), reason)
	}
	if len(rest) > 0 {
		p.row(yellow, label, "%s: for other reasons, which --json lists", hostlist(rest))
	}
}
