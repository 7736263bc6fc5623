package hollow

import (
	"cmp"
	"sync"

	"github.com/muster-hpc/muster/internal/agent/head"
	"github.com/muster-hpc/muster/internal/agent/simulated"
	"github.com/muster-hpc/muster/internal/sandbox/hardware"
	"github.com/muster-hpc/muster/internal/wire"
)

// agents simulates a cluster's agents: a rostered machine that runs in the
// head's network has enrolled.
type agents struct {
	runner    *Runner
	scheduler *simulated.Scheduler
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
			status := a.scheduler.Status(m.Machine, a.orders, member)
			if m.frozen {
				status.Condition.Unknown = "its GPUs' telemetry is frozen"
			}
			statuses[member.Name] = status
		} else if status := a.last[member.Name]; status.InstanceID == member.InstanceID {
			status.Ready, status.Problem = false, "its agent is out of touch"
			status.Silent = cmp.Or(status.Silent, utcNow())
			statuses[member.Name] = status
		}
	}
	self := head.Status{InstanceID: a.id, Generation: a.orders.Generation, Ready: true}
	if m, running := a.runner.machines[a.id]; running {
		self.Boot = m.Boot()
	}
	statuses[a.name] = self
	a.last = statuses
	return statuses
}

// A worker is what the series of a node are worked out from.
type worker struct {
	pool  string
	gpus  int
	model hardware.Model
}

// workers gives no GPUs to one that does not run, which has no readings.
func (a *agents) workers() map[string]worker {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.orders == nil {
		return nil
	}
	a.runner.mu.Lock()
	defer a.runner.mu.Unlock()
	workers := map[string]worker{}
	for _, member := range a.orders.Roster {
		w := worker{pool: member.Pool}
		if m, running := a.runner.machines[member.InstanceID]; running && member.Role == wire.RoleWorker {
			w.gpus, w.model = a.orders.Hardware[member.MachineType].GPUs, m.model
		}
		workers[member.Name] = w
	}
	return workers
}
