package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/reconcile/internal/planner"
	"github.com/muster-hpc/muster/schema/plan"
)

// checkSteps is a second opinion on the planner, and shares none of its logic.
// No pass destroys data. A machine goes only if the orders, which are written
// first, have doomed that very instance, and is reset only for a request, once
// the head has reported it closed and empty, or if it is a head long silent.
func (v *view) checkSteps(steps []plan.Change) error {
	doomed, filed := map[string]string{}, map[string]bool{}
	if orders := cmp.Or(v.work.Orders, v.orders); orders != nil && len(steps) > 0 {
		for _, member := range orders.Roster {
			if member.Close.Final {
				doomed[member.Name] = member.InstanceID
			}
		}
	}
	for _, request := range v.requests {
		filed[request.ID] = true
	}
	for _, c := range steps {
		var allowed bool
		switch removes := c.Action == plan.Delete || c.Action == plan.Replace; {
		case planner.Ordered(c):
			allowed = true
		case c.Kind == plan.Volume:
			allowed = !removes
		case c.Kind == plan.Machine && removes:
			allowed = c.Actual != nil && (doomed[c.Name] == c.Actual.ID || c.Actual.Queued)
		case c.Remedy != "":
			allowed = c.Actual != nil && v.vacant(c.Actual)
		case removes && c.Actual != nil && c.Actual.Ancillary:
			allowed = c.Actual.UsedBy == "" || c.Kind == plan.Builder
		case c.Token != "":
			allowed = filed[c.Token]
		case removes:
			allowed = c.Action == plan.Delete && (c.Kind == plan.Firewall || c.Kind == plan.Address || !v.has(plan.Machine))
		default:
			allowed = c.Disruption == plan.None
		}
		if !allowed {
			return fmt.Errorf("%w: the plan would %s %s %s without the right to", providers.ErrRefused, c.Action, c.Kind, c.Name)
		}
	}
	return nil
}

// vacant reports whether a machine can be restarted without harming a job.
func (v *view) vacant(machine *plan.Resource) bool {
	if v.report == nil {
		return false
	}
	if machine.ID == v.report.InstanceID && machine.Pool == "" {
		return time.Since(v.report.Time) >= 10*time.Minute
	}
	orders := cmp.Or(v.work.Orders, v.orders)
	if orders == nil || v.report.Unknown != "" {
		return false
	}
	// An acknowledgement counts only for the closure that is still in the orders.
	i := slices.IndexFunc(orders.Roster, func(m wire.Member) bool { return m.InstanceID == machine.ID && m.Close.Order != 0 })
	return i >= 0 && slices.ContainsFunc(v.report.Nodes, func(n wire.Node) bool {
		return n.Name == machine.Name && n.Ack.InstanceID == machine.ID && n.Ack.Order == orders.Roster[i].Close.Order && n.Ack.Empty
	})
}
