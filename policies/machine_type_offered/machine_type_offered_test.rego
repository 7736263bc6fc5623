package muster.builtin.machine_type_offered_test

import data.muster.builtin.lib.example
import data.muster.builtin.machine_type_offered as rule

_given(fields) := object.union(example.pool({}, {}), {"facts": {"offerings": [object.union(
	{"project": "acme", "zone": "us-central1-a", "machineType": "custom", "offered": false},
	fields,
)]}})

test_type_that_the_zone_lacks_is_denied if {
	found := rule.deny with input as _given({})
	example.paths(found) == {"pools.train.machineType"}
}

test_type_that_was_withdrawn_is_only_warned if {
	given := example.after(_given({}), _given({}))
	count(rule.deny) == 0 with input as given
	count(rule.warn) == 1 with input as given
}

test_offered_or_unread_type_is_allowed if {
	every given in [_given({"offered": true}), _given({"zone": "us-east4-b"})] {
		count(rule.deny) == 0 with input as given
		count(rule.warn) == 0 with input as given
	}
}
