package cloud

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// rackSize is how many machines the sandbox puts in a sub-block, unless they
// share NVLink.
const rackSize = 16

// A rack is a sub-block of a dense reservation.
type rack struct {
	at    ref
	count int64
}

// rackCounter counts the machines that run in a sub-block, or in what stands for one.
func rackCounter(key string) string { return "rack " + key }

// holds reports whether r is inner, or inner lies within it.
func (r ref) holds(inner string) bool {
	return inner == r.key() || strings.HasPrefix(inner, r.key()+"/")
}

// racksIn returns the sub-blocks of a reservation, block or sub-block, in order.
func (c *Cloud) racksIn(part ref) (racks []rack) {
	r := part.outermost()
	m := peek[*computepb.Reservation](c, r)
	if !isDense(m) {
		return nil
	}
	left, size := m.SpecificReservation.GetCount(), cmp.Or(familyOf(reservedType(m)).domain, rackSize)
	for b := 1; left > 0; b++ {
		block, count := r.child(blocks, fmt.Sprintf("%s-block-%04d", r.name, b)), min(left, cmp.Or(c.stored(r).BlockSize, left))
		left -= count
		for s := 1; count > 0; s, count = s+1, count-size {
			if at := block.child(subBlocks, fmt.Sprintf("%s-subblock-%04d", block.name, s)); part == r || part == block || part == at {
				racks = append(racks, rack{at, min(count, size)})
			}
		}
	}
	return racks
}

func (c *Cloud) blockKeys(r ref) (keys []string) {
	for _, rack := range c.racksIn(r.parent()) {
		keys = append(keys, rack.at.parent().key())
	}
	return slices.Compact(keys)
}

func (c *Cloud) blockCollection() collection {
	return collection{
		name: blocks, within: reservations + "/{reservation}/", kind: "reservationBlock", levels: []string{zonal},
		list: &computepb.ReservationBlocksListResponse{}, keys: c.blockKeys, load: c.showBlock,
		wrap: func(m proto.Message) proto.Message {
			return &computepb.ReservationBlocksGetResponse{Resource: m.(*computepb.ReservationBlock)}
		},
		methods: map[string]mutation{"POST /performMaintenance": c.performGroupMaintenance},
	}
}

func (c *Cloud) subBlockCollection() collection {
	return collection{
		name: subBlocks, within: reservations + "/{reservation}/" + blocks + "/{block}/", kind: "reservationSubBlock", levels: []string{zonal},
		list: &computepb.ReservationSubBlocksListResponse{}, load: c.showSubBlock,
		keys: func(r ref) (keys []string) {
			for _, rack := range c.racksIn(r.parent()) {
				keys = append(keys, rack.at.key())
			}
			return keys
		},
		wrap: func(m proto.Message) proto.Message {
			return &computepb.ReservationSubBlocksGetResponse{Resource: m.(*computepb.ReservationSubBlock)}
		},
		methods: map[string]mutation{"POST /performMaintenance": c.performGroupMaintenance},
	}
}

func health(degraded int32) *string {
	if degraded > 0 {
		return new("DEGRADED")
	}
	return new("HEALTHY")
}

// degradedIn counts the machines under repair in a sub-block.
func (c *Cloud) degradedIn(r ref) (n int32) {
	for _, inst := range c.watchedIn(r) {
		if inst.GetStatus() == repairing && noticeOf(inst) == nil {
			n++
		}
	}
	return n
}

func (c *Cloud) showBlock(r ref) proto.Message {
	racks := c.racksIn(r)
	if len(racks) == 0 {
		return nil
	}
	var count, used, racksUsed, degraded int32
	for _, rack := range racks {
		held := int32(c.ledger.held[rackCounter(rack.at.key())])
		count, used, racksUsed, degraded = count+int32(rack.count), used+held, racksUsed+min(held, 1), degraded+min(c.degradedIn(rack.at), 1)
	}
	m := &computepb.ReservationBlock{
		Status: new("READY"), Count: &count, InUseCount: &used, InUseHostCount: &used,
		ReservationSubBlockCount: new(int32(len(racks))), ReservationSubBlockInUseCount: &racksUsed, ReservationMaintenance: c.maintenanceIn(r),
		PhysicalTopology: &computepb.ReservationBlockPhysicalTopology{Cluster: clusterOf(r), Block: hashOf(r.key())},
		HealthInfo: &computepb.ReservationBlockHealthInfo{
			HealthStatus: health(degraded), DegradedSubBlockCount: &degraded, HealthySubBlockCount: new(int32(len(racks)) - degraded),
		},
	}
	stamp(m, r, "reservationBlock", stableID(r.key()), timeOf(peek[*computepb.Reservation](c, r.outermost()).GetCreationTimestamp()))
	return m
}

func (c *Cloud) showSubBlock(r ref) proto.Message {
	racks := c.racksIn(r)
	if len(racks) == 0 {
		return nil
	}
	count, used, degraded := int32(racks[0].count), int32(c.ledger.held[rackCounter(r.key())]), c.degradedIn(r)
	m := &computepb.ReservationSubBlock{
		Status: new("READY"), Count: &count, InUseCount: &used, InUseHostCount: &used, ReservationSubBlockMaintenance: c.maintenanceIn(r),
		PhysicalTopology: &computepb.ReservationSubBlockPhysicalTopology{Cluster: clusterOf(r), Block: hashOf(r.parent().key()), SubBlock: hashOf(r.key())},
		HealthInfo: &computepb.ReservationSubBlockHealthInfo{
			HealthStatus: health(degraded), DegradedHostCount: &degraded, HealthyHostCount: new(count - degraded),
		},
	}
	stamp(m, r, "reservationSubBlock", stableID(r.key()), timeOf(peek[*computepb.Reservation](c, r.outermost()).GetCreationTimestamp()))
	return m
}
