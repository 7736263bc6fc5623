package cloud

import (
	"cmp"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

// mostGranted keeps the list of a reservation's sub-blocks short.
const mostGranted = 100_000

// addReservation grants a reservation as Google would, whatever the quota and
// stock. One of a type that has no on-demand model is dense, since Google offers
// no other.
func (c *Cloud) addReservation(spec control.Reservation) error {
	t, err := c.knownType(spec.MachineType)
	if err := cmp.Or(checkProject(spec.Project), checkZone(spec.Zone), checkName("name", spec.Name), err); err != nil {
		return err
	}
	r, count := ref{spec.Project, "zones/" + spec.Zone, reservations, spec.Name}, int64(spec.Count)
	old, used := peek[*computepb.Reservation](c, r), c.ledger.held[reservationCounter(r)]
	dense := spec.Dense || !slices.Contains(t.models, standard) || isDense(old) && reservedType(old) == t.Name
	switch {
	case dense && !slices.Contains(t.models, reservationBound):
		if spec.Dense {
			return invalid("%s has no dense reservations", t.Name)
		}
		return invalid("%s cannot be reserved", t.Name)
	case count < used || count < 0:
		return invalid("the count cannot be %d, since %d machines are in use", count, used)
	case count > mostGranted:
		return invalid("the count is at most %d", mostGranted)
	case used > 0 && (reservedType(old) != t.Name || isDense(old) != dense):
		return invalid("only its count can change while %d of its %s machines are in use", used, reservedType(old))
	case dense && spec.Automatic:
		return invalid("a dense reservation is used only by machines that name it")
	case !dense && spec.Blocks != 0:
		return invalid("only a dense reservation has blocks")
	}
	m := &computepb.Reservation{
		SpecificReservationRequired: new(true),
		SpecificReservation: &computepb.AllocationSpecificSKUReservation{
			Count: &count, InstanceProperties: &computepb.AllocationSpecificSKUAllocationReservedInstanceProperties{MachineType: &t.Name},
		},
	}
	c.completeReservation(r, m, t)
	res := &resource{msg: m}
	if reservedType(old) == t.Name && isDense(old) == dense {
		sku := m.SpecificReservation
		m = proto.CloneOf(old)
		m.SpecificReservation, res.msg, res.BlockSize = sku, m, c.stored(r).BlockSize
	}
	if err := cmp.Or(applyTerms(m, spec), splitBlocks(res, t, int64(spec.Blocks), used)); err != nil {
		return err
	}
	if dense {
		m.DeploymentType = new("DENSE")
	} else {
		res.Claims.Holds = computeHolds(r, t, standard, count)
	}
	c.store(r, res)
	return nil
}

// applyTerms sets who may use a reservation and until when, where spec says.
func applyTerms(m *computepb.Reservation, spec control.Reservation) error {
	if spec.Automatic {
		m.SpecificReservationRequired = new(false)
	}
	if !spec.End.IsZero() {
		m.DeleteAtTime = new(utcTime(spec.End))
	}
	if len(spec.SharedWith) > 0 {
		m.ShareSettings = &computepb.ShareSettings{ShareType: new("SPECIFIC_PROJECTS"), ProjectMap: map[string]*computepb.ShareSettingsProjectConfig{}}
	}
	for _, project := range spec.SharedWith {
		m.ShareSettings.ProjectMap[project] = &computepb.ShareSettingsProjectConfig{ProjectId: &project}
	}
	return checkSharing(m.ShareSettings)
}

// splitBlocks sizes a reservation's blocks so that there are n, unless n is zero.
func splitBlocks(res *resource, t machineType, n, used int64) error {
	if n == 0 {
		return nil
	}
	count, unit := res.msg.(*computepb.Reservation).GetSpecificReservation().GetCount(), max(familyOf(t.Name).domain, 1)
	if n < 0 || n > count {
		return invalid("%d machines cannot be split into %d blocks", count, n)
	}
	size := divideUp(divideUp(count, n), unit) * unit
	switch {
	case divideUp(count, size) != n:
		return invalid("%d machines of %s make %d blocks of %d, and not %d; change the count or the blocks", count, t.Name, divideUp(count, size), size, n)
	case used > 0 && size != cmp.Or(res.BlockSize, size) || used > 0 && res.BlockSize == 0 && n > 1:
		return invalid("the size of its blocks cannot change while %d machines are in use", used)
	}
	res.BlockSize = size
	return nil
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }
