# METADATA
# title: A4X and A4X Max come in domains of 18
# description: >-
#   These machines share NVLink in domains of `domainSize`, and a domain is claimed
#   whole even when it is partly filled. A `size` or `maxSize` that is no multiple
#   of it leaves GPUs that nobody else can use. That is a warning, since a small
#   pool may be meant. Resizing a pool to such a number, by part of a domain, is
#   denied, unless it follows from removing a node by name.
# custom:
#   hardLimit: false
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: machineType: "a4x-highgpu-4g"
#     pools: train: capacity: {model: "reservation", reservation: "gb200"}
#     pools: train: size: 19
#   accepted: |
#     pools: train: size: 18
package muster.builtin.nvlink_domain

import data.muster.builtin.lib

warn contains lib.finding(
	[part.path, part.field],
	"%d is no multiple of %d, the size of an NVLink domain of %s, so the last domain is claimed whole but partly used; use %s",
	[part.size, part.domain, part.type, part.whole],
) if {
	some part in _partial
	not _resized(part)
}

deny contains lib.finding(
	[part.path, part.field],
	"a pool of %s grows and shrinks by NVLink domains of %d machines, and %d leaves one claimed whole but partly used; use %s",
	[part.type, part.domain, part.size, part.whole],
) if {
	some part in _partial
	_resized(part)
}

_partial contains {"path": path, "field": field, "size": size, "domain": domain, "type": pool.type, "whole": lib.either(whole)} if {
	some path, pool in lib.pools
	domain := pool.facts.domainSize
	domain > 0
	some field, size in _sizes(pool.spec)
	size % domain != 0
	below := size - (size % domain)
	whole := [format_int(n, 10) | some n in [below, below + domain]; n > 0]
}

_resized(part) if {
	was := lib.earlier[part.path]
	was.machineType == part.type
	(part.size - was[part.field]) % part.domain != 0
	{name | input.before.nodes[name].removed} == {name | input.cluster.nodes[name].removed}
}

# maxSize defaults to size, and is then not a second mistake.
_sizes(pool) := {"size": pool.size, "maxSize": pool.maxSize} if {
	pool.maxSize > pool.size
} else := {"size": pool.size}
