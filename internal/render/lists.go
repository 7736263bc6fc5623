package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/schema/plan"
)

// Nodes prints a line for each of a cluster's machines, and then their problems
// in full. unknown, if set, says why the scheduler's side of them is not known.
func (p Printer) Nodes(c plan.ClusterStatus, reservations []plan.Reservation, unknown string) {
	if len(c.Nodes) == 0 {
		p.line(plain, "Cluster %s is %s, and has no machines.", c.Name, c.Phase)
		return
	}
	var rows []tableRow
	for _, n := range c.Nodes {
		state, color := nodeState(n)
		gpus, jobs := share(n.GPUsUsed, n.GPUs), abridge.List(n.Jobs, 4)
		if unknown != "" && !n.Queued {
			state, color, gpus, jobs = "unknown", yellow, "unknown", "unknown"
		}
		if ailing(n) {
			color = red
		}
		rows = append(rows, tableRow{color, slices.Concat(
			[]string{n.Name, n.Hostname, n.Role, n.Pool, n.MachineType, state, gpus, jobs}, healthCells(n), []string{n.Address, n.ExternalAddress, clip(restraint(n), maxName)},
		)})
	}
	p.table("", []string{"NAME", "HOSTNAME", "ROLE", "POOL", "TYPE", "STATE", "GPUS", "JOBS", "HEALTH", "LAST XID", "REMEDY", "MAINTENANCE", "ADDRESS", "EXTERNAL", "NOTE"}, rows)
	p.nodeProblems(c.Nodes, unknown == "")
	p.reservationMaintenance(c.Name, reservations)
	if unknown != "" {
		p.line(yellow, "%s", unknown)
	}
}

func nodeState(n plan.NodeStatus) (state, color string) {
	switch {
	case n.Queued:
		return "queued", yellow
	case !n.Ready:
		return "not ready", red
	case n.Drain || n.Closed != "":
		if len(n.Jobs) > 0 {
			return "draining", yellow
		} else if n.Pool == "" {
			return "closing", yellow
		}
		return "drained", yellow
	}
	return cmp.Or(n.State, "ready"), plain
}

// restraint says who keeps jobs off a node. The scheduler's reason is left out
// when muster gave it, and the closure or the node's problem says the same.
func restraint(n plan.NodeStatus) string {
	var notes []string
	if n.Closed != "" {
		notes = append(notes, "closed: "+n.Closed)
	}
	if own := strings.HasPrefix(n.Reason, "muster: "); n.Reason != "" && (!own || n.Closed == "" && n.Ready) {
		notes = append(notes, n.Reason)
	}
	return strings.Join(notes, "; ")
}

// share returns "3/8", or nothing when there is nothing to share.
func share(used, all int) string {
	if all == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", used, all)
}

// Pools prints a cluster's pools. unknown, if set, says why their nodes are not known.
func (p Printer) Pools(c plan.ClusterStatus, unknown string) {
	if len(c.Pools) == 0 {
		p.line(plain, "Cluster %s is %s, and has no pools.", c.Name, c.Phase)
		return
	}
	var rows []tableRow
	for _, pool := range c.Pools {
		color := yellow
		if pool.Phase == plan.PhaseRunning {
			color = plain
		}
		rows = append(rows, tableRow{color, []string{
			pool.Name, string(pool.Phase), pool.MachineType, fmt.Sprint(pool.Size), fmt.Sprint(pool.Machines), fmt.Sprint(pool.Ready), share(pool.GPUsUsed, pool.GPUs), pool.Waiting,
		}})
	}
	p.table("", []string{"NAME", "PHASE", "TYPE", "SIZE", "MACHINES", "READY", "GPUS", "WAITING"}, rows)
	if unknown != "" {
		p.line(yellow, "%s", unknown)
	}
}

// Partitions prints a cluster's queues. unknown, if set, says why they are not known.
func (p Printer) Partitions(c plan.ClusterStatus, unknown string) {
	switch {
	case unknown != "":
		p.line(red, "The partitions of cluster %s are unknown: %s", c.Name, unknown)
		return
	case len(c.Queues) == 0:
		p.line(plain, "Cluster %s is %s, and has no partitions.", c.Name, c.Phase)
		return
	}
	var rows []tableRow
	for _, q := range c.Queues {
		color, note := plain, ""
		if q.Closing {
			color, note = yellow, "closing: it has left the config, and still holds jobs"
		} else if q.Default {
			note = "default"
		}
		rows = append(rows, tableRow{color, []string{
			q.Name, strings.Join(q.Pools, ","), timeLimit(q.MaxMinutes), fmt.Sprintf("%d/%d", q.Open, q.Nodes), share(q.GPUsUsed, q.GPUs),
			strconv.Itoa(q.Jobs.Running), strconv.Itoa(q.Jobs.Pending), note,
		}})
	}
	p.table("", []string{"NAME", "POOLS", "MAX TIME", "NODES OPEN", "GPUS USED", "RUNNING", "PENDING", "NOTE"}, rows)
}

func timeLimit(minutes int) string {
	switch {
	case minutes == 0:
		return "unlimited"
	case minutes%60 == 0:
		return fmt.Sprintf("%dh", minutes/60)
	}
	return fmt.Sprintf("%dm", minutes)
}

// Volumes prints volumes with their prices, and what they come to.
func (p Printer) Volumes(volumes []plan.VolumeStatus) {
	if len(volumes) == 0 {
		p.line(plain, "There are no volumes.")
		return
	}
	var rows []tableRow
	var kept []plan.VolumeStatus
	for _, v := range volumes {
		color, state, protected := plain, "in use", "no"
		if v.Kept {
			color, state, kept = yellow, "kept", append(kept, v)
		}
		if v.Protected {
			protected = "yes"
		}
		rows = append(rows, tableRow{color, []string{
			v.Name, v.Cluster, v.Location, v.Kind + " " + v.Type, fmt.Sprintf("%d GiB", v.SizeGiB), state, protected, monthlyPrice(v), strings.Join(v.UsedBy, ","),
		}})
	}
	p.table("", []string{"NAME", "CLUSTER", "LOCATION", "TYPE", "SIZE", "STATE", "PROTECTED", "A MONTH", "USED BY"}, rows)
	total := fmt.Sprintf("%s: %s a month", count(len(volumes), "volume"), monthlyPrice(volumes...))
	if len(kept) > 0 {
		total += fmt.Sprintf(", of which %s is for the %d kept", monthlyPrice(kept...), len(kept))
	}
	p.line(plain, "%s.", total)
}

func monthlyPrice(volumes ...plan.VolumeStatus) string {
	var sum plan.Cost
	for _, v := range volumes {
		if v.Monthly == nil {
			sum.Unknown = append(sum.Unknown, v.Name)
		} else {
			sum.Monthly += *v.Monthly
		}
	}
	return monthly.of(sum)
}
