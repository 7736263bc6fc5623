package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// CloneOptions say what a clone is called, and what else it takes.
type CloneOptions struct {
	// Name is made up if it is empty.
	Name string
	// Partitions copies the source's own partitions.
	Partitions bool
	// NewVolumes gives the clone empty volumes, in place of the source's.
	NewVolumes bool
	// Form, if set, is what FormOf returned, as a person has changed it.
	Form *Form
}

// An Origin is what the cloud says of the cluster to be cloned.
type Origin struct {
	Status plan.ClusterStatus
	// Owned holds what the fleet's clusters have in the cloud, deleted ones included.
	Owned map[string][]plan.Resource
}

func (o Origin) has(kind plan.Kind, name string) bool {
	return slices.ContainsFunc(o.Owned[o.Status.Name], func(r plan.Resource) bool { return r.Kind == kind && r.Name == name })
}

// A cloning works out the description of a clone.
type cloning struct {
	*session
	Origin
	CloneOptions
	source, clone schema.Cluster
}

// Clone returns the request that writes a new cluster's directory from another's
// settings. The result's Cluster is the new one.
func Clone(origin Origin, opts CloneOptions) Request {
	return Request{cluster: cmp.Or(opts.Name, origin.Status.Name), work: func(ctx context.Context, s *session) error {
		source, err := s.cluster(origin.Status.Name)
		if err != nil {
			return err
		}
		if err := s.madeByMuster(source, "copy its directory, and list other hosts there"); err != nil {
			return err
		}
		c := &cloning{session: s, Origin: origin, CloneOptions: opts, source: source, clone: source}
		if err := c.chooseName(); err != nil {
			return err
		}
		s.result.Cluster, s.result.Title = c.Name, fmt.Sprintf("Clone %s as %s", source.Name, c.Name)
		c.leaveBehind()
		if err := c.joinNetwork(); err != nil {
			return err
		}
		c.shareVolumes()
		c.pinImages()
		if err := c.write(ctx); err != nil {
			return err
		}
		if c.Form != nil {
			if err := c.amend(ctx, *c.Form); err != nil {
				return err
			}
		}
		c.noteDifferences()
		return nil
	}}
}

func (c *cloning) leaveBehind() {
	c.clone.Name, c.clone.State, c.clone.ForceTerminate = c.Name, schema.StateRunning, false
	c.clone.Nodes, c.clone.Loop.Suspend = nil, false
	if ip := c.source.Login.ExternalIP; ip != nil && ip.Name != "" {
		c.clone.Login.ExternalIP = &schema.ExternalIP{}
		c.note("The address %s stays behind. The clone gets an external address of its own.", ip.Name)
	}
	if !c.Partitions {
		c.clone.Partitions = nil
	}
}

func (c *cloning) shareVolumes() {
	c.clone.Volumes = maps.Clone(c.source.Volumes)
	home := false
	for _, label := range slices.Sorted(maps.Keys(c.source.Volumes)) {
		v, name := c.source.Volumes[label], c.source.Name+"-"+label
		home = home || v.MountPath == "/home"
		switch {
		case !v.Made():
		case c.NewVolumes:
			c.note("%s is a new, empty volume, and not %s.", v.MountPath, name)
		case !c.has(plan.Volume, name):
			c.note("The volume %s does not exist, so the clone makes its own for %s.", name, v.MountPath)
		default:
			c.clone.Volumes[label] = schema.Volume{Kind: v.Kind, MountPath: v.MountPath, Existing: name, ReadOnly: v.ReadOnly}
			c.note("%s is the volume %s, with its files. The clone mounts it, and does not own it.", v.MountPath, name)
		}
	}
	if !home && c.has(plan.Volume, c.source.Name+"-state") {
		c.note("/home is on the state disk of %s, which cannot be shared, so the clone's /home starts empty.", c.source.Name)
	}
}

// pinImages puts the image that a family stood for in the family's place.
func (c *cloning) pinImages() {
	applied := cmp.Or(c.Status.Spec, &c.source)
	pin := func(name, image, was string) string {
		// After an edit that is not applied yet, the pin belongs to another family.
		if pinned := c.Status.Images[name]; pinned != "" && isFamily(image) && image == was {
			return pinned
		}
		return image
	}
	c.clone.Head.Image = pin("head", c.source.Head.Image, applied.Head.Image)
	c.clone.Login.Image = pin("login", c.source.Login.Image, applied.Login.Image)
	c.clone.Pools = maps.Clone(c.source.Pools)
	for name, pool := range c.clone.Pools {
		if pool.Image = pin(name, pool.Image, applied.Pools[name].Image); pool.Commitment != nil {
			pool.Commitment = nil
			c.note("The commitment of pool %s stays behind.", name)
		}
		if len(pool.Adopt) > 0 {
			pool.Adopt = nil
			c.note("The instances that pool %s has adopted stay behind.", name)
		}
		c.clone.Pools[name] = pool
	}
}

func (c *cloning) noteDifferences() {
	if !c.Partitions {
		got := find(c.config, c.Name).Partitions
		if !maps.Equal(flatten(got), flatten(c.source.Partitions)) {
			c.note("The partitions of %s stay behind, so the clone has %s. To copy them, use --partitions.", c.source.Name, abridge.Some(slices.Sorted(maps.Keys(got))))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.source.Pools)) {
		if reservation := c.source.Pools[name].Capacity.Reservation; reservation != "" && reservation == find(c.config, c.Name).Pools[name].Capacity.Reservation &&
			slices.ContainsFunc(c.Status.Nodes, func(n plan.NodeStatus) bool { return n.Pool == name }) {
			c.note("Pool %s draws on the reservation %s, which %s is still using.", name, reservation, c.source.Name)
		}
	}
	if c.Status.Phase == plan.PhaseFailed {
		c.note("%s failed: %s", c.source.Name, cmp.Or(c.Status.Cause, "the cause was not recorded"))
		c.note("The clone has the same settings, and may fail in the same way. Before you apply it, check %s.", whatToCheck(c.Status.Cause))
	}
}

// whatToCheck turns the cause of a failure, which is free text, into advice.
func whatToCheck(cause string) string {
	var checks []string
	for _, hint := range []struct{ words, check string }{
		{"quota", "the project's quota, which muster plan compares with the need"},
		{"reservation", "that the reservation exists in the zone and has room"},
		{"capacity exhausted stockout resources", "that the zone has such machines to give, or choose another machineType or capacity.model"},
		{"image", "that the image exists and boots"},
		{"script", "the lifecycleScript"},
		{"mount volume", "that each volume exists and can be reached from the network"},
		{"permission denied", "the permissions that muster has in the project"},
	} {
		if slices.ContainsFunc(strings.Fields(hint.words), func(word string) bool { return strings.Contains(strings.ToLower(cause), word) }) {
			checks = append(checks, hint.check)
		}
	}
	if len(checks) == 0 {
		return "quota and capacity in the zone, the images, the lifecycleScript, and whether createDeadline is long enough"
	}
	return strings.Join(checks, "; and ")
}

func (c *cloning) chooseName() error {
	if c.Name != "" {
		if problem := load.CheckClusterName(c.Name); problem != "" {
			return errors.New(problem)
		}
		return c.free(c.Name)
	}
	var err error
	for n := 2; n < 1000; n++ {
		c.Name = CloneName(c.source, n)
		if err = c.free(c.Name); err == nil {
			break
		}
	}
	return err
}

// CloneName returns the nth name to try for a clone, counting from two.
func CloneName(source schema.Cluster, n int) string {
	const longestCluster, longestResource = 30, 63
	room := longestCluster
	for name, pool := range source.Pools {
		room = min(room, longestResource-len(schema.Cluster{}.MachineName(name, pool.MaxSize)))
	}
	for label := range source.Volumes {
		room = min(room, longestResource-len("-"+label))
	}
	// The clone of lab-2 is lab-3, but that of run-2048 is run-2048-2.
	stem := source.Name
	if bare := strings.TrimRight(stem, "0123456789"); strings.HasSuffix(bare, "-") && len(stem)-len(bare) <= 2 {
		stem = bare
	}
	suffix := fmt.Sprintf("-%d", n)
	return strings.TrimRight(stem[:max(1, min(len(stem), room-len(suffix)))], "-") + suffix
}

// free says why a name cannot be a new cluster's.
func (c *cloning) free(name string) error {
	parent, _ := c.resolve("clusters")
	stored, err := c.tree.list(parent + "/" + name)
	switch _, described := c.config.Sources[name]; {
	case err != nil:
		return err
	case described || len(stored) > 0:
		return fmt.Errorf("clusters/%s exists already; choose another name, or give none to have one made up", name)
	case len(c.Owned[name]) > 0:
		left := c.Owned[name][0]
		return fmt.Errorf("an earlier cluster named %s has left the %s %s, which the clone would take over; choose another name", name, left.Kind, left.Name)
	}
	return nil
}
