package planner

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// staleAfter allows for several missed reports and for clocks that disagree.
const staleAfter = 6 * wire.Heartbeat

// Silence says why a report cannot be taken as the cluster's present state, or
// returns the empty string if it can.
func Silence(report *wire.Report, head *plan.Resource, now time.Time) string {
	switch {
	case head == nil:
		return "the head does not exist"
	case head.Stopped:
		return "the head is stopped"
	case report == nil || report.InstanceID != head.ID:
		return "the head has not reported yet"
	case now.Sub(report.Time) > staleAfter:
		return "the head has been silent since " + stamp(report.Time)
	}
	return ""
}

// planEffect keeps the plan from being empty until the orders already written
// have taken effect on the head and on every machine.
func (p *planner) planEffect() {
	head := p.actual[identity{plan.Machine, p.Cluster.HeadName()}]
	if p.out.Orders != nil || p.Orders == nil || head == nil || head.Busy != "" {
		return
	}
	c := plan.Change{Action: plan.Update, Kind: plan.Scheduler, Name: p.Cluster.Name, Cause: plan.Pending, Path: "slurm"}
	if silence := Silence(p.Report, head, p.Now); silence != "" {
		wait(&c, plan.WaitHead, "%s", silence)
		p.add(c)
		return
	}
	switch problem := p.Report.Problem; {
	case problem != nil && (problem.Rejected || p.machines[head.Name].node.Broken) && problem.Generation == p.orders.Generation:
		wait(&c, plan.WaitRejected, "%s", problem.Message)
	case problem != nil && !problem.Rejected:
		wait(&c, plan.WaitHead, "%s", problem.Message)
	case p.Report.Generation != p.orders.Generation:
		wait(&c, plan.WaitHead, "the head has not yet acted on the latest orders")
	case p.Report.Unknown != "":
		wait(&c, plan.WaitHead, "the scheduler's state is unknown: %s", p.Report.Unknown)
	default:
		p.planClosingPartitions()
		p.planNodes()
		if foreign := p.Report.Foreign; len(foreign) > 0 {
			p.find(plan.Warn, "foreign-node", "", "the scheduler has nodes that muster did not declare, and leaves alone: %s", strings.Join(foreign, ", "))
		}
		return
	}
	p.add(c)
}

func (p *planner) planClosingPartitions() {
	for _, partition := range p.Report.Partitions {
		if !partition.Closing {
			continue
		}
		var jobs []*wire.Job
		for i, job := range p.Report.Jobs {
			if slices.Contains(strings.Split(job.Partition, ","), partition.Name) {
				jobs = append(jobs, &p.Report.Jobs[i])
			}
		}
		last := "it is empty"
		if len(jobs) > 0 {
			last = "it has finished " + jobList(jobs)
			if slices.ContainsFunc(jobs, func(job *wire.Job) bool { return job.State == "pending" }) {
				last += "; move or cancel those that have not started, if they cannot run"
			}
		}
		c := plan.Change{Action: plan.Delete, Kind: plan.Partition, Name: partition.Name, Cause: plan.Pending, Path: "partitions"}
		wait(&c, plan.WaitJobs, "it takes no new jobs, and goes once %s", last)
		p.add(c)
	}
}

func (p *planner) planNodes() {
	for _, m := range p.machines {
		if m.desired == nil || !m.settled() || m.actual.Stopped || m.doomed() || p.mending(m) {
			continue
		}
		c := plan.Change{Action: plan.Update, Kind: plan.Node, Name: m.name, Pool: m.pool, Path: m.desired.Path, Cause: plan.Pending}
		switch node := m.node; {
		case node.InstanceID != m.actual.ID:
			wait(&c, plan.WaitNode, "%s", m.unenrolled())
		case node.Condition.Fault != nil && p.worked && !p.ledger.Outages[m.name].Canary && node.Generation == p.orders.Generation:
			// A finding says so, and the description has been reached.
			continue
		case node.Broken || node.Condition.Fault != nil && !node.Ready:
			wait(&c, plan.WaitRejected, "%s: %s", m.name, node.Problem)
		case !node.Ready && node.Drain && (strings.HasPrefix(node.Reason, "Prolog ") || strings.HasPrefix(node.Reason, "Epilog ")):
			// Mending the script does not lift the scheduler's drain.
			wait(&c, plan.WaitNode, "%s; once that is mended, run muster node uncordon %s %s", cmp.Or(node.Problem, node.Reason), p.Cluster.Name, m.name)
		case !node.Ready:
			wait(&c, plan.WaitNode, "%s", cmp.Or(node.Problem, "it is not ready yet"))
		case node.Generation != p.orders.Generation:
			wait(&c, plan.WaitNode, "%s", cmp.Or(node.Problem, "it has not yet acted on the latest orders"))
		case m.closed() && m.fresh() && m.request == nil:
			wait(&c, plan.WaitClosing, "it opens once the pool's old nodes are closed")
		default:
			continue
		}
		p.add(c)
	}
}
