package reconcile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

func poolStatus(name string, nodes []plan.NodeStatus) plan.PoolStatus {
	pool := plan.PoolStatus{Name: name}
	types := map[string]bool{}
	for _, node := range nodes {
		if node.Pool != name {
			continue
		}
		if node.Queued {
			pool.Queued++
			continue
		}
		pool.Machines, pool.GPUs, pool.GPUsUsed = pool.Machines+1, pool.GPUs+node.GPUs, pool.GPUsUsed+node.GPUsUsed
		if types[node.MachineType] = true; node.Ready {
			pool.Ready++
		}
	}
	pool.MachineType = strings.Join(slices.Sorted(maps.Keys(types)), " and ")
	return pool
}

// poolOf returns the pool of a machine that may be away for the moment.
func (v *view) poolOf(machine string) string {
	if v.orders != nil {
		if i := slices.IndexFunc(v.orders.Roster, func(m wire.Member) bool { return m.Name == machine }); i >= 0 && v.orders.Roster[i].Adopted {
			return v.orders.Roster[i].Pool
		}
	}
	rest := strings.TrimPrefix(machine, v.name+"-")
	return rest[:max(strings.LastIndexByte(rest, '-'), 0)]
}

// poolPhase sums a pool up, and says what it waits for. The report is zero if
// there is no current one.
func (v *view) poolPhase(pool plan.PoolStatus, described bool, report wire.Report) (phase plan.Phase, waiting string) {
	changing := false
	for _, c := range v.work.Changes {
		if c.Pool == pool.Name {
			changing = changing || c.Kind == plan.Machine && c.Remedy == "" && !c.Cause.Outside()
			if c.Waiting != "" {
				waiting = cmp.Or(waiting, c.Name+": "+c.Waiting)
			}
		}
	}
	_, proven := v.ledger.Proven[pool.Name]
	switch {
	case v.ledger.Phase != "":
		return v.ledger.Phase, waiting
	case !described:
		return plan.PhaseTerminating, waiting
	case len(v.actual) == 0:
		return plan.PhaseAbsent, ""
	case v.ledger.Worked && (report.Time.IsZero() || report.Unknown != ""):
		return plan.PhaseUnknown, waiting
	case !proven && pool.Ready == 0 && pool.Size > 0:
		return plan.PhaseCreating, waiting
	case changing || v.ledger.Rolling[pool.Name]:
		return plan.PhaseUpdating, waiting
	case pool.Ready < pool.Size:
		return plan.PhaseDegraded, waiting
	}
	return plan.PhaseRunning, ""
}
