# METADATA
# description: What the built-in rules share.
package muster.builtin.lib

# A terminated cluster asks nothing of the cloud, so no limit of the cloud may
# stand in the way of terminating it. A missing state counts as running.
terminated if input.cluster.state == "terminated"

# Nor do existing hosts, which have no machine type.
makes_machines if {
	not terminated
	not input.cluster.hosts
}

# A Kubernetes cluster has no login node.
roles_of(cluster) := ["head"] if cluster.kubernetes

else := ["head", "login"]

# Every entry that describes machines, by its path below the cluster.
specs[role] := input.cluster[role] if {
	makes_machines
	some role in roles_of(input.cluster)
}

specs[concat(".", ["pools", name])] := pool if {
	makes_machines
	some name, pool in input.cluster.pools
}

# The same entries, each with the catalogue's facts about its type. One that
# has no facts is refused by known_machine_type.
machines[path] := {"spec": spec, "type": spec.machineType, "facts": facts} if {
	some path, spec in specs
	facts := input.cluster.machineTypes[spec.machineType]
}

pools[path] := machine if {
	some path, machine in machines
	startswith(path, "pools.")
}

# Every disk, with the machine that it is attached to.
disks[concat(".", [path, field])] := {"spec": disk, "machine": machine} if {
	some path, machine in machines
	some field in ["bootDisk", "stateDisk"]
	disk := machine.spec[field]
}

volumes[name] := volume if {
	not terminated
	some name, volume in input.cluster.volumes
}

# An existing volume has the tier and the size that its owner gave it.
is_own(volume) if object.get(volume, "existing", "") == ""

is_hyperdisk(disk) if startswith(disk.type, "hyperdisk-")

# A list of the catalogue sets no limit when it is empty.
excludes(list, value) if {
	count(list) > 0
	not value in list
}

# A finding's message opens with the field at fault, as a schema error's does.
finding(parts, format, values) := {"path": path, "message": message} if {
	path := concat(".", parts)
	message := concat(": ", [path, sprintf(format, values)])
}

# either(["a", "b", "c"]) is "a, b or c".
either(words) := concat("", words) if count(words) < 2

either(words) := concat(" or ", [concat(", ", array.slice(words, 0, last)), words[last]]) if {
	last := count(words) - 1
	last > 0
}
