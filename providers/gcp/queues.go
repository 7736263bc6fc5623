package gcp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"golang.org/x/sync/errgroup"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A queue is one of the fleet's templates, with the group and the request that
// have been made from it so far.
type queue struct {
	template *computepb.InstanceTemplate
	group    *computepb.InstanceGroupManager
	request  *computepb.InstanceGroupManagerResizeRequest
	// member names a machine that the group has made.
	member string
}

func (q *queue) waiting() bool {
	return q.request.GetState() == "ACCEPTED" || q.request.GetState() == "CREATING"
}

// spent reports whether the group can take no further request.
func (q *queue) spent() bool {
	return q.member != "" || q.waiting() || q.request.GetState() == "SUCCEEDED"
}

// afterQueues lists the queues and then calls read, so that a request that has
// been granted has its machines in what is read. Most fleets have no queue, so
// if the config asks for none it does both at once, and reads again if it finds one.
func (s *survey) afterQueues(ctx context.Context, read func()) {
	expected := slices.ContainsFunc(s.sites, site.usesFlexStart)
	var early sync.WaitGroup
	if !expected {
		early.Go(read)
	}
	if err := s.listQueues(ctx); err != nil {
		s.fail(fmt.Errorf("list the instance templates and groups of project %s: %w", s.project, explain(err)), everySite)
	}
	if early.Wait(); expected || len(s.queues) > 0 {
		read()
	}
}

// listQueues reads what Flex-start machines are asked for with. A group cannot
// outlive its template, so a project with no template costs one call.
func (s *survey) listQueues(ctx context.Context) error {
	s.queues = map[string]*queue{}
	templates := s.templates.List(masked(ctx, "items(name,description,properties(description,machineType,labels,minCpuPlatform,disks,"+
		"networkInterfaces,scheduling,confidentialInstanceConfig,serviceAccounts,resourcePolicies))"), &computepb.ListInstanceTemplatesRequest{Project: s.project})
	err := pages(s, templates.InternalFetch, &templates.Response, func(t *computepb.InstanceTemplate) {
		if s.add(nil, plan.Resource{Ref: s.ref(plan.Template, "", t.GetName())}); s.owns(described(t.GetDescription())) {
			s.queues[t.GetName()] = &queue{template: t}
		}
	})
	if err != nil || len(s.queues) == 0 {
		return err
	}
	groups := s.groups.AggregatedList(maskedAggregate(ctx, "instanceGroupManagers", "name,zone,description"),
		&computepb.AggregatedListInstanceGroupManagersRequest{Project: s.project})
	err = pages(s, groups.InternalFetch, &groups.Response, func(scope compute.InstanceGroupManagersScopedListPair) {
		for _, g := range scope.Value.GetInstanceGroupManagers() {
			if q := s.queues[g.GetName()]; q != nil && s.owns(described(g.GetDescription())) {
				q.group = g
			}
		}
	})
	if err != nil {
		return err
	}
	var reads errgroup.Group
	reads.SetLimit(parallelCalls)
	for name, q := range s.queues {
		if q.group == nil {
			continue
		}
		reads.Go(func() (err error) {
			q.request, err = s.requests.Get(ctx, &computepb.GetInstanceGroupManagerResizeRequestRequest{
				Project: s.project, Zone: last(q.group.GetZone()), InstanceGroupManager: name, ResizeRequest: requestName,
			})
			if hasStatus(err, http.StatusNotFound) {
				return nil
			}
			return err
		})
	}
	return reads.Wait()
}

// addQueues adds the templates, the groups, and the machines that wait in them.
// It comes before addMachines.
func (s *survey) addQueues() {
	if len(s.queues) == 0 {
		return
	}
	// Google may list a machine that only waits. The request speaks for it.
	s.machines = slices.DeleteFunc(s.machines, func(m *computepb.Instance) bool {
		q := s.queues[described(m.GetDescription())[queueWord]]
		return q != nil && q.waiting() && m.GetStatus() == "PENDING"
	})
	exists := map[plan.Ref]bool{}
	for _, m := range s.machines {
		exists[s.ref(plan.Machine, m.GetZone(), m.GetName())] = true
		if q := s.queues[described(m.GetDescription())[queueWord]]; q != nil {
			q.member = max(q.member, m.GetName())
		}
	}
	for name, q := range s.queues {
		marks := described(q.template.GetDescription())
		template := plan.Resource{Ref: s.ref(plan.Template, "", name), Pool: marks[labelPool], Ancillary: true, Native: observed{collection: "instanceTemplates"}}
		for _, nic := range q.template.GetProperties().GetNetworkInterfaces() {
			s.lodge(nic.GetSubnetwork(), marks, template.Ref, "")
		}
		if q.group != nil {
			group := plan.Resource{Ref: s.ref(plan.Queue, q.group.GetZone(), name), Ancillary: true, Native: observed{collection: "instanceGroupManagers"}}
			switch {
			case q.member != "":
				group.UsedBy = "machine " + q.member
			case q.waiting():
				group.UsedBy = "a Flex-start request"
			case !q.spent():
				group.Pool = template.Pool
			}
			template.UsedBy = tenant{Ref: group.Ref}.String()
			s.add(marks, group)
		}
		s.add(marks, template)
		for _, machine := range q.request.GetInstances() {
			if ref := s.ref(plan.Machine, q.group.GetZone(), machine.GetName()); q.waiting() && !exists[ref] {
				s.add(marks, s.queuedMachine(q, ref))
			}
		}
	}
}

func queuedID(request *computepb.InstanceGroupManagerResizeRequest, machine string) string {
	return fmt.Sprintf("queued-%d-%s", request.GetId(), machine)
}

// queuedMachine describes a machine as its template will make it.
func (s *survey) queuedMachine(q *queue, ref plan.Ref) plan.Resource {
	from := q.template.GetProperties()
	var boot bootDisk
	for _, disk := range from.GetDisks() {
		if params := disk.GetInitializeParams(); disk.GetBoot() {
			boot = bootDisk{schema.Disk{Type: last(params.GetDiskType()), SizeGiB: params.GetDiskSizeGb()}, partial(params.GetSourceImage())}
			for _, zone := range params.GetReplicaZones() {
				boot.ReplicaZones = append(boot.ReplicaZones, last(zone))
			}
		}
	}
	r := plan.Resource{
		Ref: ref, Pool: from.GetLabels()[labelPool], ID: queuedID(q.request, ref.Name), Native: queued{q.group.GetName()},
		Queued: true, Busy: "its Flex-start request is PENDING until the cloud has all of its machines", Created: timeOf(q.request.GetCreationTimestamp()),
		Fields: s.actualFields(&computepb.Instance{
			Name: &ref.Name, Zone: q.group.Zone, Description: from.Description, MachineType: from.MachineType, Labels: from.Labels,
			MinCpuPlatform: from.MinCpuPlatform, Scheduling: from.Scheduling, ConfidentialInstanceConfig: from.ConfidentialInstanceConfig,
			ServiceAccounts: from.ServiceAccounts, ResourcePolicies: from.ResourcePolicies,
		}, boot),
	}
	if reason := firstError(q.request.GetStatus().GetLastAttempt().GetError()); reason != "" {
		r.Busy += ": " + reason
	}
	return r
}
