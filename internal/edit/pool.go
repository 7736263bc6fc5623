package edit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/literal"

	"github.com/muster-hpc/muster/internal/abridge"
	"github.com/muster-hpc/muster/internal/load"
	"github.com/muster-hpc/muster/schema"
)

// A NewPool holds the fields to write. Those that are zero are left to defaults,
// but for the Size of a pool that has a MachineType.
type NewPool struct {
	MachineType              string
	Size                     int
	Hosts                    []string
	Subnet, Image, GPUDriver string
	Model, Reservation       string
	Labels                   map[string]string
	Taints                   map[string]schema.Taint
}

// CreatePool returns the request that writes a pool into a file of its own.
func CreatePool(cluster, name string, pool NewPool) Request {
	return Request{cluster: cluster, title: fmt.Sprintf("Add pool %s to %s", name, cluster), work: func(ctx context.Context, s *session) error {
		c, err := s.cluster(cluster)
		if err != nil {
			return err
		}
		dir := "clusters/" + cluster
		actualDir, ok := s.resolve(dir)
		base := "/pool-" + name + ".cue"
		_, exists := c.Pools[name]
		misnamed := checkKey("a pool", name)
		switch _, taken := s.resolve(dir + base); {
		case exists:
			return refuse(s.locate(cluster, "pools", name), "cluster %s has a pool %s already; choose another name, or change that one with muster scale", cluster, name)
		case misnamed != nil:
			return refuse(load.Position{File: dir}, "%v", misnamed)
		case !ok:
			return refuse(load.Position{File: dir}, "it is not a directory of this repo; add the pool by hand")
		case taken:
			return refuse(load.Position{File: dir + base}, "it exists already, and is never overwritten; move it away, or choose another name")
		}
		text, err := pool.text(name)
		if err != nil {
			return err
		}
		next := s.fork()
		next.files[dir+base], next.pending[actualDir+base] = text, File{Path: actualDir + base, after: text}
		t, err := s.prove(ctx, next, goal{cluster: nil})
		if err != nil {
			return err
		} else if len(t.denials) > 0 {
			return refusal(t.denials)
		}
		strays := slices.DeleteFunc(t.strays, func(field string) bool {
			return strings.HasPrefix(field, "pools."+name+".") || strings.HasPrefix(field, "machineTypes.") || strings.HasPrefix(field, "partitions.")
		})
		if len(strays) > 0 {
			return refuse(load.Position{File: dir + base}, "the new pool would also change %s; add it by hand, and read the plan", abridge.Some(strays))
		}
		s.adopt(t)
		change := Change{Cluster: cluster, Path: "pools." + name + ".size", To: find(s.config, cluster).Pools[name].Size}
		if len(pool.Hosts) > 0 {
			change.Path, change.To = "pools."+name+".hosts", flatten(pool.Hosts)[""]
		}
		s.result.Changes = append(s.result.Changes, change)
		return nil
	}}
}

func (p NewPool) text(name string) ([]byte, error) {
	var lines []string
	add := func(field, value string) {
		if value != "" {
			lines = append(lines, field+": "+literal.String.Quote(value))
		}
	}
	if add("machineType", p.MachineType); p.MachineType != "" {
		lines = append(lines, "size: "+strconv.Itoa(p.Size))
	}
	if len(p.Hosts) > 0 {
		hosts, _ := spell(p.Hosts)
		lines = append(lines, "hosts: "+hosts)
	}
	add("subnet", p.Subnet)
	add("image", p.Image)
	add("capacity: model", p.Model)
	add("capacity: reservation", p.Reservation)
	add("gpuDriver: version", p.GPUDriver)
	for _, key := range slices.Sorted(maps.Keys(p.Labels)) {
		lines = append(lines, declaration(newLabels("labels", key), literal.String.Quote(p.Labels[key])))
	}
	for _, key := range slices.Sorted(maps.Keys(p.Taints)) {
		lines = append(lines, declaration(newLabels("taints", key), "{"))
		add("value", p.Taints[key].Value)
		add("effect", p.Taints[key].Effect)
		lines = append(lines, "}")
	}
	return format.Source(fmt.Appendf(nil, "package clusters\n\ncluster: pools: %s: {\n%s\n}\n", newLabels(name)[0], strings.Join(lines, "\n")))
}

// madeByMuster refuses an edit that only the machines of a cloud can have.
func (s *session) madeByMuster(c schema.Cluster, instead string) error {
	if c.Hosts == nil {
		return nil
	}
	return refuse(s.locate(c.Name, "hosts"), "cluster %s is on existing hosts, which muster does not make; %s", c.Name, instead)
}
