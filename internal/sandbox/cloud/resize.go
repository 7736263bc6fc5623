package cloud

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// The states of a resize request.
// https://docs.cloud.google.com/compute/docs/instance-groups/about-resize-requests-mig
const (
	requestAccepted  = "ACCEPTED"
	requestSucceeded = "SUCCEEDED"
	requestFailed    = "FAILED"
	requestCancelled = "CANCELLED"
)

const shortestFlexRun = 10 * 60

type resizeRequest = computepb.InstanceGroupManagerResizeRequest

func (c *Cloud) resizeCollection() collection {
	return collection{
		name: resizeRequests, within: groups + "/{group}/", kind: "instanceGroupManagerResizeRequest", levels: []string{zonal},
		list: &computepb.InstanceGroupManagerResizeRequestsListResponse{}, insert: c.insertResizeRequest, remove: c.deleteResizeRequest,
		methods: map[string]mutation{"POST /cancel": c.cancelResizeRequest},
	}
}

func (c *Cloud) insertResizeRequest(q *call, scope ref) (*change, error) {
	req, group := &resizeRequest{}, scope.parent()
	g, err := c.liveGroup(group)
	if err != nil {
		return nil, err
	}
	r, err := c.decodeNew(q, scope, "instanceGroupManagerResizeRequest", req)
	if err != nil {
		return nil, err
	}
	properties := peek[*computepb.InstanceTemplate](c, refOf(g.GetInstanceTemplate())).Properties
	model, run := properties.GetScheduling().GetProvisioningModel(), req.GetRequestedRunDuration()
	switch {
	case repairs(g):
		return nil, invalid("A resize request needs a group whose defaultActionOnFailure is DO_NOTHING.")
	case model != flexStart && model != reservationBound:
		return nil, invalid("A resize request needs a template whose provisioning model is FLEX_START or RESERVATION_BOUND.")
	case len(properties.ResourcePolicies) > 0:
		return nil, invalid("A resize request cannot use a template with a placement policy. Give the group a workload policy.")
	case run != nil && (model != flexStart || run.GetSeconds() < shortestFlexRun || run.GetSeconds() > longestFlexRun):
		return nil, invalidField("resource.requestedRunDuration", run.GetSeconds(), "Only FLEX_START takes it, from %d to %d seconds.", shortestFlexRun, longestFlexRun)
	}
	places, err := c.requestedPlaces(group, g, req)
	if err != nil {
		return nil, err
	}
	req.State, req.Status = new(requestAccepted), nil
	return &change{target: r, verb: "insert", begin: func(*pending) *apiError {
		c.store(r, &resource{msg: req})
		c.editMembers(group, func(members map[string]member) { maps.Copy(members, places) })
		return nil
	}}, nil
}

// requestedPlaces returns the members that a request adds to its group.
func (c *Cloud) requestedPlaces(group ref, g *computepb.InstanceGroupManager, req *resizeRequest) (map[string]member, error) {
	members, places, count := c.stored(group).Members, map[string]member{}, cmp.Or(len(req.Instances), int(req.GetResizeBy()))
	if (len(req.Instances) > 0) == (req.GetResizeBy() != 0) {
		return nil, invalid("Exactly one of 'resizeBy' and 'instances' must be specified.")
	}
	if count < 1 || len(members)+count > mostMembers {
		return nil, invalidField("resource.resizeBy", count, "Must be positive, and leave the group with at most %d instances.", mostMembers)
	}
	for _, config := range req.Instances {
		name := config.GetName()
		if err := cmp.Or(checkName("resource.instances.name", name), refuseFields(config, "preservedState")); err != nil {
			return nil, err
		}
		_, isMember := members[name]
		if at := group.sibling(instances, name); isMember || places[name].Queued != "" || c.stored(at) != nil {
			return nil, alreadyExists(at.key())
		}
		places[name] = member{Queued: req.GetName()}
	}
	for len(places) < count {
		name := c.memberName(group, g)
		if _, isMember := members[name]; !isMember {
			places[name] = member{Queued: req.GetName()}
		}
	}
	return places, nil
}

// tendRequests grants those of a group's waiting requests that can be met, the
// oldest first.
func (c *Cloud) tendRequests(group ref) {
	var waiting []*resizeRequest
	for _, key := range c.storedKeys(group.child(resizeRequests, "")) {
		if req := peek[*resizeRequest](c, refOf(key)); req.GetState() == requestAccepted && c.busy[key] == "" {
			waiting = append(waiting, req)
		}
	}
	slices.SortStableFunc(waiting, func(a, b *resizeRequest) int { return cmp.Compare(a.GetCreationTimestamp(), b.GetCreationTimestamp()) })
	for _, req := range waiting {
		r := refOf(req.GetSelfLink())
		e, lasting := c.grant(group, req)
		if e == nil {
			c.closeRequest(r, requestSucceeded, nil)
			continue
		}
		failure := &computepb.Error{Errors: []*computepb.Errors{e.inOperation()}}
		failure.Errors[0].Code = new(cmp.Or(e.Code, "INVALID_USAGE"))
		attempt := &computepb.InstanceGroupManagerResizeRequestStatus{LastAttempt: &computepb.InstanceGroupManagerResizeRequestStatusLastAttempt{Error: failure}}
		if lasting {
			c.closeRequest(r, requestFailed, &computepb.InstanceGroupManagerResizeRequestStatus{Error: failure})
		} else if !proto.Equal(req.Status, attempt) {
			edit(c, r, func(req *resizeRequest, _ *resource) { req.Status = attempt })
		}
	}
}

// grant makes all of a request's machines or none. A failure is lasting unless
// it is for want of capacity or quota.
func (c *Cloud) grant(group ref, req *resizeRequest) (e *apiError, lasting bool) {
	tpl, err := c.groupTemplate(group, peek[*computepb.InstanceGroupManager](c, group))
	if e := asAPIError(err); e != nil {
		return e, e.Reason != "resourceNotReady"
	}
	if run := req.GetRequestedRunDuration(); run != nil {
		tpl.instance.Scheduling.MaxRunDuration = run
	}
	members := c.stored(group).Members
	names := slices.DeleteFunc(sortedKeys(members), func(name string) bool { return members[name].Queued != req.GetName() })
	if e := c.checkHolds(tpl.holdsOf(int64(len(names))), nil); e != nil {
		return e, false
	}
	for i, name := range names {
		if e := c.create(tpl, name, nil, provisioning); e != nil {
			for _, made := range names[:i] {
				c.removeInstance(group.sibling(instances, made))
			}
			return e, e.Status != http.StatusServiceUnavailable && e.Reason != "resourceNotReady"
		}
	}
	c.enrol(group, names)
	return nil, false
}

// closeRequest gives a request its last state, and drops the members that still wait for it.
func (c *Cloud) closeRequest(r ref, state string, status *computepb.InstanceGroupManagerResizeRequestStatus) {
	edit(c, r, func(req *resizeRequest, _ *resource) { req.State, req.Status = &state, status })
	c.editMembers(r.parent(), func(members map[string]member) {
		maps.DeleteFunc(members, func(_ string, m member) bool { return m.Queued == r.name })
	})
}

func (c *Cloud) cancelResizeRequest(_ *call, r ref) (*change, error) {
	req, err := ready[*resizeRequest](c, r)
	if err != nil {
		return nil, err
	}
	if req.GetState() != requestAccepted {
		return nil, invalid("The resize request is %s, and only an ACCEPTED one can be cancelled.", req.GetState())
	}
	return &change{target: r, verb: "cancel", begin: func(*pending) *apiError {
		c.closeRequest(r, requestCancelled, nil)
		return nil
	}}, nil
}

func (c *Cloud) deleteResizeRequest(q *call, r ref) (*change, error) {
	if peek[*resizeRequest](c, r).GetState() == requestAccepted {
		return nil, invalid("The resize request is still active. Cancel it first.")
	}
	return c.deleteUnused(q, r)
}
