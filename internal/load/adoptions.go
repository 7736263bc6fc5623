package load

import (
	"maps"
	"regexp"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

// givenName matches what follows the cluster's name in those that muster gives.
var givenName = regexp.MustCompile(`^(head|.+-[0-9]{3,})$`)

func (d *draft) checkAdoptions() {
	for _, pool := range sortedKeys(d.Pools) {
		p := d.Pools[pool]
		for _, name := range sortedKeys(p.Adopt) {
			switch at := "pools." + pool + ".adopt." + name; {
			case d.adopted[name] != "":
				d.deny(at, "%s is adopted twice, the first time at %s; keep one", name, d.at(d.adopted[name]))
			case strings.HasPrefix(name, d.Name+"-") && givenName.MatchString(name[len(d.Name)+1:]):
				d.deny(at, "%s is a name that cluster %s gives its own machines; rename the instance, or the cluster", name, d.Name)
			case d.MachineTypes[p.MachineType].DomainSize > 0:
				d.deny(at, "machines of type %s are placed by NVLink domain, which muster cannot tell of one that it did not make; remove it", p.MachineType)
			default:
				d.adopted[name] = at
			}
		}
		maps.DeleteFunc(p.Adopt, func(name string, _ schema.Adoption) bool { return d.Nodes[name].Removed })
	}
}
