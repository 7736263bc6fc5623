package muster.builtin.compute_quota_test

import data.muster.builtin.compute_quota as rule
import data.muster.builtin.lib.example

_key := {"project": "acme", "region": "us-central1", "service": "compute.googleapis.com", "id": "GPUS"}

_change := {"path": "pools.train", "uses": [object.union(_key, {"amount": 8})]}

_quota := object.union(_key, {"known": true, "limit": 32, "used": 8, "planned": 24})

_plan(quota) := object.union(example.pool({}, {}), {"changes": [_change, _change], "quotas": [object.union(_quota, quota)]})

test_one_over_the_limit_is_denied if {
	found := rule.deny with input as _plan({"planned": 25})
	example.paths(found) == {"pools.train.size"}
	example.says(found, `adding 16 exceeds the quota GPUS of project acme (us-central1) by 1`)
}

test_the_limit_and_no_limit_are_allowed if {
	every given in [_plan({}), _plan({"limit": -1})] {
		count(rule.deny) == 0 with input as given
		count(rule.warn) == 0 with input as given
	}
}

test_cluster_that_adds_nothing_is_allowed if {
	given := object.union(_plan({"limit": 0}), {"changes": [{"path": "pools.train", "uses": []}]})
	count(rule.deny) == 0 with input as given
	count(rule.warn) == 0 with input as given
}

test_growth_is_denied if {
	every was in [{"size": 1}, {"machineType": "plain"}, {"bootDisk": {"sizeGiB": 1}}] {
		count(rule.deny) == 1 with input as example.after(example.pool({}, was), _plan({"limit": 0}))
	}
}

test_larger_state_disk_is_denied if {
	given := object.union(_plan({"limit": 0}), {"changes": [object.union(_change, {"path": "head.stateDisk"})]})
	count(rule.deny) == 1 with input as example.after(example.cluster({}, {"head": {"stateDisk": {"sizeGiB": 1}}}), given)
	count(rule.deny) == 0 with input as example.after(given, given)
}

test_repair_is_only_warned if {
	given := example.after(_plan({}), _plan({"limit": 0}))
	count(rule.deny) == 0 with input as given
	count(rule.warn) == 1 with input as given
}

test_unknown_quota_is_warned if {
	given := _plan({"known": false, "limit": 0})
	found := rule.warn with input as given
	example.says(found, `could not be read, so 16 more`)
	count(rule.deny) == 0 with input as given
}
