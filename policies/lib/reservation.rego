package muster.builtin.lib

# The project that owns the reservation of a cluster's pool.
reserver(cluster, pool) := pool.capacity.project if {
	pool.capacity.project != ""
} else := cluster.gcp.project

# What the cloud says of reservations that have the name that a pool gives.
namesakes(pool) := [found |
	some found in input.reservations
	found.name == pool.capacity.reservation
	found.project == reserver(input.cluster, pool)
]

# The reservation of each pool whose reservation exists in the cluster's zone.
reservations[path] := here[0] if {
	some path, pool in pools
	here := [found | some found in namesakes(pool.spec); found.exists; found.zone == input.cluster.gcp.zone]
}

days_left(reservation) := (time.parse_rfc3339_ns(reservation.ends) - time.parse_rfc3339_ns(input.now)) / 86400000000000 if {
	reservation.ends != ""
}
