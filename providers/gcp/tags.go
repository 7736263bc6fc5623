package gcp

import (
	"context"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/schema/plan"
)

// tagsField is set only on an actual machine that has lost one of muster's
// network tags, or gained another of them. Other tags are left alone.
const tagsField = "networkTags"

const tagPrefix = "muster-"

// networkTag is what a firewall rule names to reach "all" of a cluster's
// machines, or its "head", "login" node or "workers".
func networkTag(cluster, to string) string { return tagPrefix + cluster + "-" + to }

func networkTags(cluster string, role wire.Role) []string {
	to := string(role)
	if role == wire.RoleWorker {
		to = "workers"
	}
	return []string{networkTag(cluster, "all"), networkTag(cluster, to)}
}

func musterTag(tag string) bool { return strings.HasPrefix(tag, tagPrefix) }

// mistagged reports whether firewall rules miss one of the fleet's machines, or
// take it for another.
func mistagged(instance *computepb.Instance) bool {
	cluster, role := instance.GetLabels()[labelCluster], wire.RoleWorker
	if instance.GetLabels()[labelPool] == "" {
		if role = wire.RoleLogin; instance.GetName() == cluster+"-head" {
			role = wire.RoleHead
		}
	}
	has := slices.DeleteFunc(slices.Sorted(slices.Values(instance.GetTags().GetItems())), func(tag string) bool { return !musterTag(tag) })
	return !slices.Equal(has, networkTags(cluster, role))
}

func (r machineRecipe) setTags(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	old := c.Actual.Native.(observed).tags
	items := append(slices.DeleteFunc(slices.Clone(old.GetItems()), musterTag), networkTags(r.Name, r.role)...)
	return started(p.instances.SetTags(ctx, &computepb.SetTagsInstanceRequest{
		Project: r.GCP.Project, Zone: r.GCP.Zone, Instance: c.Name, RequestId: changeID(c),
		TagsResource: &computepb.Tags{Items: items, Fingerprint: new(old.GetFingerprint())},
	}))
}
