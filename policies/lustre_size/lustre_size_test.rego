package muster.builtin.lustre_size_test

import data.muster.builtin.lib.example
import data.muster.builtin.lustre_size as rule

_given(throughput, size) := example.cluster({}, {"volumes": {"home": {"kind": "lustre", "throughput": throughput, "sizeGiB": size}}})

test_size_between_steps_is_denied if {
	between := rule.deny with input as _given(1000, 9001)
	example.says(between, `use 9000 or 18000`)
	small := rule.deny with input as _given(125, 36000)
	example.says(small, `use 72000`)
}

test_whole_steps_and_existing_instances_are_allowed if {
	every given in [_given(500, 36000), _given(250, 36000), _given(0, 0)] {
		count(rule.deny) == 0 with input as given
	}
}
