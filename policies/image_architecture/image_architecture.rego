# METADATA
# title: An image fits the machine's architecture
# description: >-
#   A4X and A4X Max are arm64 and need an arm64 image; an x86-64 machine cannot
#   boot one. The architecture is read from the image's path. A name that says
#   `arm64` or `amd64` is believed, and a public image that says neither is x86-64.
#   A private image that says neither gets a warning on an arm64 machine.
# custom:
#   hardLimit: true
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: {machineType: "a4x-highgpu-4g", size: 18}
#     pools: train: capacity: {model: "reservation", reservation: "gb200"}
#     pools: train: image: "projects/debian-cloud/global/images/family/debian-12"
#   accepted: |
#     pools: train: image: "projects/debian-cloud/global/images/family/debian-12-arm64"
package muster.builtin.image_architecture

import data.muster.builtin.lib
import data.muster.builtin.lib.image

deny contains lib.finding(
	[path, "image"],
	"%s is %s, but %q is an %s image; choose an %s image, or remove image for the default",
	[machine.type, machine.facts.arch, _source(machine.spec.image), arch, machine.facts.arch],
) if {
	some path, machine in lib.machines
	arch := image.arch(_source(machine.spec.image))
	not arch in {"unknown", machine.facts.arch}
}

warn contains lib.finding(
	[path, "image"],
	"%s needs an arm64 image, and the name of %q does not say that it is one; check it, and put arm64 in its name",
	[machine.type, _source(machine.spec.image)],
) if {
	some path, machine in lib.machines
	machine.facts.arch == "arm64"
	image.arch(_source(machine.spec.image)) == "unknown"
}

# An image that a recipe builds has the architecture of its base.
_source(path) := build.base if {
	build := input.cluster.builds[regex.replace(path, `.*/`, "")]
} else := path
