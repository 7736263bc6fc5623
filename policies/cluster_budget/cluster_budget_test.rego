package muster.builtin.cluster_budget_test

import data.muster.builtin.cluster_budget as rule
import data.muster.builtin.lib.example

_limits := {"clusterMonthlyBudget": 1000}

_under(limits, cost) := example.spending(limits, cost, cost)

test_a_cent_over_is_denied if {
	found := rule.deny with input as _under(_limits, example.cost(900, 1000.01))
	example.paths(found) == {"pools.train.size"}
	example.says(found, "from $900 to $1,001 a month, over its budget of $1,000")
}

test_the_whole_budget_is_allowed if {
	given := _under(_limits, example.cost(900, 1000))
	count(rule.deny | rule.warn) == 0 with input as given
}

test_an_excess_that_does_not_grow_is_allowed_with_a_warning if {
	every after in [2000, 1500] {
		given := _under(_limits, example.cost(2000, after))
		count(rule.deny) == 0 with input as given
		count(rule.warn) == 1 with input as given
	}
}

test_a_lower_budget_of_its_own_is_denied if {
	limits := object.union(_limits, {"clusters": {"lab": {"monthlyBudget": 500}}})
	count(rule.deny) == 1 with input as _under(limits, example.cost(0, 600))
}

test_a_higher_budget_of_its_own_is_allowed if {
	limits := object.union(_limits, {"clusters": {"lab": {"monthlyBudget": 5000}, "other": {"monthlyBudget": 1}}})
	count(rule.deny) == 0 with input as _under(limits, example.cost(0, 5000))
}

test_more_of_an_unknown_price_is_denied if {
	given := _under(_limits, example.unpriced(true))
	example.paths(rule.deny) == {"pools.train"} with input as given
	count(rule.warn) == 0 with input as given
}

test_as_much_of_an_unknown_price_is_allowed_with_a_warning if {
	given := _under(_limits, example.unpriced(false))
	count(rule.deny) == 0 with input as given
	count(rule.warn) == 1 with input as given
}

test_anything_is_allowed_with_no_budget if {
	every cost in [example.cost(0, 1000000), example.unpriced(true), example.unpriced(false)] {
		count(rule.deny | rule.warn) == 0 with input as _under({}, cost)
	}
}

_scaling(before, after, at_size) := object.union(example.cost(before, after), {"atSize": {"monthly": at_size}})

test_a_higher_ceiling_is_allowed_with_a_warning if {
	found := rule.warn with input as _under({}, _scaling(100, 800, 100))
	example.says(found, "from $100 to $800 a month")
}

test_the_ceiling_is_not_repeated if {
	every cost in [_scaling(800, 800, 100), _scaling(100, 800, 800), _scaling(100, 2000, 100)] {
		count(rule.warn) == 0 with input as _under(_limits, cost)
	}
}
