# METADATA
# title: A Basic Filestore has at most 500 clients
# description: >-
#   Google allows 500 connections to a `BASIC_HDD` or `BASIC_SSD` instance. The head, the
#   login node and every pool at its `maxSize` count, and so do adopted instances, in each
#   cluster of the repo that mounts it. A change that adds clients beyond the limit is
#   denied. An instance that no cluster of the repo describes is not judged.
# custom:
#   hardLimit: false
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: gpu: {machineType: "g2-standard-24", size: 499}
#     volumes: home: {kind: "filestore", sizeGiB: 2560, mountPath: "/home"}
#     volumes: home: tier: "BASIC_SSD"
#   accepted: |
#     volumes: home: tier: "ZONAL"
package muster.builtin.filestore_clients

import data.muster.builtin.lib

deny contains finding if {
	some key, finding in _crowded
	not _no_more_than_before(key)
}

warn contains finding if {
	some key, finding in _crowded
	_no_more_than_before(key)
}

_crowded[key] := lib.finding(
	["volumes", key, {true: "tier", false: "existing"}[_own(volume)]],
	"%d machines would mount Filestore %s, and a Basic tier allows 500; use fewer machines, or a ZONAL instance",
	[clients, name],
) if {
	some key, volume in lib.volumes
	name := _instance(input.cluster, key)
	_is_basic(volume, name)
	clients := max([_machines(input.cluster), _shared(name).clients])
	clients > 500
}

_shared(name) := shared if {
	shared := input.fleet.filestores[concat("/", [input.cluster.gcp.project, name])]
} else := {"tier": "", "clients": 0}

_own(volume) := object.get(volume, "existing", "") == ""

_is_basic(volume, _) if startswith(volume.tier, "BASIC_")

_is_basic(volume, name) if {
	not lib.is_own(volume)
	startswith(_shared(name).tier, "BASIC_")
}

_instance(cluster, key) := cluster.volumes[key].existing if {
	cluster.volumes[key].kind == "filestore"
	cluster.volumes[key].existing != ""
} else := concat("-", [cluster.name, key]) if {
	cluster.volumes[key].kind == "filestore"
}

_machines(cluster) := count(lib.roles_of(cluster)) + sum([n |
	some pool in cluster.pools
	n := pool.maxSize + count(object.get(pool, "adopt", {}))
])

_no_more_than_before(key) if {
	_instance(input.before, key) == _instance(input.cluster, key)
	_machines(input.cluster) <= _machines(input.before)
}
