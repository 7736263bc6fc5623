package cloud

import (
	"cmp"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// machineOf returns a member's machine, and not another of its name, or nil.
func (c *Cloud) machineOf(group ref, name string, m member) *computepb.Instance {
	if inst := peek[*computepb.Instance](c, group.sibling(instances, name)); inst.GetId() == m.ID {
		return inst
	}
	return nil
}

// tendGroup deletes, forgets and makes machines until a group has its members.
func (c *Cloud) tendGroup(r ref) {
	if c.underway(r) == "insert" {
		return
	}
	g := peek[*computepb.InstanceGroupManager](c, r)
	var gone, missing []string
	for name, m := range c.stored(r).Members {
		at, inst := r.sibling(instances, name), c.machineOf(r, name, m)
		switch {
		case m.Queued != "", inst != nil && c.busy[at.key()] != "":
		case inst == nil && (m.Deleting || m.ID != 0 && !repairs(g)):
			gone = append(gone, name)
		case inst == nil:
			missing = append(missing, name)
		case m.Deleting, inst.GetStatus() == terminated && repairs(g):
			c.shutDown(at, "delete", "Instance deleted by its managed instance group.")
		}
	}
	if len(gone) > 0 {
		c.editMembers(r, func(members map[string]member) {
			for _, name := range gone {
				delete(members, name)
			}
		})
	}
	if len(missing) > 0 {
		// What cannot be made now is tried again at the next tick.
		if tpl, err := c.groupTemplate(r, g); err == nil {
			slices.Sort(missing)
			c.enrol(r, slices.DeleteFunc(missing, func(name string) bool { return c.create(tpl, name, nil, provisioning) != nil }))
		}
	}
	if c.underway(r) != "delete" {
		c.tendRequests(r)
	}
}

// enrol boots the machines that were just made for a group.
func (c *Cloud) enrol(r ref, names []string) {
	if len(names) == 0 {
		return
	}
	c.editMembers(r, func(members map[string]member) {
		for _, name := range names {
			at := r.sibling(instances, name)
			members[name] = member{ID: peek[*computepb.Instance](c, at).GetId()}
			c.chore(at, "insert", "Instance created by its managed instance group.")
		}
	})
}

// deleteMembers is done once the machines are marked, before they are gone.
func (c *Cloud) deleteMembers(q *call, r ref) (*change, error) {
	const field = "resource.instances"
	req := &computepb.InstanceGroupManagersDeleteInstancesRequest{}
	_, err := c.liveGroup(r)
	if err := cmp.Or(decodeMessage(q.body, req), err); err != nil {
		return nil, err
	}
	if len(req.Instances) == 0 {
		return nil, required(field)
	}
	var names []string
	for _, url := range req.Instances {
		at, err := r.resolve(field, url, instances)
		if err != nil {
			return nil, err
		}
		switch m, ok := c.stored(r).Members[at.name]; {
		case ok && at.scopeKey() == r.scopeKey() && !m.Deleting && m.Queued == "":
			names = append(names, at.name)
		case !req.GetSkipInstancesOnValidationError():
			return nil, invalidField(field, url, "The instance is not a member of the group, is queued, or is already being deleted.")
		}
	}
	return &change{target: r, verb: "deleteInstances", begin: func(*pending) *apiError {
		c.editMembers(r, func(members map[string]member) {
			for _, name := range names {
				members[name] = member{ID: members[name].ID, Deleting: true}
			}
		})
		return nil
	}}, nil
}

func (c *Cloud) showMember(r ref, name string) *computepb.ManagedInstance {
	at, m := r.sibling(instances, name), c.stored(r).Members[name]
	shown, inst := &computepb.ManagedInstance{Name: &name, CurrentAction: new("NONE")}, c.machineOf(r, name, m)
	if m.Queued == "" {
		shown.Instance = new(at.link())
	}
	if inst != nil {
		shown.Id, shown.InstanceStatus = inst.Id, inst.Status
		if end := inst.GetResourceStatus().GetScheduling(); end != nil {
			shown.Scheduling = &computepb.ManagedInstanceScheduling{TerminationTimestamp: end.TerminationTimestamp}
		}
	}
	switch {
	case m.Deleting:
		shown.CurrentAction = new("DELETING")
	case inst == nil || c.underway(at) == "insert":
		shown.CurrentAction = new("CREATING")
	}
	return shown
}

func (c *Cloud) showGroup(r ref) proto.Message {
	g := peek[*computepb.InstanceGroupManager](c, r)
	if g == nil {
		return nil
	}
	actions := map[string]int32{}
	for name := range c.stored(r).Members {
		actions[c.showMember(r, name).GetCurrentAction()]++
	}
	g = shallowCopy(g)
	g.TargetSize = new(actions["NONE"] + actions["CREATING"])
	g.CurrentActions = &computepb.InstanceGroupManagerActionsSummary{None: new(actions["NONE"]), Creating: new(actions["CREATING"]), Deleting: new(actions["DELETING"])}
	g.Status = &computepb.InstanceGroupManagerStatus{IsStable: new(actions["CREATING"]+actions["DELETING"] == 0)}
	return g
}

func (c *Cloud) listManagedInstances(q *call, r ref) (any, error) {
	g := peek[*computepb.InstanceGroupManager](c, r)
	if g == nil {
		return nil, notFound(r.key())
	}
	if q.query.Get("filter")+q.query.Get("orderBy") != "" {
		return nil, notModelled("filtering and ordering managed instances")
	}
	names, reply := sortedKeys(c.stored(r).Members), &computepb.InstanceGroupManagersListManagedInstancesResponse{}
	if g.GetListManagedInstancesResults() == "PAGINATED" {
		onPage, next, err := page(q, "maxResults", computePageSize, names, func(name string) (string, bool) { return name, true })
		if err != nil {
			return nil, err
		}
		if names = onPage; next != "" {
			reply.NextPageToken = &next
		}
	}
	for _, name := range names {
		reply.ManagedInstances = append(reply.ManagedInstances, c.showMember(r, name))
	}
	return reply, nil
}
