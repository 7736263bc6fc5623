# METADATA
# title: A change of type to or from a GPU family is never made in place
# description: >-
#   muster replaces a machine for every change of type. When either type's catalogue
#   entry sets `fixedType`, Google offers no other way, and the plan gets one warning
#   for each pool, since Local SSD is lost and unreserved GPUs may not come back. A
#   plan that would make such a change in place is denied. A type that the catalogue
#   no longer lists counts as fixed.
# custom:
#   hardLimit: true
#   given: The pool's machines exist as `a3-highgpu-8g`.
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: size: 2
#     pools: train: machineType: "a3-megagpu-8g"
#   accepted: |
#     pools: train: machineType: "a3-highgpu-8g"
package muster.builtin.fixed_machine_type

import data.muster.builtin.lib

warn contains lib.finding(
	[move.path, "machineType"],
	concat("", [
		"going from %s to %s replaces %s: what is on Local SSD is lost, and unreserved GPUs may not come back; ",
		"to be sure of capacity, add a pool of the new type before you shrink this one",
	]),
	[lib.either(sort({from | some from in sources})), move.to, _machines(count(sources))],
) if {
	some move, sources in _moves
	move.action == "replace"
}

deny contains lib.finding(
	[move.path, "machineType"],
	"a machine cannot go from %s to %s in place, as the plan has it; restore the type, and add a pool of the new one",
	[lib.either(sort({from | some from in sources})), move.to],
) if {
	some move, sources in _moves
	move.action != "replace"
}

# Each pool's move, with the former type of every machine that makes it.
_moves[move] := [step.from | some step in _steps; step.move == move] if some move in {step.move | some step in _steps}

_steps := [{"move": move, "from": field.from} |
	some change in input.changes
	change.kind == "machine"
	action := object.get(change, "action", "update")
	not action in {"create", "delete"}
	some field in change.fields
	field.name == "machineType"
	field.from != field.to
	not _in_place(field.from, field.to)
	move := {"action": action, "path": _path(change), "to": field.to}
]

_in_place(from, to) if {
	_changeable(from)
	_changeable(to)
}

_changeable(type) if input.cluster.machineTypes[type].fixedType == false

_changeable(type) if input.formerMachineTypes[type].fixedType == false

_path(change) := concat(".", ["pools", change.pool]) if {
	change.pool != ""
} else := "head" if {
	endswith(change.name, "-head")
} else := "login"

_machines(n) := "1 machine" if {
	n == 1
} else := sprintf("%d machines", [n])
