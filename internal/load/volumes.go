package load

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/lazyre"
	"github.com/muster-hpc/muster/schema"
)

// systemTrees are the directories on or under which a mount would hide part of
// the operating system, Slurm or muster.
var systemTrees = []string{
	"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "libx32", "proc", "root", "run", "sbin", "snap", "sys", "tmp", "usr", "var",
}

// volumeFields lists the fields that each kind takes, besides kind and mountPath.
var volumeFields = map[string][]string{
	schema.VolumeFilestore:   {"tier", "sizeGiB", "deletionProtection", "existing", "readOnly"},
	schema.VolumeLustre:      {"throughput", "sizeGiB", "deletionProtection", "existing", "source", "readOnly"},
	schema.VolumeBucket:      {"existing", "readOnly"},
	schema.VolumeHyperdiskML: {"existing", "readOnly", "pools"},
	schema.VolumeNFS:         {"source", "readOnly"},
	schema.VolumeScratch:     {"pools"},
}

func (d *draft) defaultVolumes() {
	for name, v := range d.Volumes {
		at := "volumes." + name
		v.Kind, v.Tier = cmp.Or(v.Kind, schema.VolumeFilestore), currentTier(v.Tier)
		v.DeletionProtection = v.DeletionProtection || v.Made() && !d.has(at+".deletionProtection")
		v.ReadOnly = v.ReadOnly || (v.Kind == schema.VolumeBucket || v.Kind == schema.VolumeHyperdiskML) && !d.has(at+".readOnly")
		if v.Kind == schema.VolumeLustre && v.Made() {
			v.Throughput = cmp.Or(v.Throughput, 500)
		}
		if v.MountPath != "" {
			v.MountPath = path.Clean(v.MountPath)
		}
		if v.Kind == schema.VolumeHyperdiskML || v.Kind == schema.VolumeScratch {
			if !d.has(at + ".pools") {
				v.Pools = slices.DeleteFunc(sortedKeys(d.Pools), func(pool string) bool { return v.Kind == schema.VolumeScratch && !d.mayHaveLocalSSD(pool) })
			}
			v.Pools = asSet(v.Pools)
		}
		d.Volumes[name] = v
	}
}

// mayHaveLocalSSD is true of an unknown type too, which has been reported.
func (d *draft) mayHaveLocalSSD(pool string) bool {
	t, known := d.MachineTypes[d.Pools[pool].MachineType]
	return !known || t.LocalSSDGiB > 0
}

func (d *draft) checkVolumes() {
	mounted := map[string]string{}
	for _, name := range sortedKeys(d.Volumes) {
		mountPath, at := d.Volumes[name].MountPath, "volumes."+name
		if name == "state" {
			d.deny(at, "the name state is kept for the head's state disk; rename the volume")
		}
		if !d.unsure(at+".kind") && !d.unsure(at+".existing") && !d.unsure(at+".source") {
			d.checkVolume(name)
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

func (d *draft) checkVolume(name string) {
	at, v := "volumes."+name, d.Volumes[name]
	for _, field := range []string{"tier", "throughput", "sizeGiB", "deletionProtection", "existing", "source", "readOnly", "pools"} {
		switch {
		case !d.has(at + "." + field):
		case !slices.Contains(volumeFields[v.Kind], field):
			d.deny(at+"."+field, "means nothing for a %s volume, which takes %s; remove it, or change kind", v.Kind, strings.Join(volumeFields[v.Kind], ", "))
			return
		case !v.Made() && slices.Contains([]string{"tier", "throughput", "sizeGiB", "deletionProtection"}, field):
			d.deny(at+"."+field, "muster never changes the existing instance %s; remove %s, or remove existing to make a new volume", cmp.Or(v.Existing, v.Source), field)
		}
	}
	if v.MountPath == "/home" && (v.ReadOnly || v.Kind == schema.VolumeBucket || v.Kind == schema.VolumeScratch) {
		d.deny(at+".mountPath", "/home must be writable, and the same on every machine; use a filestore, lustre or nfs volume that is not readOnly, or choose another path")
	}
	missing := func(field, advice string) {
		if path := at + "." + field; !d.unsure(path) && !d.partial {
			d.deny(path, "is missing; %s", advice)
		}
	}
	switch {
	case v.Made():
		d.checkOwnVolume(name, missing)
	case v.Kind == schema.VolumeScratch:
	case v.Kind == schema.VolumeNFS && v.Source == "":
		missing("source", `set it to the export, such as "10.1.0.2:/home"`)
	case v.Source != "" && v.Existing != "":
		d.deny(at+".source", "existing names the file system already; remove one of the two")
	case v.Source != "":
		if strings.Contains(v.Source, "@") != (v.Kind == schema.VolumeLustre) {
			d.deny(at+".source", "%s does not fit the kind %s; write HOST:/EXPORT for nfs, and ADDRESS@tcp:/NAME for lustre", quote(v.Source), v.Kind)
		}
	case v.Existing == "":
		missing("existing", "set it to the name of the "+v.Kind+", which muster mounts and does not make")
	default:
		d.checkExistingVolume(name)
	}
	if v.Kind == schema.VolumeHyperdiskML || v.Kind == schema.VolumeScratch {
		d.checkVolumePools(name)
	}
}

func (d *draft) checkOwnVolume(name string, missing func(field, advice string)) {
	at, v := "volumes."+name, d.Volumes[name]
	if full := d.Name + "-" + name; len(full) > maxName {
		d.deny(at, "the volume name %s has %d characters, and Google allows %d; shorten it", full, len(full), maxName)
	}
	const otherwise = ", or set existing to mount an instance that is already there"
	if !d.has(at + ".sizeGiB") {
		missing("sizeGiB", "set it to the capacity in GiB"+otherwise)
	}
	if v.Kind == schema.VolumeFilestore && !d.has(at+".tier") {
		missing("tier", `set it to a tier such as "BASIC_SSD"`+otherwise)
	}
	if v.Kind == schema.VolumeLustre && !slices.Contains([]int{125, 250, 500, 1000}, v.Throughput) {
		d.deny(at+".throughput", "Managed Lustre has no tier of %d MB/s per TiB; choose 125, 250, 500 or 1000", v.Throughput)
	}
}

var bareName = lazyre.New("^" + namePattern + "$")

func (d *draft) checkExistingVolume(name string) {
	at, v := "volumes."+name, d.Volumes[name]
	key, own := strings.CutPrefix(v.Existing, d.Name+"-")
	keys := sortedKeys(d.Volumes)
	namesake := slices.IndexFunc(keys, func(other string) bool {
		o := d.Volumes[other]
		return other < name && o.Existing == v.Existing && o.Kind != v.Kind && o.Kind != schema.VolumeBucket
	})
	switch {
	case v.Kind == schema.VolumeBucket:
		if d.GCP.NodeServiceAccount == "" && !d.unsure("gcp.nodeServiceAccount") && !d.partial {
			d.deny(at, "the machines need an account to read bucket %s as; set gcp.nodeServiceAccount to one that may", v.Existing)
		}
	case !bareName.MatchString(v.Existing):
		d.deny(at+".existing", "%s is not the name of a %s; write up to 63 lowercase letters, digits and hyphens", quote(v.Existing), v.Kind)
	case own && d.Volumes[key].Made():
		d.deny(at+".existing", "%s is this cluster's own volume %s, which is mounted already; remove one of the two", v.Existing, key)
	case v.Existing == d.Name+"-state":
		d.deny(at+".existing", "%s is the name of the head's state disk; use a volume of another name", v.Existing)
	case namesake >= 0:
		d.deny(at+".existing", "volume %s names a %s %s too, and muster tells a cluster's volumes apart by name; remove one, or mount a file server by its source",
			keys[namesake], d.Volumes[keys[namesake]].Kind, v.Existing)
	case v.Kind == schema.VolumeHyperdiskML && !v.ReadOnly:
		d.deny(at+".readOnly", "a Hyperdisk ML that several machines share cannot be written; remove readOnly")
	}
}

func (d *draft) checkVolumePools(name string) {
	at, v := "volumes."+name, d.Volumes[name]
	switch {
	case d.partial || d.unsure("pools") || d.unsure(at+".pools"):
		return
	case len(v.Pools) == 0 && d.has(at+".pools"):
		d.deny(at+".pools", "is empty, so nothing would mount the volume; list a pool, or remove the field")
	case len(v.Pools) == 0:
		d.deny(at, "no pool's machine type comes with Local SSD; remove the volume")
	}
	for _, pool := range v.Pools {
		if _, declared := d.Pools[pool]; !declared {
			d.deny(at+".pools", "there is no pool %s; %s", quote(pool), suggest(pool, sortedKeys(d.Pools), "add it, or remove it here"))
		} else if v.Kind == schema.VolumeScratch && !d.mayHaveLocalSSD(pool) {
			d.deny(at+".pools", "the machines of pool %s, %s, come with no Local SSD; remove it here", pool, d.Pools[pool].MachineType)
		}
	}
	for _, other := range sortedKeys(d.Volumes) {
		if o := d.Volumes[other]; other < name && v.Kind == schema.VolumeScratch && o.Kind == v.Kind &&
			slices.ContainsFunc(v.Pools, func(pool string) bool { return slices.Contains(o.Pools, pool) }) {
			d.deny(at, "volume %s takes the same Local SSD (%s); keep one, or give them different pools", other, d.at("volumes."+other))
		}
	}
}
