package gcp

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

const (
	// labelAdopted marks an instance that muster did not make. Its value is what
	// becomes of it when it leaves: "release" or "delete".
	labelAdopted = "muster-adopted"
	removalField = "onRemoval"
	startupKey   = "startup-script"
	// releasedKey marks an instance that was stopped when it was released.
	releasedKey = "muster-released"
)

// adoptedNames returns the names of the instances that pools adopt.
func (s *survey) adoptedNames() map[string]bool {
	names := map[string]bool{}
	for _, c := range s.sites {
		for _, pool := range c.Pools {
			for name := range pool.Adopt {
				names[name] = true
			}
		}
	}
	return names
}

// describeAdopted leaves an adopted instance only the fields that muster minds.
func describeAdopted(r *plan.Resource, instance *computepb.Instance) {
	removal := instance.GetLabels()[labelAdopted]
	r.Adopted, r.Scarce = true, r.Scarce && removal == "delete"
	r.Fields = map[string]string{"machineType": r.Fields["machineType"], subnetField: last(firstSubnet(instance)), removalField: removal, tagsField: r.Fields[tagsField]}
	r.Aliases = map[string]string{
		"afterwards": "cleaned and left running",
		"enrolment":  "its agent starts at its next boot; to start it now, run sudo google_metadata_script_runner startup on it; its console says if the agent refuses it",
	}
	if removal == "delete" {
		r.Aliases["afterwards"] = "deleted"
	}
}

func firstSubnet(instance *computepb.Instance) string {
	if interfaces := instance.GetNetworkInterfaces(); len(interfaces) > 0 {
		return partial(interfaces[0].GetSubnetwork())
	}
	return ""
}

// expandAdoptions returns the instances that a pool names, given its template.
func (e expansion) expandAdoptions(template plan.Resource) (resources []plan.Resource) {
	recipe := adoptionRecipe{template.Native.(machineRecipe)}
	for _, name := range slices.Sorted(maps.Keys(recipe.shape.Adopt)) {
		r := plan.Resource{
			Ref: e.zonal(plan.Machine, name), Pool: template.Pool, Path: template.Path + ".adopt." + name, Adopted: true, Native: recipe,
			Fields:  map[string]string{"machineType": recipe.shape.MachineType, subnetField: e.poolSubnet(recipe.shape).Name, removalField: "release"},
			InPlace: map[string]plan.Disruption{removalField: plan.None, tagsField: plan.None}, Needs: append(e.networkNeeds(), e.address(e.HeadName())),
		}
		if recipe.shape.Adopt[name].DeleteOnRemoval {
			r.Fields[removalField] = "delete"
		}
		if member := e.find(r.Ref); member.Adopted && member.Pool == r.Pool {
			// It fitted when it came, and a later shape of the pool does not replace it.
			r.ID, r.Fields["machineType"], r.Fields[subnetField] = member.ID, member.Fields["machineType"], member.Fields[subnetField]
		} else if e.survey.Provider != nil {
			e.vet(&r, recipe.machineRecipe)
		}
		resources = append(resources, r)
	}
	return resources
}

// vet marks an instance as absent unless it is there, is nobody's, and fits its pool.
func (e expansion) vet(r *plan.Resource, pool machineRecipe) {
	var found *computepb.Instance
	for _, instance := range e.survey.candidates {
		if instance.GetName() == r.Name && (found == nil || last(instance.GetZone()) == e.GCP.Zone) {
			found = instance
		}
	}
	labels, want := found.GetLabels(), pool.interfaces()
	sameSubnet := func(a, b *computepb.NetworkInterface) bool { return partial(a.GetSubnetwork()) == b.GetSubnetwork() }
	switch {
	case found == nil:
		e.absent(r, "project %s has no instance %s; correct the name, or remove the entry", e.GCP.Project, r.Name)
	case last(found.GetZone()) != e.GCP.Zone:
		e.absent(r, "instance %s is in zone %s, and the cluster in %s; adopt it into a cluster there", r.Name, last(found.GetZone()), e.GCP.Zone)
	case labels[labelCluster] != "" && (labels[labelCluster] != e.Name || labels[labelFleet] != e.Fleet):
		e.absent(r, "instance %s is in cluster %s of fleet %s; remove it there first", r.Name, labels[labelCluster], labels[labelFleet])
	case last(found.GetMachineType()) != pool.shape.MachineType:
		e.absent(r, "instance %s is of type %s, and pool %s of %s; adopt it into a pool of its own type", r.Name, last(found.GetMachineType()), r.Pool, pool.shape.MachineType)
	case len(found.GetNetworkInterfaces()) == 0 || partial(found.GetNetworkInterfaces()[0].GetNetwork()) != link(e.network(), "networks"):
		e.absent(r, "instance %s is not on network %s; adopt it into a cluster whose gcp.network is its own", r.Name, e.network().Name)
	case firstSubnet(found) != want[0].GetSubnetwork():
		e.absent(r, "instance %s is in subnet %s, and pool %s in %s; adopt it into a pool that has subnet: %[2]q", r.Name, last(firstSubnet(found)), r.Pool, r.Fields[subnetField])
	case len(want) > 1 && pool.shape.MaxSize > 0 && !slices.EqualFunc(found.GetNetworkInterfaces(), want, sameSubnet):
		e.absent(r, "instance %s is not on the GPU networks of pool %s, so no job could span both; adopt it into a pool of size 0", r.Name, r.Pool)
	default:
		r.ID = strconv.FormatUint(found.GetId(), 10)
	}
}

// An adoptionRecipe takes an instance in by its metadata, tags and labels alone.
type adoptionRecipe struct{ machineRecipe }

func (r adoptionRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	if c.Actual != nil && c.Actual.Stopped {
		return r.update(ctx, p, c)
	}
	instance, err := p.currentMachine(ctx, c.Desired)
	if err != nil {
		return "", err
	}
	values := metadataOf(instance)
	if c.Action == plan.Create {
		if earlier := values[startupKey]; earlier != "" && values[wire.MetaAdopted]+values[releasedKey] == "" {
			values[wire.MetaEarlierScript] = earlier
		}
		delete(values, releasedKey)
		maps.Copy(values, r.agentMetadata(c.Desired.Agent))
		values[wire.MetaAdopted] = "true"
	}
	marks := r.marks()
	marks[labelPool], marks[labelAdopted] = r.pool, c.Desired.Fields[removalField]
	return p.remark(ctx, c, instance, values, networkTags(r.Name, wire.RoleWorker), marks)
}

// release takes muster's marks off an instance. Its agent sees that, and cleans up.
func (p *Provider) release(ctx context.Context, c plan.Change) (string, error) {
	instance, err := p.currentMachine(ctx, c.Actual)
	if err != nil {
		return "", err
	}
	values := metadataOf(instance)
	if values[wire.MetaAdopted] != "" {
		earlier := values[wire.MetaEarlierScript]
		maps.DeleteFunc(values, func(key, _ string) bool { return musterTag(key) })
		key := startupKey
		if instance.GetStatus() != "RUNNING" {
			// Only muster's script can start the agent that is to clean it.
			key, values[releasedKey] = wire.MetaEarlierScript, "true"
		}
		if values[key] = earlier; earlier == "" {
			delete(values, key)
		}
	}
	return p.remark(ctx, c, instance, values, nil, nil)
}

// remark takes the next step toward an instance having that metadata and, of muster's,
// those tags and labels. The labels go last, since they say whose it is.
func (p *Provider) remark(ctx context.Context, c plan.Change, instance *computepb.Instance, values map[string]string, tags []string, marks map[string]string) (string, error) {
	project, zone := place(cmp.Or(c.Actual, c.Desired).Ref)
	if !maps.Equal(values, metadataOf(instance)) {
		metadata := metadataFrom(values)
		metadata.Fingerprint = new(instance.GetMetadata().GetFingerprint())
		return started(p.instances.SetMetadata(ctx, &computepb.SetMetadataInstanceRequest{
			Project: project, Zone: zone, Instance: c.Name, RequestId: changeID(c), MetadataResource: metadata,
		}))
	}
	had := instance.GetTags().GetItems()
	if tags = append(slices.DeleteFunc(slices.Clone(had), musterTag), tags...); sortedList(tags) != sortedList(had) {
		return started(p.instances.SetTags(ctx, &computepb.SetTagsInstanceRequest{
			Project: project, Zone: zone, Instance: c.Name, RequestId: changeID(c),
			TagsResource: &computepb.Tags{Items: tags, Fingerprint: new(instance.GetTags().GetFingerprint())},
		}))
	}
	labels := map[string]string{}
	maps.Copy(labels, instance.GetLabels())
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, tagPrefix) })
	if maps.Copy(labels, marks); maps.Equal(labels, instance.GetLabels()) {
		return "", nil
	}
	return started(p.instances.SetLabels(ctx, &computepb.SetLabelsInstanceRequest{
		Project: project, Zone: zone, Instance: c.Name, RequestId: changeID(c),
		InstancesSetLabelsRequestResource: &computepb.InstancesSetLabelsRequest{Labels: labels, LabelFingerprint: instance.LabelFingerprint},
	}))
}

func metadataOf(instance *computepb.Instance) map[string]string {
	values := map[string]string{}
	for _, item := range instance.GetMetadata().GetItems() {
		values[item.GetKey()] = item.GetValue()
	}
	return values
}
