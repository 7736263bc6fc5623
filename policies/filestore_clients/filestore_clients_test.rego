package muster.builtin.filestore_clients_test

import data.muster.builtin.filestore_clients as rule
import data.muster.builtin.lib.example

_cluster(name, size, volume) := example.cluster({}, {
	"name": name,
	"pools": {"train": {"maxSize": size}},
	"volumes": {"home": object.union({"kind": "filestore", "tier": "", "existing": ""}, volume)},
}).cluster

_basic := {"tier": "BASIC_SSD"}

_alone(cluster) := {"cluster": cluster}

_guest(shared) := {"cluster": cluster, "fleet": {"filestores": {concat("/", [cluster.gcp.project, "lab-home"]): shared}}} if {
	cluster := _cluster("guest", 247, {"existing": "lab-home"})
}

test_one_too_many_is_denied if {
	found := rule.deny with input as _alone(_cluster("lab", 499, _basic))
	example.paths(found) == {"volumes.home.tier"}
	example.says(found, `501 machines`)
}

test_adopted_instances_are_clients if {
	cluster := object.union(_cluster("lab", 498, _basic), {"pools": {"train": {"adopt": {"old-1": {}}}}})
	example.says(rule.deny, `501 machines`) with input as _alone(cluster)
}

test_clusters_that_share_an_instance_are_summed if {
	found := rule.deny with input as _guest({"tier": "BASIC_SSD", "clients": 501})
	example.paths(found) == {"volumes.home.existing"}
}

test_adding_no_client_is_only_warned if {
	given := _alone(_cluster("lab", 499, _basic))
	count(rule.deny) == 0 with input as example.after(given, given)
	count(rule.warn) == 1 with input as example.after(given, given)
}

test_the_limit_or_another_tier_is_allowed if {
	every given in [
		_alone(_cluster("lab", 498, _basic)),
		_alone(object.union(_cluster("lab", 499, _basic), {"kubernetes": {}})),
		_alone(_cluster("lab", 999, {"tier": "ZONAL"})),
		_guest({"tier": "BASIC_SSD", "clients": 500}),
		_guest({"tier": "ZONAL", "clients": 501}),
	] {
		count(rule.deny) == 0 with input as given
		count(rule.warn) == 0 with input as given
	}
}
