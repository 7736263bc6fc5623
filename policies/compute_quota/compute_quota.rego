# METADATA
# title: New GPUs, disks and addresses fit the quota
# description: >-
#   What all clusters of the repo would add is summed and compared with what is
#   free. Only a change that asks for more of an exceeded quota is denied; a repair,
#   or growth that follows the queue, gets a warning and tries. Reserved machines
#   take no GPU quota, and a machine that is replaced by its like takes nothing.
#   A quota that cannot be read is a warning.
# custom:
#   hardLimit: true
#   given: The region's quota of H100s is 32. Of those, 8 are in use, and another cluster adds 8.
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: machineType: "a3-highgpu-8g"
#     pools: train: size: 3
#   accepted: |
#     pools: train: size: 2
package muster.builtin.compute_quota

import data.muster.builtin.lib

deny contains excess.finding if {
	some excess in _excesses
	_asks_more(excess.path)
}

warn contains excess.finding if {
	some excess in _excesses
	not _asks_more(excess.path)
}

warn contains lib.finding(
	[min(object.keys(shares))],
	concat("", [
		"the quota %s of project %s (%s) could not be read, so %d more may not fit; ",
		"run muster doctor, or check the quota in Google's console",
	]),
	[key.id, key.project, key.region, sum([amount | some amount in shares])],
) if {
	some key, shares in _takes
	not _readable[key]

	# Offline, the rule is listed as unchecked instead.
	not input.offline
}

_excesses contains {"path": path, "finding": lib.finding(
	_field(path),
	concat("", [
		"adding %d exceeds the quota %s of project %s (%s) by %d: the limit is %d, %d are in use, ",
		"and this repo's clusters would add %d; ask for less, choose another region, or ask Google for more quota",
	]),
	[amount, key.id, key.project, key.region, excess, quota.limit, quota.used, planned],
)} if {
	some key, shares in _takes
	some quota in _readable[key]
	quota.limit != -1

	# The sum can never be less than this cluster's own share of it.
	planned := max([object.get(quota, "planned", 0), sum([amount | some amount in shares])])
	excess := (quota.used + planned) - quota.limit
	excess > 0
	some path, amount in shares
}

_asked := [[object.get(change, "path", ""), change.uses] | some change in input.changes]

# A pool's machines take alike, so that few entries stand for thousands of changes.
# Each entry is made once: OPA compares every addition to an object with all before it.
_alike[asked] := count([1 | some other in _asked; other == asked]) if some asked in {each | some each in _asked}

_uses := [{"path": _path(path), "key": _key(use), "amount": use.amount * changes} |
	some [path, uses], changes in _alike
	some use in uses
	use.service == "compute.googleapis.com"
]

# The amounts of each quota, by the entry that asks.
_takes[key][path] := amount if {
	some [key, path] in {[use.key, use.path] | some use in _uses}
	amount := sum([use.amount | some use in _uses; use.key == key; use.path == path])
}

_readable[_key(quota)] contains quota if {
	some quota in input.quotas
	quota.service == "compute.googleapis.com"
	quota.known == true
}

_key(entry) := {"project": entry.project, "region": entry.region, "id": entry.id}

_path(path) := path if {
	path != ""
} else := "gcp"

_field(path) := [path, "size"] if {
	lib.pools[path]
} else := [path]

_asks_more(_) if not input.before

_asks_more(path) if lib.asks_anew(path)

_asks_more(path) if lib.specs[path].bootDisk != lib.earlier[path].bootDisk

_asks_more(path) if {
	not lib.specs[path]
	path != "gcp"
	object.get(input.cluster, split(path, "."), {"": true}) != object.get(input.before, split(path, "."), {})
}
