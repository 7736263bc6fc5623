package muster.builtin.commitment_terms_test

import data.muster.builtin.commitment_terms as rule
import data.muster.builtin.lib.example

_given(barred, fields) := example.pool({"noFlexibleCommitment": barred}, object.union({"commitment": {"kind": "resource", "machines": 2}}, fields))

test_flexible_commitment_is_denied if {
	found := rule.deny with input as _given(true, {"commitment": {"kind": "flexible"}})
	example.paths(found) == {"pools.train.commitment.kind"}
}

test_spot_is_denied if {
	found := rule.deny with input as _given(true, {"capacity": {"model": "spot"}})
	example.paths(found) == {"pools.train.commitment"}
}

test_more_than_the_pool_is_warned if {
	count(rule.warn) == 1 with input as _given(true, {"commitment": {"machines": 3}})
}

test_covered_machines_are_allowed if {
	every given in [_given(true, {}), _given(false, {"commitment": {"kind": "flexible"}}), example.pool({}, {"capacity": {"model": "spot"}})] {
		count(rule.deny) == 0 with input as given
		count(rule.warn) == 0 with input as given
	}
}
