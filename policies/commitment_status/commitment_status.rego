# METADATA
# title: What a commitment costs is said before and after it is bought
# description: >-
#   An entry that is not bought gets a warning with its whole obligation and its saving.
#   So does a [commitment](commitments.md) that was bought and that no running pool's entry describes any
#   more, since it goes on being billed, and an entry for more or fewer machines than its pool's reservation holds.
# custom:
#   hardLimit: false
#   given: A commitment for 2 machines and 3 years has been bought.
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: train: {machineType: "a3-highgpu-8g", size: 2, commitment: {term: "3y", machines: 2}}
#     state: "terminated"
#   accepted: |
#     state: "running"
package muster.builtin.commitment_status

import data.muster.builtin.lib

warn contains lib.finding(
	["pools", quote.pool, "commitment"],
	"%s: %d %s for %s %s; no apply buys it, and a person does with: muster commitment buy %s %s",
	[_states[quote.state], quote.machines, quote.machineType, quote.term, _price(quote), input.cluster.name, quote.pool],
) if {
	not lib.terminated
	some quote in input.commitments
}

warn contains lib.finding(
	_field(bought),
	"commitment %s, for %d %s, cannot be cancelled, and goes on being billed until %s although %s",
	[bought.name, bought.machines, bought.machineType, lib.day(bought.ends), _why],
) if {
	some bought in input.facts.commitments
	bought.cluster == input.cluster.name
	not bought.ended
	not bought.name in _described
}

warn contains lib.finding(
	["pools", quote.pool, "commitment", "machines"],
	concat("", [
		"reservation %s holds %d machines and a commitment must cover them all, so one for %d cannot be bought; ",
		"for its price, run: muster commitment add %s %s --term %s --machines %d",
	]),
	[found.name, found.count, quote.machines, input.cluster.name, quote.pool, quote.term, found.count],
) if {
	some quote in input.commitments
	quote.state != "bought"
	found := lib.reservations[concat(".", ["pools", quote.pool])]
	found.count != quote.machines
}

_states := {"unbought": "not bought yet", "unknown": "not known to be bought"}

_price(quote) := sprintf("cost %s in all, used or not, and save %s if they run throughout", [lib.dollars(quote.total), lib.dollars(quote.saving)]) if {
	quote.saving > 0
} else := sprintf("cost %s in all, used or not, and save nothing", [lib.dollars(quote.total)]) if {
	quote.saving <= 0
} else := sprintf("cost %s in all, used or not, and the saving is unknown", [lib.dollars(quote.total)]) if {
	quote.total
} else := sprintf("have no known price, and cannot be bought until fleet: prices: machines: %q: %q gives one", [quote.machineType, quote.term])

_described contains quote.purchase.name if {
	not lib.terminated
	some quote in input.commitments
}

_why := "the cluster is terminated" if {
	lib.terminated
} else := "the config no longer describes it"

_field(bought) := ["state"] if {
	lib.terminated
} else := ["pools", bought.pool]
