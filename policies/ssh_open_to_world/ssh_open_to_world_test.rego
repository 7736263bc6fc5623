package muster.builtin.ssh_open_to_world_test

import data.muster.builtin.lib.example
import data.muster.builtin.ssh_open_to_world as rule

_denied(from) := example.paths(found) if {
	found := rule.deny with input as example.cluster({}, {"ssh": {"from": from}})
}

test_the_world_is_denied if {
	_denied({"all": "0.0.0.0/0", "a": "203.0.113.0/24", "vpn": "10.0.0.0/8"}) == {"ssh.from.all"}
}

test_nearly_the_world_is_denied if {
	every range in ["0.0.0.0/1", "128.0.0.0/1", "64.0.0.0/2", "8.0.0.0/6", "34.0.0.0/7"] {
		_denied({"most": range}) == {"ssh.from.most"}
	}
}

test_ranges_that_add_up_are_denied_at_the_widest if {
	_denied({"a": "35.0.0.0/9", "b": "35.128.0.0/10", "c": "36.0.0.0/9"}) == {"ssh.from.a"}
	_denied({"a": "203.0.113.7/32", "b": "17.0.0.0/8"}) == {"ssh.from.b"}
}

test_one_organisations_range_is_allowed if {
	_denied({"a": "17.0.0.0/8", "again": "17.0.0.0/8", "inside": "17.1.0.0/16"}) == set()
}

test_private_ranges_are_allowed if {
	_denied({"a": "10.0.0.0/8", "b": "172.16.0.0/12", "c": "192.168.0.0/16", "d": "100.64.0.0/10", "e": "17.0.0.0/8"}) == set()
}

test_no_range_is_allowed if {
	count(rule.deny) == 0 with input as example.cluster({}, {"ssh": {"from": {}}})
}

test_a_terminated_cluster_is_denied if {
	given := example.cluster({}, {"state": "terminated", "ssh": {"from": {"all": "0.0.0.0/0"}}})
	count(rule.deny) == 1 with input as given
}

_firewall(allow, from) := {"firewall": {"rules": {"office.web": {"from": from, "allow": ["icmp", allow], "to": "login"}}}}

test_a_firewall_rule_that_covers_ssh_is_denied if {
	every allow in ["all", "tcp", "tcp:22", "tcp:1-22", "tcp:22-80", "tcp:3-100"] {
		given := example.cluster({}, _firewall(allow, ["10.0.0.0/8", "0.0.0.0/0"]))
		example.paths(rule.deny) == {"firewall.rules.office.web.from"} with input as given
	}
}

test_other_ports_are_allowed if {
	every allow in ["udp", "udp:22", "tcp:2222", "tcp:1-21", "tcp:23-100"] {
		count(rule.deny) == 0 with input as example.cluster({}, _firewall(allow, ["0.0.0.0/0"]))
	}
}

test_firewall_rules_add_to_the_ssh_ranges if {
	fields := object.union(_firewall("tcp:22", ["18.0.0.0/9"]), {"ssh": {"from": {"a": "17.0.0.0/8"}}, "login": {"externalIP": {"name": ""}}})
	found := rule.deny with input as example.cluster({}, fields)
	example.says(found, "together with the other ranges, which is much of the world, and the login node has an external address")
}
