package edit

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/internal/load/cuefile"
	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A description is the fields that a clone's file is to hold. What a directory
// inherits cannot be read off the shared files, so it starts nearly empty, and
// each load shows what it still lacks.
type description struct {
	*cloning
	// want and was hold the values of the clone and of its source.
	want, was map[string]any
	// chosen holds the keys of fields, and of records that must at least exist.
	chosen map[string]bool
}

// write adds the clone's file to the session, once it loads as it should.
func (c *cloning) write(ctx context.Context) error {
	d := &description{cloning: c, want: flatten(c.clone), was: flatten(c.source), chosen: map[string]bool{}}
	maps.DeleteFunc(d.want, func(k string, _ any) bool { return d.ignored(k) })
	d.choose(differences(d.want, d.was), d.stated)
	text, err := d.settle(ctx)
	if err != nil {
		return err
	}
	parent, _ := c.resolve("clusters")
	next, actual := c.fork(), parent+"/"+c.Name+"/cluster.cue"
	next.files[clusterFile(d.Name)], next.pending[actual] = text, File{Path: actual, after: text}
	if next.config, err = load.Files(ctx, next.files); err != nil {
		return err
	}
	if reasons := denials(next.config, c.Name); len(reasons) > 0 {
		return reasons
	}
	if strays := c.disturbed(next, c.Name); len(strays) > 0 {
		return refuse(c.locate(c.source.Name), "the clone would also change %s; give it another name", abridge.Some(strays))
	}
	*c.session = *next
	return nil
}

// settle returns the text that loads as the clone. Each round chooses more, so
// they end. The other clusters are left out of them, for speed.
func (d *description) settle(ctx context.Context) ([]byte, error) {
	alone := d.fork()
	maps.DeleteFunc(alone.files, func(name string, data []byte) bool {
		pkg, _ := cuefile.Header(cuefile.Text(data))
		return path.Dir(path.Dir(name)) == "clusters" && (pkg == "clusters" || path.Ext(name) != ".cue")
	})
	for {
		text, err := d.text()
		if err != nil {
			return nil, err
		}
		alone.files[clusterFile(d.Name)] = text
		if alone.config, err = load.Files(ctx, alone.files); err != nil {
			return nil, err
		}
		if reasons := denials(alone.config, d.Name); len(reasons) > 0 {
			if d.answer(reasons) {
				continue
			}
			return nil, d.explain(alone, reasons)
		}
		got := flatten(find(alone.config, d.Name))
		wrong := slices.DeleteFunc(differences(d.want, got), d.ignored)
		if len(wrong) == 0 {
			return text, nil
		}
		// What the source leaves to a default may come right once the rest has.
		if !d.approach(wrong, got) && !d.choose(wrong, d.wanted) {
			return nil, refuse(alone.locate(d.Name, dotted(wrong[0])), "the clone would inherit %s from here, and %s does not; "+
				"move that into the files of the clusters that need it", dotted(wrong[0]), d.source.Name)
		}
	}
}

// ignored reports whether a key is one that muster works out, or that the clone
// may inherit as it likes.
func (d *description) ignored(k string) bool {
	top, _, _ := strings.Cut(k, separator)
	if rule, ok := strings.CutPrefix(k, key([]string{"firewall", "rules"})); ok {
		// GROUP.RULE comes with its group.
		return strings.Contains(rule, ".")
	}
	return slices.Contains([]string{"name", "fleet", "machineTypes", "nodes"}, top) || top == "partitions" && !d.Partitions
}

func (d *description) wanted(k string) bool { return d.want[k] != nil }

// stated reports whether the team wrote the field for the source, or the clone
// has a value of its own for it that is no default.
func (d *description) stated(k string) bool {
	if d.want[k] != d.was[k] {
		return d.wanted(k) && !slices.Contains([]string{"", "0", "false", schema.StateRunning}, fmt.Sprint(d.want[k]))
	}
	return d.written(k) && d.wanted(k)
}

// choose adds the keys that pass a test, and reports whether any is new.
func (d *description) choose(keys []string, test func(string) bool) bool {
	before := len(d.chosen)
	for _, k := range keys {
		if test(k) {
			d.chosen[k] = true
		}
	}
	return len(d.chosen) > before
}

// approach takes a step toward each key. A record that the clone lacks is first
// chosen empty, to learn which of its fields come by themselves.
func (d *description) approach(keys []string, got map[string]any) bool {
	present := map[string]bool{}
	for k := range got {
		for _, record := range records(k) {
			present[record] = true
		}
	}
	var steps []string
	for _, k := range keys {
		around := records(k)
		lacking := slices.IndexFunc(around, func(record string) bool { return !present[record] && !d.chosen[record] && d.written(record) })
		if lacking >= 0 && d.wanted(k) {
			steps = append(steps, around[lacking])
		} else if d.stated(k) {
			steps = append(steps, k)
		}
	}
	return d.choose(steps, func(string) bool { return true })
}

// records returns the keys of the records around a field, outermost first.
func records(k string) []string {
	var around []string
	for i := range len(k) - 1 {
		if k[i:i+1] == separator {
			around = append(around, k[:i+1])
		}
	}
	return around
}

func (d *description) written(k string) bool {
	_, ok := d.config.Sources[d.source.Name].Positions[dotted(k)]
	return ok
}

// answer changes the description to meet the loader's denials, if it can.
func (d *description) answer(reasons refusal) bool {
	denied := func(k string) bool {
		return slices.ContainsFunc(reasons, func(f plan.Finding) bool { return strings.HasPrefix(dotted(k)+".", f.Path+".") })
	}
	named := func(k string) bool {
		return slices.ContainsFunc(reasons, func(f plan.Finding) bool { return f.Path == dotted(k) })
	}
	keys := slices.Sorted(maps.Keys(d.want))
	unpinned := false
	for _, k := range keys {
		if image, _ := d.was[k].(string); named(k) && isFamily(image) && d.want[k] != image {
			at := d.locate(d.source.Name, dotted(k))
			d.note("%s is fixed to a family at %s:%d, so the clone gets its newest image, and not %s.", dotted(k), at.File, at.Line, d.want[k])
			d.want[k], unpinned = image, true
			delete(d.chosen, k)
		}
	}
	// A record that is missing is first given its entries, empty.
	var missing []string
	for _, k := range keys {
		around := append(records(k), k)
		for i, step := range around {
			if !named(step) || !d.stated(k) {
				continue
			}
			if missing = append(missing, step); i+2 < len(around) {
				missing = append(missing, around[i+1])
			}
		}
	}
	return unpinned ||
		d.choose(missing, func(string) bool { return true }) ||
		d.choose(keys, func(k string) bool { return denied(k) && d.stated(k) }) ||
		d.choose(keys, d.stated)
}

// explain words the denials of a clone that cannot be written, by the shared
// setting that stands in its way.
func (d *description) explain(failed *session, reasons refusal) refusal {
	var explained refusal
	for _, f := range reasons {
		parts := strings.Split(f.Path+"..", ".")
		at := d.locate(d.source.Name, f.Path)
		switch existing := d.clone.Volumes[parts[1]].Existing; {
		case parts[0] == "volumes" && existing != d.source.Volumes[parts[1]].Existing:
			at = d.locate(d.source.Name, "volumes", parts[1], "tier")
			if shared := failed.locate(d.Name, f.Path); !strings.HasPrefix(shared.File, "clusters/"+d.Name+"/") {
				at = shared
			}
			f = refuse(at, "every cluster takes a tier, size or protection for volume %s from here, so a clone cannot mount %s in its place; "+
				"move those fields into the clusters' own files, or pass --new-volumes to start empty", parts[1], existing)[0]
		case parts[0] == "partitions" && !d.Partitions:
			f.Message += "; a shared file describes this partition in part, so pass --partitions to copy the rest"
		case slices.Contains([]string{"gcp.cidr", "gcp.network", "login.externalIP.name", "loop.suspend", "state", "forceTerminate"}, f.Path):
			f = refuse(at, "%s is fixed here for every cluster, and the clone needs a value of its own; "+
				"make it a default, as in *VALUE | _, or move it into the clusters' own files", f.Path)[0]
		}
		if !slices.ContainsFunc(explained, func(g plan.Finding) bool { return g.Message == f.Message }) {
			explained = append(explained, f)
		}
	}
	return explained
}
