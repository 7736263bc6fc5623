package cloud

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

func stockCounter(zone, machineType string) string { return "stock " + zone + " " + machineType }
func reservationCounter(r ref) string              { return "reservation " + r.key() }

func outOfStock(subject string) *apiError {
	zone, machineType, _ := strings.Cut(subject, " ")
	e := fail(http.StatusServiceUnavailable, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
		"The zone '%s' does not have enough resources available to fulfill the request. A %s VM instance is currently unavailable.", zone, machineType)
	e.Cause = "resource_availability"
	return e
}

// reservationFull has no code of its own at Google: only the message tells.
func reservationFull(r ref) *apiError {
	return fail(http.StatusBadRequest, "INVALID_USAGE", "Specified reservation '%s' does not have available resources for the request.", r.name)
}

func (c *Cloud) knownType(name string) (machineType, error) {
	t, ok := c.machineType(name)
	if !ok {
		return t, invalid("the sandbox has no machine type %q", name)
	}
	return t, nil
}

func (c *Cloud) setStock(s control.Stock) error {
	_, err := c.knownType(s.MachineType)
	if err := cmp.Or(checkZone(s.Zone), err); err != nil {
		return err
	}
	limit := new(int64(s.Count))
	if s.Count < 0 {
		limit = nil
	}
	c.limits.put(stockCounter(s.Zone, s.MachineType), limit)
	return nil
}

// runningHolds returns what a machine takes while it runs. One in a reservation
// takes only its place there.
func runningHolds(zone ref, t machineType, model string, reservation ref) map[string]int64 {
	holds := map[string]int64{reservationCounter(reservation): 1}
	if reservation == (ref{}) {
		holds = computeHolds(zone, t, model, 1)
		holds[stockCounter(zone.location(), t.Name)] = 1
	}
	holds[quotaCounter(zone.project, zone.region(), "INSTANCES")] = 1
	return holds
}

// idleHolds returns what a machine takes while it is stopped or queued.
func idleHolds(zone ref) map[string]int64 {
	return holding(zone.project, zone.region(), "INSTANCES", 1)
}
