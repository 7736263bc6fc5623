package muster.builtin.reservation_end_test

import data.muster.builtin.lib.example
import data.muster.builtin.reservation_end as rule

test_each_step_has_its_own_warning if {
	every ends, text in {
		"2027-01-31T00:00:00Z": "within 30 days", "2027-01-08T00:00:01Z": "within 30 days",
		"2027-01-08T00:00:00Z": "within 7 days", "2027-01-02T00:00:01Z": "within 7 days",
		"2027-01-02T00:00:00Z": "within 1 day,",
	} {
		found := rule.warn with input as example.reserved({}, {"ends": ends})
		example.says(found, text)
	}
}

test_distant_past_or_no_end_is_allowed if {
	every ends in ["2027-01-31T00:00:01Z", "2026-01-01T00:00:00Z", ""] {
		count(rule.warn) == 0 with input as example.reserved({}, {"ends": ends})
	}
}
