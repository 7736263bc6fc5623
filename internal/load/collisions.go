package load

import (
	"strings"

	"github.com/muster-hpc/muster/schema"
)

// A claim is the field by which a cluster takes something that only one may have.
type claim struct {
	*draft
	path string
}

// checkCollisions refuses clusters of one project that would give two things
// one name, as cluster a-b's pool c and cluster a's pool b-c would.
func checkCollisions(drafts []*draft) {
	type resource struct{ project, kind, name string }
	claims := map[resource]claim{}
	for _, d := range drafts {
		if d.GCP == nil || d.GCP.Project == "" {
			continue
		}
		take := func(kind, name, path string) {
			mine, key := claim{d, path}, resource{d.GCP.Project, kind, name}
			other, taken := claims[key]
			if !taken {
				claims[key] = mine
				return
			}
			if other.draft == d {
				return // A reserved name, which has been reported.
			}
			for _, pair := range [][2]claim{{mine, other}, {other, mine}} {
				a, b := pair[0], pair[1]
				a.deny(a.path, "the %s name %s is also that of %s in cluster %s (%s), in the same project; rename the newer of them",
					kind, name, b.path, b.Name, b.at(b.path))
			}
		}
		take("machine", d.MachineName("login", 1), "login")
		take("volume", d.Name+"-state", "head.stateDisk")
		for _, name := range sortedKeys(d.Pools) {
			take("machine", d.MachineName(name, 1), "pools."+name)
		}
		for _, name := range sortedKeys(d.Volumes) {
			if d.Volumes[name].Made() {
				take("volume", d.Name+"-"+name, "volumes."+name)
			}
		}
	}
}

// checkSharedMachines refuses a host or an instance that two clusters name.
func checkSharedMachines(drafts []*draft) {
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
