# METADATA
# title: Slurm moves forward, in steps that it supports
# description: >-
#   A controller cannot read the state of a newer release, and reads that of only the two
#   releases before it, or three from 24.11. It talks to workers within the same
#   window, and to none that is newer. A change of the controller's version is compared
#   with the one that runs, or else with the one last described, so an upgrade that has
#   not reached the controller can be reverted. Workers keep no state, and may go back within the window.
#   Only versions that a recipe names are known, and those of Google's Ubuntu, which a head
#   goes back to when the last pool with a recipe is removed. An image of your own is not judged.
# custom:
#   hardLimit: true
#   given: The controller runs Slurm 23.11.10.
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: gpu: {machineType: "g2-standard-24", size: 2}
#     slurm: version: "25.11.4"
#   accepted: |
#     slurm: version: "25.05.3"
package muster.builtin.slurm_version

import data.muster.builtin.lib

deny contains lib.finding(
	_field("head"),
	"Slurm %s cannot read the state that %s has written, and would lose every job; stay on %s or later",
	[_wanted, _current, _current],
) if {
	_changes
	_release(_wanted) < _release(_current)
}

deny contains lib.finding(
	["head", "image"],
	"the head would go back to Ubuntu's Slurm %s, which cannot read the state that %s has written, and would lose every job; set slurm: version: %q",
	[_ubuntus, _current, lib.earlier.head.slurmVersion],
) if {
	_falls_back
}

deny contains lib.finding(
	_field("head"),
	"Slurm %s cannot upgrade from %s, which is more than %d releases older; go through %s first",
	[_wanted, _current, _window(_wanted), _furthest(_current)],
) if {
	_changes
	_too_old(_current, _wanted)
}

deny contains lib.finding(
	_field(path),
	"Slurm %s is newer than the controller's %s, which would not talk to it; upgrade the head too",
	[spec.slurmVersion, _controller],
) if {
	some path, spec in _clients
	_release(spec.slurmVersion) > _release(_controller)
}

deny contains lib.finding(
	_field(path),
	"Slurm %s is more than %d releases older than the controller's %s, which would not talk to it; upgrade these machines first",
	[version, _window(_controller), _controller],
) if {
	some path, spec in _clients

	# Machines keep the earlier version until their turn comes, which is after the head's.
	some version in ({spec.slurmVersion} | {lib.earlier[path].slurmVersion | _changes})
	_too_old(version, _controller)
	not _jumps
}

warn contains lib.finding(
	["head", "image"],
	"muster does not know which Slurm this image has, so it cannot check that it can follow %s; check that yourself",
	[_current],
) if {
	_wanted == ""
	lib.specs.head.image != lib.earlier.head.image
	lib.earlier.head.slurmVersion != ""
	not _falls_back
}

_falls_back if {
	_wanted == ""
	lib.earlier.head.slurmVersion != ""
	_release(_ubuntus) < _release(_current)
}

_base := input.cluster.builds[regex.replace(lib.specs.head.image, `.*/`, "")].base if {
	true
} else := lib.specs.head.image

_ubuntus := version if {
	some release, version in {"2204": "21.08", "2404": "23.11"}
	regex.match(sprintf(`^projects/ubuntu-os-(cloud|accelerator-images)/.*-%s-`, [release]), _base)
}

_clients[path] := spec if {
	some path, spec in lib.specs
	path != "head"
}

_wanted := lib.specs.head.slurmVersion

_changes if _wanted != lib.earlier.head.slurmVersion

_jumps if {
	_changes
	_too_old(_current, _wanted)
}

_running := regex.find_n(`\b\d\d\.\d\d(\.\d+)?`, input.scheduler, 1)[0] if startswith(lower(input.scheduler), "slurm")

_current := _running if {
	_running
} else := lib.earlier.head.slurmVersion if {
	not _never_ran
}

# The version last described has written no state if no head has ever reported,
# or if the one that does is already as this change wants it.
_never_ran if {
	not input.offline
	input.scheduler == ""
	"create" in _head_actions
}

_never_ran if {
	input.scheduler != ""
	count(_head_actions & {"create", "replace"}) == 0
}

_head_actions contains change.action if {
	some change in input.changes
	[change.kind, change.path] == ["machine", "head"]
}

# A head whose image is not muster's, and stays, keeps the version that it reports.
_controller := _wanted if {
	_wanted != ""
} else := _running if {
	lib.specs.head.image == lib.earlier.head.image
}

_irregular := {"20.11": -1, "21.08": 0, "22.05": 1, "23.02": 2}

# Releases are numbered in order. From 23.11 there is one each May and November.
_release(version) := _irregular[substring(version, 0, 5)] if {
	true
} else := ((2 * (to_number(substring(version, 0, 2)) - 23)) + 2) + count({1 | substring(version, 3, 2) == "11"}) if {
	regex.match(`^[2-9]\d\.\d\d`, version)
}

# https://slurm.schedmd.com/upgrades.html#compatibility_window
_window(version) := 3 if {
	_release(version) >= _release("24.11")
} else := 2

_too_old(version, controller) if _release(controller) - _release(version) > _window(controller)

_furthest(from) := max({version |
	some year in numbers.range(23, 40)
	some month in ["05", "11"]
	version := sprintf("%d.%s", [year, month])
	not _too_old(from, version)
})

_field(path) := ["slurm", "version"] if {
	lib.specs[path].slurmVersion == input.cluster.slurm.version
} else := ["recipes", recipe, "slurm"] if {
	recipe := lib.specs[path].recipe
	input.cluster.recipes[recipe].slurm == lib.specs[path].slurmVersion
} else := [path, "image"]
