package gcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

// noteHost adds what the cloud says of the host that a machine is on.
func noteHost(r *plan.Resource, instance *computepb.Instance) {
	status := instance.GetResourceStatus()
	where := status.GetPhysicalHostTopology()
	if levels := []string{where.GetCluster(), where.GetBlock(), where.GetSubblock()}; !slices.Contains(levels, "") {
		r.Topology = levels
	}
	r.Expires = timeOf(cmp.Or(status.GetScheduling().GetTerminationTimestamp(), instance.GetScheduling().GetTerminationTime()))
	r.Maintenance = maintenance(status.GetUpcomingMaintenance())
	switch {
	case instance.GetStatus() == "REPAIRING":
		r.Repairing = true
	case r.Maintenance != nil && r.Maintenance.Ongoing:
		// Maintenance switches the machine off, and Google starts it again.
		r.Repairing, r.Stopped, r.Busy = true, false, "its host is under maintenance"
	}
}

func maintenance(m *computepb.UpcomingMaintenance) *plan.Maintenance {
	if m.GetWindowStartTime() == "" && m.GetMaintenanceStatus() == "" {
		return nil
	}
	return &plan.Maintenance{
		Start: timeOf(m.GetWindowStartTime()), End: timeOf(m.GetWindowEndTime()), Early: m.GetCanReschedule(),
		Ongoing: m.GetMaintenanceStatus() == "ONGOING", Reason: cmp.Or(strings.Join(m.GetMaintenanceReasons(), ", "), m.GetType()),
	}
}

// mends reports whether an operation is one that muster starts on a host.
func mends(op *computepb.Operation) bool {
	return strings.HasSuffix(op.GetOperationType(), "reportHostAsFaulty") || strings.HasSuffix(op.GetOperationType(), "performMaintenance")
}

// remedy restarts a machine in the way that a change asks, once for each token.
func (p *Provider) remedy(ctx context.Context, c plan.Change) (string, error) {
	if err := p.sameMachine(ctx, c.Actual); err != nil {
		return "", err
	}
	project, zone := place(c.Actual.Ref)
	name, id := c.Actual.Name, onlyOnce(string(c.Remedy), c.Token, c.Actual.ID)
	switch c.Remedy {
	case "", plan.Reboot:
		return started(p.instances.Reset(ctx, &computepb.ResetInstanceRequest{
			Project: project, Zone: zone, Instance: name, RequestId: onlyOnce("reset", c.Token, c.Actual.ID),
		}))
	case plan.Maintain:
		return started(p.instances.PerformMaintenance(ctx, &computepb.PerformMaintenanceInstanceRequest{Project: project, Zone: zone, Instance: name, RequestId: id}))
	case plan.ReportHost:
		return started(p.instances.ReportHostAsFaulty(ctx, &computepb.ReportHostAsFaultyInstanceRequest{
			Project: project, Zone: zone, Instance: name, RequestId: id,
			InstancesReportHostAsFaultyRequestResource: &computepb.InstancesReportHostAsFaultyRequest{
				DisruptionSchedule: new("IMMEDIATE"),
				FaultReasons: []*computepb.InstancesReportHostAsFaultyRequestFaultReason{{
					Behavior: new("BEHAVIOR_UNSPECIFIED"), Description: new(cmp.Or(c.Fault, "reported by an operator")),
				}},
			},
		}))
	}
	return "", fmt.Errorf("%w: the provider has no remedy %q", providers.ErrRefused, c.Remedy)
}
