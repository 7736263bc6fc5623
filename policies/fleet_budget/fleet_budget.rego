# METADATA
# title: The fleet stays within its monthly budget
# description: >-
#   The budget is `fleet.limits.monthlyBudget`. When a change raises the fleet's cost
#   and leaves it above the budget, the clusters whose own cost rises are denied, and
#   no others. So is one that asks for more of something that has no price. An excess
#   that the change does not add to is a warning on the dearest cluster. Pools count at
#   their `maxSize`.
# custom:
#   hardLimit: false
#   fleet: "limits: monthlyBudget: 200_000"
#   given: The cluster is new, and the only one.
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: machineType: "a3-highgpu-8g"
#     pools: train: size: 4
#   accepted: |
#     pools: train: size: 3
package muster.builtin.fleet_budget

import data.muster.builtin.lib

_budget := input.fleet.limits.monthlyBudget if input.fleet.limits.monthlyBudget > 0

_fleet := input.fleet.cost

_own := input.cost

deny contains lib.finding(
	[_own.path],
	concat("", [
		"this cluster adds %s a month, and the fleet's cost rises from %s to %s, over its budget of %s; ",
		"ask for less, or first merge a higher fleet.limits.monthlyBudget or a waiver",
	]),
	[
		lib.dollars(_own.after.monthly - _own.before.monthly), lib.dollars(_fleet.before.monthly),
		lib.dollars(_fleet.after.monthly), lib.dollars(_budget),
	],
) if {
	_fleet.after.monthly > _budget
	lib.rises(_fleet)
	lib.rises(_own)
}

warn contains lib.finding(
	[_own.path],
	"the fleet costs %s a month, over its budget of %s, so a plan that adds to its cost is denied; ask for less, or raise fleet.limits.monthlyBudget",
	[lib.dollars(_fleet.after.monthly), lib.dollars(_budget)],
) if {
	_fleet.after.monthly > _budget
	not lib.rises(_fleet)
	_fleet.dearest == input.cluster.name
}

deny contains lib.finding(
	[path],
	"%s has no price, so more of it may not fit the fleet's budget of %s a month; first merge its price under fleet.prices",
	[item, lib.dollars(_budget)],
) if {
	some item, path in _own.addsUnknown
	_budget > 0
}

warn contains sprintf(
	"%s has no price, so the fleet's budget of %s a month does not count it, and a plan that adds more is denied; set its price under fleet.prices",
	[item, lib.dollars(_budget)],
) if {
	some item in _uncounted
	not _own.addsUnknown[item]
	_budget > 0
}

# A cluster that grows is measured against a total that leaves out what any
# cluster has with no price.
_uncounted := _fleet.after.unknown if lib.rises(_own)

_uncounted := _own.after.unknown if not lib.rises(_own)
