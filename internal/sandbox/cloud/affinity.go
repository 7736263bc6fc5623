package cloud

import (
	"cmp"
	"regexp"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const reservationKey = "compute.googleapis.com/reservation-name"

var reservationName = regexp.MustCompile(
	`^(?:projects/([^/]+)/reservations/)?([^/]+)(?:/reservationBlocks/([^/]+)(?:/reservationSubBlocks/([^/]+))?)?$`)

// A target is where a machine asks to run.
type target struct {
	reservation ref
	// part is the reservation, or the block or sub-block of it that is named.
	part ref
}

// targetReservation returns what a machine names and matches, or the zero
// target if it names nothing.
func (c *Cloud) targetReservation(zone ref, inst *computepb.Instance, t machineType) (target, error) {
	const field = "resource.reservationAffinity"
	affinity, model := inst.GetReservationAffinity(), inst.GetScheduling().GetProvisioningModel()
	switch kind := affinity.GetConsumeReservationType(); {
	case strings.HasPrefix(kind, "SPECIFIC_THEN_"):
		return target{}, notModelled(kind)
	case model == flexStart && kind != "NO_RESERVATION":
		return target{}, invalidField(field, kind, "A FLEX_START instance needs consumeReservationType NO_RESERVATION.")
	case model == reservationBound && kind != "SPECIFIC_RESERVATION":
		return target{}, invalidField(field, kind, "A RESERVATION_BOUND instance needs consumeReservationType SPECIFIC_RESERVATION.")
	case kind != "SPECIFIC_RESERVATION" && len(affinity.GetValues()) > 0:
		return target{}, invalidField(field, kind, "Only SPECIFIC_RESERVATION takes values.")
	case kind != "SPECIFIC_RESERVATION":
		return target{}, nil
	case model == spot:
		return target{}, invalidField(field, kind, "A Spot instance cannot consume a reservation.")
	case affinity.GetKey() != reservationKey || len(affinity.Values) != 1:
		return target{}, invalidField(field+".key", affinity.GetKey(), "Must be '%s', with one value.", reservationKey)
	}
	match := reservationName.FindStringSubmatch(affinity.Values[0])
	if match == nil {
		return target{}, invalidField(field+".values", affinity.Values[0], "Must be [projects/PROJECT/reservations/]NAME[/reservationBlocks/BLOCK[/reservationSubBlocks/SUB_BLOCK]].")
	}
	r := ref{cmp.Or(match[1], zone.project), zone.scope, reservations, match[2]}
	if err := c.checkMatch(r, zone.project, inst, t); err != nil {
		return target{}, err
	}
	if !peek[*computepb.Reservation](c, r).GetSpecificReservationRequired() {
		return target{}, invalidField(field, r.name, "The reservation is consumed automatically, and cannot be targeted by name.")
	}
	part := r
	for i, collection := range []string{blocks, subBlocks} {
		if name := match[3+i]; name != "" {
			part = part.child(collection, name)
		}
	}
	if part != r && len(c.racksIn(part)) == 0 {
		return target{}, notFound(part.key())
	}
	return target{r, part}, nil
}

// checkMatch says why a machine of a project cannot use a reservation, full or not.
func (c *Cloud) checkMatch(r ref, project string, inst *computepb.Instance, t machineType) error {
	const field = "resource.reservationAffinity"
	m := peek[*computepb.Reservation](c, r)
	_, shared := m.GetShareSettings().GetProjectMap()[project]
	switch {
	case m == nil || reached(timeOf(m.GetDeleteAtTime()), c.opts.Now()):
		return notFound(r.key())
	case c.comesOrGoes(r):
		return notReady(r.key())
	case r.project != project && !shared:
		return invalidField(field, r.key(), "The reservation is not shared with project %s.", project)
	case reservedType(m) != t.Name:
		return invalidField(field, r.name, "The instance does not match the reservation, which is for machine type %s.", reservedType(m))
	case inst.GetMinCpuPlatform() != m.SpecificReservation.InstanceProperties.GetMinCpuPlatform() && len(t.platforms) > 1:
		return invalidField(field, r.name, "The instance does not match the reservation, which has %s.",
			cmp.Or(m.SpecificReservation.InstanceProperties.GetMinCpuPlatform(), "no minimum CPU platform"))
	case isDense(m) != (inst.GetScheduling().GetProvisioningModel() == reservationBound):
		return invalidField(field, r.name, "The provisioning model must be RESERVATION_BOUND for a dense reservation, and STANDARD for any other.")
	case !isDense(m) && len(inst.ResourcePolicies) > 0:
		return invalidField(field, r.name, "The instance does not match the reservation, which has no placement policy.")
	}
	return nil
}

// automaticReservation returns a reservation with room that a machine would use
// without naming it, its own project's first, or the zero ref.
func (c *Cloud) automaticReservation(zone ref, inst *computepb.Instance, t machineType) (found ref) {
	kind := cmp.Or(inst.GetReservationAffinity().GetConsumeReservationType(), "ANY_RESERVATION")
	if kind != "ANY_RESERVATION" || inst.GetScheduling().GetProvisioningModel() != standard {
		return ref{}
	}
	for _, key := range c.compute[reservations].keys("") {
		r := refOf(key)
		m := peek[*computepb.Reservation](c, r)
		switch {
		case r.scope != zone.scope || m.GetSpecificReservationRequired() || c.checkMatch(r, zone.project, inst, t) != nil:
		case c.ledger.held[reservationCounter(r)] >= m.SpecificReservation.GetCount():
		case r.project == zone.project:
			return r
		default:
			found = cmp.Or(found, r)
		}
	}
	return found
}

// offer moves the matching machines that already run into a new or larger
// automatic reservation, without restarting them.
func (c *Cloud) offer(r ref) {
	edit(c, r, func(_ *computepb.Reservation, res *resource) { res.Offered = true })
	stock := stockCounter(r.location(), reservedType(peek[*computepb.Reservation](c, r)))
	for _, key := range c.compute[instances].keys("") {
		if c.compute[instances].get(key).Claims.Holds[stock] == 0 {
			continue
		}
		at := refOf(key)
		inst := peek[*computepb.Instance](c, at)
		if to := c.automaticReservation(at, inst, c.typeOf(inst)); to != (ref{}) {
			edit(c, at, func(inst *computepb.Instance, res *resource) {
				ownStatus(inst).ReservationConsumptionInfo = &computepb.ResourceStatusReservationConsumptionInfo{ConsumedReservation: new(to.key())}
				res.Claims.Holds = runningHolds(at, c.typeOf(inst), standard, to)
			})
		}
	}
}
