package cloud

import (
	"maps"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// routeControl serves the routes that package control calls.
func (c *Cloud) routeControl() {
	add := func(method, path string, handle func(*call) (any, error), query ...string) {
		c.add(route{service: controlService, pattern: method + " /sandbox/v1/" + path, query: query, handle: c.settling(handle)})
	}
	add("GET", "info", func(*call) (any, error) {
		return control.Info{Machines: c.opts.Machines, Instant: c.opts.Instant}, nil
	})
	add("POST", "quotas", command(c.setQuota))
	add("POST", "reservations", command(c.addReservation))
	add("POST", "reservations:remove", command(c.removeReservation))
	add("POST", "expiries", c.expire)
	add("POST", "maintenance", command(c.announceMaintenance))
	add("POST", "repairTime", command(c.setRepairTime))
	add("POST", "repairs:finish", c.finishRepairs)
	add("POST", "sharedVPCs", command(c.shareVPC))
	add("POST", "access", command(c.setAccess))
	add("POST", "accounts", command(c.addAccount))
	add("POST", "loginUsers", command(c.addLoginUser))
	add("POST", "secrets", command(c.addSecret))
	add("POST", "stock", command(c.setStock))
	add("POST", "machineTypes", command(c.addMachineType))
	add("POST", "images", command(c.addImage))
	add("POST", "buckets", command(c.addBucket))
	add("POST", "preemptions", c.preempt)
	add("POST", "defects", c.damage)
	add("POST", "faults", command(c.inject))
	add("DELETE", "faults", func(*call) (any, error) {
		c.faults = nil
		return nil, nil
	})
	add("GET", "calls", func(*call) (any, error) {
		return control.Calls{Clients: maps.Clone(c.calls.Clients), Machines: maps.Clone(c.calls.Machines)}, nil
	})
	add("DELETE", "calls", func(*call) (any, error) {
		c.resetCalls()
		return nil, nil
	})
	add("GET", "tunnel", c.openTunnel, "project", "zone", "instance", "port")
}

// command makes a handler that passes the body to do and has no reply.
func command[T any](do func(T) error) func(*call) (any, error) {
	return func(q *call) (any, error) {
		var request T
		if err := decodeJSON(q.body, &request); err != nil {
			return nil, err
		}
		return nil, do(request)
	}
}
