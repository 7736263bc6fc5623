package muster.builtin.hyperdisk_ml_age_test

import data.muster.builtin.hyperdisk_ml_age as rule
import data.muster.builtin.lib.example

_given(since, created, pools) := object.union(
	example.cluster({"hyperdiskMLSince": since}, {"volumes": {"data": {"kind": "hyperdisk-ml", "existing": "weights", "pools": pools}}}),
	{"facts": {"disks": [{"project": "acme", "zone": "us-central1-a", "name": "weights", "created": created}]}},
)

test_older_disk_is_denied if {
	found := rule.deny with input as _given("2026-02-04", "2026-02-03T23:59:59Z", [])
	example.paths(found) == {"volumes.data.existing"}
}

test_newer_disk_other_type_or_other_pool_is_allowed if {
	every given in [
		_given("2026-02-04", "2026-02-04T00:00:00Z", []),
		_given("", "2020-01-01T00:00:00Z", []),
		_given("2026-02-04", "2020-01-01T00:00:00Z", ["other"]),
	] {
		count(rule.deny) == 0 with input as given
	}
}
