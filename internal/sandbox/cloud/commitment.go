package cloud

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const commitments = "commitments"

// commitmentCollection has no delete, since Google has none.
func (c *Cloud) commitmentCollection() collection {
	return collection{
		name: commitments, kind: "commitment", levels: []string{regional}, load: c.showCommitment, insert: c.insertCommitment,
		list: &computepb.CommitmentList{}, aggregated: &computepb.CommitmentAggregatedList{},
	}
}

// committedTypes gives the commitment type of each accelerator that has one.
var committedTypes = map[string]string{
	"nvidia-b200":           "ACCELERATOR_OPTIMIZED_A4",
	"nvidia-h200-141gb":     "ACCELERATOR_OPTIMIZED_A3_ULTRA",
	"nvidia-h100-mega-80gb": "ACCELERATOR_OPTIMIZED_A3_MEGA",
	"nvidia-h100-80gb":      "ACCELERATOR_OPTIMIZED_A3",
	"nvidia-a100-80gb":      "ACCELERATOR_OPTIMIZED",
	"nvidia-tesla-a100":     "ACCELERATOR_OPTIMIZED",
	"nvidia-l4":             "GRAPHICS_OPTIMIZED",
}

func (c *Cloud) showCommitment(r ref) proto.Message {
	m := peek[*computepb.Commitment](c, r)
	if m == nil {
		return nil
	}
	m = shallowCopy(m)
	m.Status = new(c.commitmentStatus(m))
	return m
}

func (c *Cloud) commitmentStatus(m *computepb.Commitment) string {
	start, _ := time.Parse(time.RFC3339, m.GetStartTimestamp())
	end, _ := time.Parse(time.RFC3339, m.GetEndTimestamp())
	switch now := c.opts.Now(); {
	case now.Before(start):
		return "NOT_YET_ACTIVE"
	case now.Before(end):
		return "ACTIVE"
	}
	return "EXPIRED"
}

// insertCommitment requires that the GPUs and Local SSD committed to are exactly
// those of the attached reservations.
// https://docs.cloud.google.com/compute/docs/instances/reservations-with-commitments
func (c *Cloud) insertCommitment(q *call, scope ref) (*change, error) {
	m := &computepb.Commitment{}
	r, err := c.decodeNew(q, scope, "commitment", m)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(
		refuseFields(m, "licenseResource", "mergeSourceCommitments", "splitSourceCommitment", "customEndTimestamp"),
		oneOf("resource.plan", m.GetPlan(), "TWELVE_MONTH", "THIRTY_SIX_MONTH"),
	); err != nil {
		return nil, err
	}
	if m.GetAutoRenew() {
		return nil, notModelled("the renewal of commitments")
	}
	attached, err := c.attachedReservations(r, m)
	if err != nil {
		return nil, err
	}
	holds, err := c.committedHolds(r, m, attached)
	if err != nil {
		return nil, err
	}
	// A commitment starts at the next midnight, Pacific time.
	year, month, day := c.opts.Now().In(pacific).Date()
	start := time.Date(year, month, day+1, 0, 0, 0, 0, pacific)
	m.StartTimestamp = new(computeTime(start))
	m.EndTimestamp = new(computeTime(start.AddDate(map[string]int{"TWELVE_MONTH": 1, "THIRTY_SIX_MONTH": 3}[m.GetPlan()], 0, 0)))
	m.Category, m.Reservations, m.ExistingReservations = new("MACHINE"), nil, nil
	return &change{target: r, verb: "insert", begin: func(*pending) *apiError {
		needed := maps.Clone(holds)
		for at, res := range attached {
			for counter, n := range res.Claims.Holds {
				if c.stored(at) == nil {
					needed[counter] += n
				}
			}
		}
		if e := c.checkHolds(needed, nil); e != nil {
			return e
		}
		for at, res := range attached {
			c.store(at, res)
			c.attachReservation(at, r)
			m.Reservations = append(m.Reservations, peek[*computepb.Reservation](c, at))
		}
		c.store(r, &resource{msg: m, Claims: claims{Holds: holds}})
		return nil
	}}, nil
}

// attachedReservations returns those that a new commitment names, and those that it makes.
func (c *Cloud) attachedReservations(r ref, m *computepb.Commitment) (map[ref]*resource, error) {
	attached := map[ref]*resource{}
	for _, url := range m.GetExistingReservations() {
		at, existing, err := follow[*computepb.Reservation](c, r, "resource.existingReservations", url, reservations)
		switch {
		case err != nil:
			return nil, err
		case existing.GetCommitment() != "":
			return nil, invalidField("resource.existingReservations", url, "The reservation is already attached to a commitment.")
		case existing.GetDeleteAtTime() != "":
			return nil, invalidField("resource.existingReservations", url, "A reservation that is deleted automatically cannot be attached.")
		}
		attached[at] = c.stored(at)
	}
	for _, made := range m.GetReservations() {
		zone := made.GetZone()[strings.LastIndexByte(made.GetZone(), '/')+1:]
		if err := checkZone(zone); err != nil {
			return nil, err
		}
		at, cl, err := c.newReservation(ref{project: r.project, scope: "zones/" + zone}, made)
		if err != nil {
			return nil, err
		}
		attached[at] = &resource{msg: made, Claims: cl}
	}
	for at := range attached {
		if at.project != r.project || at.region() != r.region() {
			return nil, invalidField("resource.reservations", at.name, "The reservation must be in the commitment's project and region.")
		}
	}
	return attached, nil
}

// committedHolds checks a commitment's resources, and returns the quota that it takes.
func (c *Cloud) committedHolds(r ref, m *computepb.Commitment, attached map[ref]*resource) (map[string]int64, error) {
	holds, reserved, committed := holding(r.project, r.region(), "COMMITMENTS", 1), map[string]int64{}, map[string]int64{}
	for _, res := range attached {
		reservation := res.msg.(*computepb.Reservation)
		t, _ := c.machineType(reservedType(reservation))
		count := reservation.GetSpecificReservation().GetCount()
		if disks, size := t.localSSDs(); disks > 0 {
			reserved["LOCAL_SSD"] += count * int64(disks) * size
		}
		if t.GPUs == 0 {
			continue
		}
		if committedTypes[t.Accelerator] != m.GetType() {
			return nil, invalidField("resource.type", m.GetType(), "It does not cover machine type %s.", t.Name)
		}
		reserved[t.Accelerator] += count * int64(t.GPUs)
		holds[quotaCounter(r.project, r.region(), "COMMITTED_NVIDIA_"+gpuQuotas[t.Accelerator].suffix+"_GPUS")] += count * int64(t.GPUs)
	}
	for _, resource := range m.GetResources() {
		switch kind := resource.GetType(); {
		case resource.GetAmount() <= 0, kind == "MEMORY" && resource.GetAmount()%256 != 0:
			return nil, invalidField("resource.resources.amount", resource.GetAmount(), "Must be positive, and for memory a multiple of 256 MB.")
		case kind == "ACCELERATOR" || kind == "LOCAL_SSD":
			committed[cmp.Or(resource.GetAcceleratorType(), kind)] += resource.GetAmount()
		}
	}
	if len(m.GetResources()) == 0 {
		return nil, required("resource.resources")
	}
	if !maps.Equal(reserved, committed) {
		return nil, invalidField("resource.resources", committed, "The GPUs and Local SSD must equal those of the attached reservations, %v.", reserved)
	}
	return holds, nil
}
