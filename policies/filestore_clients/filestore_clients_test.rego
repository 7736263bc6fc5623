package muster.builtin.filestore_clients_test

import data.muster.builtin.filestore_clients as rule
import data.muster.builtin.lib.example

_cluster(name, size, volume) := example.cluster({}, {
	"name": name,
	"pools": {"train": {"maxSize": size}},
	"volumes": {"home": object.union({"kind": "filestore", "tier": "", "existing": ""}, volume)},
}).cluster

_basic := {"tier": "BASIC_SSD"}

_fleet(clusters) := {"cluster": clusters[0], "fleet": {"clusters": {c.name: c | some c in clusters}}}

test_one_too_many_is_denied if {
	found := rule.deny with input as _fleet([_cluster("lab", 499, _basic)])
	example.paths(found) == {"volumes.home.tier"}
	example.says(found, `501 machines`)
}

test_clusters_that_share_an_instance_are_summed if {
	found := rule.deny with input as _fleet([_cluster("guest", 247, {"existing": "lab-home"}), _cluster("lab", 250, _basic)])
	example.paths(found) == {"volumes.home.existing"}
}

test_adding_no_client_is_only_warned if {
	given := _fleet([_cluster("lab", 499, _basic)])
	count(rule.deny) == 0 with input as example.after(given, given)
	count(rule.warn) == 1 with input as example.after(given, given)
}

test_the_limit_or_another_tier_is_allowed if {
	every clusters in [[_cluster("lab", 498, _basic), _cluster("other", 498, _basic)], [_cluster("lab", 999, {"tier": "ZONAL"})]] {
		count(rule.deny) == 0 with input as _fleet(clusters)
		count(rule.warn) == 0 with input as _fleet(clusters)
	}
}
