package load

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/muster-hpc/muster/schema"
)

// applyDefaults fills in what the team left out, and settles on one spelling
// for each value, so that a respelling is no change.
func (d *draft) applyDefaults() {
	d.State = cmp.Or(d.State, schema.StateRunning)
	if d.GCP == nil || d.onHosts {
		d.GCP = &schema.GCP{}
	}
	if d.onHosts {
		d.Hosts = cmp.Or(d.Hosts, &schema.Hosts{})
	}
	d.Scheduler = cmp.Or(d.Scheduler, schema.SchedulerSlurm)
	d.Pools, d.Partitions, d.Volumes = orEmpty(d.Pools), orEmpty(d.Partitions), orEmpty(d.Volumes)
	d.Users, d.Groups, d.Nodes = orEmpty(d.Users), orEmpty(d.Groups), orEmpty(d.Nodes)
	d.MachineTypes = map[string]schema.MachineType{}

	d.Recipes, d.Builds = orEmpty(d.Recipes), map[string]schema.Build{}
	for name, p := range d.Pools {
		p.Labels = orEmpty(p.Labels)
		d.Pools[name] = p
	}
	if !d.onHosts {
		d.defaultRanges()
		d.defaultMachines()
	}

	d.Slurm.ExtraConf = trailingSpace.ReplaceAllString(d.Slurm.ExtraConf, "")
	d.defaultPartitions()
	d.defaultVolumes()
	for name, u := range d.Users {
		u.Groups, u.SSHKeys = members(u.Groups), orEmpty(u.SSHKeys)
		d.Users[name] = u
	}
}

func (d *draft) defaultMachines() {
	d.Slurm.Version = cmp.Or(d.Slurm.Version, defaultSlurm)
	allArm := len(d.Pools) > 0
	for name, p := range d.Pools {
		at := "pools." + name
		t := d.machine(at, p.MachineType, &p.BootDisk, 100)
		allArm = allArm && t.Arch == "arm64"
		if !d.has(at+".maxSize") || d.bad[at+".maxSize"] {
			p.MaxSize = p.Size
		}
		p.Capacity.Model = cmp.Or(p.Capacity.Model, schema.ModelOnDemand)
		d.Pools[name] = p
	}
	series := "n2"
	if allArm {
		series = "c4a"
	}
	if !d.has("head.machineType") {
		d.Head.MachineType = series + "-standard-8"
	}
	head := d.machine("head", d.Head.MachineType, &d.Head.BootDisk, 50)
	defaultDisk(&d.Head.StateDisk, head, 200)
	if d.onKubernetes() {
		d.Login = schema.Login{}
	} else {
		if !d.has("login.machineType") {
			d.Login.MachineType = series + "-standard-4"
		}
		d.machine("login", d.Login.MachineType, &d.Login.BootDisk, 50)
	}
	d.chooseImages()
}

var trailingSpace = regexp.MustCompile(`(?m)[ \t]+$`)

func (d *draft) defaultPartitions() {
	if d.onKubernetes() {
		clear(d.Partitions)
	} else if len(d.Partitions) == 0 {
		d.Partitions["main"] = schema.Partition{Pools: sortedKeys(d.Pools)}
	}
	for name, p := range d.Partitions {
		at := "partitions." + name
		p.Default = p.Default || len(d.Partitions) == 1 && !d.has(at+".default")
		if !d.has(at + ".priority") {
			p.Priority = 1
		}
		p.Pools, p.AllowGroups = asSet(p.Pools), asSet(p.AllowGroups)
		d.Partitions[name] = p
	}
}

// machine looks up the type of the machine at a path, and completes its boot disk.
func (d *draft) machine(at, typeName string, boot *schema.Disk, bootGiB int64) schema.MachineType {
	t, known := d.fleet.types[typeName]
	switch {
	case known:
		d.MachineTypes[typeName] = t
	case d.unsure(at + ".machineType"):
	case d.fleet.unsure && closest(typeName, sortedKeys(d.fleet.types)) == "":
		// It may be among the team's own, which could not all be read.
		d.withheld = true
	default:
		d.deny(at+".machineType", "%s is not a known machine type; %s", quote(typeName),
			suggest(typeName, sortedKeys(d.fleet.types), "choose one from the catalogue, or add it under fleet.machineTypes"))
	}
	defaultDisk(boot, t, bootGiB)
	return t
}

func defaultDisk(disk *schema.Disk, t schema.MachineType, sizeGiB int64) {
	disk.SizeGiB = cmp.Or(disk.SizeGiB, sizeGiB)
	switch {
	case disk.Type != "":
	case len(t.BootDiskTypes) > 0:
		disk.Type = t.BootDiskTypes[0]
	case t.HyperdiskOnly:
		disk.Type = "hyperdisk-balanced"
	default:
		disk.Type = "pd-balanced"
	}
	if len(disk.ReplicaZones) > 0 {
		disk.ReplicaZones = asSet(disk.ReplicaZones)
	}
}

func currentTier(tier string) string {
	switch tier {
	case "STANDARD":
		return "BASIC_HDD"
	case "PREMIUM":
		return "BASIC_SSD"
	}
	return tier
}

func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}

// members drops the names of a set that are switched off.
func members(set map[string]bool) map[string]bool {
	maps.DeleteFunc(set, func(_ string, member bool) bool { return !member })
	return orEmpty(set)
}

// asSet sorts a list whose order means nothing, and drops repeats.
func asSet(items []string) []string {
	return append([]string{}, slices.Compact(slices.Sorted(slices.Values(items)))...)
}
