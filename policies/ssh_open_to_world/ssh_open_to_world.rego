# METADATA
# title: SSH is not open to the world
# description: >-
#   The ranges in `ssh.from`, and those of every firewall rule that allows TCP port 22,
#   may together hold as many public addresses as one /8, about 16.8 million, and no
#   more. Private ranges and 100.64.0.0/10 do not count. A range this wide lets the
#   internet reach a login node that has an external address, and lets in every
#   network that is ever peered or joined by a VPN. It holds for a terminated cluster
#   too, whose machines may not have gone yet.
# custom:
#   hardLimit: false
#   refused: |
#     gcp: zone: "us-central1-a"
#     pools: gpu: {machineType: "g2-standard-8", size: 2}
#     ssh: from: office: "0.0.0.0/0"
#   accepted: |
#     ssh: from: office: "203.0.113.0/24"
package muster.builtin.ssh_open_to_world

import data.muster.builtin.lib

_limit := 16777216

_private := {"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"}

deny contains lib.finding(
	[path],
	"%s opens SSH to %d public addresses%s, which is much of the world%s; list only your own networks, or reach the cluster through Identity-Aware Proxy with muster ssh",
	[widest, total, _others[count(_public) > 1], _exposure],
) if {
	total := sum([size | some size in _public])
	total > _limit
	[_, path, widest] := min({[-1 * _public[source.range], source.path, source.range] | some source in _sources})
}

_others := {false: "", true: " together with the other ranges"}

_exposure := ", and the login node has an external address" if {
	input.cluster.login.externalIP
} else := ""

_sources contains {"path": concat(".", ["ssh.from", label]), "range": range} if {
	some label, range in input.cluster.ssh.from
}

_sources contains {"path": concat(".", ["firewall.rules", name, "from"]), "range": range} if {
	some name, rule in input.cluster.firewall.rules
	some allowed in rule.allow
	_covers_ssh(allowed)
	some range in rule.from
}

_covers_ssh(allowed) if allowed in {"all", "tcp"}

_covers_ssh(allowed) if {
	startswith(allowed, "tcp:")
	ports := [to_number(port) | some port in split(trim_prefix(allowed, "tcp:"), "-")]
	min(ports) <= 22
	max(ports) >= 22
}

_ranges contains source.range if some source in _sources

# Two ranges are apart or one holds the other, so the outermost ones add up to
# the whole.
_public[range] := size if {
	some range in _ranges
	not _inside(range, _private)
	not _inside(range, _ranges - {range})
	size := _size(range) - sum([_size(part) | some part in _private; net.cidr_contains(range, part)])
}

_inside(range, others) if {
	some other in others
	net.cidr_contains(other, range)
}

_size(range) := bits.lsh(1, 32 - to_number(split(range, "/")[1]))
