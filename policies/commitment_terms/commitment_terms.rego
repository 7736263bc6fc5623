# METADATA
# title: A commitment covers the machines that it is for
# description: >-
#   Flexible commitments do not cover the A3 and A4 families, and no commitment covers Spot
#   or Flex-start machines, so either would be paid for beside them. One for more
#   machines than the pool can have is a warning.
# custom:
#   hardLimit: true
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: {machineType: "a3-highgpu-8g", size: 2}
#     pools: train: commitment: {term: "3y", machines: 2}
#     pools: train: commitment: kind: "flexible"
#   accepted: |
#     pools: train: commitment: kind: "resource"
package muster.builtin.commitment_terms

import data.muster.builtin.lib

deny contains lib.finding(
	[path, "commitment", "kind"],
	`flexible commitments do not cover %s, so it would be paid for and save nothing; use kind: "resource"`,
	[pool.type],
) if {
	some path, pool in lib.pools
	pool.spec.commitment.kind == "flexible"
	pool.facts.noFlexibleCommitment
}

deny contains lib.finding(
	[path, "commitment"],
	"no commitment covers %s machines; use on-demand or reserved ones, or remove the entry",
	[pool.spec.capacity.model],
) if {
	some path, pool in lib.pools
	pool.spec.commitment
	pool.spec.capacity.model in {"spot", "flex-start"}
}

warn contains lib.finding(
	[path, "commitment", "machines"],
	"the commitment is for %d machines and the pool has at most %d; the rest are paid for all the same",
	[pool.spec.commitment.machines, pool.spec.maxSize],
) if {
	some path, pool in lib.pools
	pool.spec.commitment.machines > pool.spec.maxSize
}
