# METADATA
# title: A GPU cluster's shared home meets Google's guidance
# description: >-
#   Every node reads code and writes checkpoints through `/home`, and a Filestore's
#   speed grows with its size. Google recommends 10,240 GiB of `HIGH_SCALE_SSD`, and
#   for A3 High 2,560 GiB of `BASIC_SSD`; the figures are `home` in the catalogue. A
#   better tier is accepted. From the least, they are `BASIC_HDD`, `BASIC_SSD`,
#   `ENTERPRISE`, and then `HIGH_SCALE_SSD`, `ZONAL` and `REGIONAL` as equals. A
#   cluster with no `/home` volume is warned too, since its head serves the home. An
#   `existing` volume is not judged.
# custom:
#   hardLimit: false
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: {machineType: "a3-megagpu-8g", size: 2}
#     volumes: home: {kind: "filestore", sizeGiB: 10240, mountPath: "/home"}
#     volumes: home: tier: "BASIC_SSD"
#   accepted: |
#     volumes: home: tier: "HIGH_SCALE_SSD"
package muster.builtin.shared_home

import data.muster.builtin.lib

_ranks := {"BASIC_HDD": 1, "BASIC_SSD": 2, "ENTERPRISE": 3, "HIGH_SCALE_SSD": 4, "ZONAL": 4, "REGIONAL": 4}

warn contains lib.finding(
	[_guidance.path, "machineType"],
	concat("", [
		"no volume is mounted at /home, so the head shares its own disk, where Google recommends a Filestore for %s; ",
		`add volumes: home: {kind: "filestore", tier: %q, sizeGiB: %d, mountPath: "/home"}`,
	]),
	[_guidance.type, _guidance.tier, _guidance.size],
) if {
	count(_homes) == 0
}

warn contains lib.finding(
	["volumes", name, _shortfall(home)],
	"%d GiB of %s is below the %d GiB of %s that Google recommends for the home of %s; raise it, or expect jobs to wait on /home",
	[home.sizeGiB, home.tier, _guidance.size, _guidance.tier, _guidance.type],
) if {
	some name, home in _homes
	home.kind == "filestore"
	lib.is_own(home)
}

_homes[name] := volume if {
	some name, volume in lib.volumes
	trim_right(volume.mountPath, "/") == "/home"
}

# The home is shared, so it has to meet the best tier and the greatest size
# that any pool asks for.
_guidance := {"path": path, "type": pool.type, "tier": pool.facts.home.tier, "size": size} if {
	asks := {[_rank(p.facts.home.tier), p.facts.home.sizeGiB, at] | some at, p in lib.pools}
	path := max(asks)[2]
	pool := lib.pools[path]
	size := max({ask[1] | some ask in asks})
}

_shortfall(home) := "tier" if {
	_rank(home.tier) < _rank(_guidance.tier)
} else := "sizeGiB" if {
	home.sizeGiB < _guidance.size
}

_rank(tier) := object.get(_ranks, tier, 0)
