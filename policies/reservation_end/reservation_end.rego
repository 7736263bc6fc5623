# METADATA
# title: A reservation's end is announced
# description: >-
#   At its end Google deletes a reservation, and the machines in it, under their jobs.
#   The warning begins 30 days ahead, and changes at 7 days and at 1. The loop sends a
#   notification at each of the three.
# custom:
#   hardLimit: false
#   given: It is 2027-01-01. Reservation `b200` ends on 2027-01-06, and `b200-next` a year later.
#   refused: |
#     gcp: zone: "us-central1-b"
#     pools: train: {machineType: "a4-highgpu-8g", size: 2}
#     pools: train: capacity: {model: "reservation", reservation: "b200"}
#   accepted: |
#     pools: train: capacity: {model: "reservation", reservation: "b200-next"}
package muster.builtin.reservation_end

import data.muster.builtin.lib

_steps := {1: "1 day", 7: "7 days", 30: "30 days"}

# The message holds no count of days, so it changes only from step to step.
warn contains lib.finding(
	[path, "capacity", "reservation"],
	"reservation %s ends within %s, at %s, and its machines go with it; name its successor in time for the pool's jobs to finish",
	[found.name, _steps[step], found.ends],
) if {
	some path, found in lib.reservations
	left := lib.days_left(found)
	left > 0
	step := min({days | some days, _ in _steps; left <= days})
}
