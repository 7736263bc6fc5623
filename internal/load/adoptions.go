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

// checkSharedMachines refuses a host or an instance that two clusters name.
func checkSharedMachines(drafts []*draft) {
	type claim struct {
		*draft
		path string
	}
	claims := map[string]claim{}
	for _, d := range drafts {
		reported, names := map[string]bool{}, d.claims()
		for _, key := range sortedKeys(names) {
			name := names[key]
			mine := claim{d, d.adopted[name]}
			other, taken := claims[key]
			if !taken {
				claims[key] = mine
			} else if !reported[mine.path] {
				reported[mine.path] = true
				for _, pair := range [][2]claim{{mine, other}, {other, mine}} {
					a, b := pair[0], pair[1]
					a.deny(a.path, "%s is listed in cluster %s too (%s); a machine can be in only one, so remove it from one, apply, and then add it to the other",
						name, b.Name, b.at(b.path))
				}
			}
		}
	}
}

// claims returns the names of a running cluster's existing machines, by what
// identifies them in the whole repo.
func (d *draft) claims() map[string]string {
	if d.State == schema.StateTerminated {
		return nil
	}
	keys := map[string]string{}
	add := func(hosts ...schema.Host) {
		for _, host := range hosts {
			if host.Name != "" {
				keys[strings.ToLower(host.Address)] = host.Name
			}
		}
	}
	if d.Hosts != nil {
		add(d.Hosts.Head, d.Hosts.Login)
	}
	for _, p := range d.Pools {
		add(p.Hosts...)
		for name := range p.Adopt {
			if d.GCP != nil && d.adopted[name] != "" {
				keys[d.GCP.Project+"/"+d.GCP.Zone+"/"+name] = name
			}
		}
	}
	return keys
}
