# METADATA
# title: The cloud offers the machine type in the zone
# description: >-
#   Unlike `known-zone`, which goes by the catalogue, this asks Google. Only a change
#   that asks for new machines of a type that the zone lacks is denied.
# custom:
#   hardLimit: true
#   given: Google has no `g2-standard-96` in the zone.
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: gpu: size: 2
#     pools: gpu: machineType: "g2-standard-96"
#   accepted: |
#     pools: gpu: machineType: "g2-standard-48"
package muster.builtin.machine_type_offered

import data.muster.builtin.lib

deny contains finding if {
	some path, finding in _lacking
	lib.asks_anew(path)
}

warn contains finding if {
	some path, finding in _lacking
	not lib.asks_anew(path)
}

_lacking[path] := lib.finding(
	[path, "machineType"],
	"Google does not offer %s in %s; find a zone that has it with: gcloud compute machine-types list --filter=name=%s",
	[machine.type, offering.zone, machine.type],
) if {
	some offering in input.facts.offerings
	not offering.offered
	offering.project == input.cluster.gcp.project
	offering.zone == input.cluster.gcp.zone
	some path, machine in lib.machines
	machine.type == offering.machineType
}
