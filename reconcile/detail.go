package reconcile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// addDetail adds what the orders and a current report say of single nodes, jobs
// and partitions. The report is zero if there is none.
func (v *view) addDetail(s *plan.ClusterStatus, machines []plan.Resource, report wire.Report) {
	var orders wire.Orders
	if v.orders != nil {
		orders = *v.orders
	}
	nodes := make(map[string]*plan.NodeStatus, len(s.Nodes))
	for i := range s.Nodes {
		node := &s.Nodes[i]
		nodes[node.Name], node.Role = node, string(wire.RoleWorker)
		if node.Name == v.spec().HeadName() {
			node.Role = string(wire.RoleHead)
		} else if node.Pool == "" {
			node.Role = string(wire.RoleLogin)
		}
	}
	for _, member := range orders.Roster {
		if node := nodes[member.Name]; node != nil && node.InstanceID == member.InstanceID {
			node.Closed = member.Close.Reason
			if record := v.ledger.Repairs[node.Name]; node.Health != nil && record.Instance == node.InstanceID {
				node.Health.Remedy = record.Remedy
			}
		}
	}
	s.Images = map[string]string{}
	for _, machine := range machines {
		if !machine.Adopted {
			s.Images[cmp.Or(machine.Pool, nodes[machine.Name].Role)] = nodes[machine.Name].Image
		}
	}
	for group, shape := range v.ledger.Proven {
		if image := cmp.Or(shape.Pinned["image"], shape.Fields["image"]); image != "" {
			s.Images[group] = image
		}
	}
	if s.Jobs == nil {
		return
	}
	for _, job := range report.Jobs {
		s.Queue = append(s.Queue, plan.JobStatus{
			ID: job.ID, Name: job.Name, User: job.User, Account: job.Account, Partition: job.Partition, State: job.State, Reason: cmp.Or(job.Reason, job.Blocker),
			Nodes: append([]string{}, job.Nodes...), NodeCount: max(job.NodeCount, len(job.Nodes)), GPUs: job.GPUs,
			Submitted: job.Submitted, Started: job.Started, End: job.End, Devices: job.Devices,
		})
		for _, name := range job.Nodes {
			if node := nodes[name]; node != nil && job.State != "pending" {
				node.Jobs = append(node.Jobs, job.ID)
			}
		}
	}
	for _, partition := range report.Partitions {
		s.Queues = append(s.Queues, partitionStatus(partition, orders.Partitions[partition.Name], s))
	}
}

// health puts a worker's condition in the status's words. The node is zero if
// there is no current report of it.
func health(node wire.Node, report wire.Report) *plan.Health {
	condition := node.Condition
	h := &plan.Health{State: plan.Healthy, Checked: condition.Checked}
	switch fault := condition.Fault; {
	case planner.Dead(node, report.Time):
		h.State, h.Reason, h.Since = plan.Dead, "neither its agent nor the scheduler hears from it", node.Silent
	case fault != nil:
		h.State, h.Reason, h.Since, h.Xid, h.GPU = plan.Faulty, fault.Reason, fault.Since, fault.Xid, fault.GPU
	case node.InstanceID == "" || !node.Silent.IsZero():
		h.State, h.Reason = plan.HealthUnknown, "there is no current report of it"
	case condition.Unknown != "" || condition.Checked.IsZero():
		h.State, h.Reason = plan.HealthUnknown, cmp.Or(condition.Unknown, "its checks have not passed yet")
	}
	for _, event := range condition.Events {
		h.Xids = append(h.Xids, plan.Xid{Time: event.Time, Code: event.Xid, GPU: event.GPU})
	}
	return h
}

func partitionStatus(state wire.PartitionState, ordered wire.Partition, s *plan.ClusterStatus) plan.PartitionStatus {
	if state.Closing {
		ordered.Pools = state.Pools
	}
	partition := plan.PartitionStatus{
		Name: state.Name, Closing: state.Closing, Pools: append([]string{}, ordered.Pools...), Default: ordered.Default, MaxMinutes: ordered.MaxMinutes,
	}
	for _, node := range s.Nodes {
		if slices.Contains(ordered.Pools, node.Pool) {
			partition.Nodes, partition.GPUs, partition.GPUsUsed = partition.Nodes+1, partition.GPUs+node.GPUs, partition.GPUsUsed+node.GPUsUsed
			if node.Ready && !node.Drain && node.Closed == "" && node.State != "down" {
				partition.Open++
			}
		}
	}
	for _, job := range s.Queue {
		switch {
		case !slices.Contains(strings.Split(job.Partition, ","), state.Name):
		case job.State == "pending":
			partition.Jobs.Pending++
		default:
			partition.Jobs.Running++
		}
	}
	return partition
}
