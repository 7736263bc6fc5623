package edit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue/format"

	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A Form is the chief settings of a new cluster, whether or not it is a clone.
// What is empty is left to the shared files and to muster's defaults.
type Form struct {
	Project, Zone string
	Pools         map[string]NewPool
	// Home, if set, is the volume at /home. A clone takes its source's.
	Home *NewVolume
}

// Create returns the request that writes a new cluster on Google Cloud.
func Create(name string, form Form) Request {
	return Add(name, "Create cluster "+name, form)
}

// Text implements Draft.
func (f Form) Text() ([]byte, error) {
	var lines []string
	add := func(fields []field, path ...string) error {
		text, err := record(fields)
		// A struct that starts on a new line is laid out with a field a line.
		if len(fields) > 2 {
			text = "{\n" + strings.Join(spellFields(fields), "\n") + "\n}"
		}
		lines = append(lines, declaration(newLabels(path...), text))
		return err
	}
	err := add(written(field{"project", f.Project}, field{"zone", f.Zone}), "gcp")
	for _, name := range slices.Sorted(maps.Keys(f.Pools)) {
		p := f.Pools[name]
		fields := append([]field{{"machineType", p.MachineType}, {"size", p.Size}},
			written(field{"image", p.Image}, field{"capacity: model", p.Model}, field{"capacity: reservation", p.Reservation})...)
		err = cmp.Or(err, checkKey("a pool", name), add(fields, "pools", name))
	}
	if f.Home != nil {
		err = cmp.Or(err, add(f.Home.fields(), "volumes", "home"))
	}
	if err != nil {
		return nil, err
	}
	return format.Source(fmt.Appendf(nil, "package clusters\n\ncluster: {\n%s\n}\n", strings.Join(lines, "\n")))
}

// Yield implements Draft. A person filled the form in, so nothing of it gives way.
func (Form) Yield([]plan.Finding) bool { return false }

// FormOf returns what a clone of a cluster would have, to be changed and given
// back in CloneOptions.
func FormOf(source schema.Cluster, status plan.ClusterStatus) Form {
	c := &cloning{session: &session{}, Origin: Origin{Status: status}, source: source, clone: source}
	c.pinImages()
	form := Form{Project: source.GCP.Project, Zone: source.GCP.Zone, Pools: map[string]NewPool{}}
	for name, p := range asWritten(c.clone).Pools {
		form.Pools[name] = NewPool{MachineType: p.MachineType, Size: p.Size, Image: p.Image, Model: p.Capacity.Model, Reservation: p.Capacity.Reservation}
	}
	return form
}

// amend makes a clone that has just been written say what a form says.
func (c *cloning) amend(ctx context.Context, form Form) error {
	was := FormOf(c.source, c.Status)
	if form.Project != "" && form.Project != was.Project {
		return fmt.Errorf("a clone joins its source's network, so it stays in project %s; create a new cluster instead", was.Project)
	}
	// Defaults follow from the zone and the machine types.
	follows := [][]string{{"gcp"}, {"pools"}, {"head"}, {"login"}, {"machineTypes"}, {"partitions"}, {"slurm"}, {"volumes"}}
	var settings []Setting
	differs := func(from, to string, path ...string) {
		if to != from {
			settings = append(settings, Setting{Path: path, Value: to, Follows: follows})
		}
	}
	differs(was.Zone, cmp.Or(form.Zone, was.Zone), "gcp", "zone")
	for name, from := range was.Pools {
		to, kept := form.Pools[name]
		if !kept {
			return fmt.Errorf("a clone has every pool of its source; to do without %s, give it a size of 0", name)
		}
		image := cmp.Or(to.Image, from.Image)
		if path, ok := load.ImagePath(image, was.Project); ok && strings.Contains(image, "/") {
			image = path
		}
		differs(from.MachineType, cmp.Or(to.MachineType, from.MachineType), "pools", name, "machineType")
		differs(from.Image, image, "pools", name, "image")
		differs(from.Model, cmp.Or(to.Model, from.Model), "pools", name, "capacity", "model")
		differs(from.Reservation, to.Reservation, "pools", name, "capacity", "reservation")
	}
	slices.SortFunc(settings, func(a, b Setting) int { return slices.Compare(a.Path, b.Path) })
	err := c.set(ctx, c.Name, settings...)
	for _, name := range slices.Sorted(maps.Keys(form.Pools)) {
		switch from, cloned := was.Pools[name]; {
		case err != nil:
		case !cloned:
			err = CreatePool(c.Name, name, form.Pools[name]).work(ctx, c.session)
		case from.Size != form.Pools[name].Size:
			err = c.resize(ctx, *find(c.config, c.Name), name, form.Pools[name].Size)
		}
	}
	// The whole cluster is new, so these would only mislead.
	c.result.Changes = []Change{}
	return err
}
