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
