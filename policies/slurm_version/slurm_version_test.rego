package muster.builtin.slurm_version_test

import data.muster.builtin.lib.example
import data.muster.builtin.slurm_version as rule

_cluster(head, rest) := example.cluster({}, {
	"slurm": {"version": head},
	"head": {"slurmVersion": head, "image": head},
	"login": {"slurmVersion": head},
	"pools": {"train": {"slurmVersion": rest}},
})

_move(from, to) := example.after(_cluster(from, from), _cluster(to, to))

_running(version, given) := object.union(given, {"scheduler": concat(" ", ["slurm", version])})

test_supported_steps_are_allowed if {
	every given in [
		_move("22.05.8", "23.11.10"), _move("23.02.7", "24.11.5"), _move("24.05.8", "25.11.4"),
		_move("25.11.4", "25.11.1"), _cluster("25.11.4", "24.05.8"), _cluster("25.11.4", ""),
		_running("22.05.8", _move("25.11.4", "25.11.4")),
		_running("24.11.5", _move("25.11.4", "24.11.5")),
	] {
		count(rule.deny) == 0 with input as given
		count(rule.warn) == 0 with input as given
	}
}

test_downgrade_is_denied if {
	every given in [_move("25.05.3", "24.11.5"), _running("25.05.3", _move("", "24.11.5"))] {
		found := rule.deny with input as given
		example.paths(found) == {"slurm.version"}
		example.says(found, `cannot read the state`)
	}
}

test_long_jump_is_denied if {
	every text, given in {
		"2 releases older; go through 23.11": _move("22.05.8", "24.05.8"),
		"3 releases older; go through 25.05": _move("23.11.10", "25.11.4"),
		"from 23.02.7": _running("23.02.7", _move("24.11.5", "25.05.3")),
	} {
		found := rule.deny with input as given
		count(found) == 1
		example.says(found, text)
	}
}

test_newer_workers_are_denied if {
	every given in [_cluster("25.05.3", "25.11.4"), _running("25.05.3", example.after(_cluster("", ""), _cluster("", "25.11.4")))] {
		found := rule.deny with input as given
		example.paths(found) == {"pools.train.image"}
	}
}

test_leaving_workers_behind_is_denied if {
	every given in [_cluster("25.11.4", "23.11.10"), example.after(_cluster("25.05.3", "23.11.10"), _cluster("25.11.4", "25.11.4"))] {
		found := rule.deny with input as given
		example.says(found, `upgrade these machines first`)
	}
}

test_unknown_image_is_warned if {
	count(rule.warn) == 1 with input as _move("25.11.4", "")
}

test_falling_back_on_ubuntus_slurm_is_denied if {
	ubuntu := "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64"
	every cluster in [
		{"head": {"image": ubuntu}},
		{"head": {"image": "projects/p/global/images/built"}, "builds": {"built": {"base": ubuntu}}},
	] {
		found := rule.deny with input as object.union(_move("25.11.4", ""), {"cluster": cluster})
		example.says(found, `set slurm: version: "25.11.4"`)
		count(rule.deny) == 0 with input as object.union(_move("23.11.10", ""), {"cluster": cluster})
	}
}

test_recipe_that_names_the_release_is_blamed if {
	own := {"slurm": {"version": "25.05.3"}, "head": {"recipe": "default"}, "recipes": {"default": {"slurm": "24.11.5"}}}
	found := rule.deny with input as object.union(_move("25.05.3", "24.11.5"), {"cluster": own})
	example.paths(found) == {"recipes.default.slurm"}
}
