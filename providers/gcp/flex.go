package gcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Only a managed instance group's resize request asks for Flex-start machines all
// at once. Each grant has a template and a group of its own, under one name, so
// that no group ever remembers an earlier machine of a name that it is asked for.
// https://docs.cloud.google.com/compute/docs/instance-groups/about-resize-requests-mig

const (
	// queueWord is where a machine's description names the group that made it.
	queueWord = "queue"
	// requestName is that of a group's one request, so that a second is refused.
	requestName = "machines"
	// longestRun is Google's limit on a Flex-start machine's life.
	longestRun = 7 * 24 * time.Hour
)

func (s site) usesFlexStart() bool {
	return s.hasPool(func(p schema.Pool, _ schema.MachineType) bool { return p.Capacity.Model == schema.ModelFlexStart })
}

func (r machineRecipe) runTime() *computepb.Duration {
	d, _ := time.ParseDuration(r.shape.Capacity.RunTime)
	return duration(cmp.Or(d, longestRun))
}

// enqueue takes the next step towards a request for some machines: the template,
// the group, or the request itself.
func (r machineRecipe) enqueue(ctx context.Context, p *Provider, properties *computepb.InstanceProperties, names []string) (string, error) {
	name, err := r.queueName(properties)
	if err != nil {
		return "", err
	}
	project, zone, id := r.GCP.Project, r.GCP.Zone, r.bulkID(r.pool)
	description, template := r.description(labelPool+"="+r.pool), link(r.global(plan.Template, name), "instanceTemplates")
	switch q := r.survey.queues[name]; {
	case q == nil:
		*properties.Description += " " + queueWord + "=" + name
		return started(p.templates.Insert(ctx, &computepb.InsertInstanceTemplateRequest{
			Project: project, RequestId: id,
			InstanceTemplateResource: &computepb.InstanceTemplate{Name: &name, Description: &description, Properties: properties},
		}))
	case q.group == nil:
		return started(p.groups.Insert(ctx, &computepb.InsertInstanceGroupManagerRequest{
			Project: project, Zone: zone, RequestId: id,
			InstanceGroupManagerResource: &computepb.InstanceGroupManager{
				Name: &name, Description: &description, BaseInstanceName: new(r.stem(r.pool)), InstanceTemplate: &template, TargetSize: new(int32(0)),
				// The group must never replace a machine of its own accord.
				InstanceLifecyclePolicy: &computepb.InstanceGroupManagerInstanceLifecyclePolicy{DefaultActionOnFailure: new("DO_NOTHING")},
			},
		}))
	case q.request != nil:
		// It has ended with no machines. Its reason is told as it makes way for the next.
		_, err := p.requests.Delete(ctx, &computepb.DeleteInstanceGroupManagerResizeRequestRequest{
			Project: project, Zone: zone, InstanceGroupManager: name, ResizeRequest: requestName,
			RequestId: requestID(project, name, requestName),
		})
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			return "", fmt.Errorf("%w; it could not be cleared away: %s", requestFailure(q.request), explain(err).Error())
		}
		return "", requestFailure(q.request)
	}
	request := &computepb.InstanceGroupManagerResizeRequest{Name: new(requestName), RequestedRunDuration: r.runTime()}
	for _, machine := range names {
		request.Instances = append(request.Instances, &computepb.PerInstanceConfig{Name: &machine})
	}
	return started(p.requests.Insert(ctx, &computepb.InsertInstanceGroupManagerResizeRequestRequest{
		Project: project, Zone: zone, InstanceGroupManager: name, RequestId: id, InstanceGroupManagerResizeRequestResource: request,
	}))
}

// queueName returns the name of a template of these properties whose group can
// take a request: one that is under way if there is one, or else a new one.
func (r machineRecipe) queueName(properties *computepb.InstanceProperties) (string, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(properties)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(encoded)
	prefix := fmt.Sprintf("%s-%x-", r.stem(r.pool), sum[:4])
	best := ""
	progress := func(name string) string { return strconv.FormatBool(r.survey.queues[name].group != nil) + name }
	for name, q := range r.survey.queues {
		leaving := r.survey.running[link(r.global("", name), "instanceTemplates")]+r.survey.running[link(r.zonal("", name), "instanceGroupManagers")] != ""
		if strings.HasPrefix(name, prefix) && !q.spent() && !leaving && (best == "" || progress(name) > progress(best)) {
			best = name
		}
	}
	for n := 1; best == ""; n++ {
		if name := prefix + strconv.Itoa(n); !r.survey.taken[r.global(plan.Template, name)] {
			best = name
		}
	}
	return best, nil
}

// requestFailure says why a request ended without its machines. Its error has no
// status, so it is a refusal only if its code says that something is missing or forbidden.
func requestFailure(request *computepb.InstanceGroupManagerResizeRequest) error {
	if request.GetState() == "CANCELLED" {
		return errors.New("the Flex-start request was cancelled")
	}
	if all := request.GetStatus().GetError().GetErrors(); len(all) > 0 {
		switch code := all[0].GetCode(); code {
		case "EXTERNAL_RESOURCE_NOT_FOUND", "RESOURCE_NOT_FOUND", "PERMISSIONS_ERROR", "SERVICE_ACCOUNT_ACCESS_DENIED":
			return fmt.Errorf("the Flex-start request failed: %w", failure{status: http.StatusBadRequest, reason: code, message: all[0].GetMessage()})
		}
	}
	return fmt.Errorf("the Flex-start request failed: %s", cmp.Or(firstError(request.GetStatus().GetError()), "the cloud gave no reason"))
}

func firstError(err *computepb.Error) string {
	if all := err.GetErrors(); len(all) > 0 {
		return failure{reason: all[0].GetCode(), message: all[0].GetMessage()}.Error()
	}
	return ""
}

// A queued is the Native of a machine that waits in a group's request.
type queued struct{ group string }

// remove withdraws the request. One that has been granted meanwhile is left
// alone, and the next pass finds its machines.
func (q queued) remove(ctx context.Context, p *Provider, actual *plan.Resource, id *string) (string, error) {
	project, zone := place(actual.Ref)
	request, err := p.requests.Get(ctx, &computepb.GetInstanceGroupManagerResizeRequestRequest{
		Project: project, Zone: zone, InstanceGroupManager: q.group, ResizeRequest: requestName,
	})
	if err != nil || request.GetState() != "ACCEPTED" || queuedID(request, actual.Name) != actual.ID {
		return "", err
	}
	return started(p.requests.Cancel(ctx, &computepb.CancelInstanceGroupManagerResizeRequestRequest{
		Project: project, Zone: zone, InstanceGroupManager: q.group, ResizeRequest: requestName, RequestId: id,
	}))
}

// removeMachine deletes a machine, through its group if it has one, so that the
// group shrinks with it.
func (p *Provider) removeMachine(ctx context.Context, r *plan.Resource, id *string) (string, error) {
	current, err := p.currentMachine(ctx, r)
	if err != nil {
		return "", err
	}
	project, zone := place(r.Ref)
	group := described(current.GetDescription())[queueWord]
	for _, item := range current.GetMetadata().GetItems() {
		if item.GetKey() == "created-by" && group != "" && last(item.GetValue()) == group {
			return started(p.groups.DeleteInstances(ctx, &computepb.DeleteInstancesInstanceGroupManagerRequest{
				Project: project, Zone: zone, InstanceGroupManager: group, RequestId: id,
				InstanceGroupManagersDeleteInstancesRequestResource: &computepb.InstanceGroupManagersDeleteInstancesRequest{
					Instances: []string{link(r.Ref, "instances")}, SkipInstancesOnValidationError: new(true),
				},
			}))
		}
	}
	return started(p.instances.Delete(ctx, &computepb.DeleteInstanceRequest{Project: project, Zone: zone, Instance: r.Name, RequestId: id}))
}

// removeGroup asks the group itself whether it is empty, because deleting it
// deletes its machines and a listing can lag.
func (p *Provider) removeGroup(ctx context.Context, r *plan.Resource, id *string) (string, error) {
	project, zone := place(r.Ref)
	it := p.groups.ListManagedInstances(ctx, &computepb.ListManagedInstancesInstanceGroupManagersRequest{Project: project, Zone: zone, InstanceGroupManager: r.Name})
	for member, err := range it.All() {
		if err != nil {
			return "", err
		}
		if member.GetInstanceStatus() != "" || strings.HasPrefix(member.GetCurrentAction(), "CREATING") {
			return "", fmt.Errorf("the group still has machine %s", cmp.Or(member.GetName(), last(member.GetInstance())))
		}
	}
	return started(p.groups.Delete(ctx, &computepb.DeleteInstanceGroupManagerRequest{Project: project, Zone: zone, InstanceGroupManager: r.Name, RequestId: id}))
}
