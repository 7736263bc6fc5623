package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A reservationKey is where a pool expects its reservation.
type reservationKey struct{ project, zone, name string }

func (s site) reservationKey(c schema.Capacity) reservationKey {
	return reservationKey{cmp.Or(c.Project, s.GCP.Project), s.GCP.Zone, c.Reservation}
}

// A holding is what was read of one reservation.
type holding struct {
	// found is nil when it does not exist, or err says why it could not be read.
	// It may be in another zone than was expected.
	found *computepb.Reservation
	err   error
	ended bool
	// blocks holds the blocks and the sub-blocks of those that are named, and
	// blocksErr why some could not be read.
	blocks    []plan.Block
	blocksErr error
	// named is set when a pool names it, and not only a machine.
	named bool
	// parts holds the blocks that are named, each with whether a sub-block is too.
	parts map[string]bool
	// users counts machines by CLUSTER/POOL, and blockUsers those that name each block.
	users      map[string]int
	blockUsers map[string]map[string]int
}

// use counts a machine.
func (h *holding) use(user string, c schema.Capacity) {
	h.users[user]++
	for _, block := range []string{c.Block, c.Block + "/" + c.SubBlock} {
		if h.blockUsers[block] == nil {
			h.blockUsers[block] = map[string]int{}
		}
		h.blockUsers[block][user]++
	}
}

// reservationPath is how a machine names its reservation.
// https://docs.cloud.google.com/ai-hypercomputer/docs/create/create-vms-in-bulk
func reservationPath(c schema.Capacity) string {
	path := c.Reservation
	if c.Project != "" {
		path = "projects/" + c.Project + "/reservations/" + path
	}
	if c.Block != "" {
		path += "/reservationBlocks/" + c.Block
	}
	if c.SubBlock != "" {
		path += "/reservationSubBlocks/" + c.SubBlock
	}
	return path
}

// parseReservationPath undoes reservationPath, for a machine of a project.
func parseReservationPath(path, project string) schema.Capacity {
	c := schema.Capacity{Model: schema.ModelReservation}
	path, c.SubBlock, _ = strings.Cut(partial(path), "/reservationSubBlocks/")
	path, c.Block, _ = strings.Cut(path, "/reservationBlocks/")
	c.Reservation = last(path)
	if rest, ok := strings.CutPrefix(path, "projects/"); ok {
		if owner, _, _ := strings.Cut(rest, "/"); owner != project {
			c.Project = owner
		}
	}
	return c
}

// readReservations reads those that pools name or machines are in. One that
// cannot be read makes no cluster unknown: only its new machines depend on it.
func (s *survey) readReservations(ctx context.Context) {
	s.holdings = map[reservationKey]*holding{}
	hold := func(key reservationKey, c schema.Capacity) *holding {
		if s.holdings[key] == nil {
			s.holdings[key] = &holding{parts: map[string]bool{}, users: map[string]int{}, blockUsers: map[string]map[string]int{}}
		}
		h := s.holdings[key]
		if c.Block != "" {
			h.parts[c.Block] = h.parts[c.Block] || c.SubBlock != ""
		}
		return h
	}
	committed := false
	for _, c := range s.sites {
		for _, pool := range c.Pools {
			if committed = committed || pool.Commitment != nil; pool.Capacity.Reservation != "" {
				hold(c.reservationKey(pool.Capacity), pool.Capacity).named = true
			}
		}
	}
	for _, instance := range s.machines {
		if c := s.capacity(instance); c.Reservation != "" {
			key := reservationKey{cmp.Or(c.Project, s.project), last(instance.GetZone()), c.Reservation}
			hold(key, c).use(instance.GetLabels()[labelCluster]+"/"+instance.GetLabels()[labelPool], c)
		}
	}
	var listErr error
	if committed || slices.ContainsFunc(slices.Collect(maps.Keys(s.holdings)), func(key reservationKey) bool { return key.project == s.project }) {
		listErr = explain(s.listOwnReservations(ctx))
	}
	for key, h := range s.holdings {
		if key.project == s.project {
			h.found, h.err = s.ownReservation(key), listErr
		} else {
			h.found, h.err = s.reservations.Get(ctx, &computepb.GetReservationRequest{Project: key.project, Zone: key.zone, Reservation: key.name})
			if h.err = explain(h.err); hasStatus(h.err, http.StatusNotFound) {
				h.err = nil
			}
		}
		ends := timeOf(h.found.GetDeleteAtTime())
		if h.ended = !ends.IsZero() && ends.Before(time.Now()); len(h.parts) > 0 && last(h.found.GetZone()) == key.zone {
			h.blocksErr = explain(s.readBlocks(ctx, key, h))
		}
	}
}

func (s *survey) listOwnReservations(ctx context.Context) error {
	reserved := map[string]*computepb.Reservation{}
	it := s.reservations.AggregatedList(ctx, &computepb.AggregatedListReservationsRequest{Project: s.project})
	err := pages(s, it.InternalFetch, &it.Response, func(scope compute.ReservationsScopedListPair) {
		for _, r := range scope.Value.GetReservations() {
			reserved[last(r.GetZone())+"/"+r.GetName()] = r
		}
	})
	if err == nil {
		s.reserved = reserved
	}
	return err
}

// ownReservation returns the project's reservation of that name, from another
// zone if need be.
func (s *survey) ownReservation(key reservationKey) *computepb.Reservation {
	found := s.reserved[key.zone+"/"+key.name]
	for _, other := range slices.Sorted(maps.Keys(s.reserved)) {
		if found == nil && last(other) == key.name {
			found = s.reserved[other]
		}
	}
	return found
}

func (s *survey) readBlocks(ctx context.Context, key reservationKey, h *holding) error {
	it := s.blocks.List(ctx, &computepb.ListReservationBlocksRequest{Project: key.project, Zone: key.zone, Reservation: key.name})
	err := pages(s, it.InternalFetch, &it.Response, func(b *computepb.ReservationBlock) {
		h.blocks = append(h.blocks, plan.Block{Name: b.GetName(), Count: int(b.GetCount()), InUse: int(b.GetInUseCount())})
	})
	for _, block := range slices.Clone(h.blocks) {
		if err != nil || !h.parts[block.Name] {
			continue
		}
		it := s.subBlocks.List(ctx, &computepb.ListReservationSubBlocksRequest{
			Project: key.project, Zone: key.zone, ParentName: "reservations/" + key.name + "/reservationBlocks/" + block.Name,
		})
		err = pages(s, it.InternalFetch, &it.Response, func(b *computepb.ReservationSubBlock) {
			h.blocks = append(h.blocks, plan.Block{Name: block.Name + "/" + b.GetName(), Count: int(b.GetCount()), InUse: int(b.GetInUseCount())})
		})
	}
	for i, block := range h.blocks {
		h.blocks[i].Users = h.blockUsers[block.Name]
	}
	slices.SortFunc(h.blocks, func(a, b plan.Block) int { return cmp.Compare(a.Name, b.Name) })
	return err
}

// addReservations adds the survey's to a list that other projects share, since
// their clusters may use the same one.
func (s *survey) addReservations(list []plan.Reservation) []plan.Reservation {
	for key, h := range s.holdings {
		if !h.named {
			continue
		}
		r := h.summary(key)
		i := slices.IndexFunc(list, func(o plan.Reservation) bool { return o.Project == r.Project && o.Zone == r.Zone && o.Name == r.Name })
		if i < 0 {
			list = append(list, r)
			continue
		}
		maps.Copy(list[i].Users, r.Users)
		for _, block := range r.Blocks {
			if j := slices.IndexFunc(list[i].Blocks, func(o plan.Block) bool { return o.Name == block.Name }); j < 0 {
				list[i].Blocks = append(list[i].Blocks, block)
			} else if list[i].Blocks[j].Users == nil {
				list[i].Blocks[j].Users = block.Users
			} else {
				maps.Copy(list[i].Blocks[j].Users, block.Users)
			}
		}
	}
	slices.SortFunc(list, func(a, b plan.Reservation) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Zone, b.Zone))
	})
	return list
}

func (h *holding) summary(key reservationKey) plan.Reservation {
	specific := h.found.GetSpecificReservation()
	r := plan.Reservation{
		Project: key.project, Zone: cmp.Or(last(h.found.GetZone()), key.zone), Name: key.name, Exists: h.found != nil,
		MachineType: last(specific.GetInstanceProperties().GetMachineType()), Dense: dense(h.found),
		Count: int(specific.GetCount()), InUse: int(specific.GetInUseCount()),
		Ends: timeOf(h.found.GetDeleteAtTime()), Commitment: last(h.found.GetCommitment()),
		Maintenance: maintenance(h.found.GetResourceStatus().GetReservationMaintenance().GetUpcomingGroupMaintenance()),
		Blocks:      h.blocks, Users: maps.Clone(h.users),
	}
	if specific != nil && specific.AssuredCount != nil {
		r.Count = int(specific.GetAssuredCount())
	}
	if err := cmp.Or(h.err, h.blocksErr); err != nil {
		r.Error = err.Error()
	}
	return r
}

func dense(r *computepb.Reservation) bool { return r.GetDeploymentType() == "DENSE" }

// An unusable says why a machine cannot take its reservation. It is a refusal
// unless it may pass by itself.
type unusable struct {
	reason  string
	passing bool
}

func (u unusable) Error() string        { return u.reason }
func (u unusable) Is(target error) bool { return target == providers.ErrRefused && !u.passing }

// claim returns a shape's reservation, if it has one, or why no machine can be
// made in it. Being full is no reason: a rollout frees a place before it takes one.
func (e expansion) claim(shape schema.Pool) (*computepb.Reservation, error) {
	c, key := shape.Capacity, e.reservationKey(shape.Capacity)
	if c.Reservation == "" || e.survey.holdings == nil {
		return nil, nil
	}
	refusal := func(format string, args ...any) error { return unusable{reason: fmt.Sprintf(format, args...)} }
	h := e.survey.holdings[key]
	if h == nil {
		return nil, unusable{fmt.Sprintf("reservation %s has not been read", key.name), true}
	}
	r, part := h.summary(key), strings.TrimSuffix(c.Block+"/"+c.SubBlock, "/")
	switch status := h.found.GetStatus(); {
	case h.err != nil:
		return nil, unusable{fmt.Sprintf("reservation %s of project %s cannot be read: %v", key.name, key.project, h.err), !errors.Is(h.err, providers.ErrRefused)}
	case !r.Exists:
		return nil, refusal("project %s has no reservation %s in %s; it may have ended", key.project, key.name, key.zone)
	case r.Zone != key.zone:
		return nil, refusal("project %s has no reservation %s in %s, but has one in %s", key.project, key.name, key.zone, r.Zone)
	case h.ended:
		return nil, refusal("reservation %s ended at %s", key.name, r.Ends.Format(time.RFC3339))
	case status == "CREATING" || status == "DELETING" || status == "INVALID":
		return nil, unusable{fmt.Sprintf("reservation %s is %s", key.name, status), status == "CREATING"}
	case r.MachineType != "" && r.MachineType != shape.MachineType:
		return nil, refusal("reservation %s holds %s machines, not %s", key.name, r.MachineType, shape.MachineType)
	case !h.found.GetSpecificReservationRequired():
		return nil, refusal("reservation %s is consumed automatically and cannot be named; use capacity.model \"on-demand\", whose machines take it", key.name)
	case part != "" && h.blocksErr != nil:
		return nil, unusable{fmt.Sprintf("the blocks of reservation %s cannot be read: %v", key.name, h.blocksErr), !errors.Is(h.blocksErr, providers.ErrRefused)}
	case part != "" && !slices.ContainsFunc(r.Blocks, func(b plan.Block) bool { return b.Name == part }):
		return nil, refusal("reservation %s has no block %s", key.name, part)
	}
	return h.found, nil
}
