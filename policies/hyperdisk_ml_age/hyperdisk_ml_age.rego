# METADATA
# title: A Hyperdisk ML is new enough for the machines that attach it
# description: >-
#   A4X Max, A4X and A4 cannot attach a Hyperdisk ML that was created before
#   2026-02-04, the catalogue's `hyperdiskMLSince`.
# custom:
#   hardLimit: true
#   given: Disk `weights` was created on 2026-02-03, and `weights-2` a day later.
#   refused: |
#     gcp: zone: "us-central1-b"
#     pools: train: {machineType: "a4-highgpu-8g", size: 2, capacity: model: "spot"}
#     volumes: data: {kind: "hyperdisk-ml", mountPath: "/data"}
#     volumes: data: existing: "weights"
#   accepted: |
#     volumes: data: existing: "weights-2"
package muster.builtin.hyperdisk_ml_age

import data.muster.builtin.lib

deny contains lib.finding(
	["volumes", key, "existing"],
	"disk %s was created on %s, and %s attaches only a Hyperdisk ML from %s or later; make a new disk from a snapshot of it",
	[disk.name, lib.day(disk.created), pool.type, pool.facts.hyperdiskMLSince],
) if {
	some key, volume in lib.volumes
	volume.kind == "hyperdisk-ml"
	some disk in input.facts.disks
	[disk.project, disk.zone, disk.name] == [input.cluster.gcp.project, input.cluster.gcp.zone, volume.existing]
	disk.created != ""
	some path, pool in lib.pools
	not lib.excludes(volume.pools, trim_prefix(path, "pools."))
	lib.day(disk.created) < pool.facts.hyperdiskMLSince
}
