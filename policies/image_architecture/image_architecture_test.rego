package muster.builtin.image_architecture_test

import data.muster.builtin.image_architecture as rule
import data.muster.builtin.lib.example

_arm := {"arch": "arm64"}

_x86_image := {"image": "projects/debian-cloud/global/images/family/debian-12"}

_arm_image := {"image": "projects/debian-cloud/global/images/family/debian-12-arm64"}

_private_image := {"image": "projects/acme/global/images/training-v7"}

test_x86_image_on_arm_is_denied if {
	given := example.pool(_arm, _x86_image)
	found := rule.deny with input as given
	example.paths(found) == {"pools.train.image"}
	example.says(found, `choose an arm64 image`)
	count(rule.warn) == 0 with input as given
}

test_arm_image_on_arm_is_allowed if {
	given := example.pool(_arm, _arm_image)
	count(rule.deny) == 0 with input as given
	count(rule.warn) == 0 with input as given
}

test_arm_image_on_x86_is_denied if {
	given := example.pool({}, _arm_image)
	found := rule.deny with input as given
	example.paths(found) == {"pools.train.image"}
	example.says(found, `choose an amd64 image`)
	count(rule.warn) == 0 with input as given
}

test_arm_image_on_x86_head_is_denied if {
	given := example.cluster({}, {"head": _arm_image})
	found := rule.deny with input as given
	example.paths(found) == {"head.image"}
}

test_private_image_on_arm_is_warned if {
	given := example.pool(_arm, _private_image)
	found := rule.warn with input as given
	example.paths(found) == {"pools.train.image"}
	example.says(found, `training-v7`)
	count(rule.deny) == 0 with input as given
}

test_private_image_on_x86_is_allowed if {
	given := example.pool({}, _private_image)
	count(rule.deny) == 0 with input as given
	count(rule.warn) == 0 with input as given
}

test_recipe_is_judged_by_its_base if {
	built := {"pools": {"train": {"image": "projects/acme/global/images/muster-1"}}}
	arm := example.cluster({"arch": "arm64"}, object.union(built, {"builds": {"muster-1": {"base": "projects/acme/global/images/os-arm64"}}}))
	count(rule.warn) == 0 with input as arm
	count(rule.deny) == 1 with input as object.union(arm, {"cluster": {"builds": {"muster-1": {"base": "projects/acme/global/images/os-amd64"}}}})
}
