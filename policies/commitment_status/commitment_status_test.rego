package muster.builtin.commitment_status_test

import data.muster.builtin.commitment_status as rule
import data.muster.builtin.lib.example

_quote := {"pool": "train", "machineType": "custom", "machines": 2, "term": "3y", "state": "unbought"}

_bought := object.union(_quote, {"name": "lab-3y", "cluster": "lab", "ends": "2030-01-01T08:00:00Z", "ended": false})

_held := object.union(_quote, {"state": "bought", "purchase": _bought})

_given(quotes, purchases) := object.union(example.pool({}, {}), {"commitments": quotes, "facts": {"commitments": purchases}})

test_unbought_entry_shows_its_price if {
	every text, price in {
		"cost $3,000 in all, used or not, and save $1,000": {"total": 3000, "saving": 1000},
		"save nothing": {"total": 3000, "saving": -1},
		"the saving is unknown": {"total": 3000},
		"cannot be bought until": {},
	} {
		found := rule.warn with input as _given([object.union(_quote, price)], [])
		example.says(found, text)
	}
}

test_abandoned_commitment_is_warned if {
	every given in [_given([], [_bought]), object.union(_given([_held], [_bought]), {"cluster": {"state": "terminated"}})] {
		found := rule.warn with input as given
		example.says(found, `goes on being billed until 2030-01-01`)
	}
}

test_described_ended_or_anothers_commitment_is_allowed if {
	every given in [
		_given([_held], [_bought]),
		_given([], [object.union(_bought, {"ended": true})]),
		_given([], [object.union(_bought, {"cluster": "other"})]),
	] {
		count(rule.warn) == 0 with input as given
	}
}

test_entry_must_match_its_reservation if {
	given := object.union(example.reserved({}, {"count": 4}), {"commitments": [_quote]})
	found := rule.warn with input as given
	example.says(found, "--term 3y --machines 4")
	count(rule.warn) == 1 with input as object.union(example.reserved({}, {}), {"commitments": [_quote]})
}
