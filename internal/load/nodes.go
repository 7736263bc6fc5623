package load

import (
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

// maxNodeNumber is twice the largest pool, which leaves room for removed names.
const maxNodeNumber = 100000

func (d *draft) checkNodes() {
	example := d.MachineName("POOL", 1)
	if pools := sortedKeys(d.Pools); len(pools) > 0 {
		example = d.MachineName(pools[0], 1)
	}
	for name, n := range d.Nodes {
		at := "nodes." + name
		n.Labels = orEmpty(n.Labels)
		d.Nodes[name] = n
		d.checkLabels(at+".labels", n.Labels)
		if d.onHosts || d.adopted[name] != "" {
			d.checkOwnName(name)
			continue
		}

		rest, ours := strings.CutPrefix(name, d.Name+"-")
		dash := max(strings.LastIndexByte(rest, '-'), 0)
		pool := rest[:dash]
		number, err := strconv.Atoi(strings.TrimPrefix(rest[dash:], "-"))
		numbered := err == nil && pool != "" && number >= 1 && number <= maxNodeNumber
		switch _, known := d.Pools[pool]; {
		case !ours || !numbered || pool == "login":
			d.deny(at, "is not the name of a worker of cluster %s; write the full name, such as %q", d.Name, example)
		case d.MachineName(pool, number) != name:
			d.deny(at, "is not how muster numbers machines; did you mean %q?", d.MachineName(pool, number))
		case !known && !d.partial && !d.unsure("pools"):
			d.warn(at, "has no effect, since there is no pool %s; %s", quote(pool), suggest(pool, sortedKeys(d.Pools), "remove the entry"))
		}
	}
}

// checkOwnName checks an entry for a machine that muster did not name.
func (d *draft) checkOwnName(name string) {
	switch at, n, listed := "nodes."+name, d.Nodes[name], d.adopted[name] != ""; {
	case n.Lost && listed && !n.Removed && d.State != schema.StateTerminated:
		d.deny(at+".lost", "host %s is still part of the cluster (%s); take it out, or set removed: true too", name, d.at(d.adopted[name]))
	case !listed && !n.Lost && !d.partial && !d.unsure("pools"):
		d.warn(at, "has no effect, since the cluster has no such host; %s", suggest(name, sortedKeys(d.adopted), "remove the entry"))
	}
}
