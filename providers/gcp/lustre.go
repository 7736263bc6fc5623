package gcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	lustre "cloud.google.com/go/lustre/apiv1"
	"cloud.google.com/go/lustre/apiv1/lustrepb"
	"google.golang.org/api/option"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

const lustreFilesystem = "lustrefs"

// lustreClient calls a sandbox below /lustre: the API has Filestore's very
// paths, and a sandbox has one host.
func (p *Provider) lustreClient(ctx context.Context) (*lustre.Client, error) {
	options := p.options
	if p.sandbox != "" {
		options = append(slices.Clone(options), option.WithEndpoint(p.sandbox+"/lustre"))
	}
	return lustre.NewRESTClient(ctx, options...)
}

func (e expansion) expandLustre(key string) plan.Resource {
	volume := e.Volumes[key]
	r := plan.Resource{
		Ref: e.zonal(plan.Volume, e.Name+"-"+key), Native: lustreRecipe{e.site, volume}, Needs: []plan.Ref{e.subnet()},
		Fields: lustreFields(volume, e.network().Name), InPlace: map[string]plan.Disruption{protection: plan.None},
	}
	if volume.SizeGiB >= e.actualSize(r.Ref) {
		r.InPlace["sizeGiB"] = plan.None
	}
	if len(e.expandPeering()) > 0 {
		r.Needs = append(r.Needs, e.peering())
	}
	if connected, ranged := e.survey.serviceAccess[link(e.network(), "networks")]; ranged && !connected {
		r.Busy = "private service access is being connected"
	}
	return r
}

func lustreFields(volume schema.Volume, network string) map[string]string {
	return map[string]string{
		"throughput": strconv.Itoa(volume.Throughput), "sizeGiB": itoa(volume.SizeGiB), "network": network,
		protection: strconv.FormatBool(volume.DeletionProtection),
	}
}

type lustreRecipe struct {
	site
	volume schema.Volume
}

func (lustreRecipe) target(plan.Ref) string { return "" }

func (r lustreRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Action == plan.Update {
		return p.updateLustre(ctx, c.Actual, func(instance *lustrepb.Instance) string {
			// The size follows in the next pass.
			if sets(c, protection) {
				return protectLustre(instance, r.volume.DeletionProtection)
			}
			instance.CapacityGib = r.volume.SizeGiB
			return "capacity_gib"
		})
	}
	client, err := p.lustreClient(ctx)
	if err != nil {
		return "", err
	}
	instance := &lustrepb.Instance{
		Filesystem: lustreFilesystem, CapacityGib: r.volume.SizeGiB, PerUnitStorageThroughput: int64(r.volume.Throughput),
		Network: link(r.network(), "networks"), Labels: r.marks(),
	}
	protectLustre(instance, r.volume.DeletionProtection)
	op, err := client.CreateInstance(ctx, &lustrepb.CreateInstanceRequest{
		Parent: "projects/" + r.GCP.Project + "/locations/" + r.GCP.Zone, InstanceId: c.Name, Instance: instance, RequestId: *changeID(c),
	})
	if hasStatus(err, http.StatusConflict) {
		return "", nil // The next listing shows whose it is.
	}
	return startedLustre(op, err)
}

// protectLustre returns the field that it sets. Managed Lustre has no
// protection of its own, so only muster heeds this.
func protectLustre(instance *lustrepb.Instance, on bool) string {
	instance.Labels[labelProtection] = strconv.FormatBool(on)
	return "labels"
}

func lustreProtected(instance *lustrepb.Instance) bool {
	return instance.GetLabels()[labelProtection] != "false"
}

func startedLustre(op interface{ Name() string }, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return lustreOperation + op.Name(), nil
}

func lustreID(instance *lustrepb.Instance) string {
	return instance.GetCreateTime().AsTime().Format(time.RFC3339Nano)
}

// sameLustre reads the instance that was observed, as it is now.
func (p *Provider) sameLustre(ctx context.Context, actual *plan.Resource) (*lustre.Client, *lustrepb.Instance, error) {
	client, err := p.lustreClient(ctx)
	if err != nil {
		return nil, nil, err
	}
	project, zone := place(actual.Ref)
	instance, err := client.GetInstance(ctx, &lustrepb.GetInstanceRequest{Name: "projects/" + project + "/locations/" + zone + "/instances/" + actual.Name})
	if err == nil && lustreID(instance) != actual.ID {
		err = errSucceeded
	}
	return client, instance, err
}

// updateLustre sends the one field that set changes and names.
func (p *Provider) updateLustre(ctx context.Context, actual *plan.Resource, set func(*lustrepb.Instance) string) (string, error) {
	client, current, err := p.sameLustre(ctx, actual)
	if err != nil {
		return "", err
	}
	instance := &lustrepb.Instance{Name: current.GetName(), Labels: map[string]string{}}
	maps.Copy(instance.Labels, current.GetLabels())
	mask := &fieldmaskpb.FieldMask{Paths: []string{set(instance)}}
	return startedLustre(client.UpdateInstance(ctx, &lustrepb.UpdateInstanceRequest{
		Instance: instance, UpdateMask: mask, RequestId: *requestID(instance.Name),
	}))
}

// observedLustre is the Native of an actual Managed Lustre instance.
type observedLustre struct{}

func (observedLustre) unprotect(ctx context.Context, p *Provider, actual *plan.Resource) (string, error) {
	return p.updateLustre(ctx, actual, func(instance *lustrepb.Instance) string { return protectLustre(instance, false) })
}

func (observedLustre) remove(ctx context.Context, p *Provider, actual *plan.Resource, requestID *string) (string, error) {
	client, instance, err := p.sameLustre(ctx, actual)
	if err != nil || instance.GetState() == lustrepb.Instance_DELETING {
		return "", err
	}
	if lustreProtected(instance) {
		return "", protected(actual)
	}
	return startedLustre(client.DeleteInstance(ctx, &lustrepb.DeleteInstanceRequest{Name: instance.GetName(), RequestId: *requestID}))
}

func (p *Provider) pollLustre(ctx context.Context, name string) (done bool, outcome, err error) {
	client, err := p.lustreClient(ctx)
	if err != nil {
		return false, nil, err
	}
	op, err := client.GetOperation(ctx, &longrunningpb.GetOperationRequest{Name: name})
	if status := op.GetError(); status != nil {
		return true, statusFailure(int64(status.GetCode()), status.GetMessage()), nil
	}
	return op.GetDone(), nil, err
}

// readLustres lists them in every project, since a kept one is in no config.
func (s *survey) readLustres(ctx context.Context) {
	client, err := s.lustreClient(ctx)
	if err == nil {
		it := client.ListInstances(ctx, &lustrepb.ListInstancesRequest{Parent: "projects/" + s.project + "/locations/-"})
		// Each page names what it left out, in a field that pages does not know.
		err = pages(s, func(size int, token string) ([]*lustrepb.Instance, string, error) {
			instances, next, err := it.InternalFetch(size, token)
			page, _ := it.Response.(*lustrepb.ListInstancesResponse)
			s.unreachable(page.GetUnreachable())
			return instances, next, err
		}, &it.Response, s.addLustre)
	}
	if err == nil {
		return
	}
	// A project that wants no Lustre need neither enable the API nor grant its role.
	closed := apiDisabled(err) || hasStatus(err, http.StatusForbidden) && errors.Is(explain(err), providers.ErrRefused)
	s.fail(fmt.Errorf("list the Managed Lustre instances of project %s: %w", s.project, explain(err)), func(c site) bool {
		return !closed || c.hasVolume(func(v schema.Volume) bool { return v.Kind == schema.VolumeLustre && inCloud(v) })
	})
}

func (s *survey) addLustre(instance *lustrepb.Instance) {
	parent, name, _ := strings.Cut(instance.GetName(), "/instances/")
	volume := schema.Volume{
		Throughput: int(instance.GetPerUnitStorageThroughput()), SizeGiB: instance.GetCapacityGib(), DeletionProtection: lustreProtected(instance),
	}
	r := plan.Resource{
		Ref: s.ref(plan.Volume, parent, name), ID: lustreID(instance), Native: observedLustre{}, Address: instance.GetMountPoint(),
		Fields: lustreFields(volume, last(instance.GetNetwork())), Created: instance.GetCreateTime().AsTime(),
	}
	if instance.GetState() != lustrepb.Instance_ACTIVE || r.Address == "" {
		r.Busy = strings.TrimSuffix("the Managed Lustre instance is "+instance.GetState().String()+": "+instance.GetStateReason(), ": ")
	}
	s.lodge(s.networkURL(instance.GetNetwork()), instance.GetLabels(), r.Ref, "")
	s.lustres = append(s.lustres, r)
	s.add(instance.GetLabels(), r)
}
