package load

import "github.com/muster-hpc/muster/schema"

// maxName is the longest name that Google gives a resource.
const maxName = 63

// checkPools checks what holds of a pool wherever its machines come from.
func (d *draft) checkPools() {
	if len(d.Pools) == 0 && !d.unsure("pools") && !d.partial {
		d.deny("pools", "is empty, and a cluster needs a pool; add one, with size: 0 if it should have no machines")
	}
	for name, p := range d.Pools {
		if name == "head" || name == "login" {
			d.deny("pools."+name, "the name %s is kept for the cluster's own %s machine; rename the pool", name, name)
		}
		d.checkPoolLabels("pools."+name+".labels", p.Labels)
	}
}

func (d *draft) checkMachines() {
	d.checkReplicas("head.bootDisk", d.Head.BootDisk)
	d.checkReplicas("head.stateDisk", d.Head.StateDisk)
	d.checkReplicas("login.bootDisk", d.Login.BootDisk)
	for name, p := range d.Pools {
		at := "pools." + name
		if last := d.MachineName(name, p.MaxSize); len(last) > maxName {
			d.deny(at, "the machine name %s has %d characters, and Google allows %d; shorten the pool's name", last, len(last), maxName)
		}
		if p.MaxSize < p.Size {
			d.deny(at+".maxSize", "%d is less than the size, %d; raise it or remove it", p.MaxSize, p.Size)
		}
		d.checkCapacity(at+".capacity", &p.Capacity)
		d.checkCommitment(at+".commitment", p)
		d.Pools[name] = p
		d.checkReplicas(at+".bootDisk", p.BootDisk)
		if p.Subnet != "" && d.GCP.Network == "" && !d.unsure("gcp.network") && !d.partial {
			d.deny(at+".subnet", "needs the network that holds it; set gcp.network too")
		}
	}
}

func (d *draft) checkReplicas(at string, disk schema.Disk) {
	if n := len(disk.ReplicaZones); n != 0 && n != 2 {
		d.deny(at+".replicaZones", "a regional disk is in exactly two zones, not %d; list two, or remove the field", n)
	}
}

// checkCollisions refuses clusters of one project that would give two things
// one name, as cluster a-b's pool c and cluster a's pool b-c would.
func checkCollisions(drafts []*draft) {
	type resource struct{ project, kind, name string }
	type claim struct {
		*draft
		path string
	}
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
