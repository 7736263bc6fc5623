package cloud

import (
	"cmp"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// Google's limits on the reservations that a user makes.
// https://docs.cloud.google.com/compute/docs/instances/reservations-overview#restrictions
const (
	mostReserved = 1000
	mostSharers  = 100
)

func (c *Cloud) reservationCollection() collection {
	return collection{
		name: reservations, kind: "reservation", levels: []string{zonal},
		list: &computepb.ReservationList{}, aggregated: &computepb.ReservationAggregatedList{},
		load: c.showReservation, insert: c.insertReservation, remove: c.deleteReservation,
		methods: map[string]mutation{"POST /resize": c.resizeReservation, "POST /performMaintenance": c.performGroupMaintenance},
	}
}

func isDense(r *computepb.Reservation) bool { return r.GetDeploymentType() == "DENSE" }

func reservedType(r *computepb.Reservation) string {
	return r.GetSpecificReservation().GetInstanceProperties().GetMachineType()
}

func (c *Cloud) showReservation(r ref) proto.Message {
	m := peek[*computepb.Reservation](c, r)
	if m == nil {
		return nil
	}
	m = proto.CloneOf(m)
	m.SpecificReservation.InUseCount = new(c.ledger.held[reservationCounter(r)])
	if status := map[string]string{"insert": "CREATING", "delete": "DELETING"}[c.underway(r)]; status != "" {
		m.Status = &status
	}
	if maintenance := c.maintenanceIn(r); isDense(m) || maintenance != nil {
		m.ResourceStatus = &computepb.AllocationResourceStatus{ReservationMaintenance: maintenance}
	}
	if isDense(m) {
		m.ResourceStatus.ReservationBlockCount = new(int32(len(c.blockKeys(r.child(blocks, "")))))
	}
	return m
}

func (c *Cloud) insertReservation(q *call, zone ref) (*change, error) {
	m := &computepb.Reservation{}
	if err := decodeMessage(q.body, m); err != nil {
		return nil, err
	}
	r, cl, err := c.newReservation(zone, m)
	if err != nil {
		return nil, err
	}
	return c.insertion(r, m, cl), nil
}

// newReservation checks and completes a reservation that a user asks for in a
// zone. It stores nothing.
func (c *Cloud) newReservation(zone ref, m *computepb.Reservation) (ref, claims, error) {
	r := zone.sibling(reservations, m.GetName())
	t, known := c.machineType(reservedType(m))
	err := cmp.Or(
		checkName("resource.name", r.name), checkDescription(m.GetDescription()), refuseFields(m, "aggregateReservation", "resourcePolicies"),
		checkReservedCount(m.GetSpecificReservation().GetCount()), checkSharing(m.GetShareSettings()), c.completeEnd(m))
	switch {
	case err != nil:
	case c.stored(r) != nil:
		err = alreadyExists(r.key())
	case !known:
		err = invalidField("resource.specificReservation.instanceProperties.machineType", reservedType(m), "Must be the name of a machine type.")
	case !slices.Contains(t.models, standard) || isDense(m):
		err = invalid("This reservation of %s cannot be created on demand. Request a future reservation.", t.Name)
	default:
		err = completeAccelerators(zone, &computepb.Instance{GuestAccelerators: m.SpecificReservation.InstanceProperties.GuestAccelerators}, t)
	}
	if err != nil {
		return r, claims{}, err
	}
	c.completeReservation(r, m, t)
	return r, claims{Holds: reservedHolds(r, t, m.SpecificReservation.GetCount())}, nil
}

func reservedHolds(r ref, t machineType, count int64) map[string]int64 {
	holds := computeHolds(r, t, standard, count)
	holds[stockCounter(r.location(), t.Name)] = count
	return holds
}

func checkReservedCount(count int64) error {
	if count < 1 || count > mostReserved {
		return invalidField("resource.specificReservation.count", count, "Must be between 1 and %d.", mostReserved)
	}
	return nil
}

func checkSharing(s *computepb.ShareSettings) error {
	n := len(s.GetProjectMap())
	if s.GetShareType() == "ORGANIZATION" {
		return notModelled("organizations")
	}
	if (s.GetShareType() == "SPECIFIC_PROJECTS") != (n > 0) || n > mostSharers {
		return invalidField("resource.shareSettings.projectMap", n, "It has from 1 to %d projects exactly when shareType is SPECIFIC_PROJECTS.", mostSharers)
	}
	for _, project := range sortedKeys(s.GetProjectMap()) {
		if err := checkProject(project); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cloud) completeEnd(m *computepb.Reservation) error {
	if after := m.GetDeleteAfterDuration(); after != nil {
		if m.DeleteAtTime != nil {
			return invalid("Only one of deleteAtTime and deleteAfterDuration can be specified.")
		}
		m.DeleteAtTime, m.DeleteAfterDuration = new(utcTime(c.opts.Now().Add(time.Duration(after.GetSeconds())*time.Second))), nil
	}
	if m.DeleteAtTime != nil && !timeOf(m.GetDeleteAtTime()).After(c.opts.Now()) {
		return invalidField("resource.deleteAtTime", m.GetDeleteAtTime(), "Must be an RFC 3339 time in the future.")
	}
	return nil
}

func (c *Cloud) completeReservation(r ref, m *computepb.Reservation, t machineType) {
	stamp(m, r, "reservation", newID(), c.opts.Now())
	m.Status, m.Params, m.SpecificReservation.AssuredCount = new("READY"), nil, m.SpecificReservation.Count
	orDefault(&m.SpecificReservationRequired, false)
	m.ShareSettings = cmp.Or(m.ShareSettings, &computepb.ShareSettings{ShareType: new("LOCAL")})
	if t.GPUs > 0 {
		m.SpecificReservation.InstanceProperties.GuestAccelerators = []*computepb.AcceleratorConfig{{AcceleratorType: &t.Accelerator, AcceleratorCount: new(int32(t.GPUs))}}
	}
}

// attachReservation ties a stored reservation to a commitment.
func (c *Cloud) attachReservation(r, commitment ref) {
	edit(c, r, func(m *computepb.Reservation, _ *resource) { m.Commitment = new(commitment.link()) })
}

// standalone returns a reservation that its user may resize or delete.
func (c *Cloud) standalone(r ref) (*computepb.Reservation, error) {
	m, err := ready[*computepb.Reservation](c, r)
	switch {
	case err != nil:
	case m.GetCommitment() != "":
		err = inUse(r.key(), keyOf(m.GetCommitment()))
	case isDense(m):
		err = invalid("The reservation '%s' was created by Google, and cannot be resized or deleted.", r.key())
	}
	return m, err
}

func (c *Cloud) deleteReservation(_ *call, r ref) (*change, error) {
	m, err := c.standalone(r)
	if err != nil {
		return nil, err
	}
	if users := c.consumers(r); len(users) > 0 && m.GetSpecificReservationRequired() {
		return nil, inUse(r.key(), users[0].key())
	}
	return &change{target: r, verb: "delete", begin: func(*pending) *apiError {
		c.evict(r)
		return nil
	}}, nil
}

func (c *Cloud) resizeReservation(q *call, r ref) (*change, error) {
	req := &computepb.ReservationsResizeRequest{}
	m, err := c.standalone(r)
	if err := cmp.Or(decodeMessage(q.body, req), err, checkReservedCount(req.GetSpecificSkuCount())); err != nil {
		return nil, err
	}
	count := req.GetSpecificSkuCount()
	if used := c.ledger.held[reservationCounter(r)]; count < used {
		return nil, invalidField("resource.specificSkuCount", count, "%d machines are in use.", used)
	}
	t, _ := c.machineType(reservedType(m))
	return &change{target: r, verb: "resize", begin: func(*pending) *apiError {
		holds := reservedHolds(r, t, count)
		e := c.checkHolds(holds, c.stored(r).Claims.Holds)
		if e == nil {
			edit(c, r, func(m *computepb.Reservation, res *resource) {
				m.SpecificReservation = shallowCopy(m.SpecificReservation)
				m.SpecificReservation.Count, m.SpecificReservation.AssuredCount, res.Claims.Holds = &count, &count, holds
				res.Offered = false
			})
		}
		return e
	}}, nil
}

// consumers returns the machines that have a place in a reservation.
func (c *Cloud) consumers(r ref) (machines []ref) {
	counter := reservationCounter(r)
	for _, key := range c.compute[instances].keys("") {
		if c.compute[instances].get(key).Claims.Holds[counter] > 0 {
			machines = append(machines, refOf(key))
		}
	}
	return machines
}

// evict begins to end a reservation's bound machines. Any others run on without it.
func (c *Cloud) evict(r ref) {
	for _, at := range c.consumers(r) {
		switch {
		case peek[*computepb.Instance](c, at).GetScheduling().GetProvisioningModel() != reservationBound:
			edit(c, at, func(inst *computepb.Instance, res *resource) {
				ownStatus(inst).ReservationConsumptionInfo, res.Claims.Holds = nil, runningHolds(at, c.typeOf(inst), standard, ref{})
			})
		case c.busy[at.key()] == "":
			c.terminate(at, "Instance's reservation has ended.")
		}
	}
}

// endReservation removes a reservation whose time is up, once it has no machines.
func (c *Cloud) endReservation(r ref) {
	if c.evict(r); c.ledger.held[reservationCounter(r)] == 0 {
		c.remove(r)
	}
}

func (c *Cloud) removeReservation(spec control.Reservation) error {
	r := ref{spec.Project, "zones/" + spec.Zone, reservations, spec.Name}
	if c.stored(r) == nil {
		return invalid("project %s has no such reservation in %s", spec.Project, spec.Zone)
	}
	edit(c, r, func(m *computepb.Reservation, _ *resource) { m.DeleteAtTime = new(utcTime(c.opts.Now())) })
	return nil
}
