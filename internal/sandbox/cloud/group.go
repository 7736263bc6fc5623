package cloud

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const (
	// mostMembers is the size of the largest zonal managed instance group.
	mostMembers = 1000
	// createdBy is the metadata key that names a machine's group.
	createdBy = "created-by"
)

// A member is a place in a managed instance group.
type member struct {
	// Queued names the resize request that it waits for.
	Queued string `json:",omitempty"`
	// ID is that of its machine, once it has had one.
	ID       uint64 `json:",omitempty"`
	Deleting bool   `json:",omitempty"`
}

func (c *Cloud) templateCollection() collection {
	return collection{
		name: instanceTemplates, kind: "instanceTemplate", levels: []string{global, regional},
		list: &computepb.InstanceTemplateList{}, aggregated: &computepb.InstanceTemplateAggregatedList{},
		insert: c.insertInstanceTemplate, remove: c.deleteUnused,
	}
}

// insertInstanceTemplate checks what needs no zone. A group checks the rest.
func (c *Cloud) insertInstanceTemplate(q *call, scope ref) (*change, error) {
	m := &computepb.InstanceTemplate{}
	r, err := c.decodeNew(q, scope, "instanceTemplate", m)
	if err := cmp.Or(err, refuseFields(m, "sourceInstance")); err != nil {
		return nil, err
	}
	inst, err := instanceFrom(r, proto.CloneOf(m.Properties))
	if err != nil {
		return nil, err
	}
	t, known := c.machineType(m.Properties.GetMachineType())
	if !known {
		return nil, invalidField("resource.properties.machineType", m.Properties.GetMachineType(), "No zone has this machine type.")
	}
	m.Properties.Metadata, err = newMetadata(inst.GetMetadata().GetItems())
	if err := cmp.Or(err, checkLabels(inst.Labels), completeScheduling(inst, t)); err != nil {
		return nil, err
	}
	m.Properties.Scheduling = inst.Scheduling
	return c.insertion(r, m, claims{}), nil
}

func (c *Cloud) groupCollection() collection {
	return collection{
		name: groups, kind: "instanceGroupManager", levels: []string{zonal},
		list: &computepb.InstanceGroupManagerList{}, aggregated: &computepb.InstanceGroupManagerAggregatedList{},
		load: c.showGroup, insert: c.insertGroup, remove: c.deleteGroup,
		methods: map[string]mutation{"POST /deleteInstances": c.deleteMembers, "POST /setInstanceTemplate": c.setGroupTemplate},
		query:   map[string][]string{"DELETE ": {"noGracefulShutdown"}, "POST /deleteInstances": {"noGracefulShutdown"}},
	}
}

func (c *Cloud) insertGroup(q *call, zone ref) (*change, error) {
	g := &computepb.InstanceGroupManager{}
	r, err := c.decodeNew(q, zone, "instanceGroupManager", g)
	if err := cmp.Or(err, refuseFields(g, "allInstancesConfig", "autoHealingPolicies", "distributionPolicy", "instanceFlexibilityPolicy",
		"standbyPolicy", "statefulPolicy", "targetPools", "targetSizePolicy")); err != nil {
		return nil, err
	}
	orDefaultText(&g.BaseInstanceName, fmt.Sprintf("%.58s", r.name))
	switch size := g.GetTargetSize(); {
	case g.TargetSize == nil:
		return nil, required("resource.targetSize")
	case size < 0 || size > mostMembers:
		return nil, invalidField("resource.targetSize", size, "Must be between 0 and %d.", mostMembers)
	case len(g.Versions) > 1:
		return nil, notModelled("groups with several versions")
	case len(g.Versions) == 1:
		g.InstanceTemplate = g.Versions[0].InstanceTemplate
	}
	g.InstanceLifecyclePolicy = cmp.Or(g.InstanceLifecyclePolicy, &computepb.InstanceGroupManagerInstanceLifecyclePolicy{})
	orDefaultText(&g.InstanceLifecyclePolicy.DefaultActionOnFailure, "REPAIR")
	orDefaultText(&g.ListManagedInstancesResults, "PAGELESS")
	g.InstanceGroup, g.Fingerprint = new(r.sibling("instanceGroups", r.name).link()), freshFingerprint()
	cl, err := c.completeGroup(r, g)
	if err := cmp.Or(err, checkName("resource.baseInstanceName", g.GetBaseInstanceName()+"-0000")); err != nil {
		return nil, err
	}
	return &change{target: r, verb: "insert", begin: func(*pending) *apiError {
		members := map[string]member{}
		for len(members) < int(g.GetTargetSize()) {
			members[c.memberName(r, g)] = member{}
		}
		c.store(r, &resource{msg: g, Claims: cl, Members: members})
		return nil
	}}, nil
}

// completeGroup checks that a group can make machines from its template.
func (c *Cloud) completeGroup(r ref, g *computepb.InstanceGroupManager) (claims, error) {
	at, _, err := follow[*computepb.InstanceTemplate](c, r, "resource.instanceTemplate", g.GetInstanceTemplate(), instanceTemplates)
	if err != nil {
		return claims{}, err
	}
	if at.scope != global && at.region() != r.region() {
		return claims{}, invalidField("resource.instanceTemplate", at.key(), "The template must be global, or in the group's region.")
	}
	g.InstanceTemplate, g.Versions = new(at.link()), []*computepb.InstanceGroupManagerVersion{{InstanceTemplate: new(at.link())}}
	tpl, err := c.groupTemplate(r, g)
	if err != nil {
		return claims{}, err
	}
	if s := tpl.instance.Scheduling; s.GetProvisioningModel() == flexStart && (repairs(g) || s.GetInstanceTerminationAction() != "DELETE") {
		return claims{}, invalid("A group of FLEX_START instances needs defaultActionOnFailure DO_NOTHING and instanceTerminationAction DELETE.")
	}
	uses := append(keysOf(tpl.instance.ResourcePolicies), at.key())
	for _, subnet := range tpl.subnets {
		uses = append(uses, keyOf(subnet.GetSelfLink()))
	}
	return claims{Uses: uses}, nil
}

func repairs(g *computepb.InstanceGroupManager) bool {
	return g.GetInstanceLifecyclePolicy().GetDefaultActionOnFailure() != "DO_NOTHING"
}

// groupTemplate returns what a group would make its next machines from.
func (c *Cloud) groupTemplate(r ref, g *computepb.InstanceGroupManager) (*template, error) {
	at := refOf(g.GetInstanceTemplate())
	inst, err := instanceFrom(r, proto.CloneOf(peek[*computepb.InstanceTemplate](c, at).Properties))
	if err != nil {
		return nil, err
	}
	if policy := g.GetResourcePolicies().GetWorkloadPolicy(); policy != "" {
		inst.ResourcePolicies = append(inst.ResourcePolicies, policy)
	}
	numbered := func(r ref) *string {
		r.project = fmt.Sprint(projectNumber(r.project))
		return new(r.key())
	}
	inst.Metadata = &computepb.Metadata{Items: append(inst.GetMetadata().GetItems(),
		&computepb.Items{Key: new("instance-template"), Value: numbered(at)}, &computepb.Items{Key: new(createdBy), Value: numbered(r)})}
	return c.newTemplate(r, inst)
}

// memberName makes up a name that no machine of the zone has.
func (c *Cloud) memberName(r ref, g *computepb.InstanceGroupManager) string {
	for {
		if name := g.GetBaseInstanceName() + "-" + strings.ToLower(rand.Text()[:4]); c.stored(r.sibling(instances, name)) == nil {
			return name
		}
	}
}

// liveGroup is ready for a group, which takes several operations at once.
func (c *Cloud) liveGroup(r ref) (*computepb.InstanceGroupManager, error) {
	if g := peek[*computepb.InstanceGroupManager](c, r); g != nil && !c.comesOrGoes(r) {
		return g, nil
	}
	return ready[*computepb.InstanceGroupManager](c, r)
}

func (c *Cloud) setGroupTemplate(q *call, r ref) (*change, error) {
	req := &computepb.InstanceGroupManagersSetInstanceTemplateRequest{}
	g, err := c.liveGroup(r)
	if err := cmp.Or(decodeMessage(q.body, req), err); err != nil {
		return nil, err
	}
	for _, m := range c.stored(r).Members {
		if m.Queued != "" {
			return nil, invalid("The template cannot be changed while resize request '%s' is active.", m.Queued)
		}
	}
	g = shallowCopy(g)
	g.InstanceTemplate, g.Fingerprint = req.InstanceTemplate, freshFingerprint()
	cl, err := c.completeGroup(r, g)
	if err != nil {
		return nil, err
	}
	return alteration(c, r, "setInstanceTemplate", func(_ proto.Message, res *resource) { res.msg, res.Claims = g, cl }), nil
}

func (c *Cloud) editMembers(r ref, change func(map[string]member)) {
	edit(c, r, func(_ proto.Message, res *resource) {
		members := map[string]member{}
		maps.Copy(members, res.Members)
		change(members)
		res.Members = members
	})
}

// deleteGroup deletes its machines and resize requests too.
func (c *Cloud) deleteGroup(_ *call, r ref) (*change, error) {
	if _, err := c.liveGroup(r); err != nil {
		return nil, err
	}
	return &change{target: r, verb: "delete", begin: func(*pending) *apiError {
		c.editMembers(r, func(members map[string]member) {
			for name, m := range members {
				members[name] = member{ID: m.ID, Deleting: true}
			}
		})
		return nil
	}}, nil
}

// awaitsMembers reports whether an operation deletes a group that still has machines.
func (c *Cloud) awaitsMembers(res *resource) bool {
	op := res.msg.(*computepb.Operation)
	r := refOf(op.GetTargetLink())
	return r.collection == groups && op.GetOperationType() == "delete" && res.Job.Failure == nil && len(c.stored(r).Members) > 0
}
