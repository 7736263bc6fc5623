package muster.builtin.reservation_test

import data.muster.builtin.lib.example
import data.muster.builtin.reservation as rule

_in_block := {"capacity": {"block": "b1"}}

_faulty := {
	"no reservation block in us-central1-a, so": example.reserved({}, {"exists": false}),
	"(it is in us-east4-b)": example.reserved({}, {"zone": "us-east4-b"}),
	"ended on 2026-12-31": example.reserved({}, {"ends": "2026-12-31T00:00:00Z"}),
	"holds other machines": example.reserved({}, {"machineType": "other"}),
	"room for 1: it holds 2, others use 1": example.reserved({}, {"inUse": 1}),
	"others use 2": example.reserved({}, {"inUse": 2, "users": {"lab-2/train": 2}}),
	"has no block b1; it has none": example.reserved(_in_block, {}),
	"block b1 of reservation block, which has room for 1": example.reserved(_in_block, {"blocks": [{"name": "b1", "count": 2, "inUse": 1}]}),
}

test_each_fault_denies_a_new_pool_and_only_warns_an_old_one if {
	every text, given in _faulty {
		denied := rule.deny with input as given
		count(denied) == 1
		example.says(denied, text)
		count(rule.warn) == 0 with input as given
		count(rule.deny) == 0 with input as example.after(given, given)
		rule.warn == denied with input as example.after(given, given)
	}
}

test_reservation_that_fits_is_allowed if {
	every given in [
		example.reserved({}, {}),
		example.reserved({}, {"inUse": 2, "users": {"lab/train": 2}}),
		example.reserved(_in_block, {"inUse": 2, "users": {"lab/train": 2}, "blocks": [{"name": "b1", "count": 2, "inUse": 2}]}),
		example.reserved({"capacity": {"project": "owner"}}, {"project": "owner"}),
		example.pool({}, {}),
	] {
		count(rule.deny) == 0 with input as given
		count(rule.warn) == 0 with input as given
	}
}

test_leaving_a_lost_reservation_is_allowed if {
	lost := example.reserved({}, {"exists": false})
	every size in [0, 1] {
		count(rule.deny) == 0 with input as example.after(lost, example.reserved({"size": size}, {"exists": false}))
	}
	count(rule.deny) == 0 with input as example.after(lost, object.union(lost, {"cluster": {"state": "terminated"}}))
}

test_going_back_to_a_block_counts_the_machines_still_in_it if {
	away := example.reserved({"capacity": {"block": "b2"}}, {})
	every own, denials in {2: 0, 1: 1} {
		block := {"name": "b1", "count": 2, "inUse": 2, "users": {"lab/train": own}}
		back := example.reserved(_in_block, {"inUse": 2, "users": {"lab/train": 2}, "blocks": [block]})
		count(rule.deny) == denials with input as example.after(away, back)
	}
}

test_what_another_cluster_is_to_make_is_not_free if {
	given := example.reserved({}, {"count": 3})
	found := rule.deny with input as object.union(given, {"fleet": {"clusters": {"other": given.cluster}}})
	example.says(found, `are to make 2 more`)
}

test_unreadable_reservation_is_warned if {
	given := example.reserved({}, {"exists": false, "error": "denied"})
	count(rule.deny) == 0 with input as given
	found := rule.warn with input as given
	example.says(found, `could not be read`)
}

test_cluster_that_has_its_machines_is_not_blamed_for_a_clone if {
	full := example.reserved({}, {"inUse": 2, "users": {"lab/train": 2}})
	given := object.union(full, {"fleet": {"clusters": {"clone": full.cluster}}})
	count(rule.warn) == 0 with input as example.after(given, given)
	count(rule.deny) == 0 with input as given
}
