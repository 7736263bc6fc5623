# METADATA
# title: A Managed Lustre's size fits its throughput
# description: |
#   Each throughput is sold in multiples of one size.
#
#   | MB/s for each TiB | GiB |
#   | --- | --- |
#   | 1000 | 9,000 |
#   | 500 | 18,000 |
#   | 250 | 36,000 |
#   | 125 | 72,000 |
# custom:
#   hardLimit: true
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: gpu: {machineType: "g2-standard-24", size: 2}
#     volumes: home: {kind: "lustre", throughput: 500, mountPath: "/home"}
#     volumes: home: sizeGiB: 20000
#   accepted: |
#     volumes: home: sizeGiB: 18000
package muster.builtin.lustre_size

import data.muster.builtin.lib

# https://docs.cloud.google.com/managed-lustre/docs/performance-tiers
_steps := {1000: 9000, 500: 18000, 250: 36000, 125: 72000}

deny contains lib.finding(
	["volumes", name, "sizeGiB"],
	"%d GiB does not fit a throughput of %d, which takes multiples of %d GiB; use %s",
	[volume.sizeGiB, volume.throughput, step, lib.either([format_int(n, 10) | some n in [below, below + step]; n > 0])],
) if {
	some name, volume in lib.volumes
	volume.kind == "lustre"
	step := _steps[volume.throughput]
	below := volume.sizeGiB - (volume.sizeGiB % step)
	below != volume.sizeGiB
}
