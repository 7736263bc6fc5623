package hollow

import (
	"fmt"
	"sync"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/wire"
)

// agents simulates a cluster's agents: a rostered machine that runs in the
// head's network has enrolled and, unless it is short of GPUs, converged.
type agents struct {
	runner *Runner
	// name, id and network are the head's.
	name, id, network string

	mu     sync.Mutex
	orders *wire.Orders
	last   map[string]head.Status
}

func (a *agents) Assign(orders *wire.Orders) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.orders = orders
}

func (a *agents) Statuses() map[string]head.Status {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.orders == nil {
		return nil
	}
	a.runner.mu.Lock()
	defer a.runner.mu.Unlock()
	statuses := make(map[string]head.Status, len(a.orders.Roster))
	for _, member := range a.orders.Roster {
		if m, running := a.runner.machines[member.InstanceID]; running && m.network == a.network {
			status := head.Status{InstanceID: member.InstanceID, Generation: a.orders.Generation, Ready: true, Boot: m.boot}
			if want := a.orders.Hardware[member.MachineType].GPUs; member.Role == wire.RoleWorker && m.gpus < want {
				status.Ready, status.Problem = false, fmt.Sprintf("it has %d GPUs, and should have %d", m.gpus, want)
			}
			statuses[member.Name] = status
		} else if status := a.last[member.Name]; status.InstanceID == member.InstanceID {
			status.Ready, status.Problem = false, "its agent is out of touch"
			statuses[member.Name] = status
		}
	}
	statuses[a.name] = head.Status{InstanceID: a.id, Generation: a.orders.Generation, Ready: true, Boot: a.runner.machines[a.id].boot}
	a.last = statuses
	return statuses
}
