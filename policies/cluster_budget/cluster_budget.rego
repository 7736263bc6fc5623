# METADATA
# title: A cluster stays within its monthly budget
# description: >-
#   The budget is `fleet.limits.clusters.NAME.monthlyBudget`, or else
#   `fleet.limits.clusterMonthlyBudget`. A change is denied if it raises the cluster's
#   cost and leaves it above the budget, or asks for more of something that has no
#   price. An excess or an unknown price that the change does not add to is a warning.
#   Pools count at their `maxSize`. With or without a budget, a change that raises what
#   autoscaling can reach gets a warning that gives the figure.
# custom:
#   hardLimit: false
#   fleet: "limits: clusterMonthlyBudget: 200_000"
#   given: The cluster is new.
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: machineType: "a3-highgpu-8g"
#     pools: train: size: 4
#   accepted: |
#     pools: train: size: 3
package muster.builtin.cluster_budget

import data.muster.builtin.lib

_budget := lib.cluster_budget

_cost := input.cost

deny contains lib.finding(
	[_cost.path],
	"the cluster's cost rises from %s to %s a month, over its budget of %s; ask for less, or first merge a higher budget or a waiver",
	[lib.dollars(_cost.before.monthly), lib.dollars(_cost.after.monthly), lib.dollars(_budget)],
) if {
	_cost.after.monthly > _budget
	lib.rises(_cost)
}

warn contains lib.finding(
	[_cost.path],
	"the cluster costs %s a month, over its budget of %s, so a plan that adds to its cost is denied; ask for less, or raise the budget",
	[lib.dollars(_cost.after.monthly), lib.dollars(_budget)],
) if {
	_cost.after.monthly > _budget
	not lib.rises(_cost)
}

warn contains lib.finding(
	[_cost.path],
	"autoscaling can take the cluster's cost from %s to %s a month; lower maxSize if that is too much",
	[lib.dollars(_cost.atSize.monthly), lib.dollars(_cost.after.monthly)],
) if {
	_cost.after.monthly > _cost.atSize.monthly
	lib.rises(_cost)
	count(deny) == 0
}

deny contains lib.finding(
	[path],
	"%s has no price, so more of it may not fit the cluster's budget of %s a month; first merge its price under fleet.prices",
	[item, lib.dollars(_budget)],
) if {
	some item, path in _cost.addsUnknown
	_budget > 0
}

warn contains sprintf(
	"%s has no price, so the cluster's budget of %s a month does not count it, and a plan that adds more is denied; set its price under fleet.prices",
	[item, lib.dollars(_budget)],
) if {
	some item in _cost.after.unknown
	not _cost.addsUnknown[item]
	_budget > 0
}
