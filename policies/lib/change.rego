package muster.builtin.lib

# What specs held before the change.
earlier[role] := input.before[role] if {
	input.before.state != "terminated"
	some role in ["head", "login"]
}

earlier[concat(".", ["pools", name])] := pool if {
	input.before.state != "terminated"
	some name, pool in input.before.pools
}

# Whether the change asks for machines of an entry that were not asked for before.
# What the cloud lacks denies only such a change: denying the rest would stop the
# commit that mends it, and every other.
asks_anew(path) if {
	object.get(specs[path], "size", 1) > 0
	not _asked_before(path)
}

_asked_before(path) if {
	object.get(specs[path], "size", 1) <= object.get(earlier[path], "size", 1)
	specs[path].machineType == earlier[path].machineType
	object.get(specs[path], "capacity", {}) == object.get(earlier[path], "capacity", {})
}

# day("2027-01-31T08:00:00Z") is "2027-01-31".
day(instant) := substring(instant, 0, 10)
