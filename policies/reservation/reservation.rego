# METADATA
# title: A pool's reservation exists, matches and has room
# description: >-
#   The reservation must be in the cluster's zone, hold the pool's machine type, have
#   the block that is named, and not have ended. The cluster's own machines in it
#   count as free, so a full reservation can be rolled. Other clusters' machines, those
#   that they are still to make, and machines from outside the fleet do not. Only a change
#   that grows the pool or moves it there is denied. Otherwise this is a warning, so
#   a reservation that has gone stops neither its own removal nor any other change.
# custom:
#   hardLimit: true
#   given: The reservation holds 16 machines, and 4 from outside the fleet are in it.
#   refused: |
#     gcp: zone: "us-central1-b"
#     pools: train: machineType: "a4-highgpu-8g"
#     pools: train: capacity: {model: "reservation", reservation: "b200"}
#     pools: train: size: 13
#   accepted: |
#     pools: train: size: 12
package muster.builtin.reservation

import data.muster.builtin.lib

deny contains finding if {
	some path, findings in _faults
	lib.asks_anew(path)
	some finding in findings
}

warn contains finding if {
	some path, findings in _faults
	not lib.asks_anew(path)
	some finding in findings
}

warn contains lib.finding(
	[path, "capacity", "reservation"],
	"reservation %s could not be read, so the pool may not fit: %s",
	[found.name, found.error],
) if {
	some path, pool in lib.pools
	some found in lib.namesakes(pool.spec)
	found.error != ""
}

_faults[path] contains lib.finding(
	[path, "capacity", "reservation"],
	"project %s has no reservation %s in %s%s, so the pool can get no machine; name another, or remove the pool",
	[found[0].project, found[0].name, input.cluster.gcp.zone, _elsewhere(found)],
) if {
	some path, pool in lib.pools
	not lib.reservations[path]
	found := lib.namesakes(pool.spec)
	count([1 | found[_].error != ""]) == 0
}

_faults[path] contains lib.finding(
	[path, "capacity", "reservation"],
	"reservation %s ended on %s; name its successor, or remove the pool",
	[found.name, lib.day(found.ends)],
) if {
	some path, found in lib.reservations
	lib.days_left(found) <= 0
}

_faults[path] contains lib.finding(
	[path, "machineType"],
	"reservation %s holds %s machines, not %s; use that type, or another reservation",
	[found.name, found.machineType, lib.pools[path].type],
) if {
	some path, found in lib.reservations
	not found.machineType in {"", lib.pools[path].type}
}

_faults[path] contains lib.finding(
	[path, "capacity", "block"],
	"reservation %s has no block %s; it has %s",
	[found.name, name, concat(", ", array.concat(names, ["none" | count(names) == 0]))],
) if {
	some path, found in lib.reservations
	name := _block(lib.pools[path].spec)
	names := [block.name | some block in found.blocks]
	not name in names
}

_faults[path] contains lib.finding(
	[path, "size"],
	"%d machines exceed block %s of reservation %s, which has room for %d; lower size, or name another block",
	[pool.size, block.name, found.name, room],
) if {
	some path, found in lib.reservations
	pool := lib.pools[path].spec
	some block in found.blocks
	block.name == _block(pool)
	room := block.count - max([block.inUse - _own_in(path, found, block), 0])
	pool.size > room
}

_faults[path] contains lib.finding(
	[path, "size"],
	concat("", [
		"the cluster asks for %d machines of reservation %s, which has room for %d: it holds %d, others use %d, ",
		"and other clusters of this repo are to make %d more; lower size, or free some",
	]),
	[wanted, found.name, max([room, 0]), found.count, used, promised],
) if {
	some path, found in lib.reservations
	lib.pools[path].spec.size > 0
	wanted := sum([lib.pools[other].spec.size | some other, same in lib.reservations; same == found])
	own := sum([n | some user, n in found.users; startswith(user, concat("", [input.cluster.name, "/"]))])

	# A cluster that has all its machines loses none to what others ask for.
	wanted > own
	used := max([found.inUse - own, 0])
	promised := sum([max([pool.size - object.get(found.users, concat("/", [name, key]), 0), 0]) |
		some name, cluster in input.fleet.clusters
		name != input.cluster.name
		cluster.state != "terminated"
		cluster.gcp.zone == found.zone
		some key, pool in cluster.pools
		pool.capacity.reservation == found.name
		lib.reserver(cluster, pool) == found.project
	])
	room := (found.count - used) - promised
	wanted > room
}

_elsewhere(found) := sprintf(" (it is in %s)", [concat(" and ", zones)]) if {
	zones := {other.zone | some other in found; other.exists}
	count(zones) > 0
} else := ""

_block(pool) := concat("/", [pool.capacity.block, pool.capacity.subBlock]) if {
	pool.capacity.subBlock != ""
} else := pool.capacity.block if {
	pool.capacity.block != ""
}

# A pool that leaves one named block for another has only what a revert finds there.
_own_in(path, found, block) := object.get(block, ["users", _user(path)], 0) if {
	was := _block(lib.earlier[path])
	not startswith(block.name, was)
	not startswith(was, block.name)
} else := object.get(found.users, _user(path), 0)

_user(path) := concat("/", [input.cluster.name, trim_prefix(path, "pools.")])
