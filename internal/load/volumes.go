package load

import (
	"slices"
	"strings"
)

// systemTrees are the directories on or under which a mount would hide part of
// the operating system, Slurm or muster.
var systemTrees = []string{
	"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "libx32", "proc", "root", "run", "sbin", "snap", "sys", "tmp", "usr", "var",
}

func (d *draft) checkVolumes() {
	mounted := map[string]string{}
	for _, name := range sortedKeys(d.Volumes) {
		mountPath, at := d.Volumes[name].MountPath, "volumes."+name
		if name == "state" {
			d.deny(at, "the name state is kept for the head's state disk; rename the volume")
		}
		if d.Volumes[name].Existing != "" {
			d.checkExistingVolume(name)
		} else if !d.unsure(at + ".existing") {
			d.checkOwnVolume(name)
		}
		top, _, _ := strings.Cut(strings.TrimPrefix(mountPath, "/"), "/")
		switch other := mounted[mountPath]; {
		case mountPath == "":
		case mountPath == "/" || slices.Contains(systemTrees, top):
			d.deny(at+".mountPath", "%s belongs to the operating system; choose a path such as /data or /mnt/%s", mountPath, name)
		case other != "":
			d.deny(at+".mountPath", "volume %s is mounted on %s too (%s); give each its own path",
				other, mountPath, d.at("volumes."+other+".mountPath"))
		default:
			mounted[mountPath] = name
		}
	}
}

func (d *draft) checkOwnVolume(name string) {
	at := "volumes." + name
	if full := d.Name + "-" + name; len(full) > maxName {
		d.deny(at, "the volume name %s has %d characters, and Google allows %d; shorten it", full, len(full), maxName)
	}
	for field, example := range map[string]string{"tier": `a tier such as "BASIC_SSD"`, "sizeGiB": "the capacity in GiB"} {
		if path := at + "." + field; !d.has(path) && !d.unsure(path) && !d.partial {
			d.deny(path, "is missing; set it to %s, or set existing to mount an instance that is already there", example)
		}
	}
}

func (d *draft) checkExistingVolume(name string) {
	at, instance := "volumes."+name, d.Volumes[name].Existing
	for _, field := range []string{"tier", "sizeGiB", "deletionProtection"} {
		if d.has(at + "." + field) {
			d.deny(at+"."+field, "muster never changes the existing instance %s; remove %s, or remove existing to make a new volume", instance, field)
		}
	}
	key, own := strings.CutPrefix(instance, d.Name+"-")
	if v, ok := d.Volumes[key]; own && ok && v.Existing == "" {
		d.deny(at+".existing", "%s is this cluster's own volume %s, which is mounted already; remove one of the two", instance, key)
	}
}
