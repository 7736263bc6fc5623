package head

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/agent/routine"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/objects"
)

// refresh is how often an unchanged report is written. The rest of a heartbeat
// is left for the write itself.
const refresh = wire.Heartbeat / 2

func (l *loop) writeReports(ctx context.Context) {
	var (
		version  objects.Version
		previous []byte
		written  time.Time
		failed   routine.Complaint
	)
	for ctx.Err() == nil {
		now := time.Now()
		report, passed := l.report(now)
		content, err := json.Marshal(report)
		if err == nil && bytes.Equal(content, previous) && now.Sub(written) < refresh {
			l.tell.Wait(ctx, min(refresh-now.Sub(written), refresh/2))
			continue
		}
		if err == nil {
			report.Time = now.UTC()
			version, err = l.put(ctx, report, version)
		}
		failed.Note(ctx, l.Log, "write the report", err)
		if err == nil {
			if written.IsZero() {
				l.update(func() { l.reported = true })
				l.act.Raise()
			}
			previous, written = content, now
			if l.Reported != nil {
				l.Reported(passed)
			}
		}
		routine.Sleep(ctx, max(l.Interval, min(4*time.Since(now), time.Second)))
	}
}

// put overwrites the report, whichever head or earlier process wrote it. It keeps
// that one's Worked, which a head that cannot open its state has no other way to know.
func (l *loop) put(ctx context.Context, report wire.Report, version objects.Version) (objects.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, mailboxTimeout)
	defer cancel()
	write := func() (objects.Version, error) {
		data, err := json.Marshal(report)
		if err != nil {
			return version, err
		}
		return l.Mailbox.Put(ctx, wire.ReportKey, data, version)
	}
	next, err := write()
	if errors.Is(err, objects.ErrConflict) {
		var current objects.Object
		if current, err = l.Mailbox.Get(ctx, wire.ReportKey); err == nil || errors.Is(err, objects.ErrNotFound) {
			if earlier, _ := wire.Decode[wire.Report](current.Data, wire.Version); earlier.Worked {
				report.Worked = true
				l.update(func() { l.worked = true })
			}
			version = current.Version
			next, err = write()
		}
	}
	if err != nil {
		return version, err
	}
	return next, nil
}

// report returns the report without its time, and whether a pass lies behind it.
func (l *loop) report(now time.Time) (wire.Report, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var statuses map[string]Status
	if l.agents != nil {
		statuses = l.agents.Statuses()
	}
	view, unknown := l.last.view, l.last.unknown
	switch {
	case l.last.at.IsZero():
		unknown = "the scheduler has not been read yet"
	case now.Sub(l.last.at) > l.Resync+refresh:
		view, unknown = View{Name: view.Name, Worked: view.Worked}, "the head is busy, and last read the scheduler at "+l.last.at.UTC().Format(time.RFC3339)
	}
	report := wire.Report{
		Version:    wire.Version,
		InstanceID: l.InstanceID,
		Generation: l.last.done,
		Problem:    l.problem(statuses[l.Name]),
		Unknown:    unknown,
		Scheduler:  view.Name,
		Nodes:      []wire.Node{},
		Partitions: append([]wire.PartitionState{}, view.Partitions...),
		Jobs:       append([]wire.Job{}, view.Jobs...),
		Foreign:    view.Foreign,
		Worked:     view.Worked || l.worked,
		Starting:   l.last.at.IsZero() && (l.closed == "" || l.closed == opening),
		Demand:     view.Demand,
		Registered: view.Registered,
		Tasks:      slices.Concat(view.Tasks, l.unsound),
	}
	if l.orders != nil {
		report.Nodes = slices.Grow(report.Nodes, len(l.orders.Roster))
		for _, member := range l.orders.Roster {
			if l.isPredecessor(member) {
				member.Close = wire.Closure{}
			}
			node := describe(member, statuses[member.Name], view, unknown != "")
			if fault := ClosingFault(l.orders, member, statuses[member.Name]); fault != "" {
				node.Ready, node.Problem = false, withFault(fault, statuses[member.Name].Problem)
			}
			report.Nodes = append(report.Nodes, node)
		}
		slices.SortFunc(report.Nodes, func(a, b wire.Node) int { return strings.Compare(a.Name, b.Name) })
		if l.Metrics != nil && l.closed == "" {
			report.MetricsProblem = l.Metrics(l.orders, report)
		}
	}
	return report, !l.last.at.IsZero()
}

// withFault puts a fault before whatever else an agent says is wrong.
func withFault(fault, problem string) string {
	if strings.Contains(problem, fault) {
		return problem
	}
	return strings.TrimSuffix(fault+"; "+problem, "; ")
}

// problem says why the latest orders are not in effect. The caller holds the lock.
func (l *loop) problem(self Status) *wire.Problem {
	if l.unusable != nil {
		return l.unusable
	}
	if l.orders == nil {
		return &wire.Problem{Message: cmp.Or(l.closed, "waiting for the first orders")}
	}
	generation := l.orders.Generation
	var failure *wire.Problem
	if l.last.tried == generation {
		failure = l.last.problem
	}
	switch {
	case l.closed != "":
		return &wire.Problem{Generation: generation, Message: l.closed}
	case failure != nil && failure.Rejected:
		return failure
	case self.Problem != "" && (self.Broken || !self.Ready || self.Generation != generation):
		// Any other problem of the head's is its node's, and holds up no orders.
		return &wire.Problem{Generation: generation, Message: fmt.Sprintf("%s: %s", l.Name, self.Problem)}
	case failure != nil:
		return failure
	case l.last.done != generation:
		return &wire.Problem{Generation: generation, Message: "configuring the head and the scheduler"}
	}
	return nil
}

// describe joins what a member's agent says with what the scheduler does.
func describe(member wire.Member, status Status, view View, unknown bool) wire.Node {
	if status.InstanceID != member.InstanceID {
		status = Status{Problem: "its agent has not been in touch yet"}
	}
	node := wire.Node{
		Name:       member.Name,
		InstanceID: status.InstanceID,
		Generation: status.Generation,
		Ready:      status.Ready,
		Problem:    status.Problem,
		HostKey:    status.HostKey,
		Broken:     status.Broken,
		Boot:       status.Boot,
		Silent:     status.Silent,
	}
	if ack := view.Acks[member.Name]; member.Close != (wire.Closure{}) && ack.Order == member.Close.Order && ack.InstanceID == member.InstanceID {
		node.Ack = ack
	}
	if !member.Works() {
		return node
	}
	node.Condition = status.Condition
	worker, listed := view.Workers[member.Name]
	switch {
	case unknown:
		worker.Problem = "the scheduler could not be read"
	case !listed:
		worker.Problem = "the scheduler does not list it"
	case worker.InstanceID != member.InstanceID:
		worker.Problem = cmp.Or(worker.Problem, "the scheduler has not opened it yet")
	}
	node.State = cmp.Or(worker.State, "unknown")
	node.Hostname, node.Drain, node.Reason = worker.Hostname, worker.Drain, worker.Reason
	node.GPUs, node.GPUsUsed = worker.GPUs, worker.GPUsUsed
	node.Cordoned, node.IdleSince, node.Features = worker.Cordoned, worker.IdleSince, worker.Features
	node.Ready = node.Ready && worker.Problem == ""
	node.Problem = cmp.Or(node.Problem, worker.Problem)
	return node
}
