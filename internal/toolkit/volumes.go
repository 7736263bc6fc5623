package toolkit

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/schema"
)

const bucketAdvice = `mount it with {kind: "bucket", existing: "NAME", readOnly: false, mountPath: %q} under volumes, and set gcp.nodeServiceAccount`

func (im *Import) convertFileSystems(pools []pool) {
	for _, m := range im.modules {
		switch m.kind {
		case "filestore", "managed-lustre":
			im.convertMade(m)
		case "pre-existing-network-storage":
			im.convertExisting(m)
		case "cloud-storage-bucket":
			im.dismiss(m, "muster makes no bucket; to keep using Toolkit's, "+fmt.Sprintf(bucketAdvice, cmp.Or(im.optional(im.peek(m, "local_mount")), "/mnt")))
		}
	}
	im.convertScratch(pools)
}

// volume starts one, named for where it is mounted, and returns its path.
func (im *Import) volume(kind, mountPath, comment string, from place) string {
	key := im.key("volume", path.Base(mountPath))
	im.add(field{path: []string{"volumes", key, "kind"}, value: kind, from: from, comment: comment})
	im.put("volumes."+key+".mountPath", mountPath, from)
	return "volumes." + key
}

// convertMade describes a file system like the one that Toolkit made. To mount
// that very one is a choice of network, which cannot be changed later.
func (im *Import) convertMade(m *module) {
	kind, mountPath := schema.VolumeFilestore, cmp.Or(im.optional(im.setting(m, "local_mount")), "/shared")
	if m.kind == "managed-lustre" {
		kind = schema.VolumeLustre
	}
	// Toolkit ends a Filestore's name at random, unless it is given one.
	instance, known := im.expand(im.setting(m, "name"))
	if !known {
		instance = "INSTANCE"
	}
	network := ""
	if n := im.firstNetwork(); n == nil || n.kind == "vpc" {
		name := "NETWORK"
		if n != nil {
			name = cmp.Or(im.networkName(n), name)
		}
		network = fmt.Sprintf("\nand add gcp: network: %q.", name)
	}
	at := im.volume(kind, mountPath, fmt.Sprintf("This is a new, empty volume. To mount Toolkit's instead, before the first apply\n"+
		"write {kind: %q, existing: %q, mountPath: %q}%s", kind, instance, mountPath, network), m.at)
	im.note("%s is a NEW, EMPTY %s, billed beside Toolkit's. To mount Toolkit's, with its files, follow the comment on %s before the first apply.", mountPath, kind, at)
	m.mark("region", "zone", "project_id")
	if kind == schema.VolumeLustre {
		size, throughput := im.setting(m, "size_gib"), im.setting(m, "per_unit_storage_throughput")
		im.put(at+".throughput", im.number(throughput, 500), im.resolve(throughput).place())
		im.put(at+".sizeGiB", im.number(size, 36000), im.resolve(size).place())
		return
	}
	tier, size := im.setting(m, "filestore_tier"), im.setting(m, "size_gb")
	im.put(at+".tier", cmp.Or(im.optional(tier), "BASIC_HDD"), im.resolve(tier).place())
	im.put(at+".sizeGiB", im.number(size, 1024), im.resolve(size).place())
	// Every volume is protected here, so only an explicit false is lost.
	if protection := im.setting(m, "deletion_protection"); !im.flag(im.get(protection, "enabled"), true) {
		im.omit(protection.place(), m.id+": deletion_protection", "volumes are protected unless deletionProtection is false")
	}
}

func (im *Import) convertExisting(m *module) {
	setting := func(name string) value { return im.setting(m, name) }
	mountPath := cmp.Or(im.optional(setting("local_mount")), "/mnt")
	fsType := cmp.Or(im.optional(setting("fs_type")), "nfs")
	remote, known := im.expand(setting("remote_mount"))
	server, found := im.expand(setting("server_ip"))
	remote, server = strings.TrimSpace(remote), strings.TrimSpace(server)
	options, _ := im.expand(im.peek(m, "mount_options"))
	readOnly := slices.Contains(strings.Split(options, ","), "ro")
	var at string
	switch {
	case fsType == "gcsfuse":
		remote = strings.TrimPrefix(remote, "gs://")
		if !known || strings.Contains(remote, "/") || strings.Contains(options, "only") || !im.has("gcp.nodeServiceAccount") {
			im.dismiss(m, "a bucket is mounted whole, by its name and as an account of yours; "+fmt.Sprintf(bucketAdvice, mountPath))
			return
		}
		at = im.volume(schema.VolumeBucket, mountPath, "", m.at)
		im.put(at+".existing", remote, m.at)
		im.put(at+".readOnly", readOnly, m.at)
		return
	case !slices.Contains([]string{"nfs", "lustre", "managed_lustre"}, fsType):
		im.dismiss(m, "muster cannot mount this fs_type; do so in lifecycleScript")
		return
	case !known || !found:
		im.dismiss(m, fmt.Sprintf("only Terraform knows its address; add it under volumes, with source and mountPath: %q", mountPath))
		return
	case fsType == "nfs":
		at = im.volume(schema.VolumeNFS, mountPath, "", m.at)
	default:
		at, server = im.volume(schema.VolumeLustre, mountPath, "", m.at), strings.TrimSuffix(server, "@tcp")+"@tcp"
	}
	im.put(at+".source", server+":/"+strings.TrimPrefix(remote, "/"), m.at)
	if readOnly {
		im.put(at+".readOnly", true, m.at)
	}
	if !im.has("gcp.network") {
		im.note("The cluster makes a network of its own, from which the server of %s may be out of reach. Set gcp.network before the first apply.", mountPath)
	}
}

// convertScratch mounts each pool's Local SSD where its startup script did.
func (im *Import) convertScratch(pools []pool) {
	var paths []string
	mounted := map[string][]string{}
	for _, p := range pools {
		script := im.scriptModule(p.module, "startup_script")
		if script == nil || p.facts.LocalSSDGiB == 0 {
			continue
		}
		if mountPath := im.optional(im.get(im.setting(script, "local_ssd_filesystem"), "mountpoint")); mountPath != "" {
			if mounted[mountPath] = append(mounted[mountPath], p.name); len(mounted[mountPath]) == 1 {
				paths = append(paths, mountPath)
			}
		}
	}
	for _, mountPath := range paths {
		if at := im.volume(schema.VolumeScratch, mountPath, "", place{}); len(mounted[mountPath]) < len(pools) {
			im.put(at+".pools", mounted[mountPath], place{})
		}
	}
}
