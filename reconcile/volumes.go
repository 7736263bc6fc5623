package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-hpc/muster/internal/store"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// Volumes lists the volumes that the selected clusters have made, or left behind
// when they were deleted. It leaves their prices unset.
func (r *Reconciler) Volumes(ctx context.Context, target Target) ([]plan.VolumeStatus, error) {
	o, err := r.observeAll(ctx, target)
	volumes := []plan.VolumeStatus{}
	for _, v := range o.views {
		if target.selects(v.name) {
			volumes = append(volumes, o.volumes(v)...)
		}
	}
	for _, name := range target.Only {
		if err == nil && !slices.ContainsFunc(o.views, func(v *view) bool { return v.name == name }) {
			err = fmt.Errorf("there is no cluster %q, and none of that name has left a volume", name)
		}
	}
	return volumes, err
}

// observeAll observes the whole fleet, since any cluster may mount any volume, and
// fails unless it could read it all.
func (r *Reconciler) observeAll(ctx context.Context, target Target) (observation, error) {
	target.Only = nil
	o, err := r.newRun(target, time.Time{}).observe(ctx)
	err = cmp.Or(err, o.inventory.Unknown[""])
	for _, v := range o.views {
		if err == nil && v.unknown != nil {
			err = fmt.Errorf("cluster %s: %w", v.name, v.unknown)
		}
	}
	return o, err
}

// volumes describes those that a cluster has made.
func (o observation) volumes(owner *view) (volumes []plan.VolumeStatus) {
	for _, r := range owner.actual {
		if r.Kind != plan.Volume {
			continue
		}
		s := plan.VolumeStatus{
			Name: r.Name, Cluster: owner.name, Location: r.Scope, Kind: "filestore", Type: r.Fields["tier"], Address: r.Address,
			Created: r.Created, Protected: r.Fields["deletionProtection"] != "false", UsedBy: []string{},
		}
		if throughput := r.Fields["throughput"]; throughput != "" {
			s.Kind, s.Type = "lustre", throughput
		} else if s.Type == "" {
			s.Kind, s.Type = "disk", r.Fields["type"]
		}
		s.SizeGiB, _ = strconv.ParseInt(r.Fields["sizeGiB"], 10, 64)
		for _, v := range o.views {
			if v.uses(r, v == owner) {
				s.UsedBy = append(s.UsedBy, v.name)
			}
		}
		s.Kept = !slices.Contains(s.UsedBy, owner.name)
		volumes = append(volumes, s)
	}
	slices.SortFunc(volumes, func(a, b plan.VolumeStatus) int { return cmp.Compare(a.Name, b.Name) })
	return volumes
}

// uses reports whether a cluster has a volume mounted, or is going to.
func (v *view) uses(volume plan.Resource, own bool) bool {
	if v.ledger.Ended() && !v.has(plan.Machine) || v.removed() && !v.has(plan.Machine) {
		return false
	}
	if own && volume.Fields["network"] == "" {
		return true
	}
	if v.orders != nil && v.spec().GCP != nil && (own || v.spec().GCP.Network != "") {
		for _, mount := range v.orders.Mounts {
			// An address means the same volume only within one network.
			if mount.Source == volume.Address && (own || v.spec().GCP.Network == volume.Fields["network"]) {
				return true
			}
		}
	}
	specs := []*schema.Cluster{v.spec()}
	if v.record != nil && v.record.Applied != nil && v.has(plan.Machine) {
		// Until an unmount has been applied in full, some machine may still have it.
		specs = append(specs, &v.record.Applied.Spec)
	}
	return slices.ContainsFunc(specs, func(c *schema.Cluster) bool { return c != nil && entryFor(*c, volume) != "" })
}

// entryFor returns the key under which a description names a volume, if it does.
func entryFor(c schema.Cluster, volume plan.Resource) string {
	project, _, _ := strings.Cut(volume.Scope, "/")
	for key, entry := range c.Volumes {
		if c.GCP != nil && c.GCP.Project == project && cmp.Or(entry.Existing, c.Name+"-"+key) == volume.Name {
			return key
		}
	}
	return ""
}

// UnprotectVolume turns off the protection of a volume that nothing uses and no
// config describes. An error from confirm, which is shown the volume, stops it.
func (r *Reconciler) UnprotectVolume(ctx context.Context, target Target, name string, confirm func(plan.VolumeStatus) error) error {
	return r.changeVolume(ctx, target, name, confirm, func(owner *view, s plan.VolumeStatus, volume plan.Resource) (*plan.Change, error) {
		switch {
		case !s.Protected:
			return nil, nil
		case owner.described != nil && entryFor(*owner.described, volume) != "":
			return nil, refuse("the config protects volume %s; set volumes.%s.deletionProtection: false in cluster %s and apply, or delete the cluster first",
				name, entryFor(*owner.described, volume), owner.name)
		case owner.described != nil && s.Kind == "disk":
			return nil, refuse("volume %s is the state disk of cluster %s; run muster delete %[2]s first", name, owner.name)
		}
		return &plan.Change{Action: plan.Update, Disruption: plan.None, Fields: []plan.Field{{Name: "deletionProtection", From: "true", To: "false"}}}, nil
	})
}

// DeleteVolume destroys a volume that nothing uses, and whose protection is off.
// An error from confirm, which is shown the volume, stops it.
func (r *Reconciler) DeleteVolume(ctx context.Context, target Target, name string, confirm func(plan.VolumeStatus) error) error {
	return r.changeVolume(ctx, target, name, confirm, func(_ *view, s plan.VolumeStatus, _ plan.Resource) (*plan.Change, error) {
		if s.Protected {
			return nil, refuse("volume %s is protected; run muster volumes unprotect %[1]s first", name)
		}
		return &plan.Change{Action: plan.Delete, Disruption: plan.Destroy}, nil
	})
}

// A volumeStep returns the change to make to an unused volume, or nil for none.
type volumeStep func(owner *view, s plan.VolumeStatus, volume plan.Resource) (*plan.Change, error)

func (r *Reconciler) changeVolume(ctx context.Context, target Target, name string, confirm func(plan.VolumeStatus) error, step volumeStep) error {
	_, shown, first, err := r.planVolume(ctx, target, name, step)
	if err != nil || first == nil {
		return err
	}
	if err := confirm(shown); err != nil {
		return err
	}
	// The question may have stood for a long time.
	owner, _, c, err := r.planVolume(ctx, target, name, step)
	if err != nil || c == nil {
		return err
	}
	if c.Actual.ID != first.Actual.ID {
		return refuse("another volume has taken the name %s since it was shown; run the command again", name)
	}
	if owner.record != nil {
		verb := map[plan.Action]string{plan.Update: "unprotect", plan.Delete: "delete"}[c.Action]
		if err := r.newRun(target, time.Time{}).journal(ctx, owner, store.Entry{Event: store.Requested, Note: verb + " volume " + name}); err != nil {
			return err
		}
	}
	result, err := r.await(ctx, r.Provider.Start(ctx, schema.Cluster{Name: owner.name, Fleet: target.Fleet.Name}, []plan.Change{*c})[0])
	return cmp.Or(err, result.Err)
}

func (r *Reconciler) planVolume(ctx context.Context, target Target, name string, step volumeStep) (*view, plan.VolumeStatus, *plan.Change, error) {
	o, err := r.observeAll(ctx, target)
	if err != nil {
		return nil, plan.VolumeStatus{}, nil, err
	}
	if len(target.Invalid) > 0 {
		return nil, plan.VolumeStatus{}, nil, refuse("cluster %s has mistakes, so whether it uses the volume is unknown; see muster validate", target.Invalid[0])
	}
	var owners []*view
	var s plan.VolumeStatus
	for _, v := range o.views {
		for _, volume := range o.volumes(v) {
			if volume.Name == name {
				owners, s = append(owners, v), volume
			}
		}
	}
	switch {
	case len(owners) == 0:
		return nil, s, nil, fmt.Errorf("the fleet has no volume %q; see muster volumes", name)
	case len(owners) > 1:
		return nil, s, nil, refuse("the fleet has %d volumes named %s, in different places; change the one that you mean with gcloud", len(owners), name)
	case len(s.UsedBy) > 0:
		return nil, s, nil, refuse("volume %s is used by %s; remove its entry there and apply, or terminate the cluster", name, strings.Join(s.UsedBy, " and "))
	}
	owner := owners[0]
	volume := &owner.actual[slices.IndexFunc(owner.actual, func(r plan.Resource) bool { return r.Kind == plan.Volume && r.Name == name })]
	c, err := step(owner, s, *volume)
	if c != nil {
		c.Kind, c.Name, c.Cluster, c.Location, c.Cause, c.Actual = plan.Volume, name, owner.name, volume.Scope, plan.Requested, volume
	}
	return owner, s, c, err
}
