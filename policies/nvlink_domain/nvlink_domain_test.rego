package muster.builtin.nvlink_domain_test

import data.muster.builtin.lib.example
import data.muster.builtin.nvlink_domain as rule

_facts := {"domainSize": 18}

test_part_of_a_domain_is_warned if {
	given := example.pool(_facts, {"size": 19, "maxSize": 19})
	found := rule.warn with input as given
	example.paths(found) == {"pools.train.size"}
	example.says(found, `use 18 or 36`)
}

test_less_than_a_domain_is_warned if {
	given := example.pool(_facts, {"size": 17, "maxSize": 17})
	found := rule.warn with input as given
	example.paths(found) == {"pools.train.size"}
	example.says(found, `use 18`)
}

test_whole_domains_are_allowed if {
	given := example.pool(_facts, {"size": 18, "maxSize": 36})
	count(rule.warn) == 0 with input as given
}

test_empty_pool_is_allowed if {
	given := example.pool(_facts, {"size": 0, "maxSize": 0})
	count(rule.warn) == 0 with input as given
}

test_growth_to_part_of_a_domain_is_warned if {
	given := example.pool(_facts, {"size": 18, "maxSize": 35})
	found := rule.warn with input as given
	example.paths(found) == {"pools.train.maxSize"}
}

test_type_without_domains_is_allowed if {
	given := example.pool({}, {"size": 19, "maxSize": 19})
	count(rule.warn) == 0 with input as given
}

_resize(from, to) := example.after(example.pool(_facts, {"size": from, "maxSize": from}), example.pool(_facts, {"size": to, "maxSize": to}))

test_resizing_by_part_of_a_domain_is_denied if {
	every to in [19, 35, 37] {
		given := _resize(36, to)
		found := rule.deny with input as given
		example.paths(found) == {"pools.train.size"}
		count(rule.warn) == 0 with input as given
	}
}

test_resizing_by_or_to_whole_domains_is_allowed if {
	every sizes in [[18, 36], [2, 18], [2, 20], [2, 2]] {
		count(rule.deny) == 0 with input as _resize(sizes[0], sizes[1])
	}
}

test_removing_a_node_is_allowed if {
	count(rule.deny) == 0 with input as object.union(_resize(18, 17), {"cluster": {"nodes": {"lab-train-003": {"removed": true}}}})
}
