package load

import (
	"strconv"
	"strings"
)

// maxNodeNumber is twice the largest pool, which leaves room for removed names.
const maxNodeNumber = 100000

func (d *draft) checkNodes() {
	d.Nodes = orEmpty(d.Nodes)
	example := d.MachineName("POOL", 1)
	if pools := sortedKeys(d.Pools); len(pools) > 0 {
		example = d.MachineName(pools[0], 1)
	}
	for name, n := range d.Nodes {
		at := "nodes." + name
		n.Labels = orEmpty(n.Labels)
		d.Nodes[name] = n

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
