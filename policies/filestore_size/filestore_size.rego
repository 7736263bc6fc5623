# METADATA
# title: A Filestore's size fits its tier
# description: |
#   Each tier is sold in a range of sizes, most of them in steps.
#
#   | Tier | GiB | Step |
#   | --- | --- | --- |
#   | `BASIC_HDD` | 1,024 to 65,433 | 1 |
#   | `BASIC_SSD` | 2,560 to 65,433 | 1 |
#   | `HIGH_SCALE_SSD` | 10,240 to 102,400 | 2,560 |
#   | `ZONAL` | 1,024 to 9,984 | 256 |
#   | `ZONAL` | 10,240 to 102,400 | 2,560 |
#   | `REGIONAL` | 100 to 10,239 | 1 |
#   | `REGIONAL` | 10,240 to 102,400 | 2,560 |
#   | `ENTERPRISE` | 1,024 to 10,240 | 256 |
# custom:
#   hardLimit: true
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: gpu: {machineType: "g2-standard-24", size: 2}
#     volumes: home: {kind: "filestore", tier: "BASIC_SSD", mountPath: "/home"}
#     volumes: home: sizeGiB: 2559
#   accepted: |
#     volumes: home: sizeGiB: 2560
package muster.builtin.filestore_size

import data.muster.builtin.lib

# https://docs.cloud.google.com/filestore/docs/scale
_bands := {
	"BASIC_HDD": [{"min": 1024, "max": 65433, "step": 1}],
	"BASIC_SSD": [{"min": 2560, "max": 65433, "step": 1}],
	"HIGH_SCALE_SSD": [_large],
	"ZONAL": [{"min": 1024, "max": 9984, "step": 256}, _large],
	"REGIONAL": [{"min": 100, "max": 10239, "step": 1}, _large],
	"ENTERPRISE": [{"min": 1024, "max": 10240, "step": 256}],
}

_large := {"min": 10240, "max": 102400, "step": 2560}

deny contains lib.finding(
	["volumes", name, "sizeGiB"],
	"%d GiB does not fit the %s tier, which takes %s; use %s",
	[size, volume.tier, concat(", or ", [_describe(band) | some band in bands]), lib.either(_neighbours(bands, size))],
) if {
	some name, volume in _filestores
	bands := _bands[volume.tier]
	size := object.get(volume, "sizeGiB", 0)
	not _fits(bands, size)
}

deny contains lib.finding(
	["volumes", name, "tier"],
	"%q is not a Filestore tier; use %s",
	[tier, lib.either(sort(object.keys(_bands)))],
) if {
	some name, volume in _filestores
	tier := object.get(volume, "tier", "")
	not _bands[tier]
}

_filestores[name] := volume if {
	some name, volume in lib.volumes
	object.get(volume, "kind", "filestore") == "filestore"
	lib.is_own(volume)
}

_fits(bands, size) if {
	some band in bands
	size >= band.min
	size <= band.max
	(size - band.min) % band.step == 0
}

# The nearest sizes that fit, below and above.
_neighbours(bands, size) := [format_int(n, 10) | some n in array.concat(below, above)] if {
	fitting := {min([max([n, band.min]), band.max]) |
		some band in bands
		down := size - ((size - band.min) % band.step)
		some n in [down, down + band.step]
	}
	below := [max({n | some n in fitting; n < size}) | true]
	above := [min({n | some n in fitting; n > size}) | true]
}

_describe(band) := sprintf("%d to %d GiB", [band.min, band.max]) if {
	band.step == 1
} else := sprintf("%d to %d GiB in steps of %d", [band.min, band.max, band.step])
